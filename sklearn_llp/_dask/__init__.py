"""Fitting, predicting and scoring on Dask collections. Dask is imported when one is met."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn_llp._optional import require
from sklearn_llp._validation.columns import comes_from

_Method = TypeVar("_Method", bound=Callable[..., Any])


def is_dask(values: Any) -> bool:
    return comes_from(values, "dask")


def dispatch(method: _Method) -> _Method:
    """For a Dask X, call the function of the same name in `methods`, or refuse if there is none."""
    name = method.__name__.lstrip("_")

    @functools.wraps(method)
    def dispatcher(estimator: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X):
            return method(estimator, X, *args, **kwargs)
        require("dask.dataframe", extra="dask", purpose="Dask input")
        methods = importlib.import_module("sklearn_llp._dask.methods")
        if not hasattr(methods, name):
            raise ValueError(
                f"{name} needs rows in memory. Compute some whole bags, or a partition of labelled "
                "rows, and pass those."
            )
        return getattr(methods, name)(estimator, X, *args, **kwargs)

    return cast(_Method, dispatcher)
