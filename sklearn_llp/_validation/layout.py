"""Every rule that decides how a report is laid out.

A report is keyed by a column of ids (`id_column`) or by its index (`match_entries`). Failing both,
it is positional: an entry for each row, or for each bag in the order of the sorted ids. Its other
columns are classes (`class_names`). Where two readings fit and differ, it is refused.
"""

import re
from typing import Any, Literal

import numpy as np

from sklearn_llp._validation.columns import (
    as_numbers,
    factorize,
    locate,
    look_alikes,
    narrow,
    show_some,
)
from sklearn_llp._validation.frames import as_objects, index_of, is_pandas
from sklearn_llp._validation.ids import Grouping
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

Matching = Literal["by key", "by row", "by bag"]

_ID_HEADER = re.compile(r"bags?|(.*[_ ])?ids?", re.IGNORECASE)
_USE_KEYS = "Pass a dict {bag id: value}, or a Series or DataFrame indexed by bag id."


def id_column(columns: dict[Any, Any], grouping: Grouping, name: str) -> list[Any]:
    """Name the column of ids, if there is one.

    It has the name of the ids. Or it holds most of them, in any spelling, and either has a name
    such as "shop_id" or cannot be values.
    """
    if len(columns) < 2:
        return []
    if isinstance(grouping.name, str) and grouping.name in columns:
        return [grouping.name]
    for header, column in columns.items():
        if _ID_HEADER.fullmatch(str(header)) or not _could_be_values(column, name):
            keys = factorize(column, name).values
            absent = grouping.ids[locate(grouping.ids, keys) < 0]
            if len(absent) - len(look_alikes(absent, keys)) < grouping.n_bags / 2:
                return [header]
    return []


def _could_be_values(column: Any, name: str) -> bool:
    try:
        numbers = as_numbers(column, name)
    except ValueError:
        return False
    return name != "proportions" or numbers.ndim > 1 or not (np.abs(numbers) > 1).any()


def match_entries(
    table: np.ndarray, index: Any, header: Any, grouping: Grouping, name: str
) -> Matching:
    """Decide how to match entries that have no column of ids. `header` names a lone column."""
    matching = None if index is None else _read_index(index, grouping, name)
    matching = matching or _read_position(table, grouping, name)
    has_no_ids = index is None or _is_default(index)
    if isinstance(header, str) and header and has_no_ids and len(table) not in (1, grouping.n_rows):
        warn(
            f"{name} is the column {header!r} without its bag ids, so it was matched to the bags "
            "by position, which is wrong unless its table is sorted by id. Pass the ids with it, "
            f"as in table[['bag', {header!r}]]. If the order is right, call .to_numpy().",
            BagWarning,
        )
    return matching


def _is_default(index: Any) -> bool:
    """Tell whether a pandas index is the 0, 1, 2, ... that nobody chose."""
    return index.name is None and (getattr(index, "start", 1), getattr(index, "step", 0)) == (0, 1)


def _read_index(index: Any, grouping: Grouping, name: str) -> Matching | None:
    """Decide whether a pandas index holds bag ids, row numbers or nothing of use (None)."""
    if index.name is not None and index.name == grouping.name:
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
            "of the rows, pass y = bag_targets(bag_ids, proportions) to it, with cv=BagKFold()."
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
    dtype = getattr(grouping.column, "dtype", None)
    levels: Any = getattr(dtype, "categories", None)
    if not hasattr(levels, "__array__"):
        return
    levels = narrow(np.asarray(levels))
    if np.array_equal(table[np.argsort(locate(grouping.ids, levels))], table, equal_nan=True):
        return
    problem = (
        f"{name} has one entry a bag, but the levels of the categorical bag ids, "
        f"{show_some(levels)}, are not in the order of their values, {show_some(grouping.ids)}"
    )
    if getattr(dtype, "ordered", True):
        raise ValueError(f"{problem}, so it is ambiguous. {_USE_KEYS}")
    warn(f"{problem}. It was read in the order of the values. {_USE_KEYS}", BagWarning)


def class_names(
    frame: Any, headers: list[Any], table: np.ndarray, grouping: Grouping, name: str
) -> tuple[np.ndarray | None, bool]:
    """Return the names of a frame's columns of values, and whether a lone one names a class.

    A lone column is a class in a cross-tabulation, which names its axis of classes. One named 0
    beside the ids has pandas' default name, as after ``groupby(...).apply(...).reset_index()``.
    """
    if len(headers) != table.shape[1] or (is_pandas(frame) and _is_default(frame.columns)):
        return None, False
    is_crosstab = is_pandas(frame) and frame.columns.name is not None
    if is_crosstab or list(map(str, headers)) != ["0"]:
        return narrow(as_objects(headers)), is_crosstab
    whole_bag = np.isclose(table[:, 0], 1 if name == "proportions" else grouping.sizes)
    if name != "count_noise" and (frame.shape[1] == 1 or whole_bag[grouping.sizes > 0].all()):
        raise ValueError(
            f"{name} is ambiguous: its one column is named 0, which could be the class 0 or a "
            "default name. If it is for the positive class, give it another name. Otherwise add "
            "a column for each other class."
        )
    return None, False
