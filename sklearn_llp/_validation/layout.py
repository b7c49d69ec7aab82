"""Every rule that decides how a report is laid out.

A report is keyed by columns of ids (`key_columns`) or by its index (`match_entries`). Failing both,
it is positional: an entry for each row, or for each bag in the order of the sorted ids. Its other
columns are classes (`class_names`). Where two readings fit and differ, it is refused, or gets a
warning if one reading is much the more usual.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from sklearn_llp._validation.classes import NamedProportions, class_positions, is_keyed
from sklearn_llp._validation.columns import (
    as_numbers,
    comes_from,
    factorize,
    locate,
    look_alikes,
    narrow,
    show,
    show_some,
    spelling,
)
from sklearn_llp._validation.frames import as_objects, columns_of, index_of, is_pandas
from sklearn_llp._validation.ids import Grouping, id_names
from sklearn_llp._validation.labels import USE_SEARCHES
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

Matching = Literal["by key", "by row", "by bag"]

_ID_HEADER = re.compile(r"bags?|(.*[_ ])?ids?", re.IGNORECASE)
_USE_KEYS = "Pass a dict {bag id: value}, or a Series or DataFrame indexed by bag id."


def key_columns(
    columns: dict[Any, Any], index: Any, grouping: Grouping, name: str
) -> dict[Any, Any]:
    """Pick the columns that hold the ids, if any do.

    They have the ids' names. A single one may instead hold most of the ids, in any spelling, if it
    either has a name such as "shop_id" or cannot be values.
    """
    names = grouping.names
    has_several = len(names) > 1 and all(isinstance(each, str) for each in names)
    if has_several and (named := _named_keys(columns, index, grouping, name)):
        return named
    if len(columns) < 2:
        return {}
    if len(names) == 1 and isinstance(names[0], str) and names[0] in columns:
        return {names[0]: columns[names[0]]}
    for header, column in columns.items():
        is_named = _ID_HEADER.fullmatch(str(header)) or _is_named_as_ids(header, grouping)
        if is_named or not _could_be_values(column, name):
            keys = factorize(column, name).values
            absent = grouping.ids[locate(grouping.ids, keys) < 0]
            n_found = grouping.n_bags - len(absent) + len(look_alikes(absent, keys))
            # A short report has left bags out. Sizes or years could then pass for its few ids.
            is_short = len(column) < grouping.n_bags and (is_named or keys.dtype.kind not in "biuf")
            if 2 * n_found > (len(column) if is_short else grouping.n_bags):
                return {header: column}
    return {}


def _is_named_as_ids(header: Any, grouping: Grouping) -> bool:
    return isinstance(header, str) and [spelling(header)] == list(map(spelling, grouping.names))


def _named_keys(
    columns: dict[Any, Any], index: Any, grouping: Grouping, name: str
) -> dict[Any, Any]:
    """Find ids of several columns among a report's columns and index levels."""
    names = grouping.names
    levels = [] if index is None else list(index.names)
    absent = [each for each in names if each not in columns and each not in levels]
    if not absent:
        spare = [level for level in levels if level not in names]
        if spare and not columns.keys() >= set(names):
            raise ValueError(
                f"The index of {name} has the level {spare[0]!r} beside the ids {names}. If it "
                "holds the classes, call .unstack(fill_value=0). Otherwise add it to the bag ids."
            )
        return {
            each: columns[each] if each in columns else index.get_level_values(each)
            for each in names
        }
    in_order = len(levels) == len(names) and all(
        level == each or level not in names for level, each in zip(levels, names, strict=True)
    )
    is_by_row = index is not None and index.equals(index_of(grouping.column))
    if columns.keys() & set(names) or (len(absent) < len(names) and not in_order and not is_by_row):
        raise ValueError(
            f"The bag ids are the columns {names}, but {name} has no column or index level named "
            f"{absent[0]!r}. Give both the same names. If its values head the columns, as in a "
            "cross-tabulation, call .stack()."
        )
    return {}


def _could_be_values(column: Any, name: str) -> bool:
    try:
        numbers = as_numbers(column, name)
    except ValueError:
        return False
    return name != "proportions" or numbers.ndim > 1 or not (np.abs(numbers) > 1).any()


