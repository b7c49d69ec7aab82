"""What an estimator needs of a model, before and after training."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task

if TYPE_CHECKING:
    from sklearn_llp.models._pilot import Pilot


class Fitted(Stored, ABC):
    """A trained function. It pickles, and holds no training rows."""

    #: The attributes that the estimator shows as its own, such as "coef_".
    exposes: ClassVar[tuple[str, ...]] = ()
    #: What the entries of an exposed ``history_`` count.
    history_step: ClassVar[str] = "Epoch"
    #: Whether it was fitted beside contextual effects, which predictions leave out. A dataclass
    #: that can be declares it as a field, or `replace` would drop it.
    has_context: bool = False

    @abstractmethod
    def logits(self, X: Any) -> Array:
        """Give float64 logits, (n, K), for rows that the model's `_check_X` has passed."""

    def rescaled(self, unit: float, origin: float) -> "Fitted":
        """Give the function ``origin + unit * logits``."""
        return Rescaled(self, unit, origin)


@dataclass(eq=False)
class Rescaled(Fitted):
    """A function that was trained in other units. What it exposes stays in those."""

    inner: Fitted
    unit: float
    origin: float

    def logits(self, X: Any) -> Array:
        return self.origin + self.unit * self.inner.logits(X)

    @property
    def exposes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.inner.exposes

    @property
    def history_step(self) -> str:  # type: ignore[override]
        return self.inner.history_step

    def __getattr__(self, name: str) -> Any:
        if "inner" in vars(self) and name in self.exposes:
            return getattr(self.inner, name)
        raise AttributeError(name)


class Model(Stored, BaseEstimator, ABC):
    """The parameters of a function and of its training. It knows no particular objective."""

    #: What the model takes: "any_objective", or else only fixed weights on labels; "dask", if it
    #: reads rows only through `Data`'s methods; "partial_fit", if it has `_partial_fit`;
    #: and "overlaps", if it reads rows only through `products`, and holds none out. What a model
    #: cannot take, it learns from soft labels.
    _accepts: ClassVar[frozenset[str]] = frozenset({"any_objective"})
    #: Whether the logits are linear in X. The fitted function then has ``coef_``.
    _is_linear: ClassVar[bool] = False
    #: Whether it may fit its training labels exactly, so that other rows must calibrate it.
    _may_memorise: ClassVar[bool] = False

    @property
    def _has_intercept(self) -> bool:
        return True

    def _prepare(self, data: Data, *, seed: int) -> Data:
        """Do the work that depends on the rows alone, once for all fits to them or to a part."""
        return data

    @abstractmethod
    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> Fitted:
        """Check the parameters, then minimise the task's objective."""

    def _fit_from(
        self, pilot: "Pilot", data: Data, task: Task, *, seed: int, verbose: int
    ) -> Fitted:
        """Do `_fit`, given a pilot fit to the same rows, which the model may start from."""
        return self._fit(data, task, seed=seed, verbose=verbose)

    def _pilot_task(self, task: Task) -> Task:
        """Give what the pilot fit minimises, where the model itself trains on `task`."""
        return Task.of_likelihood(task.likelihood.for_training(), task.likelihood)

    def _partial_fit(
        self, data: Data, task: Task, previous: Fitted | None, *, seed: int, verbose: int
    ) -> Fitted:
        """Go on from an earlier fit, with one pass over new bags."""
        raise NotImplementedError

    def _is_warming_up(self, previous: Fitted | None) -> bool:
        """Tell whether a stream's next batch still goes to its task's warm-up."""
        return previous is None

    def _with_penalty_of(self, fitted: Any) -> "Model":
        """Give a model that keeps a fit's penalty, where it can be told one."""
        return self

    def _rows_for_pilot(self, X: Any) -> Any:
        """Give checked rows in a form that the pilot's model takes."""
        return X

    def _check_loss(self, loss: str) -> None:
        """Refuse a row loss that the model would ignore."""

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        """Validate and convert rows, recording or checking the estimator's feature names."""
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
        )

    def _update_tags(self, tags: Tags) -> None:
        """Tell scikit-learn what input this model takes."""
        tags.input_tags.sparse = True
