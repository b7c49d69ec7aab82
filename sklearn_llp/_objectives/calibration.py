"""Turning scores into probabilities without moving the decision boundary."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar


def best_scale(loss_at: Callable[[float], float]) -> tuple[float, float]:
    """Find the factor for logits that minimises a negative log-likelihood, and that minimum.

    A standard normal prior on the factor's logarithm keeps it finite for separable data.
    """
    result = minimize_scalar(
        lambda log_scale: loss_at(np.exp(log_scale)) + log_scale**2 / 2,
        bounds=(-7, 7),
        method="bounded",
        options={"xatol": 1e-2},
    )
    return float(np.exp(result.x)), float(result.fun)
