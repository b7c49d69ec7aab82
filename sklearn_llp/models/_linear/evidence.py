"""Choosing the penalty of a likelihood by its evidence, during the descent."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp.models._linear.problem import Problem, logits_at
from sklearn_llp.models._linear.solver import Solver

_CLOSE = 0.05  # in log l2, where the evidence is flat
_LONGEST_JUMP = np.log(30)


def weak_penalty(problem: Problem) -> float:
    """Give a penalty that lets typical features move the logits by about three."""
    varying = problem.variance[problem.variance > 1e-12 * problem.mean**2]
    return float(len(varying) * np.median(varying) / 10) if len(varying) else 1.0


def maximise_evidence(solver: Solver) -> float:
    """Find the l2 that MacKay's update leaves alone, by the secant method on its logarithm.

    The search starts low. From above, features on large scales can hold it at a penalty that
    shuts out all the others.
    """
    position, gap = np.log(weak_penalty(solver.problem)), 2.0
    previous: tuple[float, float] | None = None
    for _ in range(30):
        if not solver.minimise(np.exp(position), slack=np.clip(0.005 * gap**2, 2e-4, 0.02)):
            break
        gap = np.log(_updated(solver, np.exp(position))) - position
        if abs(gap) < _CLOSE:
            break
        slope = -1.0 if previous is None else (gap - previous[1]) / (position - previous[0])
        previous = position, gap
        position += np.clip(gap / np.clip(-slope, 0.3, 3), -_LONGEST_JUMP, _LONGEST_JUMP)
    return float(np.exp(position))


def _updated(solver: Solver, l2: float) -> float:
    """Give γ/‖w‖², where γ is the number of coefficients that the data determine.

    One imaginary coefficient, of the size that would give logits of unit variance, keeps this
    finite when there is no signal.
    """
    problem = solver.problem
    determined = solver.curvature.effective_parameters(l2)
    imaginary = 1 / max(problem.variance.sum(), weak_penalty(problem))
    dispersion = _dispersion(problem, solver.params, determined)
    return dispersion * (determined + 1) / (np.sum(solver.params[:-1] ** 2) + imaginary)


def _dispersion(problem: Problem, params: Array, determined: float) -> float:
    """Say how many times more the counts vary than they should, beyond what chance explains.

    Natural bags differ in ways that the features miss, so the likelihood overstates what their
    counts tell, and the penalty must grow by as much.
    """
    bags = problem.rows.bags
    counts = bags.total_bags * (bags.n_classes - 1)
    freedom = counts - determined - (bags.n_classes - 1)
    if bags.are_labels or freedom < 1:
        return 1.0
    observed, expected = problem.rows.sum(_count_errors, problem.objective, params, problem.mean)
    ratio = observed / max(expected, 1e-30) * counts / freedom
    return max(1.0, ratio / (1 + 2 * np.sqrt(2 / freedom)))


def _count_errors(
    X: Array, bags: Bags, objective: Objective, params: Array, mean: Array
) -> tuple[Array, Array]:
    """Give the squared scores of the bags' intercepts, and their expectation."""
    logits = logits_at(X, params, mean)
    scores = bags.total(objective.by_bag(logits, bags)[1])
    slopes, variances = objective.count_sensitivity(logits, bags)
    information = bags.total(slopes) ** 2 / np.maximum(variances, 1e-12)
    return bags.by_weight(scores**2).sum(), bags.by_weight(information).sum()
