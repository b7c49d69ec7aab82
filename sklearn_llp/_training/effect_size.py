"""Measuring how much bags differ in ways that some logits miss."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.bag_effect import WithFreeEffect, with_effect
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.residuals import (
    LARGEST_EFFECT,
    MIN_GAIN,
    NormalApproximation,
    ScoreResiduals,
)
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.validation_loss import summed_loss

_MODERATE = 0.5


def residuals_of(likelihood: Likelihood, logits: Data) -> ScoreResiduals:
    """Gather each bag's residuals."""
    table = logits.for_each_bag(_residual_table, likelihood)
    return ScoreResiduals(table[:, 0], *np.hsplit(table[:, 1:], 2))


def _residual_table(logits: Array, bags: Bags, likelihood: Likelihood) -> Array:
    return np.column_stack(likelihood.residuals(logits, bags))


def with_free_effect(likelihood: Likelihood, data: Data) -> Likelihood:
    """Give the bags a random intercept to be fitted, unless they differ no more than random ones.

    Exact counts start from a moderate deviation, or large ones would pull the first fit
    far astray. Other observations start from none, since integrating them is costly.
    """
    bags = data.bags
    if not data.has_disjoint_bags:  # each report then has its own
        return WithFreeEffect(likelihood, 0.0)
    if bags.observed.is_exact:
        upper_bound = effect_without_features(likelihood, bags)
        return (
            WithFreeEffect(likelihood, min(upper_bound, _MODERATE)) if upper_bound else likelihood
        )
    logits = _best_constant(likelihood, bags)
    is_possible = logits is not None and _rough_effect(likelihood, logits, MIN_GAIN)[0]
    return WithFreeEffect(likelihood, 0.0) if is_possible else likelihood


def constant_logits(bags: Bags, logits: Array) -> Data:
    """Give every row the same logits, (K,). Each bag's rows then collapse into one."""
    every = np.arange(bags.n_bags)
    alike = replace(bags, index=every, multiplicity=None if bags.are_labels else bags.sizes)
    return InMemoryData(np.tile(logits, (bags.n_bags, 1)), alike)


def effect_without_features(likelihood: Likelihood, bags: Bags) -> float:
    """Give the effect if all rows had one probability. It is zero for random bags, and no model
    leaves much more. Only arrays by bag are read.
    """
    logits = _best_constant(likelihood, bags)
    return 0.0 if logits is None else estimate_effect(likelihood, logits)


def _best_constant(likelihood: Likelihood, bags: Bags) -> Data | None:
    """Fit one logit to the bags of several rows. Give None if those cannot show an effect."""
    is_pooled = (bags.sizes > 1) & (bags.bag_copies > 0)
    if is_pooled.sum() < 3 or bags.is_possible.sum() < 2:
        return None
    pooled = bags.part(slice(0), is_pooled, np.arange(is_pooled.sum())).bags
    logits = constant_logits(pooled, likelihood.start(pooled))
    offset, _ = best_offset(likelihood, logits, np.zeros(logits.X.shape[1]))
    return logits.transformed(lambda start: start + offset)


def _rough_effect(likelihood: Likelihood, logits: Data, min_gain: float) -> tuple[float, float]:
    """Give the effect by the normal approximation, and the bags' loss without any."""
    bags, residuals = logits.bags, residuals_of(likelihood, logits)
    weights = bags.bag_copies * (bags.sizes > 1)
    effect = NormalApproximation(residuals, weights, 0.0, bags.n_classes).best(min_gain)
    return effect, bags.by_weight(residuals.losses).sum()


def estimate_effect(likelihood: Likelihood, logits: Data, *, min_gain: float = MIN_GAIN) -> float:
    """Give the likeliest effect for fixed logits, or zero unless it gains `min_gain`."""
    # The normal approximation is cheap, and rules out most effects that are not there.
    rough, without = _rough_effect(likelihood, logits, min_gain / 2)
    if not rough:
        return 0.0

    def loss(log_effect: float) -> float:
        return logits.sum(summed_loss, with_effect(likelihood, float(np.exp(log_effect))), 1.0)[0]

    bounds = np.log([rough / 5, min(5 * rough, LARGEST_EFFECT)])
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 0.005})
    return float(np.exp(best.x)) if without - best.fun > min_gain else 0.0


def allowing_for_effect(likelihood: Likelihood, logits: Data) -> float:
    """Give the effect under which to judge held-out logits: their own best, on natural bags."""
    if not effect_without_features(likelihood, logits.bags):
        return 0.0
    return estimate_effect(likelihood, logits, min_gain=0.0)


def overdispersion(bags: Bags, effect: float) -> float:
    """Give how many times more the counts vary for the effect, weighting bags by their size."""
    prior = bags.positive_prior
    slope = (1 - prior @ prior) / (2 * bags.n_classes - 2)
    pairs = bags.by_weight(bags.sizes * np.maximum(bags.sizes - 1, 0)).sum()
    return float(1 + effect**2 * max(slope, 0) * pairs / bags.total_size)
