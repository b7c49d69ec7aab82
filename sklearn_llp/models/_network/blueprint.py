"""All that is needed to build a network again, as plain data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp.models._network.runtime import building

#: The bytes of activations that one forward pass may hold.
_PASS_BYTES = 2**28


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

    def build(self) -> Any:
        import keras

        from sklearn_llp.models._network.architectures import BODIES

        with building(self.seed, self.dtype):
            x = inputs = keras.Input(self.input_shape)
            if self.mean is not None and self.spread is not None:
                x = keras.layers.Rescaling(1 / self.spread, -self.mean / self.spread)(x)
            if isinstance(self.architecture, str):
                options = {} if self.hidden is None else {"hidden": self.hidden}
                features = BODIES[self.architecture](x, **options)
                return keras.Model(inputs, keras.layers.Dense(self.n_outputs)(features))
            network = self._users_network(self.architecture)
            return network if x is inputs else keras.Model(inputs, network(x))

    def require_fresh_layers(self, network: Any) -> None:
        """Refuse a builder whose networks share weights, which one fit would change for all."""
        if callable(self.architecture):
            first = {id(variable) for variable in network.trainable_variables}
            if any(id(variable) in first for variable in self.build().trainable_variables):
                raise ValueError(
                    "The architecture must make new layers each time it is called, but it reuses "
                    "trainable ones. Create or load them inside the function."
                )

    def calibrated(self, network: Any, scale: float, offset: Array) -> Any:
        """Scale and shift the logits: within the output layer, or else in one more layer."""
        import keras

        if scale == 1 and not offset.any():
            return network
        last = _last_layer(network)
        if type(last) is keras.layers.Dense and _can_shift(last, self.n_outputs):
            last.kernel.assign(scale * last.kernel.numpy())
            last.bias.assign((scale * last.bias.numpy() + offset).astype(last.bias.dtype))
            return network
        with building(self.seed, self.dtype):
            inputs = keras.Input(self.input_shape)
            return keras.Model(inputs, keras.layers.Rescaling(scale, offset)(network(inputs)))

    def rows_per_pass(self, network: Any) -> int:
        """Give the number of rows whose activations fit comfortably in memory."""
        inputs = math.prod(self.input_shape)
        # A subclassed model does not show its activations, so guess generously.
        values = inputs + (_activations(network) or 64 * inputs + 1024)
        return max(32, _PASS_BYTES // (values * np.dtype(self.dtype).itemsize))

    def _users_network(self, builder: Callable[..., Any]) -> Any:
        import keras

        network = builder(self.input_shape, self.n_outputs)
        if not isinstance(network, keras.Model):
            raise ValueError(f"The architecture must return a keras.Model; got {network!r}.")
        # This call also creates the weights of a model that was given no input shape.
        outputs = network(keras.ops.zeros((2, *self.input_shape)), training=False)
        shape = tuple(outputs.shape) if hasattr(outputs, "shape") else type(outputs).__name__
        if shape != (2, self.n_outputs):
            raise ValueError(
                f"The architecture must give n_outputs={self.n_outputs} logits a row (one for two "
                f"classes), but for 2 rows it gave {shape}. End it with Dense(n_outputs)."
            )
        last, activations = _last_layer(network), keras.activations
        squashing = (activations.sigmoid, activations.softmax)
        is_squash = type(last).__name__ in ("Sigmoid", "Softmax")
        if is_squash or getattr(last, "activation", None) in squashing:
            raise ValueError(
                "The architecture must give logits, but it ends in a sigmoid or a softmax. Remove "
                "that activation."
            )
        if not network.trainable_variables:
            raise ValueError("The architecture has no trainable weights. Unfreeze a layer.")
        return network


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
    return is_linear and dense.use_bias and dense.trainable and dense.units == n_outputs


def _activations(layer: Any) -> int:
    """Count the numbers that a row's forward pass creates, as far as the layers tell."""
    if hasattr(layer, "layers"):
        return sum(map(_activations, layer.layers))
    try:
        return math.prod(size or 1 for size in layer.output.shape[1:])
    except (AttributeError, ValueError):
        return 0
