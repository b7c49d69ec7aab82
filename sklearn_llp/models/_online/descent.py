"""The steps of projected stochastic gradient descent."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.logits import by_params
from sklearn_llp._objectives.base import Objective
from sklearn_llp._storage import Stored
from sklearn_llp._training import products
from sklearn_llp._training.features import FeatureStats
from sklearn_llp.models._linear.units import WIDE

#: The length of the first adaptive step, in logits for each standard deviation of the features.
_FIRST_STEP = 0.7


@dataclass(eq=False)
class Descent(Stored):
    """Where a descent stands. Arrays are (d + 1, K): the coefficients, then the intercepts."""

    params: Array
    average: Array
    squared_gradients: Array
    n_steps: int = 0
    n_averaged: int = 0

    @classmethod
    def from_constant(cls, n_features: int, intercepts: Array) -> Self:
        params = np.vstack([np.zeros((n_features, len(intercepts))), intercepts])
        return cls(params, params.copy(), np.zeros_like(params))

    def map(self, function: Callable[[Array], Array]) -> Self:
        """Apply a function to each array."""
        names = "params", "average", "squared_gradients"
        return replace(self, **{name: function(getattr(self, name)) for name in names})

    def move_to(self, params: Array) -> None:
        self.params = params
        self.n_steps += 1
        self.n_averaged += 1
        # Weights that grow as the square of time forget the early steps.
        self.average = self.average + 3 / (self.n_averaged + 2) * (params - self.average)

    def start_again_from(self, params: Array) -> None:
        self.params, self.n_averaged = params, 0


def logits_of(X: Array, params: Array) -> Array:
    return products.times(X, params[:-1]) + params[-1]


class StepRule:
    """A rule for steps. The adaptive one is AdaGrad with one rate, on standardised features."""

    def __init__(
        self,
        features: FeatureStats,
        schedule: str,
        rate: float,
        radius: float | None,
        fit_intercept: bool,
        loss_scale: float,
    ) -> None:
        self._schedule, self._rate, self._radius = schedule, rate, radius
        self._fit_intercept, self._loss_scale = fit_intercept, loss_scale
        self._centre, self._metric = np.zeros_like(features.mean), np.ones((len(features.mean), 1))
        self._precision: Array = 0.0
        if schedule != "adaptive":
            return
        if fit_intercept:
            self._centre = features.mean
        spread = features.variance + (features.mean - self._centre) ** 2
        varies = (spread > 0) & ((features.extent > 0) | (not fit_intercept))
        # A rare feature, whose range is far above its spread, would be overfitted if it were
        # scaled up in full.
        squared_extents = features.extent**2
        shares = spread[squared_extents > 0] / squared_extents[squared_extents > 0]
        padding = squared_extents * min(np.median(shares) if len(shares) else 0.0, 1 / 36)
        if len(spread) <= WIDE:  # in a table, a long range is a measurement's tail
            padding = np.where(features.is_two_valued, padding, np.minimum(padding, spread))
        self._metric = np.where(varies, spread + padding, 1 + features.mean**2)[:, None]
        # Where most features are rare indicators, so is the typical one, and one row could give it
        # a huge coefficient. No step is longer than Newton's under a N(0, 1) prior on its effect.
        self._precision = features.unit[:, None] ** 2 / rate

    def run(
        self, descent: Descent, objective: Objective, batches: Iterable[tuple[Array, Bags]]
    ) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            for X, bags in batches:
                by_logits = objective(logits_of(X, descent.params), bags)[1]
                self._step(descent, by_params(X, by_logits, self._centre), bags)
                if not np.isfinite(descent.params.sum()):
                    raise ValueError(
                        "OnlineLinear diverged. Scale the features, lower learning_rate, give a "
                        "radius, or use schedule='adaptive'."
                    )

    def _step(self, descent: Descent, gradient: Array, bags: Bags) -> None:
        coef_rate, intercept_rate = self._rates(descent, gradient, bags)
        before = descent.params
        params = before.copy()
        metric = np.maximum(self._metric, coef_rate * self._precision)
        params[:-1] = self._project(before[:-1] - coef_rate * gradient[:-1] / metric, metric)
        if self._fit_intercept:
            params[-1] -= intercept_rate * gradient[-1] + self._centre @ (params - before)[:-1]
        descent.move_to(params)

    def _rates(self, descent: Descent, gradient: Array, bags: Bags) -> tuple[Array, Array]:
        """Give what multiplies the batch's summed gradient, for coefficients and intercepts."""
        if self._schedule != "adaptive":
            # Dividing by the weighted size would cancel the weight of a step's only bag.
            size = bags.sizes.sum()
            rate = self._rate / size
            if self._schedule == "inverse_sqrt":
                rate /= np.sqrt(size / bags.n_bags * (descent.n_steps + 1))
            return rate, rate
        squares = descent.squared_gradients
        squares += gradient**2
        # The floor keeps a step from being longer than Newton's where the gradient is small.
        # A squared loss is far flatter than the log loss where a class is rare.
        floor = (self._loss_scale * bags.total_size / 4) ** 2
        by_output = np.sum(squares[:-1] / self._metric) / squares.shape[1]
        # The scales of the features are not known until some rows have gone by.
        trust = min(1.0, (descent.n_steps + bags.n_rows) / 20) ** 2
        return (
            self._rate * trust * _FIRST_STEP / np.sqrt(by_output + floor),
            self._rate / np.sqrt(squares[-1] + floor),
        )

    def _project(self, coef: Array, metric: Array) -> Array:
        """Give the nearest point of the ball, in the metric that the step was taken in."""
        if self._radius is None or np.linalg.norm(coef) <= self._radius:
            return coef
        multiplier, shrunk = 0.0, coef
        for _ in range(50):  # Newton's method on 1/‖w‖, which is nearly linear in the multiplier
            norm = np.linalg.norm(shrunk)
            if not norm > self._radius * (1 + 1e-6):
                break
            slope = np.sum(shrunk**2 / (metric + multiplier))
            multiplier += (norm / self._radius - 1) * norm**2 / slope
            shrunk = coef * metric / (metric + multiplier)
        return shrunk * (self._radius / np.linalg.norm(shrunk))
