"""The likelihood of a bag's counts."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.count_noise import class_noise, count_noise
from sklearn_llp._objectives.losses import LogLoss
from sklearn_llp._objectives.posterior import posterior_given_counts
from sklearn_llp._objectives.present_classes import most_classes, narrowed
from sklearn_llp._objectives.prop_match import LogPropMatch
from sklearn_llp._objectives.saddlepoint_correction import lattice_correction


@dataclass(frozen=True)
class CountLikelihood(Likelihood):
    """−log P(counts), where rows' labels are independent, in its saddlepoint form.

    With the tilt λ, q = σ(z + λ) and V = Σq(1 − q) + s², it is
    Σ[softplus(z) − softplus(z + λ)] + λc − ½s²λ² + ½·log(1 + 2πV), where s² is the variance of
    any noise on the count, plus the correction in `saddlepoint_correction`. It costs O(k), and is
    exact for a bag of one class. The gradient is h minus the row's posterior.
    """

    #: From `prepare`: the `width` for `narrowed` in a traced step.
    width: int | None = None

    def prepare(self, bags: Bags, *, minibatch: bool = False) -> Self:
        return replace(self, width=most_classes(bags)) if minibatch else self

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        if bags.are_labels:
            return LogLoss()(bags.xp, logits, bags.observed.counts)
        if link.is_binary(logits):
            return _binary(logits[:, 0], bags)
        proba, normalisers = link.softmax(bags.xp, logits)
        width = most_classes(bags) if bags.xp is NumPy else self.width
        logits, present, widen = narrowed(logits, bags, width)
        log_weights, posterior = _multiclass(logits, present)
        return bags.total(normalisers) - log_weights, proba - widen(posterior)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes = link.slopes(bags.xp, logits)
        return slopes, bags.total(slopes) + count_noise(bags)[:, None]

    def information_shares(self, bags: Bags) -> Array:
        sizes = np.maximum(bags.sizes, 1)
        if bags.observed.noise is None:
            return 1 / sizes
        prior = np.clip(bags.prior, 1 / (bags.total_size + 2), 1 - 1 / (bags.total_size + 2))
        return 1 / (sizes + bags.observed.noise / np.mean(prior * (1 - prior)))

    def posterior(self, logits: Array, bags: Bags) -> Array:
        return posterior_given_counts(logits, bags, super().posterior)

    def for_training(self) -> Likelihood:
        return UnbiasedCountLikelihood()


likelihood_of.register(Counts, lambda _: CountLikelihood())


def _binary(logits: Array, bags: Bags) -> tuple[Array, Array]:
    xp = bags.xp
    # Counting each bag's rarer class keeps precision, and makes every pure bag an empty one.
    negatives, positives = bags.observed.counts[:, 0], bags.observed.counts[:, 1]
    signs = bags.spread(1 - 2 * xp.cast(negatives < positives, logits))
    logits, counts, noise = (signs * logits, xp.minimum(negatives, positives), count_noise(bags))
    inside = link.bounded(xp, logits)
    odds = xp.exp(inside)
    offsets, tilted, variance = saddlepoint.tilt_binary(inside, counts, bags, odds)
    normalisers = 1 + odds
    errors = odds / normalisers - tilted
    # The second term carries the loss on, linearly, past the bound.
    by_row = xp.log(normalisers / (1 + odds * bags.spread(xp.exp(offsets))))
    by_row = by_row + errors * (logits - inside)

    correction, by_tilted = lattice_correction(tilted, noise, bags)
    inflated = 1 + 2 * math.pi * variance
    last_terms = xp.log(inflated) / 2 + correction
    losses = bags.total(by_row) + offsets * (counts - noise * offsets / 2) + last_terms

    # The last terms depend on a logit directly, and through λ.
    by_tilted = by_tilted + bags.spread(math.pi / inflated) * (1 - 2 * tilted)
    slopes = tilted * (1 - tilted)
    by_offsets = bags.total(slopes * by_tilted) / xp.maximum(variance, 1e-30)
    return losses, (signs * (errors + slopes * (by_tilted - bags.spread(by_offsets))))[:, None]


def _multiclass(logits: Array, bags: Bags) -> tuple[Array, Array]:
    """Give the log of Σ exp(Σz) over the labellings that have the counts, and its gradient.

    The last term is ½·log det(I + 2π·C′^(−1/(C′−1))·V), for C′ possible classes.
    """
    xp = bags.xp
    (_, tilted, hessian), minima = saddlepoint.tilt_multiclass(
        logits, bags, saddlepoint.observed_terms(bags)
    )
    identity = xp.cast(np.eye(bags.n_classes), logits)
    n_possible = xp.sum(saddlepoint.possible_classes(bags), axis=1)
    factor = 2 * math.pi * xp.exp(-xp.log(n_possible) / xp.maximum(n_possible - 1, 1.0))
    # The counts' total is known, so no noise lies along it.
    variance = hessian - count_noise(bags)[:, None, None] / bags.n_classes
    inflated = identity + factor[:, None, None] * variance

    by_variance = factor[:, None, None] / 2 * xp.inv(inflated)
    # Each class's count gets its own correction, in the share that is exact as V → 0.
    share = ((factor - 1) / (2 * math.pi - 2))[:, None]
    noise = class_noise(bags)[:, None]
    corrections, corrections_by_tilted = lattice_correction(tilted, noise, bags)
    log_weights = minima - xp.logdet(inflated) / 2 - xp.sum(share * corrections, axis=1)

    direct = saddlepoint.by_covariance(by_variance, tilted, bags)
    direct += link.pull_back(xp, tilted, tilted * bags.spread(share) * corrections_by_tilted)
    ridge = xp.eps(logits) ** 0.7 * bags.sizes[:, None, None] * identity
    by_offsets = bags.spread(xp.solve(hessian + ridge, bags.total(direct)))
    return log_weights, tilted - direct + link.pull_back(xp, tilted, tilted * by_offsets)


@dataclass(frozen=True)
class UnbiasedCountLikelihood(CountLikelihood):
    """What to train on: the likelihood of exact counts, and `LogPropMatch` of noisy ones.

    Only the noise's variance is known, and only a loss that is linear in the count is unbiased
    for every shape. The saddlepoint in effect clips a negative count when few events are expected.
    """

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        if bags.observed.noise is None:
            return super().evaluate(logits, bags)
        xp, noisy = bags.xp, bags.observed.noise > 0
        losses, gradient = LogPropMatch().evaluate(logits, bags)
        if xp is NumPy and noisy.all():
            return losses, gradient
        # Noisy bags stand in as pure ones, which cost the tilt nothing.
        pure = bags.sizes[:, None] * xp.cast(np.eye(bags.n_classes)[:1], logits)
        exact = replace(bags, observed=Counts(xp.where(noisy[:, None], pure, bags.observed.counts)))
        exact_losses, exact_gradient = super().evaluate(logits, exact)
        in_noisy = bags.spread(bags.observed.noise)[:, None] > 0
        return xp.where(noisy, losses, exact_losses), xp.where(in_noisy, gradient, exact_gradient)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes, variances = super().sensitivity(logits, bags)
        if bags.observed.noise is None:
            return slopes, variances
        matched = LogPropMatch().sensitivity(logits, bags)[1]
        return slopes, bags.xp.where(bags.observed.noise[:, None] > 0, matched, variances)
