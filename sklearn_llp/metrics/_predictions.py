"""Reading a model's probabilities together with the bags that they are judged against."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_llp._arrays import Array
from sklearn_llp._objectives import link
from sklearn_llp._targets.class_order import stated_classes
from sklearn_llp._targets.supervision import Supervision, read_supervision
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._validation.classes import class_positions
from sklearn_llp._validation.columns import show_some
from sklearn_llp._validation.counts import rounding_slack
from sklearn_llp._validation.frames import columns_of
from sklearn_llp._validation.labels import USE_TARGETS
from sklearn_llp.metrics._positive_class import refuse_reversed


def read_predictions(
    y: Any,
    proba: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    needs_counts: str | None = "This function",
) -> tuple[Supervision, Array]:
    """Return the bags in `y`, and the probabilities, (n, C), of the rows that count.

    A single column is for the class that it is named after, or `pos_label`, or the second.
    """
    try:
        table = check_array(proba, ensure_2d=False, dtype=np.float64, input_name="proba")
    except (TypeError, ValueError) as error:
        raise ValueError(f"proba must be the output of predict_proba, after y. {error}") from error
    n_named = None if classes is None else np.size(classes)
    is_single = table.ndim == 1 or (table.shape[1] == 1 and n_named != 1)
    if is_single:
        table = np.column_stack([1 - table, table])
    misses = np.abs(table.sum(axis=1) - 1)
    if table.min() < -1e-6 or (misses.max() > 1e-3 and (misses > rounding_slack(table)).any()):
        raise ValueError(
            "proba must hold probabilities, between 0 and 1, with each row summing to 1. Pass the "
            "output of predict_proba, not of predict or decision_function. If it was rounded "
            "coarsely, divide each row by its sum."
        )
    n_columns = table.shape[1]
    options: Any = {"classes": classes, "purpose": "score", "needs_counts": needs_counts}
    supervision = read_supervision(y, sample_weight=sample_weight, n_rows=len(table), **options)
    if n_named == n_columns:  # a label that the model never saw has no probability
        table = np.pad(table, [(0, 0), (0, len(supervision.classes) - n_columns)])
    if len(supervision.classes) != table.shape[1] or n_named not in (None, n_columns):
        raise ValueError(
            f"proba is for {table.shape[1]} classes, but y has {len(supervision.classes)}: "
            f"{show_some(supervision.classes)}. Give proba a column for each class, and name the "
            f"columns with classes=. {USE_TARGETS}"
        )
    names = [*_column_names(proba), pos_label] if is_single else _column_names(proba)
    places = [place for place in class_positions(names, supervision.classes) if place >= 0]
    is_named = bool(places) or classes is not None
    if is_single:
        places = [1, 0] if places[:1] == [0] else []
    if sorted(places) == list(range(n_columns)):
        table = table[:, np.argsort([*places, *range(n_columns, table.shape[1])])]
    table = table if supervision.rows is None else table[supervision.rows]
    table = np.clip(table, 0, 1)
    if is_single and not is_named and stated_classes(y) is not None:
        refuse_reversed(table, supervision.bags, supervision.classes)
    return supervision, table / table.sum(axis=1, keepdims=True)


def read_logits(y: Any, proba: ArrayLike, **options: Any) -> Data:
    """Return any targets, with the logits of the probabilities as their rows."""
    (bags, _, _), table = read_predictions(y, proba, needs_counts=None, **options)
    return InMemoryData(as_logits(table), bags)


def _column_names(proba: Any) -> list[Any]:
    """Return the names of a DataFrame's columns, or of a Series, unless they are just 0, 1, ..."""
    names = [name for name, _ in columns_of(proba) or [(getattr(proba, "name", None), proba)]]
    return [] if names == list(range(len(names))) else names


def log_of(proba: Array) -> Array:
    """Return the log of probabilities, which are kept off zero as in scikit-learn's log loss."""
    return np.log(np.maximum(proba, np.finfo(float).eps))


def as_logits(proba: Array) -> Array:
    return link.logits_of(log_of(proba))
