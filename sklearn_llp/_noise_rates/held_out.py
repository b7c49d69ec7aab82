"""Scores for rows that the model was not trained on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags import holdout
from sklearn_llp._bags.table import Bags
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._trees.table import Table

_ENOUGH_HELD_OUT = 10_000  # bags


def held_out_logits(
    train: Callable[[Any, Bags], Fitted], X: Any, bags: Bags, *, n_folds: int, seed: int
) -> tuple[Array, Bags] | None:
    """Cross-predict as many folds as are useful. Give None if a class has too few rows for that."""
    keys = holdout.bag_hashes(_row_hashes(X, seed), bags)
    weights = holdout.fold_weights(keys, bags, n_folds)
    n_needed = int(min(n_folds, np.ceil(_ENOUGH_HELD_OUT * n_folds / bags.total_bags)))
    rests = [np.delete(weights, fold, axis=0).sum(axis=0) for fold in range(n_needed)]
    if not weights.any(axis=1).all() or (bags.are_labels and _lacks_a_class(rests, bags)):
        return None
    logits, tables = [], []
    for rest, held in zip(rests, weights, strict=False):
        rows, table = _subset(X, bags, held)
        logits.append(train(*_subset(X, bags, rest)).logits(rows))
        tables.append(table)
    return np.vstack(logits), _joined(tables)


def _lacks_a_class(weights: list[Array], bags: Bags) -> bool:
    return bool(((np.array(weights) @ bags.counts == 0) & (bags.prior > 0)).any())


def _row_hashes(X: Any, seed: int) -> Array:
    if isinstance(X, Table):  # whose own codes for categories depend on the order of the rows
        X = X.coded(X.common_levels(np.ones(X.shape[0])))
    if not hasattr(X, "iloc"):
        return holdout.row_hashes(X, seed)
    import pandas as pd  # X is a DataFrame, so it is installed

    hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
    return holdout.row_hashes(holdout.as_uniforms(hashes)[:, None], seed)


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
        weights=np.concatenate([table.by_weight(np.ones(table.n_bags)) for table in tables]),
        **{name: join(name) for name in ("counts", "sizes", "multiplicity", "noise")},
    )
