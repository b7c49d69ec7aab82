"""A random intercept on bags whose counts are known only to lie in a range."""

from dataclasses import replace

import numpy as np

from sklearn_llp._arrays import Array, Namespace
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.bag_effect import Shifted, WithEffect, add_effect
from sklearn_llp._objectives.count_range import RangeLikelihood

_MIDPOINTS = (np.arange(12) + 0.5) / 12


@add_effect.register(RangeLikelihood)
class RangesWithEffect(WithEffect):
    """The nodes are placed by a normal approximation, which saves searching for the mode."""

    def _find_mode(self, logits: Array, bags: Bags) -> tuple[Shifted, Array, Array]:
        if bags.observed.noise is not None:  # whose tails need not be normal
            return super()._find_mode(logits, bags)
        xp, deviations = bags.xp, self._deviations(bags)
        low, high = bags.observed.low - 0.5, bags.observed.high + 0.5

        # The count is taken as linear in the shift, about one that brings it near the range.
        nearest = xp.clip(bags.total(link.Logit.rates(xp, logits))[:, 0], low, high)
        precision = xp.ones_like(low) / self.deviation**2
        loose = replace(bags, observed=replace(bags.observed, noise=precision))
        offsets, tilted, variance = saddlepoint.tilt_binary(logits[:, 0], nearest, loose)
        slope = xp.maximum(variance - precision, 0.0)
        mean = bags.total(tilted) - slope * offsets
        spread = xp.sqrt((slope * deviations) ** 2 + slope + 1 / 12)

        # No count lies beyond none or all, so a bound there says nothing.
        far = 1e6 * xp.ones_like(low)
        centre, rest = _truncated_normal(
            xp,
            xp.where(low < 0, -far, (low - mean) / spread),
            xp.where(high > bags.sizes, far, (high - mean) / spread),
        )
        correlation = slope * deviations / spread

        def shifted(shifts: Array) -> tuple[Array, Array]:
            return self.plain.evaluate(logits + self._by_row(shifts, bags), bags)

        return shifted, correlation * centre, 1 / (1 - correlation**2 * (1 - rest))


def _truncated_normal(xp: Namespace, low: Array, high: Array) -> tuple[Array, Array]:
    """Give about the mean and variance of a standard normal between two ends."""
    reach = xp.sqrt(xp.clip(xp.zeros_like(low), low, high) ** 2 + 16)
    low, high = xp.maximum(low, -reach)[:, None], xp.minimum(high, reach)[:, None]
    points = low + (high - low) * xp.cast(_MIDPOINTS, low)
    shares = link.softmax(xp, -(points**2) / 2)[0]
    mean = xp.sum(shares * points, axis=1)
    return mean, xp.sum(shares * (points - mean[:, None]) ** 2, axis=1)
