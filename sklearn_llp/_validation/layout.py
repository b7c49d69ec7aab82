"""Which of its three forms a report has. One that could be read in two ways is refused.

It is keyed by bag id, or has an entry for each row, or is a plain array with an entry for each bag
in the order of the sorted ids.
"""

from typing import Any, Literal

import numpy as np

from sklearn_llp._validation import frames
from sklearn_llp._validation.columns import factorize, locate, show_some
from sklearn_llp._validation.frames import as_objects, index_of, is_default
from sklearn_llp._validation.ids import Grouping, id_names
from sklearn_llp._validation.labels import USE_SEARCHES
from sklearn_llp._validation.spelling import meaning

_USE_KEYS = (
    "Key it by bag id: pass a dict, or its table with the ids as a named index, as in "
    "table.set_index('bag')['share'] or series.rename_axis('bag')."
)


def _ambiguous(name: str, reason: str) -> ValueError:
    return ValueError(f"{name} is ambiguous: {reason}. {_USE_KEYS}")


def key_columns(
    columns: dict[Any, Any], index: Any, grouping: Grouping, name: str
) -> dict[Any, Any]:
    """Pick the columns that are named as the bag ids are, or else the one that holds them."""
    names = id_names(grouping.column)
    if len(names) > 1 and all(isinstance(each, str) for each in names):
        return _named_keys(columns, index, names, name)
    if isinstance(names[0], str) and names[0] in columns and len(columns) > 1:
        return {names[0]: columns[names[0]]}
    if len(columns) < 2 or (getattr(index, "name", None) and _holds_ids(index, grouping)):
        return {}
    found = {header: each for header, each in columns.items() if _holds_ids(each, grouping)}
    if len(found) > 1 or (found and _could_all_be_classes(columns, grouping)):
        raise _ambiguous(name, f"the columns {list(found)} could hold the bag ids, or values")
    return found


def _named_keys(columns: dict[Any, Any], index: Any, names: list[str], name: str) -> dict[Any, Any]:
    """Find ids of several columns among a report's columns and index levels."""
    levels = [] if index is None else index.names
    fields = columns
    if len(levels) <= len(names):  # a further level would tell entries of one bag apart
        fields = {each: index.get_level_values(each) for each in levels if each in names} | columns
    headers = as_objects(fields)
    places = locate(names, headers, by=meaning)
    if places.min() >= 0:
        return {header: fields[header] for header in headers[places]}
    in_place = {level for level, each in zip(levels, names, strict=False) if level == each}
    if set(headers[places[places >= 0]]) - in_place:
        raise ValueError(
            f"The bag ids are the columns {names}, but {name} has no column or index level named "
            f"{names[places.argmin()]!r}. Give both the same names."
        )
    return {}


def _holds_ids(column: Any, grouping: Grouping) -> bool:
    """Tell whether a column has every bag's id or, if it leaves bags out, only ids and each once.

    Ids in another spelling count, so that the error can point them out.
    """
    keys, codes, _ = factorize(column, "A report's column")
    if keys.dtype.kind not in "biuf":  # names and dates match no id by chance, so one is enough
        return bool((locate(keys, grouping.ids, by=meaning) >= 0).any())
    if len(keys) < grouping.n_bags:
        is_distinct = 0 < len(keys) == np.count_nonzero(codes >= 0)
        return is_distinct and locate(keys, grouping.ids, by=meaning).min() >= 0
    return locate(grouping.ids, keys, by=meaning).min() >= 0


def _could_all_be_classes(columns: dict[Any, Any], grouping: Grouping) -> bool:
    """Tell whether the columns add up to one, as shares do, or to the sizes, as counts do."""
    arrays = list(map(np.asarray, columns.values()))
    if any(each.dtype.kind not in "iuf" or len(each) != grouping.n_bags for each in arrays):
        return False
    return np.allclose(sum(arrays), 1) or np.allclose(sum(arrays), grouping.sizes)


