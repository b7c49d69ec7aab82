"""Turning scores into probabilities without moving the decision boundary."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar


def best_scale(
    loss_at: Callable[[float], float], centre: float = 1.0, precision: float = 1.0
) -> tuple[float, float]:
    """Find the factor for logits that minimises a negative log-likelihood, and that minimum.

    A normal prior on the factor's logarithm, about that of `centre`, keeps it finite for
    separable data, and lets earlier batches count.
    """
    result = minimize_scalar(
        lambda log: loss_at(np.exp(log)) + precision * (log - np.log(centre)) ** 2 / 2,
        bounds=(-7, 7),
        method="bounded",
        options={"xatol": 1e-2 / precision},
    )
    return float(np.exp(result.x)), float(result.fun)
