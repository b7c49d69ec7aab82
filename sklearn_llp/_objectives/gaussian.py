"""The Gaussian family: any number, with the identity link."""

from typing import ClassVar

import numpy as np

from sklearn_llp._arrays import Array, Namespace
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.totals import OutcomeScale, TotalLikelihood, Totals, overall_rate


class GaussianTotals(TotalLikelihood):
    """The total of k rows is normal about Σz, with the variance σ²k + τ²k² + noise."""

    reads_only_means: ClassVar[bool] = True

    def rates(self, xp: Namespace, raw: Array) -> Array:
        return 1.0 * raw

    def slopes_at(self, rates: Array) -> Array:
        return 0 * rates + 1

    def link(self, rates: Array) -> Array:
        return rates

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        errors = bags.total(logits[:, 0]) - bags.observed.totals
        scaled = errors / self.variances(bags.sizes, bags)
        return errors * scaled / 2, bags.spread(scaled)[:, None]

    def saturated(self, bags: Bags) -> Array:
        return -np.log(2 * np.pi * self.variances(bags.sizes, bags)) / 2

    def scale_of(self, bags: Bags, exposure: float, *, has_intercept: bool) -> OutcomeScale:
        """Centre on the mean, and divide by the deviation of single rows that the totals imply."""
        origin = overall_rate(bags) * has_intercept
        distances = np.abs(bags.observed.totals / bags.sizes - origin)
        unit = float(np.average(distances, weights=bags.by_weight(bags.sizes)))
        if unit > 1e-14 * abs(origin):
            rough = OutcomeScale(origin, unit, origin, unit * exposure, exposure)
            spread = self.freed(rough.standardised(bags), None)
            unit *= max(float(np.sqrt(spread.dispersion + spread.deviation**2)), 1.0)
        else:
            unit = abs(origin) or 1.0
        return OutcomeScale(origin, unit, origin, unit * exposure, exposure)


likelihood_of.register(Totals, lambda _: GaussianTotals())
