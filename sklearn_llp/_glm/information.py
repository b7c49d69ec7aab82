"""The information F = JᵀJ of each logit's coefficients, and solving with F + Λ.

Λ is the diagonal of penalties, `l2`, so (F + Λ)⁻¹ is the covariance in Laplace's approximation to
the posterior. It also preconditions the solver. Terms between classes are left out, and the
intercepts, which have no penalty, are eliminated by centring J's columns.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from sklearn_llp._arrays import Array
from sklearn_llp._glm.cell_jacobian import CellJacobian
from sklearn_llp._glm.jacobian import Jacobian, diagonals
from sklearn_llp._glm.problem import Problem
from sklearn_llp._training.crossed import CrossedData

_TINY = 1e-30
#: The largest side of a matrix that is inverted, and the most entries in those of all logits.
_LARGEST_SIDE, _MOST_ENTRIES = 2048, 2e7
#: Multiplications that take no time worth saving.
_SLIGHT = 3e8


class Information(ABC):
    """F at some parameters."""

    #: Whether `solve` knows how the features are correlated.
    is_complete: bool

    def __init__(self, jacobian: Jacobian, cross: Array, mass: Array) -> None:
        self.jacobian = jacobian
        #: The information of each intercept, (K,).
        self.mass = mass + _TINY
        #: The point, less the mean row, at which a logit is independent of the coefficients.
        self.centres = cross / self.mass

    def solve(self, gradient: Array, l2: Array) -> Array:
        """Give (F + Λ)⁻¹ @ gradient, for a gradient by all the parameters."""
        coef = self._solve(gradient[:-1] - self.centres * gradient[-1], l2)
        if self.jacobian.free_share < 1:
            coef -= coef.mean(axis=1, keepdims=True)
        return np.vstack([coef, gradient[-1] / self.mass - np.sum(self.centres * coef, axis=0)])

    def degrees_of_freedom(self, l2: Array) -> Array:
        """Give each feature's effective degrees of freedom: the diagonal of F(F + Λ)⁻¹."""
        return self._degrees_of_freedom(l2) * self.jacobian.free_share

    @abstractmethod
    def _solve(self, gradient: Array, l2: Array) -> Array: ...

    @abstractmethod
    def _degrees_of_freedom(self, l2: Array) -> Array: ...


class CompleteInformation(Information):
    """F as matrices, which are inverted once for each penalty."""

    is_complete = True
    _l2: Any = np.nan

    @abstractmethod
    def times_covariance(self, rows: Array, logit: int, l2: Array) -> Array:
        """Give rows @ (F + Λ)⁻¹ for one logit."""

    @abstractmethod
    def covariance(self, terms: Array, l2: Array) -> Array:
        """Give that of some coefficients, (K, len(terms), len(terms))."""

    @abstractmethod
    def _invert(self, l2: Array) -> Array: ...

    def _inverted(self, l2: Array) -> Array:
        if np.any(l2 != self._l2):
            self._l2, self._inverses = l2, self._invert(l2)
        return self._inverses

    def _solve(self, gradient: Array, l2: Array) -> Array:
        columns = enumerate(gradient.T)
        return np.stack([self.times_covariance(each, logit, l2) for logit, each in columns], axis=1)


class InCoefficientSpace(CompleteInformation):
    """A d × d matrix for each logit."""

    def __init__(self, problem: Problem, params: Array, logits: Array | None = None) -> None:
        jacobian = informed = _jacobian_at(problem, params)
        bags = problem.data.bags
        if logits is not None and jacobian.is_pooled(bags):  # it saves a pass over X
            informed = replace(jacobian, known_factors=jacobian.factors_at(logits, bags))
        squares, cross, mass = informed.grams(problem)
        super().__init__(jacobian, cross, mass)
        self._grams = squares - cross.T[:, :, None] * self.centres.T[:, None, :]
        self._diagonals = np.einsum("kjj->kj", squares).copy()

    def times_covariance(self, rows: Array, logit: int, l2: Array) -> Array:
        return rows @ self._inverted(l2)[logit]

    def covariance(self, terms: Array, l2: Array) -> Array:
        return self._inverted(l2)[:, terms[:, None], terms]

    def _degrees_of_freedom(self, l2: Array) -> Array:
        return np.sum(1 - l2 * np.einsum("kjj->kj", self._inverted(l2)), axis=0)

    def _invert(self, l2: Array) -> Array:
        pairs = zip(self._grams, self._diagonals, strict=True)
        return np.stack([_inverse(gram, squares, l2) for gram, squares in pairs])


