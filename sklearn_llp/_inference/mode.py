"""A fit at its posterior mode, rebuilt from a fitted estimator and its training data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.context import with_context
from sklearn_llp._glm.fit import fit_glm
from sklearn_llp._glm.free_parameters import FreeParameters
from sklearn_llp._glm.logits import logits_at
from sklearn_llp._glm.prior import Prior
from sklearn_llp._inference.nuisance import Nuisance
from sklearn_llp._memory import check_memory
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training import products
from sklearn_llp._training.crossed import rows_in_cells
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp.models._smooth.design import dense, side_by_side

#: The step of a finite difference, in logits.
STEP = 1e-3


@dataclass(frozen=True, eq=False)
class Mode:
    """The terms and bags, the coefficients, (d, K), their penalties, and the likelihood."""

    data: Data
    #: How many rows each row stands for, whatever weight its bag has since been given.
    copies: Array
    coef: Array
    intercept: Array
    l2: Array
    likelihood: Likelihood
    #: From a likelihood to what the estimator minimises under it.
    objective_of: Callable[[Any], Objective]
    #: The likelihood's own parameters that were fitted too.
    nuisance: tuple[Nuisance, ...] = ()

    @cached_property
    def objective(self) -> Objective:
        return self.objective_of(self.likelihood).prepare(self.data.bags)

    @property
    def mean(self) -> Array:
        return self.data.feature_stats.mean

    @property
    def params(self) -> Array:
        """The coefficients, and then the logits at the mean row."""
        return np.vstack([self.coef, self.intercept + self.mean @ self.coef])

    @cached_property
    def logits(self) -> Array:
        return logits_at(self.data.X, self.params, self.mean)

    @cached_property
    def free_logits(self) -> Array:
        """An orthonormal basis, (K, F), of the changes to a row's logits that change anything."""
        n_outputs = self.coef.shape[1]
        return np.ones((1, 1)) if n_outputs == 1 else linalg.helmert(n_outputs).T

    def as_trained(self, data: Any) -> Data:
        """Give crossed reports in the form whose loss the fit minimised, and others as they are."""
        if data.has_disjoint_bags:
            return data
        family = self.likelihood if data.bags.observed.gives_totals else link.Logit
        return rows_in_cells(data.X, data.bags, data.rows, family)

    @cached_property
    def has_retests(self) -> bool:
        """Whether pools were retested, so that their bags have no scores of their own."""
        trained: Any = self.as_trained(self.data)
        return not trained.has_disjoint_bags and trained.parts.retests is not None

    def with_logits(self, logits: Array) -> Data:
        """Give the bags with these logits in place of the terms."""
        return self.data.transformed(lambda _: logits)

    def scores(self, shift: Array | float = 0.0) -> Array:
        """Give the gradient of one copy of each bag's loss, (B, d + 1, F), at shifted logits."""
        params, n_bags = self.params, self.data.bags.n_bags
        check_memory(3 * n_bags * params.size, f"The scores of {n_bags:,} bags", "Use fewer terms.")
        params[-1] += shift
        by_logits = self.data.for_each_bag(_scores, self.objective, params, self.mean)
        return by_logits @ self.free_logits

    def shift_responses(self) -> Array:
        """Give the derivative of `scores` by a shift of each bag's logits, (B, F, d + 1, F)."""
        step, here = STEP * self.likelihood.unit, self.scores()
        changes = [self.scores(step * each) - here for each in self.free_logits.T]
        return np.stack(changes, axis=1) / step

    def without_outliers(self) -> Self:
        """Weigh down the bags that are far out of line, as the fit did."""
        if not self.data.has_disjoint_bags or self.data.bags.are_labels:
            return self
        free = FreeParameters(self.likelihood, self.data)
        free.update(self.with_logits(self.logits), 0.0)
        return replace(self, data=free.data)

    def with_context(self, seed: int) -> Self:
        """Add the contextual effects, which a fitted estimator does not keep."""
        prior = Prior.of_penalties(self.penalties)
        return self._refitted(*with_context(self.data, prior, lambda: prior, seed), seed)

    def with_terms(self, terms: Array, seed: int) -> Self:
        """Add a family of terms, with a variance of its own."""
        data = self.data.transformed(lambda X: side_by_side([X, _like(terms, X)]))
        variances = data.feature_stats.variance[len(self.l2) :]
        return self._refitted(data, Prior.of_penalties(self.penalties).joined(variances), seed)

    @property
    def penalties(self) -> Array:
        """The penalties, kept above zero so that terms may be constant or linearly dependent."""
        stats = self.data.feature_stats
        squares = stats.weight * np.where(stats.is_varying, stats.variance, 1 + stats.mean**2)
        return np.maximum(self.l2, 1e-11 * squares / self.likelihood.unit**2)

    def _refitted(self, data: Data, prior: Prior, seed: int) -> Self:
        base = np.append(self.penalties, prior.base[len(self.l2) :] / self.likelihood.unit**2)
        prior = replace(
            prior, base=base, is_optional=np.zeros_like(prior.is_optional), is_given=False
        )
        task, trained = Task(self.objective, self.likelihood), self.as_trained(data)
        fit = fit_glm(
            trained, task, lambda: prior, given=prior, name="The refit", seed=seed
        ).posterior
        return replace(self, data=data, coef=fit.coef, intercept=fit.intercept, l2=fit.prior.l2)


def _scores(X: Array, bags: Bags, objective: Objective, params: Array, mean: Array) -> Array:
    gradient = objective.by_bag(logits_at(X, params, mean), bags)[1]
    totals = bags.total(gradient)[:, None]
    sums = [dense(products.pooled(X, each, bags)) for each in bags.by_multiplicity(gradient).T]
    return np.concatenate([np.stack(sums, axis=2) - mean[:, None] * totals, totals], axis=1)


def _like(terms: Array, X: Array) -> Array:
    return terms if sparse.issparse(X) or terms.shape[1] > X.shape[1] + 16 else dense(terms)
