"""Fitting noise together with the calibration of some fixed scores.

Every kind of noise is fitted this way. A row's true class has the probabilities softmax(Σ wₛ·scoreₛ
+ offsets), which is stacking (Wolpert 1992), and the noise leads from that class to what was
recorded. Classes are on the first axis here, which is faster.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import softmax

from sklearn_llp._arrays import Array
from sklearn_llp._memory import check_memory

#: The prior deviations of a standardised score's weight, and of an offset.
_WEIGHT, _OFFSET = 5.0, 5.0


class Noise(NamedTuple):
    """A kind of noise, as a function of its own parameters."""

    #: From the true classes' probabilities, (C, n), and the parameters, to the negative log
    #: posterior, its gradient by the log-probabilities, and its gradient by the parameters.
    loss: Callable[[Array, Array], tuple[float, Array, Array]]
    start: Array
    #: About how many observations bear on each parameter, which conditions the descent.
    loads: Array
    bounds: tuple[float, float] = (-np.inf, np.inf)


class Calibrated(NamedTuple):
    """The result of `fit_with_scores`."""

    #: The true classes' probabilities, (C, n).
    proba: Array
    params: Array
    loss: float


def fit_with_scores(
    noise: Noise, scores: Sequence[Array], copies: Array, prior: Array
) -> Calibrated:
    """Maximise the posterior, given scores, each (n, C), and the rows' copies, (n,).

    The descent starts from the classes' shares in `prior`, and equal weights on the scores.
    """
    n_scores, n_classes = len(scores), len(prior)
    remedy = "Merge rare classes, or leave out the annotators who gave the fewest answers."
    # L-BFGS keeps about half of these copies.
    check_memory(55 * len(noise.start), f"Fitting the noise of {n_classes:,} classes", remedy)
    stacked = np.reshape(
        [_standardised(each, copies) for each in scores], (-1, n_classes, len(copies))
    )
    own = n_scores + n_classes
    precisions = np.repeat([_WEIGHT**-2, _OFFSET**-2], [n_scores, n_classes])
    loads = np.concatenate([np.full(own, copies.sum() / (5 * n_classes)), noise.loads])
    units = (1 + loads) ** -0.5

    def probabilities(point: Array) -> Array:
        logits = np.tensordot(point[:n_scores], stacked, 1) + point[n_scores:own, None]
        return np.maximum(softmax(logits, axis=0), 1e-100)

    def loss_and_gradient(steps: Array) -> tuple[float, Array]:
        point = units * steps
        proba = probabilities(point)
        loss, by_log_proba, by_params = noise.loss(proba, point[own:])
        by_logits = by_log_proba - proba * by_log_proba.sum(axis=0)
        by_own = np.append(np.tensordot(stacked, by_logits, 2), by_logits.sum(axis=1))
        of_prior = precisions * point[:own]
        return loss + of_prior @ point[:own] / 2, units * np.append(by_own + of_prior, by_params)

    offsets, sizes = np.log(np.maximum(prior, 1e-6)), [n_scores, n_classes, len(noise.start)]
    start = np.concatenate([np.full(n_scores, 2 / max(n_scores, 1)), offsets - offsets.mean()])
    lower = np.repeat([0, -np.inf, noise.bounds[0]], sizes)
    upper = np.repeat([np.inf, np.inf, noise.bounds[1]], sizes)
    best = minimize(
        loss_and_gradient,
        np.append(start, noise.start) / units,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower / units, upper / units) if n_scores else None,
        options={"maxiter": 200, "ftol": 1e-3 / max(copies.sum(), 1e3)},
    )
    point = units * best.x
    return Calibrated(probabilities(point), point[own:], float(best.fun))


def _standardised(scores: Array, copies: Array) -> Array:
    centred = scores.T - scores.mean(axis=1)
    centred -= np.average(centred, axis=1, weights=copies)[:, None]
    return centred / np.sqrt(np.average(np.mean(centred**2, axis=0), weights=copies) + 1e-12)