def match_entries(
    table: np.ndarray, index: Any, headers: list[Any], grouping: Grouping, name: str
) -> Literal["by key", "by row", "by bag"]:
    """Decide how to match entries that have no column of ids."""
    # Headers show that the entries were cut from a table, whose order may be any.
    is_cut = bool(headers) and isinstance(headers[0], str)
    sizes = f"{len(table)} entries, but there are {grouping.n_bags} bags and {grouping.n_rows} rows"
    if index is not None and _is_keyed_by(index, grouping):
        if _may_be_row_numbers(index, is_cut, grouping):
            raise _ambiguous(name, f"it has {sizes}. Its index may be row numbers or bag ids")
        return "by key"
    if len(table) == grouping.n_rows:
        own_rows = index if index is not None and (is_cut or not is_default(index)) else None
        if not np.array_equal(_in_other_order(table, own_rows, grouping), table, equal_nan=True):
            raise _ambiguous(name, "it could be for the same rows, or bags, in another order")
        return "by row"
    if len(table) != grouping.n_bags:
        raise ValueError(
            f"{name} has {sizes}. {_USE_KEYS} If a search or a split took some of the rows, pass "
            f"y = bag_targets(bag_ids, proportions), with cv=BagKFold(). {USE_SEARCHES}"
        )
    # Headers also name classes, and then the rows' numbers may be their ids.
    are_numbered = len(headers) > 1 and grouping.ids.tolist() == list(range(len(table)))
    if is_cut and len(table) > 1 and not are_numbered:
        raise _ambiguous(name, f"it has {show_some(headers)} without its bag ids, in any order")
    if not _have_one_order(grouping):
        problem = "cannot be sorted, or have levels that are not in the order of their values"
        raise _ambiguous(name, f"it has no keys, and the ids {show_some(grouping.ids)} {problem}")
    return "by bag"


def _is_keyed_by(index: Any, grouping: Grouping) -> bool:
    """Tell whether a pandas index is meant as bag ids. Row numbers often include them all."""
    if index.name is not None and [index.name] == id_names(grouping.column):
        return True
    if len(index) != grouping.n_rows:
        return not (is_default(index) and len(index) == grouping.n_bags)
    has_rows = is_default(index) or index.equals(index_of(grouping.column))
    numbers_rows = index.dtype.kind in "iu" and index.is_unique and len(index) > grouping.n_bags
    return not has_rows and not numbers_rows and _holds_ids(index, grouping)


def _may_be_row_numbers(index: Any, is_cut: bool, grouping: Grouping) -> bool:
    """Tell whether an unnamed index of small integers may be left over from another table."""
    is_numbers = index.name is None and index.dtype.kind in "iu" and index.is_unique
    if not (is_numbers and 0 <= index.min() <= index.max() < 2 * max(len(index), grouping.n_bags)):
        return False
    is_as_grouped = index.min() > 0 or (index.is_monotonic_increasing and not is_default(index))
    left_ids_behind = is_cut and not (is_as_grouped and np.isin(grouping.ids, index).all())
    is_off_by_one = index.min() == 0 and grouping.ids.tolist() == [*range(1, grouping.n_bags + 1)]
    return left_ids_behind or is_off_by_one or 2 * len(index) > grouping.n_rows + grouping.n_bags


def _in_other_order(table: np.ndarray, index: Any, grouping: Grouping) -> np.ndarray:
    """Give an entry for each row as its index, or the sorted ids, would have it, if they can."""
    rows, bags = index_of(grouping.column), grouping.index
    if index is not None and rows is not None:
        if index.equals(rows):
            return table
        if index.is_unique and (places := index.get_indexer(rows)).min() >= 0:
            by_bag = np.empty((grouping.n_bags + 1, table.shape[1]))
            by_bag[bags] = table[places]
            if np.array_equal(by_bag[bags], table[places], equal_nan=True):
                return table[places]
    if grouping.n_rows == grouping.n_bags and grouping.is_sorted:
        return np.where(grouping.sizes[bags, None] > 0, table[bags], table)
    return table


def _have_one_order(grouping: Grouping) -> bool:
    """Tell whether the ids can be sorted, and alike by a data frame, which goes by their levels."""
    columns = frames.columns_of(grouping.column) or [(None, grouping.column)]
    for field, (_, column) in enumerate(columns):
        if levels := frames.declared_order(column):
            values = grouping.ids if len(columns) == 1 else [each[field] for each in grouping.ids]
            if (np.diff(locate(factorize(values, "bag_ids").values, levels)) < 0).any():
                return False
    return grouping.is_sorted
