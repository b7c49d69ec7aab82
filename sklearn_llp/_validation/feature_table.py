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
from sklearn_llp._validation.columns import look_alikes
from sklearn_llp._warn import warn

_NUMBERS = (Real, Decimal, np.bool_)
_TIMES = {"datetime", "datetime64", "date"}
_DURATIONS = {"timedelta", "timedelta64"}
#: Text with this many different numbers may be a measurement, if it has no more words than this.
_MANY_NUMBERS, _FEW_WORDS = 20, 3
#: Known categories in another spelling get a warning if they fill this share of a column's sample.
_MISSPELT_SHARE, _SAMPLE_SIZE = 0.1, 1000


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
            if column not in self.levels:
                codes[present] = self._as_codes(column, codes[present], levels[column])
                continue
            if column in levels:
                meanings = _positions(self.levels[column], levels[column])
                self._warn_if_misspelt(column, codes[present], meanings, levels[column])
            else:
                meanings = self._as_numbers(column, self.levels[column])
            codes[present] = meanings[codes[present].astype(np.intp)]
        return values

    def _warn_if_misspelt(
        self, column: int, codes: Array, meanings: Array, known: list[str]
    ) -> None:
        sample = codes[:: max(1, len(codes) // _SAMPLE_SIZE)].astype(np.intp)
        strays = [self.levels[column][code] for code in sample[np.isnan(meanings[sample])]]
        enough = _MISSPELT_SHARE * len(sample)
        if len(strays) > enough and len(pairs := look_alikes(strays, known)) > enough:
            warn(
                f"Column {self._label(column)!r} holds {pairs[0][0]!r}, which counts as missing, "
                f"since the category in fit was {pairs[0][1]!r}. Spell the categories as in fit.",
                UserWarning,
            )

    def _as_codes(self, column: int, numbers: Array, levels: list[str]) -> Array:
        """Match numbers to the categories that spell them, as 7 to "007"."""
        spelt = _spelt_numbers(levels)
        if len(numbers) and levels and np.isnan(spelt).all():
            raise ValueError(
                f"Column {self._label(column)!r} held categories such as {levels[0]!r} in fit, but "
                "now holds numbers or dates. Give it the type that it had in fit."
            )
        distinct, positions = np.unique(numbers, return_inverse=True)
        return _positions(distinct.tolist(), spelt.tolist())[positions]

    def _as_numbers(self, column: int, levels: list[str]) -> Array:
        try:
            return np.array([*map(_number, levels)], dtype=float)
        except ValueError as error:
            raise ValueError(
                f"Column {self._label(column)!r} held numbers or dates in fit, but now holds text "
                f"({error}). Give it the type that it had in fit, with NaN for a missing value."
            ) from None

    def _label(self, column: int) -> int | str:
        return column if self.names is None else self.names[column]


def read_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Validate rows, and record or check the feature names. Numeric matrices need no table."""
    if hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise TypeError("X is a lazy frame, but trees need rows in memory. Pass X.collect().")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # or else its numbers would become text
    is_frame = hasattr(X, "columns") and hasattr(X, "dtypes") and 0 not in X.shape
    if is_frame or (isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm"):
        if not is_frame:
            check_array(np.broadcast_to(0.0, X.shape), estimator=estimator)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        names = getattr(estimator, "feature_names_in_", None)
        return Table(*_read_columns(X, training=reset), None if names is None else names.tolist())

    X = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan",
    )
    if sparse.issparse(X):
        # Built from its parts, it gets LightGBM's 32-bit indices if they suffice.
        X = sparse.csr_matrix(
            (X.data, X.indices, X.indptr), X.shape, copy=not X.has_canonical_format
        )
        X.sum_duplicates()
    return X


def _read_columns(X: Any, *, training: bool) -> tuple[Array, dict[int, list[str]]]:
    pandas = require("pandas", extra="trees", purpose="BoostedTrees")
    values, levels = np.empty(X.shape, order="F"), {}
    for position, name in enumerate(getattr(X, "columns", range(X.shape[1]))):
        column = getattr(X, "iloc", X)[:, position]
        if not isinstance(column, pandas.Series):  # from NumPy or polars
            cells = np.asarray(column)
            column = pandas.Series(cells if cells.ndim == 1 else list(cells))
        values[:, position], names = _read_column(pandas, column, name)
        if names is not None:
            levels[position] = names
            if training and not _is_categorical(X, position):
                _warn_if_measurement(names, name)
        elif np.isnan(values[:, position]).all():
            levels[position] = []  # its type is unknown, so new rows may hold anything
        elif np.isinf(values[:, position]).any():
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
    return values, levels


def _is_categorical(X: Any, position: int) -> bool:
    dtype = list(X.dtypes)[position] if hasattr(X, "dtypes") else X.dtype
    return str(dtype).lower().startswith(("categor", "enum", "dictionary"))


def _warn_if_measurement(levels: list[str], name: Any) -> None:
    """Warn of numbers that are text by accident, and so lose their order."""
    if len(levels) < _MANY_NUMBERS or np.isnan(_spelt_numbers(levels[:100])).sum() > _FEW_WORDS:
        return  # without parsing a whole column of ids
    numbers = _spelt_numbers(levels)
    words = [levels[position] for position in np.flatnonzero(np.isnan(numbers))]
    # Text that holds nothing but whole numbers is usually a code.
    if len(words) <= _FEW_WORDS and (words or (numbers != np.round(numbers)).any()):
        warn(
            f"Column {name!r} holds numbers, but is read as unordered categories because "
            f"{f'it also holds {words}' if words else 'they are stored as text'}. Convert it with "
            "pandas.to_numeric(column, errors='coerce'), or make it a categorical if they are "
            "codes.",
            UserWarning,
        )


def _read_column(pandas: Any, column: Any, name: Any) -> tuple[Array, list[str] | None]:
    """Give a column's numbers, or its codes and the names of its categories."""
    kind = pandas.api.types.infer_dtype(column, skipna=True)
    if kind == "complex":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if kind == "period":
        column, kind = pandas.Series(pandas.PeriodIndex(column).to_timestamp()), "datetime"
    if kind == "time":
        clock = column.astype(object).map(lambda time: f"{time:%H:%M:%S.%f}", na_action="ignore")
        column, kind = clock, "timedelta"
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
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def _number(text: str) -> float:
    return float({"true": "1", "false": "0"}.get(text.lower(), text))


def _spelt_numbers(levels: list[str]) -> Array:
    """Give the number that each category spells, or NaN."""

    def number(level: str) -> float:
        try:
            return _number(level)
        except ValueError:
            return np.nan

    return np.array([*map(number, levels)], dtype=float)


def _positions(values: list[Any], known: list[Any]) -> Array:
    """Give the first position of each value in `known`, or NaN."""
    positions = {value: position for position, value in reversed([*enumerate(known)])}
    return np.array([positions.get(value, np.nan) for value in values], dtype=float)
