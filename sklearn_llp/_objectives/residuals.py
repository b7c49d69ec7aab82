"""Each bag's residuals, and the random intercept's variance that they show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

#: Beyond this deviation, bags are nearly all of one class, and the integral is no longer accurate.
LARGEST_EFFECT = 3.0
#: The gain in log-likelihood that shows an effect. Random bags reach it once in 140 times.
MIN_GAIN = 3.0


class ScoreResiduals(NamedTuple):
    """Each bag's loss, (B,), and the score and information of a shift in its logits, (B, K)."""

    losses: Array
    scores: Array
    information: Array

    @property
    def z(self) -> Array:
        """How far each observation is from its prediction, in standard deviations."""
        return self.scores / np.sqrt(np.maximum(self.information, 1e-300))

    def left_out(self, leverages: Array) -> "ScoreResiduals":
        """Give the residuals against fits that have not seen each bag, to first order."""
        return self._replace(information=self.information * (1 - leverages))

    def with_more_variance(self, variances: Array) -> "ScoreResiduals":
        """Give the residuals if each bag's logits also had a shift of this variance, (B,)."""
        inflation = 1 + variances[:, None] * self.information
        return self._replace(
            scores=self.scores / inflation, information=self.information / inflation
        )

    def select(self, bags: Array) -> "ScoreResiduals":
        return ScoreResiduals(*(each[bags] for each in self))


def shift_variance(deviation: Array, n_classes: int) -> Array:
    """Give the variance of one class's shift against the mean of the others' shifts."""
    return deviation**2 * n_classes / (2 * n_classes - 2)


class FitSoFar(NamedTuple):
    """What a likelihood may read of the present fit, to update its own parameters."""

    bags: Bags
    #: Those under the likelihood's present parameters.
    residuals: ScoreResiduals
    #: The share of each observation that the fit has taken up, (B, K) or one for all.
    leverages: Array | float
    #: From any likelihood to the bags' summed loss under it, at the present logits.
    loss: Callable[[Any], float]
    #: From a function of a block's logits and bags to its entry for each bag.
    for_each_bag: Callable[..., Array]


class NormalApproximation:
    """The bags' loss by the random intercept's deviation, if their residuals were normal.

    The residuals are those under the `current` deviation, where the loss is zero. If they are
    `left_out`, this is the loss of REML (Patterson and Thompson 1971).
    """

    def __init__(
        self, residuals: ScoreResiduals, weights: Array, current: float, n_classes: int
    ) -> None:
        self._squares, self._weights, self._n_classes = residuals.z**2, weights, n_classes
        self._now = shift_variance(current, n_classes)
        self._information = np.minimum(residuals.information, (1 - 1e-9) / max(self._now, 1e-300))

    def loss(self, deviation: float) -> float:
        ratios = self._ratios(deviation)
        terms = np.log(ratios) + self._squares * (1 / ratios - 1)
        return float(self._weights @ terms.mean(axis=1)) * (self._n_classes - 1) / 2

    def best(self, min_gain: float, tilt: float = 0.0) -> float:
        """Minimise the loss plus `tilt` times the variance. Give zero unless it gains enough."""
        most = np.max(self._information / self._ratios(0.0), initial=0)
        best = minimize_scalar(
            lambda log: self.loss(np.exp(log)) + tilt * np.exp(2 * log),
            bounds=np.log([0.03 / np.sqrt(1 + most), LARGEST_EFFECT]),
            method="bounded",
            options={"xatol": 1e-4},
        )
        return float(np.exp(best.x)) if self.loss(0.0) - best.fun > min_gain else 0.0

    def move(self, deviation: float) -> float:
        """Give the mean change that a deviation makes to the logarithm of a residual's variance."""
        changes = np.log(self._ratios(deviation)).mean(axis=1)
        return float(self._weights @ changes / max(self._weights.sum(), 1e-300))

    def _ratios(self, deviation: float) -> Array:
        return 1 + (shift_variance(deviation, self._n_classes) - self._now) * self._information
