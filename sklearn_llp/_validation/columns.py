"""Columns of ids, labels or numbers: numbering their values, and matching them to others."""

import datetime
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from decimal import Decimal
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._validation.frames import as_array, as_objects, columns_of

_NATIVE = str, int, float, np.number, np.bool_
_ON_IDS = (
    "Give each row its bag id, rather than each bag its rows. For ids of several columns, pass a "
    "DataFrame or tuples."
)


class Factors(NamedTuple):
    """A column as its distinct values, and each row's position among them (-1 if missing).

    The values are sorted, unless they cannot be compared with each other.
    """

    values: np.ndarray
    codes: np.ndarray
    is_sorted: bool


def comes_from(values: Any, library: str) -> bool:
    """Tell whether an object is of one of a library's types, or of a subclass."""
    return any(base.__module__.partition(".")[0] == library for base in type(values).__mro__)


def as_column(values: Any, name: str) -> np.ndarray:
    """Convert to a vector. A table of one column counts as one."""
    column = as_array(values, name)
    if not column.ndim or column.shape[1:] not in ((), (1,)):
        found = f"has shape {column.shape}" if column.ndim else f"is a {type(values).__name__}"
        raise ValueError(f"{name} must be a 1-D list or one column, but it {found}.")
    return column.reshape(-1)


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {length} entries, but there are "
            f"{n_rows} rows. Give one entry for each row."
        )


def factorize(values: Any, name: str) -> Factors:
    """Number a column's distinct values, in sorted order. A frame's rows count as tuples."""
    if columns := columns_of(values):
        return factorize_together([column for _, column in columns], name)
    try:
        distinct, codes = distinct_values(values, name)
    except (TypeError, ValueError) as error:
        advice = _ON_IDS if name in ("bag_ids", "groups") else ""
        raise ValueError(f"{name} must have a hashable value a row: {error} {advice}") from error
    distinct = narrow(np.asarray(distinct))
    try:
        order = np.argsort(distinct, kind="stable")
    except TypeError:
        return Factors(distinct, codes, is_sorted=False)
    return Factors(distinct[order], np.append(np.argsort(order), -1)[codes], is_sorted=True)


def factorize_together(columns: list[Any], name: str) -> Factors:
    """Number the distinct rows of some columns.

    Among several columns a missing value is a level, None, which comes last, as in SQL's GROUP BY.
    """
    parts = [factorize(column, name) for column in columns]
    if len(parts) == 1:
        return parts[0]
    codes = np.zeros(len(parts[0].codes), np.intp)
    for part in parts:
        width = len(part.values) + 1
        distinct, codes = distinct_values(codes * width + part.codes % width, name)
    examples = np.zeros(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    fields = [as_objects([*_as_list(part.values), None])[part.codes[examples]] for part in parts]
    values = as_objects(list(zip(*fields, strict=True)))
    return Factors(values, codes, all(part.is_sorted for part in parts))


def distinct_values(values: Any, name: str) -> tuple[Any, np.ndarray]:
    """Return the values that are not missing, in any order, and each row's position or -1."""
    if hasattr(values, "factorize"):  # pandas' own is the fastest
        return values.factorize()[::-1]
    column = as_column(values, name)
    are_whole = column.dtype.kind in "iu" and len(column)
    if are_whole and 0 <= column.min() <= column.max() < 4 * len(column):
        present = np.zeros(int(column.max()) + 1, dtype=bool)
        present[column] = True
        return np.flatnonzero(present).astype(column.dtype), (np.cumsum(present) - 1)[column]
    if column.dtype.kind in "biufmM":
        distinct, codes = np.unique(column, return_inverse=True)
    else:  # hashing is several times faster than sorting for strings, and needs no order
        numbers: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, column.tolist()), np.intp, len(column))
        distinct = as_objects(numbers)
    known = ~is_missing(distinct)
    return distinct[known], np.where(known, np.cumsum(known) - 1, -1)[codes]


