"""The matrix J whose square, JᵀJ, stands in for the Hessian of each logit's parameters.

For a likelihood, J has a row for each bag: the derivative of its expected observation, over that
observation's standard deviation. JᵀJ is then the Fisher information. For other objectives J has a
row for each row of X. The functions here take a block of whole bags, as `Data.sum` gives them.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.logits import by_params, logits_at
from sklearn_llp._glm.problem import Problem
from sklearn_llp._training import products
from sklearn_llp._training.data import Data


@dataclass(frozen=True, eq=False)
class Jacobian:
    """What J is at some parameters. It is small enough to send to a cluster's workers."""

    objective: Any
    params: Array
    mean: Array
    #: The share of the logits that are free. A softmax has one fewer than it has classes.
    free_share: float
    #: The factor on JᵀJ that makes up for the terms between classes, and for the loss's scale.
    hessian_factor: float
    known_factors: Array | None = None

    @classmethod
    def at(cls, problem: Problem, params: Array) -> Self:
        free_share = 1.0
        if params.shape[1] > 1 and problem.objective.shift_invariant:
            free_share = 1 - 1 / max(problem.data.bags.is_possible.sum(), 2)
        return cls(problem.objective, params, problem.mean, free_share, problem.scale / free_share)

    def remembering(self, problem: Problem) -> Self:
        """Compute `factors` once for all later passes, if the rows are in memory."""
        if problem.data.X is None:
            return self
        return replace(self, known_factors=problem.data.for_each_bag(self.factors))

    def is_pooled(self, bags: Bags) -> bool:
        """Say whether a row of J sums over the rows of a bag."""
        return self.objective.is_likelihood and not bags.are_labels

    def factors(self, X: Array, bags: Bags) -> Array:
        """Give the factor of each row of X in J, (n, K)."""
        if self.known_factors is not None:
            return self.known_factors
        return self.factors_at(logits_at(X, self.params, self.mean), bags)

    def factors_at(self, logits: Array, bags: Bags) -> Array:
        if not self.objective.is_likelihood:
            curvature = bags.by_row_weight(self.objective.curvature(logits, bags))
            return np.sqrt(self.hessian_factor * curvature)
        slopes, variances = self.objective.sensitivity(logits, bags)
        precisions = bags.by_weight(self.hessian_factor / np.maximum(variances, 1e-12))
        return bags.by_multiplicity(slopes) * bags.spread(np.sqrt(precisions))

    # The methods below go through all the data, with the functions of the same names.

    def grams(self, problem: Problem) -> tuple[Array, ...]:
        return problem.sum_for_information(grams, self)

    def dense_rows(self, problem: Problem) -> list[tuple[Array, ...]]:
        assert self.known_factors is not None
        arguments = self.mean, self.is_pooled(problem.data.bags)
        return [problem.data.sum(dense_rows, each, *arguments) for each in self.known_factors.T]

    def times(self, data: Data, direction: Array) -> Array:
        return data.sum(product, self, direction)[0]


def dense_rows(
    X: Array, bags: Bags, factors: Array, origin: Array, is_pooled: bool
) -> tuple[Array, Array]:
    """Give the sums of factor·(x − origin) that are J's rows, and its column for the intercept."""
    sums, totals, scales = _factorised(X, bags, factors, is_pooled)
    rows = (sums.toarray() if sparse.issparse(sums) else sums) - np.outer(totals, origin)
    return (rows, totals) if is_pooled else (scales[:, None] * rows, scales * totals)


def grams(X: Array, bags: Bags, jacobian: Jacobian) -> tuple[Array, Array, Array]:
    """Give JᵀJ in three blocks: of the coefficients, (K, d, d), crossed, and of the intercept."""
    is_pooled, factors = jacobian.is_pooled(bags), jacobian.factors(X, bags)
    parts = [gram(*_factorised(X, bags, each, is_pooled), jacobian.mean) for each in factors.T]
    squares, cross, mass = (np.stack(part) for part in zip(*parts, strict=True))
    return squares, cross.T, mass


def diagonals(X: Array, bags: Bags, jacobian: Jacobian) -> tuple[Array, Array, Array]:
    """Do as `grams` does, but give only the diagonal of the first block, (d, K)."""
    is_pooled, factors, squares = jacobian.is_pooled(bags), jacobian.factors(X, bags), []
    for column in factors.T:
        sums, totals, scales = _factorised(X, bags, column, is_pooled)
        squares.append(products.squares_about(sums, scales**2, jacobian.mean, totals))
    with_intercept = by_params(X, factors * _pool(factors, bags, is_pooled), jacobian.mean)
    return np.stack(squares, axis=1), with_intercept[:-1], with_intercept[-1]


def product(X: Array, bags: Bags, jacobian: Jacobian, direction: Array) -> tuple[Array]:
    """Give JᵀJ times a direction in the parameters."""
    factors = jacobian.factors(X, bags)
    moved = _pool(factors * logits_at(X, direction, jacobian.mean), bags, jacobian.is_pooled(bags))
    return (by_params(X, factors * moved, jacobian.mean),)


def _factorised(
    X: Array, bags: Bags, factors: Array, is_pooled: bool
) -> tuple[Array, Array, Array]:
    """Give one logit's J as (M, t, s): its row g is s_g·M_g, and s_g·t_g for the intercept."""
    if is_pooled:
        return products.pooled(X, factors, bags), _sum_by_bag(factors, bags), np.ones(bags.n_bags)
    if isinstance(X, products.RepeatedRows):
        X, factors = X.X, np.sqrt(X.collected(factors**2))
    return X, np.ones_like(factors), factors


def gram(sums: Array, totals: Array, scales: Array, mean: Array) -> tuple[Array, Array, Array]:
    lead = scales * totals
    mass = lead @ lead
    if sparse.issparse(sums) and sums.nnz < 0.03 * sums.shape[0] * sums.shape[1]:
        jacobian = sparse.diags_array(scales) @ sums
        cross = jacobian.T @ lead - mass * mean
        shift = np.outer(cross + mass * mean / 2, mean)
        return (jacobian.T @ jacobian).toarray() - shift - shift.T, cross, mass
    square, cross = np.zeros((len(mean), len(mean))), np.zeros(len(mean))
    for rows, piece in products.pieces(sums, at_least=1024):
        jacobian = piece - np.outer(totals[rows], mean)
        jacobian *= scales[rows, None]
        square += jacobian.T @ jacobian
        cross += lead[rows] @ jacobian
    return square, cross, mass


def _pool(values: Array, bags: Bags, is_pooled: bool) -> Array:
    return bags.spread(_sum_by_bag(values, bags)) if is_pooled else values


def _sum_by_bag(values: Array, bags: Bags) -> Array:
    """Sum without multiplicity, which the factors already hold."""
    return bags.xp.segment_sum(values, bags.index, bags.n_bags)
