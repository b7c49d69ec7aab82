"""The steps of a fit, for any objective."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array
from sklearn_llp._glm.context import with_context
from sklearn_llp._glm.empirical_bayes import EmpiricalBayes
from sklearn_llp._glm.free_parameters import EffectsByReport, FreeParameters
from sklearn_llp._glm.penalty_path import best_factor, calibrated
from sklearn_llp._glm.posterior import Posterior
from sklearn_llp._glm.prior import Prior
from sklearn_llp._glm.problem import Problem
from sklearn_llp._glm.solver import Solver, penalty
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._progress import progress
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import constant_logits
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import summed_loss
from sklearn_llp._warn import warn


class GLMFit(NamedTuple):
    posterior: Posterior
    #: The task's likelihood, with its parameters fitted and now fixed.
    likelihood: Likelihood
    #: The bags' weights, if outlying ones were weighted down.
    weights: Array | None
    #: Whether the totals have contextual effects, beside a survey.
    has_context: bool
    n_iter: int
    #: For a fit that had a warm-up, the factor that makes its logits as sure as that fit's.
    logit_scale: float | None = None


class _Outcome(NamedTuple):
    solver: Solver
    prior: Prior
    free: FreeParameters | None
    converged: bool
    logit_scale: float | None = None


class _SolverOptions(NamedTuple):
    seed: int
    max_iter: int
    tol: float
    inflation: float | None = None

    def solver(self, problem: Problem, params: Array) -> Solver:
        return Solver(problem, params, max_iter=self.max_iter, tol=self.tol)


def fit_glm(
    data: Data,
    task: Task,
    automatic_prior: Callable[[], Prior],
    *,
    given: Prior | None = None,
    name: str,
    seed: int,
    max_iter: int = 1000,
    tol: float = 1e-4,
    inflation: float | None = None,
) -> GLMFit:
    """Minimise the task's objective plus a penalty, which is fitted unless it is `given`."""
    options, n_terms = _SolverOptions(seed, max_iter, tol, inflation), len(data.feature_stats.mean)
    automatic_prior = cache(automatic_prior)
    with progress(name, unit="pass") as advance:
        if task.objective.is_likelihood:
            prior = given or automatic_prior()
            if task.objective.has_free_parameters:
                data, prior = with_context(data, prior, automatic_prior, seed)
            data = data.bag_means() if task.objective.reads_only_means else data
            problem = _problem(data, task.objective, task, options, advance)
            outcome = _fit_likelihood(problem, task, prior, options)
        else:
            problem = _problem(data, task.objective, task, options, advance)
            outcome = _fit_other_objective(problem, task, automatic_prior, given, options)

    solver, prior, free, converged, logit_scale = outcome
    if not converged:
        _warn_of_no_convergence(name, solver)
    if free:
        free.warn_of_wild_bags()
    return GLMFit(
        Posterior.of(solver, prior, n_terms),
        free.fitted if free else task.likelihood.fixed(),
        free.weights if free and task.objective.has_free_parameters else None,
        not prior.is_left_out[n_terms:].all(),
        solver.n_iter,
        logit_scale,
    )


def refit_glm(posterior: Posterior, data: Data, task: Task, *, seed: int) -> Posterior:
    """Fit some of the bags roughly, under the penalties of a fit to all."""
    options, prior = _SolverOptions(seed, 1000, 1e-3), posterior.prior.fixed()
    problem = _problem(data, task.objective, task, options, lambda: None)
    if task.objective.is_likelihood:
        outcome = _fit_likelihood(problem, task, prior, options)
    else:
        outcome = _fit_other_objective(problem, task, lambda: prior, prior, options)
    if not outcome.converged:
        _warn_of_no_convergence("A fit to some of the bags", outcome.solver)
    return Posterior.of(outcome.solver, prior, len(posterior.mean))


def _warn_of_no_convergence(name: str, solver: Solver) -> None:
    warn(
        f"{name} stopped after {solver.n_iter} steps without converging. With Linear, raise "
        "max_iter or l2, or leave l2 at 'auto'.",
        ConvergenceWarning,
    )


def _problem(
    data: Data,
    objective: Objective,
    task: Task,
    options: _SolverOptions,
    on_pass: Callable[[], None],
) -> Problem:
    is_rough = options.tol >= 1e-4
    return Problem.of(
        data, objective, unit=task.likelihood.unit, is_rough=is_rough, on_pass=on_pass
    )


