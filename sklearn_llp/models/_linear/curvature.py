"""The approximate Hessian F of a linear problem: a preconditioner, and the evidence's measure.

F = JᵀJ for each class's logit. For a likelihood, J has a row for each bag, the derivative of its
expected count over the count's standard deviation, so that F is the Fisher information. For other
objectives J has a row for each row of X. Terms between classes are left out.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TypeAlias

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training import products
from sklearn_llp.models._linear.problem import Problem, by_params, logits_at

#: One number for all features, or one for each.
Penalty: TypeAlias = float | Array

_TINY = 1e-30


class Curvature(ABC):
    """F at some parameters, with the intercepts eliminated."""

    #: Whether `solve` knows how the features are correlated.
    is_complete: bool

    def __init__(self, problem: Problem, params: Array, cross: Array, mass: Array) -> None:
        self.problem, self.params = problem, params
        self.mass = mass + _TINY
        self.centres = cross / self.mass
        # A softmax has one free direction fewer than it has classes, each that much stiffer.
        classes = np.count_nonzero(problem.data.bags.prior > 0)
        self.redundant = params.shape[1] > 1 and problem.objective.shift_invariant
        self.stiffness = classes / (classes - 1) if self.redundant and classes > 1 else 1.0
        self.stiffness *= problem.scale

    def solve(self, gradient: Array, l2: Penalty) -> Array:
        """Give (F + l2·I)⁻¹ @ gradient, where the intercepts have no penalty."""
        gradient = gradient / self.stiffness
        coef = self._solve(gradient[:-1] - self.centres * gradient[-1], l2 / self.stiffness)
        if self.redundant:
            coef -= coef.mean(axis=1, keepdims=True)
        return np.vstack([coef, gradient[-1] / self.mass - np.sum(self.centres * coef, axis=0)])

    def step(self, gradient: Array, l2: float) -> Array:
        """Give a step against the gradient, whose length is the best under this curvature."""
        return self.solve(gradient, l2)

    def determined(self, l2: Penalty) -> Array:
        """Give the diagonal of F(F + l2·I)⁻¹: how far the data determine each feature's terms."""
        return self._determined(l2 / self.stiffness) / self.stiffness

    def effective_parameters(self, l2: Penalty) -> float:
        """Give γ, the number of coefficients that the data determine."""
        return max(0.0, float(self.determined(l2).sum()))

    def roughly_determined(self, l2: Penalty) -> float:
        """Give γ or an upper bound on it, without a pass over the rows."""
        return self.effective_parameters(l2)

    @abstractmethod
    def _solve(self, gradient: Array, l2: Penalty) -> Array: ...

    @abstractmethod
    def _determined(self, l2: Penalty) -> Array: ...


class FullCurvature(Curvature):
    """A d × d matrix for each logit."""

    is_complete = True

    def __init__(self, problem: Problem, params: Array) -> None:
        arguments = problem.objective, params, problem.mean
        grams, cross, mass = problem.sum_for_curvature(_grams, *arguments)
        super().__init__(problem, params, cross, mass)
        self._grams = grams - cross.T[:, :, None] * self.centres.T[:, None, :]
        self._diagonals = np.einsum("kjj->kj", grams).copy()
        self._l2: Penalty = np.nan

    def covariance(self, l2: Penalty) -> Array:
        """Give that of each logit's coefficients, (K, d, d)."""
        return self._inverted(l2 / self.stiffness) / self.stiffness

    def _solve(self, gradient: Array, l2: Penalty) -> Array:
        return (self._inverted(l2) @ gradient.T[:, :, None])[:, :, 0].T

    def _determined(self, l2: Penalty) -> Array:
        return np.sum(1 - l2 * np.einsum("kjj->kj", self._inverted(l2)), axis=0)

    def _inverted(self, l2: Penalty) -> Array:
        if np.any(l2 != self._l2):
            pairs = zip(self._grams, self._diagonals, strict=True)
            self._l2, self._inverses = l2, np.stack([_inverse(*pair, l2) for pair in pairs])
        return self._inverses


