"""Choosing the penalty of a likelihood by its evidence, during the descent."""

import numpy as np

from sklearn_llp.models._linear.problem import Problem
from sklearn_llp.models._linear.solver import Solver

_CLOSE = 0.05  # in log l2, where the evidence is flat
_JUMPS = np.log([1 / 5, 30])


def weak_penalty(problem: Problem) -> float:
    """Give a penalty that lets typical features move the logits by about three."""
    varying = problem.variance[problem.varying]
    if not len(varying):
        return 1.0
    return float(len(varying) * (problem.small_signal or np.median(varying)) / 10)


def maximise_evidence(solver: Solver) -> float:
    """Find the l2 that MacKay's update leaves alone, by the secant method on its logarithm.

    The update has false fixed points below the true one, where a fit shrinks the counts' variance
    by growing sure of wrong labels. So the search starts high, at logits of unit variance. It is
    not so high that a few features on large scales could shut out all the others.
    """
    weak, floor = weak_penalty(solver.problem), _least_penalty(solver.problem)
    highest = weak if solver.problem.small_signal else 300 * weak
    start = max(np.clip(solver.problem.variance.sum(), weak, highest), 2 * floor)
    position, gap = np.log(start), 2.0
    previous: tuple[float, float] | None = None
    for _ in range(30):
        if not solver.minimise(np.exp(position), slack=np.clip(0.005 * gap**2, 2e-4, 0.02)):
            break
        gap = np.log(max(_updated(solver, np.exp(position)), floor)) - position
        if abs(gap) < _CLOSE:
            break
        slope = -1.0 if previous is None else (gap - previous[1]) / (position - previous[0])
        previous = position, gap
        position += np.clip(gap / np.clip(-slope, 0.4, 3), *_JUMPS)
        position = np.log(max(np.exp(position), floor))
    return float(np.exp(position))


def _least_penalty(problem: Problem) -> float:
    """Give a floor for a long tail of rare features in large bags, and otherwise zero.

    There, a weak penalty lets a few rows' own features make them certain, and so explain the
    counts exactly. The curvature vanishes at those rows, so the update takes this for a good fit.
    """
    bags, small_features = problem.data.bags, np.minimum(problem.variance, 0.1).sum()
    if small_features < 5 * weak_penalty(problem):
        return 0.0
    return float(small_features / 2 * min(1, (bags.total_size / bags.total_bags - 1) / 200))


def _updated(solver: Solver, l2: float) -> float:
    """Give γ/‖w‖², where γ is the number of coefficients that the data determine.

    One imaginary coefficient, of the size that would give logits of unit variance, keeps this
    finite when there is no signal.
    """
    problem = solver.problem
    determined = solver.curvature.effective_parameters(l2)
    imaginary = 1 / max(problem.variance.sum(), weak_penalty(problem))
    dispersion = _dispersion(solver, determined)
    return dispersion * (determined + 1) / (np.sum(solver.params[:-1] ** 2) + imaginary)


def _dispersion(solver: Solver, determined: float) -> float:
    """Say how many times more the counts vary than they should, beyond what chance explains.

    Natural bags differ in ways that the features miss, so the likelihood overstates what their
    counts tell, and the penalty must grow by as much.
    """
    bags = solver.problem.data.bags
    counts = bags.total_bags * (bags.n_classes - 1)
    freedom = counts - determined - (bags.n_classes - 1)
    if bags.are_labels or freedom < 1:
        return 1.0
    ratio = solver.current.scatter / solver.curvature.mass.sum() * counts / freedom
    return max(1.0, ratio / (1 + 2 * np.sqrt(2 / freedom)))
