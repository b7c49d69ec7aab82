"""The Poisson family: counts, and amounts that cannot be negative, with the log link."""

import math
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, xlogy

from sklearn_llp._arrays import Array, Namespace
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.totals import (
    OutcomeScale,
    TotalLikelihood,
    noise_of,
    overall_rate,
    safe_log,
)


class PoissonTotals(TotalLikelihood):
    """A total has the mean M = Σ exposure·exp(z), and the variance φM + τ²M² + noise.

    In units of φ, and without noise, that is the negative binomial: a Poisson count whose bag has
    a gamma factor of mean one on its rate. So exp(z) is the mean rate in a new bag.
    """

    has_best_shift: ClassVar[bool] = True

    def rates(self, xp: Namespace, raw: Array) -> Array:
        return xp.exp(link.bounded(xp, raw))

    def slopes_at(self, rates: Array) -> Array:
        return rates

    def link(self, rates: Array) -> Array:
        return safe_log(rates)

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        rates = self.rates(bags.xp, logits[:, 0])
        losses, by_total = self._by_expected_total(bags.total(rates), bags)
        return losses, (rates * bags.spread(by_total))[:, None]

    def best_shift(self, logits: Array, bags: Bags) -> Array:
        """Take a step of Fisher scoring in a factor on all rates. For counts it is exact."""
        totals = bags.total(self.mean(logits[:, 0]))
        slope = bags.by_weight(totals) @ self._by_expected_total(totals, bags)[1]
        curvature = bags.by_weight(totals) @ (totals / self.variances(totals, bags))
        return self.link(np.array([1 - slope / curvature]))

    def _by_expected_total(self, totals: Array, bags: Bags) -> tuple[Array, Array]:
        """Give each bag's loss, and its derivative by the expected total."""
        xp, effect, (shift, dispersion) = bags.xp, self.deviation**2, self._without_noise(bags)
        expected = (totals + shift) / dispersion
        observed = (bags.observed.totals + shift) / dispersion
        best = xp.maximum(observed, shift / dispersion + 1e-30)
        if effect:
            ratios = (1 + effect * best) / (1 + effect * expected)
            rest = (observed + 1 / effect) * xp.log(ratios)
        else:
            rest = best - expected
        by_total = (1 - observed / expected) / (1 + effect * expected) / dispersion
        return observed * xp.log(best / expected) - rest, by_total

    def saturated(self, bags: Bags) -> Array:
        """Take the totals as counts, in units of the dispersion."""
        shift, dispersion = self._without_noise(bags)
        counts = np.maximum(bags.observed.totals + shift, 0) / dispersion
        poisson = xlogy(counts, counts) - gammaln(counts + 1)
        if not self.deviation:
            return poisson - counts
        shape = self.deviation**-2
        mixing = gammaln(counts + shape) - gammaln(shape) + xlogy(shape, shape)
        return poisson + mixing - xlogy(counts + shape, counts + shape)

    def _without_noise(self, bags: Bags) -> tuple[Array, Array]:
        """Give the shift c and the dispersion φ′ at which φ′(M + c) + τ²(M + c)² is the variance.

        Where there is none, φ is first raised until there is. The loss stays linear in the total,
        so the fit is unbiased either way.
        """
        xp, noise = bags.xp, noise_of(bags)
        if bags.observed.noise is None:
            return noise, self.dispersion
        raised = xp.maximum(2.1 * self.deviation * xp.sqrt(noise), self.dispersion)
        dispersion = xp.sqrt(raised**2 - 4 * self.deviation**2 * noise)
        return 2 * noise / (raised + dispersion), dispersion

    def within_range(self, amounts: Array) -> Array:
        return np.maximum(amounts, 0)

    def check(self, bags: Bags) -> None:
        is_negative = (bags.observed.totals < 0) & (noise_of(bags) == 0)
        if is_negative.any():
            bag = is_negative.argmax()
            name = bags.ids_or_none[bag : bag + 1].tolist()[0]
            where = "a row's value" if name is None else f"bag {name!r}, less any known values,"
            raise ValueError(
                f"family='poisson' takes no negative totals or values, but {where} is "
                f"{bags.observed.totals[bag]:g}. Use family='gaussian'. If noise was added to the "
                "totals, or they were rounded, pass total_targets(..., noise=...)."
            )

    def scale_of(self, bags: Bags, exposure: float, *, has_intercept: bool) -> OutcomeScale:
        """Measure rates against the overall one. Noise keeps that a standard error above zero."""
        error = np.sqrt(bags.by_weight(noise_of(bags)).sum()) / bags.total_size
        rate = max(overall_rate(bags), float(error))
        if not rate > 0:
            raise ValueError("Every total is zero, but family='poisson' needs some above zero.")
        rate = rate if has_intercept else 1.0
        return OutcomeScale(math.log(rate), 1.0, 0.0, rate * exposure, exposure, has_log_link=True)

    def usual_dispersion(self, bags: Bags) -> float | None:
        """Give the size of one event, if the totals are counts in any unit."""
        totals = np.abs(bags.observed.totals)
        some = np.unique(totals[totals > 0][:100_000])[:50]
        if not len(some):
            return None
        step, tolerance = 0.0, 1e-6 * some[-1]
        for other in some.tolist():  # Euclid's algorithm
            while other > tolerance:
                step, other = other, abs(math.remainder(step, other))
            step = some[0] / max(round(some[0] / (step or some[0])), 1)
        counts = totals / step
        return float(step) if np.allclose(counts, counts.round(), rtol=0, atol=1e-6) else None
