"""The neural network model."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._parameters import check_choice, check_flag, check_number
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._validation.images import count_values
from sklearn_llp.models._base import Model
from sklearn_llp.models._linear.clipping import Clipping
from sklearn_llp.models._network.blueprint import Blueprint
from sklearn_llp.models._network.fitted import FittedNetwork
from sklearn_llp.models._network.inputs import location_and_spread, row_shape
from sklearn_llp.models._network.pickling import portable, restored
from sklearn_llp.models._network.plan import DENSE
from sklearn_llp.models._network.runtime import check_device, load_keras, open_backend
from sklearn_llp.models._pilot import Pilot


class Network(Model):
    """A Keras network, trained by Adam on batches of whole bags. It needs TensorFlow or JAX.

    Rows may be a table, a sparse matrix or an array of images. Bytes and sparse rows are converted
    a batch at a time. No default uses a row's label. See :doc:`/networks`.

    The fitted estimator has these attributes:

    - ``network_``, the Keras model, which maps rows to logits;
    - ``history_``, a dict of lists by epoch: ``"objective"``, ``"row_loss"`` (an estimate of the
      rows' log loss) and, if bags are held out, ``"validation_loss"``;
    - ``n_iter_``, the number of epochs run, and ``best_epoch_``, the one kept, counted from 1.
      It is 0 if the start is the result. Where that was the only training, the others describe it.

    Parameters
    ----------
    architecture : str or callable, default="mlp"
        "mlp", or one of the EasyLLP paper's networks: "adult_nn", "higgs_dnn", "small_convnet",
        "large_convnet" or "resnet11". Or a function ``(input_shape, n_outputs) -> keras.Model``
        that makes new layers on each call and ends in logits. It may load pretrained weights.
    hidden : int or sequence of int, default=None
        The widths of the MLP's layers. None is one layer of 100 units.
    input_shape : sequence of int, default=None
        The shape to give flat rows, such as ``(28, 28, 1)``. None keeps the shape that they have.
    standardize : bool or "auto", default="auto"
        Whether a first layer centres and scales the input. "auto" does so for the named
        architectures, and gives your own the values as they are.
    learning_rate : float or "auto", default="auto"
        Adam's highest rate. "auto" is 0.01 for one hidden layer, 0.003 for the other named
        architectures and 0.001 for your own.
    schedule : {"cosine", "constant"}, default="cosine"
        "cosine" raises the rate over the first 3% of the steps, then lowers it to zero.
    weight_decay : float or "auto", default="auto"
        As in AdamW, sparing biases. "auto" is stronger for fewer bags, and zero for your own
        architecture, whose layers' regularisers always apply.
    epochs : int or "auto", default="auto"
        The most passes over the bags. "auto" is 20 to 30, and up to 200 for small data.
    batch_size : int or "auto", default="auto"
        The mean number of rows in a batch. Bags are never cut, and with `centring` a batch has at
        least four. "auto" is 128 to 1,024, growing with the data.
    chunk_size : int or "auto", default="auto"
        The most rows in one forward pass. A larger batch goes through in chunks, with the same
        gradient unless the network has batch normalisation. "auto" follows the device's
        memory. Lower this to save memory.
    centring : bool, default=True
        Whether to shift each batch's logits to match its total count, and to set the output bias
        after training. Large bags need it, and plain labels are not affected.
    validation_fraction : float, "auto" or None, default="auto"
        The share of the bags that is held out, to stop early and to calibrate the logits. "auto"
        is a tenth, if that is at least 30 bags. With fewer, a trial on two thirds of the bags
        calibrates a fit to all. 0 or None holds out none.
    device : str, default="auto"
        "cpu", "gpu", or a numbered one such as "gpu:1". "auto" is a GPU if there is one.
    dtype : {"float32", "float64"}, default="float32"
        The weights' precision. Under float32, Keras's global mixed-precision policy applies. The
        objective is always computed in float64.
    strategy : callable, default=None
        A function without arguments that makes a ``tf.distribute.Strategy``, such as the class
        ``tf.distribute.MirroredStrategy``. A batch's rows are shared among its replicas.
    augment : None, "images" or callable, default=None
        Random changes that leave a row's class alone. The network is trained to give a changed row
        the class that the bags suggest for the plain one, which doubles an epoch's cost. "images"
        shifts them, and mirrors colour images. Or give a function that makes a Keras layer.
    start : {"auto", "smooth", None}, default="auto"
        "smooth" first trains on the posterior of a :class:`Smooth` fit, which is far better with
        large bags. "auto" does so for :class:`~sklearn_llp.BagLikelihoodClassifier` and the
        regressor, unless held-out bags speak against it.
    jit_compile : bool or "auto", default="auto"
        Whether XLA compiles the step. "auto" follows Keras on JAX and on an accelerator. On
        TensorFlow's CPU it compiles all but the network, in long fits.

    Examples
    --------
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.models import Network
    >>> BagLikelihoodClassifier(model=Network("mlp", hidden=(64, 32)))
    BagLikelihoodClassifier(model=Network(hidden=(64, 32)))
    """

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
        augment: Literal["images"] | Callable[[], Any] | None = None,
        start: Literal["auto", "smooth"] | None = "auto",
        jit_compile: bool | Literal["auto"] = "auto",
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
        self.augment = augment
        self.start = start
        self.jit_compile = jit_compile

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedNetwork:
        pilot = Pilot(self, data, self._pilot_task(task), seed)
        return self._fit_from(pilot, data, task, seed=seed, verbose=verbose)

    def _fit_from(
        self, pilot: Pilot, data: Data, task: Task, *, seed: int, verbose: int
    ) -> FittedNetwork:
        self._check_training_parameters()
        backend = open_backend(self.device, self.strategy)
        from sklearn_llp.models._network.fitting import Fitting

        with backend.session():
            n_outputs = task.likelihood.n_outputs(data.bags)
            blueprint = self._blueprint(data.X, data.bags, n_outputs, seed)
            # Standardising would squeeze a swamped column's other values into a point.
            is_table = (
                len(blueprint.input_shape) == data.X.ndim - 1 == 1 and data.X.dtype.kind == "f"
            )
            clipping = Clipping.of(data) if is_table and blueprint.mean is not None else None
            if clipping:
                data = data.transformed(clipping)
                blueprint = self._blueprint(data.X, data.bags, n_outputs, seed)
            fitted = Fitting(self, backend, blueprint, data, task, pilot).run()
            fitted.clipping = clipping
            return fitted

    def _rows_for_pilot(self, X: Any) -> Any:
        if sparse.issparse(X):
            return X
        shape = row_shape(X, _sizes("input_shape", self.input_shape))
        if len(shape) in (2, 3):
            return X.reshape(len(X), *shape)
        X = X.reshape(len(X), -1)
        return X if X.dtype.kind == "f" else X.astype(np.float32)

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
        if self.start is not None:
            check_choice("start, unless None,", self.start, ("auto", "smooth"))
        if not isinstance(self.jit_compile, bool):
            check_choice("jit_compile, unless True or False,", self.jit_compile, ("auto",))
        is_builder = callable(self.augment) and not isinstance(self.augment, load_keras().Layer)
        if not (is_builder or self.augment is None):
            name = "augment, unless None or a function that makes a layer,"
            check_choice(name, self.augment, ("images",))
        if self.strategy is not None and self.jit_compile is True:
            raise ValueError("XLA cannot compile a step across replicas. Leave jit_compile='auto'.")
        if self.strategy is not None and not callable(self.strategy):
            raise ValueError(
                "strategy must be a function that makes one, such as "
                f"tf.distribute.MirroredStrategy without the brackets; got {self.strategy!r}."
            )
        if self.strategy is not None and self.device != "auto":
            raise ValueError("A strategy chooses its own devices. Leave device='auto' with it.")

    def _blueprint(self, X: Any, bags: Bags, n_outputs: int, seed: int) -> Blueprint:
        from sklearn_llp.models._network.architectures import SIZES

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
        keras = load_keras()
        if dtypes == ["float64"] and keras.backend.backend() == "jax":
            raise ValueError("Keras has no float64 on JAX. Use dtype='float32'.")
        mean, spread = self._scaling(X, bags, shape, dtypes[0]) if standardize else (None, None)
        policy = keras.config.dtype_policy().name
        return Blueprint(
            self.architecture,
            hidden,
            shape,
            n_outputs,
            dtypes[0],
            seed,
            mean,
            spread,
            policy=policy if policy.startswith("mixed") and dtypes == ["float32"] else None,
            data_format=keras.config.image_data_format(),
            has_large_ids=X.dtype == np.int64 and not standardize and bool(abs(X).max() > 2**24),
            sizes=dict(SIZES[self.architecture]) if isinstance(self.architecture, str) else {},
        )

    def _scaling(self, X: Any, bags: Bags, shape: tuple[int, ...], dtype: str) -> tuple[Array, ...]:
        weights = bags.row_copies
        if self.architecture in DENSE:
            flat = location_and_spread(X, weights, (math.prod(shape),))
            mean, spread = (values.reshape(shape) for values in flat)
        else:
            mean, spread = location_and_spread(X, weights, shape)
        if np.any(np.abs(mean) * np.finfo(dtype).eps > 0.1 * spread):
            raise ValueError(
                f"A feature varies so little beside its mean that {dtype} rounds much of it away. "
                "Subtract the mean first, as StandardScaler does."
            )
        return mean, spread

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
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32, np.uint8, np.int64]}
        if getattr(X, "ndim", 2) == 2 and not isinstance(X, list | tuple):
            return validate_data(estimator, X, reset=reset, **options)
        X = check_array(X, allow_nd=True, input_name="X", estimator=estimator, **options)
        count_values(estimator, X, reset=reset)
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
    if not all(isinstance(size, int | np.integer) and size >= 1 for size in sizes):
        raise ValueError(f"{name} must be whole numbers of at least 1, or None; got {value!r}.")
    return tuple(map(int, sizes))
