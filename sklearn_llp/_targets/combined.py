"""Several reports on the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._bags.mixed import counted_part
from sklearn_llp._targets.contradictions import check_agreement
from sklearn_llp._targets.cut_bags import whole_bags
from sklearn_llp._targets.entries import (
    Bag,
    as_combined_targets,
    distinct_entries,
    exposures_of,
    read_targets,
)
from sklearn_llp._targets.lazy import LazyTargets, combine_lazily
from sklearn_llp._targets.report import CombinedReports, Report, ReportRows, join_reports
from sklearn_llp._validation.columns import as_column, comes_from, factorize


def combine_targets(*targets: Any) -> np.ndarray:
    """Pack several reports on the same rows into one ``y``.

    The reports may be crossed, as totals by day and by region are, or nested. Each keeps its own
    noise, bounds and labels. What several of them tell is counted once.

    Parameters
    ----------
    *targets : array-like of shape (n_rows,)
        Results of :func:`bag_targets` or :func:`pool_targets`, or else of :func:`total_targets`,
        for the same rows in the same order and with the same multiplicity and exposure.
        For a row that a report does not cover, put None or NaN in
        its targets. Messages number the reports from 0.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Targets for :class:`BagLikelihoodClassifier`, :class:`PropMatchClassifier` or
        :class:`BagLikelihoodRegressor`.

    Raises
    ------
    ValueError
        If exact reports contradict each other.

    Examples
    --------
    >>> from sklearn_llp import bag_targets, combine_targets
    >>> by_day = bag_targets(["mon", "mon", "tue", "tue"], counts={"mon": 1, "tue": 2})
    >>> in_north = [None] * 4
    >>> in_north[::2] = bag_targets(["north", "north"], counts={"north": 1})
    >>> combine_targets(by_day, in_north)[:2]
    array([<a row in 2 reports>, <a row in 1 report>], dtype=object)
    """
    if len(targets) == 1 and isinstance(targets[0], list | tuple) and len(targets[0]):
        first = targets[0][0]
        targets = tuple(targets[0]) if isinstance(first, LazyTargets) or np.ndim(first) else targets
    if not targets:
        raise ValueError("Give combine_targets at least one result of bag_targets.")
    if any(isinstance(each, LazyTargets) for each in targets):
        return combine_lazily(targets)  # type: ignore[return-value]
    _check_same_index(targets)
    reports, tables, copies, start = [], [], np.full(len(as_column(targets[0], "targets")), -1.0), 0
    exposure = np.ones(len(copies))
    for number, each in enumerate(targets):
        rows, positions = _read_with_gaps(each, number, len(copies))
        _record_copies(copies, rows, positions, number)
        if rows.report.observed.gives_totals:
            given = exposures_of(as_column(each, "targets")[positions])
            exposure[positions] = 1 if given is None else given
        layers = 0 if rows.reports is None else rows.reports[rows.index]
        table = np.full((np.max(layers) + 1, len(copies)), -1, np.int32)
        table[layers, positions] = start + rows.index
        reports.append(as_part(rows.report, number))
        tables.append(table)
        start += len(rows.report.sizes)
    copies = np.abs(copies)
    combined = CombinedReports(
        join_reports(reports),
        np.vstack(tables),
        *(None if np.all(each == 1) else each for each in (copies, exposure)),
    )
    check_agreement(combined, np.repeat(np.arange(len(tables)), list(map(len, tables))))
    return as_combined_targets(combined)


def _record_copies(copies: np.ndarray, rows: ReportRows, positions: Any, number: int) -> None:
    """Fill in how many rows each stands for, which is −1 until a report says, and must agree."""
    weights, earlier = rows.report.weights, copies[positions]
    own = 1.0 if np.all(weights == 1) else weights[rows.index]
    own = own if rows.multiplicity is None else own * rows.multiplicity
    if np.all(earlier == own):
        return
    if (differs := (earlier >= 0) & ~np.isclose(earlier, own)).any():
        raise ValueError(
            f"Report {number} gives row {np.arange(len(copies))[positions][differs.argmax()]} "
            "another multiplicity than an earlier report does. Pass the same multiplicity, and "
            "any exposure, to each."
        )
    copies[positions] = own


def _check_same_index(targets: tuple[Any, ...]) -> None:
    indexes = [each.index for each in targets if comes_from(each, "pandas")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError(
            "The targets have different indexes, but rows are matched by position. Call "
            "reindex(X.index) on each, which leaves NaN for the rows that it does not cover."
        )


def _read_with_gaps(targets: Any, number: int, n_rows: int) -> tuple[ReportRows, Any]:
    """Read one argument, and give the row of each of its entries."""
    name = f"Report {number}"
    column = as_column(targets, name)
    if len(column) != n_rows:
        raise ValueError(
            f"{name} has {len(column)} rows, but report 0 has {n_rows}. All must be on the same "
            "rows. If one covers only some, fill in the others: y = np.full(n_rows, None); "
            "y[is_covered] = bag_targets(...)."
        )
    first, entry_of_row = distinct = distinct_entries(column)
    is_covered = np.fromiter(map(Bag.__instancecheck__, column[first]), bool)[entry_of_row]
    if not is_covered.any() or (not is_covered.all() and _has_values(column[~is_covered], name)):
        raise ValueError(
            f"{name} must come from bag_targets, pool_targets or total_targets, with None or NaN "
            "for any rows that it does not cover. For known labels, use "
            "bag_targets(..., labels=...)."
        )
    if is_covered.all():
        rows = read_targets(column, name, distinct)
        whole_bags(rows)
        return rows, slice(None) if rows.rows is None else rows.rows
    positions = np.flatnonzero(is_covered)
    rows = read_targets(column[positions], name)
    whole_bags(rows)
    return rows, positions if rows.rows is None else positions[rows.rows]


def _has_values(column: np.ndarray, name: str) -> bool:
    return len(factorize(column, name).values) > 0


def as_part(report: Report, number: int) -> Report:
    """Put the report's number into its ids, and its labels' copies into their counts."""
    named = (None if each is None else (number, each) for each in report.all_ids.tolist())
    ids = np.fromiter(named, object, len(report.sizes))
    weights, (_, counts) = report.weights, counted_part(report.observed)
    if np.all(weights == 1):
        return replace(report, ids=ids)
    arrays = report.observed.arrays()
    scaled = {
        name: weights[:, None] * each for name, each in arrays.items() if each is counts.counts
    }
    return replace(
        report,
        ids=ids,
        observed=report.observed.with_arrays(arrays | scaled),
        sizes=weights * report.sizes,
        weights=np.ones(len(weights)),
        n_rows=report.n_rows * (weights > 0),
    )
