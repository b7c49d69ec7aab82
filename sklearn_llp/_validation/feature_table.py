"""Reading raw rows: frames and arrays with text, categories, dates and missing values."""

import datetime
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._validation import frames
from sklearn_llp._validation.columns import distinct_values, plain, show_some
from sklearn_llp._validation.spelling import (
    EPOCH,
    are_measurements,
    folded,
    number,
    numbers_and_words,
    reading_order,
)

_NUMBERS = (Real, Decimal, np.bool_)
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Rows as floats, with NaN for a missing value. What its text means is left to a fit."""

    values: Array
    #: The distinct cells of each column that is not of numbers. Its values are positions in these.
    levels: dict[int, list[str]]
    names: list[str] | None = None
    #: The columns with text among their cells. "7" does not match "007", but 7 does.
    text: frozenset[int] = frozenset()
    #: The columns whose type says that they are categories, and so are taken as they are.
    declared: frozenset[int] = frozenset()
    #: For reports: the categories of each column whose type orders them, and the columns of dates.
    orders: dict[int, list[str]] = field(default_factory=dict)
    dates: frozenset[int] = frozenset()

    @classmethod
    def of(cls, X: Any) -> Self:
        """Wrap whatever `read_rows` gave."""
        return X if isinstance(X, cls) else cls(X, {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Give numbers that tell the rows apart, with a hash for each category."""
        values = self.values.copy() if self.levels or copy else self.values
        for column, levels in self.levels.items():
            digests = (blake2b(ascii(folded(level)).encode(), digest_size=3) for level in levels)
            hashes = [int.from_bytes(each.digest()) for each in digests]
            values[:, column] = np.append(hashes, np.nan)[self.codes(column)]
        return np.asarray(values, dtype=dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def size(self) -> int:
        return self.values.size

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def codes(self, column: int) -> Array:
        """Give each row's position in a column's `levels`, or their number if it is missing."""
        return np.nan_to_num(self.values[:, column], nan=len(self.levels[column])).astype(np.intp)

    def totals(self, column: int, weights: Array) -> Array:
        """Sum weights over the rows of each of a column's `levels`."""
        return np.bincount(self.codes(column), weights, len(self.levels[column]) + 1)[:-1]

    def common_levels(self, weights: Array) -> dict[int, list[str]]:
        """Find the columns of categories, and those of several rows, the most frequent first."""
        columns = filter(self.holds_categories, self.levels)
        return {column: self.new_levels(column, weights, []) for column in columns}

    def holds_categories(self, column: int) -> bool:
        if column not in self.levels:
            return False
        cells, label = self.levels[column], self._label(column)
        return column in self.declared or not are_measurements(cells, label)

    def new_levels(self, column: int, weights: Array, known: list[str]) -> list[str]:
        """List a column's categories that several rows have, and that are not `known`."""
        if column not in self.levels:
            return []
        levels, totals = self.levels[column], self.totals(column, weights)
        # Rows are counted, and not their weights, so that no single row's value is ever kept.
        n_rows, keys = self.totals(column, weights > 0), [*map(folded, levels)]
        # In genotypes such as "Aa" and "aa", the case is all that there is to tell.
        is_verbatim = column in self.declared or len(set(keys) - {"", "?"}) == 1
        is_new = (n_rows > 0) & (np.isnan(self._match(column, known)) if known else True)
        groups: dict[str, list[int]] = {}
        for code in np.argsort(-totals, kind="stable").tolist():
            if is_new[code] and keys[code] not in ("", "?"):
                groups.setdefault((levels if is_verbatim else keys)[code], []).append(code)
        ranked = sorted(
            (-totals[each].sum(), levels[each[0]] if is_verbatim else levels[each[0]].strip())
            for each in groups.values()
            if len(each) > 1 or n_rows[each[0]] > 1
        )
        return [level for _, level in ranked]

    def own_order(self, column: int, known: list[str]) -> list[int]:
        """Sort some categories as the column's type does, or else by their numbers and letters."""
        places = _positions(self.orders.get(column, []))
        keys = [(places.get(level, np.inf), reading_order(level)) for level in known]
        return sorted(range(len(known)), key=keys.__getitem__)

    def holds_dates(self, column: int) -> bool:
        """Tell whether a column of numbers is of dates, which may be written as text."""
        cells = self.levels.get(column, [])[:100]
        return column in self.dates or any(map(_ISO_DATE.match, cells))

    def coded(self, levels: dict[int, list[str]]) -> Array:
        """Return numbers, with categories as positions in a fit's `levels`, or NaN if not there."""
        if not levels and not self.levels:
            return self.values
        values = self.values.toarray() if sparse.issparse(self.values) else self.values
        values = values.astype(float)
        for column in levels.keys() - self.levels.keys():
            distinct, codes = np.unique(values[:, column], return_inverse=True)
            values[:, column] = self._match_numbers(column, distinct, levels[column])[codes]
        for column in self.levels:
            found = self._match(column, levels[column]) if column in levels else self._parse(column)
            values[:, column] = np.append(found, np.nan)[self.codes(column)]
        return values

    def _match(self, column: int, known: list[str]) -> list[float]:
        """Find each cell's category: the one written alike, or else the only one of equal value."""
        key = folded if column in self.text else _value
        exact, alike = _positions(known), _positions([*map(key, known)])
        return [
            exact[cell] if cell in exact else alike.get(key(cell), np.nan)
            for cell in self.levels[column]
        ]

    def _match_numbers(self, column: int, numbers: Array, known: list[str]) -> Array:
        """Find the categories that spell some numbers, as "007" spells 7."""
        spelt = [plain(number(level)) for level in known]
        alike, wanted = _positions(spelt), [*map(plain, numbers[~np.isnan(numbers)])]
        if wanted and known and np.isnan(spelt).all():
            problem = f"held categories such as {known[0]!r} in fit, but now holds numbers or dates"
        elif shared := [value for value in wanted if np.isnan(alike.get(value, 0))]:
            pair = [level for level, value in zip(known, spelt, strict=True) if value == shared[0]]
            problem = f"now holds numbers, which cannot tell its categories {show_some(pair)} apart"
        else:
            return np.array([*(alike.get(value, np.nan) for value in wanted), np.nan])
        raise self._changed_type(column, problem)

    def _parse(self, column: int) -> Array:
        numbers, words = numbers_and_words(self.levels[column])
        if words:
            problem = f"held numbers or dates in fit, but now holds the text {show_some(words, 3)}"
            raise self._changed_type(column, problem)
        return numbers

    def _changed_type(self, column: int, problem: str) -> ValueError:
        label = self._label(column)
        return ValueError(f"Column {label!r} {problem}. Give it the type that it had in fit.")

    def _label(self, column: int) -> int | str:
        return column if self.names is None else self.names[column]


def read_rows(estimator: BaseEstimator, X: Any, *, reset: bool, keep_names: bool = True) -> Any:
    """Validate rows, and record or check the feature names.

    Give a `FeatureTable`, a CSR matrix, or a finite array. A frame of finite numbers is not copied,
    and is a table only to `keep_names`.
    """
    if frames.is_lazy_frame(X):
        raise TypeError("X is a lazy frame, but this model needs rows in memory. Pass X.collect().")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "OUS":
        X = np.array(X, dtype=object)  # or else its numbers would become text
    columns = frames.columns_of(X)
    is_column = frames.as_series(X) is not None or getattr(X, "ndim", None) == 1
    if is_column and not sparse.issparse(X) and frames.as_floats(X) is None:
        raise ValueError(
            "X is a single column, but must be a table. Reshape your data, as with df[['text']] in "
            "place of df['text'], or [[text] for text in texts]."
        )
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm":
        check_array(np.broadcast_to(0.0, X.shape), estimator=estimator)
        columns = list(enumerate(X.T))
    if columns and len(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        found = getattr(estimator, "feature_names_in_", None)
        names = None if found is None else found.tolist()
        if (matrix := frames.as_matrix(X)) is not None and _has_finite_sum(matrix):
            return FeatureTable(matrix, {}, names) if keep_names else matrix
        return replace(_read_columns(columns), names=names)

    types = [np.float64, np.float32]
    X = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=types, ensure_all_finite=False
    )
    if not sparse.issparse(X) and _has_finite_sum(X):
        return X
    assert_all_finite(X, allow_nan=True, input_name="X")
    if not sparse.issparse(X):
        return FeatureTable(X, {})
    # Built from its parts, it gets LightGBM's 32-bit indices if they suffice.
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape, copy=not X.has_canonical_format)
    X.sum_duplicates()
    return X


