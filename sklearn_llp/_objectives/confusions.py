"""Annotators' confusion matrices, under a hierarchical prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._objectives import link
from sklearn_llp._objectives.answer_table import with_trusted
from sklearn_llp._objectives.calibration import Noise

#: An annotator's log-odds are a skill times a common matrix, plus a taste for each answer, plus
#: habits of their own. These are the prior's deviations. A skill of zero is random answering.
_COMMON, _SKILL, _TASTE, _HABIT = 1.5, 0.5, 0.7, 0.7
#: The odds of a right answer that are expected before any are seen.
_TYPICAL_ODDS = 4.0
#: The share below which a class's rows are seldom surely its own, and so tell less about habits.
_RARE = 0.1
#: The part of the classes' variance that answers must leave open for `share_penalty` to be whole.
_MUCH_DOUBT = 0.25


@dataclass(frozen=True, eq=False)
class Confusions:
    """The posterior of the matrices. Its parameters are in units of their prior deviations."""

    marks: sparse.csr_array
    width: int
    trusted: Array
    copies: Array
    weights: Array

    @cached_property
    def _answers(self) -> Array:
        """Each annotator's count of each answer, (A, C)."""
        return (self.copies @ self.marks).reshape(-1, self.width)

    def noise(self, start: Array | None) -> Noise:
        answers = (self._answers.sum(axis=1) * self.weights)[:, None, None]
        loads = answers.sum() / self.width**2, answers, answers / self.width / 2
        parts = zip((*loads, answers / self.width**2), self._layout, strict=True)
        flat = [np.broadcast_to(load * size**2, shape).ravel() for load, (size, shape) in parts]
        return Noise(self._loss, self._start() if start is None else start, np.concatenate(flat))

    @property
    def votes(self) -> Array:
        """The answers for each class, plus one. A descent starts from their shares."""
        return 1 + self._answers.sum(axis=0)

    def share_penalty(self, proba: Array) -> tuple[float, Array]:
        """Give a loss on the classes' shares, and its gradient by the log-probabilities.

        A joint maximum favours equal classes, since the habits then have most room to fit chance
        agreements. Integrating them out by Laplace's method charges for that room. The charge is
        flat near a share of zero, and one prior row of each class keeps its share above that.
        """
        by_row = proba * (self.copies / self.copies.sum())
        shares = by_row.sum(axis=1)
        answers, factor = self._habit_terms
        information = answers[:, None] * shares**2 / (shares + _RARE)
        slopes = (2 - shares / (shares + _RARE)) * np.sum(information / (1 + information), axis=0)
        loss = factor * np.log1p(information).sum() - np.log(shares).sum()
        return loss, by_row * ((factor * slopes - 1) / shares)[:, None]

    @cached_property
    def _habit_terms(self) -> tuple[Array, float]:
        """What each one's answers tell of a habit, over its prior, and the charge for that."""
        answers = self._answers.sum(axis=1) * self.weights
        # Where typical annotators would leave no row in doubt, the habits cannot move the shares.
        typical = self.log_matrices(np.zeros_like(self._start()))
        posterior = self.posterior(np.ones((self.width, 1)), typical)[0]
        mean = np.average(posterior, axis=0, weights=self.copies)
        left = np.average(np.sum(posterior * (1 - posterior), axis=1), weights=self.copies)
        doubt = min(1, left / (_MUCH_DOUBT * mean @ (1 - mean) + 1e-12))
        n_habits = self.width - 1
        return answers * _HABIT**2 / (4 * n_habits), doubt * n_habits / 2

    def _start(self) -> Array:
        """Begin with each one's taste, or those who always say one thing would agree on it."""
        logs = np.log(self._answers[:, None] + 5)
        common, skill, _, habit = (np.zeros(shape) for _, shape in self._layout)
        taste = (logs - logs.mean(axis=2, keepdims=True)) / _TASTE
        return np.concatenate([each.ravel() for each in (common, skill, taste, habit)])

    def log_matrices(self, params: Array) -> Array:
        common, skill, taste, habit = self._unpacked(params)
        return log_softmax(skill * common + taste + habit, axis=2)

    def evidence(self, logs: Array) -> Array:
        """Give the log-likelihood of each row's answers for each class, (B, C)."""
        return self.marks @ by_answer(self.weights[:, None, None] * logs)

    def log_joint(self, proba: Array, logs: Array) -> Array:
        """Give the log of the chance of each class and the row's answers together, (B, C)."""
        joint = np.log(proba.T) + self.evidence(logs)
        return np.where(with_trusted(np.ones_like(joint), self.trusted) > 0, joint, -np.inf)

    def posterior(self, proba: Array, logs: Array) -> tuple[Array, Array]:
        """Give each row's posterior, (B, C), and the log of its answers' likelihood."""
        return link.softmax(NumPy, self.log_joint(proba, logs))

    def counts(self, expected: Array) -> Array:
        """Count each one's answers by true class, (A, C, C), given the rows' expected classes."""
        return (self.marks.T @ expected).reshape(-1, self.width, self.width).swapaxes(1, 2)

    def gradient(self, params: Array, excess: Array) -> Array:
        """Give that of the loss, from the answers that are foreseen less those that were given."""
        common, skill, _, _ = self._unpacked(params)
        by_odds = excess * self.weights[:, None, None]
        parts = [
            _COMMON * (skill * by_odds).sum(axis=0),
            _SKILL * (common * by_odds).sum(axis=(1, 2)),
            _TASTE * by_odds.sum(axis=1),
            _HABIT * by_odds,
        ]
        return params + np.concatenate([each.ravel() for each in parts])

    @property
    def _layout(self) -> list[tuple[float, tuple[int, ...]]]:
        count, width = len(self.weights), self.width
        shapes = (width, width), (count, 1, 1), (count, 1, width), (count, width, width)
        return list(zip((_COMMON, _SKILL, _TASTE, _HABIT), shapes, strict=True))

    def _unpacked(self, params: Array) -> tuple[Array, Array, Array, Array]:
        cuts = np.cumsum([np.prod(shape) for _, shape in self._layout])
        parts = zip(np.split(params, cuts[:-1]), self._layout, strict=True)
        common, skill, taste, habit = (size * each.reshape(shape) for each, (size, shape) in parts)
        typical = np.log(_TYPICAL_ODDS * (self.width - 1)) * np.eye(self.width)
        return typical + common, 1 + skill, taste, habit

    def _loss(self, proba: Array, params: Array) -> tuple[float, Array, Array]:
        logs = self.log_matrices(params)
        posterior, log_chances = self.posterior(proba, logs)
        expected = self.copies[:, None] * posterior
        counts = self.counts(expected)
        excess = np.exp(logs) * counts.sum(axis=2, keepdims=True) - counts
        penalty, by_log_proba = self.share_penalty(proba)
        loss = penalty + params @ params / 2 - self.copies @ log_chances
        return loss, by_log_proba - expected.T, self.gradient(params, excess)


def by_answer(matrices: Array) -> Array:
    """Give a row for each annotator and answer, and a column for each true class."""
    return matrices.swapaxes(1, 2).reshape(-1, matrices.shape[1])
