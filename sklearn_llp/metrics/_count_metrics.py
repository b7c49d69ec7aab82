"""Measures of predicted counts, which hold for any bags formed without looking at the labels."""

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._statistics.count_errors import dispersion
from sklearn_llp._statistics.intervals import Estimate, Linearised, interval
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.effect_size import allowing_for_effect
from sklearn_llp._training.intercept import best_offset
from sklearn_llp.metrics._predictions import as_logits

#: The metrics that need only a likelihood, which every kind of target has.
OF_LIKELIHOOD = ("bag_log_loss", "prior_bag_log_loss", "likelihood_gain")


def count_metrics(proba: Array, bags: Bags, confidence: float) -> dict[str, Estimate]:
    """Judge probabilities, (n, C), of the classes that were counted, by all that the bags tell."""
    loss = _mean_loss(proba, bags)
    prior_loss = _mean_loss(np.broadcast_to(_overall_shares(bags), proba.shape), bags)
    least = 0 if bags.observed.gives_counts else -np.inf  # a share's density can exceed one
    estimates = {
        "bag_log_loss": interval(loss, bags, confidence, least),
        "prior_bag_log_loss": interval(prior_loss, bags, confidence, least),
        "likelihood_gain": interval(prior_loss - loss, bags, confidence),
    }
    if not bags.observed.gives_counts:
        return estimates
    expected = bags.total(proba)
    bias = Linearised.ratio_of_sums(expected - bags.observed.counts, bags.sizes, bags)
    return estimates | {
        "count_bias": interval(bias[1] if bags.n_classes == 2 else bias, bags, confidence),
        "count_slope": interval(_slope(expected, bags), bags, confidence),
        "count_dispersion": interval(dispersion(proba, bags), bags, confidence, 0),
    }


def effect_of(proba: Array, bags: Bags) -> float:
    """Give the bag effect that suits some probabilities best, which is zero on random bags."""
    return allowing_for_effect(likelihood_of(bags.observed), InMemoryData(as_logits(proba), bags))


def _overall_shares(bags: Bags) -> Array:
    """Estimate the classes' shares of all rows, (C,), by maximum likelihood if none are given."""
    shares = bags.positive_prior / bags.positive_prior.sum()
    if bags.observed.gives_shares:
        return shares
    plain = likelihood_of(bags.observed)
    zeros = InMemoryData(np.zeros((bags.n_rows, bags.n_outputs)), bags)
    offset, _ = best_offset(plain, zeros, as_logits(shares[None])[0])
    if effect := allowing_for_effect(plain, InMemoryData(zeros.X + offset, bags)):
        offset, _ = best_offset(with_effect(plain, effect), zeros, offset)
    return link.probabilities(NumPy, offset[None])[0]


def _mean_loss(proba: Array, bags: Bags) -> Linearised:
    likelihood = with_effect(likelihood_of(bags.observed), effect_of(proba, bags))
    losses, _ = likelihood.by_bag(as_logits(proba), bags)
    return Linearised.ratio_of_sums(losses, np.ones(bags.n_bags), bags)


def _slope(expected: Array, bags: Bags) -> Linearised:
    """Regress the observed shares on the predicted ones, weighting bags by size."""
    predicted = expected / bags.sizes[:, None]
    predicted = link.outputs(predicted - bags.by_weight(expected).sum(axis=0) / bags.total_size)
    predicted = predicted * (np.abs(predicted).max() > 1e-12)  # or rounding would get a slope
    observed = link.outputs(bags.proportions - bags.prior)
    products, squares = np.sum(predicted * observed, axis=1), np.sum(predicted**2, axis=1)
    return Linearised.ratio_of_sums(bags.sizes * products, bags.sizes * squares, bags)
