"""Each row's likely class in natural bags, for judging a model where no label is seen.

Counts do not identify a model's accuracy on natural bags. The estimate here is its agreement with
each row's posterior. A model's own posterior would flatter one that is too sure, so a random
intercept model is first fitted to the bags, with the logits as its only covariate. That is Platt
scaling. It assumes that the logits mean the same within bags as between them, unless labelled rows
can tell otherwise. Each bag's mean logit is then a covariate too (Mundlak 1978).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.noisy import forward
from sklearn_llp._objectives.residuals import LARGEST_EFFECT
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.effect_size import with_free_effect

#: The centre and deviation of a vague normal prior on the logarithm of the bag effect.
_EFFECT_PRIOR = (np.log(0.5), 1.5)
#: The logits' deviation has a prior of unit width about its present value, up to this. A count's
#: variance rewards steep logits, which only the prior holds back where bags are few.
_STEEPEST = 4.0
#: The prior deviation of the context's slope, in the same units.
_CONTEXT_DEVIATION = 0.5
_INTERCEPT_DEVIATION = 10.0
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Recalibration:
    """A linear map of some logits, and the likelihood that it was fitted under."""

    centre: Array
    #: The share of the logits' variance that lies between bags.
    between: float
    #: The coefficients of a row's own centred logits, and of its context.
    slopes: Array
    intercept: Array
    likelihood: Likelihood

    def covariates(self, logits: Array, bags: Bags) -> Array:
        """Give those two, (n, K, 2).

        The context is the bag's mean, less what the row's own logits predict of it. So it averages
        zero for a labelled row, whose bag is not known.
        """
        own = _contrasts(logits) - self.centre
        context = bags.spread(bags.total(own) / bags.sizes[:, None]) - self.between * own
        return np.stack([own, context * bags.spread(bags.sizes > 1)[:, None]], axis=-1)

    def posterior(self, logits: Array, bags: Bags) -> Array:
        """Give each row's probability of each class, given its bag's counts."""
        moved = self.covariates(logits, bags) @ self.slopes + self.intercept
        return self.likelihood.posterior(moved, bags)


def recalibrate(logits: Data, noise_matrix: Array | None = None) -> Recalibration:
    """Find the likeliest slope, intercepts and bag effect, under priors that one bag can bear."""
    logits = logits.sample or logits
    bags, plain = logits.bags, likelihood_of(logits.bags.observed)
    plain = plain if noise_matrix is None else forward(noise_matrix, plain)
    # Integrating over the effect is costly for other observations than exact counts.
    has_effect = bags.observed.is_exact or with_free_effect(plain, logits).has_free_parameters
    mean, squares = np.divide(logits.sum(_moments), bags.total_size)
    spread = float(np.sqrt(max(np.mean(squares - mean**2), 0.0)))
    unit = spread if spread > 1e-6 * (1 + np.abs(mean).max()) else np.inf
    of_means, of_rows = logits.sum(_pooled_squares, mean)
    between = float(of_means / of_rows) if of_rows else 0.0

    # The parameters are the log of the effect, the two slopes in units of the logits' deviation,
    # and the logits' means.
    centre = np.array([_EFFECT_PRIOR[0], min(spread, _STEEPEST), 0.0, *plain.start(bags)])
    deviations = np.append(
        [_EFFECT_PRIOR[1], 1.0, _CONTEXT_DEVIATION], np.full(len(mean), _INTERCEPT_DEVIATION)
    )

    def likelihood_at(log_effect: float) -> Likelihood:
        return with_effect(plain, float(np.exp(log_effect)) if has_effect else 0.0)

    def unpack(params: Array) -> Recalibration:
        return Recalibration(
            mean, between, params[1:3] / unit, params[3:], likelihood_at(params[0])
        )

    def penalised_loss(params: Array) -> tuple[float, Array]:
        nudged = likelihood_at(params[0] + _NUDGE)
        loss, by_effect, by_slopes, by_means = logits.sum(_evaluate, unpack(params), nudged)
        distances = (params - centre) / deviations
        gradient = np.array([by_effect, *by_slopes / unit, *by_means]) + distances / deviations
        return (loss + distances @ distances / 2) / bags.total_bags, gradient / bags.total_bags

    start = np.array([centre[0], min(spread, 1.0), *centre[2:]])
    bounds: list[Any] = [(np.log(0.01), np.log(LARGEST_EFFECT)), *[(None, None)] * (2 + len(mean))]
    # Counts alone hardly tell the two slopes apart, and trying adds more error than it removes.
    if bags.ids is None or np.not_equal(bags.ids, np.array(None)).all():  # no row is labelled
        bounds[2] = (0.0, 0.0)
    options = {"maxfun": 40, "ftol": 1e-5}
    best = minimize(
        penalised_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return unpack(best.x)


def likely_labels(logits: Array, bags: Bags, noise_matrix: Array | None = None) -> Bags:
    """Make a bag of one of each row, whose soft label is its recalibrated posterior."""
    posterior = recalibrate(InMemoryData(logits, bags), noise_matrix).posterior(logits, bags)
    return Bags.from_soft_labels(posterior, bags.row_copies)


def _contrasts(logits: Array) -> Array:
    """Remove what all of a row's class logits share, which means nothing."""
    return logits if logits.shape[1] == 1 else logits - logits.mean(axis=1, keepdims=True)


def _moments(logits: Array, bags: Bags) -> tuple[Array, Array]:
    contrasts = _contrasts(logits)
    return bags.row_copies @ contrasts, bags.row_copies @ contrasts**2


def _pooled_squares(logits: Array, bags: Bags, centre: Array) -> tuple[float, float]:
    """Sum the squares of the bags' means, and of the rows' logits, over rows that share a bag."""
    own, weights = _contrasts(logits) - centre, bags.by_weight(1.0 * (bags.sizes > 1))
    by_bag = bags.total(own) ** 2 / bags.sizes[:, None], bags.total(own**2)
    return np.sum(weights @ by_bag[0]), np.sum(weights @ by_bag[1])


def _evaluate(
    logits: Array, bags: Bags, at: Recalibration, nudged: Likelihood
) -> tuple[float, float, Array, Array]:
    """Give the loss, and its derivatives by the log of the effect, the slopes and the means."""
    covariates = at.covariates(logits, bags)
    moved = covariates @ at.slopes + at.intercept
    loss, gradient = at.likelihood(moved, bags)
    by_effect = (nudged(moved, bags)[0] - loss) / _NUDGE
    return loss, by_effect, np.tensordot(gradient, covariates), gradient.sum(axis=0)
