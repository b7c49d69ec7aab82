"""All that is needed to build a network again, as plain data."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp.models._network.runtime import building, load_keras

#: The bytes of activations that one forward pass may hold on a CPU, and the share of an
#: accelerator's memory. The backward pass takes several times as much.
_PASS_BYTES, _PASS_SHARE = 2**28, 1 / 16


@dataclass(frozen=True, eq=False)
class Blueprint(Stored):
    """A network before training."""

    architecture: str | Callable[..., Any]
    hidden: tuple[int, ...] | None
    input_shape: tuple[int, ...]
    n_outputs: int
    dtype: str
    seed: int
    #: What the first layer subtracts from the input, and divides it by.
    mean: Array | None = None
    spread: Array | None = None
    #: Keras's settings for a mixed precision, and for where a builder's layers find the channels.
    policy: str | None = None
    data_format: str | None = None
    #: Whether the rows are whole numbers, such as ids, that floats would round.
    has_large_ids: bool = False
    #: The sizes of a named architecture's layers, of which `hidden` overrides one.
    sizes: dict[str, Any] = field(default_factory=dict)

    @property
    def float_type(self) -> str:
        """The weights' type. Keras has no float64 on JAX."""
        return self.dtype if load_keras().backend.backend() == "tensorflow" else "float32"

    def building(self) -> AbstractContextManager[None]:
        own = "channels_last" if isinstance(self.architecture, str) else self.data_format
        data_format = own or load_keras().config.image_data_format()
        return building(self.seed, self.float_type, self.policy or self.float_type, data_format)

    def build(self) -> Any:
        import keras

        from sklearn_llp.models._network.architectures import BODIES

        with self.building():
            x = inputs = keras.Input(self.input_shape, dtype=self.float_type)
            if self.mean is not None and self.spread is not None:
                x = self._affine(x, 1 / self.spread, -self.mean / self.spread)
            if isinstance(self.architecture, str):
                options = self.sizes | ({} if self.hidden is None else {"hidden": self.hidden})
                output = keras.layers.Dense(self.n_outputs, dtype=self.float_type)
                return keras.Model(inputs, output(BODIES[self.architecture](x, **options)))
            network = self._users_network(self.architecture)
            return network if x is inputs else keras.Model(inputs, network(x))

    def check_builder(self, network: Any) -> None:
        """Refuse one whose networks share weights, or give probabilities."""
        if not callable(self.architecture):
            return
        first, spare = {id(variable) for variable in network.trainable_variables}, self.build()
        if any(id(variable) in first for variable in spare.trainable_variables):
            raise ValueError(
                "The architecture must make new layers each time it is called, but it reuses "
                "trainable ones. Create or load them inside the function."
            )
        if self._gives_probabilities(spare):
            raise ValueError(
                "The architecture must give logits, but its outputs stay between 0 and 1, as after "
                "a sigmoid or a softmax. Remove that activation."
            )

    def calibrated(self, network: Any, scale: float, offset: Array) -> Any:
        """Scale and shift the logits: within the output layer, or else after it."""
        import keras

        if scale == 1 and not offset.any():
            return network
        last = _last_layer(network)
        if type(last) is keras.layers.Dense and _can_shift(last, self.n_outputs):
            last.kernel.assign(scale * last.kernel.numpy())
            last.bias.assign((scale * last.bias.numpy() + offset).astype(last.bias.dtype))
            return network
        with self.building():
            inputs = keras.Input(self.input_shape, dtype=input_type(network, self))
            return keras.Model(inputs, self._affine(network(inputs), scale, offset))

    def rows_per_pass(self, network: Any, memory: int | None = None) -> int:
        """Give the number of rows whose activations fit comfortably in memory."""
        inputs = math.prod(self.input_shape)
        # A subclassed model does not show its activations, so guess generously.
        values = inputs + (_activations(network) or 64 * inputs + 1024)
        room = _PASS_BYTES if memory is None else int(_PASS_SHARE * memory)
        return max(32, room // (values * np.dtype(self.dtype).itemsize))

    def _affine(self, x: Any, scale: Array, offset: Array) -> Any:
        # Not Rescaling, which follows Keras's global data format whenever it is called.
        scale, offset = (np.asarray(each, self.float_type) for each in (scale, offset))
        return x * scale + offset

    def _users_network(self, builder: Callable[..., Any]) -> Any:
        import keras

        network = builder(self.input_shape, self.n_outputs)
        if not isinstance(network, keras.Model):
            raise ValueError(f"The architecture must return a keras.Model; got {network!r}.")
        dtype = input_type(network, self)
        if "int" in dtype and self.mean is not None:
            raise ValueError("standardize would spoil this network's integer input. Leave it out.")
        # This call also creates the weights of a model that was given no input shape.
        outputs = network(keras.ops.zeros((2, *self.input_shape), dtype), training=False)
        shape = tuple(outputs.shape) if hasattr(outputs, "shape") else type(outputs).__name__
        if shape != (2, self.n_outputs):
            raise ValueError(
                f"The architecture must give n_outputs={self.n_outputs} logits a row (one for two "
                f"classes), but for 2 rows it gave {shape}. End it with Dense(n_outputs)."
            )
        if not network.trainable_variables:
            raise ValueError("The architecture has no trainable weights. Unfreeze a layer.")
        return network

    def _gives_probabilities(self, network: Any) -> bool:
        """Move a spare network's biases and last weights far. Logits would leave [0, 1]."""
        import keras

        *earlier, last = network.trainable_variables
        moved = [last, *(each for each in earlier if each.path.endswith("bias"))]
        rng, outputs = np.random.default_rng(0), []
        rows = keras.ops.ones((1, *self.input_shape), input_type(network, self))
        for size in 10, -10, 10, -10:
            for variable in moved:
                variable.assign(size * rng.uniform(0.5, 1, variable.shape))
            outputs.append(keras.ops.convert_to_numpy(network(rows, training=False)))
        return bool(np.min(outputs) >= 0 and 0 < np.max(outputs) <= 1)


def input_type(network: Any, blueprint: Blueprint) -> str:
    """Give the type in which a network takes its rows."""
    declared = getattr(network, "inputs", None) if network.built else None
    if declared and declared[0].dtype not in ("float16", "bfloat16", "float32"):
        return declared[0].dtype
    layers = load_keras().layers
    first = next((each for each in network.layers if not isinstance(each, layers.InputLayer)), None)
    reads_ids = isinstance(first, layers.IntegerLookup | layers.Hashing | layers.Embedding)
    return "int64" if blueprint.has_large_ids and reads_ids else blueprint.float_type


def finalize_adapted_layers(layer: Any) -> None:
    """Have layers such as Normalization read their weights again, of which they keep copies."""
    import keras

    if isinstance(layer, keras.layers.Normalization):
        layer.finalize_state()
    for each in getattr(layer, "layers", None) or vars(layer).values():
        if isinstance(each, keras.Layer):
            finalize_adapted_layers(each)


def _last_layer(network: Any) -> Any:
    """Give the layer whose output is the network's, or None if the network's graph is hidden."""
    import keras

    if isinstance(network, keras.Sequential):
        return _last_layer(network.layers[-1])
    if isinstance(network, keras.Function):
        return _last_layer(network.operations[-1])
    return None if isinstance(network, keras.Model) else network


def _can_shift(dense: Any, n_outputs: int) -> bool:
    is_linear = getattr(dense.activation, "__name__", "") == "linear"
    is_plain = is_linear and hasattr(dense.kernel, "assign")  # not with LoRA
    return is_plain and dense.use_bias and dense.trainable and dense.units == n_outputs


def _activations(layer: Any) -> int:
    """Count the numbers that a row's forward pass creates, as far as the layers tell."""
    if hasattr(layer, "layers"):
        return sum(map(_activations, layer.layers))
    try:
        return math.prod(size or 1 for size in layer.output.shape[1:])
    except (AttributeError, ValueError):
        return 0
