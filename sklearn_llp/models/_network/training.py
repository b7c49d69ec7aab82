"""The loop over epochs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sklearn_llp._arrays import Array
from sklearn_llp._progress import progress
from sklearn_llp._statistics.row_loss import row_loss
from sklearn_llp._training import batches, centring
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.task import Task
from sklearn_llp._warn import warn
from sklearn_llp.models._network.adam import Adam
from sklearn_llp.models._network.blueprint import Blueprint
from sklearn_llp.models._network.fitted import FittedNetwork, forward
from sklearn_llp.models._network.plan import Plan
from sklearn_llp.models._network.runtime import find_device, grow_gpu_memory
from sklearn_llp.models._network.step import Mode, Stepper
from sklearn_llp.models._network.validation import EpochJudge, split

#: The numbers of steps from which tracing, and then XLA, save more time than they take.
_GRAPH_STEPS, _XLA_STEPS = 30, 1500


class Training:
    """One fit of a `Network`, whose parameters have been checked."""

    def __init__(self, model: Any, blueprint: Blueprint, data: Data, task: Task) -> None:
        self.model, self.blueprint, self.X, self.task = model, blueprint, data.X, task
        self.rng = np.random.default_rng(blueprint.seed)
        self.strategy = _make_strategy(model.strategy)
        self.everything = batches.in_content_order(data.X, data.bags, blueprint.seed)
        self.part, held_out = split(self.everything, model.validation_fraction)
        self.stages = [stage.prepare(self.part.bags, minibatch=True) for stage in task.stages]

        self.sets_bias = bool(model.centring) and bool(np.any(data.bags.sizes > 1))
        self.centres = self.sets_bias and task.centre
        self.judge = held_out and EpochJudge(held_out, task, self.sets_bias)

        self.lengths = np.bincount(self.part.bags.index)
        if task.one_row_a_bag:
            self.lengths = np.ones_like(self.lengths)
        n_replicas = 1 if self.strategy is None else self.strategy.num_replicas_in_sync
        if len(self.lengths) < n_replicas:
            raise ValueError(
                f"The strategy has {n_replicas} replicas, but there are only {len(self.lengths)} "
                "bags to train on. Use strategy=None."
            )
        n_bags = self.part.bags.total_bags
        self.plan = Plan.of(model, self.lengths, n_bags, self.sets_bias, n_replicas)
        self.warm_up_steps = 0 if task.warm_up is None else self.plan.n_steps // 2
        self.history: dict[str, list[float]] = {"objective": [], "row_loss": []}
        if self.judge is not None:
            self.history["validation_loss"] = []

    def run(self) -> FittedNetwork:
        # A strategy places everything itself.
        device = find_device(self.model.device) if self.strategy is None else None
        with tf.device(device):
            self._build()
            try:
                with progress("Network", self.plan.n_steps, "batch") as advance:
                    self._train(advance)
            except KeyboardInterrupt:
                warn("Training was interrupted. The best weights so far are kept.", UserWarning)
            finally:
                self.stepper.graphs.clear()  # they refer back to it, and so to the rows
            best_epoch, weights, scale = self.kept or (0, self.network.get_weights(), 1.0)
            self.network.set_weights(weights)
            if self.task.calibrate:
                scale = 1.0  # a margin keeps its own scale, and the estimator calibrates it
            offset = self._output_bias(scale)
        return FittedNetwork(
            self.blueprint,
            weights,
            scale,
            offset,
            self.model.device,
            self.chunk_size,
            self.history,
            n_iter_=len(self.history["objective"]),
            best_epoch_=best_epoch,
        )

    def _build(self) -> None:
        plan, strategy = self.plan, self.strategy
        with (strategy or tf.distribute.get_strategy()).scope():
            self.network = self.blueprint.build()
            self.blueprint.require_fresh_layers(self.network)
            adam = Adam(self.network.trainable_variables, plan.weight_decay)
        self.kept: tuple[int, list[Array], float] | None = None
        self.chunk_size = self.model.chunk_size
        if self.chunk_size == "auto":
            self.chunk_size = self.blueprint.rows_per_pass(self.network)
        most_bags = -(-len(self.lengths) // plan.n_batches)
        most_rows = np.sort(self.lengths)[-most_bags:].sum()
        totals = np.array([self.lengths.sum(), len(self.lengths), self.part.bags.total_size])
        chunk_size = int(self.chunk_size) if most_rows > self.chunk_size else None
        settings = strategy, self._mode(), self.task.judge if self.centres else None, chunk_size
        means = (totals / plan.n_batches).tolist()
        self.stepper = Stepper(self.X, self.blueprint, self.network, adam, *settings, *means)

    def _mode(self) -> Mode:
        if self.strategy is not None:
            return "graph"
        n_steps = self.plan.n_steps
        all_rows = self.plan.epochs * self.lengths.sum()
        if n_steps < _GRAPH_STEPS and all_rows <= self.blueprint.rows_per_pass(self.network):
            return "eager"
        return "graph" if n_steps < _XLA_STEPS else "xla"

    def _train(self, advance: Callable[..., None]) -> None:
        for epoch in range(1, self.plan.epochs + 1):
            entries, accepted, scale = self._epoch(epoch, advance), True, 1.0
            if self.judge is not None:
                losses, scale = self.judge.losses(self._logits(self.judge.rows))
                entries["validation_loss"] = losses.sum()
                if epoch * self.plan.n_batches > self.warm_up_steps:
                    accepted = self.judge.accepts(losses)
            for name, value in entries.items():
                self.history[name].append(float(value))
            advance(0, epoch=epoch, **entries)
            if accepted:
                self.kept = epoch, self.network.get_weights(), scale
            elif self.kept is not None and self.plan.gives_up(epoch, self.kept[0]):
                break

    def _epoch(self, epoch: int, advance: Callable[..., None]) -> dict[str, float]:
        plan = self.plan
        part = batches.one_pass(self.part, self.rng, one_row_a_bag=self.task.one_row_a_bag)
        outcomes, first_step = [], (epoch - 1) * plan.n_batches
        for step, batch in enumerate(batches.in_batches(part, plan.n_batches), first_step):
            objective = self.stages[0 if step < self.warm_up_steps else -1]
            outcomes.append(self.stepper(objective, batch, plan.rate(step), step))
            self._require_finite(outcomes[-1].loss + outcomes[-1].logits.sum(), step)
            advance()

        losses, pieces, offsets = zip(*outcomes, strict=True)
        # A batch's own offset knows the batch's count, which would bias the estimate.
        logits = np.concatenate(pieces) + np.mean(offsets, axis=0)
        self.model._on_epoch(part.rows, logits)
        return {
            "objective": sum(losses) / part.bags.total_size,
            "row_loss": row_loss(logits, part.bags, self.task),
        }

    def _logits(self, rows: Array) -> Array:
        logits = forward(self.network, self.blueprint, self.X, rows, self.chunk_size)
        self._require_finite(logits.sum(), None)
        return logits

    def _output_bias(self, scale: float) -> Array:
        offset, (rows, bags) = np.zeros(self.blueprint.n_outputs), self.everything
        if not self.sets_bias:
            self._logits(rows[:32])  # the very last step may have been the one to diverge
            return offset
        logits = scale * self._logits(rows)
        if self.centres:
            totals = centring.class_totals(self.task.judge, bags)
            offset = centring.solve_offset(logits, bags, totals)[1]
        objective = self.task.objective.prepare(bags)
        return best_offset(objective, InMemoryData(logits, bags), offset, tolerance=1e-8)[0]

    def _require_finite(self, value: float, step: int | None) -> None:
        if np.isfinite(value):
            return
        if step == 0:
            cause = (
                f"on the first batch, so the features are too large for {self.blueprint.dtype} or "
                "a layer gives NaN. Scale the features, or check the layers"
            )
        else:
            cause = (
                "during training, most likely because the steps are too large. Lower "
                f"learning_rate (now {self.plan.learning_rate:g})"
            )
            cause += ", or set standardize=True" if self.blueprint.mean is None else ""
        raise ValueError(f"The network's loss became NaN or infinite {cause}.")


def _make_strategy(factory: Any) -> Any:
    if factory is None:
        return None
    grow_gpu_memory()
    strategy = factory()
    if not isinstance(strategy, tf.distribute.Strategy):
        raise ValueError(f"strategy must return a tf.distribute.Strategy; got {strategy!r}.")
    if 1 < strategy.num_replicas_in_sync != len(strategy.extended.worker_devices):
        raise ValueError("strategy must keep to one machine, as MirroredStrategy does.")
    return strategy
