"""Targets that give each bag's counts or proportions."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._bags.observation import Counts
from sklearn_llp._targets.entries import as_targets, is_bag_targets
from sklearn_llp._targets.report import Report, ReportRows, count_rows, read_grouping
from sklearn_llp._validation.alignment import align
from sklearn_llp._validation.classes import (
    classes_around,
    name_columns,
    sort_classes,
    unless_sorted,
)
from sklearn_llp._validation.columns import Factors, as_numbers, factorize, locate, show, show_some
from sklearn_llp._validation.counts import complete_counts, counts_from_proportions
from sklearn_llp._validation.ids import Grouping, total_by_bag


def bag_targets(
    bag_ids: Any,
    proportions: Any = None,
    *,
    counts: Any = None,
    classes: Any = None,
    count_noise: Any = 0.0,
    multiplicity: Any = None,
    labels: Any = None,
) -> np.ndarray:
    """Pack bag ids and proportions into a ``y`` for pipelines, searches and cross-validation.

    Parameters
    ----------
    bag_ids : array-like of shape (n_rows,), or DataFrame
        Each row's bag, as any hashable value. The rows may be in any order. A DataFrame gives ids
        of several columns, which are matched to a report's columns of the same names.
    proportions : array-like, dict, Series or DataFrame, default=None
        Each bag's share of the positive class, or a share for each class. Give an entry for each
        bag in the order of the sorted ids, an entry for each row, or entries keyed by bag id.
        A DataFrame's columns name the classes.
    counts : array-like, dict, Series or DataFrame, default=None
        Numbers of rows instead of `proportions`, in the same forms.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. With a single column, the negative class and then the positive
        one. By default they are 0, 1, and so on.
    count_noise : float, or one for each bag in the forms of `proportions`, default=0.0
        The standard deviation of noise that was added to each count, which may then be
        fractional, negative or above the bag's size. For Laplace noise it is √2 times the scale.
    multiplicity : array-like of shape (n_rows,), default=None
        How many identical rows each row stands for. They all count towards the bag's size.
    labels : array-like of shape (n_rows,), default=None
        The labels that are known, with None or NaN elsewhere. A labelled row becomes a bag of
        one. If it has a bag id, that bag's count must include it. Its bag id may be missing.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Opaque objects that tie each row to its bag. Slice them together with the rows, keeping
        bags whole. Targets from separate calls can be concatenated, and their bags stay distinct.

    See Also
    --------
    sklearn_llp.model_selection.BagKFold : Cross-validation that keeps bags whole.

    Examples
    --------
    >>> from sklearn_llp import bag_targets
    >>> bag_targets(["north", "south", "north"], {"north": 0.5, "south": 1.0})
    array([<bag 'north'>, <bag 'south'>, <bag 'north'>], dtype=object)
    >>> bag_targets(["a", "a", "a", None], counts={"a": 2}, labels=[None, None, 1, 0])
    array([<bag 'a'>, <bag 'a'>, <a labelled row>, <a labelled row>], dtype=object)
    """
    if is_bag_targets(bag_ids):
        raise ValueError("bag_ids already holds bag targets. Use them as y, or pass plain ids.")
    known = None if labels is None else factorize(labels, "labels")
    grouping = read_grouping(bag_ids, multiplicity, labels=known)
    rows = read_counts(grouping, proportions, counts, classes, count_noise)
    if known is not None and len(known.values):
        rows = _split_off_labelled(rows.report, grouping, known)
    report = replace(rows.report, stated_classes=unless_sorted(classes))
    return as_targets(replace(rows, report=report))


def read_counts(
    grouping: Grouping,
    proportions: Any,
    counts: Any = None,
    classes: Any = None,
    count_noise: Any = 0.0,
    *,
    known_classes: np.ndarray | None = None,
) -> ReportRows:
    """Read what `bag_targets`, or a direct call, says of a grouping's bags."""
    if (proportions is None) == (counts is None):
        found = "neither was" if counts is None else "both were"
        raise ValueError(f"Give either proportions or counts for the bags, but {found} given.")
    what = "proportions" if counts is None else "counts"
    given, names, are_classes = align(proportions if counts is None else counts, grouping, what)
    if classes is None and names is not None and len(names) == 1:
        classes = classes_around(names, known_classes, are_classes, what)
    classes, positions = name_columns(given, names, classes, what)
    deviation = _read_deviation(count_noise, grouping)
    try:
        if counts is not None:
            table, noise = complete_counts(given, deviation, grouping)
        elif deviation.any():
            table, noise = complete_counts(given * grouping.sizes[:, None], deviation, grouping)
        else:
            table, noise = counts_from_proportions(given, grouping), deviation
    except ValueError as error:
        if names is None or len(names) < 2:
            raise
        raise ValueError(
            f"The columns {show_some(names)} of {what} were read as classes. Leave out any that "
            f"are not, or move the bag ids to the index. {error}"
        ) from None
    if classes is None:
        return ReportRows.of(grouping, Counts(table, noise))
    if len(positions) == 1:
        positions = np.array([1 - positions[0], positions[0]])
    placed = np.zeros((len(table), len(classes)))
    placed[:, positions] = table
    placed, classes = sort_classes(placed, classes)
    return ReportRows.of(grouping, Counts(placed, noise), classes)