def _fit_likelihood(
    problem: Problem, task: Task, prior: Prior, options: _SolverOptions
) -> _Outcome:
    """Fit by empirical Bayes, and never end with a higher loss than a constant has."""
    constant = task.likelihood.start(problem.data.bags)
    rough = None if problem.sample is None else _fit_sample(problem, task, prior, options)
    likelihood = rough.free.likelihood if rough and rough.free else task.likelihood
    prior = rough.prior if rough and prior.is_fitted.any() else prior

    follows = task.objective.has_free_parameters
    free = _free_parameters(likelihood, problem.data, follows, constant)
    if follows:
        assert free
        problem = replace(problem, data=free.data).changed(objective=free.for_training)
    solver = options.solver(problem, rough.solver.params if rough else problem.constant(constant))
    if rough and problem.objective.rewards_steepness:
        solver = solver.informed_by(rough.solver)
    loop = EmpiricalBayes(
        solver, prior, free, follows=follows, seed=options.seed, inflation=options.inflation
    )
    converged = loop.fit()

    solver, l2 = loop.solver, loop.prior.l2
    problem = solver.problem
    (highest,) = constant_logits(problem.data.bags, constant).sum(summed_loss, problem.objective, 1)
    if solver.current.loss + penalty(solver.params, l2) > highest + 1e-4 * abs(highest):
        # The variances have moved since the start, and left the descent in a poor local minimum.
        solver = options.solver(problem, problem.constant(constant))
        converged &= solver.minimise(l2)
    return _Outcome(solver, loop.prior, free, converged)


def _fit_sample(problem: Problem, task: Task, prior: Prior, options: _SolverOptions) -> _Outcome:
    """Fit some of the bags, to save the first steps on all of them."""
    part = problem.changed(data=problem.sample)
    if not prior.is_fitted.any():
        prior = prior.fixed(part.data.bags.total_bags / problem.data.bags.total_bags)
    # All the bags may speak for a family that these do not.
    keeping_all = replace(prior, is_optional=np.zeros_like(prior.is_optional))
    outcome = _fit_likelihood(part, task, keeping_all, options._replace(tol=5e-4))
    return outcome._replace(prior=replace(outcome.prior, is_optional=prior.is_optional))


def _free_parameters(
    likelihood: Likelihood, data: Data, follows: bool, constant: Array
) -> FreeParameters | None:
    if not likelihood.has_free_parameters:
        return None
    if data.has_disjoint_bags or likelihood.refits_crossed_reports:
        return FreeParameters(likelihood, data)
    return EffectsByReport(likelihood, data, constant) if follows else None


def _fit_other_objective(
    problem: Problem,
    task: Task,
    automatic_prior: Callable[[], Prior],
    prior: Prior | None,
    options: _SolverOptions,
) -> _Outcome:
    """Take the penalties' ratios, any start and any free parameters from a likelihood's fit."""
    bags, reference = problem.data.bags, None
    start = problem.constant(task.likelihood.start(bags) * task.objective.shift_invariant)
    if prior is None or task.warm_up or task.likelihood.has_free_parameters:
        own = Task.of_likelihood(task.likelihood.for_training(), task.likelihood)
        part = problem.changed(data=problem.sample or problem.data, objective=own.objective)
        reference = _fit_likelihood(part, own, automatic_prior(), options)
        start = reference.solver.params if task.warm_up else start

    first, *sharper = task.smoothed or (task.objective,)
    problem = problem.changed(objective=first)
    if task.one_row_a_bag:
        problem = problem.changed(data=problem.data.picked(options.seed))
    if prior is None:
        assert reference
        # A convex loss counts each row of a bag as a measurement, though the bag is only one.
        is_by_bag = task.warm_up or task.objective.counts_bags_once
        size = 1 if is_by_bag else bags.total_size / bags.total_bags
        prior = reference.prior.fixed(problem.scale * size ** (1 + task.one_row_a_bag))
        if problem.sample is None:  # beside more bags, the penalty is too slight to matter
            prior = _best_prior(problem, task, prior, start, reference.solver.params)

    solver = options.solver(problem, start)
    if problem.sample is not None:
        rough = Solver(problem.changed(data=problem.sample), start, max_iter=1000, tol=5e-4)
        rough.minimise(prior.l2 * problem.sample.bags.total_bags / bags.total_bags)
        solver = options.solver(problem, rough.params).informed_by(rough)
    converged = solver.minimise(prior.l2)
    for objective in sharper:
        solver = solver.changed(problem.changed(objective=objective))
        solver.max_iter += solver.n_iter
        converged = solver.minimise(prior.l2, slack=1e-5)
    logit_scale = None
    if task.warm_up and task.calibrate:
        solver.params, logit_scale = calibrated(solver.params, start, problem)
    converged = converged and (not reference or reference.converged)
    return _Outcome(solver, prior, reference and reference.free, converged, logit_scale)


def _best_prior(
    problem: Problem, task: Task, guess: Prior, start: Array, reference: Array
) -> Prior:
    solver = Solver(problem, start, max_iter=0, tol=1e-3)

    def fit(factor: float) -> Array:
        nonlocal solver
        if task.warm_up:  # an objective with local minima starts afresh
            solver = Solver(problem, start, max_iter=0, tol=1e-3)
        solver.max_iter = solver.n_iter + 50
        solver.minimise(factor * guess.l2, slack=3e-3)
        return solver.params

    return guess.fixed(best_factor(fit, reference, problem, scales=task.calibrate))
