"""Choosing the penalty of any objective by the likelihood of held-out bags."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._training.holdout import hold_out
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import validation_loss
from sklearn_llp.models._linear.problem import Problem, logits_at
from sklearn_llp.models._linear.solver import Solver


def cross_validate_penalty(
    problem: Problem,
    task: Task,
    start: Callable[[Problem], Array],
    guess: float,
    *,
    is_trusted: bool = False,
    seed: int,
    max_iter: int,
) -> float:
    """Lower the penalty until the held-out bags get clearly less likely, and give the best.

    If the guess `is_trusted`, each factor of e away from it must gain one in log-likelihood.
    """
    if not problem.data.has_disjoint_bags:
        return guess
    data = problem.data.itemised()
    training = data.picked(seed) if task.one_row_a_bag else data
    folds = [
        (problem.changed(data=training.reweighted(fold.training)), data.reweighted(fold.held_out))
        for fold in hold_out(data.bags, data.content_order(seed), 1 / 5)
    ]
    if data.bags.total_bags < 5 or not folds:
        return guess

    # An objective with local minima may get worse and then better, so all of a coarser path is run.
    restarts = task.penalty == "restarts"
    ratio, lowest = (10, guess / 300) if restarts else (10**0.5, guess / 3000)
    starts = [(each, start(each)) for each, _ in folds]
    l2 = guess * (ratio if is_trusted else 100)
    penalties: list[float] = []
    losses: list[float] = []
    while l2 > lowest and (restarts or l2 > guess / 2 or not _has_turned(losses)):
        if restarts or not losses:
            fits = [Solver(*each, max_iter=0, tol=5e-4) for each in starts]
        logits = [
            held_out.transformed(_refit(each, l2, max_iter)).compacted()
            for each, (_, held_out) in zip(fits, folds, strict=True)
        ]
        penalties.append(l2)
        losses.append(validation_loss(task, logits).loss + is_trusted * abs(np.log(l2 / guess)))
        l2 /= ratio
    best = int(np.argmin(losses))
    if not 0 < best < len(losses) - 1:
        return penalties[best]
    above, at, below = losses[best - 1 : best + 2]
    return penalties[best] * ratio ** ((below - above) / (2 * (above - 2 * at + below)))


def _refit(solver: Solver, l2: float, max_iter: int) -> Callable[[Array], Array]:
    """Go on roughly to another penalty, and give the function from rows to logits."""
    solver.max_iter = solver.n_iter + min(max_iter, 50)
    solver.minimise(l2, slack=1e-3)
    return partial(logits_at, params=solver.params, mean=solver.problem.mean)


def _has_turned(losses: list[float]) -> bool:
    """Say whether the last two losses are worse than the best by more than chance."""
    return len(losses) > 2 and min(losses[-2:]) > min(losses) + 2
