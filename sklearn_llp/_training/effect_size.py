"""Measuring how much bags differ in ways that some logits miss."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.validation_loss import summed_loss

#: Beyond this, bags are nearly all of one class, and the integral is no longer accurate.
LARGEST_EFFECT = 3.0
#: The gain in log-likelihood that shows an effect. Random bags reach it once in 140 times.
_CLEAR = 3.0


class Surprises(NamedTuple):
    """Each bag's loss, (B,), and the score and information of a shift in its logits, (B, K)."""

    losses: Array
    scores: Array
    information: Array

    @classmethod
    def of(cls, likelihood: Likelihood, logits: Data) -> "Surprises":
        table = logits.for_each_bag(_surprises, likelihood)
        return cls(table[:, 0], *np.hsplit(table[:, 1:], 2))

    @property
    def z(self) -> Array:
        """How far each observation is from its prediction, in standard deviations."""
        return self.scores / np.sqrt(np.maximum(self.information, 1e-300))

    def rough_gains(self, effect: float, n_classes: int) -> Array:
        """Give what an effect adds to each bag's log-likelihood, to second order."""
        # The classes' shifts have a direction fewer than there are logits, and are each smaller.
        ratios = effect**2 * self.information * (n_classes / (2 * n_classes - 2))
        gains = ratios / (1 + ratios) * self.z**2 - np.log1p(ratios)
        return (n_classes - 1) * gains.mean(axis=1) / 2


def _surprises(logits: Array, bags: Bags, likelihood: Likelihood) -> Array:
    losses, gradient = likelihood.by_bag(logits, bags)
    slopes, variances = likelihood.sensitivity(logits, bags)
    information = bags.total(slopes) ** 2 / np.maximum(variances, 1e-300)
    return np.column_stack([losses, -bags.total(gradient), information])


def effect_without_features(likelihood: Likelihood, bags: Bags) -> float:
    """Give the effect if all rows had one probability. It is zero for random bags, and no model
    leaves much more. Only arrays by bag are read.
    """
    is_pooled = (bags.sizes > 1) & (bags.bag_copies > 0)
    if is_pooled.sum() < 3 or np.count_nonzero(bags.prior > 0) < 2:
        return 0.0
    alike = bags.part(slice(0), is_pooled, np.arange(is_pooled.sum())).bags
    alike = replace(alike, multiplicity=alike.sizes)
    logits = InMemoryData(np.zeros((alike.n_bags, alike.n_outputs)), alike)
    start = link.logits_of(np.log(alike.positive_prior)[None])[0]
    offset, _ = best_offset(likelihood, logits, start)
    return estimate_effect(likelihood, logits.transformed(lambda zeros: zeros + offset))


def estimate_effect(likelihood: Likelihood, logits: Data, *, clear: float = _CLEAR) -> float:
    """Give the likeliest effect, or zero unless it gains `clear` in log-likelihood."""
    bags, surprises = logits.bags, Surprises.of(likelihood, logits)
    weights = bags.bag_copies * (bags.sizes > 1)
    stiffness = surprises.information * (bags.n_classes / (2 * bags.n_classes - 2))

    def rough_gain(effect: float) -> float:
        return weights @ surprises.rough_gains(effect, bags.n_classes)

    def loss(log_effect: float) -> float:
        return logits.sum(summed_loss, with_effect(likelihood, float(np.exp(log_effect))), 1.0)[0]

    smallest = min(0.1 / np.sqrt(np.max(weights[:, None] * stiffness) + 1e-300), 0.1) / 3
    if not max(map(rough_gain, np.geomspace(smallest, LARGEST_EFFECT, 24))) > clear / 2:
        return 0.0
    bounds = np.log([smallest, LARGEST_EFFECT])
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 0.005})
    gain = bags.by_weight(surprises.losses).sum() - best.fun
    return float(np.exp(best.x)) if gain > clear else 0.0


def effects_by_report(likelihood: Likelihood, logits: Data) -> Array:
    """Give each bag the effect of its own report. Districts may have one where days have none."""
    bags, surprises = logits.bags, Surprises.of(likelihood, logits)
    reports, is_pooled = np.asarray(bags.reports), bags.sizes > 1
    effects = np.append(0, np.geomspace(0.01, LARGEST_EFFECT, 40))
    by_bag = (is_pooled * surprises.rough_gains(each, bags.n_classes) for each in effects)
    gains = np.array([np.bincount(reports, each) for each in by_bag])
    gains[0] = _CLEAR
    return effects[gains.argmax(axis=0)][reports] * is_pooled


def with_effects_as_noise(logits: Data, effects: Array) -> Bags:
    """Give the bags with the variance that effects add to their counts, as more noise."""
    bags = logits.bags
    slopes = logits.for_each_bag(lambda values, own: own.total(link.slopes(NumPy, values)))
    added = effects**2 * np.mean(slopes**2, axis=1) * (1 if bags.n_classes == 2 else 0.5)
    return replace(bags, observed=bags.observed.with_more_noise(added))


def allowing_for_effect(likelihood: Likelihood, logits: Data) -> float:
    """Give the effect under which to judge held-out logits: their own best, on natural bags."""
    if not effect_without_features(likelihood, logits.bags):
        return 0.0
    return estimate_effect(likelihood, logits, clear=0.0)


def overdispersion(bags: Bags, effect: float) -> float:
    """Give how many times more the counts vary for the effect, weighting bags by their size."""
    prior = bags.positive_prior
    slope = (1 - prior @ prior) / (2 * bags.n_classes - 2)
    pairs = bags.by_weight(bags.sizes * np.maximum(bags.sizes - 1, 0)).sum()
    return float(1 + effect**2 * max(slope, 0) * pairs / bags.total_size)
