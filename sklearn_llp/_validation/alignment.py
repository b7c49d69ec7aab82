"""Lining up values with bags, whether they come per bag, per row or keyed by id."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._validation.classes import NamedProportions
from sklearn_llp._validation.columns import (
    as_numbers,
    as_objects,
    comes_from,
    factorize,
    locate,
    look_alikes,
    narrow,
    show,
    show_some,
)
from sklearn_llp._validation.ids import Grouping
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

_ID_HEADER = re.compile(r"bags?|(.*[_ ])?ids?", re.IGNORECASE)
_USE_KEYS = "Pass a dict {bag id: value}, or a Series or DataFrame indexed by bag id."


class Aligned(NamedTuple):
    """A (B, width) table in the order of the bags, and its columns' names if it has any.

    A single column's name is usually a mere heading, unless `names_are_classes`.
    """

    table: np.ndarray
    names: np.ndarray | None
    names_are_classes: bool = False


def align(values: Any, grouping: Grouping, name: str) -> Aligned:
    """Give each bag its finite values. Bags of size zero need none, and get zeros."""
    if comes_from(values, "dask"):
        values = values.compute()
    if isinstance(values, Mapping):
        table, names, names_are_classes = _from_mapping(values, grouping, name)
    elif hasattr(values, "columns"):
        table, names, names_are_classes = _from_frame(values, grouping, name)
    else:
        table, names = _from_entries(values, name)
        names_are_classes = names is not None
        header = getattr(values, "name", None) if names is None else None
        table = _by_index_or_position(table, _index_of(values), header, grouping, name)
    table = np.where(grouping.sizes[:, None] > 0, table, 0.0)
    missing = ~np.isfinite(table).all(axis=1)
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN) or infinite for {grouping.name_first(missing)[1]}. Give it "
            "a value, with 0 for a class that is absent, or drop the bag's rows."
        )
    return Aligned(table, names, names_are_classes)


def _as_table(values: Any, name: str) -> np.ndarray:
    table = as_numbers(values, name)
    if table.ndim not in (1, 2) or table.size == 0:
        raise ValueError(
            f"{name} must have an entry for each bag or each row, which is one number or one for "
            f"each class, but its shape is {table.shape}."
        )
    return table.reshape(len(table), -1)


def _index_of(values: Any) -> Any:
    return getattr(values, "index", None) if comes_from(values, "pandas") else None


def _is_default(index: Any) -> bool:
    """Tell whether a pandas index is the 0, 1, 2, ... that nobody chose."""
    return index.name is None and (getattr(index, "start", 1), getattr(index, "step", 0)) == (0, 1)


def _from_entries(values: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Give a table and its classes, which entries that are dicts or Series name by their keys."""
    dtype = getattr(values, "dtype", None)
    holds_objects = isinstance(values, list | tuple) or str(dtype) == "object"
    if holds_objects and getattr(values, "shape", None) != () and all(map(_is_keyed, values)):
        entries = list(map(dict, values))
        classes = dict.fromkeys(chain.from_iterable(entries))
        table = _as_table([[entry.get(each, 0.0) for each in classes] for entry in entries], name)
        return table, narrow(as_objects(classes))
    return _as_table(values, name), values.classes if isinstance(values, NamedProportions) else None


def _is_keyed(entry: Any) -> bool:
    return isinstance(entry, Mapping) or (comes_from(entry, "pandas") and hasattr(entry, "keys"))


def _from_mapping(values: Mapping[Any, Any], grouping: Grouping, name: str) -> Aligned:
    table, names = _from_entries(list(values.values()), name)
    table = _by_key(table, list(values), grouping, name)
    return Aligned(table, names, names_are_classes=names is not None)


def _from_frame(frame: Any, grouping: Grouping, name: str) -> Aligned:
    """Read a table of pandas, polars or pyarrow, whose ids may be one of its columns."""
    headers = list(frame.column_names if comes_from(frame, "pyarrow") else frame.columns)
    if len(set(headers)) < len(headers):
        raise ValueError(
            f"{name} repeats a column name: {show_some(headers)}. Name each class once."
        )
    keys = [header for header in headers if _holds_ids(frame[header], header, grouping, name)]
    # A column of ids that fail to match must get the error about keys, and not become a class.
    keys = keys or [each for each in headers if _meant_as_ids(frame[each], each, grouping, name)]
    keys.sort(key=lambda header: header != getattr(grouping.column, "name", None))
    keys = keys[:1] if len(headers) > 1 else []
    headers = [header for header in headers if header not in keys]
    columns = [_as_table(frame[header], f"Column {header!r} of {name}") for header in headers]
    table = _as_table(np.hstack(columns) if columns else [], name)
    if keys:
        table = _by_key(table, frame[keys[0]], grouping, name)
    else:
        header = headers[0] if table.shape[1] == 1 else None
        table = _by_index_or_position(table, _index_of(frame), header, grouping, name)
    unnamed = comes_from(frame, "pandas") and _is_default(frame.columns)
    unnamed = unnamed or len(headers) != table.shape[1]
    if unnamed:
        return Aligned(table, None)
    # A cross-tabulation names its axis of classes.
    is_crosstab = getattr(frame.columns, "name", None) is not None
    # pandas calls a nameless column 0, as in groupby(...).apply(...).reset_index().
    if not is_crosstab and len(headers) == 1 and str(headers[0]) == "0":
        _refuse_if_class_zero(table[:, 0], bool(keys), grouping, name)
        return Aligned(table, None)
    return Aligned(table, narrow(as_objects(headers)), is_crosstab)


