"""Objectives for labels, or counts of labels, that were flipped at known rates.

A noise matrix T, (C, C), holds the chance that a row of true class i is recorded as class j.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import WithEffect, add_effect
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._objectives.losses import RowLoss


@dataclass(frozen=True, eq=False)
class Forward(Likelihood):
    """A likelihood of the recorded classes, `of_recorded`, at their probabilities pT."""

    forgives_errors = True

    matrix: Array
    of_recorded: Likelihood = field(default_factory=CountLikelihood)

    @property
    def bag_effect(self) -> float:
        return self.of_recorded.bag_effect

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        return self.evaluate_with_factors(logits, bags)[:2]

    def evaluate_with_factors(self, logits: Array, bags: Bags) -> tuple[Array, Array, Array, Array]:
        """Also give p and the gradient by pT, both (n, C), whose product is the gradient by T."""
        xp = bags.xp
        proba, noisy = self._probabilities(logits, bags)
        if bags.are_labels:
            losses = -xp.log(xp.sum(bags.observed.counts * noisy, axis=1))
            by_noisy = -bags.observed.counts / noisy
        else:
            losses, gradient = self.of_recorded.evaluate(link.logits_of(xp.log(noisy)), bags)
            by_noisy = link.with_both_classes(xp, gradient) / noisy
        by_proba = xp.matmul(by_noisy, xp.cast(np.transpose(self.matrix), logits))
        return losses, link.pull_back(xp, proba, proba * by_proba), proba, by_noisy

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba, noisy = self._probabilities(logits, bags)
        kept = bags.xp.cast(np.diag(self.matrix), logits)
        variance = self.of_recorded.sensitivity(link.logits_of(bags.xp.log(noisy)), bags)[1]
        return link.outputs(proba * (kept - noisy)), variance

    def information_shares(self, bags: Bags) -> Array:
        return self.of_recorded.information_shares(bags)

    def posterior(self, logits: Array, bags: Bags) -> Array:
        proba = link.probabilities(NumPy, logits).clip(min=1e-300)
        noisy = proba @ self.matrix
        recorded = self.of_recorded.posterior(link.logits_of(np.log(noisy)), bags)
        # Given a row's recorded class, the rest of its bag says no more about its true one.
        return proba * ((recorded / noisy) @ self.matrix.T)

    def prepare(self, bags: Bags, *, minibatch: bool = False) -> Self:
        return replace(self, of_recorded=self.of_recorded.prepare(bags, minibatch=minibatch))

    def noise_matrix(self, n_classes: int) -> Array:
        return self.matrix

    def for_training(self) -> Likelihood:
        return replace(self, of_recorded=self.of_recorded.for_training())

    def _probabilities(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        proba = link.probabilities(xp, logits)
        return proba, xp.maximum(xp.matmul(proba, xp.cast(self.matrix, logits)), 1e-30)


@add_effect.register
def _with_effect(likelihood: Forward, deviation: float) -> Likelihood:
    if len(likelihood.matrix) == 2:
        return WithEffect(likelihood, deviation)
    # No quadrature reaches more classes, so there the shift is that of the recorded ones.
    return replace(likelihood, of_recorded=add_effect(likelihood.of_recorded, deviation))


def forward(matrix: Array, of_recorded: Likelihood) -> Likelihood:
    """Give the likelihood of the true classes' logits. With no flips it is `of_recorded` itself."""
    return of_recorded if is_clean(matrix) else Forward(matrix, of_recorded)


def unbiased(loss: RowLoss, matrix: Array) -> EasyLLP:
    """Give the loss whose mean over the noise is the clean one."""
    return EasyLLP(loss, correction=np.linalg.inv(matrix))


def weighted(loss: RowLoss, matrix: Array) -> EasyLLP:
    """Give the loss with the weights 2α* on noisy negatives and 2(1 − α*) on noisy positives.

    They are twice the paper's, so that equal rates leave the loss and its penalty alone.
    """
    alpha = best_alpha(matrix)
    return EasyLLP(loss, correction=np.diag([2 * alpha, 2 * (1 - alpha)]))


def best_alpha(matrix: Array) -> float:
    """Give α* = (1 − ρ₊ + ρ₋)/2, the chance of a positive label on the clean boundary."""
    return float(matrix[:, 1].mean())


def least_noise_for(alpha: float) -> Array:
    """Give the matrix with the smallest rates whose α* is `alpha`."""
    negative, positive = max(2 * alpha - 1, 0.0), max(1 - 2 * alpha, 0.0)
    return np.array([[1 - negative, negative], [positive, 1 - positive]])


def is_clean(matrix: Array) -> bool:
    return np.array_equal(matrix, np.eye(len(matrix)))
