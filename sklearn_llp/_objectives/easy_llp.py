"""EasyLLP: a row loss against soft labels that are unbiased on random bags."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import RowLoss


@dataclass(frozen=True, eq=False)
class EasyLLP(Objective):
    """Σ_i Σ_j w_j · ℓ(z_i, j), with the soft label w = a + (k − 1)(a − p).

    Attributes
    ----------
    loss : RowLoss
    class_prior : array of shape (C,), or None
        p, if it is known.
    sample_one : bool
        Whether one random row stands for each bag.
    variance_reduction : bool
        The term (k − 1)(a − p) averages zero, but its mean in a sample is far from it, and
        drags all logits one way. This removes that mean.
    correction : array of shape (C, C), or None
        A matrix that the soft labels are multiplied by, to correct for label noise.
    centre, lift, shift : arrays of shape (C,), or None
        Set by `adapted`: what is subtracted from a in place of p; the given prior's excess
        over the observed one; and what keeps a class's mean weight from being negative, where
        the loss would fall without end as the intercept does.
    """

    loss: RowLoss
    class_prior: Array | None = None
    sample_one: bool = False
    variance_reduction: bool = True
    correction: Array | None = None
    centre: Array | None = None
    lift: Array | None = None
    shift: Array | None = None
    minibatch: bool = False

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        losses, gradient = self.loss(bags.xp, logits, bags.spread(self.targets(bags)))
        return bags.total(losses), gradient

    def targets(self, bags: Bags) -> Array:
        """Give the weight of each class's loss in any row of each bag, (B, C)."""
        xp = bags.xp
        targets = bags.counts if bags.are_labels else self._soft_labels(bags)
        if self.correction is not None:
            targets = xp.matmul(targets, xp.cast(self.correction, targets))
        return targets if self.shift is None else targets + xp.cast(self.shift, targets)

    def _soft_labels(self, bags: Bags) -> Array:
        xp, sizes, shares = bags.xp, bags.sizes[:, None], bags.proportions
        others = xp.maximum(sizes - 1, 0.0)
        excess = others * (shares - xp.cast(self.centre, shares))
        if self.couples_bags:
            excess = excess - _mean_elsewhere(excess, bags)
        if self.lift is not None:
            excess = excess + others / sizes * xp.cast(self.lift, shares)
        return shares + excess

    def adapted(self, bags: Bags) -> Self:
        centre, lift = bags.prior if self.class_prior is None else self.class_prior, None
        pairs = bags.by_weight(bags.sizes * np.maximum(bags.sizes - 1, 0))
        if self.variance_reduction and pairs.any():
            # The one estimate of p for which (k − 1)(a − p) sums to zero over all rows.
            centre, lift = pairs @ bags.proportions / pairs.sum(), centre - bags.prior
        plain = replace(self, centre=centre, lift=lift, shift=None, minibatch=False)
        means = bags.by_weight(bags.sizes) @ plain.targets(bags) / bags.total_size
        if means.min() >= -1e-12:
            return replace(plain, minibatch=self.minibatch)
        raised = np.maximum(means, 1 / bags.total_size)
        shift = raised * means.sum() / raised.sum() - means
        return replace(plain, shift=shift, minibatch=self.minibatch)

    def for_minibatches(self) -> Self:
        return replace(self, minibatch=True)

    @property
    def couples_bags(self) -> bool:
        return self.minibatch and self.variance_reduction

    def smoothed(self, width: float) -> Self:
        loss = self.loss.smoothed(width)
        return self if loss is self.loss else replace(self, loss=loss)

    def curvature(self, logits: Array, bags: Bags) -> Array:
        return self.loss.curvature(bags.xp, logits)

    def scale(self, bags: Bags) -> float:
        return self.loss.scale(bags.prior)

    def gives_probabilities(self, bags: Bags) -> bool:
        return self.loss.probabilistic

    @property
    def shift_invariant(self) -> bool:
        return self.loss.probabilistic

    @property
    def picks_one(self) -> bool:
        return self.sample_one


def _mean_elsewhere(excess: Array, bags: Bags) -> Array:
    """Give each bag the mean excess of the others, which leaves its own estimate unbiased.

    Each bag's excess is shared equally among the rows outside it, so the total is kept.
    """
    xp = bags.xp
    outside = xp.sum(bags.by_weight(bags.sizes)) - bags.sizes
    portion = xp.cast(outside > 0.5, excess) * bags.sizes / xp.maximum(outside, 0.5)
    shared = excess * portion[:, None]
    return xp.sum(bags.by_weight(shared), axis=0) - shared
