"""The quasi-likelihood equations, which ask only that the *expected* counts be right.

The likelihood also learns from the counts' variance, so an error in that would bias it, and no
widening would cover the truth. With plain labels the two agree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._inference.coefficients import PRIOR_DEVIATION, Equations
from sklearn_llp._objectives import link
from sklearn_llp._objectives.count_noise import count_noise


@dataclass(frozen=True, eq=False)
class ExpectedCounts(Equations):
    """The counts of all classes but the first, against their expectations."""

    noise_matrix: Array
    bag_effect: float
    #: Whether the noise matrix's off-diagonal entries are further unknowns.
    with_rates: bool

    def proba(self, point: Array) -> Array:
        return link.probabilities(NumPy, self.logits(point))

    def score(self, point: Array) -> tuple[Array, Callable[[Array], float]]:
        proba = self.proba(point)
        whitener = self._whitener(proba)

        def misfit(point: Array) -> float:
            squares = np.sum(self._residuals(self.proba(point), whitener) ** 2, axis=1)
            return self.bags.bag_copies @ squares / 2

        by_counts = np.einsum("bij,bi->bj", whitener, self._residuals(proba, whitener))
        by_proba = self.bags.spread(by_counts @ self.noise_matrix[:, 1:].T)
        return self.by_point(link.pull_back(NumPy, proba, proba * by_proba)), misfit

    def information(self, point: Array) -> Array:
        proba, roots = self.proba(point), np.sqrt(self.bags.bag_copies)
        jacobians = self._jacobians(proba, self._whitener(proba))
        flat = (
            (each * roots[block, None, None]).reshape(-1, each.shape[2])
            for block, each in jacobians
        )
        return sum(each.T @ each for each in flat)

    def terms(self, point: Array, inverse: Array) -> Iterator[tuple[slice, Array]]:
        proba = self.proba(point)
        whitener = self._whitener(proba)
        residuals = self._residuals(proba, whitener)
        for block, jacobian in self._jacobians(proba, whitener):
            flat = jacobian.reshape(-1, len(inverse))
            leverages = np.sum(flat @ inverse * flat, axis=1).reshape(jacobian.shape[:2])
            inflated = residuals[block] / np.sqrt(np.maximum(1 - leverages, 1e-6))
            yield block, np.einsum("bi,bip->bp", inflated, jacobian)

    def overdispersion(self, point: Array) -> float:
        proba = self.proba(point)
        # Each whitened residual would count alike, and a rare class's are far from normal.
        variances = np.sum(np.linalg.inv(self._whitener(proba)) ** 2, axis=(1, 2))
        squares = np.sum(self._errors(proba) ** 2, axis=1)
        weights = self.bags.by_weight(
            1 / (self.bags.sizes + (self.bag_effect * self.bags.sizes) ** 2 / 5)
        )
        return float(weights @ squares / (weights @ variances))

    def _whitener(self, proba: Array) -> Array:
        """Give the inverse root of each bag's covariance, (B, C − 1, C − 1)."""
        bags, counted = self.bags, proba @ self.noise_matrix[:, 1:]
        identity = np.eye(bags.n_classes - 1)
        outer = NumPy.segment_outer(bags.by_multiplicity(counted), counted, bags.index, bags.n_bags)
        covariance = identity * (bags.total(counted) + 1e-10 * bags.sizes[:, None])[:, None] - outer
        if self.bag_effect:
            of_shifts = (self.bag_effect**2 / 2 * (bags.sizes > 1))[:, None, None] * (identity + 1)
            covariance += covariance @ of_shifts @ covariance
        shape = identity if bags.n_classes == 2 else identity - 1 / bags.n_classes
        covariance += count_noise(bags)[:, None, None] * shape
        if bags.n_classes == 2:
            return covariance**-0.5
        return np.linalg.inv(np.linalg.cholesky(covariance))

    def _errors(self, proba: Array) -> Array:
        return (self.bags.observed.counts - self.bags.total(proba) @ self.noise_matrix)[:, 1:]

    def _residuals(self, proba: Array, whitener: Array) -> Array:
        return np.einsum("bij,bj->bi", whitener, self._errors(proba))

    def _jacobians(self, proba: Array, whitener: Array) -> Iterator[tuple[slice, Array]]:
        """Give the whitened derivatives of the expected counts, (bags, C − 1, P), in blocks."""
        n_classes = self.bags.n_classes
        for block, (rows, bags) in self.blocks():
            own = proba[rows]
            slopes = (link.pull_back(NumPy, own, own * each) for each in self.noise_matrix.T[1:])
            jacobian = np.stack(
                [self.by_bag_and_point(each, rows, bags) for each in slopes], axis=1
            )
            if self.with_rates:
                true, recorded = np.nonzero(1 - np.eye(n_classes))
                moves = (np.eye(n_classes)[recorded] - np.eye(n_classes)[true]).T[1:]
                by_rates = bags.total(own)[:, None, true] * moves / PRIOR_DEVIATION
                jacobian = np.concatenate([jacobian, by_rates], axis=2)
            yield block, whitener[block] @ jacobian