def match_entries(
    table: np.ndarray, index: Any, headers: list[Any], grouping: Grouping, name: str
) -> Matching:
    """Decide how to match entries that have no column of ids."""
    matching = None if index is None else _read_index(index, grouping, name)
    matching = matching or _read_position(table, grouping, name)
    header = _header(headers)
    if matching == "by row" and index is not None and (header or not _is_default(index)):
        _check_row_order(table, index, grouping, name)
    elif matching == "by bag" and header and table.shape[1] == 1 and len(table) > 1:
        warn(
            f"{name} is the column {header!r} without its bag ids, so it was matched to the bags "
            "by position, which is wrong unless its table is sorted by id. Pass the ids with it, "
            f"as in table[['bag', {header!r}]]. If the order is right, call .to_numpy().",
            BagWarning,
        )
    return matching


def check_row_numbers(
    table: np.ndarray, index: Any, headers: list[Any], grouping: Grouping, name: str
) -> None:
    """Object to keys that may be the row numbers of a table which left its ids behind."""
    header = _header(headers)
    ids, n_bags = grouping.ids, grouping.n_bags
    are_numbers = index.name is None and index.dtype.kind in "iu" and index.is_unique
    if not are_numbers or ids.dtype.kind not in "iuf":
        return
    if index.min() < 0 or index.max() >= 2 * max(len(index), n_bags):
        return
    has_all = np.isin(ids, index).all()  # a report with withheld counts may not
    if has_all and index.min() > 0:
        return
    is_exact = has_all and len(index) == n_bags  # then only the order is in doubt
    if is_exact and (
        index.max() >= n_bags or _sizes_rule_out_position(table, index, grouping, name)
    ):
        return
    is_shifted = has_all and ids[0] == 1 and ids[-1] == n_bags
    was_grouped = has_all and index.is_monotonic_increasing and not _is_default(index)
    if not is_shifted and (was_grouped or not header):
        return
    column = f"the column {header!r}" if header else "a column"
    problem = f"{name} may be {column} without its bag ids, since its index could be row numbers"
    fix = (
        f"Pass the ids with it, as in table[['bag', {header or 'share'!r}]]. If the index does "
        "hold ids, mark it with .rename_axis('bag')."
    )
    if is_shifted and header and not was_grouped:
        raise ValueError(f"{problem}, which start at 0 while the ids start at 1. {fix}")
    warn(f"{problem}. It was read as ids, so row numbers would mix up the bags. {fix}", BagWarning)


def _header(headers: list[Any]) -> str:
    """Give the first column's name. Only a column that was cut from a table has one."""
    return headers[0] if headers and isinstance(headers[0], str) else ""


def _sizes_rule_out_position(table: np.ndarray, index: Any, grouping: Grouping, name: str) -> bool:
    """Tell whether the entries suit the sizes of the bags in their index, but not in order."""

    def suits(sizes: np.ndarray) -> bool:
        if name == "proportions":
            return np.allclose(table * sizes, np.rint(table * sizes), rtol=0, atol=1e-3)
        return bool((table.sum(axis=1, keepdims=True) <= sizes).all())

    sizes = grouping.sizes[:, None]
    return suits(sizes[np.searchsorted(grouping.ids, index)]) and not suits(sizes)


def _check_row_order(table: np.ndarray, index: Any, grouping: Grouping, name: str) -> None:
    """Refuse an entry for each row if its index pairs it with the ids in another sound way."""
    rows = index_of(grouping.column)
    if rows is None or index.equals(rows) or not (index.is_unique and rows.is_unique):
        return
    places = index.get_indexer(rows)
    if len(places) != len(table) or places.min() < 0:
        return
    by_index, by_bag = table[places], np.empty((grouping.n_bags + 1, table.shape[1]))
    by_bag[grouping.index] = by_index
    is_constant = np.array_equal(by_bag[grouping.index], by_index, equal_nan=True)
    if is_constant and not np.array_equal(by_index, table, equal_nan=True):
        raise ValueError(
            f"The index of {name} holds the same rows as that of the bag ids, in another order. "
            "Take both from one DataFrame, or call .to_numpy() to match them by position."
        )


def _is_default(index: Any) -> bool:
    """Tell whether a pandas index is the 0, 1, 2, ... that nobody chose."""
    return index.name is None and (getattr(index, "start", 1), getattr(index, "step", 0)) == (0, 1)


