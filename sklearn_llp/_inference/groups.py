"""Reading the groups of rows whose means are wanted."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._validation import frames
from sklearn_llp._validation.columns import (
    check_length,
    factorize,
    factorize_together,
    locate,
    show,
    show_some,
)
from sklearn_llp._validation.spelling import reading_order

_MOST_GROUPS = 10_000


class Groups(NamedTuple):
    """Each row's group, or -1, and the weight that it has there."""

    codes: Array
    weights: Array
    n_groups: int

    def summing(self, values: Array | float = 1.0, codes: Array | None = None) -> sparse.csr_array:
        """Give the matrix, (G, n), that sums weighted values into each row's group, or `codes`."""
        return indicators(
            self.codes if codes is None else codes, self.n_groups, self.weights * values
        )

    @property
    def indicators(self) -> sparse.csr_array:
        return indicators(self.codes, self.n_groups, np.ones(len(self.codes)))

    @property
    def sizes(self) -> Array:
        return self.summing().sum(axis=1)


def read_groups(by: Any, X: Any, n_rows: int, rows: Any, weights: Array) -> tuple[Array, Groups]:
    """Give the names of the groups that some of the `rows` are in, in their own order."""
    if by is None:
        return np.array(["all"], object), Groups(np.zeros(len(weights), np.intp), weights, 1)
    columns = _columns(by, X, n_rows)
    names, codes, _ = factorize_together(columns, "by")
    check_length("by", len(codes), n_rows)
    codes = codes[rows]
    kept = np.unique(codes[codes >= 0])
    if not 0 < len(kept) <= _MOST_GROUPS:
        raise ValueError(
            f"by must give 1 to {_MOST_GROUPS:,} groups, but it gives {len(kept):,}. To group by a "
            "number, cut it into bands, as pandas.cut does."
        )
    parts = [names[kept]] if len(columns) == 1 else zip(*names[kept], strict=True)
    ranks = [
        _ranks(frames.as_objects(part), each) for part, each in zip(parts, columns, strict=True)
    ]
    kept = kept[np.lexsort(ranks[::-1])]
    numbers = np.full(len(names) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return names[kept], Groups(numbers[codes], weights, len(kept))


def _ranks(values: Array, column: Any) -> Array:
    """Number some of a column's values in the order of its type, or else in their sorted one."""
    if declared := frames.declared_order(column):
        return locate(values, declared)
    if all(isinstance(each, str) for each in values):
        return locate(values, sorted(set(values), key=reading_order))
    return factorize(values, "by").codes


def _columns(by: Any, X: Any, n_rows: int) -> list[Any]:
    """Give the columns that `by` holds or names."""
    named = dict(frames.columns_of(X) or [])
    by = [by] if np.isscalar(by) else by
    if isinstance(by, list | tuple) and 0 < len(by) <= max(len(named), 1) and len(by) != n_rows:
        if unknown := [each for each in by if not np.isscalar(each) or each not in named]:
            raise ValueError(
                f"by={show(unknown[0])} is not a column of X, whose named columns are "
                f"{show_some(frames.as_objects(named), limit=20)}. Name one, or pass each row's "
                "group."
            )
        return [named[each] for each in by]
    are_indexed = frames.is_pandas(by) and frames.is_pandas(X) and len(by) == n_rows
    if are_indexed and not by.index.equals(X.index) and by.index.isin(X.index).all():
        raise ValueError(
            "by has the index of X in another order, but rows are matched by position. Pass "
            "by.reindex(X.index), or by.to_numpy() if the positions are right."
        )
    return [column for _, column in frames.columns_of(by) or [(None, by)]]


def indicators(codes: Array, width: int, values: Array) -> sparse.csr_array:
    """Put each row's value in the line of its code, (width, n). A code of -1 has no line."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((values[rows], (codes[rows], rows)), (width, len(codes)))
