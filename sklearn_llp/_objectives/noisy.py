"""Objectives for labels, or counts of labels, that were flipped at known rates.

A noise matrix T, (C, C), holds the chance that a row of true class i is recorded as class j.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.likelihood import BagLikelihood, UnbiasedLikelihood
from sklearn_llp._objectives.losses import RowLoss


@dataclass(frozen=True, eq=False)
class Forward(Objective):
    """The bag likelihood of the noisy probabilities pT. `of_counts` is its form without noise."""

    is_likelihood = True

    matrix: Array
    of_counts: Objective = field(default_factory=BagLikelihood)

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        return self.evaluate_in_full(logits, bags)[:2]

    def evaluate_in_full(self, logits: Array, bags: Bags) -> tuple[Array, Array, Array, Array]:
        """Also give p and the gradient by pT, both (n, C), whose product is the gradient by T."""
        xp = bags.xp
        proba, noisy = self._probabilities(logits, bags)
        if bags.are_labels:
            losses = -xp.log(xp.sum(bags.counts * noisy, axis=1))
            by_noisy = -bags.counts / noisy
        else:
            losses, gradient = self.of_counts.evaluate(link.logits_of(xp.log(noisy)), bags)
            if link.is_binary(logits):
                gradient = xp.columns([-gradient[:, 0], gradient[:, 0]])
            by_noisy = gradient / noisy
        by_proba = xp.matmul(by_noisy, xp.cast(np.transpose(self.matrix), logits))
        return losses, link.pull_back(xp, proba, proba * by_proba), proba, by_noisy

    def count_sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba, noisy = self._probabilities(logits, bags)
        kept = bags.xp.cast(np.diag(self.matrix), logits)
        if bags.noise is None:
            variance = bags.total(link.outputs(noisy * (1 - noisy)))
        else:
            variance = self.of_counts.count_sensitivity(link.logits_of(bags.xp.log(noisy)), bags)[1]
        return link.outputs(proba * (kept - noisy)), variance

    @property
    def likelihood(self) -> Objective:
        return replace(self, of_counts=self.of_counts.likelihood)

    def true_counts(self, counts: Array) -> Array:
        return counts @ np.linalg.pinv(self.matrix)

    def _probabilities(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        proba = link.probabilities(xp, logits)
        return proba, xp.maximum(xp.matmul(proba, xp.cast(self.matrix, logits)), 1e-30)


@dataclass(frozen=True, eq=False)
class NoiseCorrected(EasyLLP):
    """EasyLLP's loss, with the soft labels corrected for noise.

    Attributes
    ----------
    matrix : array of shape (C, C)
        The noise matrix.
    gives_odds : bool
        Whether the corrected loss is lowest where the clean one is, and not just of the same sign.
    may_shift : bool
        Whether to raise a class's mean soft label where it is negative. See `EasyLLP.shift`.
    """

    matrix: Array = None
    gives_odds: bool = True
    may_shift: bool = True

    def adapted(self, bags: Bags) -> Self:
        adapted = super().adapted(bags)
        return adapted if self.may_shift else replace(adapted, shift=None)

    def gives_probabilities(self, bags: Bags) -> bool:
        return self.gives_odds and super().gives_probabilities(bags)

    @property
    def likelihood(self) -> Objective:
        return forward(self.matrix).likelihood


def forward(matrix: Array) -> Objective:
    """Give the likelihood to train on. With no flips it is the bag method itself."""
    return UnbiasedLikelihood() if is_clean(matrix) else Forward(matrix, UnbiasedLikelihood())


def unbiased(loss: RowLoss, matrix: Array) -> NoiseCorrected:
    """Give the loss whose mean over the noise is the clean one."""
    return NoiseCorrected(loss, correction=np.linalg.inv(matrix), matrix=matrix)


def weighted(loss: RowLoss, matrix: Array) -> NoiseCorrected:
    """Give the loss with the weights 2α* on noisy negatives and 2(1 − α*) on noisy positives."""
    correction = np.diag(label_weights(matrix))
    return NoiseCorrected(loss, correction=correction, matrix=matrix, gives_odds=is_clean(matrix))


def label_weights(matrix: Array) -> Array:
    """Give twice the paper's weights, so that equal rates leave the loss and its penalty alone."""
    alpha = best_alpha(matrix)
    return 2 * np.array([alpha, 1 - alpha])


def best_alpha(matrix: Array) -> float:
    """Give α* = (1 − ρ₊ + ρ₋)/2, the chance of a positive label on the clean boundary."""
    return float(matrix[:, 1].mean())


def least_noise_for(alpha: float) -> Array:
    """Give the matrix with the smallest rates whose α* is `alpha`."""
    negative, positive = max(2 * alpha - 1, 0.0), max(1 - 2 * alpha, 0.0)
    return np.array([[1 - negative, negative], [positive, 1 - positive]])


def is_clean(matrix: Array) -> bool:
    return np.array_equal(matrix, np.eye(len(matrix)))
