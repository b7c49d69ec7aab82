"""Shrinking a stream's model towards a constant, by progressive validation.

The shrunk logits are ``constant + factor * (logits - constant)``. A bag is held out until its own
step, so the model that stood before that step can be scored on it without bias. The *slopes* are
the derivatives of that negative log-likelihood by the factor, at 0 and at 1, summed over the bags.
See Blum, Kalai and Langford (1999), "Beating the hold-out".
"""

import numpy as np
from scipy.optimize import brentq

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood

#: A factor of zero would lose the order of the rows.
_LEAST_FACTOR = 0.01


def slopes_of(
    likelihood: Likelihood, bags: Bags, logits: Array, constant: Array, weights: Array
) -> Array:
    """Give the two slopes for some bags, with a further weight for each row."""
    direction = weights[:, None] * (logits - constant)
    ends = np.zeros_like(logits) + constant, logits
    return np.array([np.sum(likelihood(end, bags)[1] * direction) for end in ends])


def best_factor(slopes: Array) -> float:
    """Find where the slope is zero by the secant, with a N(1, 1) prior on the factor."""
    at_constant, at_model = slopes
    if at_model <= 0:
        return 1.0
    fall = max(1 - at_constant, 0.0)
    return max(float(fall / (fall + at_model)), _LEAST_FACTOR)


def capped_factor(
    factor: float,
    earlier: Array,
    likelihood: Likelihood,
    bags: Bags,
    logits: Array,
    constant: Array,
) -> float:
    """Lower a factor to the best for the bags that were just trained on, and the `earlier` slopes.

    No bag was held out from a batch's last step, which may have gone too far. Its own bags flatter
    the model, so their factor is an upper bound.
    """
    direction = logits - constant

    def slope(at: float) -> float:
        own = np.sum(likelihood(constant + at * direction, bags)[1] * direction)
        return own + (1 - at) * (earlier[0] - 1) + at * earlier[1]

    if slope(factor) <= 0:
        return factor
    if slope(_LEAST_FACTOR) >= 0:
        return _LEAST_FACTOR
    return brentq(slope, _LEAST_FACTOR, factor, xtol=1e-3)
