"""Reading raw rows: frames and arrays with text, categories, dates and missing values."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._validation.columns import distinct_values, locate, look_alikes, plain
from sklearn_llp._validation.frames import (
    as_cells,
    as_floats,
    as_objects,
    columns_of,
    is_categorical,
    is_lazy_frame,
)
from sklearn_llp._warn import warn

_NUMBERS = (Real, Decimal, np.bool_)
_EPOCH = datetime.datetime(1970, 1, 1)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
#: Text with this many different numbers may be a measurement, if it has no more words than this.
_MANY_NUMBERS, _FEW_WORDS = 20, 3
#: Known categories in another spelling get a warning if they fill this share of a column's sample.
_MISSPELT_SHARE, _SAMPLE_SIZE = 0.1, 1000


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Rows as floats, dense or CSR, with NaN for a missing value."""

    values: Array
    #: The categories of each column that has them. Its values are positions among these.
    levels: dict[int, list[str]]
    names: list[str] | None = None
    #: The columns with text among their categories. "7" does not match "007", but 7 does.
    text: frozenset[int] = frozenset()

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

    @property
    def size(self) -> int:
        return self.values.size

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def common_levels(self, weights: Array) -> dict[int, list[str]]:
        """Return the categories that occur more than once, the most frequent first."""
        result = {}
        for column, levels in self.levels.items():
            codes = np.nan_to_num(self.values[:, column], nan=len(levels)).astype(np.intp)
            totals = np.bincount(codes, np.ceil(weights), len(levels) + 1)[:-1]
            ranked = sorted((-totals[code], levels[code]) for code in np.flatnonzero(totals > 1))
            result[column] = [level for _, level in ranked]
        return result

    def coded(self, levels: dict[int, list[str]]) -> Array:
        """Return the values, with categories as positions in `levels`. Any others become NaN."""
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
                if column not in self.text and (rest := np.flatnonzero(np.isnan(meanings))).size:
                    wanted = [_value(self.levels[column][code]) for code in rest]
                    meanings[rest] = _positions_by_value(wanted, [*map(_value, levels[column])])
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
        values, repeats = np.unique(spelt, return_counts=True)
        if len(shared := np.intersect1d(distinct, values[repeats > 1])):
            pair = [levels[code] for code in np.flatnonzero(spelt == shared[0])[:2]]
            raise ValueError(
                f"Column {self._label(column)!r} now holds numbers, which cannot tell its "
                f"categories {pair} apart. Give it the type that it had in fit."
            )
        return _positions_by_value(distinct.tolist(), spelt.tolist())[positions]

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
    if is_lazy_frame(X):
        raise TypeError("X is a lazy frame, but this model needs rows in memory. Pass X.collect().")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # or else its numbers would become text
    columns = columns_of(X)
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm":
        check_array(np.broadcast_to(0.0, X.shape), estimator=estimator)
        columns = list(enumerate(X.T))
    if columns and len(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        names = getattr(estimator, "feature_names_in_", None)
        table = _read_columns(columns, training=reset)
        return replace(table, names=None if names is None else names.tolist())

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


def _read_columns(columns: list[tuple[Any, Any]], *, training: bool) -> FeatureTable:
    values, levels, text = np.empty((len(columns[0][1]), len(columns)), order="F"), {}, set()
    for position, (name, column) in enumerate(columns):
        values[:, position], names, has_text = read_column(column, name)
        if has_text:
            text.add(position)
        if names is not None:
            levels[position] = names
            if training and not is_categorical(column):
                _warn_if_measurement(names, name)
        elif np.isnan(values[:, position]).all():
            levels[position] = []  # its type is unknown, so new rows may hold anything
        elif np.isinf(values[:, position]).any():
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
    return FeatureTable(values, levels, text=frozenset(text))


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


def read_column(column: Any, name: Any) -> tuple[Array, list[str] | None, bool]:
    """Return a column's numbers, with times in seconds, or else its categories' codes.

    Also return the categories' names, or None, and whether any of them is text.
    """
    declared = is_categorical(column)
    if not declared and (numbers := as_floats(column)) is not None:
        return numbers, None, False
    try:
        distinct, codes = distinct_values(as_cells(column), f"Column {name!r}")
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds an {error}. Each cell of the X argument must be a string, a "
            "date or a number."
        ) from None
    distinct = as_objects(distinct.tolist())
    types = set(map(type, distinct))
    if any(issubclass(each, complex | np.complexfloating) for each in types):
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    are_numbers = np.timedelta64 not in types and all(issubclass(each, _NUMBERS) for each in types)
    if are_numbers and not declared:
        return np.append(distinct.astype(float), np.nan)[codes], None, False
    if not declared and None not in (seconds := list(map(_seconds, distinct))):
        return np.array([*seconds, np.nan])[codes], None, False
    # Different values, such as 1 and "1", can have one name.
    names = list(map(_name, distinct))
    levels = sorted(set(names))
    has_text = any(issubclass(each, str | bytes) for each in types)
    return np.append(_positions(names, levels), np.nan)[codes], levels, has_text


def _seconds(value: Any) -> float | None:
    """Convert a date (since 1970 in UTC), a time of day or a duration. Others give None."""
    value = getattr(value, "start_time", value)  # a pandas Period
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, None)
    value = plain(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(as_floats(np.array([value]))[0])  # type: ignore[index]
    if isinstance(value, datetime.datetime):
        value -= _EPOCH
    return value / datetime.timedelta(seconds=1) if isinstance(value, datetime.timedelta) else None


def _name(value: Any) -> str:
    """Name a category, alike for 1, 1.0 and True, since a missing value can change the type."""
    if isinstance(value, _NUMBERS) and float(value).is_integer():
        return str(int(float(value) if isinstance(value, np.bool_) else value))  # type: ignore[arg-type]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.date | np.datetime64):
        return str(plain(value)).replace(" ", "T")
    return str(value)


def _value(name: str) -> Any:
    """Read back the number or time that a name stands for. A tuple's loses its NumPy types."""
    for read in (int, float, datetime.datetime.fromisoformat):
        with suppress(ValueError):
            return read(name)
    return _NUMPY_SCALAR.sub(r"\1", name)


def _number(text: str) -> float:
    """Read a category's name as a number, with a time in seconds."""
    if text[10:11] == "T":
        return (plain(datetime.datetime.fromisoformat(text)) - _EPOCH).total_seconds()
    return float({"true": "1", "false": "0"}.get(text.lower(), text))


def _spelt_numbers(levels: list[str]) -> Array:
    """Return the number that each category spells, or NaN."""

    def number(level: str) -> float:
        try:
            return _number(level)
        except ValueError:
            return np.nan

    return np.array([*map(number, levels)], dtype=float)


def _positions(values: list[Any], known: list[Any]) -> Array:
    """Return the first position of each value in `known`, or NaN."""
    positions = {value: position for position, value in reversed([*enumerate(known)])}
    return np.array([positions.get(value, np.nan) for value in values], dtype=float)


def _positions_by_value(values: list[Any], known: list[Any]) -> Array:
    positions = locate(as_objects(values), as_objects(known))
    return np.where(positions >= 0, positions, np.nan)
