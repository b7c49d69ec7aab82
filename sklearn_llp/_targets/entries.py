"""The entries of bag targets: a `y` with one entry a row, which scikit-learn can slice."""

import gc
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from sklearn_llp._storage import Stored
from sklearn_llp._targets.report import CombinedReports, Report, ReportRows, join_reports, join_rows
from sklearn_llp._validation.columns import as_column, distinct_values, factorize
from sklearn_llp._validation.labels import USE_SEARCHES


class Bag(Stored):
    """A row's entry in bag targets. It is opaque, so that no step can take it for a label."""

    __slots__ = ("_number", "_report")
    _report: Report | CombinedReports
    _number: int
    _multiplicity = _exposure = 1.0

    def __repr__(self) -> str:
        return f"<{self._report.describe(self._number)}>"

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A Bag cannot be changed. Call bag_targets again.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._report, self._number

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        for slot, value in zip(_SLOTS, state, strict=False):
            object.__setattr__(self, slot, value)

    def __lt__(self, other: Any) -> NoReturn:
        raise ValueError(
            "This step needs a label for each row, but y holds bag targets, which have none. Use "
            "a step that does not look at y, such as OneHotEncoder or PCA. To split, use BagKFold "
            "or bag_train_test_split, and to score, bag_scorer from sklearn_llp.metrics. "
            + USE_SEARCHES
        )

    __le__ = __gt__ = __ge__ = __lt__


class _CollapsedRow(Bag):
    """The entry of a row with a multiplicity of its own. It equals its bag's other entries."""

    __slots__ = ("_multiplicity",)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._report, self._number, self._multiplicity

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Bag) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(_identity(self))


class _ExposedRow(_CollapsedRow):
    """The entry of a row with an exposure, which is a factor in its `_multiplicity`."""

    __slots__ = ("_exposure",)

    def __getstate__(self) -> tuple[Any, ...]:
        return *super().__getstate__(), self._exposure


_identity = attrgetter("_report", "_number")
_PAGE_BITS = 11
_SLOTS = ("_report", "_number", "_multiplicity", "_exposure")


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which would go through the new objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def make_entries(kind: type[Bag], count: int, *columns: Any) -> np.ndarray:
    """Build entries without running Python code for each, as there may be millions."""
    bags = np.fromiter(map(object.__new__, repeat(kind, count)), object, count)
    for slot, column in zip(_SLOTS, columns, strict=False):
        deque(map(getattr(kind, slot).__set__, bags, column), maxlen=0)
    return bags


def as_targets(rows: ReportRows, exposure: np.ndarray | None = None) -> np.ndarray:
    """Pack rows into a `y`, with one shared entry for each bag and multiplicity."""
    reports = repeat(rows.report)
    if rows.multiplicity is None:
        n_bags = len(rows.report.sizes)
        return make_entries(Bag, n_bags, reports, range(n_bags))[rows.index]
    values, codes, _ = factorize(rows.multiplicity, "multiplicity")
    first, entry_of_row = _first_of_each(rows.index * len(values) + codes)
    kind, fields = _CollapsedRow, [rows.index, rows.multiplicity]
    if exposure is not None:
        values, codes, _ = factorize(exposure, "exposure")
        first, entry_of_row = _first_of_each(entry_of_row * len(values) + codes)
        kind, fields = _ExposedRow, [*fields, exposure]
    columns = (each[first].tolist() for each in fields)
    return make_entries(kind, len(first), reports, *columns)[entry_of_row]


def exposures_of(y: Any) -> np.ndarray | None:
    """Give each row's exposure, if `y` holds targets that have any."""
    if not is_bag_targets(y):
        return None
    column = as_column(y, "y")
    first, entry_of_row = distinct_entries(column)
    exposures = np.fromiter(map(_exposure_of, column[first]), float, len(first))
    return None if np.all(exposures == 1) else exposures[entry_of_row]


def _exposure_of(entry: Bag) -> float:
    report = entry._report
    if isinstance(report, CombinedReports) and report.exposure is not None:
        return report.exposure[entry._number]
    return entry._exposure