def _read_deviation(count_noise: Any, grouping: Grouping) -> np.ndarray:
    if np.isscalar(count_noise) or getattr(count_noise, "ndim", None) == 0 or count_noise is None:
        table = np.full((grouping.n_bags, 1), as_numbers(count_noise, "count_noise"))
    else:
        table = align(count_noise, grouping, "count_noise").table
    if table.shape[1] != 1 or not np.isfinite(table).all() or table.min() < 0:
        raise ValueError(
            "count_noise is the standard deviation of the noise on a count. It must be one "
            "number of at least 0, or one for each bag."
        )
    return table[:, 0]


def _split_off_labelled(report: Report, grouping: Grouping, known: Factors) -> ReportRows:
    """Make each labelled row a bag of one, and take it out of the bag that it was in."""
    n_bags, n_classes = report.observed.counts.shape
    rows = np.flatnonzero(known.codes >= 0)
    codes = _class_numbers(known.values, report)[known.codes[rows]]
    ones = np.ones(len(rows))
    weights = ones if grouping.multiplicity is None else grouping.multiplicity[rows]
    # The spare last bag takes the rows that had none.
    labelled = np.zeros((n_bags + 1, n_classes))
    np.add.at(labelled, (grouping.index[rows], codes), weights)

    index = grouping.index.copy()
    index[rows] = n_bags + np.arange(len(rows))
    multiplicity = grouping.multiplicity
    if multiplicity is not None:
        multiplicity = np.where(known.codes >= 0, 1.0, multiplicity)
    sizes = total_by_bag(index, multiplicity, n_bags + len(rows))
    rest = _subtract(report, labelled[:-1], sizes[:n_bags], grouping)
    report = replace(
        report,
        observed=Counts(
            np.vstack([rest, np.eye(n_classes)[codes]]), np.append(report.observed.noise, 0 * ones)
        ),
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


def _subtract(
    report: Report, labelled: np.ndarray, sizes: np.ndarray, grouping: Grouping
) -> np.ndarray:
    """Give the counts among the unlabelled rows, of which the bags have `sizes`."""
    counts = report.observed.counts
    rest = counts - labelled
    short = (report.observed.noise == 0) & (rest < 0).any(axis=1)
    # A fractional count comes from a rounded share, so it may fall short by less than a row.
    wrong = short & (labelled > np.ceil(counts) + 1e-6).any(axis=1)
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The labels contradict {words}: its labelled rows have the class counts "
            f"{labelled[bag].tolist()}, but the whole bag has {counts[bag].tolist()}. A "
            "bag's count must include its labelled rows. Give a row that it does not include a "
            "missing bag id. If the counts are noisy, pass count_noise."
        )
    kept = rest[short].clip(min=0)
    rest[short] = kept * (sizes[short] / kept.sum(axis=1).clip(min=1e-300))[:, None]
    return rest
