"""Supervision for a Dask X, in every form that `fit` and `score` take.

Workers describe each block's bags, and the client reads that with the in-memory readers.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._dask import blocks, is_dask
from sklearn_llp._dask.blocks import IdTotals, Prepare
from sklearn_llp._dask.crossed import (
    OTHER_ROWS,
    lazy_cells,
    with_lazy_reports,
    with_reports_in_memory,
)
from sklearn_llp._dask.data import DaskData, send
from sklearn_llp._dask.partitions import in_whole_rows, lengths, meta, side_by_side, task
from sklearn_llp._dask.shuffle import join_ids, shuffle
from sklearn_llp._dask.store import Store
from sklearn_llp._objectives import link
from sklearn_llp._targets.lazy import LazyTargets
from sklearn_llp._targets.report import row_weights
from sklearn_llp._targets.supervision import (
    are_normalised,
    check_arguments,
    number_classes,
    read_supervision,
    refuse_extras,
)
from sklearn_llp._training.data import Data
from sklearn_llp._validation.alignment import align
from sklearn_llp._validation.classes import name_proportions
from sklearn_llp._validation.columns import factorize, locate, show
from sklearn_llp._validation.ids import Grouping, id_names
from sklearn_llp._validation.labels import read_labels


def read_rows(
    X: Any, *supervision: Any, prepare: Prepare, classes: Any = None, stated: Any = None
) -> tuple[Data, Array]:
    """Give blocks of prepared rows, and the classes. To score, pass the known classes."""
    y, proportions, bag_ids, sample_weight = supervision
    given = y if bag_ids is None else bag_ids
    check_arguments(y, proportions, bag_ids)
    known = {"classes": classes, "stated": stated, "purpose": _purpose(classes)}
    if isinstance(given, LazyTargets):
        refuse_extras(given, proportions, sample_weight)
        cells, found, n_rows = lazy_cells(given, classes, stated)
        if cells.observed.gives_totals:
            raise ValueError("These targets hold totals or means. Use BagLikelihoodRegressor.")
        return with_lazy_targets(X, given, cells, n_rows, prepare, link.Logit), found
    if not is_dask(given):
        return _from_memory(X, supervision, prepare, known)
    if proportions is None:
        return _from_labels(X, y, sample_weight, prepare, classes)
    ids = in_whole_rows(given, "bag_ids")
    return _from_ids(X, ids, proportions, sample_weight, prepare, known)


class _Blocks(NamedTuple):
    """The blocks that have rows of positive weight, kept, and the totals of all that have rows."""

    store: Store
    features: list[Delayed]
    members: list[Delayed]
    totals: IdTotals
    #: For each kept block, where its ids of positive size are in the totals.
    places: list[Array]
    n_entries: int
    are_raw: bool

    def with_bags(self, bags: Bags, numbers: Array, are_labels: bool) -> DaskData:
        """Hand out the facts of a table, given the number in it of each id in the totals."""

        def without_rows(places: Array) -> Bags:
            table = bags.part(slice(0), numbers[places], np.zeros(0, np.intp)).bags
            return replace(table, are_labels=are_labels)

        own_bags = list(map(without_rows, self.places))
        tables = send(self.store, blocks.table_of_bags, self.members, own_bags)
        whole = without_rows(np.concatenate(self.places))
        summary = replace(whole, index=np.arange(whole.n_bags), multiplicity=whole.sizes)
        n_bags, ranks = list(map(len, self.places)), numbers[np.concatenate(self.places)]
        data = DaskData(self.store, self.features, tables, summary, n_bags, ranks, self.n_entries)
        return replace(data, has_raw_blocks=self.are_raw)

    def with_labels(self, numbers: Array, n_classes: int) -> DaskData:
        """Make bags of one, given the class number of each label in the totals."""
        numberings = [(numbers[places], n_classes) for places in self.places]
        tables = send(self.store, blocks.table_of_labels, self.members, numberings)
        counted = np.concatenate(self.places)
        weights = np.bincount(numbers[counted], self.totals.sizes[counted], n_classes)
        summary = Bags.from_labels(np.arange(n_classes), n_classes, weights)
        n_bags = [self.totals.n_counted[places].sum() for places in self.places]
        data = DaskData(self.store, self.features, tables, summary, n_bags, merged=True)
        return replace(data, has_raw_blocks=self.are_raw)


def _keep(store: Store, parts: list[Delayed]) -> _Blocks:
    """Make the only pass over the input."""
    pieces = (itemgetter(0), itemgetter(1), blocks.describe)
    kept = store.keep([task(piece, part) for part in parts for piece in pieces])
    # Copies, since each array that is mapped from the store holds a file open.
    described = dask.compute(*(task(copy.deepcopy, each) for each in kept[2::3]))
    found = [(at, totals) for at, (totals, _, _) in enumerate(described) if totals]
    if not found:
        raise ValueError("Found a Dask X with 0 rows, while a minimum of 1 is required.")
    ids, *others = zip(*(totals for _, totals in found), strict=True)
    joined = (None if field[0] is None else np.concatenate(field) for field in others)
    whole = IdTotals(join_ids(list(ids)), *joined)
    _, n_entries, are_raw = zip(*described, strict=True)
    result, start = _Blocks(store, [], [], whole, [], sum(n_entries), any(are_raw)), 0
    for at, totals in found:
        if totals.sizes.any():
            result.features.append(kept[3 * at])
            result.members.append(kept[3 * at + 1])
            result.places.append(start + np.flatnonzero(totals.sizes))
        start += len(totals.ids)
    if not result.places:
        raise ValueError("Every weight in sample_weight is zero. At least one must be positive.")
    return result


def _labelled(X: Any, y: Any, weights: Any, prepare: Prepare) -> _Blocks:
    parts = side_by_side(X, {"y": y, "sample_weight": weights})
    read = partial(blocks.block_of_labels, prepare)
    return _keep(Store(), [task(read, part, number) for number, part in enumerate(parts)])


def _shuffled(X: Any, ids: Any, by_row: Any, weights: Any, prepare: Prepare) -> _Blocks:
    parts = side_by_side(X, {"bag_ids": ids, "proportions": by_row, "sample_weight": weights})
    store = Store()
    groups = shuffle(parts, partial(blocks.read_group, prepare), store.folder)
    return _keep(store, [task(blocks.block_of_bags, group) for group in groups])


def _purpose(classes: Array | None) -> Literal["fit", "score"]:
    return "fit" if classes is None else "score"


def _from_memory(
    X: Any, supervision: tuple[Any, ...], prepare: Prepare, known: dict[str, Any]
) -> tuple[Data, Array]:
    """Read supervision that is on the client already, such as bag targets."""
    n_rows = sum(lengths(X)[0])
    given = (each.compute() if is_dask(each) else each for each in supervision)
    bags, found, rows = read_supervision(*given, n_rows=n_rows, needs_counts=None, **known)
    if bags.reports is not None:
        return with_reports_in_memory(X, bags, rows, n_rows, prepare, link.Logit), found
    return in_blocks(X, bags, rows, n_rows, prepare), found


def with_lazy_targets(
    X: Any, targets: LazyTargets, cells: Bags, n_rows: Array, prepare: Prepare, family: Any
) -> Data:
    """Join rows to lazy targets, given what `lazy_cells` made of them."""
    if len(targets.reports) > 1:
        return with_lazy_reports(X, targets, cells, n_rows, prepare, family)
    shuffled = _shuffled(X, targets.reports[0].ids, None, targets.weights, prepare)
    numbers, sizes = locate(shuffled.totals.ids, np.asarray(cells.ids)), shuffled.totals.sizes
    found = np.bincount(numbers + 1, sizes, cells.n_bags + 1)
    if not np.allclose(found, np.append(0, cells.sizes)):
        raise ValueError(OTHER_ROWS)
    return shuffled.with_bags(replace(cells, reports=None), numbers, are_labels=False)


def in_blocks(X: Any, bags: Bags, rows: Array | None, n_rows: int, prepare: Prepare) -> DaskData:
    """Join rows to bags that were read on the client, given the positions of the rows kept."""
    # Rows that were left out get a weight of zero.
    kept = slice(None) if rows is None else rows
    numbers, weights = np.zeros(n_rows, np.intp), np.zeros(n_rows)
    if bags.are_labels and bags.observed.gives_counts:
        numbers[kept], weights[kept] = bags.observed.counts.argmax(axis=1), bags.bag_copies
        labelled = _labelled(X, numbers, weights, prepare)
        return labelled.with_labels(labelled.totals.ids, bags.n_classes)
    numbers[kept], weights[kept] = bags.index, bags.multiplicities
    if bags.are_labels:  # each row is a whole bag where it lies, so none need move
        whole = _labelled(X, numbers, weights, prepare)
    else:
        whole = _shuffled(X, numbers, None, weights, prepare)
    return whole.with_bags(bags, whole.totals.ids, bags.are_labels)


def _from_labels(
    X: Any, y: Any, sample_weight: Any, prepare: Prepare, classes: Array | None
) -> tuple[DaskData, Array]:
    labelled = _labelled(X, y, sample_weight, prepare)
    if classes is None and are_normalised(
        labelled.totals.sizes.sum(), labelled.totals.n_counted.sum()
    ):
        raise ValueError(
            "sample_weight sums to 1 or less, but a weight is the number of rows that a row stands "
            "for. Divide the weights by their mean."
        )
    values, codes = read_labels(labelled.totals.ids)
    rows_in_class = np.bincount(codes, labelled.totals.n_counted).astype(np.intp)
    numbers, classes = number_classes(values, rows_in_class, classes, _purpose(classes))
    return labelled.with_labels(numbers[codes], len(classes)), classes


def _from_ids(
    X: Any, ids: Any, proportions: Any, sample_weight: Any, prepare: Prepare, known: dict[str, Any]
) -> tuple[DaskData, Array]:
    by_id = group_by_id(X, ids, proportions, sample_weight, prepare, "proportions")
    # A bag reads as one row that stands for as many as its size.
    given, n_bags = (by_id.ids, by_id.values, None, by_id.sizes), len(by_id.sizes)
    merged = {"rows_in_bag": by_id.n_rows, "row_weights": row_weights(by_id.squares, by_id.sizes)}
    bags, found, _ = read_supervision(*given, n_rows=n_bags, merged=merged, **known)
    are_labels = bags.are_labels and by_id.n_rows.max() == 1
    return by_id.blocks.with_bags(bags, by_id.numbers, are_labels), found


class _ById(NamedTuple):
    """Blocks of whole bags, and the distinct ids, with an entry for each in the next four."""

    blocks: _Blocks
    ids: Array
    values: Any
    sizes: Array
    squares: Array
    n_rows: Array
    #: The number, among the bags of positive size, of each id in the blocks' totals.
    numbers: Array


def group_by_id(
    X: Any, ids: Any, proportions: Any, sample_weight: Any, prepare: Prepare, name: str
) -> _ById:
    """Bring each bag's rows together, and line up its values, which the user calls `name`."""
    by_row = _if_by_row(proportions, ids)
    shuffled = _shuffled(X, ids, by_row, sample_weight, prepare)
    totals = shuffled.totals
    distinct, codes, is_sorted = factorize(totals.ids, "bag_ids")
    if len(distinct) < len(codes):
        raise ValueError(
            f"The partitions of bag_ids store the id {show(distinct[np.bincount(codes).argmax()])} "
            "as different types. Give the column one type, as with bag_ids.astype(str)."
        )
    order, n_rows = np.argsort(codes), int(totals.n_rows.sum())
    sizes = totals.sizes[order]
    if by_row is None or n_rows == len(distinct):
        # Where each row is a bag, only the in-memory reader can tell what an array's order means.
        proportions = proportions.compute() if is_dask(proportions) else proportions
        grouping = _grouping(ids, proportions, distinct, is_sorted, sizes, n_rows)
        by_bag = _with_names(*align(proportions, grouping, name))
    else:
        assert totals.proportions is not None
        by_bag = totals.proportions[order]
        if isinstance(by_row, dd.DataFrame):
            by_bag = pd.DataFrame(by_bag, columns=by_row.columns)
        elif isinstance(by_row, dd.Series) and by_bag.shape[1] == 1:
            by_bag = pd.Series(by_bag[:, 0], name=by_row.name)

    numbers = (np.cumsum(sizes > 0) - 1)[codes]
    squares, n_counted = totals.squares[order], totals.n_counted[order]
    return _ById(shuffled, distinct, by_bag, sizes, squares, n_counted, numbers)


