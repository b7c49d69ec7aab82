"""Running on JAX, whose compiled functions have no state."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import keras
import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp.models._network.backend import OUT_OF_MEMORY, Backend, GradientOf, missing_device
from sklearn_llp.models._network.jax_namespace import Jax


class JaxBackend(Backend):
    """With `or_any`, a missing device is not an error."""

    xp = Jax
    needs_fixed_shapes = True

    def __init__(self, device: str, *, or_any: bool = False) -> None:
        kind, _, number = device.partition(":")
        found = jax.devices("cpu" if kind == "cpu" else None)
        found = [each for each in found if kind in ("auto", each.platform)]
        if int(number or 0) >= len(found) and not or_any:
            raise missing_device(device, "JAX", len(found), "a build of JAX for it")
        self._device = (found[int(number or 0) :] + jax.devices())[0]
        self.is_accelerated = self._device.platform != "cpu"

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            with jax.default_device(self._device), jax.enable_x64(True):
                yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise MemoryError(OUT_OF_MEMORY) from error

    def memory(self) -> int | None:
        return (self._device.memory_stats() or {}).get("bytes_limit")

    def upload(self, pieces: Sequence[Array]) -> list[Array]:
        return jax.device_put(list(pieces))

    def download(self, pieces: Sequence[Array]) -> Array:
        return np.concatenate(jax.device_get(list(pieces)))

    def compiled(
        self, function: Callable[..., Any], variables: Sequence[Any], *, xla: bool
    ) -> Callable[..., Any]:
        @jax.jit
        def without_state(values: list[Array], *arguments: Any) -> tuple[Any, list[Array]]:
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                return function(*arguments), _values(variables)

        def run(*arguments: Any) -> Any:
            result, values = without_state(_values(variables), *arguments)
            _assign(variables, values)
            return result

        return run

    def backpropagate(
        self,
        layers: Sequence[Any],
        forward: Callable[[Array], Array],
        rows: Array,
        gradient_of: GradientOf,
    ) -> tuple[list[Array], Any]:
        trainable = layers[0].trainable_variables
        others = [each for layer in layers for each in layer.non_trainable_variables]

        def outputs(values: list[Array]) -> tuple[tuple[Array, Array], list[Array]]:
            state = zip([*trainable, *others], [*values, *_values(others)], strict=True)
            with keras.StatelessScope(list(state), collect_losses=True):
                logits = forward(rows)
                penalty = sum(map(jax.numpy.sum, layers[0].losses), jax.numpy.zeros(()))
                return (logits, penalty), _values(others)

        (logits, penalty), backward, state = jax.vjp(outputs, _values(trainable), has_aux=True)
        _assign(others, state)
        by_logits, weight, rest = gradient_of(logits)
        return backward((by_logits, Jax.cast(weight, penalty)))[0], rest

    def apply(self, optimizer: Any, gradients: list[Array], variables: Sequence[Any]) -> None:
        own = optimizer.variables
        moved, state = optimizer.stateless_apply(_values(own), gradients, _values(variables))
        _assign([*variables, *own], [*moved, *state])


def _values(variables: Sequence[Any]) -> list[Array]:
    return [variable.value for variable in variables]


def _assign(variables: Sequence[Any], values: Sequence[Array]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
