"""Lining up values with bags, whether they come per bag, per row or keyed by id."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._validation import layout
from sklearn_llp._validation.classes import NamedProportions, is_keyed
from sklearn_llp._validation.columns import (
    as_numbers,
    comes_from,
    factorize_together,
    locate,
    look_alikes,
    narrow,
    show,
    show_some,
)
from sklearn_llp._validation.frames import as_objects, columns_of, index_of
from sklearn_llp._validation.ids import Grouping

_NO_HEADER = re.compile(r"\s*|Unnamed: \d+")
_WITHHELD = (
    "If its count was withheld, bound it with bag_targets(..., min_counts=, max_counts=), as in "
    "max_counts=4 for 'under 5'. Leaving out the bags with small counts would bias the fit."
)


class Aligned(NamedTuple):
    """A (B, width) table in the order of the bags, and its columns' names if it has any.

    A single column's name is usually a mere heading, unless `names_are_classes`.
    """

    table: np.ndarray
    names: np.ndarray | None
    names_are_classes: bool = False
    #: The NumPy kind of a single column of zeros and ones, which tells flags from shares.
    kind: str = "f"


def align(
    values: Any,
    grouping: Grouping,
    name: str,
    *,
    allow_missing: bool = False,
    allow_infinite: bool = False,
) -> Aligned:
    """Find each bag's values. Bags of size zero need none, and get zeros.

    With `allow_missing`, an empty cell or a bag with no entry gives NaN. Keys that match no bag at
    all, or that are ids in another spelling, are still refused.
    """
    if comes_from(values, "dask"):
        values = values.compute()
    keys, table, headers, classes = _take_apart(values, grouping, name)
    index = index_of(values)
    matching = "by key" if keys else layout.match_entries(table, index, headers, grouping, name)
    if matching == "by key":
        table = _by_key(table, keys or [index], grouping, name, allow_missing)
    elif matching == "by row":
        table = _by_row(table, grouping, name)
    table = np.where(grouping.sizes[:, None] > 0, table, 0.0)
    if (missing := _is_refused(table, allow_missing, allow_infinite)).any():
        fix = (
            f"with 0 for a class that is absent. {_if_withheld(name)}"
            if name in ("proportions", "counts")
            else "or leave the bag's rows out."
        )
        raise ValueError(
            f"{name} is missing (NaN) or infinite for {grouping.name_first(missing)[1]}. Give it "
            f"a value, {fix}"
        )
    if classes is not None:
        return Aligned(table, classes, True)
    names, are_classes = layout.class_names(values, headers, table, grouping, name)
    is_binary = table.shape[1] == 1 and np.isin(table, (0, 1)).all()
    return Aligned(table, names, are_classes, _kind(values, headers) if is_binary else "f")


def number_for_each_bag(
    values: Any,
    grouping: Grouping,
    name: str,
    *,
    allow_missing: bool = False,
    allow_infinite: bool = False,
) -> np.ndarray:
    """Read one number for all bags, or one for each, in any of the forms of proportions."""
    allowed = {"allow_missing": allow_missing, "allow_infinite": allow_infinite}
    if np.isscalar(values) or getattr(values, "ndim", None) == 0 or values is None:
        table = np.full((grouping.n_bags, 1), as_numbers(values, name))
    else:
        table = align(values, grouping, name, **allowed).table
    if table.shape[1] != 1 or _is_refused(table, **allowed).any():
        raise ValueError(f"{name} must be one finite number, or one for each bag.")
    return table[:, 0]


def _is_refused(table: np.ndarray, allow_missing: bool, allow_infinite: bool) -> np.ndarray:
    is_missing, is_infinite = np.isnan(table).any(axis=1), np.isinf(table).any(axis=1)
    return (is_missing & (not allow_missing)) | (is_infinite & (not allow_infinite))


def _kind(values: Any, headers: list[Any]) -> str:
    if columns := columns_of(values):
        values = dict(columns)[headers[0]]
    entries = list(values.values()) if isinstance(values, Mapping) else values
    return narrow(np.asarray(entries).ravel()).dtype.kind


def _take_apart(
    values: Any, grouping: Grouping, name: str
) -> tuple[list[Any], np.ndarray, list[Any], np.ndarray | None]:
    """Give the columns of keys, the numbers, their headers, and any classes that entries name."""
    if isinstance(values, Mapping):
        table, classes = _from_entries(list(values.values()), name)
        return [list(values)], table, [], classes
    pairs = columns_of(values)
    columns = dict(pairs or [])
    if len(columns) < len(pairs or []):
        shown = show_some([header for header, _ in pairs or []])
        raise ValueError(f"{name} repeats a column name: {shown}. Name each class once.")
    keys = layout.key_columns(columns, index_of(values), grouping, name)
    if pairs is None:
        table, classes = _from_entries(values, name)
        header = getattr(values, "name", None)
        headers = [header] if isinstance(header, str) and header and classes is None else []
        return list(keys.values()), table, headers, classes
    headers = [each for each in columns if each not in keys]
    try:
        parts = {each: _as_table(columns[each], f"Column {each!r} of {name}") for each in headers}
    except ValueError as error:
        raise ValueError(
            f"{error} The table has the columns {show_some(list(columns), limit=10)}, and should "
            "have only the bag ids, under their own names, and numbers. If it comes from a file, "
            "check the separator, the header row and how numbers are written."
        ) from None
    empty = [each for each in headers if np.isnan(parts[each]).all()]
    # A separator at the end of each line of a file gives an empty column with no name.
    headers = [each for each in headers if not (each in empty and _NO_HEADER.fullmatch(str(each)))]
    if not headers or (len(headers) > 1 and set(empty) & set(headers)):
        problem = f"an empty column, {empty[0]!r}" if headers else "no column of values"
        raise ValueError(
            f"{name} has {problem}. Beside the ids it needs one column of numbers, or one for each "
            "class, and no others."
        )
    return list(keys.values()), np.hstack([parts[each] for each in headers]), headers, None


def _if_withheld(name: str) -> str:
    return _WITHHELD if name in ("counts", "proportions") else ""


def _as_table(values: Any, name: str) -> np.ndarray:
    table = as_numbers(values, name)
    if table.ndim not in (1, 2) or table.size == 0:
        raise ValueError(
            f"{name} must have an entry for each bag or each row, which is one number or one for "
            f"each class, but {f'its shape is {table.shape}' if table.size else 'it is empty'}."
        )
    return table.reshape(len(table), -1)


def _from_entries(values: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Read entries in their own order. Dicts or Series name classes by their keys."""
    holds_objects = (
        isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object"
    )
    if holds_objects and getattr(values, "shape", None) != () and all(map(is_keyed, values)):
        entries = list(map(dict, values))
        classes = dict.fromkeys(chain.from_iterable(entries))
        table = _as_table([[entry.get(each, 0.0) for each in classes] for entry in entries], name)
        return table, narrow(as_objects(classes))
    return _as_table(values, name), values.classes if isinstance(values, NamedProportions) else None