class InBagSpace(CompleteInformation):
    """J itself, where it has fewer rows than columns. Only a B × B matrix is inverted.

    By Woodbury's identity, (F + Λ)⁻¹ = Λ⁻¹ − Λ⁻¹JᵀW, with W = (I + JΛ⁻¹Jᵀ)⁻¹JΛ⁻¹.
    """

    def __init__(self, problem: Problem, params: Array) -> None:
        jacobian = _jacobian_at(problem, params).remembering(problem)
        parts = jacobian.dense_rows(problem)
        cross = np.stack([lead @ rows for rows, lead in parts], axis=1)
        super().__init__(jacobian, cross, np.array([lead @ lead for _, lead in parts]))
        pairs = zip(parts, self.centres.T, strict=True)
        self._rows = np.stack([rows - np.outer(lead, centre) for (rows, lead), centre in pairs])

    def times_covariance(self, rows: Array, logit: int, l2: Array) -> Array:
        scaled = rows / l2
        return scaled - (scaled @ self._rows[logit].T) @ self._inverted(l2)[logit]

    def covariance(self, terms: Array, l2: Array) -> Array:
        scaled = self._rows[:, :, terms].transpose(0, 2, 1) / l2[terms, None]
        return np.diag(1 / l2[terms]) - scaled @ self._inverted(l2)[:, :, terms]

    def _degrees_of_freedom(self, l2: Array) -> Array:
        return np.einsum("kbj,kbj->j", self._rows, self._inverted(l2))

    def _invert(self, l2: Array) -> Array:
        deviations, result = 1 / np.sqrt(l2), np.empty_like(self._rows)
        for logit, rows in enumerate(self._rows):
            scaled = rows * deviations
            kernel = scaled @ scaled.T
            inverse = _inverse(kernel, np.diag(kernel), np.ones(len(kernel)))
            result[logit] = inverse @ scaled * deviations
        return result


class MatrixFree(Information):
    """The diagonal alone, for many features and bags. The rest comes from products with F."""

    is_complete = False

    def __init__(self, problem: Problem, params: Array) -> None:
        jacobian = Jacobian.at(problem, params).remembering(problem)
        squares, cross, mass = problem.data.sum(diagonals, jacobian)
        super().__init__(jacobian, cross, mass)
        self._data = problem.data
        self._diagonal = np.maximum(squares - cross * self.centres, 1e-10 * squares) + _TINY

    def _solve(self, gradient: Array, l2: Array) -> Array:
        floor = l2[:, None] if l2.all() else 1e-10 * self._diagonal.mean()
        return gradient / (self._diagonal + floor)

    def _degrees_of_freedom(self, l2: Array) -> Array:
        """Hutchinson's (1990) estimate. Its sum γ has a relative variance of 2/γ for each probe."""
        l2 = np.where(l2 > 0, l2, 1e-10 * self._diagonal.mean())  # a probe is divided by its root
        at_most = min(
            np.sum(self._diagonal / (self._diagonal + l2[:, None])),
            self._data.bags.total_bags * len(self.mass),
        )
        n_probes = int(np.clip(200 / max(at_most, 1), 1, 8))
        return np.mean(self._probed(n_probes, l2[:, None]), axis=0)

    def _probed(self, n_probes: int, l2: Array) -> list[Array]:
        """Give v·√Λ·(F + Λ)⁻¹F(v/√Λ) for each feature, for each of some random v."""
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, *self._diagonal.shape))
        solved = (self._by_cg(self._times(each / np.sqrt(l2)), l2, 0.003) for each in probes)
        return [np.sum(v * np.sqrt(l2) * x, axis=1) for v, x in zip(probes, solved, strict=True)]

    def _by_cg(self, wanted: Array, l2: Array, tolerance: float) -> Array:
        """Give (F + Λ)⁻¹ @ wanted, by conjugate gradients."""
        scales = 1 / np.sqrt(self._diagonal + l2)

        def times(vector: Array) -> Array:
            coef = scales * vector.reshape(wanted.shape)
            return (scales * (self._times(coef) + l2 * coef)).ravel()

        operator = LinearOperator((wanted.size, wanted.size), times, dtype=float)
        solution, _ = cg(operator, (scales * wanted).ravel(), rtol=tolerance, maxiter=100)
        return scales * solution.reshape(wanted.shape)

    def _times(self, coef: Array) -> Array:
        direction = np.vstack([coef, -np.sum(self.centres * coef, axis=0)])
        return self.jacobian.times(self._data, direction)[:-1]


