"""Minimising a linear problem: Fisher scoring, corrected as in L-BFGS (Nocedal 1980)."""

from collections import deque
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._glm.information import Information, information_at
from sklearn_llp._glm.problem import Problem

_MEMORY = 12
#: About how many arrays like the coefficients a descent keeps.
SOLVER_COPIES = 40


class Solver:
    """A descent, which carries over from one penalty to the next. `n_iter` counts all its steps."""

    def __init__(self, problem: Problem, params: Array, *, max_iter: int, tol: float) -> None:
        self.problem, self.max_iter, self.n_iter = problem, max_iter, 0
        self.tol, self._is_penalised = tol, True
        # About what the rows would lose if each standardised coefficient were off by `tol`. A
        # large bag tells no more than a few dozen rows.
        bags = problem.data.bags
        rows = min(bags.total_size, 32 * bags.total_bags)
        self._threshold = problem.scale * tol**2 * rows * min(params.size, 100) / 10
        if not problem.objective.counts_bags_once:
            # Any other loss of bags is noisier than that of labels, by their size.
            self._threshold *= max(1.0, rows / bags.total_bags)
        self.params, self.current, self.logits = problem.evaluate_near(params)
        self._information: Information | None = None
        # Steps, and the changes that they made to the unpenalised gradient.
        self._history: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)

    def changed(self, problem: Problem) -> "Solver":
        """Go on from here with another problem on the same features."""
        solver = Solver(problem, self.params, max_iter=self.max_iter, tol=self.tol)
        solver.n_iter = self.n_iter
        return solver

    def informed_by(self, rough: "Solver") -> Self:
        """Learn the curvature along the parameters from a fit to some of the same bags.

        That is the direction which the Fisher information of the expected counts misjudges.
        """
        step = -0.05 * rough.params
        change = rough.problem.evaluate(rough.params + step).gradient - rough.current.gradient
        share = rough.problem.data.bags.total_bags / self.problem.data.bags.total_bags
        self._history.append((step, change / share))
        return self

    def minimise(self, l2: Array, slack: float = 0.0) -> bool:
        """Descend until little is left to gain, and say whether that point was reached.

        `slack` allows a rougher answer: what may be left, as a share of the penalty.
        """
        self._is_penalised = bool(l2.all())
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
                gain *= self._longest_step(direction)
                return gain <= 1e-5 * max(abs(self.current.loss), self.problem.data.bags.total_bags)
            self._history.clear()

    @property
    def information(self) -> Information:
        """The information here, or near enough that the logits have hardly moved since."""
        size = self.problem.logit_size
        if self._information is None or (
            size(self.params - self._information.jacobian.params) > 0.2 + 0.15 * size(self.params)
        ):
            return self.information_here()
        return self._information

    def information_here(self) -> Information:
        """Give the information at these very parameters, and go on with it."""
        earlier = self._information
        if earlier is not None and earlier.jacobian.params is self.params:
            return earlier
        if earlier is not None and earlier.is_complete:
            self._history.clear()
        self._information = information_at(
            self.problem, self.params, self._is_penalised, self.logits
        )
        return self._information

    def _direction(self, gradient: Array, l2: Array) -> Array:
        """Apply the two-loop recursion, with the information as its first guess of the Hessian."""
        information = self.information
        pairs = [(step, change + penalty_gradient(step, l2)) for step, change in self._history]
        triples = [(step, change, np.vdot(step, change)) for step, change in pairs]
        triples = [triple for triple in triples if triple[2] > 0]
        weights, direction = [], -gradient
        for step, change, curvature in reversed(triples):
            weights.append(np.vdot(step, direction) / curvature)
            direction = direction - weights[-1] * change
        direction = information.solve(direction, l2)
        if triples:
            _, change, curvature = triples[-1]
            direction *= curvature / np.vdot(change, information.solve(change, l2))
        for (step, change, curvature), weight in zip(triples, reversed(weights), strict=True):
            direction += (weight - np.vdot(change, direction) / curvature) * step
        return direction

    def _longest_step(self, direction: Array) -> float:
        """Cap a step, since saturated probabilities would leave no gradient to come back by."""
        size = self.problem.logit_size
        return min(1.0, (4 + size(self.params)) / max(size(direction), 1e-30))

    def _search_line(self, direction: Array, gain: float, l2: Array) -> bool:
        """Backtrack until the loss falls enough, and move there. Say whether it did."""
        current, length = (
            self.current.loss + penalty(self.params, l2),
            self._longest_step(direction),
        )
        for _ in range(12):
            params, there, logits = self.problem.evaluate_near(self.params + length * direction)
            fall = current - there.loss - penalty(params, l2)
            expected = 2 * gain * length
            if fall >= 1e-4 * expected:
                self._history.append((params - self.params, there.gradient - self.current.gradient))
                self.params, self.current, self.logits = params, there, logits
                return True
            parabola = expected / (2 * (expected - fall)) if np.isfinite(fall) else 0
            length *= np.clip(parabola, 0.1, 0.5)
        return False


def penalty(params: Array, l2: Array) -> float:
    return float(l2 @ np.sum(params[:-1] ** 2, axis=1) / 2)


def penalty_gradient(params: Array, l2: Array) -> Array:
    gradient = np.zeros_like(params)
    gradient[:-1] = l2[:, None] * params[:-1]
    return gradient
