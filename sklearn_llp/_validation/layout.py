"""Which of its three forms a report has. One that could be read in two ways is refused.

It is keyed by bag id, or has an entry for each row, or is a plain array with an entry for each bag
in the order of the sorted ids.
"""

from typing import Any, Literal

import numpy as np

from sklearn_llp._validation.columns import factorize, locate, look_alikes, narrow, show_some
from sklearn_llp._validation.frames import as_objects, columns_of, index_of, is_pandas
from sklearn_llp._validation.ids import Grouping
from sklearn_llp._validation.labels import USE_SEARCHES

Matching = Literal["by key", "by row", "by bag"]

_USE_KEYS = (
    "Key it by bag id: pass a dict, or its table with the column of ids, as in "
    "table.set_index('bag')['share']."
)


def key_columns(
    columns: dict[Any, Any], index: Any, grouping: Grouping, name: str
) -> dict[Any, Any]:
    """Pick the columns that are named as the bag ids are, or else the one that holds them."""
    names = grouping.names
    has_names = all(isinstance(each, str) for each in names)
    if has_names and len(names) > 1:
        return _named_keys(columns, index, grouping, name)
    if len(columns) < 2:
        return {}
    if has_names and names[0] in columns:
        return {names[0]: columns[names[0]]}
    if index is not None and index.name is not None and _holds_ids(index, grouping, name):
        return {}
    found = {header: each for header, each in columns.items() if _holds_ids(each, grouping, name)}
    if len(found) > 1 or (found and _could_all_be_classes(columns, grouping)):
        raise ValueError(
            f"{name} is ambiguous: each of the columns {list(found)} could hold the bag ids, or "
            "values. Make the ids its index, as in table.set_index('bag'), or pass a dict or a "
            "plain array. Leave out any column that is neither the ids nor a class."
        )
    return found


def _named_keys(
    columns: dict[Any, Any], index: Any, grouping: Grouping, name: str
) -> dict[Any, Any]:
    """Find ids of several columns among a report's columns and index levels."""
    names = grouping.names
    levels = [] if index is None else list(index.names)
    headers = dict(look_alikes(names, columns)) | {each: each for each in names if each in columns}
    absent = [each for each in names if each not in headers and each not in levels]
    if not absent:
        spare = [level for level in levels if level not in names]
        if spare and len(headers) < len(names):
            raise ValueError(
                f"The index of {name} has the level {spare[0]!r} beside the ids {names}. If it "
                "holds the classes, call .unstack(fill_value=0). Otherwise add it to the bag ids."
            )
        return {
            headers.get(each, each): (
                columns[headers[each]] if each in headers else index.get_level_values(each)
            )
            for each in names
        }
    in_order = len(levels) == len(names) and all(
        level == each or level not in names for level, each in zip(levels, names, strict=True)
    )
    is_by_row = index is not None and index.equals(index_of(grouping.column))
    if headers or (len(absent) < len(names) and not in_order and not is_by_row):
        raise ValueError(
            f"The bag ids are the columns {names}, but {name} has no column or index level named "
            f"{absent[0]!r}. Give both the same names. If its values head the columns, as in a "
            "cross-tabulation, call .stack()."
        )
    return {}


def _holds_ids(column: Any, grouping: Grouping, name: str) -> bool:
    """Tell whether a column has every bag's id or, if it leaves bags out, only ids and each once.

    Ids in another spelling count, so that the error can point them out.
    """
    keys, codes, _ = factorize(column, name)
    is_short = len(keys) < grouping.n_bags
    wanted, among = (keys, grouping.ids) if is_short else (grouping.ids, keys)
    strays = wanted[locate(wanted, among) < 0]
    if keys.dtype.kind not in "biuf" and len(strays) < len(wanted):
        return True  # names and dates match no id by chance, so one is enough
    has_repeats = len(keys) < np.count_nonzero(codes >= 0)
    has_fractions = keys.dtype.kind == "f" and (keys != keys.round()).any()
    if not len(keys) or (is_short and has_repeats) or (has_fractions and len(strays)):
        return False
    return not len(strays) or len(look_alikes(strays, among)) == len(strays)


def _could_all_be_classes(columns: dict[Any, Any], grouping: Grouping) -> bool:
    """Tell whether the columns add up to one, as shares do, or to the sizes, as counts do."""
    arrays = list(map(np.asarray, columns.values()))
    if any(each.dtype.kind not in "iuf" or len(each) != grouping.n_bags for each in arrays):
        return False
    totals = np.sum(arrays, axis=0)
    return np.allclose(totals, 1) or np.allclose(totals, grouping.sizes)


