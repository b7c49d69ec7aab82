"""The loop over epochs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Subset
from sklearn_llp._progress import progress
from sklearn_llp._statistics.row_loss import row_loss
from sklearn_llp._training import batches
from sklearn_llp._training.task import Task
from sklearn_llp.models._network.plan import Plan
from sklearn_llp.models._network.step import Loss, Settings, Stepper
from sklearn_llp.models._network.validation import EarlyStopping


@dataclass(eq=False)
class Training:
    """Epochs over some bags, and the best weights that they have given so far."""

    stepper: Stepper
    part: Subset
    task: Task
    #: The loss of each of the task's stages.
    losses: list[Loss]
    plan: Plan
    rng: np.random.Generator
    #: Gives the logits of the rows at some positions.
    predict: Callable[[Array], Array]
    on_epoch: Callable[[Array, Array], None]
    stopping: EarlyStopping | None = None
    history: dict[str, list[float]] = field(init=False)
    best_epoch: int = 0
    weights: list[Array] | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        keys = ["objective", "row_loss", *["validation_loss"] * (self.stopping is not None)]
        self.history = {key: [] for key in keys}

    def run(self, name: str) -> None:
        with progress(name, self.plan.n_steps, "batch") as advance:
            for epoch in range(1, self.plan.epochs + 1):
                entries = self._epoch(epoch, advance)
                entries |= self.consider(epoch)
                for key, value in entries.items():
                    self.history[key].append(float(value))
                advance(0, epoch=epoch, **entries)
                if self.weights is not None and self.plan.gives_up(epoch, self.best_epoch):
                    break

    def consider(self, epoch: int) -> dict[str, float]:
        """Keep the present weights, unless held-out bags speak against them."""
        entries, is_accepted, scale = {}, True, 1.0
        if self.stopping is not None:
            logits = self.predict(self.stopping.rows)
            self.require_finite(logits.sum())
            losses, scale = self.stopping.losses(logits)
            entries["validation_loss"] = losses.sum()
            is_warming_up = 0 < epoch * self.plan.n_batches <= self._warm_up_steps
            is_accepted = is_warming_up or self.stopping.accepts(losses)
        if is_accepted:
            self.best_epoch, self.scale = epoch, scale
            self.weights = self.stepper.network.get_weights()
        return entries

    @property
    def _warm_up_steps(self) -> int:
        return self.plan.n_steps // 2 if len(self.losses) > 1 else 0

    def _epoch(self, epoch: int, advance: Callable[..., None]) -> dict[str, float]:
        plan, outcomes = self.plan, []
        part = batches.one_pass(self.part, self.rng, one_row_a_bag=self.task.one_row_a_bag)
        weight = plan.n_batches / part.bags.total_size
        numbered = enumerate(batches.in_batches(part, plan.n_batches), (epoch - 1) * plan.n_batches)
        for is_warm, run in groupby(numbered, lambda pair: pair[0] >= self._warm_up_steps):
            steps, own = zip(*run, strict=True)
            settings = [self._settings(step, weight) for step in steps]
            loss = self.losses[-1] if is_warm else self.losses[0]
            outcomes.append(self.stepper.run(loss, own, settings, advance))

        losses, logits, offsets = map(np.concatenate, zip(*outcomes, strict=True))
        first_rows = part.bags.index < part.bags.n_bags // plan.n_batches
        self.require_finite(losses[0] + logits[first_rows].sum(), is_first=epoch == 1)
        self.require_finite(losses.sum() + logits.sum())
        # A batch's own offset knows the batch's count, which would bias the estimate.
        logits += offsets.mean(axis=0)
        self.on_epoch(part.rows, logits)
        return {
            "objective": losses.sum() / part.bags.total_size,
            "row_loss": row_loss(logits, part.bags, self.task),
        }

    def _settings(self, step: int, weight: float) -> Settings:
        rate, bags = self.plan.rate(step), self.part.bags
        # A count pulls on each of k rows about 1/√k as hard as a label. A consistency term that
        # pulled harder would hold the network to whatever it first believed.
        share = self.plan.ramp(step) * np.sqrt(bags.total_bags / bags.total_size)
        return Settings(rate, np.exp(-self.plan.weight_decay * rate), weight, share * weight)

    def require_finite(self, value: Any, *, is_first: bool = False) -> None:
        if np.isfinite(value):
            return
        blueprint = self.stepper.blueprint
        if is_first:
            precision = blueprint.policy or blueprint.dtype
            cause = (
                f"on the first batch, so the features are too large for {precision} or "
                "a layer gives NaN. Scale the features, or check the layers"
            )
        else:
            cause = (
                "during training, most likely because the steps are too large. Lower "
                f"learning_rate (now {self.plan.learning_rate:g})"
            )
            cause += ", or set standardize=True" if blueprint.mean is None else ""
        raise ValueError(f"The network's loss became NaN or infinite {cause}.")
