"""An objective as a function of a linear model's parameters.

Parameters are a (d + 1, K) array: the coefficients, then the logits at the mean row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.crossed import evaluate_cells
from sklearn_llp._glm.logits import by_params, logits_at
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.crossed import CrossedData
from sklearn_llp._training.data import Data, Statistic


class Evaluation(NamedTuple):
    """The unpenalised loss at some parameters."""

    loss: float
    gradient: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """Data, an objective prepared for them, and the features' means and variances."""

    data: Data
    objective: Objective
    mean: Array
    variance: Array
    #: Some of the bags, if they are so many that these give a good start.
    sample: Data | None = None
    #: Whether the objective may be evaluated in single precision, where that is faster.
    is_rough: bool = False
    #: The size of a moderate change in a logit, or in whatever else the outputs are.
    unit: float = 1.0
    #: Called for each pass over the rows.
    on_pass: Callable[[], None] = lambda: None

    @classmethod
    def of(cls, data: Data, objective: Objective, **options: Any) -> Self:
        bags, features = data.bags, data.feature_stats
        measurements = min(bags.total_bags, bags.total_size * bags.positive_prior.min())
        is_plenty = measurements > 160 * (len(features.mean) + 1) * bags.n_outputs
        sample = data.sample if is_plenty else None
        return cls(
            data, objective.prepare(bags), features.mean, features.variance, sample, **options
        )

    def changed(self, *, data: Data | None = None, objective: Objective | None = None) -> Self:
        """Give a problem on the same features, whose parameters mean the same."""
        sample = self.sample if data is None else None
        data, objective = data or self.data, objective or self.objective
        return replace(self, data=data, objective=objective.prepare(data.bags), sample=sample)

    def sum_for_information(self, statistic: Statistic, *args: Any) -> tuple[Array, ...]:
        """Sum over the bags. For a statistic with a term for each row, the sample is enough."""
        is_pooled = self.objective.is_likelihood and not self.data.bags.are_labels
        data = self.data if self.sample is None or is_pooled else self.sample
        factor = self.data.bags.total_size / data.bags.total_size
        return tuple(factor * term for term in data.sum(statistic, *args))

    @cached_property
    def scale(self) -> float:
        return self.objective.scale(self.data.bags)

    def constant(self, outputs: Array) -> Array:
        """Give the parameters that predict the same outputs, (K,), for every row."""
        return np.vstack([np.zeros((len(self.mean), len(outputs))), outputs])

    def evaluate(self, params: Array) -> Evaluation:
        self.on_pass()
        if isinstance(self.data, CrossedData):
            return Evaluation(*evaluate_cells(self.data, self.objective, params, self.mean))
        return Evaluation(
            *self.data.sum(_evaluate, self.objective, params, self.mean, self.is_rough)
        )

    def evaluate_near(self, params: Array) -> tuple[Array, Evaluation, Array | None]:
        """Move the intercept to the objective's `best_shift`, if it has one, and evaluate there.

        Under a log link, any change of slopes also raises the overall rate. Large bags punish that
        so hard that plain steps would creep along a curved valley. Also give the rows' logits, if
        they are at hand.
        """
        X, bags = self.data.X, self.data.bags
        if X is None or not (self.objective.has_best_shift and self.data.has_disjoint_bags):
            return params, self.evaluate(params), None
        self.on_pass()
        logits = logits_at(X, params, self.mean)
        shift = self.objective.best_shift(logits, bags)
        logits += shift
        loss, gradient = self.objective(logits, bags)
        there = Evaluation(loss, by_params(X, gradient, self.mean))
        return params + self.constant(shift), there, logits

    def logit_variance(self, params: Array) -> float:
        """Measure the variance of a row's logit, with outliers held back."""
        data = self.sample or self.data.once
        sums = data.sum(_moments, params / self.unit, self.mean)
        total, squares = np.divide(sums, data.bags.total_size)
        return float(np.mean(squares - total**2))

    def logit_size(self, params: Array) -> float:
        """Estimate the root mean square of the logits, without a pass over the rows."""
        squares = self.variance @ params[:-1] ** 2 + params[-1] ** 2
        return float(np.sqrt(np.mean(squares))) / self.unit


def _evaluate(
    X: Array, bags: Bags, objective: Objective, params: Array, mean: Array, is_rough: bool
) -> tuple[float, Array]:
    bags = bags.in_fast_precision if is_rough else bags
    logits = logits_at(X, params, mean).astype(bags.sizes.dtype, copy=False)
    loss, gradient = objective(logits, bags)
    return loss, by_params(X, gradient, mean)


def _moments(X: Array, bags: Bags, params: Array, mean: Array) -> tuple[Array, Array]:
    logits, copies = np.clip(logits_at(X, params, mean) - params[-1], -20, 20), bags.row_copies
    return copies @ logits, copies @ logits**2
