"""The ledger: everything that one call says about its bags, checked and in one form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_llp._validation.alignment import align
from sklearn_llp._validation.classes import classes_around, name_columns, sort_classes
from sklearn_llp._validation.columns import (
    Factors,
    as_numbers,
    as_weights,
    check_length,
    factorize,
    locate,
    show,
    show_some,
)
from sklearn_llp._validation.counts import complete_counts, counts_from_proportions
from sklearn_llp._validation.ids import Grouping, refuse_missing_ids, total_by_bag


@dataclass(frozen=True, eq=False, repr=False)
class Ledger:
    """The facts about B bags, which hold however their rows are sliced later.

    Attributes
    ----------
    ids : array
        The ids of the first bags. The bags after those, or with None, are labelled rows.
    classes : array of shape (C,), or None if nothing named them
    counts, sizes, noise, weights : arrays
        As in `Bags`, but never None, and with bags of size or weight zero.
    n_rows : array of shape (B,)
        How many rows of positive multiplicity the whole bag has.
    """

    ids: np.ndarray
    classes: np.ndarray | None
    counts: np.ndarray
    sizes: np.ndarray
    noise: np.ndarray
    weights: np.ndarray
    n_rows: np.ndarray

    def describe(self, bag: int) -> str:
        has_id = bag < len(self.ids) and self.ids[bag] is not None
        return f"bag {show(self.ids[bag])}" if has_id else "a labelled row"


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows, each with its bag's number in a ledger, and its multiplicity (None for ones)."""

    ledger: Ledger
    index: np.ndarray
    multiplicity: np.ndarray | None


def read_bags(
    bag_ids: Any,
    proportions: Any,
    *,
    counts: Any = None,
    classes: Any = None,
    count_noise: Any = 0.0,
    multiplicity: Any = None,
    labels: Any = None,
    n_rows: int | None = None,
    known_classes: np.ndarray | None = None,
    multiplicity_name: str = "multiplicity",
) -> Rows:
    """Read the arguments of `bag_targets`, or of a direct call on `n_rows` rows."""
    ids, index, is_sorted = factorize(bag_ids, "bag_ids")
    if n_rows is not None:
        check_length("bag_ids", len(index), n_rows)
    missing, known = index < 0, None
    if labels is not None:
        known = factorize(labels, "labels")
        check_length("labels", len(known.codes), len(index))
        missing &= known.codes < 0
    refuse_missing_ids(missing, "bag_ids")
    if not len(ids):
        raise ValueError("bag_ids holds no bag. If every row is labelled, pass the labels as y.")
    multiplicity = as_weights(multiplicity, multiplicity_name, len(index))
    sizes = total_by_bag(index, multiplicity, len(ids))
    grouping = Grouping(bag_ids, ids, is_sorted, index, multiplicity, sizes)

    table, noise, classes = _read_counts(
        grouping, proportions, counts, classes, count_noise, known_classes
    )
    rows_in_bag = count_rows(index, multiplicity, len(ids))
    ledger = Ledger(ids, classes, table, sizes, noise, np.ones(len(ids)), rows_in_bag)
    if known is None or not len(known.values):
        return Rows(ledger, index, multiplicity)
    return _split_off_labelled(ledger, grouping, known)


def count_rows(index: np.ndarray, multiplicity: np.ndarray | None, n_bags: int) -> np.ndarray:
    return total_by_bag(index, None if multiplicity is None else multiplicity > 0, n_bags)


def _read_counts(
    grouping: Grouping,
    proportions: Any,
    counts: Any,
    classes: Any,
    count_noise: Any,
    known_classes: Any,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Give the counts, the variance of their noise, and the sorted classes."""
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
        return table, noise, None
    if len(positions) == 1:
        positions = np.array([1 - positions[0], positions[0]])
    placed = np.zeros((len(table), len(classes)))
    placed[:, positions] = table
    placed, classes = sort_classes(placed, classes)
    return placed, noise, classes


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


def _split_off_labelled(ledger: Ledger, grouping: Grouping, known: Factors) -> Rows:
    """Make each labelled row a bag of one, and take it out of the bag that it was in."""
    n_bags, n_classes = ledger.counts.shape
    rows = np.flatnonzero(known.codes >= 0)
    codes = _class_numbers(known.values, ledger)[known.codes[rows]]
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
    rest = _subtract(ledger, labelled[:-1], sizes[:n_bags], grouping)
    ledger = replace(
        ledger,
        counts=np.vstack([rest, np.eye(n_classes)[codes]]),
        sizes=sizes,
        noise=np.append(ledger.noise, 0 * ones),
        weights=np.append(ledger.weights, weights),
        n_rows=count_rows(index, multiplicity, len(sizes)),
    )
    return Rows(ledger, index, multiplicity)


def _class_numbers(labels: np.ndarray, ledger: Ledger) -> np.ndarray:
    classes = np.arange(ledger.counts.shape[1]) if ledger.classes is None else ledger.classes
    numbers = locate(labels, classes)
    if numbers.min() < 0:
        raise ValueError(
            f"labels holds {show(labels[numbers.argmin()])}, which is not among the classes "
            f"{show_some(classes)}. Name the classes with classes=..., and mark an unknown label "
            "with None or NaN."
        )
    return numbers


def _subtract(
    ledger: Ledger, labelled: np.ndarray, sizes: np.ndarray, grouping: Grouping
) -> np.ndarray:
    """Give the counts among the unlabelled rows, of which the bags have `sizes`."""
    rest = ledger.counts - labelled
    short = (ledger.noise == 0) & (rest < 0).any(axis=1)
    # A fractional count comes from a rounded share, so it may fall short by less than a row.
    wrong = short & (labelled > np.ceil(ledger.counts) + 1e-6).any(axis=1)
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The labels contradict {words}: its labelled rows have the class counts "
            f"{labelled[bag].tolist()}, but the whole bag has {ledger.counts[bag].tolist()}. A "
            "bag's count must include its labelled rows. Give a row that it does not include a "
            "missing bag id. If the counts are noisy, pass count_noise."
        )
    kept = rest[short].clip(min=0)
    rest[short] = kept * (sizes[short] / kept.sum(axis=1).clip(min=1e-300))[:, None]
    return rest
