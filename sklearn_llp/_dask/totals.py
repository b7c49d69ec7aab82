"""A regressor's supervision for a Dask X, in every form that `fit` and `score` take."""

from collections.abc import Callable
from typing import Any

from sklearn_llp._dask import is_dask
from sklearn_llp._dask.blocks import Prepare
from sklearn_llp._dask.data import DaskData
from sklearn_llp._dask.partitions import in_whole_rows, lengths
from sklearn_llp._dask.reading import group_by_id, in_blocks
from sklearn_llp._targets.supervision import Supervision, require_one_report
from sklearn_llp._targets.totals import check_total_arguments


def read_rows_with_totals(
    X: Any, *supervision: Any, prepare: Prepare, reader: Callable[..., Supervision]
) -> DaskData:
    """Give blocks of prepared rows. `reader` does as `read_totals` does, on the client."""
    check_total_arguments(*supervision)
    y, means, bag_ids, sample_weight = supervision
    given = y if bag_ids is None else bag_ids
    if is_dask(given) and means is not None:
        ids = in_whole_rows(given, "bag_ids")
        by_id = group_by_id(X, ids, means, sample_weight, prepare, "means")
        # A bag reads as one row that stands for as many as its size.
        bags = reader(by_id.ids, by_id.values, None, by_id.sizes, n_rows=len(by_id.sizes)).bags
        return by_id.blocks.with_bags(bags, by_id.numbers, are_labels=False)
    n_rows = sum(lengths(X)[0])
    in_memory = (each.compute() if is_dask(each) else each for each in supervision)
    bags, _, rows = reader(*in_memory, n_rows=n_rows)
    require_one_report(bags, "A fit on Dask")
    return in_blocks(X, bags, rows, n_rows, prepare)
