"""Objectives for labels, or counts of labels, that were flipped at known rates.

A noise matrix T, (C, C), holds the chance that a row of true class i is recorded as class j.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, tilt
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.likelihood import BagLikelihood
from sklearn_llp._objectives.losses import RowLoss


@dataclass(frozen=True, eq=False)
class Forward(Objective):
    """The bag likelihood of the noisy probabilities pT."""

    is_likelihood = True

    matrix: Array

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        proba, noisy, matrix = self._probabilities(logits, bags)
        losses, gradient = BagLikelihood().evaluate(link.logits_of(xp.log(noisy)), bags)
        if link.is_binary(logits):
            gradient = xp.columns([-gradient[:, 0], gradient[:, 0]])
        by_proba = xp.matmul(gradient / noisy, xp.cast(np.transpose(self.matrix), matrix))
        return losses, link.pull_back(xp, proba, proba * by_proba)

    def count_sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba, noisy, matrix = self._probabilities(logits, bags)
        kept = bags.xp.cast(np.diag(self.matrix), matrix)
        variance = bags.total(link.outputs(noisy * (1 - noisy))) + tilt.count_noise(bags)[:, None]
        return link.outputs(proba * (kept - noisy)), variance

    @property
    def likelihood(self) -> Objective:
        return self

    def _probabilities(self, logits: Array, bags: Bags) -> tuple[Array, Array, Array]:
        xp = bags.xp
        proba, matrix = link.probabilities(xp, logits), xp.cast(self.matrix, logits)
        return proba, xp.maximum(xp.matmul(proba, matrix), 1e-30), matrix


@dataclass(frozen=True, eq=False)
class NoiseCorrected(EasyLLP):
    """EasyLLP's loss, with the soft labels corrected for the noise matrix `matrix`."""

    matrix: Array = None

    @property
    def likelihood(self) -> Objective:
        return Forward(self.matrix)


def unbiased(loss: RowLoss, matrix: Array) -> NoiseCorrected:
    """Give the loss whose mean over the noise is the clean one."""
    return NoiseCorrected(loss, correction=np.linalg.inv(matrix), matrix=matrix)
