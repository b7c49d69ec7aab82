"""Choosing the penalty of a likelihood by its evidence, during the descent."""

import numpy as np

from sklearn_llp.models._linear.problem import Problem
from sklearn_llp.models._linear.solver import Solver, penalty, penalty_gradient

_CLOSE = 0.05  # in log l2, where the evidence is flat
_JUMPS = np.log([1 / 5, 30])
#: A gain in log-likelihood that is more than chance.
_CLEAR = 2.0
#: The scale of that prior on the logits' variance.
_LOGIT_VARIANCE = 4.0


def strongest_sound_penalty(solver: Solver) -> float:
    """Give the strongest penalty, in powers of ten, that shuts out nothing that clearly helps.

    The evidence has a peak for each scale that the features come in, and an outlier makes a scale
    of its own, so a local search may stop at one that ignores the rest. This goes through all
    scales at once, by Akaike's criterion for the loss's quadratic approximation.
    """
    curvature, params, slope = solver.curvature, solver.params, solver.current.gradient
    if not solver.problem.varying.any():
        return 1.0

    def fall(l2: float) -> float:
        gradient = slope + penalty_gradient(params, l2)
        step = curvature.step(gradient, l2)
        return (
            float(np.vdot(step, slope - gradient / 2) + penalty(step, l2))
            / solver.problem.overcounting
        )

    unit = solver.problem.overcounting * solver.problem.unit_penalty
    penalties, gains = unit / 10.0 ** np.arange(40), []
    most = fall(0.0)
    for l2 in penalties:
        cost = curvature.roughly_determined(l2)
        gains.append(fall(l2) - cost)
        if most - cost < max(gains) + _CLEAR:
            break
    return float(penalties[np.argmax(np.array(gains) > max(gains) - _CLEAR)])


def maximise_evidence(solver: Solver) -> float:
    """Find the l2 that MacKay's update leaves alone, by the secant method on its logarithm."""
    start = strongest_sound_penalty(solver)
    highest = (
        np.inf
        if start > solver.problem.overcounting * solver.problem.unit_penalty / 2
        else 5 * start
    )
    position, gap = np.log(start), 2.0
    previous: tuple[float, float] | None = None
    for _ in range(30):
        if not solver.minimise(np.exp(position), slack=np.clip(0.005 * gap**2, 2e-4, 0.02)):
            break
        gap = np.log(min(_updated(solver, np.exp(position)), highest)) - position
        if abs(gap) < _CLOSE:
            break
        slope = -1.0 if previous is None else (gap - previous[1]) / (position - previous[0])
        previous = position, gap
        position += np.clip(gap / np.clip(-slope, 0.4, 3), *_JUMPS)
    return float(np.exp(position))


def is_underdetermined(problem: Problem) -> bool:
    """Say whether features outnumber bags, so that the evidence may be far off.

    It then rests on the prior's shape, which takes all directions to be alike. Text's are not.
    """
    return bool(np.count_nonzero(problem.varying) > problem.data.bags.total_bags)


def _updated(solver: Solver, l2: float) -> float:
    """Give γ/‖w‖², where γ is the number of coefficients that the data determine.

    One imaginary coefficient, of the size that would give logits of unit variance, keeps this
    finite when there is no signal. A count says little of how steep the logits are, since a steeper
    fit explains its variance too. So bags, unlike labels, also get a prior against steep ones.
    """
    determined = solver.curvature.effective_parameters(l2)
    problem, bags = solver.problem, solver.problem.data.bags
    # It counts twice where a fitted effect can make up for the steepness.
    pooled = max(0.0, 1 - bags.total_bags / bags.total_size) * (1 + problem.has_fitted_noise)
    steepness = pooled and pooled * problem.logit_variance(solver.params) / _LOGIT_VARIANCE
    size = np.sum(solver.params[:-1] ** 2) + 1 / solver.problem.unit_penalty
    return solver.problem.evidence_factor(determined) * (determined + 1 + steepness) / size