def _read_index(index: Any, grouping: Grouping, name: str) -> Matching | None:
    """Decide whether a pandas index holds bag ids, row numbers or nothing of use (None)."""
    if index.name is not None and [index.name] == grouping.names:
        return "by key"
    same_rows = index.equals(index_of(grouping.column))
    one_a_row = len(index) == grouping.n_rows
    could_number_rows = index.dtype.kind in "iu" and index.is_unique
    # Row numbers often include every bag id, so that alone does not make them keys.
    if one_a_row and grouping.n_rows > grouping.n_bags and (same_rows or could_number_rows):
        return "by row"
    found = locate(grouping.ids, factorize(index, name).values) >= 0
    if same_rows and (not found.all() or (index.name is None and not _is_default(index))):
        return "by row"
    if _is_default(index) and not (found.all() and len(index) > grouping.n_bags):
        return None
    if one_a_row and found.mean() <= 0.5:
        return None
    nearer_rows = len(index) ** 2 > grouping.n_bags * grouping.n_rows
    if could_number_rows and index.name is None and nearer_rows and index.max() < 2 * len(index):
        raise ValueError(
            f"{name} has {len(index)} entries, but there are {grouping.n_bags} bags and "
            f"{grouping.n_rows} rows, and its index could hold row numbers or bag ids. Give one "
            "entry for each row, or mark the index as ids with .rename_axis('bag')."
        )
    return "by key"


def _read_position(table: np.ndarray, grouping: Grouping, name: str) -> Matching:
    if len(table) == grouping.n_rows:
        if len(table) == grouping.n_bags and grouping.is_sorted:
            rows = np.flatnonzero(grouping.sizes[grouping.index])
            if not np.array_equal(table[rows], table[grouping.index[rows]], equal_nan=True):
                raise ValueError(
                    f"{name} is ambiguous: there are {len(table)} rows and as many bags, so it "
                    f"could be in the order of the rows or of the sorted ids. {_USE_KEYS}"
                )
        return "by row"
    if len(table) != grouping.n_bags:
        raise ValueError(
            f"{name} has {len(table)} entries, but there are {grouping.n_bags} bags and "
            f"{grouping.n_rows} rows. Give one entry for each bag, in the order of the sorted ids, "
            "or one for each row, or a dict keyed by bag id. If a search or a split took a subset "
            "of the rows, pass y = bag_targets(bag_ids, proportions) to it, with cv=BagKFold(). "
            + USE_SEARCHES
        )
    if not grouping.is_sorted:
        raise ValueError(
            f"{name} has one entry a bag, but the bag ids {show_some(grouping.ids)} cannot be "
            f"sorted, so they have no order. {_USE_KEYS}"
        )
    _check_level_order(table, grouping, name)
    return "by bag"


def _check_level_order(table: np.ndarray, grouping: Grouping, name: str) -> None:
    """Data frames sort and group a categorical by its levels, and NumPy by its values."""
    columns = columns_of(grouping.column) or [(None, grouping.column)]
    dtypes = [getattr(column, "dtype", None) for _, column in columns]
    levels = {
        field: narrow(np.asarray(dtype.categories))  # type: ignore[union-attr]
        for field, dtype in enumerate(dtypes)
        if hasattr(getattr(dtype, "categories", None), "__array__")
    }
    if not levels:
        return
    ids = grouping.ids
    fields = [ids] if len(columns) == 1 else map(as_objects, zip(*ids, strict=True))
    ranks = [
        locate(values, levels[field]) if field in levels else factorize(values, name).codes
        for field, values in enumerate(fields)
    ]
    if np.array_equal(table[np.lexsort(ranks[::-1])], table, equal_nan=True):
        return
    problem = (
        f"{name} has one entry a bag, but the levels of the categorical bag ids, "
        f"{' and '.join(map(show_some, levels.values()))}, are not in the order of their values, "
        f"{show_some(ids)}"
    )
    if any(getattr(dtypes[field], "ordered", True) for field in levels):
        raise ValueError(f"{problem}, so it is ambiguous. {_USE_KEYS}")
    warn(f"{problem}. It was read in the order of the values. {_USE_KEYS}", BagWarning)


