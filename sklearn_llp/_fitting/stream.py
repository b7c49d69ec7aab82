"""The random intercept of bags that come a batch at a time."""

from dataclasses import replace

import numpy as np

from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.totals import TotalLikelihood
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
    return float(np.sqrt(_running_mean(effect**2, found**2, batch, n_seen)))


def variances_in_stream(
    free: TotalLikelihood,
    batch: Data,
    previous: Fitted,
    dispersion: float,
    effect: float,
    n_seen: float,
) -> TotalLikelihood:
    """Do the same for both variances of totals."""
    moments = batch.transformed(previous.logits).for_each_bag(free.moments)
    found = free.updated(batch.bags, moments[:, 0], moments[:, 1], 0.0)
    return replace(
        found,
        dispersion=_running_mean(dispersion, found.dispersion, batch, n_seen),
        deviation=float(np.sqrt(_running_mean(effect**2, found.deviation**2, batch, n_seen))),
    )


def _running_mean(so_far: float, found: float, batch: Data, n_seen: float) -> float:
    # Early batches met a poor model, so they are forgotten.
    share = batch.bags.total_bags / (batch.bags.total_bags + min(n_seen / 2, 500))
    return share * found + (1 - share) * so_far
