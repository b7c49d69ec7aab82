"""Proportion matching."""

from dataclasses import dataclass

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._objectives.count_noise import class_noise
from sklearn_llp._objectives.losses import SquaredLoss


@dataclass(frozen=True)
class LogPropMatch(Likelihood):
    """−Σ_j c_j · log(mean p_j): the likelihood of the counts if a bag's rows were alike.

    Noise is met by adding a pseudocount to every count, observed and expected, of the size that
    has the noise's variance. The loss stays linear in the counts, so the fit is unbiased whatever
    the noise's shape, and a negative count cannot drag it down without end.
    """

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        if xp is NumPy and bags.observed.noise is not None and bags.observed.noise.all():
            return _with_pseudocounts(logits, bags)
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
        log_shares, counts = top + xp.log(totals / bags.sizes[:, None]), bags.observed.counts
        own_counts = counts
        if bags.observed.noise is not None:
            added = _pseudocount_share(bags)[:, None]
            inflation = 1 + bags.n_classes * added
            counts = (counts + added * bags.sizes[:, None]) / inflation
            gain = xp.softplus(xp.log(xp.maximum(added, 1e-30)) - log_shares)
            gain = gain * xp.cast(added > 0, gain)
            log_shares, own_counts = log_shares + gain - xp.log(inflation), counts * xp.exp(-gain)
        losses = -xp.sum(counts * log_shares, axis=1)
        by_log_proba = -relative * bags.spread(own_counts / totals)
        return losses, link.pull_back(xp, xp.exp(log_proba), by_log_proba)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba = link.outputs(link.probabilities(bags.xp, logits))
        expected = bags.total(proba)
        variance = expected * (1 - expected / bags.sizes[:, None])
        return proba * (1 - proba), variance + class_noise(bags)[:, None]


def _with_pseudocounts(logits: Array, bags: Bags) -> tuple[Array, Array]:
    """Do `LogPropMatch` with a fifth of the logarithms, where no share can underflow."""
    proba, sizes = link.probabilities(NumPy, logits), bags.sizes[:, None]
    added = _pseudocount_share(bags)[:, None]
    inflation = 1 + bags.n_classes * added
    counts, expected = (
        (each + added * sizes) / inflation for each in (bags.observed.counts, bags.total(proba))
    )
    losses = -(counts * NumPy.log(expected / sizes)).sum(axis=1)
    return losses, link.pull_back(NumPy, proba, -proba * bags.spread(counts / expected / inflation))


def _pseudocount_share(bags: Bags) -> Array:
    """Give the share a of a bag for which a + (C − 1)a² is the noise's variance for each row."""
    variance = class_noise(bags) / bags.sizes
    return 2 * variance / (1 + bags.xp.sqrt(1 + 4 * (bags.n_classes - 1) * variance))


@dataclass(frozen=True)
class SquaredPropMatch(Objective):
    """k · ½‖mean p − a‖², which for two classes is k·(mean h − a)²."""

    counts_bags_once = True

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
