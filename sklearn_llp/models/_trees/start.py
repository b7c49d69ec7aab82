"""The linear fit that the trees start from. Large bags say too little to build it from steps."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._storage import Stored
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._training.task import Task
from sklearn_llp.models._linear.model import FittedLinear, Linear

#: Values are clipped this many standard deviations from the mean.
_REACH = 6.0


@dataclass(eq=False)
class Design(Stored):
    """How coded rows become the linear model's features.

    Numbers are clipped, so that the line is never extrapolated, and then scaled. Each category
    gets an indicator, and so does a missing number in a `gappy` column.
    """

    #: The columns of numbers. The next four fields have an entry for each.
    numeric: Array
    low: Array
    high: Array
    centre: Array
    scale: Array
    gappy: Array
    categorical: Array
    n_levels: Array

    @classmethod
    def of(cls, values: Array, levels: dict[int, list[str]], weights: Array) -> Self:
        categorical = np.array(sorted(levels), dtype=np.intp)
        n_levels = np.array([len(levels[column]) for column in categorical], dtype=np.intp)
        numeric = np.setdiff1d(np.arange(values.shape[1]), categorical)
        if sparse.issparse(values):
            return cls(
                numeric, *_sparse_ranges(values, weights), numeric[:0], categorical, n_levels
            )
        ranges = np.array([_range(values[:, column], weights) for column in numeric]).reshape(-1, 5)
        low, high, centre, scale, has_gaps = ranges.T
        return cls(numeric, low, high, centre, scale, numeric[has_gaps > 0], categorical, n_levels)

    @property
    def sources(self) -> Array:
        """The column that each feature comes from."""
        return np.concatenate(
            [self.numeric, self.gappy, self.categorical.repeat(self.n_levels + 1)]
        )

    def features(self, values: Array) -> Array:
        if sparse.issparse(values):
            if not self.centre.any() and len(self.sources) == values.shape[1]:
                data = self._scaled(values.data, values.indices)
                return sparse.csr_matrix((data, values.indices, values.indptr), values.shape)
            values = values.toarray()
        numbers = values.take(self.numeric, axis=1) if len(self.categorical) else values
        features = self._scaled(numbers, slice(None))
        if len(self.gappy):
            features = np.hstack([features, np.isnan(values[:, self.gappy])])
        if not len(self.categorical):
            return features
        return sparse.hstack([sparse.csr_matrix(features), self._indicators(values)], format="csr")

    def filled(self, values: Array) -> Array:
        """Give a typical value to gaps in the columns that had none. LightGBM would use zero."""
        # A fit on sparse rows has no centres, and does not record which columns had gaps.
        stored = values.data if sparse.issparse(values) else values
        if not self.centre.any() or not np.isnan(stored).any():
            return values
        is_two_valued = self.scale == self.high - self.low
        commoner = np.where(2 * self.centre > self.low + self.high, self.high, self.low)
        fills = np.full(values.shape[1], np.nan)
        fills[self.numeric] = np.where(is_two_valued, commoner, self.centre)
        fills[self.gappy] = np.nan
        values = values.toarray() if sparse.issparse(values) else values
        return np.where(np.isnan(values), fills, values)

    def _scaled(self, numbers: Array, columns: Array) -> Array:
        scaled = np.clip(numbers, self.low[columns], self.high[columns])
        scaled -= self.centre[columns]
        scaled /= self.scale[columns]
        scaled[np.isnan(scaled)] = 0
        return scaled

    def _indicators(self, values: Array) -> Array:
        """Mark each row's categories. Missing, rare and unseen ones share a column's last mark."""
        codes, widths = values[:, self.categorical], self.n_levels + 1
        marks = np.where(np.isnan(codes), self.n_levels, codes).astype(np.intp)
        marks += np.cumsum(widths) - widths
        starts = np.arange(len(marks) + 1) * len(widths)
        return sparse.csr_matrix(
            (np.ones(marks.size), marks.ravel(), starts), (len(marks), widths.sum())
        )


def fit_start(
    features: Array, bags: Bags, task: Task, seed: int, l2: float | None = None
) -> FittedLinear:
    """Fit the linear model, choosing its penalty unless `l2` is given."""
    model = Linear("auto" if l2 is None else l2, max_iter=200, tol=1e-4)
    with warnings.catch_warnings():
        # The trees carry on from wherever it stops.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model._fit(InMemoryData(features, bags), task, seed=seed, verbose=0)


def _range(column: Array, weights: Array) -> tuple[float, float, float, float, bool]:
    """Give a column's bounds, centre and scale, and whether it has gaps."""
    column = column.astype(float)
    missing = np.isnan(column)
    present = ~missing & (weights > 0)
    has_gaps = bool(weights @ missing > 0)
    if not present.all():
        column, weights = column[present], weights[present]
    if not len(column) or column.min() == column.max():
        return 0.0, 0.0, 0.0, 1.0, has_gaps
    low, high = column.min(), column.max()
    size = max(-low, high)  # so that squares neither overflow nor vanish
    stats = FeatureStats.of(column[:, None] / size, weights)
    mean, unit = size * stats.mean[0], size * stats.deviation[0]
    if stats.is_two_valued[0]:
        # Standardising an indicator would lift the penalty from rare categories.
        return low, high, mean, high - low, has_gaps
    return max(low, mean - _REACH * unit), min(high, mean + _REACH * unit), mean, unit, has_gaps


def _sparse_ranges(values: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Scale by the typical stored entry, which leaves indicators alone and zeros in place."""
    data, width = np.nan_to_num(values.data.astype(float)), values.shape[1]
    weights = weights.repeat(np.diff(values.indptr)) * (data != 0)
    squares = np.bincount(values.indices, weights * data**2, width)
    scale = np.sqrt(squares / np.maximum(np.bincount(values.indices, weights, width), 1e-300))
    return -_REACH * scale, _REACH * scale, np.zeros(width), np.where(scale > 0, scale, 1.0)
