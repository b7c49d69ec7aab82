"""The likelihood of bags that were observed in different ways."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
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
        return self._merged(lambda f, *own: f.evaluate(*own), logits, bags, "bag", "row")

    def curvature(self, logits: Array, bags: Bags) -> Array:
        return self._merged(lambda f, *own: [f.curvature(*own)], logits, bags, "row")[0]

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        return self._merged(lambda f, *own: f.sensitivity(*own), logits, bags, "row", "bag")

    def information_shares(self, bags: Bags) -> Array:
        shares = self._each(bags, lambda f, own: f.information_shares(own))
        return _choose(shares, bags.observed.kind, bags)

    def posterior(self, logits: Array, bags: Bags) -> Array:
        return self._merged(lambda f, *own: [f.posterior(*own)], logits, bags, "row")[0]

    def for_training(self) -> Likelihood:
        return self.map(lambda each: each.for_training())

    def map(self, function: Callable[[Likelihood], Likelihood]) -> Self:
        return replace(self, of_kind={kind: function(each) for kind, each in self.of_kind.items()})

    def _merged(self, call: Callable[..., Any], logits: Array, bags: Bags, *axes: str) -> Any:
        """Take each of a call's results, which is by "bag" or by "row", from each bag's own kind.

        NumPy gives each kind only its own bags. Other backends need arrays of a fixed shape.
        """
        kinds = bags.observed.kind
        if bags.xp is not NumPy:
            options = zip(*self._each(bags, lambda f, own: call(f, logits, own)), strict=True)
            return tuple(
                _choose(each, kinds if axis == "bag" else bags.spread(kinds), bags)
                for each, axis in zip(options, axes, strict=True)
            )
        results: list[Array] = []
        for is_own, (rows, table) in bags.kinds:
            parts = call(self.of_kind[type(table.observed)], NumPy.take(logits, rows), table)
            results = results or [
                np.empty(
                    (bags.n_bags if axis == "bag" else bags.n_rows, *part.shape[1:]), order="F"
                )
                for part, axis in zip(parts, axes, strict=True)
            ]
            for result, part, axis in zip(results, parts, axes, strict=True):
                result[is_own if axis == "bag" else rows] = part
        return tuple(results)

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
    kinds = kinds if len(chosen.shape) == 1 else kinds[:, None]
    for number, option in enumerate(options[1:], 1):
        chosen = bags.xp.where(kinds >= number, option, chosen)
    return chosen