class DiagonalCurvature(Curvature):
    """The diagonal alone, for many features. The rest is estimated from products with F."""

    is_complete = False

    def __init__(self, problem: Problem, params: Array) -> None:
        squares, cross, mass = problem.data.sum(_diagonals, problem.objective, params, problem.mean)
        super().__init__(problem, params, cross, mass)
        self._diagonal = np.maximum(squares - cross * self.centres, 1e-10 * squares) + _TINY

    def step(self, gradient: Array, l2: float) -> Array:
        # The diagonal alone would overshoot by as much as the features are correlated.
        step = self.solve(gradient, l2)
        reduced, coef = gradient[:-1] - self.centres * gradient[-1], step[:-1]
        bend = np.vdot(coef, self.stiffness * self._times(coef) + l2 * coef)
        change = (np.vdot(reduced, coef) / (bend + _TINY) - 1) * coef
        return step + np.vstack([change, -np.sum(self.centres * change, axis=0)])

    def roughly_determined(self, l2: Penalty) -> float:
        return self._rough_trace(l2 / self.stiffness) / self.stiffness

    def _solve(self, gradient: Array, l2: Penalty) -> Array:
        floor = _as_column(l2) if np.all(l2) else 1e-10 * self._diagonal.mean()
        return gradient / (self._diagonal + floor)

    def _rough_trace(self, l2: Penalty) -> float:
        """Give an upper bound, which is near if the features are uncorrelated and the bags many."""
        rough = np.sum(self._diagonal / (self._diagonal + _as_column(l2)))
        return float(min(rough, self.problem.data.bags.total_bags * len(self.mass)))

    def _determined(self, l2: Penalty) -> Array:
        """Hutchinson's estimate, whose sum's relative variance is at most 2/γ for each probe."""
        n_probes = int(np.clip(200 / max(self._rough_trace(l2), 1), 1, 8))
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, *self._diagonal.shape))
        return np.mean([self._probe(probe, _as_column(l2)) for probe in probes], axis=0)

    def _probe(self, probe: Array, l2: Array) -> Array:
        """Give v·√l2·(F + l2·I)⁻¹F(v/√l2) for each feature, by conjugate gradients."""
        residual = self._times(probe / np.sqrt(l2))
        solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
        for _ in range(100):
            scaled = self._solve(residual, l2)
            alignment = float(np.vdot(residual, scaled))
            direction = scaled + alignment / previous * direction
            image = self._times(direction) + l2 * direction
            step = alignment / (np.vdot(direction, image) + _TINY)
            residual, previous = residual - step * image, alignment + _TINY
            solution += step * direction
            if np.sum(l2 * (step * direction) ** 2) <= 0.001 * max(np.sum(l2 * solution**2), 1):
                break
        return np.sum(probe * np.sqrt(l2) * solution, axis=1)

    def _times(self, coef: Array) -> Array:
        problem = self.problem
        direction = np.vstack([coef, -np.sum(self.centres * coef, axis=0)])
        arguments = (problem.objective, self.params, problem.mean, direction)
        return problem.data.sum(_product, *arguments)[0][:-1]


def curvature_at(problem: Problem, params: Array) -> Curvature:
    """Give the full matrices where they cost no more than some tens of gradients."""
    bags, (n_features, n_outputs) = problem.data.bags, params[:-1].shape
    height = bags.total_bags / bags.total_size if isinstance(problem.objective, Likelihood) else 1
    affordable = n_features * height * n_outputs <= 250 * max(n_outputs, 4)
    fits = n_features <= 2048 and n_outputs * n_features**2 <= 2e7
    return (FullCurvature if affordable and fits else DiagonalCurvature)(problem, params)


def _as_column(l2: Penalty) -> Array:
    return np.reshape(l2, (-1, 1))


def _inverse(gram: Array, squares: Array, l2: Penalty) -> Array:
    """Invert gram + l2·I, with as much more on the diagonal as its rounding errors need."""
    # Not SciPy's LAPACK: its threads and NumPy's spin against each other when calls alternate.
    floor = l2 if np.all(l2) else 1e-14 * (squares + (squares == 0) * squares.mean()) + _TINY
    units = np.outer(*[1 / np.sqrt(squares + floor)] * 2)
    for jitter in (1e-12, 1e-9, 1e-6, 1e-3, 1.0) if np.isfinite(gram).all() else ():
        scaled = (gram + np.diag(floor + jitter * squares)) * units
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(scaled)
            return np.linalg.inv(scaled) * units
    raise ValueError("The features are too large to square. Scale them, as StandardScaler does.")


