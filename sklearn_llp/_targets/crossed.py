"""Reading combined reports for a fit, with no entry for each row and report."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.table import Bags
from sklearn_llp._targets.entries import is_bag_targets, read_one_combination
from sklearn_llp._targets.report import Report, match_classes


class Crossed(NamedTuple):
    cells: Bags
    classes: np.ndarray
    is_one_row: np.ndarray
    members: Membership
    #: The rows that are in any cell, or None for all.
    rows: np.ndarray | None


def read_crossed(
    y: Any, proportions: Any, bag_ids: Any, sample_weight: Any, *, n_rows: int, classes: Any
) -> Crossed | None:
    """Read whole, overlapping bags from one call of `combine_targets`.

    Give None for anything else, which `read_supervision` reads or refuses.
    """
    given = [each for each in (y, proportions, bag_ids, sample_weight) if each is not None]
    if len(given) != 1 or (y is None and bag_ids is None) or not is_bag_targets(given[0]):
        return None
    combined = read_one_combination(given[0])
    if (
        combined is None
        or combined.bags.shape[1] != n_rows
        or combined.report.observed.gives_totals
    ):
        return None
    report, codes, copies = combined.report, combined.bags, combined.copies
    counted = None if copies is None else copies > 0
    present, reports = np.zeros(len(report.sizes)), np.zeros(len(report.sizes), np.intp)
    for number, each in enumerate(codes):
        own = np.bincount(np.add(each, 1, dtype=np.intp), counted, len(present) + 1)[1:]
        present += own
        reports[own > 0] = number
    keep = present > 0
    n_cells_of_row = np.count_nonzero(codes >= 0, axis=0) * (True if counted is None else counted)
    if np.any(keep & (present != report.n_rows)) or n_cells_of_row.max() < 2:
        return None

    rows = None if n_cells_of_row.all() else np.flatnonzero(n_cells_of_row)
    if rows is not None:
        codes, copies = codes[:, rows], None if copies is None else copies[rows]
    if not keep.all():
        codes = np.append(np.cumsum(keep) - 1, -1).astype(np.int32)[codes]
    cells, classes = table_of_cells(report, reports, keep, classes)
    members = Membership.of(codes, copies, cells.n_bags, cells.prior)
    return Crossed(cells, classes, present[keep] == 1, members, rows)


def table_of_cells(
    report: Report, numbers: np.ndarray, keep: np.ndarray, classes: np.ndarray | None
) -> tuple[Bags, np.ndarray]:
    """Give some bags as one row each, given the numbers of their reports, and the classes."""
    observed = report.observed.map(lambda values: np.asfortranarray(values[keep])).simplified()
    if classes is not None:
        observed, classes = match_classes(observed, report.classes, classes)
    else:
        classes = np.arange(observed.n_classes) if report.classes is None else report.classes.copy()
    sizes = report.sizes[keep]
    cells = Bags(np.arange(len(sizes)), observed, sizes, sizes, ids=report.all_ids[keep])
    return replace(cells, reports=numbers[keep]), classes
