"""Choosing the number of rounds by the likelihood of held-out bags."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import bag_hashes, fold_weights
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.calibration import best_scale
from sklearn_llp.models._trees.boosting import Boosting, raw_scores

_ENOUGH_HELD_OUT = 1500  # bags; more would hardly change the choice
_MOST_FOLDS = 5
_ROUNDS_BETWEEN_CALIBRATIONS = 10

#: The positions of some rows, and the table of their bags.
Part = tuple[Array, Bags]


@dataclass(eq=False)
class Fold:
    """A run on some of the bags, and its logits for the rest, which `booster` also scores."""

    run: Boosting
    booster: Any
    held_out: Bags
    logits: Array
    raw: Array = 0.0

    def grow(self) -> None:
        change = self.run.grow()
        if change is not None:
            raw = raw_scores(self.booster.eval_valid)
            self.logits = self.logits + change[0] * (raw - self.raw) + change[1]
            self.raw = raw

    def loss(self, objective: Objective, scale: float) -> float:
        """Give the held-out negative log-likelihood, with the logits scaled."""
        likelihood, bags, logits = objective.likelihood, self.held_out, scale * self.logits
        loss, gradient = likelihood(logits, bags)
        if objective.is_likelihood or bags.are_labels or objective.starter is not None:
            return float(loss)
        # Some losses miss the overall rate a little, which large bags punish more than they
        # reward any tree. So one Newton step on the intercepts is allowed.
        bend = bags.by_row_weight(likelihood.curvature(logits, bags)).sum(axis=0)
        step = np.clip(gradient.sum(axis=0) / (bend + 1e-12), -1, 1)
        return float(min(loss, likelihood(logits - step, bags)[0]))


def split(bags: Bags, hashes: Array, fraction: float) -> Iterator[tuple[Part, Part]]:
    """Give training and held-out bags for as many folds as are useful."""
    n_counted = np.ceil(bags.bag_copies).sum()
    n_folds = int(min(round(1 / fraction), n_counted))
    if n_folds < 2:
        return
    weights = fold_weights(bag_hashes(hashes, bags), bags, n_folds)
    n_needed = int(np.ceil(_ENOUGH_HELD_OUT * n_folds / n_counted))
    for held_out in weights[: min(n_needed, _MOST_FOLDS)]:
        training = weights.sum(axis=0) - held_out
        if training.any() and held_out.any():
            yield _part(bags, training), _part(bags, held_out)


def held_out_losses(
    folds: list[Fold], objective: Objective, *, calibrate: bool, most: int, patience: int
) -> list[float]:
    """Grow all folds in step until they stop improving. Give the loss after 0, 1, ... rounds."""
    n_bags = sum(fold.held_out.total_bags for fold in folds)

    def loss_at(scale: float) -> float:
        return sum(fold.loss(objective, scale) for fold in folds)

    losses: list[float] = []
    scale = 1.0
    while True:
        if calibrate and len(losses) % _ROUNDS_BETWEEN_CALIBRATIONS == 0:
            scale = best_scale(loss_at)[0]
        losses.append(loss_at(scale) / n_bags)
        if len(losses) > min(most, best_round(losses) + patience):
            return losses
        for fold in folds:
            fold.grow()


def best_round(losses: list[float]) -> int:
    """Give the first round whose loss is as good as the lowest."""
    return int(np.argmax(np.array(losses) <= min(losses) + 1e-5))


def _part(bags: Bags, weights: Array) -> Part:
    return replace(bags, weights=None if bags.weights is None else weights).select(weights > 0)
