"""The steps of training, on any of Keras's backends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from operator import add
from typing import Any, Literal, NamedTuple, TypeAlias

import keras
import numpy as np
from keras import ops

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training import centring
from sklearn_llp.models._network.backend import Backend, GradientOf
from sklearn_llp.models._network.blueprint import Blueprint, input_type
from sklearn_llp.models._network.feed import Batch, Feed, padded

#: "graph" traces the step. "fused" also has XLA compile all but the network, and "xla" all of it.
Mode: TypeAlias = Literal["eager", "graph", "fused", "xla"]
Table: TypeAlias = dict[str, Array]

#: The factor on the logits that give the augmented rows their targets.
_SHARPNESS = 2.0


class Settings(NamedTuple):
    """The numbers that change from step to step."""

    rate: float
    #: The factor that weight decay puts on the weights.
    decay: float
    #: The weights of the objective's and of the consistency term's sums over rows.
    weight: float
    consistency: float


class Loss(NamedTuple):
    """What a step minimises."""

    objective: Objective
    #: The likelihood whose totals a batch's logits are shifted to, if any.
    centre_by: Likelihood | None = None
    #: The likelihood whose posterior an augmented copy of each row is held to, if any.
    consistent_with: Likelihood | None = None
    #: Whether the objective itself sees augmented rows.
    augments: bool = False


class Outcomes(NamedTuple):
    """What some steps saw before they moved the weights: (S,), (n, K) and (S, K)."""

    losses: Array
    logits: Array
    offsets: Array


@dataclass(eq=False)
class Stepper:
    """Moves a network's weights with Adam, a batch at a time."""

    backend: Backend
    feed: Feed
    blueprint: Blueprint
    network: Any
    augmentation: Any
    mode: Mode

    def __post_init__(self) -> None:
        self.optimizer = self._adam = keras.optimizers.Adam()
        if self.blueprint.policy == "mixed_float16":
            self.optimizer = keras.optimizers.LossScaleOptimizer(self._adam)
        self.optimizer.build(self.network.trainable_variables)
        self._layers = [self.network, *filter(None, [self.augmentation])]
        self.variables = [
            each for part in (*self._layers, self.optimizer) for each in part.variables
        ]
        self._first_values = [each.numpy() for each in self.variables]
        self._input_type = input_type(self.network, self.blueprint)
        self._functions: dict[Any, Callable[..., Any]] = {}

    def run(
        self,
        loss: Loss,
        batches: Sequence[Subset],
        settings: Sequence[Settings],
        advance: Callable[[], None],
    ) -> Outcomes:
        """Take a step for each batch. Nothing is read back from the device until all are taken."""
        extras = [{"settings": np.array(each)} for each in settings]
        if loss.centre_by:
            for extra, (_, bags) in zip(extras, batches, strict=True):
                extra["totals"] = centring.class_totals(loss.centre_by, bags)[None]
        fed = batches
        if self.mode in ("fused", "xla"):
            fed = padded(batches, rows_too=self.mode == "xla")
        carried = [loss.objective.carried_by(batch.bags) for batch in fed]
        tables = [bags.arrays() | extra for bags, extra in zip(carried, extras, strict=True)]
        evaluate = self._compiled(self._evaluate, loss, carried[0], is_inner=True)
        results = []
        for batch in self.feed.batches([each.rows for each in fed], tables):
            results.append(self._step(loss, evaluate, batch))
            advance()
        losses, logits, offsets = map(self.backend.download, zip(*results, strict=True))
        pairs = zip(fed, batches, strict=True)
        is_real = np.concatenate([np.arange(len(a.rows)) < len(b.rows) for a, b in pairs])
        return Outcomes(losses, logits[is_real].astype(float), offsets)

    def restart(self, *, keeps_weights: bool) -> None:
        """Go back to before the first step: for the optimiser, or for the layers too."""
        pairs = list(zip(self.variables, self._first_values, strict=True))
        for variable, value in pairs[-len(self.optimizer.variables) :] if keeps_weights else pairs:
            variable.assign(value)

    def release(self) -> None:
        """Drop the compiled functions, which refer back to this, and so to the rows."""
        self._functions.clear()

    def _compiled(
        self, method: Callable[..., Any], *fixed: Any, is_inner: bool = False
    ) -> Callable[..., Any]:
        """Compile a method once for each first argument. Inner ones run within another."""
        key = method.__name__, id(fixed[0]) if fixed else None
        if key not in self._functions:
            function: Callable[..., Any] = partial(method, *fixed)
            if self.mode == "fused" or (self.mode != "eager" and not is_inner):
                xla = is_inner or self.mode == "xla"
                function = self.backend.compiled(function, self.variables, xla=xla)
            self._functions[key] = function
        return self._functions[key]

    def _step(self, loss: Loss, evaluate: Callable[..., Any], batch: Batch) -> Outcomes:
        """The loss needs all logits at once, but memory holds only one chunk's activations.

        So all chunks but the last go forward twice, the second time from the same random state.
        """
        (*early, last), table = batch
        if not early:
            return self._compiled(self._whole_step, loss, evaluate)(last, table)
        restore_start = self._snapshot()
        logits = [self._compiled(self._logits, loss)(chunk) for chunk in early]
        total, outcome, by_logits, targets = self._compiled(self._last_chunk, loss, evaluate)(
            logits, last, table
        )
        restore_end = self._snapshot()
        restore_start()
        parts = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, batch.chunks))])]
        for chunk, part in zip(early, parts, strict=False):
            total = self._compiled(self._early_chunk, loss)(total, chunk, by_logits[part])
        restore_end()
        for chunk, part in zip(batch.chunks, parts, strict=True) if loss.consistent_with else ():
            total = self._compiled(self._augmented_chunk)(total, chunk, targets[part])
        self._compiled(self._apply)(total, table["settings"])
        return outcome

    def _whole_step(
        self, loss: Loss, evaluate: Callable[..., Any], rows: Array, table: Table
    ) -> Outcomes:
        total, outcome, _, targets = self._last_chunk(loss, evaluate, [], rows, table)
        if loss.consistent_with:
            total = self._augmented_chunk(total, rows, targets)
        self._apply(total, table["settings"])
        return outcome

    def _last_chunk(
        self,
        loss: Loss,
        evaluate: Callable[..., Any],
        earlier: list[Array],
        rows: Array,
        table: Table,
    ) -> tuple[list[Array], Outcomes, Array, Array]:
        """Give this chunk's gradients, the outcome, and all rows' gradient and targets."""

        def gradient_of(own: Array) -> tuple[Array, Array, Any]:
            logits = ops.concatenate([*earlier, own]) if earlier else own
            n_rows, inputs = ops.shape(logits)[0], logits
            if self.mode == "fused":
                inputs = ops.pad(logits, [[0, ops.shape(table["index"])[0] - n_rows], [0, 0]])
            value, gradient, offset, targets = evaluate(inputs, table)
            scale = self.optimizer.scale_loss(ops.ones((), own.dtype))
            gradient, targets = (
                scale * ops.cast(each[:n_rows], own.dtype) for each in (gradient, targets)
            )
            rest = Outcomes(value, logits, offset), gradient, targets
            return gradient[n_rows - ops.shape(own)[0] :], scale, rest

        gradients, rest = self._pass(rows, gradient_of, augments=loss.augments)
        return gradients, *rest

    def _logits(self, loss: Loss, rows: Array) -> Array:
        # A compiler drops the unused backward half.
        return self._pass(rows, lambda own: (own, 0.0, own), augments=loss.augments)[1]

    def _early_chunk(self, loss: Loss, total: list[Array], rows: Array, by_logits: Array) -> Any:
        own = self._pass(rows, lambda _: (by_logits, 0.0, None), augments=loss.augments)
        return list(map(add, total, own[0]))

    def _augmented_chunk(self, total: list[Array], rows: Array, targets: Array) -> list[Array]:
        """Add the gradient of the cross-entropy with weighted targets, (n, C)."""

        def gradient_of(logits: Array) -> tuple[Array, float, None]:
            xp = self.backend.xp
            errors = link.probabilities(xp, logits) * xp.sum(targets, axis=1)[:, None] - targets
            return link.outputs(errors), 0.0, None

        return list(map(add, total, self._pass(rows, gradient_of, augments=True)[0]))

    def _pass(self, rows: Array, gradient_of: GradientOf, *, augments: bool) -> tuple[Any, Any]:
        def forward(rows: Array) -> Array:
            values = ops.cast(rows, self._input_type)
            values = ops.reshape(values, (-1, *self.blueprint.input_shape))
            if augments:
                values = self.augmentation(values, training=True)
            return ops.cast(self.network(values, training=True), self.blueprint.float_type)

        return self.backend.backpropagate(self._layers, forward, rows, gradient_of)

    def _evaluate(self, loss: Loss, like: Bags, logits: Array, table: Table) -> tuple[Array, ...]:
        """Give the objective, its gradient, the offset, and the augmented rows' targets."""
        xp = self.backend.xp
        bags = like.with_arrays({name: table[name] for name in like.arrays()}, xp)
        logits = xp.cast(logits, bags.sizes)
        # A matrix solver would fail obscurely on what is about to be reported anyway.
        logits = xp.where(xp.abs(logits) < np.inf, logits, xp.zeros_like(logits))
        if loss.centre_by:
            totals = table["totals"][0]
            value, gradient, offset = centring.centred(loss.objective, logits, bags, totals)
        else:
            (value, gradient), offset = loss.objective(logits, bags), xp.zeros_like(logits[0])
        targets = gradient
        if loss.consistent_with:
            # The posterior under steeper logits is sharper, and still meets the counts.
            sharp = _SHARPNESS * (logits + offset)
            by_sharp = link.with_both_classes(xp, loss.consistent_with.evaluate(sharp, bags)[1])
            posterior = link.probabilities(xp, sharp) - by_sharp
            targets = bags.by_row_weight(xp.clip(posterior, 0.0, 1.0))
        weight, consistency = table["settings"][2], table["settings"][3]
        return value[None], weight * gradient, offset[None], consistency * targets

    def _apply(self, gradients: list[Array], settings: Array) -> None:
        self._compiled(self._update, is_inner=True)(gradients, settings)

    def _update(self, gradients: list[Array], settings: Array) -> None:
        variables = self.network.trainable_variables
        self._adam.learning_rate = settings[0]
        for variable in variables:
            if len(variable.shape) > 1:
                variable.assign(variable.value * ops.cast(settings[1], variable.dtype))
        self.backend.apply(self.optimizer, gradients, variables)

    def _snapshot(self) -> Callable[[], None]:
        """Note what a forward pass changes: random seeds and batch normalisation's statistics."""
        state = [each for layer in self._layers for each in layer.non_trainable_variables]
        values = [ops.copy(ops.convert_to_tensor(variable.value)) for variable in state]

        def restore() -> None:
            for variable, value in zip(state, values, strict=True):
                variable.assign(value)

        return restore


def can_use_xla(*layers: Any) -> bool:
    """Ask Keras whether it would use XLA for these layers. On TensorFlow's CPU it never does."""
    model = keras.Model()
    model.parts = list(layers)
    model.compile(jit_compile="auto")
    return bool(model.jit_compile)
