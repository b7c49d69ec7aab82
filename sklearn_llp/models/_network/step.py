"""One step of training: eager, in a graph, or in a graph whose objective XLA has compiled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training import centring
from sklearn_llp._training.batches import in_batches
from sklearn_llp.models._network.adam import Adam
from sklearn_llp.models._network.blueprint import Blueprint
from sklearn_llp.models._network.gradients import backpropagate
from sklearn_llp.models._network.inputs import dense_rows
from sklearn_llp.models._network.namespace import TensorFlow

Mode: TypeAlias = Literal["eager", "graph", "xla"]

#: The most bytes of rows to copy to the device for the whole fit. A CPU gains little by it.
_CPU_BYTES, _GPU_BYTES = 2**30, 2**32
_as_written = tf.autograph.experimental.do_not_convert


class Outcome(NamedTuple):
    """What a step saw before it moved the weights."""

    loss: Array
    logits: Array
    offset: Array


@dataclass(eq=False)
class Stepper:
    """Moves a network's weights, a batch at a time. Any size of batch runs the same graph."""

    X: Any
    blueprint: Blueprint
    network: Any
    adam: Adam
    strategy: Any
    mode: Mode
    centre_by: Likelihood | None
    chunk_size: int | None
    mean_rows: float
    mean_bags: float
    mean_size: float

    def __post_init__(self) -> None:
        strategy, mode = self.strategy, self.mode
        self.n_replicas = 1 if strategy is None else strategy.num_replicas_in_sync
        self.resident = self._copy_to_device() if strategy is None and mode != "eager" else None
        self.graphs: dict[int, Callable[..., Outcome]] = {}

    def __call__(self, objective: Objective, batch: Subset, rate: float, step: int) -> Outcome:
        bags = batch.bags
        shards = [batch] if self.n_replicas == 1 else in_batches(batch, self.n_replicas)
        rows = [
            dense_rows(self.X, shard.rows, self.blueprint.dtype)
            if self.resident is None
            else shard.rows
            for shard in shards
        ]
        totals = centring.class_totals(self.centre_by, bags) if self.centre_by else np.zeros(0)
        if self.mode == "xla":
            bags = bags.padded(*self._capacity(bags))
        arrays = (*rows, np.array(Adam.settings(rate, step)), totals, *bags.arrays().values())
        tensors = [tf.constant(array) for array in arrays]
        if id(objective) not in self.graphs:
            self.graphs[id(objective)] = self._compile(objective, bags, tensors)
        return Outcome(*(tensor.numpy() for tensor in self.graphs[id(objective)](*tensors)))

    def _copy_to_device(self) -> Array | None:
        X, dtype = self.X, self.blueprint.dtype
        itemsize = 1 if X.dtype == np.uint8 else np.dtype(dtype).itemsize
        limit = _GPU_BYTES if "GPU" in tf.zeros(()).device else _CPU_BYTES
        if sparse.issparse(X) or X.size * itemsize > limit:
            return None
        try:
            return tf.identity(dense_rows(X, slice(None), dtype))
        except (tf.errors.ResourceExhaustedError, tf.errors.InternalError):
            return None

    def _capacity(self, bags: Bags) -> tuple[int, int]:
        """Give one of very few shapes that holds the table, since XLA compiles for each anew."""
        n_bags = math.ceil(self.mean_bags) + 1
        if bags.are_labels:
            return n_bags, n_bags
        n_rows = math.ceil(1.25 * self.mean_rows) + 2
        while n_rows < bags.n_rows + n_bags - bags.n_bags:
            n_rows *= 2
        return n_rows, n_bags

    def _compile(
        self, objective: Objective, like: Bags, example: list[Array]
    ) -> Callable[..., Outcome]:
        def evaluate(logits: Array, totals: Array, *table: Array) -> tuple[Array, Array, Array]:
            bags = like.with_arrays(dict(zip(like.arrays(), table, strict=True)), TensorFlow)
            if self.centre_by:
                return centring.centred(objective, logits, bags, totals)
            return *objective(logits, bags), tf.zeros(logits.shape[1:], logits.dtype)

        if self.mode == "eager":
            return partial(self._step, evaluate)
        fixed = range(self.n_replicas, self.n_replicas + 2)
        specs = [
            tf.TensorSpec(each.shape if place in fixed else (None, *each.shape[1:]), each.dtype)
            for place, each in enumerate(example)
        ]
        if self.mode == "xla":
            logits = tf.TensorSpec((None, self.blueprint.n_outputs), tf.float64)
            evaluate = _trace(evaluate, [logits, *specs[self.n_replicas + 1 :]], xla=True)
        return _trace(partial(self._step, evaluate), specs)

    def _step(self, evaluate: Callable[..., Any], *tensors: Array) -> Outcome:
        shards, (settings, totals, *table) = tensors[: self.n_replicas], tensors[self.n_replicas :]

        def gradient_of(logits: Array) -> tuple[Array, Outcome]:
            n_rows, inputs = tf.shape(logits)[0], logits
            if self.mode == "xla":
                inputs = tf.pad(logits, [[0, tf.shape(table[0])[0] - n_rows], [0, 0]])
            # A matrix solver would fail obscurely on what is about to be reported anyway.
            inputs = tf.where(tf.math.is_finite(inputs), inputs, tf.zeros_like(inputs))
            loss, gradient, offset = evaluate(inputs, totals, *table)
            return gradient[:n_rows] / self.mean_size, Outcome(loss, logits, offset)

        if self.strategy is None:
            gradients, outcome = self._gradients(shards[0], gradient_of)
        else:
            gradients, outcome = self._gradients_of_replicas(shards, gradient_of)
        for number, gradient in enumerate(gradients):
            self.adam.update(number, gradient, settings, self.strategy)
        return outcome

    def _gradients(self, rows: Array, gradient_of: Callable[..., Any]) -> tuple[Any, Outcome]:
        def prepare(rows: Array) -> Array:
            rows = rows if self.resident is None else tf.gather(self.resident, rows)
            return tf.reshape(
                tf.cast(rows, self.blueprint.dtype), (-1, *self.blueprint.input_shape)
            )

        share = 1 / self.n_replicas
        return backpropagate(self.network, rows, prepare, gradient_of, self.chunk_size, share)

    def _gradients_of_replicas(
        self, shards: tuple[Array, ...], gradient_of: Callable[..., Any]
    ) -> tuple[Any, Outcome]:
        """Run each replica on its own bags. They share logits, since centring links all bags."""
        strategy = self.strategy
        cuts = tf.cumsum([0, *(tf.shape(shard)[0] for shard in shards)])

        def together(_: Any, logits: Any) -> tuple[Array, Outcome]:
            # A collective gather would insist on the same shapes at every step.
            return gradient_of(tf.concat(strategy.experimental_local_results(logits), axis=0))

        def own_gradient(logits: Array) -> tuple[Array, Outcome]:
            replica = tf.distribute.get_replica_context()
            gradient, outcome = replica.merge_call(_as_written(together), args=(logits,))
            number = replica.replica_id_in_sync_group
            return gradient[cuts[number] : cuts[number + 1]], outcome

        rows = strategy.experimental_distribute_values_from_function(
            lambda context: shards[context.replica_id_in_sync_group]
        )
        run_replica = _as_written(lambda own: self._gradients(own, own_gradient))
        gradients, outcome = strategy.run(run_replica, args=(rows,))
        # A new strategy's collective sums clash with those of an earlier fit of another network.
        sums = [tf.add_n(list(strategy.experimental_local_results(each))) for each in gradients]
        return sums, Outcome(*(strategy.experimental_local_results(each)[0] for each in outcome))


def _trace(function: Callable[..., Any], specs: list[Any], xla: bool = False) -> Any:
    """Trace once. A concrete function can never retrace, nor warn that it has."""
    traced = tf.function(lambda *tensors: function(*tensors), autograph=False, jit_compile=xla)
    return traced.get_concrete_function(*specs)
