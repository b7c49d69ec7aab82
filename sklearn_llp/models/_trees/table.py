"""Reading raw rows: frames and arrays with text, categories, dates and missing values."""

import datetime
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._optional import require

_NUMBERS = (Real, Decimal, np.bool_)
_TIMES = {"datetime", "datetime64", "date"}
_DURATIONS = {"timedelta", "timedelta64"}


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as numbers.

    Attributes
    ----------
    values : float array or CSR matrix of shape (n, d)
        NaN is a missing value. A column of categories holds positions in its `levels`.
    levels : dict
        The names of the categories, for each column that has them.
    names : list of str, or None
        The columns' names.
    """

    values: Array
    levels: dict[int, list[str]]
    names: list[str] | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        """Wrap whatever `read_rows` gave."""
        return X if isinstance(X, cls) else cls(X, {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = self.coded(self.common_levels(np.ones(self.shape[0])))
        return np.array(values, dtype=dtype) if copy else np.asarray(values, dtype=dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def common_levels(self, weights: Array) -> dict[int, list[str]]:
        """Give the categories that occur more than once, the most frequent first."""
        result = {}
        for column, levels in self.levels.items():
            codes = np.nan_to_num(self.values[:, column], nan=len(levels)).astype(np.intp)
            totals = np.bincount(codes, np.ceil(weights), len(levels) + 1)[:-1]
            ranked = sorted((-totals[code], levels[code]) for code in np.flatnonzero(totals > 1))
            result[column] = [level for _, level in ranked]
        return result

    def coded(self, levels: dict[int, list[str]]) -> Array:
        """Give the values, with categories as positions in `levels`. Any others become NaN."""
        if not levels and not self.levels:
            return self.values
        values = self.values.toarray() if sparse.issparse(self.values) else self.values.copy()
        for column in levels.keys() | self.levels.keys():
            codes, present = values[:, column], ~np.isnan(values[:, column])
            if column in self.levels:
                own, positions = self.levels[column], codes[present].astype(np.intp)
            else:
                numbers, positions = np.unique(codes[present], return_inverse=True)
                own = [_name(number) for number in numbers]
            if column in levels:
                known = {level: code for code, level in enumerate(levels[column])}
                meanings = np.array([known.get(level, np.nan) for level in own])
            else:
                meanings = self._as_numbers(column, own)
            codes[present] = meanings[positions]
        return values

    def _as_numbers(self, column: int, levels: list[str]) -> Array:
        try:
            return np.array(levels, dtype=float)
        except ValueError as error:
            name = column if self.names is None else self.names[column]
            raise ValueError(
                f"Column {name!r} held numbers in fit, but now holds text ({error}). Convert it "
                "to numbers, with NaN for a missing value."
            ) from None


def read_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Validate rows, and record or check the feature names. Numeric matrices need no table."""
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # or else its numbers would become text
    is_frame = hasattr(X, "columns") and hasattr(X, "dtypes") and 0 not in X.shape
    if is_frame or (isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm"):
        if not is_frame:
            check_array(np.broadcast_to(0.0, X.shape), estimator=estimator)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        names = getattr(estimator, "feature_names_in_", None)
        return Table(*_read_columns(X), None if names is None else names.tolist())

    X = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr",
        accept_large_sparse=False,
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan",
    )
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
    return X


def _read_columns(X: Any) -> tuple[Array, dict[int, list[str]]]:
    pandas = require("pandas", extra="trees", purpose="BoostedTrees")
    values, levels = np.empty(X.shape, order="F"), {}
    for position, name in enumerate(getattr(X, "columns", range(X.shape[1]))):
        column = getattr(X, "iloc", X)[:, position]
        if not isinstance(column, pandas.Series):  # from NumPy or polars
            column = pandas.Series(np.asarray(column))
        values[:, position], names = _read_column(pandas, column, name)
        if names is not None:
            levels[position] = names
        elif np.isinf(values[:, position]).any():
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
    return values, levels


def _read_column(pandas: Any, column: Any, name: Any) -> tuple[Array, list[str] | None]:
    """Give a column's numbers, or its codes and the names of its categories."""
    kind = pandas.api.types.infer_dtype(column, skipna=True)
    if kind == "complex":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if kind in _TIMES:
        column = pandas.to_datetime(column, utc=True) - pandas.Timestamp(0, unit="s", tz="UTC")
    if kind in _TIMES | _DURATIONS:
        column = pandas.to_timedelta(column).dt.total_seconds()
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan), None

    try:
        codes, uniques = pandas.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds an {error}. Each cell of the X argument must be a string, a "
            "date or a number."
        ) from None
    uniques = uniques.tolist()
    if kind != "categorical" and all(isinstance(value, _NUMBERS) for value in uniques):
        return np.array([*uniques, np.nan], dtype=float)[codes], None
    # Different values, such as 1 and "1", can have one name.
    merged, names = pandas.factorize(np.array([*map(_name, uniques)], dtype=object), sort=True)
    return np.append(merged, np.nan)[codes], names.tolist()


def _name(value: Any) -> str:
    """Name a category, alike for 1, 1.0 and True, since a missing value can change the type."""
    if isinstance(value, _NUMBERS) and float(value).is_integer():
        return str(int(float(value) if isinstance(value, np.bool_) else value))  # type: ignore[arg-type]
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