def _by_key(
    table: np.ndarray, keys: list[Any], grouping: Grouping, name: str, allow_missing: bool
) -> np.ndarray:
    distinct, codes, _ = factorize_together(keys, f"The keys of {name}")
    if not len(distinct):
        raise ValueError(f"The bag ids in {name} are all missing. Give each entry its bag's id.")
    if _has_zone(distinct[0]) != _has_zone(grouping.ids[0]):
        raise ValueError(
            f"Only one of the bag id {show(grouping.ids[0])} and the key {show(distinct[0])} of "
            f"{name} has a time zone, so the other could be in local time or in UTC. Give both a "
            "time zone, as with .dt.tz_localize('UTC')."
        )
    bag_of_key = locate(distinct, grouping.ids)
    absent = grouping.sizes > 0
    absent[bag_of_key[bag_of_key >= 0]] = False
    pairs = look_alikes(grouping.ids[absent], distinct[bag_of_key < 0]) if absent.any() else []
    if absent.any() and (pairs or not allow_missing or (bag_of_key < 0).all()):
        spare = distinct[bag_of_key < 0]
        fix = f"Add each missing bag, with its id written as in bag_ids. {_if_withheld(name)}"
        if pairs:
            fix = (
                f"The bag {show(pairs[0][0])} and the key {show(pairs[0][1])} differ only in how "
                "they are written. Give both the same type and spelling, as by reading them "
                "with dtype=str and calling .str.strip()."
            )
        elif getattr(keys[0], "nlevels", 1) > 1 and not isinstance(grouping.ids[0], tuple):
            fix = "If its last level holds the classes, call .unstack(fill_value=0)."
        elif hasattr(keys[0], "nlevels") and len(table) == grouping.n_bags:
            fix += " If the entries are in the order of the sorted ids, call .to_numpy()."
        unused = f" Its keys {show_some(spare)} match no bag." if len(spare) else ""
        raise ValueError(f"{name} has no entry for {grouping.name_first(absent)[1]}.{unused} {fix}")
    bags = np.append(bag_of_key, -1)[codes]
    return _collapse(table, bags, grouping, name, "Give each bag one entry.")


def _has_zone(value: Any) -> bool:
    fields = value if isinstance(value, tuple) else [value]
    return any(getattr(field, "tzinfo", None) for field in fields)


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
