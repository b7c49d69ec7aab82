"""Metrics are for the second of two classes, so the user's positive class is put there."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._nested import final_step
from sklearn_llp._targets.class_order import first_report, stated_classes
from sklearn_llp._targets.supervision import Supervision
from sklearn_llp._validation.columns import locate, show


def stated_order(estimator: Any, y: Any) -> Array:
    """Give the positions of an estimator's classes in the order that its `fit` was given them.

    Targets that name no class are in that order.
    """
    stated = getattr(final_step(estimator)[0], "_stated_classes", None)
    classes, report = np.asarray(estimator.classes_), first_report(y)
    # Bounds and pools that name their classes cannot be turned round, and need not be.
    is_fixed = (
        report is not None and report.classes is not None and not report.observed.gives_counts
    )
    return np.arange(len(classes)) if stated is None or is_fixed else locate(stated, classes)


def in_stated_order(estimator: Any, y: Any, proba: Array) -> tuple[Array, Array | None]:
    """Arrange an estimator's probabilities, and its classes, as `stated_order` says."""
    if not hasattr(estimator, "classes_"):
        return proba, None
    order = stated_order(estimator, y)
    return np.asarray(proba)[:, order], np.asarray(estimator.classes_)[order]


def positive_last(y: Any, supervision: Supervision, proba: Array) -> tuple[Supervision, Array]:
    """Swap two classes, if the one that `y` calls positive is the first."""
    stated, (bags, classes, rows) = stated_classes(y), supervision
    is_swapped = stated is not None and len(classes) == 2 and np.array_equal(stated[::-1], classes)
    if not is_swapped or not bags.observed.gives_counts:
        return supervision, proba
    bags = replace(bags, observed=bags.observed.with_classes(np.array([1, 0]), 2))
    return Supervision(bags, classes[::-1], rows), proba[:, ::-1]


def refuse_reversed(proba: Array, bags: Bags, classes: Array) -> None:
    """Refuse an unnamed column of probabilities that is clearly the first class's."""
    expected, counts = bags.total(proba), bags.observed.estimated_counts(bags.sizes)[:, 1]
    gains = ((expected[:, 1] - counts) ** 2 - (expected[:, 0] - counts) ** 2) / bags.sizes
    if len(gains) > 2 and gains.mean() * np.sqrt(len(gains)) > 3 * gains.std():
        raise ValueError(
            f"One column of probabilities is that of {show(classes[1])}, the second of the sorted "
            f"classes, but it fits the counts of {show(classes[0])} far better. Pass both columns "
            f"of predict_proba, or classes=[{show(classes[1])}, {show(classes[0])}]."
        )
