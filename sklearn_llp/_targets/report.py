"""A report: everything that one call says about its bags, checked and in one form."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_llp._bags.mixed import concatenate
from sklearn_llp._bags.observation import Observation
from sklearn_llp._storage import Stored
from sklearn_llp._validation.classes import check_class_count, place_classes
from sklearn_llp._validation.columns import Factors, as_weights, check_length, factorize, show
from sklearn_llp._validation.frames import as_objects
from sklearn_llp._validation.ids import Grouping, refuse_missing_ids, total_by_bag


@dataclass(frozen=True, eq=False, repr=False)
class Report(Stored):
    """The facts about B bags, as in `Bags`, which hold however their rows are sliced later."""

    #: The ids of the first bags. The bags after those, or with None, are labelled rows.
    ids: np.ndarray
    classes: np.ndarray | None
    observed: Any
    sizes: np.ndarray
    weights: np.ndarray
    #: How many rows of positive multiplicity each whole bag has.
    n_rows: np.ndarray
    #: The `classes` argument, if it was not in the sorted order.
    stated_classes: np.ndarray | None = None

    @property
    def all_ids(self) -> np.ndarray:
        """The ids, with None for each labelled row."""
        n_labelled = len(self.sizes) - len(self.ids)
        return np.append(as_objects(self.ids), [None] * n_labelled) if n_labelled else self.ids

    def describe(self, bag: int) -> str:
        has_id = bag < len(self.ids) and self.ids[bag] is not None
        return f"bag {show(self.ids[bag])}" if has_id else "a labelled row"


@dataclass(frozen=True, eq=False)
class ReportRows:
    """Rows, each with its bag's number in a report, and its multiplicity (None for ones)."""

    report: Report
    index: np.ndarray
    multiplicity: np.ndarray | None
    #: For combined reports, which have an entry for each row *and* report: the entry's row, and
    #: the number of each bag's report.
    rows: np.ndarray | None = None
    reports: np.ndarray | None = None

    @classmethod
    def of(cls, grouping: Grouping, observed: Observation, classes: Any = None) -> Self:
        """Record what was observed of a grouping's bags."""
        index, multiplicity, n_bags = grouping.index, grouping.multiplicity, grouping.n_bags
        n_rows = count_rows(index, multiplicity, n_bags)
        report = Report(grouping.ids, classes, observed, grouping.sizes, np.ones(n_bags), n_rows)
        return cls(report, index, multiplicity)


@dataclass(frozen=True, eq=False, repr=False)
class CombinedReports(Stored):
    """The bags of several reports on the same n rows."""

    #: Its weights are ones. A labelled row with copies is a pure bag of that size.
    report: Report
    #: Each row's bag in each report, (R, n), or -1 if that does not cover it.
    bags: np.ndarray
    #: How many identical rows each row stands for, or None for ones.
    copies: np.ndarray | None
    #: Each row's exposure, which is a factor in its copies, or None for ones.
    exposure: np.ndarray | None = None

    def describe(self, row: int) -> str:
        count = int(np.count_nonzero(self.bags[:, row] >= 0))
        return f"a row in {count} report{'s' * (count != 1)}"

    def of_rows(self, rows: np.ndarray) -> ReportRows:
        """Give the entries of some rows, report by report."""
        table = self.bags[:, rows]
        numbers, positions = np.nonzero(table >= 0)
        index = table[numbers, positions].astype(np.intp)
        multiplicity = None if self.copies is None else self.copies[rows][positions]
        reports = np.zeros(len(self.report.sizes), np.intp)
        reports[index] = numbers
        return ReportRows(self.report, index, multiplicity, positions, reports)


def read_grouping(
    bag_ids: Any,
    multiplicity: Any = None,
    multiplicity_name: str = "multiplicity",
    *,
    n_rows: int | None = None,
    labels: Factors | None = None,
) -> Grouping:
    """Read each row's bag. Only a row with one of `labels` may have none."""
    if isinstance(bag_ids, Grouping):  # lazy ids, which have been read already
        return bag_ids
    ids, index, is_sorted = factorize(bag_ids, "bag_ids")
    if n_rows is not None:
        check_length("bag_ids", len(index), n_rows)
    missing = index < 0
    if labels is not None:
        check_length("labels", len(labels.codes), len(index))
        missing &= labels.codes < 0
        ids, index = _without_blank_key(ids, index, labels.codes >= 0)
    refuse_missing_ids(missing, "bag_ids")
    if not len(ids):
        raise ValueError("bag_ids holds no bag. If every row is labelled, pass the labels as y.")
    multiplicity = as_weights(multiplicity, multiplicity_name, len(index))
    sizes = total_by_bag(index, multiplicity, len(ids))
    rows_in_bag = sizes if multiplicity is None else count_rows(index, multiplicity, len(ids))
    squares = sizes if multiplicity is None else total_by_bag(index, multiplicity**2, len(ids))
    weights = row_weights(squares, sizes)
    return Grouping(bag_ids, ids, is_sorted, index, multiplicity, sizes, rows_in_bag, weights)


