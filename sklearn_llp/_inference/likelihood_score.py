"""The equations of maximum likelihood, for observations that are not counts of the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._inference.coefficients import Equations
from sklearn_llp._objectives.base import Likelihood

_NUDGE = 1e-3


@dataclass(frozen=True, eq=False)
class LikelihoodScore(Equations):
    """The gradient of any likelihood, whose curvature is measured by finite differences."""

    likelihood: Likelihood

    def score(self, point: Array) -> tuple[Array, Callable[[Array], float]]:
        def loss(point: Array) -> float:
            return self.likelihood(self.logits(point), self.bags)[0]

        return -self.by_point(self.likelihood.by_bag(self.logits(point), self.bags)[1]), loss

    def information(self, point: Array) -> Array:
        here = self.score(point)[0]
        changes = np.array(
            [here - self.score(point + each)[0] for each in _NUDGE * np.eye(len(point))]
        )
        values, vectors = np.linalg.eigh((changes + changes.T) / (2 * _NUDGE))
        return vectors * np.abs(values) @ vectors.T

    def terms(self, point: Array, inverse: Array) -> Iterator[tuple[slice, Array]]:
        gradient = self.likelihood.by_bag(self.logits(point), self.bags)[1]
        spent = len(point) / (self.bags.n_classes - 1) / self.bags.total_bags
        for block, (rows, bags) in self.blocks():
            yield block, self.by_bag_and_point(gradient[rows], rows, bags) / (1 - spent)
