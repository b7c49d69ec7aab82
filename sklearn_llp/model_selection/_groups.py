"""Which rows belong together, for splitting. The cut-bag rule does not apply here."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn import get_config

from sklearn_llp._targets.entries import is_bag_targets, read_targets
from sklearn_llp._targets.report import ReportRows
from sklearn_llp._validation.columns import check_length, factorize
from sklearn_llp._validation.ids import refuse_missing_ids
from sklearn_llp._validation.labels import USE_SEARCHES, read_labels

# Ids taken for labels get their bags cut, which a direct call to `fit` cannot detect afterwards.
_MAX_PLAIN_CLASSES = 10


def bag_numbers(y: Any, groups: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's bag as a number from 0, and how many rows each bag stands for.

    The bags are `groups` if given, or else those of bag targets. Plain labels are bags of one.
    """
    if groups is not None and is_bag_targets(groups):
        index, weights = _from_targets(groups, "groups")
    elif groups is not None:
        index, weights = factorize(groups, "groups").codes, None
        refuse_missing_ids(index < 0, "groups")
    if is_bag_targets(y):
        bags, weights = _from_targets(y, "y")
        if groups is None:
            index = bags
        else:
            _check_nested(bags, index)
    elif groups is None and _are_values(y):
        index, weights = np.arange(len(y)), None
    elif groups is None:
        try:
            classes, codes = read_labels(y)
        except ValueError as error:
            raise ValueError(
                "The bags are unknown, since y holds neither bag targets nor labels. Pass "
                f"y = bag_targets(bag_ids, proportions), or groups=bag_ids. {USE_SEARCHES}"
            ) from error
        if len(classes) > _MAX_PLAIN_CLASSES:
            raise ValueError(
                f"y has {len(classes)} distinct values, so it looks like bag ids. To keep bags "
                "whole, pass y = bag_targets(bag_ids, proportions), or without y, groups=bag_ids. "
                f"For counts, or so many classes, use scikit-learn's splitters. {USE_SEARCHES}"
            )
        index, weights = np.arange(len(codes)), None
    return index, np.bincount(index, weights)


def refuse_ids_as_y(y: Any, groups: Any) -> None:
    """Stop a search that would score against bag ids. It would turn the score's error into NaN.

    With metadata routing, the search itself insists that the score gets the proportions.
    """
    if y is None or groups is None or is_bag_targets(y) or get_config()["enable_metadata_routing"]:
        return
    if np.array_equal(y, groups):
        raise ValueError(
            "y holds the same bag ids as groups, so a score would take the ids for labels or "
            "values. Pass y = bag_targets(bag_ids, proportions), or total_targets, which need no "
            f"groups. To split alone, leave y out. {USE_SEARCHES}"
        )


def _are_values(y: Any) -> bool:
    """Tell a regressor's plain values from ids, and from means that a bag's rows repeat."""
    values = np.asarray(y)
    is_fractional = values.dtype.kind == "f" and values.ndim == 1 and (values % 1 > 0).any()
    return bool(is_fractional and 2 * len(np.unique(values)) > len(values))


def count_bags(y: Any, sample_weight: Any) -> float:
    """Count the bags or the labels, with their weights."""
    if not is_bag_targets(y):
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        # Fractional weights are sampling weights, whose scale says nothing. This is Kish's size.
        return float(
            weights.sum() ** 2 / (weights @ weights) if (weights % 1).any() else weights.sum()
        )
    rows = read_targets(y)
    return float(rows.report.weights[np.unique(rows.index)].sum())


def _from_targets(y: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    rows = read_targets(y, name)
    if rows.rows is not None:
        sets, weights = _linked_sets(rows, len(y))
        if _link_most_rows(sets, weights):
            observed = rows.report.observed
            remedy = (
                "Use BagGridSearchCV with a number as cv, which splits the counts instead, or score"
                if observed.gives_counts or observed.gives_totals
                else "Nor can withheld counts or pools be split. To compare models, score them"
            )
            raise ValueError(
                "These reports are crossed: their bags link most rows together, so no rows can be "
                f"held out. {remedy} on the reports of other rows, such as a later week's."
            )
        return sets, weights
    weights = rows.report.weights[rows.index]
    if rows.multiplicity is not None:
        weights *= rows.multiplicity
    return factorize(rows.index, name).codes, weights


def _linked_sets(rows: ReportRows, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the sets of rows that no bag of any combined report joins to another."""
    size = n_rows + len(rows.report.sizes)
    links = np.ones(len(rows.index), bool), (rows.rows, n_rows + rows.index)
    sets = connected_components(sparse.coo_array(links, (size, size)), directed=False)[1][:n_rows]
    weights = np.zeros(n_rows)
    weights[rows.rows] = 1 if rows.multiplicity is None else rows.multiplicity
    return factorize(sets, "y").codes, weights


def _link_most_rows(sets: np.ndarray, weights: np.ndarray) -> bool:
    return bool(np.bincount(sets, weights).max() > weights.sum() / 2)


def are_crossed(y: Any) -> bool:
    """Tell whether targets combine reports whose bags leave no rows to be held out."""
    rows = read_targets(y)
    return rows.rows is not None and _link_most_rows(*_linked_sets(rows, len(y)))


def _check_nested(bags: np.ndarray, groups: np.ndarray) -> None:
    check_length("groups", len(groups), len(bags))
    group_of_bag = np.empty(bags.max() + 1, dtype=np.intp)
    group_of_bag[bags] = groups
    strays = group_of_bag[bags] != groups
    if strays.any():
        raise ValueError(
            f"groups would cut bags: the bag of row {strays.argmax()} lies in more than one group. "
            "Leave groups out, or put each bag within one group."
        )
