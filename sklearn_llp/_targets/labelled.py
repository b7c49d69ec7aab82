"""Rows whose own labels are known, beside what was observed of their bags."""

from dataclasses import replace

import numpy as np

from sklearn_llp._bags.mixed import concatenate
from sklearn_llp._bags.observation import Counts
from sklearn_llp._targets.report import Report, ReportRows, count_rows
from sklearn_llp._validation.columns import Factors, locate, show, show_some
from sklearn_llp._validation.ids import Grouping, total_by_bag


def split_off_labelled(rows: ReportRows, grouping: Grouping, known: Factors | None) -> ReportRows:
    """Make each labelled row a bag of one, and take it out of the bag that it was in."""
    if known is None or not len(known.values):
        return rows
    report, n_bags = rows.report, grouping.n_bags
    positions, n_classes = np.flatnonzero(known.codes >= 0), report.observed.n_classes
    codes = _class_numbers(known.values, report)[known.codes[positions]]
    ones = np.ones(len(positions))
    weights = ones if grouping.multiplicity is None else grouping.multiplicity[positions]
    # The spare last bag takes the rows that had none.
    labelled = np.zeros((n_bags + 1, n_classes))
    np.add.at(labelled, (grouping.index[positions], codes), weights)

    index = grouping.index.copy()
    index[positions] = n_bags + np.arange(len(positions))
    multiplicity = grouping.multiplicity
    if multiplicity is not None:
        multiplicity = np.where(known.codes >= 0, 1.0, multiplicity)
    sizes = total_by_bag(index, multiplicity, n_bags + len(positions))
    rest, wrong = report.observed.without(labelled[:-1], sizes[:n_bags])
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The labels contradict {words}: its labelled rows have the class counts "
            f"{labelled[bag].tolist()}, which the report of the whole bag rules out. A bag's count "
            "must include its labelled rows. Give a row that it does not include a missing bag "
            "id. If the report is noisy, pass count_noise, or a sensitivity and a specificity."
        )
    report = replace(
        report,
        observed=concatenate([rest, Counts(np.eye(n_classes)[codes])], [sizes[:n_bags], ones]),
        sizes=sizes,
        weights=np.append(report.weights, weights),
        n_rows=count_rows(index, multiplicity, len(sizes)),
    )
    return ReportRows(report, index, multiplicity)


def _class_numbers(labels: np.ndarray, report: Report) -> np.ndarray:
    classes = np.arange(report.observed.n_classes) if report.classes is None else report.classes
    numbers = locate(labels, classes)
    if numbers.min() < 0:
        raise ValueError(
            f"labels holds {show(labels[numbers.argmin()])}, which is not among the classes "
            f"{show_some(classes)}. Name the classes with classes=..., and mark an unknown label "
            "with None or NaN."
        )
    return numbers
