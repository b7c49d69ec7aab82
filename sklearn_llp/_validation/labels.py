"""Plain labels, and telling them from bag ids whose proportions were forgotten."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d

from sklearn_llp._validation.columns import factorize, locate, show_some
from sklearn_llp._validation.frames import as_array
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

USE_SEARCHES = (
    "BagGridSearchCV and BagRandomizedSearchCV, in sklearn_llp.model_selection, take "
    "fit(X, bag_ids, proportions), keep bags whole and score them soundly."
)
USE_TARGETS = (
    "If y holds bag ids, pass the proportions too, as in fit(X, bag_ids, proportions). In "
    "scikit-learn's own tools or a metric, pass y = bag_targets(bag_ids, proportions), with "
    f"cv=BagKFold(). {USE_SEARCHES}"
)
USE_REGRESSOR = "For means or sums of a number, use BagLikelihoodRegressor and total_targets."
# A table of counts with this many entries takes 8 GiB.
_MAX_TABLE = 2**30


def read_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's class number."""
    labels = as_array(y, "y")
    if not (labels.size and labels.ndim) or labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y should be a 1d array that is not empty, got an array of shape {labels.shape} "
            "instead. Proportions go after the bag ids, as in fit(X, bag_ids, proportions)."
        )
    labels = column_or_1d(labels, warn=True) if labels.ndim == 2 else labels
    if labels.dtype.kind == "f":
        assert_all_finite(labels, input_name="y")
    classes, codes, _ = factorize(labels, "y")
    if (codes < 0).any():
        raise ValueError(
            f"Input y contains NaN or None, first at position {codes.argmin()}. If only some "
            "labels are known, pass bag_targets(bag_ids, proportions, labels=...)."
        )
    is_continuous = classes.dtype.kind == "f" and not all(map(float.is_integer, classes.tolist()))
    if is_continuous or classes.dtype.kind not in "biufU":
        raise ValueError(
            f"Unknown label type: {'continuous' if is_continuous else 'mixed, or dates'}. Labels "
            f"must be all strings or all whole numbers. {USE_TARGETS} {USE_REGRESSOR}"
        )
    return classes, codes


def warn_if_ids(rows_in_class: np.ndarray) -> None:
    """Warn of more classes than a class has rows, if they are very many or evenly sized."""
    n_classes, n_rows = len(rows_in_class), int(rows_in_class.sum())
    even = np.count_nonzero(rows_in_class != np.median(rows_in_class)) <= 1
    if n_classes**2 <= n_rows or n_classes < (30 if even else 101):
        return
    problem = f"y has {n_classes} distinct values in {n_rows} rows, so it looks like bag ids"
    if n_classes * n_rows > _MAX_TABLE and n_classes > 1000:
        raise ValueError(f"{problem}, and they are too many to be classes. {USE_TARGETS}")
    warn(f"{problem}, but it was read as labels. {USE_TARGETS}", BagWarning)


def refuse_ids(values: np.ndarray, rows_in_class: np.ndarray, classes: np.ndarray) -> None:
    """Refuse values that are mostly not among the known classes. So too for renumbered ones."""
    unseen = locate(values, classes) < 0
    mostly = unseen.sum() >= len(classes) and 2 * rows_in_class[unseen].sum() >= rows_in_class.sum()
    if mostly or (unseen.all() and isinstance(values[0], str) != isinstance(classes[0], str)):
        raise ValueError(
            f"y holds {show_some(values[unseen])}, which are not among the classes "
            f"{show_some(classes)}, so it looks like bag ids without proportions. {USE_TARGETS}"
        )
    numbered = classes.dtype.kind in "iu" and np.array_equal(classes, np.arange(len(classes)))
    if numbered and values.tolist() in ([-1, 1], list(range(1, len(classes) + 1))):
        raise ValueError(
            f"y holds the labels {show_some(values)}, but the classes are {show_some(classes)}, so "
            f"{show_some(values[unseen])} is never predicted. Number the labels as the classes "
            "are, or name the classes in fit, with bag_targets(..., classes=...)."
        )
