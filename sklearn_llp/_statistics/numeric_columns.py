"""Turning any kind of X into a few finite numeric columns that can be tested."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from sklearn_llp._arrays import Array
from sklearn_llp._validation.feature_table import read_column
from sklearn_llp._validation.frames import columns_of, indexable_rows


def as_table(X: Any) -> Any:
    """Return a DataFrame, a CSR matrix or an array of at least two dimensions."""
    if sparse.issparse(X):
        return X.tocsr()
    if columns_of(X) is not None:
        return X
    table = np.asarray(X)
    if table.dtype.kind in "US":  # a list may mix numbers and strings
        table = np.asarray(X, dtype=object)
    if table.ndim == 0 or table.size == 0:
        raise ValueError("X must be a table with a row for each entry of y, or None.")
    return table[:, None] if table.ndim == 1 else table


def row_width(X: Any) -> int:
    """Return the number of values that are stored for a typical row."""
    return max(1, X.nnz // X.shape[0] if sparse.issparse(X) else int(np.prod(X.shape[1:])))


def numeric_columns(X: Any, rows: Array, limit: int) -> tuple[Array, list[str]]:
    """Return at most `limit` columns for some rows, and words for each. More are blended."""
    X = _safe_indexing(indexable_rows(X), rows)
    if sparse.issparse(X):
        table = sparse.csr_array(X, dtype=np.float64)
        table.data = np.nan_to_num(table.data, posinf=0, neginf=0)
        if table.shape[1] > limit:
            return _blend(table, np.ones(table.shape[1]), limit)
        X = table.toarray()
    if columns := columns_of(X):
        names = [f"the feature {name!r}" for name, _ in columns]
        table = np.column_stack([_as_numbers(*pair) for pair in columns])
    else:
        X = X.reshape(len(X), -1)
        names = [f"feature {j}" for j in range(min(limit, X.shape[1]))]
        if X.dtype.kind not in "biuf":
            X = np.column_stack([_as_numbers(*pair) for pair in enumerate(X.T)])
        table = X.astype(float)

    known = np.isfinite(table)
    if not known.all():
        gappy = np.flatnonzero(~known.all(axis=0))
        # Zero would be an outlier, and the mean of the rows would depend on their collapsing.
        lowest = np.where(known, table, np.inf).min(axis=0)
        filler = np.where(np.isfinite(lowest), lowest, 0)
        table = np.column_stack([np.where(known, table, filler), ~known[:, gappy]])
        names += [f"the share of missing values in {names[j]}" for j in gappy if j < len(names)]
    if table.shape[1] <= limit:
        return table, names
    ranges = np.ptp(table, axis=0)
    return _blend(table, 1 / np.where(ranges > 1e-300, ranges, np.inf), limit)


def _blend(table: Array, scales: Array, n_blends: int) -> tuple[Array, list[str]]:
    """Add each column, with a fixed random sign, to one of a few."""
    width = table.shape[1]
    signs = 2.0 * np.random.default_rng(0).integers(2, size=width) - 1
    mixer = sparse.csr_array(
        (signs * scales, np.arange(width) % n_blends, np.arange(width + 1)), (width, n_blends)
    )
    blends = table @ mixer
    names = ["a blend of the features"] * n_blends
    return blends.toarray() if sparse.issparse(blends) else blends, names


def _as_numbers(name: Any, column: Any) -> Array:
    """Keep numbers and times, with NaN for gaps. Each category gets a fixed random score."""
    values, levels, _ = read_column(column, name)
    if levels is None:
        return values
    scores = np.append(np.random.default_rng(0).permutation(len(levels)), np.nan)
    return scores[np.nan_to_num(values, nan=-1).astype(np.intp)]
