"""The neural network model."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._parameters import check_choice, check_flag, check_number
from sklearn_llp.models._base import Model
from sklearn_llp.models._network.blueprint import Blueprint
from sklearn_llp.models._network.fitted import FittedNetwork
from sklearn_llp.models._network.inputs import location_and_spread, row_shape
from sklearn_llp.models._network.pickling import portable, restored
from sklearn_llp.models._network.plan import DENSE
from sklearn_llp.models._network.runtime import check_device, load_tensorflow


class Network(Model):
    """A Keras network, trained by Adam on batches of whole bags."""

    def __init__(
        self,
        architecture: str | Callable[[tuple[int, ...], int], Any] = "mlp",
        *,
        hidden: int | Sequence[int] | None = None,
        input_shape: Sequence[int] | None = None,
        standardize: bool | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: Literal["cosine", "constant"] = "cosine",
        weight_decay: float | Literal["auto"] = "auto",
        epochs: int | Literal["auto"] = "auto",
        batch_size: int | Literal["auto"] = "auto",
        chunk_size: int | Literal["auto"] = "auto",
        centring: bool = True,
        validation_fraction: float | Literal["auto"] | None = "auto",
        device: str = "auto",
        dtype: Any = "float32",
        strategy: Callable[[], Any] | None = None,
    ) -> None:
        self.architecture = architecture
        self.hidden = hidden
        self.input_shape = input_shape
        self.standardize = standardize
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.epochs = epochs
        self.batch_size = batch_size
        self.chunk_size = chunk_size
        self.centring = centring
        self.validation_fraction = validation_fraction
        self.device = device
        self.dtype = dtype
        self.strategy = strategy

    def _fit(
        self, X: Any, bags: Bags, objective: Objective, *, seed: int, verbose: int
    ) -> FittedNetwork:
        self._check_training_parameters()
        load_tensorflow()
        from sklearn_llp.models._network.training import Training

        return Training(self, self._blueprint(X, bags, seed), X, bags, objective).run(verbose)

    def _on_epoch(self, rows: Array, logits: Array) -> None:
        """For a benchmark to override: the rows trained on, and the logits behind "row_loss"."""

    def _check_training_parameters(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0, also=("auto",))
        check_choice("schedule", self.schedule, ("cosine", "constant"))
        check_number("weight_decay", self.weight_decay, at_least=0, also=("auto",))
        for name in ("epochs", "batch_size", "chunk_size"):
            check_number(name, getattr(self, name), at_least=1, whole=True, also=("auto",))
        check_flag("centring", self.centring)
        fraction = self.validation_fraction
        check_number("validation_fraction", fraction, at_least=0, below=1, also=("auto", None))
        check_device(self.device)
        if self.strategy is not None and not callable(self.strategy):
            raise ValueError(
                "strategy must be a function that makes one, such as "
                f"tf.distribute.MirroredStrategy without the brackets; got {self.strategy!r}."
            )
        if self.strategy is not None and self.device != "auto":
            raise ValueError("A strategy chooses its own devices. Leave device='auto' with it.")

    def _blueprint(self, X: Any, bags: Bags, seed: int) -> Blueprint:
        self._check_architecture()
        hidden = _sizes("hidden", self.hidden)
        shape = row_shape(X, _sizes("input_shape", self.input_shape))
        standardize = self.standardize
        if isinstance(standardize, str) and standardize == "auto":
            standardize = isinstance(self.architecture, str)
        if not isinstance(standardize, bool | np.bool_):
            raise ValueError(f"standardize must be 'auto', True or False; got {standardize!r}.")
        dtypes = [
            name for name in ("float32", "float64") if self.dtype in (name, getattr(np, name))
        ]
        if not dtypes:
            raise ValueError(f"dtype must be 'float32' or 'float64'; got {self.dtype!r}.")
        scaling: tuple[Array, ...] = ()
        if standardize:
            weights = bags.by_row_weight(np.ones(bags.n_rows))
            if self.architecture in DENSE:
                flat = location_and_spread(X, weights, (math.prod(shape),))
                scaling = tuple(values.reshape(shape) for values in flat)
            else:
                scaling = location_and_spread(X, weights, shape)
        return Blueprint(
            self.architecture, hidden, shape, bags.n_outputs, dtypes[0], seed, *scaling
        )

    def _check_architecture(self) -> None:
        import keras

        from sklearn_llp.models._network.architectures import BODIES

        if isinstance(self.architecture, keras.Layer):
            raise ValueError(
                "architecture must be a function (input_shape, n_outputs) -> keras.Model, not a "
                "model itself, so that each fit starts afresh. The function may load weights."
            )
        if not callable(self.architecture):
            check_choice("architecture, unless a function,", self.architecture, BODIES)
        if self.hidden is not None and self.architecture != "mlp":
            raise ValueError("hidden applies only to architecture='mlp'. Leave it at None.")

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32, np.uint8]}
        if getattr(X, "ndim", 2) == 2 and not isinstance(X, list | tuple):
            return validate_data(estimator, X, reset=reset, **options)
        X = check_array(X, allow_nd=True, input_name="X", estimator=estimator, **options)
        # An image's features are its values, however they are laid out.
        flat = np.broadcast_to(0, (len(X), X[0].size))
        validate_data(estimator, flat, reset=reset, skip_check_array=True)
        return X

    def _update_tags(self, tags: Tags) -> None:
        super()._update_tags(tags)
        tags.input_tags.three_d_array = True

    def __getstate__(self) -> dict[str, Any]:
        return {name: portable(value) for name, value in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: restored(value) for name, value in state.items()})


def _sizes(name: str, value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    sizes = tuple(value) if np.iterable(value) else (value,)
    if not all(isinstance(size, Integral) and size >= 1 for size in sizes):
        raise ValueError(f"{name} must be whole numbers of at least 1, or None; got {value!r}.")
    return tuple(map(int, sizes))
