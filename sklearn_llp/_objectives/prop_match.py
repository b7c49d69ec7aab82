"""Proportion matching."""

from dataclasses import dataclass

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import SquaredLoss


@dataclass(frozen=True)
class LogPropMatch(Objective):
    """−Σ_j c_j · log(mean p_j): the likelihood of the counts if a bag's rows were alike.

    Noise is met by adding a cushion to every count, both observed and expected, of the size that
    has the noise's variance. The loss stays linear in the counts, so the fit is unbiased whatever
    the noise's shape, and a negative count cannot drag it down without end.
    """

    is_likelihood = True

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        log_proba = link.log_probabilities(xp, logits)
        # Relative to each bag's largest probability, so that the mean cannot underflow.
        counted = log_proba
        if bags.multiplicity is not None:
            counted = (
                log_proba + saddlepoint.RULED_OUT * xp.cast(bags.multiplicity <= 0, logits)[:, None]
            )
        top = xp.segment_max(counted, bags.index, bags.n_bags)
        relative = xp.exp(counted - bags.spread(top))
        totals = bags.total(relative)
        log_shares, counts = top + xp.log(totals / bags.sizes[:, None]), bags.counts
        pulls = counts
        if bags.noise is not None:
            cushion = _cushion(bags)[:, None]
            inflation = 1 + bags.n_classes * cushion
            counts = (counts + cushion * bags.sizes[:, None]) / inflation
            lift = xp.softplus(xp.log(xp.maximum(cushion, 1e-30)) - log_shares)
            lift = lift * xp.cast(cushion > 0, lift)
            log_shares, pulls = log_shares + lift - xp.log(inflation), counts * xp.exp(-lift)
        losses = -xp.sum(counts * log_shares, axis=1)
        by_log_proba = -relative * bags.spread(pulls / totals)
        return losses, link.pull_back(xp, xp.exp(log_proba), by_log_proba)

    def count_sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba = link.outputs(link.probabilities(bags.xp, logits))
        expected = bags.total(proba)
        variance = expected * (1 - expected / bags.sizes[:, None])
        return proba * (1 - proba), variance + _noise_variance(bags)[:, None]


def _noise_variance(bags: Bags) -> Array:
    """Give the variance of the noise on one class's count, once the counts sum to the size."""
    return saddlepoint.count_noise(bags) * (1 if bags.n_classes == 2 else 1 - 1 / bags.n_classes)


def _cushion(bags: Bags) -> Array:
    """Give the share a of a bag for which a + (C − 1)a² is the noise's variance for each row."""
    variance = _noise_variance(bags) / bags.sizes
    return 2 * variance / (1 + bags.xp.sqrt(1 + 4 * (bags.n_classes - 1) * variance))


@dataclass(frozen=True)
class SquaredPropMatch(Objective):
    """k · ½‖mean p − a‖², which for two classes is k·(mean h − a)²."""

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        proba = link.probabilities(xp, logits)
        errors = bags.total(proba) / bags.sizes[:, None] - bags.proportions
        losses = bags.sizes * xp.sum(errors * errors, axis=1) / 2
        return losses, link.pull_back(xp, proba, proba * bags.spread(errors))

    def curvature(self, logits: Array, bags: Bags) -> Array:
        return SquaredLoss().curvature(bags.xp, logits)

    def scale(self, bags: Bags) -> float:
        return SquaredLoss().scale(bags.prior)


PROP_MATCH: dict[str, Objective] = {"log": LogPropMatch(), "squared": SquaredPropMatch()}
