"""The one covariance behind every interval.

With the loss's Hessian I, the penalties Λ and H = I + Λ, it is H⁻¹(M + Λ)H⁻¹, where M is the
variance of the loss's gradient. If the model is right then M = I, and this is Laplace's
approximation to the posterior, H⁻¹. Otherwise it is the sandwich over bags (Liang and Zeger 1986).
The Λ in the middle allows for the bias of shrinkage, as in mgcv (Marra and Wood 2012), and the
square of that bias at the fitted coefficients is added.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse, special
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.problem import Problem
from sklearn_llp._inference.mode import STEP, Mode
from sklearn_llp._objectives.base import Objective
from sklearn_llp._statistics.intervals import Estimate, as_estimate, has_sampling_weights
from sklearn_llp._training import products
from sklearn_llp._training.data import Data

MOST_COEFFICIENTS = 2000
#: The sandwich collapses for a term that few bags have, so it is kept above this share of the
#: model's variance. A share of one would often bind by chance, and make every interval too wide.
_FLOOR = 0.8
#: The step in a nuisance parameter.
NUISANCE_STEP = 0.01


@dataclass(frozen=True, eq=False)
class Covariance:
    """That of the parameters, (d + 1, F) flattened, and then of the nuisance parameters."""

    #: The covariance is ``root @ root.T``. The last column is the estimated bias of shrinkage.
    root: Array
    #: H⁻¹, which turns a change in the gradient into one in the parameters.
    inverse_hessian: Array
    #: Each term's effective degrees of freedom, with the intercept's last.
    effective_freedom: Array
    #: The degrees of freedom of Student's t. They are infinite unless the sandwich is used.
    residual_freedom: float
    #: The number of bags, counting whole weights as copies.
    n_bags: float

    @classmethod
    def of(cls, mode: Mode) -> Self:
        """Measure it, in coordinates in which the terms are uncorrelated."""
        bags, n_free, n_nuisance = mode.data.bags, mode.free_logits.shape[1], len(mode.nuisance)
        axes = _whitening(mode)
        to_params = linalg.block_diag(np.kron(axes, np.eye(n_free)), np.eye(n_nuisance))
        n_own = len(to_params) - n_nuisance
        l2 = np.append(np.repeat(np.append(mode.penalties, 0), n_free), np.ones(n_nuisance))
        penalty = to_params.T * l2 @ to_params

        # 1. The Hessian, and the effective degrees of freedom.
        is_crossed = bags.reports is not None and not mode.has_retests
        is_survey = has_sampling_weights(bags, mode.data.X)
        is_sampled = is_crossed or (bags.reports is None and is_survey)
        uses_sandwich = is_sampled or not (bags.are_labels or mode.has_retests)
        scores: Array = _scores(mode) @ to_params if uses_sandwich or n_nuisance else None
        information = _information(mode, mode.data, axes, scores)
        inverse = _power(information + penalty, -1)
        shrinkage = np.sum(to_params @ inverse * to_params, axis=1) * l2
        freedom = (1 - shrinkage[:n_own]).reshape(-1, n_free).sum(axis=1).clip(min=0)

        # 2. The prior's variance, raised if the coefficients are larger than it allows.
        kept = (inverse @ information)[: n_own - n_free, : n_own - n_free]
        excess = _prior_factor(mode.penalties @ np.sum(mode.coef**2, axis=1), kept)
        middle = penalty * np.where(np.arange(len(l2)) < n_own, excess, 1.0)

        # 3. The gradient's variance, by the model and then by the bags themselves.
        weights = bags.bag_copies ** (2 if is_sampled else 1)
        if is_sampled:
            information = _information(mode, mode.data.reweighted(weights), axes, scores)
        if is_crossed:
            own = to_params[:n_own]
            middle += own.T @ _between_reports(mode) @ own
        root = _power(information + middle, 0.5)
        residual_freedom = np.inf
        n_bags = bags.n_bags if is_survey else bags.total_bags
        if uses_sandwich:
            residual_freedom = max(n_bags - freedom.sum() / n_free, 1.0)
            observed = scores.T * weights @ scores * n_bags / residual_freedom + middle
            ratios, directions = np.linalg.eigh(linalg.solve(root, linalg.solve(root, observed).T))
            root = root @ directions * np.sqrt(np.maximum(ratios, _FLOOR))

        # 4. The bias: Λ allows for that of an average coefficient, but the largest ones have more.
        # A fit may also stop short of its mode, as online descent does.
        shrinking = np.vstack([mode.l2[:, None] * mode.coef, 0 * mode.intercept])
        short = problem_of(mode, mode.data).evaluate(mode.params).gradient + shrinking
        gradients = [
            (each @ mode.free_logits).ravel() @ to_params[:n_own] for each in (short, shrinking)
        ]
        spread = to_params @ inverse
        root = spread @ np.column_stack([root, *gradients])
        return cls(root, spread @ to_params.T, freedom, residual_freedom, n_bags)

    def loadings(self, terms: Array, logits: Array) -> Array:
        """Give a root of the covariance of ``terms @ params @ logits``, as (m, K', r).

        `terms` is (m, d + 1), and `logits` is (F, K').
        """
        own = self.root[: terms.shape[1] * len(logits)].reshape(terms.shape[1], len(logits), -1)
        return logits.T @ np.tensordot(terms, own, axes=1)

    def errors(self, mode: Mode, terms: Array, logits: Array) -> Array:
        """Give the standard errors of ``terms @ params @ logits``, for `logits` of shape (K, K').

        That of a constant term's coefficient, of which the data say nothing, is infinite.
        """
        errors = np.linalg.norm(self.loadings(terms, mode.free_logits.T @ logits), axis=2)
        errors[~terms[:, np.append(mode.data.feature_stats.is_varying, True)].any(axis=1)] = np.inf
        return errors


def student_interval(value: Array, error: Array, confidence: float, freedom: float) -> Estimate:
    half_width = error * special.stdtrit(min(freedom, 1e12), (1 + confidence) / 2)
    return as_estimate(value, value - half_width, value + half_width, error)


def gram(X: Array, weights: Array, mean: Array) -> Array:
    """Give the weighted sums of the products of the columns, about their means."""
    pieces = ((weights[rows], piece - mean) for rows, piece in products.pieces(X, at_least=1024))
    return sum(piece.T * own @ piece for own, piece in pieces)


def _prior_factor(size: float, kept: Array) -> float:
    """Estimate how many times too small the prior's variance is, as under a heavy given penalty.

    With F the matrix of what shrinkage has `kept`, and a factor κ, the `size` βᵀΛβ has the mean
    tr F + (κ − 1)·tr F². What lies within one standard deviation of tr F is put down to chance.
    """
    squares = abs(np.sum(kept * kept.T)) + 1e-18
    return float(1 + max(size - np.trace(kept) - np.sqrt(2 * squares), 0) / squares)


def _whitening(mode: Mode) -> Array:
    """Give directions in the terms, (d + 1, d + 1), along which finite differences are accurate."""
    copies, unit = mode.data.once.bags.row_copies, mode.likelihood.unit
    squares = gram(mode.data.X, copies, mode.mean) / unit**2 + np.diag(mode.penalties)
    scales = 1 / np.sqrt(np.diag(squares))
    axes = scales[:, None] * _power(squares * np.outer(scales, scales), -0.5)
    return linalg.block_diag(axes, unit / np.sqrt(copies.sum()))


def _power(matrix: Array, exponent: float) -> Array:
    """Raise a matrix that should be positive. Away from the mode, a Hessian may not quite be."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    values = np.maximum(np.abs(values), 1e-14 * np.abs(values).max())
    return vectors * values**exponent @ vectors.T


def _scores(mode: Mode) -> Array:
    """Give each bag's gradient by the parameters and the nuisance parameters."""
    by_nuisance = (
        _losses(mode, each.moved(NUISANCE_STEP)) - _losses(mode, each.moved(-NUISANCE_STEP))
        for each in mode.nuisance
    )
    own = mode.scores().reshape(mode.data.bags.n_bags, -1)
    return np.column_stack([own, *(each / (2 * NUISANCE_STEP) for each in by_nuisance)])


def _losses(mode: Mode, likelihood: Any) -> Array:
    objective = mode.objective_of(likelihood).prepare(mode.data.bags)
    return mode.with_logits(mode.logits).for_each_bag(_bag_losses, objective)


def _bag_losses(logits: Array, bags: Bags, objective: Objective) -> Array:
    return objective.by_bag(logits, bags)[0]


def problem_of(mode: Mode, data: Data) -> Problem:
    return Problem(
        mode.as_trained(data), mode.objective, mode.mean, mode.data.feature_stats.variance
    )


def _information(mode: Mode, data: Data, axes: Array, scores: Array) -> Array:
    """Give the loss's Hessian, by finite differences of its gradient."""
    weights = data.bags.bag_copies
    if any(each.is_noise_rate for each in mode.nuisance):
        # Rates are many and hard to tell from the coefficients. The outer product of the scores
        # (Berndt, Hall, Hall and Hausman 1974) costs less, and cannot be indefinite.
        return scores.T * weights @ scores
    problem = problem_of(mode, data)
    params, unit = mode.params, mode.likelihood.unit

    def gradient(problem: Problem, params: Array) -> Array:
        return (axes.T @ problem.evaluate(params).gradient @ mode.free_logits).ravel()

    here, columns = gradient(problem, params), []
    for axis in axes.T:
        moves = products.times(data.X, axis[:-1, None]) + axis[-1] - mode.mean @ axis[:-1]
        step = STEP * unit / max(np.abs(moves).max(), 1e-9 * unit)
        for logit in mode.free_logits.T:
            columns.append((gradient(problem, params + step * np.outer(axis, logit)) - here) / step)
    hessian = np.array(columns)
    if not mode.nuisance:
        return hessian

    (effect,), wide = mode.nuisance, 5 * NUISANCE_STEP
    sides = [mode.objective_of(effect.moved(each)).prepare(data.bags) for each in (wide, -wide)]
    above, below = (replace(problem, objective=each) for each in sides)
    cross = (gradient(above, params) - gradient(below, params))[None] / (2 * wide)
    losses = [each.evaluate(params).loss for each in (above, problem, below)]
    return np.block([[hessian, cross.T], [cross, np.diff(losses, 2)[None] / wide**2]])


def _between_reports(mode: Mode) -> Array:
    """Give the part of the gradient's variance that comes from bags that share rows.

    A bag's score is taken as linear in its total, to which each of its rows adds its own outcome.
    """
    data: Any = mode.data
    bags, free, likelihood = data.bags, mode.free_logits, mode.likelihood
    step, n_rows = STEP * likelihood.unit, len(mode.logits)
    means = (likelihood.mean(mode.logits + step * each) for each in (0.0, *free.T))
    here, *moved = (each.reshape(n_rows, -1)[:, -len(free) :] @ free for each in means)
    slopes = (np.stack(moved, axis=1) - here[:, None]) * data.copies[:, None, None] / step

    entries = np.ones(len(data.rows)), (data.rows, bags.index)
    members = sparse.csr_array(entries, (n_rows, bags.n_bags))
    of_bags = (members.T @ slopes.reshape(n_rows, -1)).reshape(-1, *slopes.shape[1:])
    responses = mode.shift_responses().reshape(bags.n_bags, free.shape[1], -1)
    by_total = np.linalg.pinv(of_bags) @ responses * bags.bag_copies[:, None, None]

    def variance(effects: Array, slopes: Array) -> Array:
        return np.tensordot(effects, slopes @ effects, axes=([0, 1], [0, 1]))

    total, flat = -variance(by_total, of_bags), by_total.reshape(bags.n_bags, -1)
    for rows in gen_batches(n_rows, max(64, 2**20 // flat.shape[1])):
        total += variance((members[rows] @ flat).reshape(-1, *by_total.shape[1:]), slopes[rows])
    return likelihood.variance_factor * total
