"""Proportion matching."""

from dataclasses import dataclass

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, tilt
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import SquaredLoss


@dataclass(frozen=True)
class LogPropMatch(Objective):
    """−Σ_j c_j · log(mean p_j): the likelihood of the counts if a bag's rows were alike."""

    is_likelihood = True

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        log_proba = link.log_probabilities(xp, logits)
        # Relative to each bag's largest probability, so that the mean cannot underflow.
        counted = log_proba
        if bags.multiplicity is not None:
            counted = log_proba + tilt.RULED_OUT * xp.cast(bags.multiplicity <= 0, logits)[:, None]
        top = xp.segment_max(counted, bags.index, bags.n_bags)
        relative = xp.exp(counted - bags.spread(top))
        totals = bags.total(relative)
        losses = -xp.sum(bags.counts * (top + xp.log(totals / bags.sizes[:, None])), axis=1)
        by_log_proba = -relative * bags.spread(bags.counts / totals)
        return losses, link.pull_back(xp, xp.exp(log_proba), by_log_proba)

    def count_sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba = link.outputs(link.probabilities(bags.xp, logits))
        expected = bags.total(proba)
        return proba * (1 - proba), expected * (1 - expected / bags.sizes[:, None])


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


PROP_MATCH: dict[str, Objective] = {"log": LogPropMatch(), "squared": SquaredPropMatch()}
