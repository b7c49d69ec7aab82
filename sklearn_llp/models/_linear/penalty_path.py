"""Choosing the penalty of any objective by the likelihood of held-out bags."""

from collections.abc import Callable

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import fold_weights
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.calibration import best_scale
from sklearn_llp._training.data import Rows
from sklearn_llp.models._linear.evidence import weak_penalty
from sklearn_llp.models._linear.problem import Problem, logits_at
from sklearn_llp.models._linear.solver import Solver

_N_FOLDS = 5
_ENOUGH_HELD_OUT = 1500  # bags; more would not change the choice


def cross_validate_penalty(
    problem: Problem, start: Callable[[Problem], Array], *, seed: int, max_iter: int
) -> float:
    """Lower the penalty until the held-out bags get clearly less likely, and give the best."""
    weak = problem.scale * weak_penalty(problem)
    folds = [_Fold(problem, *fold, start, max_iter) for fold in _split(problem, seed)]
    if not folds:
        return 10 * weak * problem.rows.bags.total_size / problem.rows.bags.total_bags

    bags, spread = problem.rows.bags, max(problem.scale * problem.variance.sum(), weak)
    # An objective with local minima may get worse and then better, so all of a coarser path is run.
    rugged = problem.objective.starter is not None
    l2, lowest, ratio = (
        (100 * spread, weak / 3, 10)
        if rugged
        else (bags.total_size * spread / 4, weak / 300, 10**0.5)
    )
    # Above this, typical features are still shut out, so a turn says nothing about them.
    felt = bags.total_size * weak if problem.small_signal else np.inf
    penalties: list[float] = []
    losses: list[float] = []
    while l2 > lowest and (rugged or l2 > felt or not _has_turned(losses)):
        for fold in folds:
            fold.fit(l2)
        penalties.append(l2)
        losses.append(_held_out_loss(folds, problem))
        l2 /= ratio
    best = int(np.argmin(losses))
    if not 0 < best < len(losses) - 1:
        return penalties[best]
    above, at, below = losses[best - 1 : best + 2]
    return penalties[best] * ratio ** ((below - above) / (2 * (above - 2 * at + below)))


class _Fold:
    """A descent on some of the bags, judged on the rest."""

    def __init__(
        self,
        problem: Problem,
        training: Rows,
        held_out: Rows,
        start: Callable[[Problem], Array],
        max_iter: int,
    ) -> None:
        self._problem, self._held_out = problem.changed(rows=training), held_out
        self._start, self._max_iter = start(self._problem), max_iter
        self._solver: Solver | None = None

    def fit(self, l2: float) -> None:
        # An objective that needs a starter would keep what a strong penalty made it believe.
        if self._solver is None or self._problem.objective.starter is not None:
            self._solver = Solver(self._problem, self._start, max_iter=0, tol=5e-4)
        self._solver.max_iter = self._solver.n_iter + min(self._max_iter, 50)
        self._solver.minimise(l2, slack=1e-3)
        self.params = self._solver.params

    def loss(self, scale: float) -> float:
        """Give the held-out negative log-likelihood, with the logits scaled."""
        problem, params = self._problem, scale * self.params
        likelihood = problem.objective.likelihood
        loss, slope, bend = self._held_out.sum(_judge, likelihood, params, problem.mean)
        if problem.rows.bags.are_labels or problem.objective.starter is not None:
            return float(loss)
        # Some losses miss the overall rate a little, which large bags punish more than they
        # reward any slope. So one Newton step on the intercepts is allowed.
        params[-1] -= np.clip(slope / (bend + 1e-12), -1, 1)
        return float(min(loss, self._held_out.sum(_judge, likelihood, params, problem.mean)[0]))


def _split(problem: Problem, seed: int) -> list[tuple[Rows, Rows]]:
    """Give training and held-out rows for as many folds as are useful."""
    rows = problem.rows.itemised()
    training = rows.picked(seed) if problem.objective.picks_one else rows
    weights = fold_weights(rows.bag_hashes(seed), rows.bags, _N_FOLDS)
    n_needed = np.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / rows.bags.total_bags)
    if not weights.any(axis=1).all():
        return []
    total = weights.sum(axis=0)
    return [
        (training.reweighted(total - held_out), rows.reweighted(held_out))
        for held_out in weights[: int(min(n_needed, _N_FOLDS))]
    ]


def _held_out_loss(folds: list[_Fold], problem: Problem) -> float:
    def loss_at(scale: float) -> float:
        return sum(fold.loss(scale) for fold in folds)

    if problem.objective.gives_probabilities(problem.rows.bags):
        return loss_at(1.0)
    return best_scale(loss_at)[1]


def _has_turned(losses: list[float]) -> bool:
    """Say whether the last two losses are worse than the best by more than a plateau's wobble."""
    return len(losses) > 2 and min(losses[-2:]) > min(losses) + 2


def _judge(
    X: Array, bags: Bags, likelihood: Objective, params: Array, mean: Array
) -> tuple[Array, Array, Array]:
    """Give the loss of the bags that have weight, and its two derivatives by the intercepts."""
    counted = bags.bag_copies > 0
    if not counted.any():
        return 0.0, np.zeros(bags.n_outputs), np.zeros(bags.n_outputs)
    rows, bags = bags.select(counted)
    logits = logits_at(X[rows], params, mean)
    loss, gradient = likelihood(logits, bags)
    return loss, gradient.sum(axis=0), bags.by_row_weight(likelihood.curvature(logits, bags)).sum(0)
