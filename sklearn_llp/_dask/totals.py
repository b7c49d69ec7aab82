"""A regressor's supervision for a Dask X, in every form that `fit` and `score` take."""

from dataclasses import replace
from typing import Any

from sklearn_llp._dask import is_dask
from sklearn_llp._dask.blocks import Prepare
from sklearn_llp._dask.crossed import lazy_cells, with_reports_in_memory
from sklearn_llp._dask.partitions import in_whole_rows, lengths
from sklearn_llp._dask.reading import group_by_id, in_blocks, with_lazy_targets
from sklearn_llp._targets.lazy import LazyTargets
from sklearn_llp._targets.totals import check_total_arguments, read_totals
from sklearn_llp._training.data import Data


def read_rows_with_totals(
    X: Any, *supervision: Any, prepare: Prepare, reader: Any, family: Any
) -> Data:
    """Give blocks of prepared rows. `reader` does as `read_totals` does, on the client."""
    check_total_arguments(*supervision)
    y, means, bag_ids, sample_weight = supervision
    given = y if bag_ids is None else bag_ids
    if isinstance(given, LazyTargets):
        return _from_lazy_targets(X, given, prepare, reader, family)
    if is_dask(given) and means is not None:
        ids = in_whole_rows(given, "bag_ids")
        by_id = group_by_id(X, ids, means, sample_weight, prepare, "means")
        # A bag reads as one row that stands for as many as its size.
        bags = reader(by_id.ids, by_id.values, None, by_id.sizes, n_rows=len(by_id.sizes)).bags
        return by_id.blocks.with_bags(bags, by_id.numbers, are_labels=False)
    n_rows = sum(lengths(X)[0])
    in_memory = (each.compute() if is_dask(each) else each for each in supervision)
    bags, _, rows = reader(*in_memory, n_rows=n_rows)
    if bags.reports is not None:
        return with_reports_in_memory(X, bags, rows, n_rows, prepare, family)
    return in_blocks(X, bags, rows, n_rows, prepare)


def _from_lazy_targets(
    X: Any, targets: LazyTargets, prepare: Prepare, reader: Any, family: Any
) -> Data:
    cells, _, n_rows = lazy_cells(targets)
    if not cells.observed.gives_totals:
        raise ValueError("These targets are for a classifier. Make them with total_targets.")
    if reader is not read_totals:  # a fit, which is in standard units
        cells = reader.standardised(cells, targets.mean_exposure)
        if reader.scale.exposure != 1:
            targets = replace(targets, weights=targets.weights / reader.scale.exposure)
    return with_lazy_targets(X, targets, cells, n_rows, prepare, family)
