"""What an estimator needs of a model, before and after training."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective


class Fitted(ABC):
    """A trained function. It pickles, and holds no training rows."""

    #: The attributes that the estimator shows as its own, such as "coef_".
    exposes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def logits(self, X: Any) -> Array:
        """Give float64 logits, (n, K), for rows that the model's `_check_X` has passed."""


class Model(BaseEstimator, ABC):
    """The parameters of a function and of its training. It knows no particular objective.

    A model that can learn a batch at a time also has
    ``_partial_fit(X, bags, objective, previous: Fitted | None, *, seed, verbose) -> Fitted``.
    """

    @abstractmethod
    def _fit(self, X: Any, bags: Bags, objective: Objective, *, seed: int, verbose: int) -> Fitted:
        """Check the parameters, then minimise the objective."""

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        """Validate and convert rows, recording or checking the estimator's feature names."""
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
        )

    def _update_tags(self, tags: Tags) -> None:
        """Tell scikit-learn what input this model takes."""
        tags.input_tags.sparse = True
