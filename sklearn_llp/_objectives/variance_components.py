"""Fitting the dispersion φ and the random intercept's variance τ² to totals' residuals.

This is the pseudo-likelihood of Carroll and Ruppert (1982), with their allowance for leverage, so
that under a normal model it is REML.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.residuals import MIN_GAIN

#: The least dispersion, in standard units. It keeps a perfect fit well conditioned.
_LEAST_DISPERSION = 1e-6


class Variances(NamedTuple):
    loss: float
    dispersion: float
    effect: float


class Components:
    """Residuals whose variances are φ·slopes + τ²·slopes² + noise."""

    def __init__(
        self,
        residuals: Array,
        slopes: Array,
        noise: Array,
        sizes: Array,
        weights: Array,
        leverages: Array,
        usual_dispersion: float | None,
    ) -> None:
        slopes = np.maximum(slopes, 1e-12)
        self._terms, self._noise = np.stack([slopes, slopes**2]), noise
        self._weights, self._freedom = weights, weights * (1 - leverages)
        total = weights @ slopes
        least = _LEAST_DISPERSION * min(1.0, 1000 * (usual_dispersion or 1))  # counts may be huge
        self._squares = residuals**2 + least * slopes
        #: Each variance if it were the only one.
        self._alone = (self._squares / self._terms) @ weights / self._freedom.sum()
        #: What τ² and the noise add to the variance of a typical row, in units of φ.
        self._for_a_row = weights @ (slopes**2 / sizes) / total, weights @ noise / total

    def fit(self, dispersion: float | None, effect: float | None) -> Variances:
        """Minimise the loss over φ and τ², where they are not given."""
        is_free = np.array([dispersion is None, effect is None])
        values = np.where(
            is_free, self._alone / is_free.sum().clip(1), [dispersion or 0, effect or 0]
        )

        def at(logs: Array) -> Array:
            factors = np.ones(2)
            factors[is_free] = np.exp(logs)
            return values * factors

        def loss(logs: Array) -> tuple[float, Array]:
            value, gradient = self._loss(at(logs), is_free)
            return value, (gradient * at(logs))[is_free]

        logs = np.zeros(is_free.sum())
        if is_free.any() and (effect != 0 or self._noise.any()):
            logs = minimize(loss, logs, jac=True, bounds=[(-30, 5)] * len(logs)).x
        return Variances(loss(logs)[0], *at(logs).tolist())

    def tail_factor(self, fit: Variances) -> float:
        """Give how many times as much a gain varies by chance as it would for normal residuals."""
        ratios = self._squares / (np.array(fit[1:]) @ self._terms + self._noise)
        return max(1.0, np.average((ratios - 1) ** 2, weights=self._weights) / 2)

    def _loss(self, values: Array, is_free: Array) -> tuple[float, Array]:
        variances = values @ self._terms + self._noise
        ratios = self._weights * self._squares / variances
        loss = (self._freedom @ np.log(variances) + ratios.sum()) / 2
        gradient = self._terms @ ((self._freedom - ratios) / variances) / 2
        if is_free[0]:
            # Large or noisy bags may hide φ. A weak prior then keeps it from vanishing.
            (dispersion, effect), (by_effect, by_noise) = values, self._for_a_row
            whole = dispersion + effect * by_effect + by_noise
            loss += np.log(whole / dispersion)
            gradient += [1 / whole - 1 / dispersion, by_effect / whole]
        if is_free[1]:  # τ has a half-normal prior
            loss += values[1] / 2
            gradient[1] += 1 / 2
        return float(loss), gradient


@dataclass(frozen=True)
class VarianceSearch:
    """A choice of which variances to fit. Each must gain enough, or it keeps its usual value.

    Where the bags are alike, either could explain their spread. Counts then keep their usual
    dispersion and get a random intercept, and other totals get none.
    """

    usual_dispersion: float | None
    given_deviation: float | None
    #: Which of the two were fitted the last time. They need gain only half, lest they come and go.
    were_fitted: tuple[bool, bool] = (False, False)

    def best(self, components: Components) -> tuple[float, float, Self]:
        """Give the dispersion, the deviation, and the search to go on with."""
        usual, given = self.usual_dispersion, self.given_deviation
        fits = {
            (dispersion is None, effect is None): components.fit(dispersion, effect)
            for dispersion in ([usual, None] if usual else [None])
            for effect in ([0.0, None] if given is None else [given**2])
        }
        prices = np.array([MIN_GAIN + 2, MIN_GAIN]) / np.where(self.were_fitted, 2, 1)
        prices *= components.tail_factor(min(fits.values()))
        chosen = min(fits, key=lambda each: fits[each].loss + prices @ each)
        _, dispersion, effect = fits[chosen]
        return dispersion, float(np.sqrt(effect)), replace(self, were_fitted=chosen)
