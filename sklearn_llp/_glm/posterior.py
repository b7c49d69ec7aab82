"""Laplace's approximation to the posterior of the coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._glm.information import CompleteInformation, InCoefficientSpace
from sklearn_llp._glm.logits import intercept_of
from sklearn_llp._glm.prior import Prior
from sklearn_llp._glm.problem import Problem
from sklearn_llp._glm.solver import Solver


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mode, (n_terms, K) and (K,), the terms' means, and the prior that was fitted."""

    coef: Array
    intercept: Array
    mean: Array
    prior: Prior
    #: The descent and its penalties, if it was that of a likelihood. It may have more terms.
    solver: Solver | None = None
    l2: Array = None

    @classmethod
    def of(cls, solver: Solver, prior: Prior, n_terms: int) -> Self:
        """Keep the first terms of a descent. Any others are held at their means."""
        problem, own = solver.problem, prior.of_first(n_terms)
        params = solver.params[[*range(n_terms), -1]]
        params[:-1][own.is_left_out] = 0
        intercept = intercept_of(params, problem.mean[:n_terms])
        if len(intercept) > 1 and problem.objective.shift_invariant:
            intercept -= intercept.mean()
        descent = solver if problem.objective.is_likelihood else None
        return cls(params[:-1], intercept, problem.mean[:n_terms], own, descent, prior.l2)

    def shrunk(self, share: float) -> Self:
        """Scale the logits about their mean."""
        intercept = self.intercept + (1 - share) * self.mean @ self.coef
        return replace(self, coef=share * self.coef, intercept=intercept)

    def standard_errors(self, contrasts: Array, terms: Array) -> Array:
        """Give those of ``contrasts @ coef[terms]``."""
        if self.solver is None:
            return np.full((len(contrasts), self.coef.shape[1]), np.nan)
        kept, information = self._information
        is_kept = np.isin(terms, kept) & contrasts.any(axis=0)
        inside = contrasts[:, is_kept]
        covariance = information.covariance(np.searchsorted(kept, terms[is_kept]), self.l2[kept])
        variances = np.sum(inside @ covariance * inside, axis=2).T
        of_rest = contrasts[:, ~is_kept] ** 2 @ (1 / self.l2[terms[~is_kept]])
        return np.sqrt(np.maximum(variances, 0) + of_rest[:, None])

    @cached_property
    def _information(self) -> tuple[Array, CompleteInformation]:
        """Some terms, and their information. The rest, such as rare levels, keep their prior."""
        assert self.solver
        problem, information = self.solver.problem, self.solver.information
        if isinstance(information, CompleteInformation):
            return np.arange(len(self.l2)), information
        most = int(min(1024, np.sqrt(1e7 / self.coef.shape[1])))
        kept = np.sort(np.argsort(-problem.variance / self.l2)[:most])
        problem = Problem.of(problem.data.transformed(lambda X: X[:, kept]), problem.objective)
        return kept, InCoefficientSpace(problem, self.solver.params[[*kept, -1]])
