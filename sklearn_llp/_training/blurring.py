"""Rounding the numbers of single rows, where what a model stores would give them away."""

import numpy as np

from sklearn_llp._arrays import Array

#: A number that this many rows have names nobody.
MANY_ROWS = 5
#: A column with up to this many different numbers is a scale or a count.
_FEW_VALUES = 17


def coarse_step(spread: Array) -> Array:
    """Give a power of two that is 2 to 3% of a spread. Small whole numbers are its multiples."""
    return np.ldexp(1.0, np.frexp(spread)[1] - 6)


def coarsened(values: Array, spread: Array) -> Array:
    """Round to the `coarse_step` of a spread, unless that is zero."""
    step = coarse_step(spread)
    return np.where(spread > 0, np.round(values / step) * step, values)


def blurred_values(column: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Give a column's distinct numbers, their weights, and each row's position among them.

    A rare number is rounded towards the median, if `storable` would not hide it among the rest.
    """
    distinct, positions, n_rows = np.unique(column, return_inverse=True, return_counts=True)
    totals = np.bincount(positions, weights, len(distinct))
    if len(distinct) < 2:
        return distinct, totals, positions
    is_kept, are_few = _is_common(totals), len(distinct) <= _FEW_VALUES
    is_exposed = (is_kept | _of_next(is_kept) | are_few) & (n_rows < MANY_ROWS)
    if not is_exposed.any():
        return distinct, totals, positions
    inset, gaps = len(distinct) // 4, np.diff(distinct)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    middle_half = 0 if are_few else distinct[-1 - inset] - distinct[inset]
    step = coarse_step(np.maximum(nearest, middle_half))
    is_high = np.arange(len(distinct)) >= len(distinct) / 2
    inwards = step * np.where(is_high, np.floor(distinct / step), np.ceil(distinct / step))
    distinct, merged = np.unique(np.where(is_exposed, inwards, distinct), return_inverse=True)
    return distinct, np.bincount(merged, totals), merged[positions]


def blurred(column: Array, weights: Array) -> Array:
    """Give each row's number as in `blurred_values`. Gaps stay."""
    column, is_known = column.astype(float), ~np.isnan(column)
    distinct, _, positions = blurred_values(column[is_known], weights[is_known])
    column[is_known] = distinct[positions]
    return column


def storable(distinct: Array, totals: Array) -> Array:
    """Move each uncommon one of `blurred_values` halfway to the next, as a bound or a knot."""
    if len(distinct) < 3:
        return distinct
    return np.where(_is_common(totals), distinct, distinct / 2 + _of_next(distinct) / 2)


def _is_common(totals: Array) -> Array:
    """Shares of the weight decide, and not rows, so that weighted rows equal repeated ones."""
    return totals > totals.sum() / (100 if len(totals) <= _FEW_VALUES else 10)


def _of_next(values: Array) -> Array:
    return np.append(values[1:], values[-2])