def _has_finite_sum(values: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values.sum()))


def _read_columns(columns: list[tuple[Any, Any]]) -> FeatureTable:
    values, levels, text = np.empty((len(columns[0][1]), len(columns)), order="F"), {}, set()
    for position, (name, column) in enumerate(columns):
        values[:, position], names, has_text = read_column(column, name)
        if has_text:
            text.add(position)
        if names is not None:
            levels[position] = names
        elif np.isnan(values[:, position]).all():
            levels[position] = []  # its type is unknown, so new rows may hold anything
        elif np.isinf(values[:, position]).any():
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
    declared = (position for position in levels if frames.is_categorical(columns[position][1]))
    found = ((position, frames.declared_order(columns[position][1])) for position in levels)
    orders = {position: [*map(_name, order)] for position, order in found if order is not None}
    dates = frozenset(i for i, (_, column) in enumerate(columns) if frames.holds_dates(column))
    return FeatureTable(values, levels, None, frozenset(text), frozenset(declared), orders, dates)


def read_column(column: Any, name: Any) -> tuple[Array, list[str] | None, bool]:
    """Return a column's numbers, with times in seconds, or else its distinct cells' codes.

    Also return those cells' names, or None, and whether any of them is text.
    """
    declared = frames.is_categorical(column)
    if not declared and (numbers := frames.as_floats(column)) is not None:
        return numbers, None, False
    try:
        distinct, codes = distinct_values(frames.as_cells(column), f"Column {name!r}")
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds an {error}. Each cell of the X argument must be a string, a "
            "date or a number."
        ) from None
    distinct = distinct.tolist()
    types = set(map(type, distinct))
    if any(issubclass(each, complex | np.complexfloating) for each in types):
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    has_text = any(issubclass(each, str | bytes) for each in types)
    if not (declared or has_text) and None not in (floats := [*map(_as_float, distinct)]):
        return np.array([*floats, np.nan])[codes], None, False
    # Different values, such as 1 and "1", can have one name.
    names = [*map(_name, distinct)]
    positions = _positions(levels := sorted(set(names)))
    return np.array([*map(positions.get, names), np.nan])[codes], levels, has_text


