"""Choosing the penalty, and the logits' scale, of an objective that is no likelihood.

A likelihood's fit to the same bags is the best guess of each row's probabilities. The penalty is
the one whose fit has the least log loss against those: its expected loss, given the bags.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.logits import by_params, logits_at
from sklearn_llp._glm.problem import Problem
from sklearn_llp._objectives import link
from sklearn_llp._objectives.losses import LogLoss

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


def calibrated(params: Array, reference: Array, problem: Problem) -> tuple[Array, float]:
    """Find the factor that brings a fit's probabilities nearest to those of the `reference`.

    A factor alone would distort the classes' shares, so also give parameters with new intercepts.
    """
    rows, n_outputs = problem.sample or problem.data.once, params.shape[1]
    slopes = np.vstack([params[:-1], np.zeros(n_outputs)])
    unit = problem.logit_size(slopes) + 1e-30

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        trial = point[0] / unit * slopes + problem.constant(point[1:])
        loss, gradient = rows.sum(_log_loss, trial, reference, problem.mean)
        by_point = np.append(np.vdot(gradient, slopes) / unit, gradient[-1])
        return loss / rows.bags.total_size, by_point / rows.bags.total_size

    best = minimize(
        loss_and_gradient,
        np.append(min(unit, 1.0), reference[-1]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-3 * unit, 50 * unit), *[(None, None)] * n_outputs],
        options={"gtol": 1e-4},
    ).x
    scale = float(best[0] / unit)
    return slopes + problem.constant(best[1:] / scale), scale


def best_scale_of_logits(logits: Array, reference: Array, bags: Bags) -> float:
    """Give the factor that brings any model's probabilities nearest to those of a `reference`."""
    best = minimize_scalar(
        lambda log: _losses_by_scale(logits, reference, bags, [np.exp(log)])[0],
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


def _log_loss(
    X: Array, bags: Bags, params: Array, reference: Array, mean: Array
) -> tuple[float, Array]:
    """Give the log loss against the reference's probabilities, and its gradient."""
    expected = link.probabilities(NumPy, logits_at(X, reference, mean))
    losses, gradient = LogLoss()(NumPy, logits_at(X, params, mean), expected)
    return bags.row_copies @ losses, by_params(X, bags.by_row_weight(gradient), mean)


def _losses_by_scale(logits: Array, reference: Array, bags: Bags, scales: Array) -> Array:
    expected = bags.by_row_weight(link.probabilities(NumPy, reference))
    return -np.array([np.sum(expected * link.log_probabilities(NumPy, s * logits)) for s in scales])