def distinct_entries(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows where an object first occurs, and each row's place among those."""
    # Rows share their entries, so grouping them by address saves visiting an object for each.
    addresses = np.frombuffer(column.tobytes(), np.uintp)
    # Numbering their pages first makes the addresses dense, which saves sorting them.
    keys = (addresses - addresses.min()).view(np.intp)
    keys //= column.itemsize
    pages = distinct_values(keys >> _PAGE_BITS, "pages")[1]
    pages <<= _PAGE_BITS
    keys &= 2**_PAGE_BITS - 1
    keys += pages
    return _first_of_each(keys)


def as_combined_targets(combined: CombinedReports) -> np.ndarray:
    """Pack combined reports into a `y`, with an entry for each row."""
    n_rows = combined.bags.shape[1]
    return make_entries(Bag, n_rows, repeat(combined), range(n_rows))


def _first_of_each(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows where a key first occurs, in order, and each row's place among those."""
    n_rows, n_keys = len(keys), keys.max(initial=0) + 1
    if n_keys > 4 * n_rows or keys.min(initial=0) < 0:
        values, keys = distinct_values(keys, "keys")
        n_keys = len(values)
    places = np.full(n_keys, n_rows)
    np.minimum.at(places, keys, np.arange(n_rows))
    first = np.sort(places[places < n_rows])
    places[keys[first]] = np.arange(len(first))
    return first, places.take(keys)


def is_bag_targets(y: Any) -> bool:
    """Tell whether `y` came from `bag_targets`, in whichever container it is now."""
    if not isinstance(y, list | tuple):
        shape = getattr(y, "shape", ())
        if not shape or shape[1:] not in [(), (1,)] or not hasattr(y, "__array__"):
            return False
        if str(getattr(y, "dtype", "object")).lower() != "object":
            return False
        y = np.asarray(y).ravel()
    return len(y) > 0 and (isinstance(y[0], Bag) or isinstance(y[-1], Bag))


def read_targets(y: Any, name: str = "y", distinct: Any = None) -> ReportRows:
    """Unpack bag targets, which may be a slice, or come from several calls.

    Their `distinct_entries` may be known.
    """
    column = as_column(y, name)
    first, entry_of_row = distinct or distinct_entries(column)
    entries = column[first]
    try:
        reports = dict.fromkeys(map(attrgetter("_report"), entries), 0)
    except AttributeError:
        row = next(row for row in first if not isinstance(column[row], Bag))
        raise ValueError(
            f"{name} mixes bag targets with other values, such as {column[row]!r} at position "
            f"{row}. To add labelled rows, use bag_targets(..., labels=...). A report of "
            "only some rows goes through combine_targets."
        ) from None
    index = np.fromiter(map(attrgetter("_number"), entries), np.intp, len(entries))
    multiplicity = None
    if {_CollapsedRow, _ExposedRow} & set(map(type, entries)):
        multiplicity = np.fromiter(map(attrgetter("_multiplicity"), entries), float, len(entries))
        multiplicity = multiplicity[entry_of_row]
    if CombinedReports in set(map(type, reports)):
        return _read_combined(entries, entry_of_row, index[entry_of_row], multiplicity)
    if len(reports) == 1:
        return ReportRows(next(iter(reports)), index[entry_of_row], multiplicity)
    starts = np.cumsum([0, *(len(report.sizes) for report in reports)]).tolist()
    reports.update(zip(list(reports), starts, strict=False))
    offsets = map(reports.__getitem__, map(attrgetter("_report"), entries))
    index += np.fromiter(offsets, np.intp, len(entries))
    return ReportRows(join_reports(list(reports)), index[entry_of_row], multiplicity)


def read_one_combination(y: Any) -> CombinedReports | None:
    """Give the combined reports on these rows, if all come from one call of `combine_targets`."""
    column = as_column(y, "y")
    whole = getattr(column[0], "_report", None)
    if not isinstance(whole, CombinedReports):
        return None
    if set(map(getattr, column, repeat("_report"), repeat(None))) != {whole}:
        return None
    rows = np.fromiter(map(attrgetter("_number"), column), np.intp, len(column))
    if np.array_equal(rows, np.arange(whole.bags.shape[1])):
        return whole
    by_row = (None if each is None else each[rows] for each in (whole.copies, whole.exposure))
    return CombinedReports(whole.report, whole.bags[:, rows], *by_row)


def _read_combined(
    entries: np.ndarray, entry_of_row: np.ndarray, numbers: np.ndarray, multiplicity: Any
) -> ReportRows:
    sources: dict[Any, int] = {}
    codes = (sources.setdefault(each, len(sources)) for each in map(attrgetter("_report"), entries))
    source_of_row = np.fromiter(codes, np.intp, len(entries))[entry_of_row]
    positions = [np.flatnonzero(source_of_row == code) for code in sources.values()]
    parts = [
        source.of_rows(numbers[rows])
        if isinstance(source, CombinedReports)
        else ReportRows(source, numbers[rows], None if multiplicity is None else multiplicity[rows])
        for source, rows in zip(sources, positions, strict=True)
    ]
    return parts[0] if len(parts) == 1 else join_rows(parts, positions)
