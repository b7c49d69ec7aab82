"""One fit of a `Network`: any start, the training, and the logits' scale and offset."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Subset
from sklearn_llp._training import batches, centring
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.soft_labels import posterior_labels
from sklearn_llp._training.task import Task
from sklearn_llp._warn import warn
from sklearn_llp.models._network.augment import make_augmentation
from sklearn_llp.models._network.backend import Backend
from sklearn_llp.models._network.blueprint import Blueprint, input_type
from sklearn_llp.models._network.feed import Feed
from sklearn_llp.models._network.fitted import FittedNetwork, forward
from sklearn_llp.models._network.plan import Plan
from sklearn_llp.models._network.step import Loss, Mode, Stepper, can_use_xla
from sklearn_llp.models._network.training import Training
from sklearn_llp.models._network.validation import EarlyStopping, split, split_for_trial
from sklearn_llp.models._pilot import Pilot

#: The numbers of steps from which tracing, and then XLA, save more time than they take.
_GRAPH_STEPS, _XLA_STEPS = 30, 1500


class Fitting:
    """The model's parameters have been checked, and the backend's session is open."""

    def __init__(
        self,
        model: Any,
        backend: Backend,
        blueprint: Blueprint,
        data: Data,
        task: Task,
        pilot: Pilot,
    ) -> None:
        self.model, self.backend, self.blueprint = model, backend, blueprint
        self.X, self.bags, self.task, self.pilot = data.X, data.bags, task, pilot
        self.rng = np.random.default_rng(blueprint.seed)
        self.everything = batches.in_content_order(data.X, data.bags, blueprint.seed)
        self.part, self.held_out = split(self.everything, model.validation_fraction)
        is_pooled = bool(np.any(data.bags.sizes > 1))
        self.sets_bias = bool(model.centring) and is_pooled
        self.centres = self.sets_bias and task.centre
        is_automatic = model.start == "auto" and bool(model.validation_fraction)
        self.may_start = is_pooled and is_automatic and task.may_start
        self.trial = None
        if self.held_out is None and is_pooled and model.validation_fraction == "auto":
            self.trial = None if task.calibrate else split_for_trial(self.everything)
        self._build()

    def run(self) -> FittedNetwork:
        self.training = self._on_bags(self.part, self.held_out)
        try:
            scale = self._train()
        except KeyboardInterrupt:
            warn("Training was interrupted. The best weights so far are kept.", UserWarning)
            scale = self.training.scale
        finally:
            self.stepper.release()
        training = self.training
        weights = training.weights or self.network.get_weights()
        self.network.set_weights(weights)
        # A margin keeps its own scale, and the estimator calibrates it.
        scale = 1.0 if self.task.calibrate else scale
        return FittedNetwork(
            self.blueprint,
            weights,
            scale,
            self._output_bias(scale),
            self.model.device,
            min(self.chunk_size, self.blueprint.rows_per_pass(self.network)),
            training.history,
            n_iter_=len(training.history["objective"]),
            best_epoch_=training.best_epoch,
        )

    def _train(self) -> float:
        """Give the scale that makes the trained logits log-odds."""
        final = self.training
        beats_pilot, scale = (False, 1.0) if self.trial is None else self._try(*self.trial)
        if self.may_start and final.stopping is None and not beats_pilot:
            # No bags are left to tell whether training on them would do the start any good.
            self._train_on_posterior(self.pilot.logits(), share_of_epochs=1)
            self.training.best_epoch = 0
            return 1.0
        if (logits := self._starting_logits(final.stopping)) is not None:
            self._train_on_posterior(logits, share_of_epochs=1 / 3)
            self.stepper.restart(keeps_weights=True)
            final.plan = final.plan.after_start(self.model)
            final.consider(0)
        self.training = final
        final.run("Network")
        return scale * final.scale

    def _starting_logits(self, stopping: EarlyStopping | None) -> Array | None:
        """Give the pilot's logits, if the network is to start from them.

        A start that is no better than a constant would only slow the search for interactions.
        """
        if self.model.start == "smooth":
            return self.pilot.logits(None if stopping is None else self.part)
        if not self.may_start or stopping is None:
            return None
        logits = self.pilot.logits(self.part)
        constant = np.broadcast_to(self.task.likelihood.start(self.part.bags), logits.shape)
        losses, baseline = (stopping.losses(each[stopping.rows])[0] for each in (logits, constant))
        return logits if stopping.is_clearly_better(losses, baseline) else None

    def _train_on_posterior(self, logits: Array, *, share_of_epochs: float) -> None:
        """Train on each row's posterior under some logits, as its soft label."""
        (rows, bags), likelihood = self.part, self.task.likelihood
        part = Subset(rows, posterior_labels(InMemoryData(logits[rows], bags), likelihood))
        task = Task.supervised(likelihood)
        plan = self._plan(part, task)
        plan = replace(plan, epochs=math.ceil(share_of_epochs * plan.epochs))
        loss = Loss(task.objective, augments=self.model.augment is not None)
        self.training = self._training(part, task, [loss], plan, None)
        self.training.run("Network, on Smooth's posterior")

    def _try(self, part: Subset, held_out: Subset) -> tuple[bool, float]:
        """With few bags, train on some first. Tell if that beats the pilot, and give its scale."""
        self.training = trial = self._on_bags(part, None, is_plain=self.may_start)
        trial.on_epoch = lambda *_: None
        trial.run("Network, trial")
        validation = EarlyStopping(held_out, self.task, self.sets_bias)
        losses, scale = validation.losses(self._checked_logits(validation.rows))
        self.stepper.restart(keeps_weights=False)
        if not self.may_start:
            return False, scale
        of_pilot = validation.losses(self.pilot.logits(part)[validation.rows])[0]
        return validation.is_clearly_better(losses, of_pilot), scale

    def _on_bags(self, part: Subset, held_out: Subset | None, is_plain: bool = False) -> Training:
        losses = (
            self._losses(is_consistent=False) if is_plain and self._is_consistent else self._usual
        )
        stopping = held_out and EarlyStopping(held_out, self.task, self.sets_bias)
        return self._training(part, self.task, losses, self._plan(part, self.task), stopping)

    def _training(
        self,
        part: Subset,
        task: Task,
        losses: list[Loss],
        plan: Plan,
        stopping: EarlyStopping | None,
    ) -> Training:
        shared = self.rng, self._logits, self.model._on_epoch
        return Training(self.stepper, part, task, losses, plan, *shared, stopping)

    @property
    def _is_consistent(self) -> bool:
        """A row's own label needs no second copy of the row: the augmented one takes its place.

        Nor does a total, which has no classes to sharpen.
        """
        return (
            self.model.augment is not None and not self.bags.are_labels and self.bags.n_classes > 1
        )

    @cached_property
    def _usual(self) -> list[Loss]:
        return self._losses(is_consistent=self._is_consistent)

    def _losses(self, *, is_consistent: bool) -> list[Loss]:
        task, bags = self.task, self.part.bags
        centre_by = task.likelihood if self.centres else None
        posterior = task.likelihood.prepare(bags, minibatch=True) if is_consistent else None
        augments = self.model.augment is not None and not self._is_consistent
        stages = (stage.prepare(bags, minibatch=True) for stage in task.stages)
        return [Loss(stage, centre_by, posterior, augments) for stage in stages]

    def _plan(self, part: Subset, task: Task) -> Plan:
        lengths = np.bincount(part.bags.index)
        lengths = np.ones_like(lengths) if task.one_row_a_bag else lengths
        is_centred = self.sets_bias and not part.bags.are_labels
        return Plan.of(
            self.model, lengths, part.bags.total_bags, is_centred, self.backend.n_replicas
        )

    def _build(self) -> None:
        model, backend, blueprint, augmentation = self.model, self.backend, self.blueprint, None
        with backend.variable_scope():
            self.network = blueprint.build()
            blueprint.check_builder(self.network)
            if model.augment is not None:
                with blueprint.building():
                    augmentation = make_augmentation(model.augment, blueprint.input_shape)
            self.chunk_size = model.chunk_size
            if self.chunk_size == "auto":
                self.chunk_size = blueprint.rows_per_pass(self.network, backend.memory())
            feed = Feed(self.X, backend, input_type(self.network, blueprint), int(self.chunk_size))
            mode = self._mode([self.network, *filter(None, [augmentation])])
            self.stepper = Stepper(backend, feed, blueprint, self.network, augmentation, mode)

    def _mode(self, layers: list[Any]) -> Mode:
        wanted, backend, plan = (
            self.model.jit_compile,
            self.backend,
            self._plan(self.part, self.task),
        )
        if backend.needs_fixed_shapes:
            compiles = can_use_xla(*layers) if wanted == "auto" else wanted
            return "xla" if compiles else "eager"
        if self.model.strategy is not None:
            return "graph"
        if wanted != "auto":
            return "xla" if wanted else "graph"
        if backend.is_accelerated:
            return "xla" if can_use_xla(*layers) else "graph"
        is_small = plan.epochs * len(self.part.rows) <= self.blueprint.rows_per_pass(self.network)
        if plan.n_steps < _GRAPH_STEPS and is_small:
            return "eager"
        # XLA slows a network down on a CPU, but speeds up the rest of a step.
        return "fused" if plan.n_steps >= _XLA_STEPS else "graph"

    def _logits(self, rows: Array) -> Array:
        return forward(self.network, self.blueprint, self.X, rows, self.chunk_size)

    def _checked_logits(self, rows: Array) -> Array:
        logits = self._logits(rows)
        self.training.require_finite(logits.sum())
        return logits

    def _output_bias(self, scale: float) -> Array:
        offset, (rows, bags) = np.zeros(self.blueprint.n_outputs), self.everything
        if not self.sets_bias:
            self._checked_logits(rows[:32])  # the very last step may have been the one to diverge
            return offset
        logits = scale * self._checked_logits(rows)
        if self.centres:
            totals = centring.class_totals(self.task.likelihood, bags)
            offset = centring.solve_offset(logits, bags, totals)[1]
        objective = self.task.objective.prepare(bags)
        return best_offset(objective, InMemoryData(logits, bags), offset, tolerance=1e-8)[0]