def match_entries(
    table: np.ndarray, index: Any, headers: list[Any], grouping: Grouping, name: str
) -> Matching:
    """Decide how to match entries that have no column of ids."""
    # Headers show that the entries were cut from a table, whose order may be any.
    is_cut = bool(headers) and isinstance(headers[0], str)
    if index is not None and _is_keyed_by(index, grouping, name):
        _check_not_row_numbers(index, is_cut, grouping, name)
        return "by key"
    if len(table) == grouping.n_rows:
        has_rows = index is not None and (is_cut or not _is_default(index))
        if has_rows:
            _check_row_order(table, index, grouping, name)
        if not (has_rows and index.equals(index_of(grouping.column))):
            _check_bags_of_one(table, grouping, name)
        return "by row"
    if len(table) != grouping.n_bags:
        raise ValueError(
            f"{name} has {len(table)} entries, but there are {grouping.n_bags} bags and "
            f"{grouping.n_rows} rows. {_USE_KEYS} If a search or a split took a subset of the "
            f"rows, pass y = bag_targets(bag_ids, proportions), with cv=BagKFold(). {USE_SEARCHES}"
        )
    # Headers also name classes, and then the rows' numbers may be their ids.
    is_numbered = len(headers) > 1 and _are_numbered(grouping.ids, start=0)
    if is_cut and not is_numbered and grouping.n_bags > 1:
        raise ValueError(
            f"{name} has {show_some(headers)} without its bag ids, so nothing says which entry is "
            f"for which bag. {_USE_KEYS} If it is in the order of the sorted ids, call .to_numpy()."
        )
    _check_sorted_order(grouping, name)
    return "by bag"


def _is_keyed_by(index: Any, grouping: Grouping, name: str) -> bool:
    """Tell whether a pandas index is meant as bag ids. Row numbers often include them all."""
    if index.name is not None and [index.name] == grouping.names:
        return True
    if len(index) != grouping.n_rows:
        return not (_is_default(index) and len(index) == grouping.n_bags)
    has_rows = _is_default(index) or index.equals(index_of(grouping.column))
    numbers_rows = index.dtype.kind in "iu" and index.is_unique and len(index) > grouping.n_bags
    return not has_rows and not numbers_rows and _holds_ids(index, grouping, name)


def _check_not_row_numbers(index: Any, is_cut: bool, grouping: Grouping, name: str) -> None:
    """Refuse an unnamed index of small integers, where it may be left over from another table."""
    if index.name is not None or index.dtype.kind not in "iu" or not index.is_unique:
        return
    if index.min() < 0 or index.max() >= 2 * max(len(index), grouping.n_bags):
        return
    is_as_grouped = index.min() > 0 or (index.is_monotonic_increasing and not _is_default(index))
    left_ids_behind = is_cut and not (is_as_grouped and np.isin(grouping.ids, index).all())
    is_off_by_one = index.min() == 0 and _are_numbered(grouping.ids, start=1)
    is_of_rows = 2 * len(index) > grouping.n_rows + grouping.n_bags
    if left_ids_behind or is_off_by_one or is_of_rows:
        raise ValueError(
            f"{name} is ambiguous: it has {len(index)} entries, for {grouping.n_bags} bags and "
            f"{grouping.n_rows} rows, and its index could hold row numbers or bag ids. If it "
            f"holds ids, name it with .rename_axis('bag'). If not: {_USE_KEYS}"
        )


def _is_default(index: Any) -> bool:
    """Tell whether a pandas index is the 0, 1, 2, ... that nobody chose."""
    return index.name is None and (getattr(index, "start", 1), getattr(index, "step", 0)) == (0, 1)


def _are_numbered(ids: np.ndarray, start: int) -> bool:
    return ids.dtype.kind in "iuf" and np.array_equal(ids, start + np.arange(len(ids)))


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


def _check_bags_of_one(table: np.ndarray, grouping: Grouping, name: str) -> None:
    """Refuse entries that could be for the rows or for the sorted ids, if that matters."""
    if grouping.n_rows != grouping.n_bags or not grouping.is_sorted:
        return
    rows = np.flatnonzero(grouping.sizes[grouping.index])
    if not np.array_equal(table[rows], table[grouping.index[rows]], equal_nan=True):
        raise ValueError(
            f"{name} is ambiguous: there are {len(table)} rows and as many bags, so it could be in "
            f"the order of the rows or of the sorted ids. {_USE_KEYS}"
        )


def _check_sorted_order(grouping: Grouping, name: str) -> None:
    """Refuse ids with no order, or with two: data frames sort a categorical by its levels."""
    ids, problem = grouping.ids, None if grouping.is_sorted else "cannot be sorted"
    columns = columns_of(grouping.column) or [(None, grouping.column)]
    for field, (_, column) in enumerate(columns):
        levels = getattr(getattr(column, "dtype", None), "categories", None)
        if hasattr(levels, "__array__"):
            values = ids if len(columns) == 1 else [each[field] for each in ids]
            places = locate(factorize(values, name).values, narrow(np.asarray(levels)))
            if (np.diff(places) < 0).any():
                problem = "are categorical, and their levels are not in the order of their values"
    if problem:
        raise ValueError(
            f"{name} is ambiguous: it has one entry a bag, but the bag ids {show_some(ids)} "
            f"{problem}. {_USE_KEYS}"
        )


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
