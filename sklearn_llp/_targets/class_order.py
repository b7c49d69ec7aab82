"""Unnamed proportions follow the sorted classes, which misleads a user who gave another order."""

from typing import Any

import numpy as np

from sklearn_llp._targets.entries import is_bag_targets, read_targets
from sklearn_llp._targets.report import Report
from sklearn_llp._validation.columns import as_column, comes_from, show, show_some
from sklearn_llp._validation.layout import names_its_classes
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning


def stated_classes(y: Any, bag_ids: Any) -> np.ndarray | None:
    """Give the `classes` that bag targets were made with, if they were not sorted."""
    report = _first_report(y, bag_ids)
    return None if report is None else report.stated_classes


def check_class_order(
    stated: np.ndarray | None, y: Any, proportions: Any, bag_ids: Any, *, refuse: bool = False
) -> None:
    """Object to proportions that name no class, if classes were `stated` in an unsorted order."""
    if stated is None:
        return
    if (report := _first_report(y, bag_ids)) is not None:
        if report.classes is not None:
            return
    elif proportions is None or names_its_classes(proportions, stated):
        return
    classes = np.sort(stated)
    problem = (
        f"The classes were given as {show_some(stated)}, but proportions that name no class are "
        f"read in the sorted order, {show_some(classes)}"
    )
    if len(classes) == 2:
        problem += f", so one column is the share of {show(classes[1])}"
    fix = "Say which order they are in, with bag_targets(bag_ids, proportions, classes=...)."
    if refuse:
        raise ValueError(f"{problem}. {fix}")
    warn(f"{problem}. {fix}", BagWarning)


def _first_report(y: Any, bag_ids: Any) -> Report | None:
    given = y if bag_ids is None else bag_ids
    if comes_from(given, "dask") or not is_bag_targets(given):
        return None
    return read_targets(as_column(given, "y")[:1]).report
