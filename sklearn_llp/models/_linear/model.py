"""The full-batch linear model."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array
from sklearn_llp._memory import check_memory
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._parameters import check_number
from sklearn_llp._training import products
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._warn import warn
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._linear.evidence import maximise_evidence, weak_penalty
from sklearn_llp.models._linear.penalty_path import cross_validate_penalty
from sklearn_llp.models._linear.problem import Problem, intercept_of
from sklearn_llp.models._linear.solver import SOLVER_COPIES, Solver


@dataclass(eq=False)
class FittedLinear(Fitted):
    """Logits X @ coef_.T + intercept_."""

    exposes = ("coef_", "intercept_", "l2_", "n_iter_")

    coef_: Array
    intercept_: Array
    l2_: float
    n_iter_: int
    n_determined: float | None = None
    logit_variance: float | None = None

    def logits(self, X: Any) -> Array:
        logits = products.times(X, self.coef_.T)
        logits += self.intercept_
        return logits


class Linear(Model):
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

    _accepts = frozenset({"any_objective", "dask"})
    _is_linear = True

    def __init__(
        self, l2: float | Literal["auto"] = "auto", *, max_iter: int = 1000, tol: float = 1e-4
    ) -> None:
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedLinear:
        check_number("l2", self.l2, at_least=0, also=("auto",))
        check_number("max_iter", self.max_iter, at_least=1, whole=True)
        check_number("tol", self.tol, above=0)
        _check_memory(data, n_descents=5 if self.l2 == "auto" and task.penalty != "evidence" else 1)
        first, *sharper = task.smoothed or (task.objective,)
        problem, l2 = Problem.of(data, first, task.judge), self.l2
        start = partial(self._start, warm_up=task.warm_up)
        if l2 == "auto" and task.penalty != "evidence":
            l2 = cross_validate_penalty(problem, task, start, seed=seed, max_iter=self.max_iter)
        if task.one_row_a_bag:
            problem = problem.changed(data=data.picked(seed))

        solver = self._begin(problem, start(problem))
        l2 = maximise_evidence(solver) if l2 == "auto" else float(l2)
        converged, n_iter = solver.minimise(l2), solver.n_iter
        for objective in sharper:
            solver = self._solver(problem.changed(objective=objective), solver.params)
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
        fitted = FittedLinear(solver.params[:-1].T.copy(), intercept, l2, max(n_iter, 1))
        if isinstance(task.objective, Likelihood):
            fitted.n_determined, fitted.logit_variance = solver.curvature.uncertainty(l2)
        return fitted

    def _solver(self, problem: Problem, params: Array) -> Solver:
        return Solver(problem, params, max_iter=self.max_iter, tol=self.tol)

    def _start(self, problem: Problem, warm_up: Objective | None) -> Array:
        if warm_up is None:
            return problem.start()
        problem = problem.changed(objective=warm_up)
        solver = self._begin(problem, problem.start())
        maximise_evidence(solver)
        return solver.params

    def _begin(self, problem: Problem, params: Array) -> Solver:
        """Begin on an eighth of the bags, if that is plenty, to save the first steps on all."""
        bags = problem.data.bags
        measurements = min(bags.n_bags, bags.total_size * bags.prior.min())
        plenty = isinstance(problem.objective, Likelihood) and measurements > 160 * params.size
        sample = problem.data.thinned(8) if plenty and bags.weights is None else None
        if sample is None:
            return self._solver(problem, params)
        rough = Solver(problem.changed(data=sample), params, max_iter=self.max_iter, tol=5e-4)
        rough.minimise(weak_penalty(problem))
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
