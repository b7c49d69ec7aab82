"""Choosing the penalty, and the logits' scale, of an objective that is no likelihood.

A likelihood's fit to the same bags is the best guess of each row's probabilities. The penalty is
the one whose fit has the least log loss against those: its expected loss, given the bags.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.logits import logits_at
from sklearn_llp._glm.problem import Problem
from sklearn_llp._objectives import link

_RATIO, _MOST_STEPS = 10**0.5, 8
#: The scales at which logits are tried, if they are calibrated after the fit.
_SCALES = np.geomspace(1 / 8, 32, 9)


def best_factor(
    fit: Callable[[float], Array], reference: Array, problem: Problem, *, scales: bool
) -> float:
    """Walk downhill from one, by a factor on the penalties, and give the best.

    `fit` gives the parameters at a factor, and `reference` those of the likelihood's fit.
    """
    losses: dict[int, float] = {}

    def loss(step: int) -> float:
        if step not in losses:
            arguments = fit(_RATIO**step), reference, problem.mean
            (by_scale,) = problem.data.once.sum(_log_losses, *arguments, _SCALES if scales else [1])
            losses[step] = _lowest(by_scale)[1]
        return losses[step]

    best, direction = 0, -1 if loss(0) > loss(-1) else 1
    while abs(best) < _MOST_STEPS and loss(best + direction) < loss(best):
        best += direction
    steps = sorted(losses)
    return _RATIO ** (steps[0] + _lowest(np.array([losses[each] for each in steps]))[0])


def best_scale(params: Array, reference: Array, problem: Problem) -> float:
    """Give the factor that brings a fit's probabilities nearest to those of the `reference`."""
    rows = problem.sample or problem.data.once
    return _lowest_scale(lambda s: rows.sum(_log_losses, params, reference, problem.mean, [s])[0])


def best_scale_of_logits(logits: Array, reference: Array, bags: Bags) -> float:
    """Do as `best_scale` does, for the logits of any two models."""
    return _lowest_scale(lambda scale: _losses_by_scale(logits, reference, bags, [scale]))


def _lowest_scale(losses: Callable[[float], Array]) -> float:
    best = minimize_scalar(
        lambda log: losses(np.exp(log))[0],
        bounds=(-7, 4),
        method="bounded",
        options={"xatol": 5e-3},
    )
    return float(np.exp(best.x))


def _lowest(values: Array) -> tuple[float, float]:
    """Give the position and the value of the minimum, by a parabola through its neighbours."""
    best = int(np.argmin(values))
    if not 0 < best < len(values) - 1:
        return best, values[best]
    before, at, after = values[best - 1 : best + 2]
    shift = (before - after) / (2 * (before - 2 * at + after))
    return best + shift, at - (before - after) * shift / 4


def _log_losses(
    X: Array, bags: Bags, params: Array, reference: Array, mean: Array, scales: Array
) -> tuple[Array]:
    logits, of_reference = logits_at(X, params, mean), logits_at(X, reference, mean)
    return (_losses_by_scale(logits, of_reference, bags, scales),)


def _losses_by_scale(logits: Array, reference: Array, bags: Bags, scales: Array) -> Array:
    expected = bags.by_row_weight(link.probabilities(NumPy, reference))
    return -np.array([np.sum(expected * link.log_probabilities(NumPy, s * logits)) for s in scales])
