"""Applying the test of random bags to a sample of the features, and to the counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._statistics.numeric_columns import as_table, numeric_columns, row_width
from sklearn_llp._statistics.randomness_test import (
    Finding,
    columns_between_bags,
    counts_between_bags,
    strongest,
)

_FEWEST_BAGS = 64


@dataclass(frozen=True)
class _Budget:
    """The most that the test of the features reads."""

    rows: int
    values: int
    columns: int


_QUICK = _Budget(rows=2**13, values=2**19, columns=32)
THOROUGH = _Budget(rows=2**17, values=2**24, columns=128)


def require_random_bags(X: Any, bags: Bags, method: str) -> None:
    """Refuse bags that clearly are not random, since `method` needs that. X may be None."""
    if not bags.are_labels:
        table = None if X is None else as_table(X)
        strongest(find_departures(table, bags, _QUICK)).refuse(method)


def require_random_stream(pending: Array | None, batch: Bags, method: str) -> Array | None:
    """Test the counts of batches that are too small to be tested alone. Give those to keep."""
    counts = batch.observed.counts[batch.sizes > 1]
    if not batch.observed.is_exact or not 0 < len(counts) < _FEWEST_BAGS:
        return pending
    counts = counts if pending is None else np.vstack([pending, counts])
    if len(counts) < _FEWEST_BAGS:
        return counts
    sizes = counts.sum(axis=1)
    counts_between_bags(Bags(np.arange(len(sizes)), Counts(counts), sizes, sizes)).refuse(method)
    return None


def find_departures(
    X: Any, bags: Bags, budget: _Budget, positions: Array | None = None
) -> tuple[Finding, Finding]:
    """Test the features and the counts. `positions` are those in X of the bags' rows."""
    if bags.reports is not None:
        return _departures_by_report(X, bags, budget, positions)
    if bags.sizes.max() < 2:
        return Finding(), Finding()
    # Beside withheld counts, those that were published are not a fair sample, so none is tested.
    counts = counts_between_bags(bags) if bags.observed.gives_counts else Finding()
    if X is None or X.shape[1] == 0:
        return Finding(), counts
    rows, sample = _sample(bags, int(np.clip(budget.values // row_width(X), 512, budget.rows)))
    columns, names = numeric_columns(
        X, rows if positions is None else positions[rows], budget.columns
    )
    return columns_between_bags(columns, sample, names), counts


def _departures_by_report(
    X: Any, bags: Bags, budget: _Budget, positions: Array
) -> tuple[Finding, Finding]:
    """Test each of several overlapping reports alone, since each deals out the rows anew."""
    features: list[Finding] = []
    counts: list[Finding] = []
    for number in np.unique(np.asarray(bags.reports)):
        entries, report = bags.select(bags.reports == number)
        found = find_departures(X, _as_only_report(report), budget, positions[entries])
        for findings, each in zip((features, counts), found, strict=True):
            if each.words:
                findings.append(replace(each, words=f"in report {number}, {each.words}"))
    return strongest(features), strongest(counts)


def _as_only_report(bags: Bags) -> Bags:
    """Undo what combining did: drop the discount, and count a labelled row's copies as bags."""
    observed = bags.observed.simplified()
    bags = replace(bags, observed=observed, weights=None, reports=None)
    if bags.multiplicity is None:
        return bags
    copies = np.where([each is None for each in np.asarray(bags.ids)], bags.sizes, 1.0)
    if observed.gives_counts:
        observed = observed.with_arrays({"counts": observed.counts / copies[:, None]})
    return replace(
        bags,
        observed=observed,
        sizes=bags.sizes / copies,
        multiplicity=bags.multiplicity / bags.spread(copies),
        weights=copies,
    )


def _sample(bags: Bags, n_rows: int) -> tuple[Array, Bags]:
    """Pick about `n_rows` rows without looking at them. The sample's counts mean nothing."""
    if bags.n_rows <= n_rows:
        return np.arange(bags.n_rows), bags
    rng = np.random.default_rng(0)
    alone, pooled = np.flatnonzero(bags.sizes < 2), np.flatnonzero(bags.sizes >= 2)
    n_pooled = max(_FEWEST_BAGS, len(pooled) * n_rows // max(bags.n_rows - len(alone), 1))
    keep = np.zeros(bags.n_bags, dtype=bool)
    keep[rng.choice(pooled, min(len(pooled), n_pooled), replace=False)] = True
    keep[rng.choice(alone, min(len(alone), n_rows // 4), replace=False)] = True
    rows, sample = bags.select(keep)
    # A part of a bag of collapsed rows would be lumpy, even if the whole bag were random.
    if len(rows) <= 2 * n_rows or bags.multiplicity is not None:
        return rows, sample
    lone = sample.spread(sample.sizes < 2)
    thinned = lone | (rng.random(len(rows)) < n_rows / len(rows))
    kept, index = np.unique(sample.index[thinned], return_inverse=True)
    sample = sample.part(thinned, kept, index).bags
    return rows[thinned], replace(sample, sizes=np.bincount(index).astype(float))
