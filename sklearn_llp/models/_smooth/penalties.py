"""Fitting the terms, with penalties chosen by the evidence.

A coefficient's prior variance is its family's, times, in a table, a factor for its column. Each
family's is measured as the variance that it gives the logits, so that all start level.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array
from sklearn_llp._progress import progress
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp.models._linear.curvature import FullCurvature
from sklearn_llp.models._linear.model import Linear
from sklearn_llp.models._linear.problem import Problem, intercept_of
from sklearn_llp.models._linear.solver import Solver
from sklearn_llp.models._smooth.basis import FAMILIES, Basis

_GRAPH = FAMILIES.index("graph")
_MOST_ROUNDS, _CLOSE = 30, 0.1
#: The prior variance that stands for a family that is left out.
_NONE = 1e-12


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fit to the terms. `coef` is (n_terms, K), and the next two have an entry for each term."""

    coef: Array
    mean: Array
    #: The penalties. That of a term which is left out is infinite.
    l2: Array
    intercept: Array
    #: The descent, if it was that of a likelihood.
    solver: Solver | None = None

    def shrunk(self, share: float) -> "Posterior":
        """Scale the logits about their mean."""
        intercept = self.intercept + (1 - share) * self.mean @ self.coef
        return replace(self, coef=share * self.coef, intercept=intercept)

    def standard_errors(self, contrasts: Array, terms: Array) -> Array:
        """Give those of ``contrasts @ coef[terms]``."""
        if self.solver is None:
            return np.full((len(contrasts), self.coef.shape[1]), np.nan)
        kept, covariance = self._covariance
        is_kept = np.isin(terms, kept)
        own, inside = np.searchsorted(kept, terms[is_kept]), contrasts[:, is_kept]
        variances = np.sum(inside @ covariance[:, own[:, None], own] * inside, axis=2).T
        of_rest = contrasts[:, ~is_kept] ** 2 @ (1 / self.l2[terms[~is_kept]])
        return np.sqrt(variances + of_rest[:, None])

    @property
    def _finite_l2(self) -> Array:
        return np.minimum(self.l2, 1 / _NONE)

    @cached_property
    def _covariance(self) -> tuple[Array, Array]:
        """Some terms, and their covariance. The rest, such as rare categories, keep their prior."""
        assert self.solver
        problem, curvature = self.solver.problem, self.solver.curvature
        kept = np.arange(len(self.l2))
        if not isinstance(curvature, FullCurvature):
            most = int(min(1024, np.sqrt(1e7 / self.coef.shape[1])))
            kept = np.sort(np.argsort(-problem.variance / self.l2)[:most])
            problem = Problem.of(problem.data.transformed(lambda X: X[:, kept]), problem.objective)
            curvature = FullCurvature(problem, self.solver.params[[*kept, -1]])
        return kept, curvature.covariance(self._finite_l2[kept])


def fit_terms(data: Data, task: Task, *, seed: int, may_drop_graph: bool) -> Posterior:
    """Minimise the task's objective over prepared rows, and choose the penalties.

    An objective that is no likelihood has no evidence. It takes the penalties' ratios from the
    task's likelihood, and their overall size from held-out bags, as `Linear` does.
    """
    has_evidence, basis = task.penalty == "evidence", data.X.basis
    terms = data.transformed(attrgetter("features"))
    likelihood = task.objective if has_evidence else task.likelihood.for_training()
    problem = Problem.for_task(terms, likelihood, task, is_rough=True)
    solver = Solver(problem, problem.start(), max_iter=1000, tol=1e-3)
    # On images and other dense, wide rows the graph nearly always helps, and few bags may miss it.
    is_doubtful = basis.is_table or sparse.issparse(terms.X)
    l2 = _maximise_evidence(solver, basis, may_drop_graph and is_doubtful)
    solver.minimise(np.minimum(l2, 1 / _NONE))
    params = solver.params * np.append(np.isfinite(l2), True)[:, None]
    intercept = intercept_of(params, problem.mean)
    if len(intercept) > 1:
        intercept -= intercept.mean()
    posterior = Posterior(params[:-1], problem.mean, l2, intercept, solver)
    return posterior if has_evidence else _refit(posterior, terms, task, Linear(), seed)