def is_missing(values: np.ndarray) -> np.ndarray:
    """Mark each None, NaN, NaT and pandas.NA."""
    return np.vectorize(_is_missing, [bool])(values) if values.dtype == object else values != values


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def narrow(values: np.ndarray) -> np.ndarray:
    """Convert a vector of objects to the NumPy type that they all share, if there is one."""
    if values.dtype != object or not all(isinstance(each, _NATIVE) for each in values):
        return values
    narrowed = np.array(values.tolist())
    # Numbers become text beside text, and huge integers lose digits beside floats.
    return narrowed if narrowed.tolist() == values.tolist() else values


def plain(value: Any) -> Any:
    """Convert a value so that equal ones hash equally, whichever type or library they have.

    Fractions become the float that is written alike, bytes text, and a date its midnight.
    """
    if isinstance(value, str):  # an accent may be stored apart from its letter
        return unicodedata.normalize("NFC", value)
    if isinstance(value, tuple):
        return tuple(None if _is_missing(each) else plain(each) for each in value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value and abs(value) < 2**53:
        return float(value)
    if isinstance(value, float | np.floating) and abs(float(value)) < 2**23:
        return float(str(np.float32(value)) if float(np.float32(value)) == value else value)
    if getattr(value, "nanosecond", 0):
        return value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        return coarse.item() if coarse == value else value
    if isinstance(value, datetime.datetime):
        return value.astimezone(datetime.UTC) if value.tzinfo else value
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    return value.item() if isinstance(value, np.generic) else value


def locate(wanted: Any, keys: Any, by: Callable[[Any], Any] = plain) -> np.ndarray:
    """Give each value's position among keys: its equal's, or the only one equal `by`, or -1."""
    values, known = _as_list(wanted), _as_list(keys)
    positions = dict(zip(known, count()))
    found = np.fromiter(map(positions.get, values, repeat(-1)), np.intp, len(values))
    if rest := np.flatnonzero(found < 0).tolist():
        n_times = Counter(known := [*map(by, known)])
        positions = {key: place for place, key in enumerate(known) if n_times[key] == 1}
        found[rest] = [positions.get(by(values[each]), -1) for each in rest]
    return found


def _as_list(values: Any) -> list[Any]:
    if not isinstance(values, np.ndarray):
        return list(values)
    return list(map(plain, values)) if values.dtype.kind in "mM" else values.tolist()


def show(value: Any) -> str:
    """Write an id or a label as the user would."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value)
    return repr(value.item() if isinstance(value, np.generic) else value)


def show_some(values: Any, limit: int = 5) -> str:
    shown = ", ".join(map(show, values[:limit]))
    return f"[{shown}, ...]" if len(values) > limit else f"[{shown}]"


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Convert to floats of any shape, with NaN where one is missing."""
    try:
        array = np.asarray(values) if isinstance(values, list | tuple) else as_array(values, name)
        if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
            array = np.array(array.tolist())
        if array.dtype.kind in "cmM":
            raise TypeError(f"found {array.dtype}")
        if array.dtype.kind in "OU":
            array = np.where(is_missing(array), np.nan, array.astype(object))
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold plain numbers, equally many in each entry: {error}. Write a "
            "percentage such as '25%' as 0.25, and a withheld count as NaN, beside max_counts."
        ) from error


def as_weights(values: Any, name: str, n_rows: int) -> np.ndarray | None:
    """Read how many rows each row stands for. Return None if that is one throughout."""
    if values is None:
        return None
    weights = as_numbers(values, name)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else as_column(weights, name)
    check_length(name, len(weights), n_rows)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"Negative values, NaN and infinity are not allowed in {name}, but row {bad.argmax()} "
            f"has {weights[bad][0]:g}. It is the number of rows that a row stands for."
        )
    if not weights.any():
        raise ValueError(f"Every weight in {name} is zero. At least one must be positive.")
    return None if (weights == 1).all() else weights.copy()
