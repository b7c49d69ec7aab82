"""Lining up values with bags, whether they come per bag, per row or keyed by id."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._validation import layout
from sklearn_llp._validation.classes import NamedProportions, is_keyed
from sklearn_llp._validation.columns import (
    as_numbers,
    comes_from,
    factorize,
    locate,
    look_alikes,
    narrow,
    show,
    show_some,
)
from sklearn_llp._validation.frames import as_objects, columns_of, index_of
from sklearn_llp._validation.ids import Grouping


class Aligned(NamedTuple):
    """A (B, width) table in the order of the bags, and its columns' names if it has any.

    A single column's name is usually a mere heading, unless `names_are_classes`.
    """

    table: np.ndarray
    names: np.ndarray | None
    names_are_classes: bool = False


def align(values: Any, grouping: Grouping, name: str) -> Aligned:
    """Find each bag's finite values. Bags of size zero need none, and get zeros."""
    if comes_from(values, "dask"):
        values = values.compute()
    if (columns := columns_of(values)) is not None:
        table, names, names_are_classes = _from_frame(values, columns, grouping, name)
    elif isinstance(values, Mapping):
        table, names, names_are_classes = _from_entries(list(values.values()), name)
        table = _by_key(table, list(values), grouping, name)
    else:
        table, names, names_are_classes = _from_entries(values, name)
        header = getattr(values, "name", None) if names is None else None
        table = _without_id_column(table, index_of(values), header, grouping, name)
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


def _from_entries(values: Any, name: str) -> Aligned:
    """Read entries in their own order. Dicts or Series name classes by their keys."""
    holds_objects = (
        isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object"
    )
    if holds_objects and getattr(values, "shape", None) != () and all(map(is_keyed, values)):
        entries = list(map(dict, values))
        classes = dict.fromkeys(chain.from_iterable(entries))
        table = _as_table([[entry.get(each, 0.0) for each in classes] for entry in entries], name)
        return Aligned(table, narrow(as_objects(classes)), True)
    names = values.classes if isinstance(values, NamedProportions) else None
    return Aligned(_as_table(values, name), names, names is not None)


def _from_frame(frame: Any, pairs: list[tuple[Any, Any]], grouping: Grouping, name: str) -> Aligned:
    columns = dict(pairs)
    if len(columns) < len(pairs):
        headers = show_some([header for header, _ in pairs])
        raise ValueError(f"{name} repeats a column name: {headers}. Name each class once.")
    keys = [columns.pop(header) for header in layout.id_column(columns, grouping, name)]
    parts = [_as_table(each, f"Column {header!r} of {name}") for header, each in columns.items()]
    table = _as_table(np.hstack(parts) if parts else [], name)
    if keys:
        table = _by_key(table, keys[0], grouping, name)
    else:
        header = next(iter(columns)) if table.shape[1] == 1 else None
        table = _without_id_column(table, index_of(frame), header, grouping, name)
    return Aligned(table, *layout.class_names(frame, list(columns), table, grouping, name))


def _without_id_column(
    table: np.ndarray, index: Any, header: Any, grouping: Grouping, name: str
) -> np.ndarray:
    matching = layout.match_entries(table, index, header, grouping, name)
    if matching == "by key":
        return _by_key(table, index, grouping, name)
    return _by_row(table, grouping, name) if matching == "by row" else table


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
