"""A warning for fits that a flat loss has left far from the overall rate."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._warn import warn

_FLAT = 0.2


def warn_if_rate_is_missed(task: Task, data: Data, logits_of: Any) -> None:
    """Warn if the loss flattens with a rare class, and the fit clearly misses its count."""
    bags = data.bags
    if task.objective.scale(bags) > _FLAT or task.calibrate:
        return
    common = bags.prior.argmax()
    observed = bags.total_size * (1 - bags.prior[common])
    predicted = bags.total_size - data.transformed(logits_of).sum(_expected_counts)[0][common]
    if observed > 0 and abs(predicted - observed) > max(observed / 5, 4 * np.sqrt(observed)):
        warn(
            f"The fit expects {predicted:,.0f} rows outside the commonest class, but there are "
            f"{observed:,.0f}. This loss hardly learns from so rare a class. "
            "Use loss='log'.",
            ConvergenceWarning,
        )


def _expected_counts(logits: Array, bags: Bags) -> tuple[Array]:
    return (bags.row_copies @ link.probabilities(NumPy, logits),)
