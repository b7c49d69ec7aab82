"""Errors that annotators share because a row is hard for all of them.

Each row has a normal random effect, which adds to every annotator's log-odds of the right answer
(Qu, Tan and Kutner 1996). It shows as too many split votes beside too many unanimous ones. That
model ranks the classes no better than independent answers do, so it only says how sure to be: its
posterior sets the correlation in Kish's design effect, by which a row's log-odds are divided.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._objectives import link
from sklearn_llp._objectives.calibration import Noise, fit_with_scores
from sklearn_llp._objectives.confusions import Confusions
from sklearn_llp._objectives.redundancy import speakers
from sklearn_llp._objectives.residuals import MIN_GAIN

_NODES, _NODE_WEIGHTS = hermegauss(9)
#: With fewer answers, a hard row cannot be told from careless annotators.
_FEWEST_ANSWERS = 3
#: The most rows that are used, and the effect's largest deviation, which the nodes still resolve.
_MOST_ROWS, _LARGEST = 3000, 4.0


def design_effects(n_answers: Array, correlation: float) -> Array:
    """Give the number of each row's answers that tell as much as one independent answer, (n, 1)."""
    return 1 + np.maximum(n_answers - 1, 0)[:, None] * correlation


def fit_correlation(confusions: Confusions, params: Array, scores: Sequence[Array]) -> float:
    """Give the correlation of a row's answers, or zero unless the rows clearly differ.

    `params` are those of a fit that takes the answers for independent.
    """
    n_answers = np.diff(confusions.marks.indptr)
    rows = np.flatnonzero((n_answers >= _FEWEST_ANSWERS) & (confusions.copies > 0))
    if not len(rows):
        return 0.0
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    own = {name: getattr(confusions, name)[rows] for name in ("marks", "trusted", "copies")}
    plain = replace(confusions, **own)
    hard = WithDifficulty(plain)
    arguments = [each[rows] for each in scores], plain.copies, plain.votes
    without = fit_with_scores(plain.noise(params), *arguments)
    found = fit_with_scores(hard.noise(without.params), *arguments)
    if found.loss < without.loss - MIN_GAIN:
        # A descent stops early on a flat ridge, so the second may gain only by going further.
        again = fit_with_scores(plain.noise(found.params[:-1]), *arguments)
        without = min(without, again, key=lambda fit: fit.loss)
    if found.loss > without.loss - MIN_GAIN:
        return 0.0

    expected = plain.copies[:, None] * hard.posterior(found.proba, found.params)[0].sum(axis=2)
    evidence = plain.evidence(plain.log_matrices(without.params))
    log_odds = evidence + np.log(without.proba @ plain.copies)

    def loss(correlation: float) -> float:
        tempered = log_odds / design_effects(n_answers[rows], correlation)
        return -float(np.vdot(expected, log_softmax(tempered, axis=1)))

    return float(minimize_scalar(loss, bounds=(0, 1), method="bounded").x)


@dataclass(frozen=True, eq=False)
class WithDifficulty:
    """The posterior of the matrices and, as the last parameter, of the effect's deviation."""

    plain: Confusions

    def noise(self, start: Array) -> Noise:
        loads = np.append(self.plain.noise(start).loads, self.plain.copies.sum() / 5)
        return Noise(self._loss, np.append(start, 1.0), loads)

    def posterior(self, proba: Array, params: Array) -> tuple[Array, Array]:
        """Give each row's posterior by class and node, (n, C, Q), and its log-likelihood."""
        plain, logs = self.plain, self.plain.log_matrices(params[:-1])
        shifts, totals = self._shifted(logs, params[-1])
        weighted = np.log(totals).reshape(len(logs), -1) * plain.weights[:, None]
        joint = plain.log_joint(proba, logs)[:, :, None] + self._votes()[:, :, None] * shifts
        joint += np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum())
        flat = joint.reshape(len(joint), -1) - speakers(plain.marks, plain.width) @ weighted
        posterior, log_chances = link.softmax(NumPy, flat)
        return posterior.reshape(joint.shape), log_chances

    def _votes(self) -> Array:
        return self.plain.marks @ np.kron(self.plain.weights[:, None], np.eye(self.plain.width))

    @staticmethod
    def _shifted(logs: Array, deviation: float) -> tuple[Array, Array]:
        """Give the effect at each node, and the matrices' row sums under it, (A, C, Q)."""
        shifts = np.clip(deviation, -_LARGEST, _LARGEST) * _NODES
        return shifts, 1 + np.exp(np.einsum("acc->ac", logs))[:, :, None] * np.expm1(shifts)

    def _loss(self, proba: Array, params: Array) -> tuple[float, Array, Array]:
        plain, own = self.plain, params[:-1]
        logs = plain.log_matrices(own)
        (shifts, totals), matrices = self._shifted(logs, params[-1]), np.exp(logs)
        posterior, log_chances = self.posterior(proba, params)
        by_node = plain.copies[:, None, None] * posterior
        asked = speakers(plain.marks, plain.width).T @ by_node.reshape(len(by_node), -1)
        shares = asked.reshape(totals.shape) / totals
        # The answers that the model expects, and those of them that are right, by node.
        foreseen = matrices * shares.sum(axis=2, keepdims=True)
        right = np.einsum("acc,acq->acq", matrices, shares) * np.exp(shifts)
        np.einsum("acc->ac", foreseen)[:] = right.sum(axis=2)
        by_shift = plain.weights @ right.sum(axis=1) - np.tensordot(self._votes(), by_node, 2)
        by_deviation = by_shift @ _NODES * (abs(params[-1]) < _LARGEST)
        expected = by_node.sum(axis=2)
        gradient = plain.gradient(own, foreseen - plain.counts(expected))
        penalty, by_log_proba = plain.share_penalty(proba)
        loss = penalty + own @ own / 2 - plain.copies @ log_chances
        return loss, by_log_proba - expected.T, np.append(gradient, by_deviation)
