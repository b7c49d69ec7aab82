"""Intervals for the coefficients of a logistic model, from the root of some equations over bags."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array, spread_by_segment
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._statistics.intervals import t_quantile
from sklearn_llp._training import products
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._warn import warn

#: A faint prior, in logits for each feature's own scale, keeps the solution finite.
PRIOR_DEVIATION = 10.0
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
class Directions:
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
class Equations(ABC):
    """Equations for coordinates in a basis, with a term for each bag."""

    X: Array
    bags: Bags
    basis: Directions

    def logits(self, point: Array) -> Array:
        classes = self.basis.classes
        params = self.basis.features @ point.reshape(-1, classes.shape[1]) @ classes.T
        return products.times(self.X, params[:-1]) + params[-1]

    def by_point(self, by_logits: Array) -> Array:
        """Turn a gradient by the logits of one copy of each row into one by the coordinates."""
        weighted = self.bags.by_row_weight(by_logits)
        by_params = np.vstack([products.transposed_times(self.X, weighted), weighted.sum(axis=0)])
        return (self.basis.features.T @ by_params @ self.basis.classes).ravel()

    def by_bag_and_point(self, by_logits: Array, rows: Array, bags: Bags) -> Array:
        """Do the same for each of some bags, given their rows, (B, P)."""
        spread = spread_by_segment(
            bags.by_multiplicity(by_logits @ self.basis.classes), bags.index, bags.n_bags
        ).T
        sums = spread @ self.X[rows]
        sums = np.column_stack(
            [sums.toarray() if sparse.issparse(sums) else sums, spread.sum(axis=1)]
        )
        by_features = (sums @ self.basis.features).reshape(
            bags.n_bags, -1, self.basis.features.shape[1]
        )
        return by_features.transpose(0, 2, 1).reshape(bags.n_bags, -1)

    def blocks(self) -> Iterator[tuple[slice, Subset]]:
        """Go through the bags, few enough at a time for their derivatives to fit in memory."""
        each = (self.bags.n_classes - 1) ** 2 * len(self.basis.features)
        for block in gen_batches(self.bags.n_bags, max(1, _BLOCK // each)):
            yield block, self.bags.take(block)

    @abstractmethod
    def score(self, point: Array) -> tuple[Array, Callable[[Array], float]]:
        """Give the equations' sum, and a misfit of nearby points which falls in its direction."""

    @abstractmethod
    def information(self, point: Array) -> Array:
        """Give the score's expected derivative, negated. Other unknowns may follow the point's."""

    @abstractmethod
    def terms(self, point: Array, inverse: Array) -> Iterator[tuple[slice, Array]]:
        """Give blocks of the bags' own scores, enlarged by as much as the fit has shrunk them."""

    def overdispersion(self, point: Array) -> float:
        """Give how many times more the terms vary than the information says."""
        return 1.0


def solve(equations: Equations, params: Array) -> Array:
    """Go from (d + 1, K) coefficients to the equations' root, by damped Newton steps."""
    basis = equations.basis
    point = (np.linalg.lstsq(basis.features, params, rcond=None)[0] @ basis.classes).ravel()
    length, previous, gain = 1.0, np.zeros_like(point), np.inf

    def prior(point: Array) -> float:
        return point @ point / PRIOR_DEVIATION**2 / 2

    inverse, measured_at = None, point
    for _ in range(_MAX_STEPS):
        if inverse is None or np.abs(point - measured_at).max() > 0.3:
            inverse, measured_at = (
                _with_prior(equations.information(point)[: len(point), : len(point)]),
                point,
            )
        score, misfit = equations.score(point)
        score = score - point / PRIOR_DEVIATION**2
        step = inverse @ score
        if (gain := step @ score) < 1e-6:  # a thousandth of a standard error
            return point + step
        # The weights move with the point, so full steps can swing to and fro for ever.
        length = length / 2 if previous @ score < 0 else min(1.0, 1.5 * length)
        before = misfit(point) + prior(point)
        for _ in range(30):
            if misfit(point + length * step) + prior(point + length * step) <= before:
                break
            length /= 2
        if length < 1e-8:
            break
        point, previous = point + length * step, step
    if gain > 0.01:
        warn(
            "The unpenalised coefficients did not settle, so their intervals are rough. Use "
            "fewer features, or more bags.",
            ConvergenceWarning,
        )
    return point


class Margins(NamedTuple):
    """The flat coefficients' covariance, and their intervals' half-widths."""

    covariance: Array
    half_widths: Array


def margins(equations: Equations, point: Array, confidence: float) -> Margins:
    """Give the leverage-corrected sandwich over bags. An undetermined variance is infinite."""
    bags, basis, copies = equations.bags, equations.basis, equations.bags.bag_copies
    inverse = _with_prior(equations.information(point))
    to_params = basis.matrix @ inverse[: len(point)]
    expected = to_params[:, : len(point)] @ basis.matrix.T

    sandwich, fourth = np.zeros_like(expected), np.zeros(len(expected))
    for block, terms in equations.terms(point, inverse):
        influences = terms @ to_params.T
        sandwich += influences.T * copies[block] @ influences
        fourth += copies[block] @ influences**4

    freedom = bags.total_bags - len(inverse) / (bags.n_classes - 1)
    ratio = np.fmax(equations.overdispersion(point) * bags.total_bags / freedom, 1)
    # Raising the floor by the model's own covariance keeps the matrix positive.
    shortfall = np.maximum(_FLOOR * ratio - np.diag(sandwich) / (np.diag(expected) + 1e-300), 0)
    covariance = sandwich + np.sqrt(np.outer(shortfall, shortfall)) * expected
    # A feature's coefficients sum to zero over the classes, so one that is unknown moves them all.
    variances, shrinkage = (
        np.abs(each).reshape(-1, bags.n_outputs)[:-1].max(axis=1) / PRIOR_DEVIATION**2
        for each in (np.diag(expected), to_params[:, : len(point)] @ point)
    )
    unknown = (variances * basis.scales**2 > _UNDETERMINED) | (
        shrinkage * basis.scales > _HELD_BACK
    )
    unknown = np.repeat(np.append(unknown | basis.is_constant, False), bags.n_outputs)
    covariance[unknown, unknown] = np.inf
    factors = t_quantile(confidence, np.diag(sandwich), fourth, bags.total_bags, freedom)
    return Margins(covariance, np.sqrt(np.diag(covariance)) * factors)


def _with_prior(information: Array) -> Array:
    return np.linalg.inv(information + np.eye(len(information)) / PRIOR_DEVIATION**2)
