"""Fitting, predicting and scoring on Dask collections. Dask is imported when one is met."""

import importlib
from typing import TYPE_CHECKING, Any

from sklearn_llp._optional import require
from sklearn_llp._validation.columns import comes_from

if TYPE_CHECKING:
    from sklearn_llp._dask.methods import loss_by_scale, predict_lazily, read_training, score

__all__ = ["is_dask", "loss_by_scale", "predict_lazily", "read_training", "score"]


def is_dask(values: Any) -> bool:
    return comes_from(values, "dask")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("dask.dataframe", extra="dask", purpose="Dask input")
    return getattr(importlib.import_module("sklearn_llp._dask.methods"), name)
