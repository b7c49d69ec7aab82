"""Means over rows of anything that is linear in the unseen labels, from random bags."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._statistics.intervals import Linearised

#: A typical variance of a label about its probability. It only sets the weight of noisy bags.
_ROW_VARIANCE = 0.15


class RowMeans:
    """Estimates mean(y_j · δ_j) for each class j, where δ is known for each row and y is not.

    With the residual e = y − h, that is mean(h·δ) + mean(e)·mean(δ) + cov(e, δ). Only the last
    term is unseen, and on random bags the bags' totals of e and δ have k times that covariance.
    It is unbiased over the dealing of the rows into bags, however wrong h is. Each bag says as
    much about the covariance as any other, whatever its size, so they weigh alike.
    """

    def __init__(self, proba: Array, bags: Bags, noise_matrix: Array | None = None) -> None:
        self.proba, self.bags, self.n_rows = proba, bags, bags.total_size
        self.sees_labels = bags.are_labels and noise_matrix is None
        self._counts = bags.observed.counts
        if noise_matrix is not None:
            self._counts = bags.observed.counts @ np.linalg.inv(noise_matrix)
        self._is_by_row = bags.n_rows == bags.n_bags
        if self._is_by_row:
            return
        if bags.total_bags < 2 or self.n_rows <= 1:
            raise ValueError(
                "Row-level metrics cannot be estimated from a single bag, or from multiplicities "
                "that add up to one row. Use more bags, or bag_log_loss."
            )
        residuals = self._counts - bags.total(proba)
        self._residual = self._mean(residuals)
        precisions = 1 / (bags.sizes + count_noise(bags) / _ROW_VARIANCE)
        self._surprises = precisions[:, None] * self._centred(residuals, self._residual)
        self._shares = precisions * bags.sizes * (self.n_rows - bags.sizes) / (self.n_rows - 1)

    def of(self, delta: Array) -> Linearised:
        """Estimate for each class, (C,), from δ of shape (n, C), or (n, 1) for all alike."""
        bags = self.bags
        totals = bags.total(delta)
        if self._is_by_row:
            return self._mean(self._counts * totals / bags.sizes[:, None])
        mean = self._mean(totals)
        covariance = Linearised.ratio_of_sums(
            self._surprises * self._centred(totals, mean), self._shares, bags
        )
        return self.known(self.proba * delta) + self._residual * mean + covariance

    def known(self, values: Array) -> Linearised:
        """Give the mean of values, (n,) or (n, d), that do not depend on the labels."""
        return self._mean(self.bags.total(values))

    def shares(self) -> Linearised:
        """Estimate each class's share of the rows."""
        return self._mean(self._counts)

    def soft_labels(self) -> Array:
        """Give the stand-ins for y, (n, C), whose mean product with δ is the estimate."""
        bags = self.bags
        if self._is_by_row:
            return bags.spread(self._counts / bags.sizes[:, None])
        mean = bags.by_weight(self._surprises * bags.sizes[:, None]).sum(axis=0) / self.n_rows
        scale = self.n_rows / bags.by_weight(self._shares).sum()
        return self.proba + self._residual.value + scale * bags.spread(self._surprises - mean)

    def _mean(self, totals: Array) -> Linearised:
        return Linearised.ratio_of_sums(totals, self.bags.sizes, self.bags)

    def _centred(self, totals: Array, mean: Linearised) -> Array:
        return totals - np.outer(self.bags.sizes, mean.value)