def _roots(
    X: Array, bags: Bags, objective: Objective, params: Array, mean: Array
) -> tuple[Array, bool]:
    """Give the factor of each row of X in J, (n, K), and whether J sums them over bags."""
    logits = logits_at(X, params, mean)
    if not isinstance(objective, Likelihood):
        return np.sqrt(bags.by_row_weight(objective.curvature(logits, bags))), False
    slopes, variances = objective.sensitivity(logits, bags)
    precisions = bags.by_weight(1 / np.maximum(variances, 1e-12))
    return bags.by_multiplicity(slopes) * bags.spread(np.sqrt(precisions)), not bags.are_labels


def _jacobian(X: Array, bags: Bags, roots: Array, pooled: bool) -> tuple[Array, Array, Array]:
    """Give one logit's J as (M, s, r): its row g is r_g·M_g, and r_g·s_g for the intercept."""
    if not pooled:
        if isinstance(X, products.RepeatedRows):
            X, roots = X.X, np.sqrt(X.collected(roots**2))
        return X, np.ones_like(roots), roots
    return products.pooled(X, roots, bags), _sum_by_bag(roots, bags), np.ones(bags.n_bags)


def _grams(
    X: Array, bags: Bags, objective: Objective, params: Array, mean: Array
) -> tuple[Array, Array, Array]:
    roots, pooled = _roots(X, bags, objective, params, mean)
    parts = [_gram(*_jacobian(X, bags, column, pooled), mean) for column in roots.T]
    grams, cross, mass = (np.stack(part) for part in zip(*parts, strict=True))
    return grams, cross.T, mass


def _gram(sums: Array, scales: Array, roots: Array, mean: Array) -> tuple[Array, Array, Array]:
    lead = roots * scales
    mass = lead @ lead
    if sparse.issparse(sums) and sums.nnz < 0.03 * sums.shape[0] * sums.shape[1]:
        jacobian = sparse.diags_array(roots) @ sums
        cross = jacobian.T @ lead - mass * mean
        shift = np.outer(cross + mass * mean / 2, mean)
        return (jacobian.T @ jacobian).toarray() - shift - shift.T, cross, mass
    gram, cross = np.zeros((len(mean), len(mean))), np.zeros(len(mean))
    for rows, piece in products.pieces(sums, at_least=1024):
        jacobian = piece - np.outer(scales[rows], mean)
        jacobian *= roots[rows, None]
        gram += jacobian.T @ jacobian
        cross += lead[rows] @ jacobian
    return gram, cross, mass


def _diagonals(
    X: Array, bags: Bags, objective: Objective, params: Array, mean: Array
) -> tuple[Array, Array, Array]:
    roots, pooled = _roots(X, bags, objective, params, mean)
    squares = []
    for column in roots.T:
        sums, scales, factors = _jacobian(X, bags, column, pooled)
        squares.append(products.squares_about(sums, factors**2, mean, scales))
    with_intercept = by_params(X, roots * _pool(roots, bags, pooled), mean)
    return np.stack(squares, axis=1), with_intercept[:-1], with_intercept[-1]


def _product(
    X: Array, bags: Bags, objective: Objective, params: Array, mean: Array, direction: Array
) -> tuple[Array]:
    roots, pooled = _roots(X, bags, objective, params, mean)
    return (by_params(X, roots * _pool(roots * logits_at(X, direction, mean), bags, pooled), mean),)


def _pool(values: Array, bags: Bags, pooled: bool) -> Array:
    return bags.spread(_sum_by_bag(values, bags)) if pooled else values


def _sum_by_bag(values: Array, bags: Bags) -> Array:
    """Sum without multiplicity, which the roots already hold."""
    return bags.xp.segment_sum(values, bags.index, bags.n_bags)
