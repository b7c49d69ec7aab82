"""Telling numeric bag ids from rows' values, where a search hands a score its ``y`` alone."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._validation.labels import USE_SEARCHES


def moments_of_ids(bags: Bags) -> tuple[float, float] | None:
    """Give the mean and deviation of the rows' bag ids, if those are numbers."""
    if bags.ids is None or bags.ids.dtype.kind not in "iuf":
        return None
    ids = bags.ids.astype(float)
    mean = np.average(ids, weights=bags.sizes)
    return float(mean), float(np.sqrt(np.average((ids - mean) ** 2, weights=bags.sizes)))


def refuse_ids_as_values(values: Array, mean: float, deviation: float) -> None:
    """Refuse whole values that are spread as the ids in `fit` were, or that come bag by bag."""
    n_distinct = len(np.unique(values))
    if (values % 1).any() or n_distinct < 2:
        return
    are_alike = np.hypot(values.mean() - mean, values.std() - deviation) < deviation / 3
    are_runs = np.count_nonzero(np.diff(values)) + 1 == n_distinct <= len(values) / 2
    if are_alike or are_runs:
        raise ValueError(
            "y looks like the bag ids that fit was given, and not like the rows' values. Pass the "
            "means too, as in score(X, bag_ids, means). In scikit-learn's own tools, pass "
            f"y = total_targets(bag_ids, totals), with cv=BagKFold(). {USE_SEARCHES} If y does "
            "hold the values, call sklearn.metrics.r2_score on the predictions."
        )
