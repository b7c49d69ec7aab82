"""Running on TensorFlow: one device, or a strategy's replicas."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sklearn_llp._arrays import Array
from sklearn_llp.models._network.backend import OUT_OF_MEMORY, Backend, GradientOf, missing_device
from sklearn_llp.models._network.tensorflow_namespace import TensorFlow

_as_written = tf.autograph.experimental.do_not_convert


class TensorFlowBackend(Backend):
    """With `or_any`, a missing device is not an error."""

    xp = TensorFlow
    needs_fixed_shapes = False

    def __init__(self, device: str, *, or_any: bool = False) -> None:
        _grow_gpu_memory()
        kind, _, number = device.upper().partition(":")
        found = [] if kind == "AUTO" else tf.config.list_logical_devices(kind)
        if kind != "AUTO" and int(number or 0) >= len(found) and not or_any:
            remedy = "the 'gpu' extra: pip install \"sklearn_llp[gpu]\""
            raise missing_device(device, "TensorFlow", len(found), remedy)
        usual = tf.config.list_logical_devices("GPU") + tf.config.list_logical_devices("CPU")
        chosen = (found[int(number or 0) :] + usual)[0]
        self._device, self.is_accelerated = chosen.name, chosen.device_type != "CPU"

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            with tf.device(self._device):
                yield
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError(OUT_OF_MEMORY) from error

    def memory(self) -> int | None:
        if not self.is_accelerated:
            return None
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            devices = [each for each in session.list_devices() if each.device_type == "GPU"]
        return min(each.memory_limit_bytes for each in devices)

    def upload(self, pieces: Sequence[Array]) -> list[Array]:
        if len(pieces) == 1:
            return [tf.identity(pieces[0])]
        return tf.split(tf.identity(np.concatenate(pieces)), [len(each) for each in pieces])

    def download(self, pieces: Sequence[Array]) -> Array:
        return tf.concat(list(pieces), axis=0).numpy()

    def compiled(
        self, function: Callable[..., Any], variables: Sequence[Any], *, xla: bool
    ) -> Callable[..., Any]:
        graphs: dict[Any, Any] = {}

        def run(*arguments: Any) -> Any:
            tensors = tf.nest.flatten(arguments)
            key = tuple(tuple(each.shape) for each in tensors) if xla else len(tensors)
            if key not in graphs:
                shapes = (
                    each.shape if xla or not each.shape.rank else (None, *each.shape[1:])
                    for each in tensors
                )
                specs = list(map(tf.TensorSpec, shapes, (each.dtype for each in tensors)))
                layout = tf.nest.map_structure(lambda _: None, arguments)
                graphs[key] = trace(
                    lambda *flat: function(*tf.nest.pack_sequence_as(layout, flat)), specs, xla
                )
            return graphs[key](*tensors)

        return run

    def backpropagate(
        self,
        layers: Sequence[Any],
        forward: Callable[[Array], Array],
        rows: Array,
        gradient_of: GradientOf,
    ) -> tuple[list[Array], Any]:
        with tf.GradientTape() as tape:
            logits = forward(rows)
            penalties = layers[0].losses
        by_logits, weight, rest = gradient_of(logits)
        gradients = tape.gradient(
            [logits, *penalties],
            [variable.value for variable in layers[0].trainable_variables],
            [by_logits, *(tf.cast(weight, each.dtype) * tf.ones_like(each) for each in penalties)],
            unconnected_gradients="zero",
        )
        return [tf.convert_to_tensor(gradient) for gradient in gradients], rest

    def apply(self, optimizer: Any, gradients: list[Array], variables: Sequence[Any]) -> None:
        optimizer.apply(gradients, variables)


class ReplicatedBackend(TensorFlowBackend):
    """Shares each pass's rows among replicas. The loss sees all their logits together."""

    def __init__(self, make_strategy: Callable[[], Any]) -> None:
        super().__init__("auto")
        self._device, self._strategy = None, (strategy := make_strategy())
        if not isinstance(strategy, tf.distribute.Strategy):
            raise ValueError(f"strategy must return a tf.distribute.Strategy; got {strategy!r}.")
        self.n_replicas = strategy.num_replicas_in_sync
        if 1 < self.n_replicas != len(strategy.extended.worker_devices):
            raise ValueError("strategy must keep to one machine, as MirroredStrategy does.")

    def variable_scope(self) -> Any:
        return self._strategy.scope()

    def backpropagate(
        self,
        layers: Sequence[Any],
        forward: Callable[[Array], Array],
        rows: Array,
        gradient_of: GradientOf,
    ) -> tuple[list[Array], Any]:
        strategy, on_one, rests = self._strategy, super().backpropagate, []
        cuts = tf.range(self.n_replicas + 1) * tf.shape(rows)[0] // self.n_replicas

        def own_part(values: Array) -> Array:
            number = tf.distribute.get_replica_context().replica_id_in_sync_group
            return values[cuts[number] : cuts[number + 1]]

        def together(_: Any, logits: Any) -> tuple[Array, Array]:
            # A collective gather would insist on the same shapes at every step.
            *both, rest = gradient_of(tf.concat(strategy.experimental_local_results(logits), 0))
            rests.append(rest)
            return both[0], both[1] / self.n_replicas

        def own_gradient(logits: Array) -> tuple[Array, Array, None]:
            replica = tf.distribute.get_replica_context()
            gradient, weight = replica.merge_call(_as_written(together), args=(logits,))
            return own_part(gradient), weight, None

        run = _as_written(lambda: on_one(layers, forward, own_part(rows), own_gradient)[0])
        # A new strategy's collective sums clash with those of an earlier fit of another network.
        each_replica = map(strategy.experimental_local_results, strategy.run(run))
        return [tf.add_n(list(each)) for each in each_replica], rests[0]


def trace(function: Callable[..., Any], specs: list[Any], xla: bool) -> Any:
    """Trace once. A concrete function can never retrace, nor warn that it has."""
    return tf.function(function, autograph=False, jit_compile=xla).get_concrete_function(*specs)


def _grow_gpu_memory() -> None:
    """Take GPU memory as it is needed, so that parallel workers can share a card."""
    for gpu in tf.config.list_physical_devices("GPU"):
        # It is too late if TensorFlow has started, or if the user has divided the card.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
