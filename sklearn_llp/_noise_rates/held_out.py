"""Scores for rows that the model was not trained on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags import hashing
from sklearn_llp._bags.table import Bags
from sklearn_llp._validation.feature_table import Table
from sklearn_llp.models._base import Fitted

_ENOUGH_HELD_OUT = 10_000  # bags


def held_out_logits(
    train: Callable[[Any, Bags], Fitted], X: Any, bags: Bags, *, n_folds: int, seed: int
) -> tuple[Array, Bags] | None:
    """Cross-predict as many folds as are useful. Give None if the rows are too few for that."""
    keys = hashing.bag_hashes(_row_hashes(X, seed), bags)
    weights = hashing.fold_weights(keys, bags, n_folds)
    n_needed = int(min(n_folds, np.ceil(_ENOUGH_HELD_OUT * n_folds / bags.total_bags)))
    rests = np.array([np.delete(weights, fold, axis=0).sum(axis=0) for fold in range(n_needed)])
    if bags.are_labels:
        # A class that some fold would train without is never held out.
        is_common = (rests @ bags.counts > 0).all(axis=0)
        if is_common.sum() < 2:
            return None
        always = bags.counts @ is_common == 0
        rests[:, always], weights[:, always] = weights[:, always].sum(axis=0), 0
    if not weights.any(axis=1).all():
        return None
    logits, tables = [], []
    for rest, held in zip(rests, weights, strict=False):
        rows, table = _subset(X, bags, held)
        logits.append(train(*_subset(X, bags, rest)).logits(rows))
        tables.append(table)
    return np.vstack(logits), _joined(tables)


def _row_hashes(X: Any, seed: int) -> Array:
    if isinstance(X, Table):  # whose own codes for categories depend on the order of the rows
        X = X.coded(X.common_levels(np.ones(X.shape[0])))
    if not hasattr(X, "iloc"):
        return hashing.row_hashes(X, seed)
    import pandas as pd  # X is a DataFrame, so it is installed

    hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
    return hashing.row_hashes(hashing.as_uniforms(hashes)[:, None], seed)


def _subset(X: Any, bags: Bags, weights: Array) -> tuple[Any, Bags]:
    rows, table = replace(bags, weights=weights).select(weights > 0)
    if np.all(table.weights == 1):
        table = replace(table, weights=None)
    return getattr(X, "iloc", X)[rows], table


def _joined(tables: list[Bags]) -> Bags:
    def join(name: str) -> Array:
        parts = [getattr(table, name) for table in tables]
        return None if parts[0] is None else np.concatenate(parts)

    starts = np.cumsum([0, *(table.n_bags for table in tables[:-1])])
    return replace(
        tables[0],
        index=np.concatenate([t.index + start for t, start in zip(tables, starts, strict=True)]),
        weights=np.concatenate([table.bag_copies for table in tables]),
        **{name: join(name) for name in ("counts", "sizes", "multiplicity", "noise")},
    )
