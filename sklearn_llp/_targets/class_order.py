"""The order in which the user stated the classes. Of two, the second is the positive one."""

from typing import Any

import numpy as np

from sklearn_llp._targets.entries import is_bag_targets, read_targets
from sklearn_llp._targets.report import Report
from sklearn_llp._validation.columns import as_column, comes_from


def stated_classes(y: Any, bag_ids: Any = None) -> np.ndarray | None:
    """Give the `classes` that bag targets were made with, if they were not sorted."""
    report = first_report(y if bag_ids is None else bag_ids)
    return None if report is None else report.stated_classes


def first_report(y: Any) -> Report | None:
    if comes_from(y, "dask") or not is_bag_targets(y):
        return None
    return read_targets(as_column(y, "y")[:1]).report
