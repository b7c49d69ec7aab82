"""The location and the scale of each feature."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp._training import products
from sklearn_llp._training.blurring import MANY_ROWS, coarse_step, coarsened

_SAMPLE_ROWS = 256


@dataclass(frozen=True, eq=False)
class FeatureStats(Stored):
    """The total weight of some rows, and arrays with an entry for each feature.

    Adding two gives the statistics of all their rows.
    """

    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, X: Any, weights: Array, *, ranges: bool = True) -> Self:
        """Measure a dense or CSR matrix of floats. Skipping the ranges saves two passes."""
        weight = float(weights.sum())
        mean = products.transposed_times(X, weights) / weight
        # Not centring halves the work, and is precise enough unless a mean dwarfs its spread.
        variance = products.squares_about(X, weights, 0 * mean) / weight - mean**2
        if not np.all(100 * variance >= mean**2):
            variance = products.squares_about(X, weights, mean) / weight
        if not ranges:
            return cls(weight, mean, variance, -np.inf, np.inf)
        X = X.tocsc() if sparse.issparse(X) else X
        ends = (X.min(axis=0), X.max(axis=0))
        low, high = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in ends)
        return cls(weight, mean, variance, low.astype(float), high.astype(float))

    def __add__(self, other: "FeatureStats") -> "FeatureStats":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return FeatureStats(
            weight,
            self.mean + share * gap,
            (1 - share) * (self.variance + share * gap**2) + share * other.variance,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def with_rounded_ranges(self) -> Self:
        """Round the ends of the ranges outwards, since each may be a single row's value."""
        return self._with_rounded_ends((self.extent > 0) & ~self.is_two_valued)

    def blurred(self, heaviest: float) -> Self:
        """Round the statistics that rest on a few rows, given the weight of the heaviest."""
        rarer = self.weight * np.minimum(self.mean - self.low, self.high - self.mean)
        is_exposed = self.is_two_valued & (rarer < (MANY_ROWS - 0.5) * heaviest * self.extent)
        has_nearly_all = (heaviest > 0.9 * self.weight) & (self.extent > 0) & ~self.is_two_valued
        moved = self._with_rounded_ends(is_exposed | has_nearly_all)
        stretch = np.divide(moved.extent, self.extent, np.ones(len(rarer)), where=is_exposed)
        mean = np.where(is_exposed, moved.low + stretch * (self.mean - self.low), self.mean)
        mean = coarsened(mean, self.extent * has_nearly_all)
        return replace(moved, mean=mean, variance=stretch**2 * self.variance)

    def _with_rounded_ends(self, columns: Array) -> Self:
        steps = coarse_step(self.extent)
        low = np.where(columns, np.floor(self.low / steps) * steps, self.low)
        high = np.where(columns, np.ceil(self.high / steps) * steps, self.high)
        return replace(self, low=low, high=high)

    def of_columns(self, columns: Array) -> "FeatureStats":
        fields = self.mean, self.variance, self.low, self.high
        return FeatureStats(self.weight, *(field[columns] for field in fields))

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.variance)

    @property
    def is_varying(self) -> Array:
        """Mark the columns whose variance is more than the rounding error of their mean."""
        return self.variance > 1e-24 * self.mean**2

    @property
    def extent(self) -> Array:
        return self.high - self.low

    @property
    def is_two_valued(self) -> Array:
        """Mark the indicators. Only they reach this bound on the variance."""
        bound = (self.high - self.mean) * (self.mean - self.low)
        return (self.extent > 0) & (self.variance > (1 - 1e-6) * bound)

    @property
    def unit(self) -> Array:
        """An indicator's range, lest a rare one be blown up, or else the standard deviation."""
        return np.where(self.is_two_valued, self.extent, self.deviation)


def bulk_spread(X: Any) -> Array:
    """Give each column's deviation without its extremes, from a sample's distinct values.

    It is zero for a column that one value nearly fills, of which a sample says too little.
    """
    rows = np.unique(np.linspace(0, X.shape[0] - 1, _SAMPLE_ROWS).astype(np.intp))
    sample, columns = X[rows], np.arange(X.shape[1])
    if sparse.issparse(X):
        columns = np.flatnonzero(np.bincount(sample.indices) >= 0.1 * len(rows))
        sample = sample[:, columns].toarray()
    values = np.sort(sample.T.astype(float), axis=1)
    is_common = np.mean(values != values[:, [len(rows) // 2]], axis=1) >= 0.1
    values[:, 1:][values[:, 1:] == values[:, :-1]] = np.inf
    n_distinct = np.isfinite(values).sum(axis=1, keepdims=True)

    def medians(table: Array) -> Array:
        middle = np.hstack([(n_distinct - 1) // 2, n_distinct // 2])
        return np.take_along_axis(np.sort(table, axis=1), middle, 1).mean(axis=1, keepdims=True)

    spreads = np.zeros(X.shape[1])
    spreads[columns] = is_common * 1.483 * medians(np.abs(values - medians(values)))[:, 0]
    return spreads
