"""Clipping the columns that a few extreme values dominate, which would otherwise teach nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._storage import Stored
from sklearn_llp._training.blurring import blurred, coarsened
from sklearn_llp._training.data import Data
from sklearn_llp._training.features import bulk_spread
from sklearn_llp.models._smooth.design import dense, measure_column

#: Below this ratio of the deviation to the bulk's, every model still learns from the column.
_RATIO = 5


@dataclass(frozen=True, eq=False)
class Clipping(Stored):
    """Some columns, and the bounds of each.

    A tail is clipped. Values that lie far off, with no tail leading to them, are codes such as
    -9999 or mistakes. They say nothing of size, so they count as the column's centre.
    """

    columns: Array
    low: Array
    high: Array
    centre: Array
    #: How far beyond a bound such values begin. It is infinite for a column with a tail.
    gap: Array

    @classmethod
    def of(cls, data: Data) -> Self | None:
        """Bound the swamped columns as `Smooth` bounds all. Give None if there are none."""
        columns = _swamped_columns(data.once)
        if not len(columns):
            return None
        sums, n_rows = data.once.sum(_bounds, columns)
        low, high, centre, near, far = (sums / n_rows).T
        return cls(columns, low, high, centre, np.where(near < far / 4, high - low, np.inf))

    def __or__(self, other: "Clipping") -> "Clipping":
        """Clip the columns of both. Where they share one, these bounds hold."""
        firsts = np.unique(np.append(self.columns, other.columns), return_index=True)[1]
        return Clipping(
            **{name: np.append(own, vars(other)[name])[firsts] for name, own in vars(self).items()}
        )

    def __call__(self, X: Array) -> Array:
        X = X.astype(np.result_type(X.dtype, np.float32))
        if not sparse.issparse(X):
            X[:, self.columns] = self._clipped(X[:, self.columns], slice(None))
            return X
        entries = np.flatnonzero(np.isin(X.indices, self.columns))
        places = np.searchsorted(self.columns, X.indices[entries])
        X.data[entries] = self._clipped(X.data[entries], places)
        return X

    def _clipped(self, values: Array, places: Array) -> Array:
        clipped = values.clip(self.low[places], self.high[places])
        return np.where(np.abs(values - clipped) > self.gap[places], self.centre[places], clipped)


def storable_means(data: Data) -> Array:
    """Give the columns' means, rounded where one number fills most rows or holds most weight."""
    stats, (spreads, _) = data.feature_stats, _bulk_spreads(data.sample or data.once)
    is_exposed = (spreads == 0) | (stats.deviation < spreads / 2)
    return coarsened(stats.mean, is_exposed * np.maximum(stats.deviation, spreads))


def _swamped_columns(data: Data) -> Array:
    """List the columns in which a sentinel, an outlier or a heavy tail dwarfs the other values."""
    spreads, n_rows = _bulk_spreads(data)
    # The spread of a few rows can be small by chance.
    limit = _RATIO * (1 + (40 / n_rows) ** 2)
    return np.flatnonzero((spreads > 0) & (data.feature_stats.deviation > limit * spreads))


def _bulk_spreads(data: Data) -> tuple[Array, int]:
    spreads, n_measured, n_rows = data.sum(_spreads)
    return spreads / np.maximum(n_measured, 1), n_rows


def _spreads(X: Array, bags: Bags) -> tuple[Array, Array, int]:
    spreads = bulk_spread(X)
    return spreads, (spreads > 0).astype(float), X.shape[0]


def _bounds(X: Array, bags: Bags, columns: Array) -> tuple[Array, int]:
    each = [_measure(dense(X[:, [column]])[:, 0], bags.row_copies) for column in columns]
    return X.shape[0] * np.array(each), X.shape[0]


def _measure(values: Array, weights: Array) -> tuple[float, ...]:
    """Give the bounds, the mean within them, and the shares of rows just beyond and far beyond."""
    low, high, *_ = measure_column(values, weights)
    values = blurred(values, weights)
    clipped = values.clip(low, high)
    excess = np.abs(values - clipped)
    is_far = excess > high - low
    is_near = (excess > (high - low) / 10) & ~is_far
    near, far = (np.average(each, weights=weights) for each in (is_near, is_far))
    return low, high, np.average(clipped, weights=weights * ~is_far + 1e-300), near, far