class MatrixFreeForCells(MatrixFree):
    """For crossed reports, whose products cost more, and whose J can be probed from the left."""

    def __init__(self, problem: Problem, params: Array) -> None:
        jacobian = CellJacobian.at(problem, params)
        with_intercept, probes = jacobian.probes(problem.data)
        Information.__init__(self, jacobian, with_intercept[:-1], with_intercept[-1])
        # The centred probes have the covariance F. Their mean square serves to precondition.
        self._data, self._probes = problem.data, probes[:, :-1] - self.centres * probes[:, -1:]
        self._diagonal = np.mean(self._probes**2, axis=0) + _TINY

    def _probed(self, n_probes: int, l2: Array) -> list[Array]:
        """Give b·(F + Λ)⁻¹b for some probes b. Its error is the square of the solver's."""
        return [np.sum(b * self._by_cg(b, l2, 0.1), axis=1) for b in self._probes[:n_probes]]


def information_at(
    problem: Problem, params: Array, is_penalised: bool, logits: Array | None = None
) -> Information:
    """Work in the smaller space, if its matrices cost no more than some tens of gradients."""
    if isinstance(problem.data, CrossedData):
        return _information_of_cells(problem, params, is_penalised)
    X, bags, (n_features, n_outputs) = problem.data.X, problem.data.bags, params[:-1].shape
    is_pooled = problem.objective.is_likelihood
    height = bags.n_bags if is_pooled else bags.n_rows
    in_bag_space = is_penalised and height < 0.6 * n_features and X is not None
    if in_bag_space:
        side, work = height, height**2 * n_features
        passes = work / max(X.size, 1)  # a sparse matrix's size is that of its entries
    else:
        side, work = n_features, height * n_features**2
        passes = n_features * (bags.total_bags / bags.total_size if is_pooled else 1)
    is_quick = passes * min(n_outputs, 4) <= 1000 or (X is not None and work * n_outputs <= _SLIGHT)
    fits = side <= _LARGEST_SIDE and n_outputs * side * n_features <= _MOST_ENTRIES
    if not (is_quick and fits):
        return MatrixFree(problem, params)
    return (
        InBagSpace(problem, params) if in_bag_space else InCoefficientSpace(problem, params, logits)
    )


def _information_of_cells(problem: Problem, params: Array, is_penalised: bool) -> Information:
    """Do the same for crossed reports, whose J must be formed whole if it is formed at all."""
    if not problem.objective.is_likelihood:  # J then has a row for each row of X
        return information_at(replace(problem, data=problem.data.once), params, is_penalised)
    n_cells, (n_features, n_outputs) = problem.data.bags.n_bags, params[:-1].shape
    in_bag_space = is_penalised and n_cells < 0.6 * n_features
    side = n_cells if in_bag_space else n_features
    if side > _LARGEST_SIDE or n_outputs * max(n_cells, side) * n_features > _MOST_ENTRIES:
        return MatrixFreeForCells(problem, params)
    return (InBagSpace if in_bag_space else InCoefficientSpace)(problem, params)


def _jacobian_at(problem: Problem, params: Array) -> Jacobian:
    return (CellJacobian if isinstance(problem.data, CrossedData) else Jacobian).at(problem, params)


def _inverse(gram: Array, squares: Array, l2: Array) -> Array:
    """Invert gram + Λ, with as much more on the diagonal as its rounding errors need."""
    floor = l2 if l2.all() else 1e-14 * (squares + (squares == 0) * squares.mean()) + _TINY
    scales = 1 / np.sqrt(squares + floor)
    for jitter in (1e-12, 1e-9, 1e-6, 1e-3, 1.0) if np.isfinite(squares).all() else ():
        scaled = gram * scales * scales[:, None]
        scaled[np.diag_indices_from(scaled)] += (floor + jitter * squares) * scales**2
        with suppress(np.linalg.LinAlgError):
            root = _triangular_inverse(np.linalg.cholesky(scaled)) * scales
            return root.T @ root
    raise ValueError("The features are too large to square. Scale them, as StandardScaler does.")


def _triangular_inverse(lower: Array) -> Array:
    # Not SciPy's LAPACK: its threads and NumPy's spin against each other when calls alternate.
    if len(lower) <= 32:
        return np.linalg.inv(lower)
    half, result = len(lower) // 2, np.zeros_like(lower)
    first = result[:half, :half] = _triangular_inverse(lower[:half, :half])
    last = result[half:, half:] = _triangular_inverse(lower[half:, half:])
    result[half:, :half] = -last @ (lower[half:, :half] @ first)
    return result
