"""Early stopping: scoring a network's epochs on held-out bags."""

from dataclasses import replace

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Subset
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.holdout import MOST_BAGS, hold_out
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import validation_loss

#: "auto" holds out this share of the bags, if they are enough to tell.
_SHARE, _FEWEST_BAGS = 0.1, 30
_FEWEST_OF_SECOND_CLASS = 10
#: A difference in held-out log-likelihood that is more than chance.
_MIN_LOG_LIKELIHOOD_GAIN = 2.0


def split(subset: Subset, fraction: float | str | None) -> tuple[Subset, Subset | None]:
    """Split bags that are in content order into those to train on and those to validate on."""
    bags = subset.bags
    if isinstance(fraction, str):
        fraction = min(_SHARE, MOST_BAGS / bags.total_bags)
        second_class = np.sort(bags.prior)[-2:].min() * bags.sizes.sum()
        if _SHARE * bags.n_bags < _FEWEST_BAGS or fraction * second_class < _FEWEST_OF_SECOND_CLASS:
            return subset, None
    elif not fraction:
        return subset, None
    elif not 2 <= (n_held := round(fraction * bags.n_bags)) <= bags.n_bags - 2:
        raise ValueError(
            f"validation_fraction={fraction} holds out {n_held} of {bags.n_bags} bags, but both "
            "sides need at least 2. Use validation_fraction='auto'."
        )
    return _split(subset, fraction)


def split_for_trial(subset: Subset) -> tuple[Subset, Subset] | None:
    """Hold out a third of bags that are too few to spare any for good, unless that is too few."""
    return (
        _split(subset, 1 / 3)
        if _FEWEST_BAGS / 2 <= subset.bags.n_bags < _FEWEST_BAGS / _SHARE
        else None
    )


def _split(subset: Subset, fraction: float) -> tuple[Subset, Subset]:
    bags = subset.bags
    (fold,) = hold_out(bags, np.arange(bags.n_bags), fraction, most_folds=1)
    training, held_out = (bags.select_weighted(weights).within(subset) for weights in fold)
    return training, held_out


class EarlyStopping:
    """Follows the held-out bags' likelihood.

    A few bags measure it noisily, and later epochs are usually better, as the learning rate
    falls. So an epoch is passed over only if it is worse than the best by more than chance.
    """

    def __init__(self, held_out: Subset, task: Task, free_intercept: bool) -> None:
        self.rows, self.bags = held_out
        # A network grows overconfident long before it starts to rank rows worse.
        self.task = replace(task, calibrate=True, free_intercept=free_intercept)
        self.best: Array | None = None

    def losses(self, logits: Array) -> tuple[Array, float]:
        """Give each bag's share of the loss for a row, at the best scale, and that scale."""
        bags = self.bags
        if self.task.free_intercept:  # so that the best offset hardly depends on the scale
            logits = logits - np.average(logits, axis=0, weights=bags.row_copies)
        _, scale, (offset,) = validation_loss(self.task, [InMemoryData(logits, bags)])
        losses = self.task.likelihood.evaluate(scale * logits + offset, bags)[0]
        return bags.by_weight(losses) / bags.total_size, scale

    def is_clearly_better(self, losses: Array, others: Array) -> bool:
        """Tell whether one result of `losses` beats another by more than chance."""
        return bool((others - losses).sum() * self.bags.total_size > _MIN_LOG_LIKELIHOOD_GAIN)

    def accepts(self, losses: Array) -> bool:
        """Tell whether these losses are within one standard error of the best so far."""
        if self.best is None or losses.sum() <= self.best.sum():
            self.best = losses
        excess = losses - self.best
        return bool(excess.sum() <= excess.std() * np.sqrt(len(excess)))