def _if_by_row(proportions: Any, ids: Any) -> Any:
    """Give Dask proportions that have an entry for each row, or None for any other form."""
    if not is_dask(proportions):
        return None
    proportions, names = in_whole_rows(proportions, "proportions"), id_names(meta(ids))
    levels = id_names(getattr(meta(proportions), "index", None))
    if None not in names and set(names) == set(levels) and not isinstance(ids, dd.Index):
        return None  # keyed by id, as a groupby leaves it
    own, wanted = lengths(proportions, ids)
    if sum(own) != sum(wanted):
        return None
    if isinstance(proportions, dd.DataFrame) and set(names) <= set(proportions.columns):
        return proportions.drop(columns=names)
    return proportions


def _with_names(
    table: Array, names: Array | None, names_are_classes: bool, are_booleans: bool
) -> Any:
    """Pack what `align` found, so that it reads the same again."""
    table = table.astype(bool) if are_booleans else table
    if names is None or names_are_classes:
        return name_proportions(table, names)
    return pd.DataFrame(table, columns=names)


def _grouping(
    ids: Any, proportions: Any, distinct: Array, is_sorted: bool, sizes: Array, n_rows: int
) -> Grouping:
    """Describe the bags to `align`. It asks for a row's bag only if it has values for each row."""
    keyed = isinstance(proportions, Mapping)
    if not keyed and hasattr(proportions, "__len__") and len(proportions) == n_rows:
        column = ids.compute()
        return Grouping(column, distinct, is_sorted, _places(column, distinct), None, sizes)
    if not keyed and isinstance(ids, dd.Series) and isinstance(ids.dtype, pd.CategoricalDtype):
        ids = ids.cat.as_known()  # their order may make that of the proportions ambiguous
    return Grouping(meta(ids), distinct, is_sorted, np.broadcast_to(0, n_rows), None, sizes)


def _places(column: Any, distinct: Array) -> Array:
    values, codes, _ = factorize(column, "bag_ids")
    return locate(values, distinct)[codes]