def _as_float(value: Any) -> float | None:
    """Convert a number, or in seconds a date (since 1970 in UTC), a time of day or a duration."""
    if isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64):
        return float(value)
    value = getattr(value, "start_time", value)  # a pandas Period
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value, None)
    value = plain(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(frames.as_floats(np.array([value]))[0])  # type: ignore[index]
    if isinstance(value, datetime.datetime):
        value -= EPOCH
    return value / datetime.timedelta(seconds=1) if isinstance(value, datetime.timedelta) else None


def _name(value: Any) -> str:
    """Name a category, alike for 1, 1.0 and True, since a missing value can change the type."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, _NUMBERS) and float(value).is_integer():
        return str(int(float(value) if isinstance(value, np.bool_) else value))  # type: ignore[arg-type]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.date | np.datetime64):
        return str(plain(value)).replace(" ", "T")
    return str(value)


def _value(name: str) -> Any:
    """Read back the number or time that a name stands for. A tuple's loses its NumPy types."""
    if name.removeprefix("-").isdecimal():
        return int(name)
    if not np.isnan(value := number(name)):
        return plain(value)
    # The interval (0.0, 30.0] equals (0, 30].
    return re.sub(r"(?<=\d)\.0(?=[,\])])", "", _NUMPY_SCALAR.sub(r"\1", name))


def _positions(keys: list[Any]) -> dict[Any, float]:
    """Map each key to its position, or to NaN if it has several."""
    counts = Counter(keys)
    return {key: position if counts[key] == 1 else np.nan for position, key in enumerate(keys)}
