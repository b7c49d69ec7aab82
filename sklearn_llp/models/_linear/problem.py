"""An objective as a function of a linear model's parameters.

Parameters are a (d + 1, K) array: the coefficients, then the logits at the mean row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training import products
from sklearn_llp._training.data import Data
from sklearn_llp._training.features import FeatureStats


class Evaluation(NamedTuple):
    """The unpenalised loss at some parameters."""

    loss: float
    gradient: Array
    #: For a likelihood of counts, the sum of squares of the bags' gradients by the intercepts.
    scatter: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Data, an objective prepared for them, and the features' means and variances."""

    data: Data
    objective: Objective
    judge: Objective
    mean: Array
    variance: Array

    @classmethod
    def of(cls, data: Data, objective: Objective, judge: Objective | None = None) -> Self:
        (features,) = data.sum(_measure)
        return cls(
            data, objective.prepare(data.bags), judge or objective, features.mean, features.variance
        )

    def changed(self, *, data: Data | None = None, objective: Objective | None = None) -> Self:
        """Give a problem on the same features, whose parameters mean the same."""
        data, objective = data or self.data, objective or self.objective
        return replace(self, data=data, objective=objective.prepare(data.bags))

    @cached_property
    def scale(self) -> float:
        return self.objective.scale(self.data.bags)

    @property
    def varying(self) -> Array:
        """Mark the features that vary by more than rounding."""
        clearly = self.variance > 1e-12 * self.mean**2
        return clearly if clearly.any() else self.variance > 1e-24 * self.mean**2

    @cached_property
    def small_signal(self) -> float | None:
        """The variance of the feature that the counts follow best, if most features dwarf it."""
        variance = self.variance[self.varying]
        if not len(variance) or variance.min() >= (small := np.median(variance) / 100):
            return None
        covariances, spread = self.data.sum(
            _covariances, self.judge, self.data.bags.positive_prior, self.mean
        )
        z_squared = np.max(covariances[self.varying] ** 2 / (spread + 1e-30), axis=1) / variance
        best = z_squared.argmax()
        is_clear = z_squared[best] > 4 + 2 * np.log(len(variance))
        return float(variance[best]) if is_clear and variance[best] < small else None

    def start(self) -> Array:
        """Give the parameters that predict the prior for every row."""
        bags = self.data.bags
        params = np.zeros((len(self.mean) + 1, bags.n_outputs))
        if self.objective.shift_invariant:
            log_prior = np.log(bags.positive_prior)
            params[-1] = link.logits_of(log_prior[None] - log_prior.mean())[0]
        return params

    def evaluate(self, params: Array) -> Evaluation:
        return Evaluation(*self.data.sum(_evaluate, self.objective, params, self.mean))

    def logit_size(self, params: Array) -> float:
        """Estimate the root mean square of the logits, without a pass over the rows."""
        return float(np.sqrt(np.mean(self.variance @ params[:-1] ** 2 + params[-1] ** 2)))


def intercept_of(params: Array, mean: Array) -> Array:
    return params[-1] - mean @ params[:-1]


def logits_at(X: Array, params: Array, mean: Array) -> Array:
    logits = products.times(X, params[:-1])
    logits += intercept_of(params, mean)
    return logits


def by_params(X: Array, by_logits: Array, mean: Array) -> Array:
    """Turn a gradient by logits into one by parameters."""
    by_intercept = by_logits.sum(axis=0)
    by_coef = products.transposed_times(X, by_logits) - np.outer(mean, by_intercept)
    return np.vstack([by_coef, by_intercept])


def _evaluate(X: Array, bags: Bags, objective: Objective, params: Array, mean: Array) -> Evaluation:
    losses, gradient = objective.by_bag(logits_at(X, params, mean), bags)
    scatter = 0.0
    if isinstance(objective, Likelihood) and not bags.are_labels:
        scatter = bags.by_weight(bags.total(gradient) ** 2).sum()
    gradient = by_params(X, bags.by_row_weight(gradient), mean)
    return Evaluation(bags.by_weight(losses).sum(), gradient, scatter)


def _covariances(
    X: Array, bags: Bags, judge: Objective, prior: Array, mean: Array
) -> tuple[Array, Array]:
    """Give each feature's covariance with the surprise in the bags, and its variance by chance."""
    logits = np.broadcast_to(link.logits_of(np.log(prior)[None]), (bags.n_rows, bags.n_outputs))
    gradient = judge.by_bag(logits, bags)[1]
    weighted = bags.by_row_weight(gradient)
    return by_params(X, weighted, mean)[:-1], np.sum(weighted * gradient, axis=0)


def _measure(X: Array, bags: Bags) -> tuple[FeatureStats]:
    return (FeatureStats.of(X, bags.row_copies, ranges=False),)