def row_weights(squares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give the `Grouping`'s field, from each bag's sums of squared weights and of weights."""
    return squares / np.where(sizes > 0, sizes, 1)


def _without_blank_key(
    ids: np.ndarray, index: np.ndarray, is_labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take a key of several columns with a missing value for no bag, if its rows are labelled."""
    if not (len(ids) and isinstance(ids[0], tuple)):
        return ids, index
    is_kept = total_by_bag(index, ~is_labelled, len(ids)) > 0
    is_kept[~is_kept] = [None not in each for each in ids[~is_kept]]
    return ids[is_kept], np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)[index]


def count_rows(index: np.ndarray, multiplicity: np.ndarray | None, n_bags: int) -> np.ndarray:
    return total_by_bag(index, None if multiplicity is None else multiplicity > 0, n_bags)


def match_classes(
    observed: Observation, own: np.ndarray | None, classes: np.ndarray, *, extend: bool = False
) -> tuple[Any, np.ndarray]:
    """Rearrange classes named `own` to be `classes`. Unnamed ones keep their order.

    A class that occurs and is not among `classes` is appended if `extend`, or else an error.
    """
    if own is None:
        check_class_count(observed.n_classes, classes, "proportions")
        return observed, classes
    n_bags = len(next(iter(observed.arrays().values())))
    occurs = observed.estimated_counts(np.ones(n_bags)).any(axis=0)
    positions, classes = place_classes(own, occurs, classes, extend=extend)
    return observed.with_classes(positions, len(classes)), classes


def join_rows(parts: list[ReportRows], positions: list[np.ndarray]) -> ReportRows:
    """Put the entries of several calls one after another, given the positions of their rows."""
    starts = np.cumsum([0, *(len(part.report.sizes) for part in parts)])
    pairs = list(zip(parts, positions, strict=True))
    multiplicity = None
    if any(part.multiplicity is not None for part in parts):
        each = (np.ones(len(p.index)) if p.multiplicity is None else p.multiplicity for p in parts)
        multiplicity = np.concatenate(list(each))
    reports = (np.zeros(len(p.report.sizes), int) if p.rows is None else p.reports for p in parts)
    return ReportRows(
        join_reports([part.report for part in parts]),
        np.concatenate([part.index + start for part, start in zip(parts, starts, strict=False)]),
        multiplicity,
        np.concatenate([own if part.rows is None else own[part.rows] for part, own in pairs]),
        np.concatenate(list(reports)),
    )


def join_reports(reports: list[Report]) -> Report:
    """Put the bags of several calls one after another, over the classes of them all."""
    if len({report.observed.gives_totals for report in reports}) > 1:
        raise ValueError(
            "Targets from total_targets cannot be mixed with those for classes. Give counts as "
            "totals too, or fit a model to each kind."
        )
    named = [report.classes for report in reports if report.classes is not None]
    classes = np.arange(reports[0].observed.n_classes)
    if named:
        classes, _, is_sorted = factorize([label for each in named for label in each], "classes")
        clash = len(named) < len(reports) and classes.tolist() != list(range(len(classes)))
        if clash or not is_sorted:
            raise ValueError(
                "These bag targets come from calls that name their classes in different ways. "
                "Pass the same classes=... to each call of bag_targets."
            )
    observed = [match_classes(report.observed, report.classes, classes)[0] for report in reports]
    ids = np.concatenate([as_objects(report.all_ids) for report in reports])
    by_bag = zip(*((each.sizes, each.weights, each.n_rows) for each in reports), strict=True)
    sizes, weights, n_rows = map(np.concatenate, by_bag)
    stated = (each.stated_classes for each in reports)
    return Report(
        ids,
        classes if named else None,
        concatenate(observed, [report.sizes for report in reports]),
        sizes,
        weights,
        n_rows,
        next((each for each in stated if each is not None and len(each) == len(classes)), None),
    )
