"""Reading a model's probabilities together with the bags that they are judged against."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_llp._arrays import Array
from sklearn_llp._bags.columns import show_some
from sklearn_llp._bags.labels import USE_TARGETS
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
    n_named = None if classes is None else np.size(classes)
    if table.ndim == 1 or (table.shape[1] == 1 and n_named != 1):
        table = np.column_stack([1 - table, table])
    if table.min() < -1e-6 or np.abs(table.sum(axis=1) - 1).max() > 1e-3:
        raise ValueError(
            "proba must hold probabilities, between 0 and 1, with each row summing to 1. Pass the "
            "output of predict_proba, not of decision_function."
        )
    n_columns = table.shape[1]
    supervision = read_supervision(
        y, sample_weight=sample_weight, n_rows=len(table), classes=classes, purpose="score"
    )
    if n_named == n_columns:  # a label that the model never saw has no probability
        table = np.pad(table, [(0, 0), (0, len(supervision.classes) - n_columns)])
    if len(supervision.classes) != table.shape[1] or n_named not in (None, n_columns):
        raise ValueError(
            f"proba is for {table.shape[1]} classes, but y has {len(supervision.classes)}: "
            f"{show_some(supervision.classes)}. Give proba a column for each class, and name the "
            f"columns with classes=. {USE_TARGETS}"
        )
    table = table if supervision.rows is None else table[supervision.rows]
    table = np.clip(table, 0, 1)
    return supervision, table / table.sum(axis=1, keepdims=True)


def log_of(proba: Array) -> Array:
    """Give the log of probabilities, which are kept off zero as in scikit-learn's log loss."""
    return np.log(np.maximum(proba, np.finfo(float).eps))


def as_logits(proba: Array) -> Array:
    return link.logits_of(log_of(proba))
