"""The full-batch linear model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array
from sklearn_llp._memory import check_memory
from sklearn_llp._objectives.base import Objective
from sklearn_llp._parameters import check_number
from sklearn_llp._progress import progress
from sklearn_llp._training import products
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._warn import warn
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._linear.evidence import (
    is_underdetermined,
    maximise_evidence,
    strongest_sound_penalty,
)
from sklearn_llp.models._linear.penalty_path import cross_validate_penalty
from sklearn_llp.models._linear.problem import Problem, intercept_of
from sklearn_llp.models._linear.solver import SOLVER_COPIES, Solver
from sklearn_llp.models._mixed import MixedModel


@dataclass(eq=False)
class FittedLinear(Fitted):
    """Logits X @ coef_.T + intercept_."""

    exposes = ("coef_", "intercept_", "l2_", "n_iter_")

    coef_: Array
    intercept_: Array
    l2_: float
    n_iter_: int

    def logits(self, X: Any) -> Array:
        logits = products.times(X, self.coef_.T)
        logits += self.intercept_
        return logits


class Linear(MixedModel):
    """Logits that are linear in the features, fitted on all rows at once.

    It minimises the estimator's loss, summed over rows, plus ``l2 * ||coef_||**2 / 2``. The
    intercept has no penalty. Input may be dense or sparse, float64 or float32. Every feature has
    the same penalty, so put features of very different scales through a scaler first.

    The fitted estimator has ``coef_`` and ``intercept_``, shaped as in ``LogisticRegression``,
    the penalty used, ``l2_``, and the number of steps, ``n_iter_``.

    Parameters
    ----------
    l2 : float or "auto", default="auto"
        The penalty. With plain labels it is ``1 / C`` of ``LogisticRegression``. "auto" maximises
        the evidence if the objective is a likelihood, which costs little, and otherwise
        cross-validates over bags. Neither uses a row's label.
    max_iter : int, default=1000
        The most steps to take. Reaching it gives a ``ConvergenceWarning``.
    tol : float, default=1e-4
        The fit stops when what is left to gain is what labelled rows would lose if each
        standardised coefficient were off by about this much. Bags pin coefficients less firmly,
        so in bags of 32 their error may be twenty times this, a small part of a standard error.

    Examples
    --------
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.models import Linear
    >>> BagLikelihoodClassifier(model=Linear(l2=10.0))
    BagLikelihoodClassifier(model=Linear(l2=10.0))
    """

    _accepts = frozenset({"any_objective", "dask", "overlaps"})
    _is_linear = True

    def __init__(
        self, l2: float | Literal["auto"] = "auto", *, max_iter: int = 1000, tol: float = 1e-4
    ) -> None:
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol

    def _prepare(self, data: Data, *, seed: int) -> Data:
        return data.in_enough_precision()

    def _with_penalty_of(self, fitted: FittedLinear) -> Model:
        return clone(self).set_params(l2=fitted.l2_)

    def _fit_once(self, data: Data, task: Task, *, seed: int, verbose: int) -> tuple[Fitted, Any]:
        return self._solve(data, task, seed=seed, verbose=verbose), None

    def _solve(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedLinear:
        check_number("l2", self.l2, at_least=0, also=("auto",))
        check_number("max_iter", self.max_iter, at_least=1, whole=True)
        check_number("tol", self.tol, above=0)
        if (used := products.used_columns(data.X)) is not None:
            fitted = self._solve(
                data.transformed(lambda X: X[:, used]), task, seed=seed, verbose=verbose
            )
            coef = np.zeros((len(fitted.coef_), data.X.shape[1]))
            coef[:, used] = fitted.coef_
            return replace(fitted, coef_=coef)
        _check_memory(data, n_descents=5 if self.l2 == "auto" else 1)
        with progress("Linear", unit="pass") as advance:
            first, *sharper = task.smoothed or (task.objective,)
            problem = Problem.for_task(
                data, first, task, is_rough=self.tol >= 1e-4, on_pass=advance
            )
            solver, l2 = self._begin_and_choose_penalty(problem, task, seed)
            converged, n_iter = solver.minimise(l2), solver.n_iter
            for objective in sharper:
                solver = self._solver(solver.problem.changed(objective=objective), solver.params)
                converged = solver.minimise(l2, slack=1e-5)
                n_iter += solver.n_iter

        if verbose:
            print(f"[Linear] {n_iter} steps, l2={l2:.4g}")
        if not converged:
            warn(
                f"Linear stopped after {n_iter} steps without converging. Raise max_iter (now "
                f"{self.max_iter}) or l2 (now {l2:.3g}), or scale the features.",
                ConvergenceWarning,
            )
        intercept = intercept_of(solver.params, problem.mean)
        if len(intercept) > 1 and task.objective.shift_invariant:
            intercept -= intercept.mean()
        return FittedLinear(solver.params[:-1].T.copy(), intercept, l2, max(n_iter, 1))

    def _begin_and_choose_penalty(
        self, problem: Problem, task: Task, seed: int
    ) -> tuple[Solver, float]:
        start = partial(self._start, warm_up=task.warm_up)
        search = partial(cross_validate_penalty, seed=seed, max_iter=self.max_iter)
        l2 = None if self.l2 == "auto" else float(self.l2)
        if l2 is None and task.penalty != "evidence":
            if problem.sample is None:
                l2 = search(
                    problem, task, start, self._guess(problem, task, strongest_sound_penalty)
                )
            else:  # beside so many bags, the penalty is too slight for a search to improve on
                l2 = self._guess(problem.changed(data=problem.sample), task, maximise_evidence)
        if task.one_row_a_bag:
            problem = problem.changed(data=problem.data.picked(seed))
        solver = self._begin(problem, start, l2)
        if l2 is None:
            l2 = maximise_evidence(solver)
            if is_underdetermined(problem):
                l2 = search(problem, task, start, l2, is_trusted=True)
        return solver, l2

    def _guess(self, problem: Problem, task: Task, choose: Callable[[Solver], float]) -> float:
        """Guess an objective's penalty from that of the likelihood."""
        likelihood, bags = (
            problem.changed(objective=task.likelihood.for_training()),
            problem.data.bags,
        )
        guess = problem.scale * choose(self._solver(likelihood, likelihood.start()))
        if task.penalty == "restarts":
            return guess
        # A convex loss counts each row of a bag as a measurement, though the bag is only one.
        return guess * (bags.total_size / bags.total_bags) ** (1 + task.one_row_a_bag)

    def _solver(self, problem: Problem, params: Array) -> Solver:
        return Solver(problem, params, max_iter=self.max_iter, tol=self.tol)

    def _start(self, problem: Problem, warm_up: Objective | None) -> Array:
        if warm_up is None:
            return problem.start()
        solver = self._begin(problem.changed(objective=warm_up), Problem.start, None)
        maximise_evidence(solver)
        return solver.params

    def _begin(
        self, problem: Problem, start: Callable[[Problem], Array], l2: float | None
    ) -> Solver:
        """Begin on the problem's sample, if it has one, to save the first steps on all the bags."""
        if problem.sample is None:
            return self._solver(problem, start(problem))
        part = problem.changed(data=problem.sample)
        rough = Solver(part, start(part), max_iter=self.max_iter, tol=5e-4)
        share = part.data.bags.total_bags / problem.data.bags.total_bags
        rough.minimise(share * (strongest_sound_penalty(rough) if l2 is None else l2))
        return self._solver(problem, rough.params).informed_by(rough)


def _check_memory(data: Data, n_descents: int) -> None:
    if data.X is None:  # blocks are checked as they are read
        return
    bags, (n_rows, n_features) = data.bags, data.X.shape
    copies = n_descents * SOLVER_COPIES
    check_memory(
        bags.n_outputs * (copies * n_features + 6 * n_rows + 20 * bags.n_outputs),
        f"Fitting {n_rows:,} rows with {n_features:,} features and {bags.n_classes:,} classes",
        "Use fewer features (a smaller hash) or classes, or model=OnlineLinear() with partial_fit.",
    )
