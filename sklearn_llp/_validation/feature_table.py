"""Reading raw rows: frames and arrays with text, categories, dates and missing values."""

import datetime
import re
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import islice
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_polars_lazyframe
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._validation import frames, spelling
from sklearn_llp._validation.columns import distinct_values, locate, show_some
from sklearn_llp._validation.spelling import as_text, folded, meaning, number, reading_order

_ISO_DATE = re.compile(r"\s*\d{4}-\d\d\b")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Rows as floats, with NaN for a missing value. What its text means is left to a fit."""

    values: Array
    #: The distinct cells of each column that is not of numbers. Its values are positions in these.
    levels: dict[int, list[str]]
    names: list[str] | None = None
    #: The columns with text among their cells. "7" does not match "007", but 7 does.
    text: frozenset[int] = frozenset()
    #: The `declared_order` of the columns whose type is categorical, which are taken as they are.
    declared: dict[int, list[str]] = field(default_factory=dict)
    #: The columns of dates, which may be written as text.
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
        if column in self.declared or column not in self.levels:
            return column in self.declared
        return not spelling.are_measurements(self.levels[column], self._label(column))

    def new_levels(self, column: int, weights: Array, known: list[str]) -> list[str]:
        """List a column's categories that several rows have, and that are not `known`."""
        if column not in self.levels:
            return []
        levels, totals = self.levels[column], self.totals(column, weights)
        # Rows are counted, and not their weights, so that no single row's value is ever kept.
        n_rows, keys = self.totals(column, weights > 0), [*map(folded, levels)]
        # In genotypes such as "Aa" and "aa", the case is all that there is to tell.
        is_verbatim = column in self.declared or len(set(keys) - {"", "?"}) == 1
        is_new = (n_rows > 0) & (self._match(column, known) < 0 if known else True)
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
        places = locate(known, self.declared.get(column, []))
        return sorted(range(len(known)), key=lambda i: (places[i], reading_order(known[i])))

    def coded(self, levels: dict[int, list[str]]) -> Array:
        """Return numbers, with categories as positions in a fit's `levels`, or NaN if not there."""
        if not levels and not self.levels:
            return self.values
        values = self.values.toarray() if sparse.issparse(self.values) else self.values
        values = values.astype(float)
        for column in self.levels.keys() - levels.keys():
            values[:, column] = self._parse(column)
        for column, known in levels.items():
            if column in self.levels:
                places = np.append(self._match(column, known), -1)[self.codes(column)]
            else:
                places = self._match_numbers(column, values[:, column], known)
            values[:, column] = np.where(places < 0, np.nan, places)
        return values

    def _match(self, column: int, known: list[str]) -> Array:
        """Find each cell's category: the one written alike, or else the only one of equal value."""
        return locate(self.levels[column], known, folded if column in self.text else meaning)

    def _match_numbers(self, column: int, numbers: Array, known: list[str]) -> Array:
        """Find the categories that spell some numbers, as "007" spells 7."""
        spelt = np.fromiter(map(number, known), float)
        distinct, n_times = np.unique(spelt, return_counts=True)
        is_text = known and np.isnan(spelt).all() and not np.isnan(numbers).all()
        if is_text or np.isin(numbers, distinct[n_times > 1]).any():
            raise ValueError(
                f"Column {self._label(column)!r} held categories such as {known[0]!r}, which its "
                "numbers or dates now cannot tell apart. Give it the type that it had in fit."
            )
        numbers, codes = np.unique(numbers, return_inverse=True)
        return locate(numbers, spelt)[codes]

    def _parse(self, column: int) -> Array:
        numbers, words = spelling.numbers_and_words(self.levels[column])
        if words:
            raise ValueError(
                f"Column {self._label(column)!r} held numbers or dates in fit, but now holds the "
                f"text {show_some(words, 3)}. Give it the type that it had in fit."
            )
        return np.append(numbers, np.nan)[self.codes(column)]

    def _label(self, column: int) -> int | str:
        return column if self.names is None else self.names[column]


def read_rows(estimator: BaseEstimator, X: Any, *, reset: bool, keep_names: bool = True) -> Any:
    """Validate rows, and record or check the feature names.

    Give a `FeatureTable`, a CSR matrix, or a finite array. A frame of finite numbers is not copied,
    and is a table only to `keep_names`.
    """
    if is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame, but this model needs rows in memory. Pass X.collect().")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "OUS":
        X = np.array(X, dtype=object)  # or else its numbers would become text
    columns = frames.columns_of(X)
    is_column = frames.as_series(X) is not None or getattr(X, "ndim", None) == 1
    is_unsplit = columns and len(columns) == 1 and re.search("[\t;]", str(columns[0][0]))
    if is_unsplit or (is_column and not sparse.issparse(X) and frames.as_floats(X) is None):
        raise ValueError(
            "X is a single column, but must be a table. Reshape your data, as with df[['text']] or "
            "[[text] for text in texts]. If it comes from a file, check the separator."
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
        return _read_columns(columns, names)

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


def _read_columns(columns: list[tuple[Any, Any]], names: list[str] | None) -> FeatureTable:
    values = np.empty((len(columns[0][1]), len(columns)), order="F")
    levels, declared, text, dates = {}, {}, set(), set()
    for position, (name, column) in enumerate(columns):
        values[:, position], cells, has_text = read_column(column, name)
        is_gap = np.isnan(values[:, position])
        if cells is not None or is_gap.all():  # an empty column may hold anything in new rows
            levels[position] = cells or []
        elif np.isinf(values[:, position]).any():
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
        first = next(islice(column, int(is_gap.argmin()), None))
        if any(map(_ISO_DATE.match, cells[:100] if cells else [str(first)])):
            dates.add(position)
        if has_text:
            text.add(position)
        if (order := frames.declared_order(column)) is not None:
            declared[position] = [*map(as_text, order)]
    return FeatureTable(values, levels, names, frozenset(text), declared, frozenset(dates))


def read_column(column: Any, name: Any) -> tuple[Array, list[str] | None, bool]:
    """Return a column's numbers, with times in seconds, or else its distinct cells' codes.

    Also return those cells' names, or None, and whether any of them is text.
    """
    if (numbers := frames.as_floats(column)) is not None:
        return numbers, None, False
    try:
        distinct, codes = distinct_values(column, f"Column {name!r}")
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
    may_be_numbers = not has_text and frames.declared_order(column) is None
    if may_be_numbers and None not in (floats := [*map(_as_float, distinct)]):
        return np.array([*floats, np.nan])[codes], None, False
    # Different values, such as 1 and "1", can have one name.
    names = [*map(as_text, distinct)]
    levels = sorted(set(names))
    return np.append(locate(names, levels), np.nan)[codes], levels, has_text


def _as_float(value: Any) -> float | None:
    """Convert a number, or in seconds a date (since 1970 in UTC), a time of day or a duration."""
    value = getattr(value, "start_time", value)  # a pandas Period
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.date | datetime.time | np.datetime64):
        return number(as_text(value))
    return float(value) if isinstance(value, spelling.NUMBERS) else None
