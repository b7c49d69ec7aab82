"""EasyLLP (Busa-Fekete et al. 2023): a loss against soft labels, unbiased on random bags."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import SoftLabelObjective
from sklearn_llp._objectives.losses import RowLoss


@dataclass(frozen=True, eq=False)
class EasyLLP(SoftLabelObjective):
    """Σ_i Σ_j w_j · ℓ(z_i, j), with the soft label w = a + (k − 1)(a − p) for the prior p."""

    loss: RowLoss
    class_prior: Array | None = None
    #: Whether to remove the sample's mean of (k − 1)(a − p), which drags all logits one way.
    variance_reduction: bool = True
    #: A matrix that the soft labels are multiplied by, to correct for label noise.
    correction: Array | None = None
    may_shift: bool = True
    #: From `prepare`: what stands for p; a given prior's excess over the observed one; and, if
    #: `may_shift`, what keeps a class's mean weight positive, so that the loss has a minimum.
    centre: Array | None = None
    prior_excess: Array | None = None
    shift: Array | None = None
    minibatch: bool = False

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        losses, gradient = self.loss(bags.xp, logits, bags.spread(self.soft_labels(bags)))
        return bags.total(losses), gradient

    def soft_labels(self, bags: Bags) -> Array:
        xp = bags.xp
        targets = bags.observed.counts if bags.are_labels else self._uncorrected_labels(bags)
        if self.correction is not None:
            targets = xp.matmul(targets, xp.cast(self.correction, targets))
        return targets if self.shift is None else targets + xp.cast(self.shift, targets)

    def _uncorrected_labels(self, bags: Bags) -> Array:
        xp, sizes, shares = bags.xp, bags.sizes[:, None], bags.proportions
        others = xp.maximum(sizes - 1, 0.0)
        excess = others * (shares - xp.cast(self.centre, shares))
        if not self.separable:
            excess = excess - _mean_elsewhere(excess, bags)
        if self.prior_excess is not None:
            excess = excess + others / sizes * xp.cast(self.prior_excess, shares)
        return shares + excess

    def prepare(self, bags: Bags, *, minibatch: bool = False) -> Self:
        centre, prior_excess = bags.prior if self.class_prior is None else self.class_prior, None
        pairs = bags.by_weight(bags.sizes * np.maximum(bags.sizes - 1, 0))
        if self.variance_reduction and pairs.any():
            # The one estimate of p for which (k − 1)(a − p) sums to zero over all rows.
            centre, prior_excess = pairs @ bags.proportions / pairs.sum(), centre - bags.prior
        plain = replace(self, centre=centre, prior_excess=prior_excess, shift=None, minibatch=False)
        means = bags.by_weight(bags.sizes) @ plain.soft_labels(bags) / bags.total_size
        if means.min() >= -1e-12 or not self.may_shift:
            return replace(plain, minibatch=minibatch)
        raised = np.maximum(means, 1 / bags.total_size)
        shift = raised * means.sum() / raised.sum() - means
        return replace(plain, shift=shift, minibatch=minibatch)

    @property
    def separable(self) -> bool:
        return not (self.minibatch and self.variance_reduction)

    def curvature(self, logits: Array, bags: Bags) -> Array:
        return self.loss.curvature(bags.xp, logits)

    def scale(self, bags: Bags) -> float:
        return self.loss.scale(bags.prior)

    @property
    def shift_invariant(self) -> bool:
        return self.loss.probabilistic


def _mean_elsewhere(excess: Array, bags: Bags) -> Array:
    """Give each bag the mean excess of the others, which leaves its own estimate unbiased.

    Each bag's excess is shared equally among the rows outside it, so the total is kept.
    """
    xp = bags.xp
    outside = xp.sum(bags.by_weight(bags.sizes)) - bags.sizes
    portion = xp.cast(outside > 0.5, excess) * bags.sizes / xp.maximum(outside, 0.5)
    shared = excess * portion[:, None]
    return xp.sum(bags.by_weight(shared), axis=0) - shared
