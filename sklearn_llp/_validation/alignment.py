"""Lining up values with bags, whether they come per bag, per row or keyed by id."""

import re
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np

from sklearn_llp._validation import columns, frames, layout
from sklearn_llp._validation.classes import Aligned, NamedProportions, is_keyed
from sklearn_llp._validation.columns import as_numbers, locate, narrow, show, show_some
from sklearn_llp._validation.ids import Grouping
from sklearn_llp._validation.spelling import meaning

_NO_HEADER = re.compile(r"\s*|Unnamed: \d+")
_IF_WITHHELD = dict.fromkeys(
    ("counts", "proportions"),
    "Give each bag a value, with 0 for a class that is absent. If a count was withheld, bound it "
    "with bag_targets(..., min_counts=, max_counts=), as in max_counts=4 for 'under 5'. Leaving "
    "out the bags with small counts would bias the fit.",
)


def align(
    values: Any, grouping: Grouping, name: str, *, allow_missing: bool = False, finite: bool = True
) -> Aligned:
    """Find each bag's values. Bags of size zero need none, and get zeros.

    With `allow_missing`, an empty cell or a bag with no entry gives NaN. Keys that match no bag at
    all, or that are ids in another spelling, are still refused.
    """
    values = values.compute() if columns.comes_from(values, "dask") else values
    keys, given, headers = _take_apart(values, grouping, name)
    table, index = given.table, frames.index_of(values)
    matching = "by key" if keys else layout.match_entries(table, index, headers, grouping, name)
    if matching == "by key":
        bags = _bags_of(keys or [index], grouping, name, allow_missing)
        table = _collapse(table, bags, grouping, name)
    elif matching == "by row":
        weights = 1 if grouping.multiplicity is None else grouping.multiplicity
        table = _collapse(table, np.where(weights > 0, grouping.index, -1), grouping, name)
    table = np.where(grouping.sizes[:, None] > 0, table, 0.0)
    if (wrong := (np.isnan(table) & (not allow_missing) | np.isinf(table) & finite).any(1)).any():
        raise ValueError(
            f"{name} is missing (NaN) or infinite for {grouping.name_first(wrong)[1]}. "
            + _IF_WITHHELD.get(name, "Give it a value, or leave the bag's rows out.")
        )
    return _with_headers(given._replace(table=table), headers, values, grouping, name)


def number_for_each_bag(values: Any, grouping: Grouping, name: str, **options: bool) -> np.ndarray:
    """Read one number for all bags, or one for each, as `align` does with these options."""
    if np.isscalar(values) or getattr(values, "ndim", None) == 0 or values is None:
        if np.isfinite(number := as_numbers(values, name)):
            return np.full(grouping.n_bags, number)
        values = dict.fromkeys(grouping.ids, float(number))
    table = align(values, grouping, name, **options).table
    if table.shape[1] != 1:
        raise ValueError(f"{name} must be one number, or one for each bag.")
    return table[:, 0]


def _take_apart(values: Any, grouping: Grouping, name: str) -> tuple[list[Any], Aligned, list[Any]]:
    """Give the columns of keys, the entries in their own order, and the headers of those."""
    if isinstance(values, Mapping):
        return [list(values)], _from_entries(list(values.values()), name), []
    pairs = frames.columns_of(values)
    named, shown = dict(pairs or []), show_some([header for header, _ in pairs or []], limit=10)
    if len(named) < len(pairs or []):
        raise ValueError(f"{name} repeats a column name: {shown}. Name each class once.")
    keys = layout.key_columns(named, frames.index_of(values), grouping, name)
    if pairs is None:
        entries, header = _from_entries(values, name), getattr(values, "name", None)
        has_header = isinstance(header, str) and header and entries.names is None
        return list(keys.values()), entries, [header] if has_header else []
    advice = (
        f"It has the columns {shown}, and needs only the bag ids, under their own names, and one "
        "column of numbers or one for each class. If it comes from a file, check the separator, "
        "the header row and how numbers are written."
    )
    try:
        rest = (each for each in named if each not in keys)
        parts = {each: _from_entries(named[each], f"Column {each!r} of {name}") for each in rest}
    except ValueError as error:
        raise ValueError(f"{error} {advice}") from None
    empty = [each for each in parts if np.isnan(parts[each].table).all()]
    # A separator at the end of each line of a file gives an empty column with no name.
    headers = [each for each in parts if not (each in empty and _NO_HEADER.fullmatch(str(each)))]
    if not headers or (len(headers) > 1 and set(empty) & set(headers)):
        problem = f"an empty column, {empty[0]!r}" if headers else "no column of values"
        raise ValueError(f"{name} has {problem}. {advice}")
    table = np.hstack([parts[each].table for each in headers])
    return list(keys.values()), parts[headers[0]]._replace(table=table), headers


