"""A scikit-learn regressor in the role of a model. It takes only single rows' values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sklearn_llp._arrays import Array
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._wrapped import Wrapped, last_step


@dataclass(eq=False)
class FittedRegressor(Fitted):
    """A regressor's predictions, as raw outputs in the standard units of `scale`."""

    exposes = ("estimator_",)

    estimator_: Any
    scale: Any

    def logits(self, X: Any) -> Array:
        return self.scale.raw_of(np.asarray(self.estimator_.predict(X), float).reshape(-1, 1))


class WrappedRegressor(Wrapped):
    """Trains a clone of a regressor on rates in their own unit, weighted by their exposure."""

    def __init__(self, regressor: Any, scale: Any = None) -> None:
        if not (hasattr(type(regressor), "__sklearn_tags__") and is_regressor(regressor)):
            raise ValueError(
                "model must be an instance of a class in sklearn_llp.models, such as Linear(), or "
                f"a scikit-learn regressor that takes sample_weight; got {regressor!r}."
            )
        inner = last_step(regressor)[1]
        if not has_fit_parameter(inner, "sample_weight") or get_tags(inner).input_tags.pairwise:
            raise ValueError(
                f"{type(inner).__name__}.fit must take rows and a sample_weight. Use a regressor "
                "that does, and put any search around this estimator."
            )
        self.wrapped, self.scale = regressor, scale

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedRegressor:
        rates, weights = self.scale.rates_of(data.bags), data.bags.bag_copies
        return FittedRegressor(self._trained(data.X, rates, weights, seed, verbose), self.scale)
