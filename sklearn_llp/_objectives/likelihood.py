"""The likelihood of a bag's counts."""

import math
from dataclasses import dataclass

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, tilt
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import LogLoss


@dataclass(frozen=True)
class BagLikelihood(Objective):
    """−log P(counts), where rows' labels are independent, in its saddlepoint form.

    With the tilt λ, q = σ(z + λ) and V = Σq(1 − q) + s², it is
    Σ[softplus(z) − softplus(z + λ)] + λc − ½s²λ² + ½·log(1 + 2πV), where s² is the variance of
    any noise on the count. It costs O(k), and is exact for a bag of one class. The gradient is
    h minus the row's probability given the count.
    """

    is_likelihood = True

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        if bags.are_labels:
            return LogLoss()(bags.xp, logits, bags.counts)
        if link.is_binary(logits):
            return _binary(logits[:, 0], bags)
        return _multiclass(logits, bags)

    def count_sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes = link.slopes(bags.xp, logits)
        return slopes, bags.total(slopes) + tilt.count_noise(bags)[:, None]


def _binary(logits: Array, bags: Bags) -> tuple[Array, Array]:
    xp = bags.xp
    # Counting each bag's rarer class keeps precision, and makes every pure bag an empty one.
    negatives, positives = bags.counts[:, 0], bags.counts[:, 1]
    signs = bags.spread(1 - 2 * xp.cast(negatives < positives, logits))
    logits, counts = signs * logits, xp.minimum(negatives, positives)
    offsets, tilted, variance = tilt.tilt_binary(logits, counts, bags)

    losses = (
        bags.total(xp.softplus(logits) - xp.softplus(logits + bags.spread(offsets)))
        + offsets * (counts - tilt.count_noise(bags) * offsets / 2)
        + xp.log1p(2 * math.pi * variance) / 2
    )
    # V depends on a logit directly, and through λ.
    slopes, skew = tilted * (1 - tilted), 1 - 2 * tilted
    mean_skew = bags.total(slopes * skew) / xp.maximum(variance, 1e-30)
    by_variance = math.pi / (1 + 2 * math.pi * variance)
    refinement = bags.spread(by_variance) * slopes * (skew - bags.spread(mean_skew))
    return losses, (signs * (xp.sigmoid(logits) - tilted + refinement))[:, None]


def _multiclass(logits: Array, bags: Bags) -> tuple[Array, Array]:
    """The last term is ½·log det(I + 2π·C′^(−1/(C′−1))·V), for C′ possible classes."""
    xp = bags.xp
    identity = xp.cast(np.eye(bags.n_classes), logits)
    (_, tilted, hessian), minima = tilt.tilt_multiclass(logits, bags, tilt.count_pull(bags))
    proba, normalisers = link.softmax(xp, logits)

    n_possible = xp.sum(tilt.possible_classes(bags), axis=1)
    factor = 2 * math.pi * xp.exp(-xp.log(n_possible) / xp.maximum(n_possible - 1, 1.0))
    # The counts' total is known, so no noise lies along it.
    variance = hessian - tilt.count_noise(bags)[:, None, None] / bags.n_classes
    inflated = identity + factor[:, None, None] * variance
    losses = bags.total(normalisers) - minima + xp.logdet(inflated) / 2

    by_variance = factor[:, None, None] / 2 * xp.inv(inflated)
    by_tilted = bags.spread(xp.sum(by_variance * identity, axis=2)) - 2 * xp.segment_matmul(
        tilted, by_variance, bags.index
    )
    direct = link.pull_back(xp, tilted, tilted * by_tilted)
    ridge = xp.eps(logits) ** 0.7 * bags.sizes[:, None, None] * identity
    by_offsets = bags.spread(xp.solve(hessian + ridge, bags.total(direct)))
    return losses, proba - tilted + direct - link.pull_back(xp, tilted, tilted * by_offsets)