def _from_entries(values: Any, name: str) -> Aligned:
    """Read entries in their own order. Dicts or Series name classes by their keys."""
    classes = values.classes if isinstance(values, NamedProportions) else None
    is_listed = isinstance(values, Collection) and getattr(values, "ndim", 1) > 0
    if is_listed and all(map(is_keyed, values)):
        entries = list(map(dict, values))
        named = dict.fromkeys(chain.from_iterable(entries))
        values = [[entry.get(each, 0.0) for each in named] for entry in entries]
        classes = narrow(frames.as_objects(named))
    table = as_numbers(values, name)
    if table.ndim not in (1, 2) or table.size == 0:
        raise ValueError(
            f"{name} must have an entry for each bag or each row, which is one number or one for "
            f"each class, but its shape is {table.shape}."
        )
    are_booleans = narrow(frames.as_array(values, name).ravel()).dtype == bool
    return Aligned(table.reshape(len(table), -1), classes, classes is not None, are_booleans)


def _with_headers(
    aligned: Aligned, headers: list[Any], values: Any, grouping: Grouping, name: str
) -> Aligned:
    """Name the columns by their headers. A lone one is a class in a cross-tabulation.

    One named 0 beside the ids has pandas' default name, as ``reset_index`` leaves it.
    """
    table, axis = aligned.table, getattr(values, "columns", None)
    if len(headers) != table.shape[1] or (hasattr(axis, "step") and frames.is_default(axis)):
        return aligned
    is_crosstab = frames.is_pandas(values) and values.ndim == 2 and values.columns.name is not None
    if is_crosstab or list(map(str, headers)) != ["0"]:
        names = narrow(frames.as_objects(headers))
        return aligned._replace(names=names, names_are_classes=is_crosstab)
    whole = np.minimum(grouping.sizes, 1 if name == "proportions" else np.inf)
    if name in _IF_WITHHELD and (values.shape[1:] == (1,) or np.allclose(table[:, 0], whole)):
        raise ValueError(
            f"{name} is ambiguous: its one column is named 0, which could be the class 0 or a "
            "default name. Give it another name, or add a column for each other class."
        )
    return aligned


def _bags_of(keys: list[Any], grouping: Grouping, name: str, allow_missing: bool) -> np.ndarray:
    """Give the bag that each entry is for, or -1."""
    distinct, codes, _ = columns.factorize_together(keys, f"The keys of {name}")
    bags = locate(distinct, grouping.ids)
    absent = (grouping.sizes > 0) & ~np.isin(np.arange(grouping.n_bags), bags)
    spare = distinct[bags < 0]
    twins = locate(grouping.ids[absent], spare, by=meaning)
    if absent.any() and (twins.max() >= 0 or not allow_missing or len(spare) == len(distinct)):
        fix = f"Add each missing bag. {_IF_WITHHELD.get(name, '')}"
        if twins.max() >= 0:
            fix = (
                f"The bag {show(grouping.ids[absent][twins.argmax()])} and the key "
                f"{show(spare[twins.max()])} differ only in how they are written. Give both the "
                "same type and spelling, as by .str.strip(). Give both a time zone or neither."
            )
        elif len(spare) == len(distinct):
            fix = (
                "Write its keys as the bag ids are. If a level of its index holds the classes, "
                "call .unstack(fill_value=0), and if a part of the ids heads its columns, .stack()."
            )
        unused = f" Its keys {show_some(spare)} match no bag." if len(spare) else ""
        raise ValueError(f"{name} has no entry for {grouping.name_first(absent)[1]}.{unused} {fix}")
    return np.append(bags, -1)[codes]


def _collapse(table: np.ndarray, bags: np.ndarray, grouping: Grouping, name: str) -> np.ndarray:
    """Take each bag's value from the entries that are for it, which must agree."""
    table, bags = (table, bags) if bags.min() >= 0 else (table[bags >= 0], bags[bags >= 0])
    result = np.full((grouping.n_bags, table.shape[1]), np.nan)
    result[bags] = table
    rows, places = np.nonzero(table != result[bags])
    given, taken = table[rows, places], result[bags[rows], places]
    if (is_wrong := ~np.isclose(given, taken, 1e-6, 1e-12, equal_nan=True)).any():
        pair, bag = (given[is_wrong][0], taken[is_wrong][0]), bags[rows[is_wrong][0]]
        problem = "is missing in part of" if np.isnan(pair).any() else "is not constant within"
        raise ValueError(
            f"{name} {problem} bag {show(grouping.ids[bag])}, which has both {pair[0]:g} and "
            f"{pair[1]:g}. Give each bag one entry, or repeat its value in each of its rows, in "
            "the order of the ids."
        )
    return result
