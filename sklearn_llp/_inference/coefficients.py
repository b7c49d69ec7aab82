"""Intervals for the coefficients of a logistic model of bags.

They come from the quasi-likelihood equations, which ask only that the *expected* counts be right.
The likelihood also learns from the counts' variance, so counts that vary more than it expects
shrink its coefficients, and no widening about those would cover the truth. With plain labels the
two agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._statistics.count_errors import dispersion
from sklearn_llp._statistics.intervals import t_quantile
from sklearn_llp._training import products
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._warn import warn

#: A faint prior, in logits for each feature's own scale, keeps the solution finite.
_PRIOR_DEVIATION = 10.0
#: A coefficient is undetermined if the data leave it this share of that prior's variance.
_UNDETERMINED = 0.1
#: So is one that the prior holds back by this many logits. Where a feature rules a class out, one
#: step without the prior moves the log-odds by nearly one, however many rows there are.
_HELD_BACK = 0.4
#: The sandwich collapses for a feature that few bags have, so it is kept above this share of the
#: model's variance. A share of one would often bind by chance, and make every interval too wide.
_FLOOR = 0.8
_MAX_STEPS = 200
_BLOCK = 2**22


@dataclass(frozen=True, eq=False)
class Basis:
    """Well-scaled coordinates for the coefficients that the rows can tell apart.

    A matrix of coordinates θ gives ``features @ θ @ classes.T``: (d + 1, K) coefficients, of
    which the last are the intercepts.
    """

    features: Array
    classes: Array
    scales: Array
    is_constant: Array
    is_dependent: Array

    @classmethod
    def of(cls, X: Array, bags: Bags) -> Self:
        weights = bags.row_copies / bags.total_size
        stats, gram = FeatureStats.of(X, weights), np.zeros((X.shape[1],) * 2)
        mean, is_constant = stats.mean, stats.extent == 0
        for rows, piece in products.pieces(X, at_least=1024):
            gram += (piece - mean).T * weights[rows] @ (piece - mean)
        deviations = np.where(is_constant, 1.0, np.sqrt(np.diag(gram)))
        scales = np.where(is_constant, 1.0, stats.unit)

        correlations = gram * np.outer(*[~is_constant / deviations] * 2)
        strengths, directions = np.linalg.eigh(correlations)
        null = directions[:, strengths < 1e-10]
        # Among equivalent coefficients take the smallest, as the penalty does.
        free = np.eye(len(gram))
        if null.size:
            constraints = null / (deviations * scales)[:, None]
            free = np.linalg.qr(constraints, mode="complete")[0][:, null.shape[1] :]
        slopes = free / scales[:, None]
        features = linalg.block_diag(slopes, 1.0)
        features[-1, :-1] = -np.asarray(mean) @ slopes
        classes = np.ones((1, 1)) if bags.n_outputs == 1 else linalg.helmert(bags.n_classes).T
        is_dependent = ~is_constant & (np.sum(null**2, axis=1) > 1e-8)
        return cls(features, classes, scales, is_constant, is_dependent)

    @property
    def matrix(self) -> Array:
        """The map from flat coordinates to flat coefficients."""
        return np.kron(self.features, self.classes)


@dataclass(frozen=True, eq=False)
class Equations:
    """The counts of all classes but the first, against their expectations."""

    X: Array
    bags: Bags
    basis: Basis
    noise_matrix: Array
    #: Whether the noise matrix's off-diagonal entries are further coordinates.
    with_rates: bool = False

    def proba(self, point: Array) -> Array:
        classes = self.basis.classes
        params = self.basis.features @ point.reshape(-1, classes.shape[1]) @ classes.T
        return link.probabilities(NumPy, products.times(self.X, params[:-1]) + params[-1])

    def whitener(self, proba: Array) -> Array:
        """Give the inverse root of each bag's covariance, (B, C − 1, C − 1)."""
        bags, counted = self.bags, proba @ self.noise_matrix[:, 1:]
        identity = np.eye(bags.n_classes - 1)
        outer = NumPy.segment_outer(bags.by_multiplicity(counted), counted, bags.index, bags.n_bags)
        covariance = identity * (bags.total(counted) + 1e-10 * bags.sizes[:, None])[:, None] - outer
        shape = identity if bags.n_classes == 2 else identity - 1 / bags.n_classes
        covariance += count_noise(bags)[:, None, None] * shape
        if bags.n_classes == 2:
            return covariance**-0.5
        return np.linalg.inv(np.linalg.cholesky(covariance))

    def residuals(self, proba: Array, whitener: Array) -> Array:
        errors = self.bags.observed.counts - self.bags.total(proba) @ self.noise_matrix
        return np.einsum("bij,bj->bi", whitener, errors[:, 1:])

    def jacobians(self, proba: Array, whitener: Array) -> Iterator[tuple[slice, Array]]:
        """Give the whitened derivatives of the expected counts, (bags, C − 1, P), in blocks."""
        bags, basis, width = self.bags, self.basis, self.bags.n_classes - 1
        members = sparse.csr_array((bags.multiplicities, (bags.index, np.arange(bags.n_rows))))
        for block in gen_batches(bags.n_bags, max(1, _BLOCK // (width**2 * len(basis.features)))):
            pooling = members[block]
            local, sums = proba[pooling.indices], []
            for column in self.noise_matrix.T[1:]:
                slopes = link.pull_back(NumPy, local, local * column) @ basis.classes
                sums.append([self._pool(pooling, each) for each in slopes.T])
            jacobian = np.transpose(sums, (2, 0, 3, 1)).reshape(pooling.shape[0], width, -1)
            if self.with_rates:
                true, recorded = np.nonzero(1 - np.eye(bags.n_classes))
                moves = (np.eye(bags.n_classes)[recorded] - np.eye(bags.n_classes)[true]).T[1:]
                by_rates = (pooling @ proba)[:, None, true] * moves / _PRIOR_DEVIATION
                jacobian = np.concatenate([jacobian, by_rates], axis=2)
            yield block, np.einsum("bij,bjp->bip", whitener[block], jacobian)

    def information(self, proba: Array, whitener: Array) -> tuple[Array, Array]:
        """Give the information, with the prior's, and the score, without it."""
        residuals, copies = self.residuals(proba, whitener), self.bags.bag_copies
        information: Any = 0
        score: Any = 0
        for block, jacobian in self.jacobians(proba, whitener):
            weighted = (jacobian * copies[block, None, None]).reshape(-1, jacobian.shape[2])
            information += weighted.T @ jacobian.reshape(weighted.shape)
            score += residuals[block].ravel() @ weighted
        return information + np.eye(len(score)) / _PRIOR_DEVIATION**2, score

    def _pool(self, pooling: Array, factors: Array) -> Array:
        scaled = sparse.csr_array(
            (pooling.data * factors, pooling.indices, pooling.indptr), pooling.shape
        )
        sums = scaled @ self.X
        sums = np.column_stack([sums.toarray() if sparse.issparse(sums) else sums, scaled.sum(1)])
        return sums @ self.basis.features


def solve(equations: Equations, params: Array) -> Array:
    """Go from (d + 1, K) coefficients to the equations' root, by damped Gauss-Newton steps."""
    basis = equations.basis
    point = (np.linalg.lstsq(basis.features, params, rcond=None)[0] @ basis.classes).ravel()
    proba, length, previous = equations.proba(point), 1.0, np.zeros_like(point)

    def misfit(point: Array, proba: Array, whitener: Array) -> float:
        squares = np.sum(equations.residuals(proba, whitener) ** 2, axis=1)
        return equations.bags.bag_copies @ squares + point @ point / _PRIOR_DEVIATION**2

    for _ in range(_MAX_STEPS):
        whitener = equations.whitener(proba)
        information, score = equations.information(proba, whitener)
        score -= point / _PRIOR_DEVIATION**2
        step = np.linalg.solve(information, score)
        if step @ score < 1e-6:  # a thousandth of a standard error
            return point + step
        # The weights move with the point, so full steps can swing to and fro for ever.
        length = length / 2 if previous @ score < 0 else min(1.0, 1.5 * length)
        before = misfit(point, proba, whitener)
        for _ in range(30):
            proba = equations.proba(point + length * step)
            if misfit(point + length * step, proba, whitener) <= before:
                break
            length /= 2
        point, previous = point + length * step, step
    if step @ score > 0.01:
        warn(
            "The unpenalised coefficients did not settle, so their intervals are rough. Use "
            "fewer features, or more bags.",
            ConvergenceWarning,
        )
    return point


def margins(
    equations: Equations, point: Array, confidence: float, *, with_rates: bool
) -> tuple[Array, Array, float]:
    """Give the flat coefficients' standard errors and half-widths, and the counts' dispersion.

    The variance is the leverage-corrected sandwich over bags.
    """
    equations = replace(equations, with_rates=with_rates)
    bags, basis, copies = equations.bags, equations.basis, equations.bags.bag_copies
    proba = equations.proba(point)
    whitener = equations.whitener(proba)
    residuals = equations.residuals(proba, whitener)
    inverse = np.linalg.inv(equations.information(proba, whitener)[0])
    to_params = basis.matrix @ inverse[: len(point)]
    expected = np.sum(to_params[:, : len(point)] * basis.matrix, axis=1)

    sandwich, fourth = np.zeros_like(expected), np.zeros_like(expected)
    for block, jacobian in equations.jacobians(proba, whitener):
        flat = jacobian.reshape(-1, len(inverse))
        leverages = np.sum(flat @ inverse * flat, axis=1).reshape(jacobian.shape[:2])
        inflated = residuals[block] / np.sqrt(np.maximum(1 - leverages, 1e-6))
        squares = (np.einsum("bi,bip->bp", inflated, jacobian) @ to_params.T) ** 2
        sandwich += copies[block] @ squares
        fourth += copies[block] @ squares**2

    width = bags.n_classes - 1
    freedom = bags.total_bags - len(inverse) / width
    ratio = dispersion(proba @ equations.noise_matrix, bags).value * bags.total_bags / freedom
    errors = np.sqrt(np.maximum(sandwich, _FLOOR * np.fmax(ratio, 1) * expected))
    # A feature's coefficients sum to zero over the classes, so one that is unknown moves them all.
    variances, pulls = (
        np.abs(each).reshape(-1, bags.n_outputs)[:-1].max(axis=1) / _PRIOR_DEVIATION**2
        for each in (expected, to_params[:, : len(point)] @ point)
    )
    unknown = (variances * basis.scales**2 > _UNDETERMINED) | (pulls * basis.scales > _HELD_BACK)
    unknown |= basis.is_constant
    errors[np.repeat(np.append(unknown, False), bags.n_outputs)] = np.inf
    reach = errors * t_quantile(confidence, sandwich, fourth, bags.total_bags, freedom)
    return errors, reach, float(ratio)
