"""Counts of a whole population, of which the rows are only a random sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import CountObservation, Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import add_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.likelihood import CountLikelihood

#: A typical share of a label's variance that the features explain. It only weighs the bags.
_EXPLAINED = 0.3


@dataclass(frozen=True, eq=False)
class SampledCounts(CountObservation):
    """As `Counts`, but they sum to the size of each bag's population."""

    counts: Array
    noise: Array | None = None

    @property
    def n_classes(self) -> int:
        return self.counts.shape[1]

    @property
    def gives_shares(self) -> bool:
        return True

    def estimated_counts(self, sizes: Array) -> Array:
        return self.counts * (sizes / np.maximum(self.counts.sum(axis=1), 1))[:, None]

    def gains_from_rows(self, sizes: Array) -> Array:
        return np.ones(len(sizes), bool)

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        return replace(self, counts=Counts(self.counts).with_classes(positions, n_classes).counts)

    def without(self, labelled: Array, sizes: Array) -> tuple[Self, Array]:
        left = (self.counts - labelled).sum(axis=1)
        rest, wrong = Counts(self.counts, self.noise).without(labelled, left)
        return replace(self, counts=rest.counts), wrong


@dataclass(frozen=True, eq=False)
class SampleLikelihood(Likelihood):
    """A normal likelihood of the population's shares about the sample's mean probabilities.

    That mean is itself noisy, which would flatten the fit. So its estimated variance is taken off
    the squared error, whose expectation is then that for the whole population's mean.
    """

    prior: Array
    deviation: float = 0.0

    @property
    def bag_effect(self) -> float:
        return self.deviation

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, sizes = bags.xp, bags.sizes[:, None]
        proba, prior = link.probabilities(xp, logits), xp.cast(self.prior, logits)
        population, unseen, variance = (each[:, None] for each in self._variances(bags))
        mean = bags.total(proba) / sizes
        errors, centred = mean - bags.observed.counts / population, proba - bags.spread(mean)
        correction = unseen / xp.maximum(sizes - 1, 1.0)
        squares = errors**2 - correction * bags.total(centred**2)
        usable = xp.cast(sizes > 1, logits)  # one row has no variance to measure
        # The sampling variance goes back in as a constant, so that an effect is measured fairly.
        squares = xp.sum(squares / prior, axis=1)[:, None] + unseen * (len(self.prior) - 1)
        spread = (len(self.prior) - 1) * xp.log(2 * np.pi * variance * sizes**2 / len(self.prior))
        by_proba = bags.spread(usable * errors / sizes / variance)
        by_proba = (by_proba - bags.spread(usable * correction / variance) * centred) / prior
        losses = usable * (squares / variance + spread) / 2
        return losses[:, 0], link.pull_back(xp, proba, proba * by_proba)

    def curvature(self, logits: Array, bags: Bags) -> Array:
        share = 1 / (self._variances(bags)[2] * bags.sizes)
        return link.slopes(bags.xp, logits) * bags.spread(share)[:, None]

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        variance = self._variances(bags)[2] * bags.sizes**2
        slopes = link.slopes(bags.xp, logits) * bags.spread(bags.sizes > 1)[:, None]
        return slopes, link.outputs(np.outer(variance, self.prior * (1 - self.prior)))

    def posterior(self, logits: Array, bags: Bags) -> Array:
        """Mix the prior with the posterior for a sample that has its population's shares.

        The second's weight is the part of the error in the mean that the sample's labels share.
        The rest comes from which rows were drawn, and says nothing of their labels.
        """
        population, unseen, variance = self._variances(bags)
        shared = variance - unseen
        weight = bags.spread(shared / (shared + _EXPLAINED * unseen))[:, None]
        noise = np.maximum(count_noise(bags) * (bags.sizes / population) ** 2, 1e-6)
        counts = Counts(bags.observed.estimated_counts(bags.sizes), noise)
        given = CountLikelihood().posterior(logits, replace(bags, observed=counts))
        return weight * given + (1 - weight) * link.probabilities(bags.xp, logits)

    def _population(self, bags: Bags) -> Array:
        return bags.xp.maximum(bags.xp.sum(bags.observed.counts, axis=1), bags.sizes)

    def _variances(self, bags: Bags) -> tuple[Array, Array, Array]:
        """Give the population's size, and two variances of a share, over that of one label.

        They are that from sampling alone, and that of the error in the mean. The first is taken at
        its worst, since a steep fit, which it must hold back, makes the rows' probabilities 0 or 1.
        """
        population, slope = self._population(bags), float(np.mean(self.prior * (1 - self.prior)))
        unseen = 1 / bags.sizes - 1 / population
        of_counts = (1 - _EXPLAINED + count_noise(bags) / slope / population) / population
        of_effect = self.deviation**2 * slope * len(self.prior) / (2 * len(self.prior) - 2)
        return (
            population,
            unseen,
            of_counts + unseen + (1 - _EXPLAINED) ** 2 * of_effect,
        )


@likelihood_of.register
def _of_sample(observed: SampledCounts) -> Likelihood:
    totals = np.maximum(observed.counts.sum(axis=0), 0) + 1
    return SampleLikelihood(totals / totals.sum())


@add_effect.register
def _with_effect(likelihood: SampleLikelihood, deviation: float) -> Likelihood:
    return replace(likelihood, deviation=deviation)