def _refuse_if_class_zero(
    values: np.ndarray, beside_ids: bool, grouping: Grouping, name: str
) -> None:
    whole_bag = np.isclose(values, 1 if name == "proportions" else grouping.sizes)
    if name != "count_noise" and (not beside_ids or whole_bag[grouping.sizes > 0].all()):
        raise ValueError(
            f"{name} is ambiguous: its one column is named 0, which could be the class 0 or a "
            "default name. If it is for the positive class, give it another name. Otherwise add "
            "a column for each other class."
        )


def _holds_ids(column: Any, header: Any, grouping: Grouping, name: str) -> bool:
    """Tell whether a column has most of the bags' ids, and cannot be meant as values."""
    if not _could_be_ids(column, header, grouping, name):
        return False
    return bool(_found_in(column, grouping, name).mean() > 0.5)


def _meant_as_ids(column: Any, header: Any, grouping: Grouping, name: str) -> bool:
    """Tell whether a column has the ids' own name, or most of them in another spelling."""
    if not _could_be_ids(column, header, grouping, name):
        return False
    if header == getattr(grouping.column, "name", None):
        return name != "proportions" or not _could_be_values(column, name)
    return len(look_alikes(grouping.ids, factorize(column, name).values)) > grouping.n_bags / 2


def _could_be_ids(column: Any, header: Any, grouping: Grouping, name: str) -> bool:
    named_as_ids = isinstance(header, str) and (
        header == getattr(grouping.column, "name", None) or _ID_HEADER.fullmatch(header)
    )
    return bool(named_as_ids) or not _could_be_values(column, name)


def _could_be_values(column: Any, name: str) -> bool:
    try:
        numbers = as_numbers(column, name)
    except ValueError:
        return False
    return name != "proportions" or numbers.ndim > 1 or not (np.abs(numbers) > 1).any()


def _by_index_or_position(
    table: np.ndarray, index: Any, header: Any, grouping: Grouping, name: str
) -> np.ndarray:
    """Line up entries that have no column of ids. Warn if they seem to have lost one."""
    result = _by_index(table, index, grouping, name)
    is_named = isinstance(header, str) and header != ""
    has_no_ids = index is None or _is_default(index)
    if is_named and has_no_ids and len(table) not in (1, grouping.n_rows):
        warn(
            f"{name} is the column {header!r} without its bag ids, so it was matched to the bags "
            "by position, which is wrong unless its table is sorted by id. Pass the ids with it, "
            f"as in table[['bag', {header!r}]]. If the order is right, call .to_numpy().",
            BagWarning,
        )
    return result


def _by_index(table: np.ndarray, index: Any, grouping: Grouping, name: str) -> np.ndarray:
    """Decide whether a pandas index holds bag ids, row numbers or nothing of use."""
    if index is None:
        return _by_position(table, grouping, name)
    if index.name is not None and index.name == getattr(grouping.column, "name", None):
        return _by_key(table, index, grouping, name)
    ids_index = _index_of(grouping.column)
    same_rows = ids_index is not None and index.equals(ids_index)
    one_a_row = len(table) == grouping.n_rows
    could_number_rows = index.dtype.kind in "iu" and index.is_unique
    # Row numbers often include every bag id, so that alone does not make them keys.
    if one_a_row and grouping.n_rows > grouping.n_bags and (same_rows or could_number_rows):
        return _by_row(table, grouping, name)
    found = _found_in(index, grouping, name)
    if same_rows and (not found.all() or (index.name is None and not _is_default(index))):
        return _by_row(table, grouping, name)
    if _is_default(index):
        are_keys = found.all() and len(table) > grouping.n_bags
    else:
        are_keys = not one_a_row or found.mean() > 0.5
    if not are_keys:
        return _by_position(table, grouping, name)
    if could_number_rows and index.name is None:
        _refuse_other_rows(index, grouping, name)
    return _by_key(table, index, grouping, name)


