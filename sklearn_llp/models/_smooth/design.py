"""The linear terms: each number, clipped and scaled, and an indicator for each category."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp._training.blurring import MANY_ROWS, blurred_values, coarsened, storable

#: Numbers are clipped this many interquartile ranges beyond the quartiles.
_REACH = 3.0
#: A sparse column keeps its scale, such as a word's weight, within this factor of the typical one.
_SPARSE_LEEWAY = 3.0
#: Up to this many sparse columns or indicators are cheaper as a dense array.
FEW_COLUMNS = 256


@dataclass(eq=False)
class Design(Stored):
    """How coded rows become linear terms.

    Numbers are clipped, so that a line is never extrapolated, and then scaled. Each category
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
    #: `FEW_COLUMNS` at the fit. Older files get the default, so it must not change.
    few_columns: int = 256

    @classmethod
    def of(cls, values: Array, levels: dict[int, list[str]], weights: Array) -> Self:
        categorical = np.array(sorted(levels), dtype=np.intp)
        n_levels = np.array([len(levels[column]) for column in categorical], dtype=np.intp)
        if sparse.issparse(values):
            return cls(*_sparse_ranges(values), categorical, categorical, n_levels, FEW_COLUMNS)
        numeric = np.setdiff1d(np.arange(values.shape[1]), categorical)
        ranges = [measure_column(values[:, column], weights) for column in numeric]
        low, high, centre, scale, has_gaps = np.reshape(ranges, (-1, 5)).T
        gappy = numeric[has_gaps > 0]
        return cls(numeric, low, high, centre, scale, gappy, categorical, n_levels, FEW_COLUMNS)

    @property
    def sources(self) -> Array:
        """The column that each feature comes from."""
        return np.concatenate(
            [self.numeric, self.gappy, self.categorical.repeat(self.n_levels + 1)]
        )

    @property
    def n_indicators(self) -> int:
        return int(np.sum(self.n_levels + 1))

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.gappy) + self.n_indicators

    @property
    def is_two_valued(self) -> Array:
        """Mark the indicators among the numbers. No others have so large a scale."""
        return np.isclose(self.scale, self.high - self.low, rtol=1e-9, atol=0)

    @property
    def graded(self) -> Array:
        """The columns of numbers that have more than two values."""
        return self.numeric[(self.high > self.low) & ~self.is_two_valued]

    @property
    def keeps_zeros(self) -> bool:
        """Whether it was made for wide sparse rows, which it leaves sparse."""
        return self.few_columns < len(self.numeric) == self.width and not self.centre.any()

    def features(self, values: Array) -> Array:
        """Give the terms in float64, as a CSR matrix if most are zero."""
        numbers = values if len(self.numeric) == values.shape[1] else values[:, self.numeric]
        if self.keeps_zeros:
            numbers = sparse.csr_matrix(numbers)
            data = self._scaled(numbers.data, numbers.indices)
            return sparse.csr_matrix((data, numbers.indices, numbers.indptr), numbers.shape)
        blocks = [self._scaled(dense(numbers), slice(None)), np.isnan(dense(values[:, self.gappy]))]
        if len(self.categorical):
            marks = indicators(values[:, self.categorical], self.n_levels)
            blocks.append(dense(marks) if marks.shape[1] <= self.few_columns else marks)
        return side_by_side(blocks)

    def filled(self, values: Array) -> Array:
        """Give a typical value to gaps in the columns that had none. LightGBM would use zero."""
        # A fit on sparse rows has no centres, and does not record which columns had gaps.
        stored = values.data if sparse.issparse(values) else values
        if not self.centre.any() or not np.isnan(stored).any():
            return values
        commoner = np.where(2 * self.centre > self.low + self.high, self.high, self.low)
        fills = np.full(values.shape[1], np.nan)
        fills[self.numeric] = np.where(self.is_two_valued, commoner, self.centre)
        fills[self.gappy] = np.nan
        values = dense(values)
        return np.where(np.isnan(values), fills, values)

    def _scaled(self, numbers: Array, columns: Array) -> Array:
        scaled = np.clip(numbers, self.low[columns], self.high[columns])
        scaled -= self.centre[columns]
        scaled /= self.scale[columns]
        scaled[np.isnan(scaled)] = 0
        return scaled


def indicators(codes: Array, n_levels: Array) -> Array:
    """Mark each row's categories. Missing, rare and unseen ones share a column's last mark."""
    widths = n_levels + 1
    marks = np.asarray(np.where(np.isnan(codes), n_levels, codes), np.intp)
    marks += np.cumsum(widths) - widths
    starts = np.arange(len(marks) + 1) * len(widths)
    entries = np.ones(marks.size), marks.ravel(), starts
    return sparse.csr_matrix(entries, (len(marks), widths.sum()))


def dense(values: Array) -> Array:
    return values.toarray() if sparse.issparse(values) else values


def side_by_side(blocks: list[Array]) -> Array:
    """Join blocks of columns, as a CSR matrix if any is one."""
    blocks = [block for block in blocks if block.shape[1]] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack(list(map(sparse.csr_matrix, blocks)), format="csr")
    return np.hstack(blocks)


def measure_column(column: Array, weights: Array) -> tuple[float, float, float, float, bool]:
    """Give a column's bounds, centre and scale, and whether it has gaps.

    The bounds and the scale are those of its distinct values. So a sentinel is one outlier however
    often it occurs, and a column that is mostly zero is not blown up. The scale is two standard
    deviations, which leaves an indicator as it is.
    """
    column = column.astype(float)
    missing = np.isnan(column)
    if has_gaps := bool(missing.any()):
        column, weights = column[~missing], weights[~missing]
    distinct, totals, _ = blurred_values(column, weights)
    if len(distinct) < 2:
        return 0.0, 0.0, 0.0, 1.0, has_gaps
    inset = len(distinct) // 4
    lower, upper = distinct[inset], distinct[-1 - inset]
    reach = _REACH * (upper - lower)
    least, most = storable(distinct, totals)[[0, -1]]
    low, high = max(least, lower - reach), min(most, upper + reach)
    extent = high - low  # the unit in which squares neither overflow nor vanish
    centre = np.average((distinct.clip(low, high) - low) / extent, weights=totals)
    scale = 2 * np.std((distinct.clip(low, high) - low) / extent)
    return low, high, low + extent * centre, extent * scale, has_gaps


def _sparse_ranges(values: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Give the columns in use, and their bounds, centres and scales, which leave zeros in place."""
    stored = np.abs(values.data) > 0
    used, columns = np.unique(values.indices[stored], return_inverse=True)
    if not len(used):
        return np.zeros(1, np.intp), np.zeros(1), np.zeros(1), np.zeros(1), np.ones(1)
    # A column's typical entry is their geometric mean, which an outlier hardly moves.
    logs = np.log(np.abs(values.data[stored], dtype=float))
    typical = np.exp(np.bincount(columns, logs) / (n_rows := np.bincount(columns)))
    typical = coarsened(typical, typical * (n_rows < MANY_ROWS))
    scale = np.clip(np.median(typical), typical / _SPARSE_LEEWAY, typical * _SPARSE_LEEWAY)
    return used, -10 * typical, 10 * typical, np.zeros(len(used)), scale
