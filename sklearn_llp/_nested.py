"""Reaching the classifier inside a pipeline or a fitted search."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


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


def step_with(estimator: Any, attribute: str, remedy: str) -> Any:
    """Give the innermost classifier, which must be fitted and have an attribute."""
    estimator = final_step(estimator)[0]
    check_is_fitted(estimator)
    if not hasattr(estimator, attribute):
        raise ValueError(f"This {type(estimator).__name__} has no {attribute}. {remedy}")
    return estimator
