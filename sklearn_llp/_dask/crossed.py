"""Crossed reports on a Dask X. Each partition is a block as it stands, so no row moves."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._dask.blocks import Prepare, as_block, is_raw, weights_of
from sklearn_llp._dask.data import DaskData
from sklearn_llp._dask.partitions import naming_partition, side_by_side, task
from sklearn_llp._dask.store import Store
from sklearn_llp._targets.combined import as_part
from sklearn_llp._targets.crossed import table_of_cells
from sklearn_llp._targets.lazy import LazyTargets
from sklearn_llp._targets.report import join_reports
from sklearn_llp._training.crossed import CrossedData, needs_rows
from sklearn_llp._validation.columns import factorize, locate

OTHER_ROWS = (
    "The Dask ids give other bags now than when the targets were made. Make the targets again, "
    "from columns of the same Dask DataFrame as X."
)


def lazy_cells(
    targets: LazyTargets, classes: Any = None, stated: Any = None
) -> tuple[Bags, Array, Array]:
    """Give the bags that have rows as one row each, the classes, and each bag's number of rows."""
    reports = [each.report for each in targets.reports]
    numbers = np.repeat(np.arange(len(reports)), [len(each.sizes) for each in reports])
    report = reports[0]
    if len(reports) > 1:
        report = join_reports([as_part(each, number) for number, each in enumerate(reports)])
    if report.classes is None and stated is not None:
        report = replace(report, classes=stated)
    cells, classes = table_of_cells(report, numbers, report.sizes > 0, classes)
    return cells, classes, report.n_rows[report.sizes > 0]


def lazy_codes(partition: dict[str, Any], ids: list[Array]) -> Array:
    """Number each row's cell in each report, given the ids of the cells that have rows."""
    codes, start = np.empty((len(ids), partition["X"].shape[0]), np.int32), 0
    for number, known in enumerate(ids):
        values, own, _ = factorize(partition[f"report {number}"], "bag_ids")
        places = np.append(locate(values, known), -1)
        codes[number], start = np.where(places < 0, -1, start + places)[own], start + len(known)
    return codes


def with_lazy_reports(
    X: Any, targets: LazyTargets, cells: Bags, n_rows: Array, prepare: Prepare, family: Any
) -> CrossedData:
    """Join rows to several lazy reports, given what `lazy_cells` made of them."""
    columns = {f"report {number}": each.ids for number, each in enumerate(targets.reports)}
    ids = [each.report.ids[each.report.sizes > 0] for each in targets.reports]
    columns["sample_weight"] = targets.weights
    rows = _blocks(X, columns, partial(lazy_codes, ids=ids), cells, prepare)
    if not np.allclose(rows.sum(_sizes)[0][:, 0], cells.sizes):
        raise ValueError(OTHER_ROWS)
    return CrossedData.discounted(rows, cells, n_rows == 1, family)


def with_reports_in_memory(
    X: Any, bags: Bags, rows: Array, n_rows: int, prepare: Prepare, family: Any
) -> CrossedData:
    """Join rows to a table that has an entry for each row and report, given each entry's row."""
    cells, members, kept = Membership.of_entries(bags, rows)
    codes, weights = np.full((n_rows, members.n_reports), -1, np.int32), np.zeros(n_rows)
    codes[kept], weights[kept] = members.codes(), members.multiplicities
    blocks = _blocks(X, {"codes": codes, "sample_weight": weights}, _given_codes, cells, prepare)
    return CrossedData(blocks, cells, family)


def _blocks(
    X: Any, columns: dict[str, Any], encode: Callable[..., Array], cells: Bags, prepare: Prepare
) -> DaskData:
    if needs_rows(cells).any():
        raise ValueError(
            "On Dask, overlapping reports must give counts, bounds or totals. Pools and sampled "
            "rows need a bag's rows together, so pass such a report alone, or fit in memory."
        )
    store, read = Store(), task(partial, _read_block, prepare, encode, cells.n_bags, cells.prior)
    parts = [task(_call, read, each, at) for at, each in enumerate(side_by_side(X, columns))]
    kept = store.keep([task(itemgetter(piece), part) for part in parts for piece in range(3)])
    sizes, are_raw = map(np.array, zip(*dask.compute(*kept[2::3]), strict=True))
    features, tables = ([kept[3 * at + piece] for at in np.flatnonzero(sizes)] for piece in (0, 1))
    total = sizes.sum(keepdims=True)
    whole = Bags(np.zeros(1, np.intp), Counts(np.outer(total, cells.prior)), total, total)
    rows = DaskData(store, features, tables, whole, [1] * len(tables))
    return replace(rows, has_raw_blocks=bool(are_raw.any()))


def _call(read: Callable[..., Any], partition: dict[str, Any], number: int) -> Any:
    return read(partition, number)


def _read_block(
    prepare: Prepare,
    encode: Callable[..., Array],
    n_cells: int,
    prior: Array,
    partition: dict[str, Any],
    number: int,
) -> tuple[Any, Membership | None, tuple[float, bool]]:
    if not partition["X"].shape[0]:
        return None, None, (0.0, False)
    with naming_partition(number):
        X, codes, weights = prepare(partition["X"]), encode(partition), weights_of(partition)
    if weights is not None and not weights.all():
        if not len(kept := np.flatnonzero(weights)):
            return None, None, (0.0, False)
        X, codes, weights = X[kept], codes[:, kept], weights[kept]
    members = Membership.of(codes, weights, n_cells, prior)
    return as_block(X), members, (members.total_size, is_raw(X))


def _given_codes(partition: dict[str, Any]) -> Array:
    return partition["codes"].T


def _sizes(_: Any, members: Membership) -> tuple[Array]:
    return (members.cell_sums(np.ones((members.n_rows, 1))),)
