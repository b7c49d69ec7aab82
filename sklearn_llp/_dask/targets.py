"""Making targets from lazy ids. Workers count each bag's rows, and the client reads the report."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_llp._dask import is_dask
from sklearn_llp._dask.partitions import in_whole_rows, meta, reduced, side_by_side, task
from sklearn_llp._targets.entries import read_targets
from sklearn_llp._targets.lazy import LazyReport, LazyTargets
from sklearn_llp._targets.report import row_weights
from sklearn_llp._validation.columns import as_numbers, factorize
from sklearn_llp._validation.ids import Grouping

#: The columns of a table of bags that follow its keys.
_TOTALS = ["size", "square", "copies", "rows"]


def lazy_targets(function: Callable[..., Any], *args: Any, **kwargs: Any) -> LazyTargets:
    """Call `bag_targets` or `total_targets` with each bag merged into one row."""
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    ids = in_whole_rows(given.pop("bag_ids"), "bag_ids")
    copies, exposure = given.pop("multiplicity", None), given.pop("exposure", None)
    for name in ("labels", "values"):
        if given.pop(name, None) is not None:
            raise ValueError(
                f"{name} needs the bag ids in memory. Compute the ids, or give each known row a "
                "bag id of its own, with its outcome as that bag's."
            )
    parts = side_by_side(ids, {"multiplicity": copies, "exposure": exposure})
    table = reduced(_merge, [task(_count, part) for part in parts]).compute()
    grouping = _grouping(table, meta(ids))

    given = {name: each.compute() if is_dask(each) else each for name, each in given.items()}
    for name, value in given.items():
        if getattr(value, "shape", ())[:1] == (grouping.n_rows,) != (grouping.n_bags,):
            raise ValueError(
                f"{name} has an entry for each row. Beside Dask ids, give one for each bag, as "
                "from df.groupby(ids)[column].first()."
            )
    report = read_targets(function(grouping, **given)).report
    weights = exposure if copies is None else copies if exposure is None else copies * exposure
    mean_exposure = float(table["size"].sum() / table["copies"].sum())
    reports = (LazyReport(ids, replace(report, n_rows=grouping.rows_in_bag)),)
    return LazyTargets(reports, weights, mean_exposure)


def _count(partition: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(partition["X"]).reset_index(drop=True)
    table.columns = pd.Index(range(table.shape[1]), dtype=object)
    copies, exposure = (_amounts(partition, name) for name in ("multiplicity", "exposure"))
    sizes = copies * exposure
    counted = {"copies": copies * (sizes > 0), "rows": 1 * (sizes > 0)}
    return _merge(table.assign(size=sizes, square=sizes**2, **counted))


def _amounts(partition: dict[str, Any], name: str) -> np.ndarray:
    amounts = as_numbers(1 if partition[name] is None else partition[name], name)
    if not np.all(np.isfinite(amounts) & (amounts >= 0)):
        raise ValueError(f"Negative values, NaN and infinity are not allowed in {name}.")
    return np.broadcast_to(amounts, len(partition["X"]))


def _merge(*tables: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    keys = list(table.columns.drop(_TOTALS))
    return table.groupby(keys, dropna=False, observed=True, sort=False, as_index=False).sum()


def _grouping(table: pd.DataFrame, column: Any) -> Grouping:
    if not table["size"].any():
        raise ValueError("The Dask ids have no rows, or none of a positive multiplicity.")
    ids, codes, is_sorted = factorize(table.drop(columns=_TOTALS), "bag_ids")
    if (codes < 0).any():
        raise ValueError(
            f"bag_ids is missing (None or NaN) in {table['rows'][codes < 0].sum()} rows. Give "
            "these rows a bag id, or drop them."
        )
    sizes, squares, rows = (np.bincount(codes, table[name]) for name in ("size", "square", "rows"))
    index, weights = np.arange(len(ids)), row_weights(squares, sizes)
    return Grouping(column, ids, is_sorted, index, sizes, sizes, rows, weights, is_merged=True)
