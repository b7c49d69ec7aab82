"""Reading a model's probabilities together with the bags that they are judged against."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_llp._arrays import Array
from sklearn_llp._bags.reading import Supervision, read_supervision
from sklearn_llp._objectives import link


def read_predictions(
    y: Any,
    proba: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Supervision, Array]:
    """Give the bags in `y`, and the probabilities, (n, C), of the rows that count."""
    table = check_array(proba, ensure_2d=False, dtype=np.float64, input_name="proba")
    if table.ndim == 1 or table.shape[1] == 1:
        table = np.column_stack([1 - table, table])
    if table.min() < -1e-6 or np.abs(table.sum(axis=1) - 1).max() > 1e-3:
        raise ValueError(
            "proba must hold probabilities, between 0 and 1, with each row summing to 1. Pass the "
            "output of predict_proba, not of decision_function."
        )
    supervision = read_supervision(
        y, sample_weight=sample_weight, n_rows=len(table), classes=classes, purpose="score"
    )
    if len(supervision.classes) != table.shape[1]:
        raise ValueError(
            f"proba is for {table.shape[1]} classes, but y has {len(supervision.classes)}: "
            f"{supervision.classes.tolist()}. Give proba a column for each class, and name the "
            "columns with classes=."
        )
    table = table if supervision.rows is None else table[supervision.rows]
    return supervision, np.clip(table, 0, 1)


def as_logits(proba: Array) -> Array:
    """Give logits for probabilities, which are kept off zero as in scikit-learn's log loss."""
    return link.logits_of(np.log(np.maximum(proba, np.finfo(float).eps)))
