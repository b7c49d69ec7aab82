"""Minimising a linear problem: Newton steps on its curvature, corrected as in L-BFGS."""

from collections import deque
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp.models._linear.curvature import Curvature, Penalty, curvature_at
from sklearn_llp.models._linear.problem import Problem

_MEMORY = 12
#: About how many arrays like the coefficients a descent keeps.
SOLVER_COPIES = 40


class Solver:
    """A descent, which carries over from one penalty to the next. `n_iter` counts all its steps."""

    def __init__(self, problem: Problem, params: Array, *, max_iter: int, tol: float) -> None:
        self.problem, self.params, self.max_iter, self.n_iter = problem, params, max_iter, 0
        # About what the rows would lose if each standardised coefficient were off by `tol`. A
        # large bag tells no more than a few dozen rows.
        bags = problem.data.bags
        rows = min(bags.total_size, 32 * bags.total_bags)
        self._threshold = problem.scale * tol**2 * rows * min(params.size, 100) / 10
        if not isinstance(problem.objective, Likelihood):
            # Any other loss of bags is noisier than that of labels, by their size.
            self._threshold *= max(1.0, rows / bags.total_bags)
        self.current = problem.evaluate(params)
        self._curvature: Curvature | None = None
        # Steps, and the changes that they made to the unpenalised gradient.
        self._history: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)

    def informed_by(self, rough: "Solver") -> Self:
        """Learn the curvature along the parameters from a fit to some of the same bags.

        That is the direction which the Fisher information of the expected counts misjudges.
        """
        step = -0.05 * rough.params
        change = rough.problem.evaluate(rough.params + step).gradient - rough.current.gradient
        share = rough.problem.data.bags.total_bags / self.problem.data.bags.total_bags
        self._history.append((step, change / share))
        return self

    def minimise(self, l2: Penalty, slack: float = 0.0) -> bool:
        """Descend until little is left to gain, and say whether that point was reached.

        `slack` allows a rougher answer: what may be left, as a share of the penalty.
        """
        while True:
            gradient = self.current.gradient + penalty_gradient(self.params, l2)
            direction = self._direction(gradient, l2)
            gain = -np.vdot(gradient, direction) / 2
            if gain <= max(self._threshold, slack * penalty(self.params, l2)):
                return True
            if self.n_iter >= self.max_iter:
                return False
            self.n_iter += 1
            if self._search_line(direction, gain, l2):
                continue
            if not self._history:
                # Not even a plain step helps. That is fine if rounding hides what is left.
                gain *= self._reach(direction)
                return gain <= 1e-5 * max(abs(self.current.loss), self.problem.data.bags.total_bags)
            self._history.clear()

    @property
    def curvature(self) -> Curvature:
        """The curvature here, or near enough that the logits have hardly moved since."""
        size = self.problem.logit_size
        if self._curvature is None or (
            size(self.params - self._curvature.params) > 0.2 + 0.15 * size(self.params)
        ):
            if self._curvature is not None and self._curvature.is_complete:
                self._history.clear()
            self._curvature = curvature_at(self.problem, self.params)
        return self._curvature

    def _direction(self, gradient: Array, l2: Penalty) -> Array:
        """Apply the two-loop recursion, with the curvature as its first guess."""
        curvature = self.curvature
        pairs = [(step, change + penalty_gradient(step, l2)) for step, change in self._history]
        triples = [(step, change, np.vdot(step, change)) for step, change in pairs]
        triples = [triple for triple in triples if triple[2] > 0]
        weights, direction = [], -gradient
        for step, change, bend in reversed(triples):
            weights.append(np.vdot(step, direction) / bend)
            direction = direction - weights[-1] * change
        direction = curvature.solve(direction, l2)
        if triples:
            _, change, bend = triples[-1]
            direction *= bend / np.vdot(change, curvature.solve(change, l2))
        for (step, change, bend), weight in zip(triples, reversed(weights), strict=True):
            direction += (weight - np.vdot(change, direction) / bend) * step
        return direction

    def _reach(self, direction: Array) -> float:
        """Cap a step, since saturated probabilities would leave no gradient to come back by."""
        size = self.problem.logit_size
        return min(1.0, (4 + size(self.params)) / max(size(direction), 1e-30))

    def _search_line(self, direction: Array, gain: float, l2: Penalty) -> bool:
        """Backtrack until the loss falls enough, and move there. Say whether it did."""
        current, length = self.current.loss + penalty(self.params, l2), self._reach(direction)
        for _ in range(12):
            params = self.params + length * direction
            there = self.problem.evaluate(params)
            fall = current - there.loss - penalty(params, l2)
            expected = 2 * gain * length
            if fall >= 1e-4 * expected:
                self._history.append((params - self.params, there.gradient - self.current.gradient))
                self.params, self.current = params, there
                return True
            parabola = expected / (2 * (expected - fall)) if np.isfinite(fall) else 0
            length *= np.clip(parabola, 0.1, 0.5)
        return False


def penalty(params: Array, l2: Penalty) -> float:
    return float(np.sum(l2 * params[:-1].T ** 2) / 2)


def penalty_gradient(params: Array, l2: Penalty) -> Array:
    gradient = np.zeros_like(params)
    gradient[:-1] = (l2 * params[:-1].T).T
    return gradient
