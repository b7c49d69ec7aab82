"""Choosing the number of rounds by the likelihood of held-out bags."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._progress import progress
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import validation_loss
from sklearn_llp.models._trees.boosting import Boosting, raw_scores

_ROUNDS_BETWEEN_CALIBRATIONS = 10


@dataclass(eq=False)
class ValidatedRun:
    """A run on some of the bags, and its logits for the rest, which `booster` also scores."""

    run: Boosting
    booster: Any
    held_out: Bags
    logits: Array
    #: Those of the whole smooth fit, which is the result if there are no rounds.
    without_trees: Array
    raw: Array = 0.0

    def grow(self) -> None:
        change = self.run.grow()
        if change is not None:
            raw = raw_scores(self.booster.eval_valid)
            self.logits = self.logits + change[0] * (raw - self.raw) + change[1]
            self.raw = raw


def held_out_losses(
    runs: list[ValidatedRun], task: Task, *, most: int, patience: int
) -> list[float]:
    """Grow all runs in step until they stop improving. Give the loss after 0, 1, ... rounds."""
    n_bags = sum(run.held_out.total_bags for run in runs)
    losses: list[float] = []
    scale = None
    alone = [InMemoryData(run.without_trees, run.held_out) for run in runs]
    without_trees = validation_loss(task, alone).loss / n_bags
    with progress("BoostedTrees, held out", most, "round") as advance:
        while True:
            known_scale = scale if len(losses) % _ROUNDS_BETWEEN_CALIBRATIONS else None
            logits = [InMemoryData(run.logits, run.held_out) for run in runs]
            loss, scale, _ = validation_loss(task, logits, scale=known_scale)
            losses.append(loss / n_bags)
            has_stalled = len(losses) > min(most, best_round(losses) + patience)
            if task.least_gain and len(losses) > 2 * patience:
                has_stalled |= (losses[-1 - patience] - losses[-1]) * n_bags < task.least_gain
            if has_stalled or _cannot_reach(without_trees, losses, most, patience):
                return [without_trees, *losses[1:]]
            for run in runs:
                run.grow()
            advance(validation_loss=losses[-1])


def _cannot_reach(target: float, losses: list[float], most: int, patience: int) -> bool:
    """Say whether the loss, at its recent rate, would still be above a target in the last round."""
    if len(losses) <= 2 * patience:
        return False
    rate = (losses[-1 - patience] - losses[-1]) / patience
    return min(losses) - max(rate, 0) * (most - len(losses)) > target


def best_round(losses: list[float]) -> int:
    """Give the first round whose loss is as good as the lowest."""
    return int(np.argmax(np.array(losses) <= min(losses) + 1e-5))
