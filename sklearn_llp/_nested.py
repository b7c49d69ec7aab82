"""Reaching the classifier inside a pipeline or a fitted search."""

from typing import Any

from sklearn.pipeline import Pipeline


def final_step(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Give the innermost classifier, and any rows X as the steps before it transform them."""
    while isinstance(estimator, Pipeline) or hasattr(estimator, "best_estimator_"):
        if not isinstance(estimator, Pipeline):
            estimator = estimator.best_estimator_
            continue
        if X is not None and len(estimator) > 1:
            X = estimator[:-1].transform(X)
        estimator = estimator[-1]
    return estimator, X
