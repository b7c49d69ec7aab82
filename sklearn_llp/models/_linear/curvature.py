"""The approximate Hessian F of a linear problem: a preconditioner, and the evidence's measure.

F = JᵀJ for each class's logit. For a likelihood, J has a row for each bag, the derivative of its
expected count over the count's standard deviation, so that F is the Fisher information. For other
objectives J has a row for each row of X. Terms between classes are left out.
"""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training import products
from sklearn_llp.models._linear.problem import Problem, by_params, logits_at

_TINY = 1e-30
#: The draws from the posterior that estimate the variance of the logits, to 25% at worst.
_DRAWS = 32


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

    def solve(self, gradient: Array, l2: float) -> Array:
        """Give (F + l2·I)⁻¹ @ gradient, where the intercepts have no penalty."""
        gradient = gradient / self.stiffness
        coef = self._solve(gradient[:-1] - self.centres * gradient[-1], l2 / self.stiffness)
        if self.redundant:
            coef -= coef.mean(axis=1, keepdims=True)
        return np.vstack([coef, gradient[-1] / self.mass - np.sum(self.centres * coef, axis=0)])

    def effective_parameters(self, l2: float) -> float:
        """Give tr F(F + l2·I)⁻¹, the number of coefficients that the data determine."""
        return max(0.0, self._trace(l2 / self.stiffness) / self.stiffness)

    def uncertainty(self, l2: float) -> tuple[float, float]:
        """Give γ, and tr Σx(F + l2·I)⁻¹, the mean posterior variance of a centred logit."""
        determined, variance = self._uncertainty(l2 / self.stiffness)
        return max(0.0, determined / self.stiffness), variance / self.stiffness

    @abstractmethod
    def _uncertainty(self, l2: float) -> tuple[float, float]: ...

    @abstractmethod
    def _solve(self, gradient: Array, l2: float) -> Array: ...

    @abstractmethod
    def _trace(self, l2: float) -> float: ...


class FullCurvature(Curvature):
    """A d × d matrix for each logit."""

    is_complete = True

    def __init__(self, problem: Problem, params: Array) -> None:
        grams, cross, mass = problem.data.sum(_grams, problem.objective, params, problem.mean)
        super().__init__(problem, params, cross, mass)
        self._grams = grams - cross.T[:, :, None] * self.centres.T[:, None, :]
        self._diagonals = np.einsum("kjj->kj", grams).copy()
        self._l2, self._inverses = np.nan, np.empty(0)

    def _solve(self, gradient: Array, l2: float) -> Array:
        return (self._inverted(l2) @ gradient.T[:, :, None])[:, :, 0].T

    def _trace(self, l2: float) -> float:
        return float(np.sum(1 - l2 * np.einsum("kjj->kj", self._inverted(l2))))

    def _uncertainty(self, l2: float) -> tuple[float, float]:
        values, vectors = np.linalg.eigh(self._inverted(l2).mean(axis=0))
        draws = vectors * np.sqrt(np.maximum(values, 0))
        if len(draws) > _DRAWS:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(draws), _DRAWS))
            draws = draws @ (vectors.T @ signs) / np.sqrt(_DRAWS)
        data = self.problem.data.thinned(64) or self.problem.data
        (squares,) = data.sum(_squared_logits, draws, self.problem.mean)
        return self._trace(l2), float(squares / data.bags.total_size)

    def _inverted(self, l2: float) -> Array:
        if l2 != self._l2:
            pairs = zip(self._grams, self._diagonals, strict=True)
            self._l2, self._inverses = l2, np.stack([_inverse(*pair, l2) for pair in pairs])
        return self._inverses


class DiagonalCurvature(Curvature):
    """The diagonal alone, for many features. The trace is estimated from products with F."""

    is_complete = False

    def __init__(self, problem: Problem, params: Array) -> None:
        squares, cross, mass = problem.data.sum(_diagonals, problem.objective, params, problem.mean)
        super().__init__(problem, params, cross, mass)
        self._diagonal = np.maximum(squares - cross * self.centres, 1e-10 * squares) + _TINY
        self._last_trace: float | None = None

    def _solve(self, gradient: Array, l2: float) -> Array:
        return gradient / (self._diagonal + (l2 or 1e-10 * self._diagonal.mean()))

    def _uncertainty(self, l2: float) -> tuple[float, float]:
        variance = np.mean(self.problem.variance @ self._solve(np.ones_like(self._diagonal), l2))
        return self._last_trace or self._rough_trace(l2), float(variance)

    def _rough_trace(self, l2: float) -> float:
        """Give an upper bound, which is near if the features are uncorrelated and the bags many."""
        rough = np.sum(self._diagonal / (self._diagonal + l2))
        return float(min(rough, self.problem.data.bags.total_bags * len(self.mass)))

    def _trace(self, l2: float) -> float:
        """Hutchinson's estimate, whose relative variance is at most 2 / trace for each probe."""
        n_probes = int(np.clip(200 / max(self._rough_trace(l2), 1), 1, 8))
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, *self._diagonal.shape))
        self._last_trace = float(np.mean([self._probe(probe, l2) for probe in probes]))
        return self._last_trace

    def _probe(self, residual: Array, l2: float) -> float:
        """Give vᵀv − l2·vᵀ(F + l2·I)⁻¹v, which conjugate gradients approach from above."""
        estimate, direction, previous = float(residual.size), np.zeros_like(residual), 1.0
        for _ in range(100):
            scaled = self._solve(residual, l2)
            alignment = float(np.vdot(residual, scaled))
            direction = scaled + alignment / previous * direction
            image = self._times(direction) + l2 * direction
            step = alignment / (np.vdot(direction, image) + _TINY)
            residual, previous = residual - step * image, alignment
            estimate -= l2 * step * alignment
            if l2 * step * alignment <= 0.003 * max(estimate, 1):
                break
        return estimate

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


def _inverse(gram: Array, squares: Array, l2: float) -> Array:
    """Invert gram + l2·I, with as much more on the diagonal as its rounding errors need."""
    # Not SciPy's LAPACK: its threads and NumPy's spin against each other when calls alternate.
    floor = l2 or 1e-14 * squares.mean() + _TINY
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


def _squared_logits(X: Array, bags: Bags, coef: Array, mean: Array) -> tuple[float]:
    copies, total = bags.row_copies, 0.0
    for rows in gen_batches(bags.n_rows, products.PIECE // _DRAWS):
        total += np.sum(copies[rows] @ (products.times(X[rows], coef) - mean @ coef) ** 2)
    return (total,)


def _pool(values: Array, bags: Bags, pooled: bool) -> Array:
    return bags.spread(_sum_by_bag(values, bags)) if pooled else values


def _sum_by_bag(values: Array, bags: Bags) -> Array:
    """Sum without multiplicity, which the roots already hold."""
    return bags.xp.segment_sum(values, bags.index, bags.n_bags)
