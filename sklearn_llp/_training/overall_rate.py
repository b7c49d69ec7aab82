"""A warning for fits that a fading gradient has left far from the overall rate."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Objective
from sklearn_llp._warn import warn
from sklearn_llp.models._base import Fitted

_FADED = 0.2


def warn_if_stalled(fitted: Fitted, objective: Objective, X: Any, bags: Bags) -> None:
    """Warn if the loss fades with a rare class, and the fit clearly misses that class's count."""
    if objective.scale(bags) > _FADED or not objective.gives_probabilities(bags):
        return
    common = bags.prior.argmax()
    observed = bags.total_size * (1 - bags.prior[common])
    predicted = bags.row_copies @ (1 - link.probabilities(NumPy, fitted.logits(X))[:, common])
    if observed > 0 and abs(predicted - observed) > max(observed / 5, 4 * np.sqrt(observed)):
        warn(
            f"The fit expects {predicted:,.0f} rows outside the commonest class, but there are "
            f"{observed:,.0f}. The squared loss hardly learns from so rare a class. "
            "Use loss='log'.",
            ConvergenceWarning,
        )
