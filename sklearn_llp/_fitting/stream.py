"""The random intercept of bags that come a batch at a time."""

import numpy as np

from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import effect_without_features, estimate_effect
from sklearn_llp.models._base import Fitted


def effect_in_stream(
    likelihood: Likelihood, batch: Data, previous: Fitted | None, effect: float, n_seen: float
) -> float:
    """Update the effect from a batch, which the fit so far has not seen."""
    found = effect_without_features(likelihood, batch.bags)
    if found and previous is not None:
        found = min(found, estimate_effect(likelihood, batch.transformed(previous.logits)))
    # Early batches met a poor model, so they are forgotten.
    share = batch.bags.total_bags / (batch.bags.total_bags + min(n_seen / 2, 500))
    return float(np.sqrt(share * found**2 + (1 - share) * effect**2))
