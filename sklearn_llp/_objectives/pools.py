"""The result of a test for whether any row of a bag is positive."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Observation
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, likelihood_of

_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Pools(Observation):
    """Whether each pool tested positive, and the chance of that with and without a positive row."""

    positive: Array
    if_some: Array
    if_none: Array
    n_classes = 2

    def estimated_counts(self, sizes: Array) -> Array:
        counts = np.minimum(self.positive, sizes)
        return np.column_stack([sizes - counts, counts])

    def without(self, labelled: Array, sizes: Array) -> tuple[Self, Array]:
        has_some = labelled[:, 1] > 0  # then the test says nothing of the other rows
        rest = replace(self, if_none=np.where(has_some, self.if_some, self.if_none))
        return rest, np.where(self.positive, (sizes == 0) & (rest.if_none == 0), rest.if_none == 1)


@dataclass(frozen=True)
class PoolLikelihood(Likelihood):
    """−log P(result), where no row is positive with the chance Π(1 − h)."""

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, pools = bags.xp, bags.observed
        surprise = xp.maximum(bags.total(xp.softplus(logits[:, 0])), 1e-15)
        if_none, if_some = (
            xp.where(pools.positive > 0, chance, 1 - chance)
            for chance in (pools.if_none, pools.if_some)
        )
        # In logarithms, since a large pool's chance of holding none can underflow.
        odds_of_none = xp.exp(-xp.minimum(surprise, 600.0)) / (1 - xp.exp(-surprise))
        logs = _log(if_none, bags) - surprise, _log(if_some * (1 - xp.exp(-surprise)), bags)
        shares, log_chance = link.softmax(xp, xp.columns(logs))
        by_surprise = shares[:, 0] - shares[:, 1] * odds_of_none
        return -log_chance, bags.spread(by_surprise)[:, None] * xp.sigmoid(logits)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, pools = bags.xp, bags.observed
        change = (pools.if_some - pools.if_none) * xp.exp(-bags.total(xp.softplus(logits[:, 0])))
        variance = (pools.if_some - change) * (1 - pools.if_some + change)
        return bags.spread(change)[:, None] * xp.sigmoid(logits), variance[:, None] + _TINY


likelihood_of.register(Pools, lambda _: PoolLikelihood())


def _log(chances: Array, bags: Bags) -> Array:
    xp = bags.xp
    return xp.log(xp.maximum(chances, _TINY)) - 1e30 * xp.cast(chances <= 0, chances)