def refit_terms(posterior: Posterior, terms: Data, task: Task, *, seed: int) -> Posterior:
    """Fit some of the bags roughly, under the penalties of a fit to all."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _refit(posterior, terms, task, Linear(1.0, max_iter=200, tol=1e-3), seed)


def _refit(posterior: Posterior, terms: Data, task: Task, model: Linear, seed: int) -> Posterior:
    """Fit a linear model to the terms, scaled so that its one penalty multiplies all of theirs."""
    scales = 1 / np.sqrt(posterior.l2)
    width = len(np.trim_zeros(scales, "b"))
    features, factors = terms.X[:, :width], scales[:width].astype(terms.X.dtype)
    scaled = features @ sparse.diags(factors) if sparse.issparse(features) else features * factors
    fitted = model._solve(terms.transformed(lambda _: scaled), task, seed=seed, verbose=0)
    coef = scales[:, None] * np.pad(fitted.coef_.T, [(0, len(scales) - width), (0, 0)])
    l2 = fitted.l2_ * posterior.l2
    return replace(posterior, coef=coef, l2=l2, intercept=fitted.intercept_, solver=None)


def _maximise_evidence(solver: Solver, basis: Basis, may_drop_graph: bool) -> Array:
    """Give each term's penalty, by MacKay's update of each family's and each column's variance."""
    families, n_families = basis.families, len(FAMILIES)
    totals = np.bincount(families, solver.problem.variance, n_families)
    totals[totals < _NONE] = 1.0
    by_family = np.full(n_families, 1 / len(np.unique(families)))
    # A family's variance is kept from zero, unless it is a graph that must earn its place.
    pulls = np.where(np.arange(n_families) == _GRAPH, 1.0 - may_drop_graph, 1.0)
    sources = basis.sources if basis.is_table else np.empty(0, np.intp)
    by_column = np.ones(sources.max(initial=0) + 1)

    def penalties() -> Array:
        l2 = factor * (totals / by_family)[families]
        l2[: len(sources)] /= by_column[sources]
        return np.minimum(l2, 1 / _NONE)

    change, factor = 2.0, solver.problem.evidence_factor(0.0)
    with progress("Smooth: penalties", unit="round") as advance:
        for _ in range(_MOST_ROUNDS):
            l2 = penalties()
            if not solver.minimise(l2, slack=np.clip(0.005 * change**2, 5e-4, 0.02)):
                break
            determined = solver.curvature.determined(l2)
            sizes = l2 / factor * (solver.params[:-1] ** 2).sum(axis=1)
            factor = solver.problem.evidence_factor(determined.sum())
            factors, change = _update(by_family, families, sizes, determined, pulls)
            by_family = by_family * factors
            if len(sources):
                own = slice(len(sources))
                sizes = sizes[own] / factors[families[own]]
                factors, moved = _update(by_column, sources, sizes, determined[own], 1.0)
                by_column, change = by_column * factors, max(change, moved)
            if may_drop_graph and determined[families == _GRAPH].sum() < 1:
                by_family[_GRAPH] = _NONE**2
            advance(determined=determined.sum())
            if change < _CLOSE:
                break
    l2 = penalties()
    return np.where(l2 < 1 / _NONE, l2, np.inf)


def _update(
    variances: Array, groups: Array, sizes: Array, determined: Array, pulls: Array
) -> tuple[Array, float]:
    """Give the factor for each group's prior variance τ², and the largest change that matters.

    Without a prior on τ the factor is l2·‖w‖²/γ. With few bags that is far too noisy, so τ has the
    density 1/(1 + τ)², whose median is one. Its mode is taken in log τ, or with no pull in τ.
    """
    sizes, determined = (np.bincount(groups, each, len(variances)) for each in (sizes, determined))
    determined, deviations = np.maximum(determined, 0), np.sqrt(variances)
    ratios = (sizes + pulls + _NONE) / (determined + 2 * deviations / (1 + deviations) + _NONE)
    steps = np.clip(1.3 * np.log(ratios), -2.5, 1.6)
    return np.exp(steps), float(np.max(np.abs(steps) * np.sqrt(np.minimum(determined / 10, 1))))
