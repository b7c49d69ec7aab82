"""Holding bags out from training."""

from typing import NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

#: Folds are pooled until they hold this many bags. More would hardly change a choice.
ENOUGH_BAGS = 1500
#: The most bags that are worth keeping from training, where the share is ours to choose.
MOST_BAGS = 10_000


class Fold(NamedTuple):
    """The weights that the bags have on each side of a split."""

    training: Array
    held_out: Array


def hold_out(
    bags: Bags, order: Array, share: float, *, enough: float = ENOUGH_BAGS, most_folds: int = 5
) -> list[Fold]:
    """Give disjoint folds that each hold a share of the bags, evenly spaced in `order`.

    A bag of whole weight w is dealt as w identical bags would be, so it may be on both sides.
    With a single bag there is no fold.
    """
    weights = bags.bag_copies
    copies = weights if np.all(weights == np.round(weights)) else (weights > 0).astype(float)
    dealt = np.concatenate([[0], np.cumsum(copies[order])])
    period = min(1 / share, dealt[-1])
    folds = []
    for number in range(int(min(np.ceil(enough * period / dealt[-1]), most_folds, period))):
        received = np.empty(bags.n_bags)
        received[order] = np.diff(np.ceil((dealt - number) / period))
        held_out = received * (weights / np.maximum(copies, 1))
        folds.append(Fold(weights - held_out, held_out))
    return [fold for fold in folds if fold.training.any()]