def bags_of_keys(keys: np.ndarray, grouping: Grouping, name: str) -> np.ndarray:
    """Find each distinct key's bag, or -1.

    If only one side has a time zone, the other's times are either in UTC or local, whichever fits.
    """
    in_utc, ids = locate(keys, grouping.ids), grouping.ids
    if not len(keys) or _has_zone(keys[0]) == _has_zone(ids[0]):
        return in_utc
    local = locate(*(as_objects([*map(_local, each)]) for each in (keys, ids)))
    n_utc, n_local = (np.count_nonzero(bags >= 0) for bags in (in_utc, local))
    if not n_local or n_local < n_utc == grouping.n_bags or np.array_equal(in_utc, local):
        return in_utc
    if not n_utc or n_utc < n_local == grouping.n_bags:
        return local
    raise ValueError(
        f"Only one of the bag id {show(ids[0])} and the key {show(keys[0])} of {name} has a time "
        "zone, so the other could be in local time or in UTC. Give both a time zone."
    )


def _has_zone(value: Any) -> bool:
    fields = value if isinstance(value, tuple) else [value]
    return any(getattr(field, "tzinfo", None) for field in fields)


def _local(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_local, value))
    return value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


def class_names(
    frame: Any, headers: list[Any], table: np.ndarray, grouping: Grouping, name: str
) -> tuple[np.ndarray | None, bool]:
    """Return the names of the columns of values, and whether a lone one names a class.

    A lone column is a class in a cross-tabulation, which names its axis of classes. One named 0
    beside the ids has pandas' default name, as after ``groupby(...).apply(...).reset_index()``.
    """
    axis = frame.columns if is_pandas(frame) and frame.ndim == 2 else None
    if len(headers) != table.shape[1] or (axis is not None and _is_default(axis)):
        return None, False
    is_crosstab = axis is not None and axis.name is not None
    if is_crosstab or list(map(str, headers)) != ["0"]:
        return narrow(as_objects(headers)), is_crosstab
    if len(frame.shape) == 1:
        return None, False
    whole_bag = np.isclose(table[:, 0], 1 if name == "proportions" else grouping.sizes)
    if name != "count_noise" and (frame.shape[1] == 1 or whole_bag[grouping.sizes > 0].all()):
        raise ValueError(
            f"{name} is ambiguous: its one column is named 0, which could be the class 0 or a "
            "default name. If it is for the positive class, give it another name. Otherwise add "
            "a column for each other class."
        )
    return None, False


def names_its_classes(proportions: Any, classes: np.ndarray) -> bool:
    """Tell whether proportions say which of `classes` they are for, and so need no order."""
    if isinstance(proportions, Mapping):
        proportions = list(proportions.values())
    is_listed = (
        isinstance(proportions, list | tuple) or str(getattr(proportions, "dtype", "")) == "object"
    )
    if (
        is_listed
        and not comes_from(proportions, "dask")
        and is_keyed(next(iter(proportions), None))
    ):
        return True
    if is_pandas(proportions) and proportions.ndim == 2 and _is_default(proportions.columns):
        return False
    headers = id_names(proportions)
    is_named = isinstance(proportions, NamedProportions) and proportions.classes is not None
    return is_named or bool((class_positions(headers, classes) >= 0).any())


@contextmanager
def explaining_lists_of_bags(X: Any) -> Iterator[None]:
    """Add to an error about X, if X holds a table for each bag."""
    try:
        yield
    except (TypeError, ValueError) as error:
        entries = list(X.values()) if isinstance(X, Mapping) else X
        is_listed = isinstance(entries, list | tuple | np.ndarray) or is_keyed(entries)
        first = next(iter(entries), None) if is_listed and getattr(X, "ndim", 1) > 0 else None
        is_nested = isinstance(first, list) and isinstance(next(iter(first), 0), list | np.ndarray)
        if not is_nested and len(getattr(first, "shape", ())) != 2:
            raise
        raise ValueError(
            "If X holds a table for each bag, stack them and give each row its bag id: "
            "X = np.vstack(bags), bag_ids = np.repeat(range(len(bags)), [len(bag) for bag in "
            f"bags]), and fit(X, bag_ids, proportions). X cannot be read as it is: {error}"
        ) from error
