"""The likelihood of bags that were observed in different ways."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from sklearn_llp._arrays import Array
from sklearn_llp._bags.mixed import Mixed
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.bag_effect import add_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of


@dataclass(frozen=True, eq=False)
class MixedLikelihood(Likelihood):
    """Each bag's own likelihood, by the type of its observation."""

    of_kind: dict[type, Likelihood]

    @property
    def bag_effect(self) -> float:
        return max(each.bag_effect for each in self.of_kind.values())

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        losses, gradients = zip(
            *self._each(bags, lambda f, own: f.evaluate(logits, own)), strict=True
        )
        return _choose(losses, bags.observed.kind, bags), _by_row(gradients, bags)

    def curvature(self, logits: Array, bags: Bags) -> Array:
        return _by_row(self._each(bags, lambda f, own: f.curvature(logits, own)), bags)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        pairs = self._each(bags, lambda f, own: f.sensitivity(logits, own))
        slopes, variances = zip(*pairs, strict=True)
        return _by_row(slopes, bags), _choose(variances, bags.observed.kind[:, None], bags)

    def information_shares(self, bags: Bags) -> Array:
        shares = self._each(bags, lambda f, own: f.information_shares(own))
        return _choose(shares, bags.observed.kind, bags)

    def posterior(self, logits: Array, bags: Bags) -> Array:
        return _by_row(self._each(bags, lambda f, own: f.posterior(logits, own)), bags)

    def for_training(self) -> Likelihood:
        return self.map(lambda each: each.for_training())

    def map(self, function: Callable[[Likelihood], Likelihood]) -> Self:
        return replace(self, of_kind={kind: function(each) for kind, each in self.of_kind.items()})

    def _each(self, bags: Bags, call: Callable[[Likelihood, Bags], Any]) -> list[Any]:
        parts = bags.observed.parts
        return [call(self.of_kind[type(part)], replace(bags, observed=part)) for part in parts]


@likelihood_of.register
def _of_mixed(observed: Mixed) -> Likelihood:
    return MixedLikelihood({type(part): likelihood_of(part) for part in observed.parts})


@add_effect.register
def _with_effect(likelihood: MixedLikelihood, deviation: float) -> Likelihood:
    return likelihood.map(lambda each: add_effect(each, deviation))


def _choose(options: Any, kinds: Array, bags: Bags) -> Array:
    chosen = options[0]
    for number, option in enumerate(options[1:], 1):
        chosen = bags.xp.where(kinds >= number, option, chosen)
    return chosen


def _by_row(options: Any, bags: Bags) -> Array:
    return _choose(options, bags.spread(bags.observed.kind)[:, None], bags)
