"""Clipping the columns that a few extreme values dominate, which would otherwise teach nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._storage import Stored
from sklearn_llp._training.data import Data
from sklearn_llp._training.features import bulk_spread
from sklearn_llp.models._smooth.design import dense, measure_column

#: Below this ratio of the deviation to the bulk's, every model still learns from the column.
_RATIO = 5


@dataclass(frozen=True, eq=False)
class Clipping(Stored):
    """Some columns, and the bounds of each."""

    columns: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, data: Data) -> Self | None:
        """Bound the swamped columns as `Smooth` bounds all. Give None if there are none."""
        columns = _swamped_columns(data.once)
        if not len(columns):
            return None
        bounds, n_rows = data.once.sum(_bounds, columns)
        return cls(columns, *(bounds / n_rows).T)

    def __or__(self, other: "Clipping") -> "Clipping":
        """Clip the columns of both. Where they share one, these bounds hold."""
        columns, firsts = np.unique(np.append(self.columns, other.columns), return_index=True)
        low, high = np.append(self.low, other.low), np.append(self.high, other.high)
        return Clipping(columns, low[firsts], high[firsts])

    def __call__(self, X: Array) -> Array:
        X = X.astype(np.result_type(X.dtype, np.float32))
        if not sparse.issparse(X):
            X[:, self.columns] = X[:, self.columns].clip(self.low, self.high)
            return X
        entries = np.flatnonzero(np.isin(X.indices, self.columns))
        places = np.searchsorted(self.columns, X.indices[entries])
        X.data[entries] = X.data[entries].clip(self.low[places], self.high[places])
        return X


def _swamped_columns(data: Data) -> Array:
    """List the columns in which a sentinel, an outlier or a heavy tail dwarfs the other values."""
    spreads, n_measured, n_rows = data.sum(_spreads)
    spreads = spreads / np.maximum(n_measured, 1)
    # The spread of a few rows can be small by chance.
    limit = _RATIO * (1 + (40 / n_rows) ** 2)
    return np.flatnonzero((spreads > 0) & (data.feature_stats.deviation > limit * spreads))


def _spreads(X: Array, bags: Bags) -> tuple[Array, Array, int]:
    spreads = bulk_spread(X)
    return spreads, (spreads > 0).astype(float), X.shape[0]


def _bounds(X: Array, bags: Bags, columns: Array) -> tuple[Array, int]:
    each = (measure_column(dense(X[:, [column]])[:, 0], bags.row_copies) for column in columns)
    return X.shape[0] * np.array([measures[:2] for measures in each]), X.shape[0]