def _refuse_other_rows(index: Any, grouping: Grouping, name: str) -> None:
    """Refuse what may be a column of another set of rows, and not a table with spare ids."""
    nearer_rows_than_bags = len(index) ** 2 > grouping.n_bags * grouping.n_rows
    if nearer_rows_than_bags and index.max() < 2 * len(index):
        raise ValueError(
            f"{name} has {len(index)} entries, but there are {grouping.n_bags} bags and "
            f"{grouping.n_rows} rows, and its index could hold row numbers or bag ids. Give one "
            "entry for each row, or mark the index as ids with .rename_axis('bag')."
        )


def _found_in(index: Any, grouping: Grouping, name: str) -> np.ndarray:
    return locate(grouping.ids, factorize(index, name).values) >= 0


def _by_key(table: np.ndarray, keys: Any, grouping: Grouping, name: str) -> np.ndarray:
    distinct, codes, _ = factorize(keys, f"The keys of {name}")
    bag_of_key = np.append(locate(distinct, grouping.ids), -1)
    absent = grouping.sizes > 0
    absent[bag_of_key[bag_of_key >= 0]] = False
    if absent.any():
        fix = "Add each missing bag, with an id of the same type, or drop that bag's rows."
        if pairs := look_alikes(grouping.ids[absent], distinct):
            fix = (
                f"The bag {show(pairs[0][0])} and the key {show(pairs[0][1])} differ only in how "
                "they are written. Give both the same type and spelling, as by reading them "
                "with dtype=str and calling .str.strip()."
            )
        elif getattr(keys, "nlevels", 1) > 1 and not isinstance(grouping.ids[0], tuple):
            fix = "If its last level holds the classes, call .unstack(fill_value=0)."
        elif hasattr(keys, "nlevels") and len(table) == grouping.n_bags:
            fix += " If the entries are in the order of the sorted ids, call .to_numpy()."
        raise ValueError(
            f"{name} has no entry for {grouping.name_first(absent)[1]}. Its {len(distinct)} keys "
            f"are {show_some(distinct)}. {fix}"
        )
    return _collapse(table, bag_of_key[codes], grouping, name, "Give each bag one entry.")


def _by_row(table: np.ndarray, grouping: Grouping, name: str) -> np.ndarray:
    index = grouping.index
    if grouping.multiplicity is not None:
        index = np.where(grouping.multiplicity > 0, index, -1)
    fix = (
        "With one entry a row, every row must repeat its bag's value. Check that the rows are in "
        "the order of the ids, or pass a dict {bag id: value}."
    )
    return _collapse(table, index, grouping, name, fix)


def _collapse(
    table: np.ndarray, index: np.ndarray, grouping: Grouping, name: str, fix: str
) -> np.ndarray:
    """Take each bag's value from the entries that `index` assigns to it, which must agree."""
    if index.min() < 0:
        table, index = table[index >= 0], index[index >= 0]
    result = np.full((grouping.n_bags, table.shape[1]), np.nan)
    result[index] = table
    for given, taken in zip(table.T, result.T, strict=True):
        rows = np.flatnonzero(given != taken[index])
        rows = rows[~np.isclose(given[rows], taken[index[rows]], 1e-6, 1e-12, equal_nan=True)]
        if len(rows):
            bag = index[rows[0]]
            pair = given[rows[0]], taken[bag]
            problem = "is missing in part of" if np.isnan(pair).any() else "is not constant within"
            raise ValueError(
                f"{name} {problem} bag {show(grouping.ids[bag])}, which has both {pair[0]:g} and "
                f"{pair[1]:g}. {fix}"
            )
    return result


def _by_position(table: np.ndarray, grouping: Grouping, name: str) -> np.ndarray:
    if len(table) == grouping.n_rows:
        by_row = _by_row(table, grouping, name)
        if len(table) == grouping.n_bags and grouping.is_sorted:
            counted = grouping.sizes > 0
            if not np.array_equal(by_row[counted], table[counted], equal_nan=True):
                raise ValueError(
                    f"{name} is ambiguous: there are {len(table)} rows and as many bags, so it "
                    f"could be in the order of the rows or of the sorted ids. {_USE_KEYS}"
                )
        return by_row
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
    return table


def _check_level_order(table: np.ndarray, grouping: Grouping, name: str) -> None:
    """Data frames sort and group a categorical by its levels, and NumPy by its values."""
    dtype = getattr(grouping.column, "dtype", None)
    levels: Any = getattr(dtype, "categories", None)
    if not hasattr(levels, "__array__"):
        return
    levels = narrow(np.asarray(levels))
    order = np.argsort(locate(grouping.ids, levels))
    if np.array_equal(table[order], table, equal_nan=True):
        return
    problem = (
        f"{name} has one entry a bag, but the levels of the categorical bag ids, "
        f"{show_some(levels)}, are not in the order of their values, {show_some(grouping.ids)}"
    )
    if getattr(dtype, "ordered", True):
        raise ValueError(f"{problem}, so it is ambiguous. {_USE_KEYS}")
    warn(f"{problem}. It was read in the order of the values. {_USE_KEYS}", BagWarning)
