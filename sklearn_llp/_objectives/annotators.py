"""How annotators answer: the model of Dawid and Skene (1979), with silence as an answer.

Given a row's class, an annotator speaks with some chance, and then names a class by a confusion
matrix. The likelihood is composite (Varin, Reid and Firth 2011): each annotator's term has an
exponent, which is below one for those who err together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._objectives import link, redundancy, rules
from sklearn_llp._objectives.answer_table import Answers, with_trusted
from sklearn_llp._objectives.calibration import Noise, fit_with_scores

#: An annotator's log-odds are a skill times a common matrix, plus a taste for each answer, plus
#: habits of their own. These are the prior's deviations. A skill of zero is random answering.
_COMMON, _SKILL, _TASTE, _HABIT = 1.5, 0.5, 0.7, 0.7
#: The odds of a right answer that are expected before any are seen.
_TYPICAL_ODDS = 4.0
#: The rounds of fitting matrices and exponents in turn, and the change that ends them.
_MOST_ROUNDS, _SETTLED = 5, 0.05
#: The entry of a matrix for an answer that is never given.
_NEVER = 1e-12
#: The fewest trusted rows by which to calibrate.
_FEWEST_TRUSTED = 10
#: The mean exponent from which annotators count as independent.
_NEARLY_WHOLE = 0.8


@dataclass(frozen=True, eq=False)
class Annotators:
    """The fitted model of A annotators."""

    #: The chance of each answer (last axis) for each true class, if one is given, (A, C, C).
    matrices: Array
    #: The chance that one is given, for each true class, (A, C).
    coverage: Array
    #: The exponents, (A,).
    weights: Array
    #: The true classes' shares, (C,).
    prior: Array

    @property
    def is_rule(self) -> Array:
        # With room to spare, since intervals take finite differences in the matrices.
        return np.any(self.matrices.max(axis=1) <= 2 * _NEVER, axis=1)

    @property
    def are_independent(self) -> bool:
        """Whether the answers are near enough independent, given the class, to be a likelihood."""
        return not self.is_rule.any() and bool(self.weights.mean() >= _NEARLY_WHOLE)

    @property
    def reliability(self) -> Array:
        """The chance that an answer is right, if the classes are equally common."""
        return np.einsum("acc,ac->a", self.matrices, self.coverage) / self.coverage.sum(axis=1)

    @property
    def typical_matrix(self) -> Array:
        """The matrix of a random answer."""
        rates = np.einsum("ac,acj->cj", self.coverage, self.matrices)
        return rates / rates.sum(axis=1, keepdims=True)

    def evidence(self, marks: sparse.csr_array) -> Array:
        """Give the log-likelihood of each row's answers and silences, for each class, (n, C)."""
        # Only differences between classes count, so an annotator who ignores them adds nothing.
        mean, weights = self.coverage.mean(axis=1, keepdims=True), self.weights[:, None]
        silent = np.log1p(-self.coverage) - np.log1p(-mean)
        spoken = np.log(self.matrices) + (np.log(self.coverage / mean) - silent)[:, :, None]
        return marks @ _by_answer(weights[:, :, None] * spoken) + self.weights @ silent

    def posterior(self, answers: Answers) -> Array:
        """Give each row's probabilities from its answers alone, (B, C)."""
        proba = softmax(np.log(self.prior) + self.evidence(answers.marks), axis=1)
        return with_trusted(proba, answers.trusted)


def fit_annotators(answers: Answers, copies: Array, scores: Sequence[Array] = ()) -> Annotators:
    """Fit the model to rows that have these copies, and any out-of-fold scores, each (B, C).

    1. People and models, who name every class, are fitted by their agreement with each other, the
       scores and the trusted labels.
    2. Rules are measured against those, and not against each other.
    3. One factor on all the exponents calibrates the result on the trusted rows.
    """
    marks, trusted, width = answers.marks, answers.trusted, answers.n_classes
    fit = partial(_fit, marks, width, copies=copies, scores=scores)
    model, rows = fit(trusted), np.flatnonzero(trusted >= 0)
    if len(rows) < _FEWEST_TRUSTED:
        return model
    evidence = np.empty((len(rows), width))
    for half in slice(0, None, 2), slice(1, None, 2):  # each is judged by a fit without its labels
        hidden = trusted.copy()
        hidden[rows[half]] = -1
        evidence[half] = fit(hidden).evidence(marks[rows[half]])

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.log(model.prior) + np.exp(log_factor) * evidence, axis=1)
        return 2 * log_factor**2 - copies[rows] @ logs[np.arange(len(rows)), trusted[rows]]

    best = minimize_scalar(loss, bounds=(-5, 0), method="bounded")
    return replace(model, weights=np.exp(best.x) * model.weights)


def _fit(
    marks: sparse.csr_array, width: int, trusted: Array, copies: Array, scores: Sequence[Array]
) -> Annotators:
    counts = (copies @ marks).reshape(-1, width)
    is_rule, votes = rules.are_rules(counts, copies.sum()), counts.sum(axis=0)
    fired, answered = (marks[:, np.repeat(each, width)] for each in (is_rule, ~is_rule))
    known = with_trusted(np.zeros((len(copies), width)), trusted)
    prior, parts = rules.class_shares(copies @ known, votes), []
    if answered.nnz:
        if fired.nnz:
            scores = [*scores, _fit_rules(fired, copies, 0 * known, prior).evidence(fired)]
        people, posterior = _fit_people(answered, width, trusted, copies, scores)
        is_judged = (np.diff(answered.indptr) > 0) | (trusted >= 0)
        prior = rules.class_shares((copies * is_judged) @ posterior, votes)
        known = with_trusted(softmax(people.evidence(answered), axis=1), trusted)
        known *= is_judged[:, None]
        parts.append((~is_rule, people))
    if fired.nnz:
        parts.append((is_rule, _fit_rules(fired, copies, known, prior)))

    # Those who answer none of these rows have no say.
    matrices, coverage = (
        np.full((len(counts), width, width), 1 / width),
        np.full(counts.shape, 1e-9),
    )
    weights = np.ones(len(counts))
    for own, part in parts:
        matrices[own], coverage[own], weights[own] = part.matrices, part.coverage, part.weights
    return Annotators(matrices, coverage, weights, prior)


def _fit_rules(marks: sparse.csr_array, copies: Array, known: Array, prior: Array) -> Annotators:
    rates, weights = rules.firing_rates(marks, copies, known, prior)
    coverage = rates.sum(axis=2)
    matrices = np.maximum(rates / coverage[:, :, None], _NEVER)
    return Annotators(matrices, coverage.clip(1e-9, 1 - 1e-9), weights, prior)


def _fit_people(
    marks: sparse.csr_array, width: int, trusted: Array, copies: Array, scores: Sequence[Array]
) -> tuple[Annotators, Array]:
    """Fit matrices and exponents in turn. Also give the rows' posterior."""
    pairs = redundancy.Pairs.of(marks, width, copies)
    weights = pairs.cautious_weights()
    # Errors that all share show only on trusted rows, so those outweigh the rest.
    n_trusted = copies @ (trusted >= 0)
    judged = copies * np.where(trusted >= 0, 1, 1 / (1 + n_trusted * copies.sum() / 5000))
    pairs = redundancy.Pairs.of(marks, width, judged) if n_trusted else pairs
    params = None
    for _ in range(_MOST_ROUNDS):
        confusions = Confusions(marks, width, trusted, copies, weights)
        fit = fit_with_scores(confusions.noise(params), scores, copies, np.ones(width))
        params, logs = fit.params, confusions.log_matrices(fit.params)
        posterior = confusions.posterior(fit.proba, logs)[0]
        earlier, weights = weights, pairs.weights(marks, judged[:, None] * posterior)
        if np.abs(weights - earlier).max() < _SETTLED:
            break
    coverage = _coverage(redundancy.speakers(marks, width), copies[:, None] * posterior)
    matrices = np.exp(logs).clip(min=10 * _NEVER)
    return Annotators(matrices, coverage, weights, copies @ posterior / copies.sum()), posterior


@dataclass(frozen=True, eq=False)
class Confusions:
    """The posterior of the matrices. Its parameters are in units of their prior deviations."""

    marks: sparse.csr_array
    width: int
    trusted: Array
    copies: Array
    weights: Array

    def noise(self, start: Array | None) -> Noise:
        answers = (self.copies @ self.marks).reshape(-1, 1, self.width).sum(axis=2, keepdims=True)
        answers = answers * self.weights[:, None, None]
        loads = answers.sum() / self.width**2, answers, answers / self.width / 2
        parts = zip((*loads, answers / self.width**2), self._layout, strict=True)
        flat = [np.broadcast_to(load * size**2, shape).ravel() for load, (size, shape) in parts]
        return Noise(self._loss, self._start() if start is None else start, np.concatenate(flat))

    def _start(self) -> Array:
        """Begin with each one's taste, or those who always say one thing would agree on it."""
        logs = np.log((self.copies @ self.marks).reshape(-1, 1, self.width) + 5)
        common, skill, _, habit = (np.zeros(shape) for _, shape in self._layout)
        taste = (logs - logs.mean(axis=2, keepdims=True)) / _TASTE
        return np.concatenate([each.ravel() for each in (common, skill, taste, habit)])

    def log_matrices(self, params: Array) -> Array:
        common, skill, taste, habit = self._unpacked(params)
        return log_softmax(skill * common + taste + habit, axis=2)

    def posterior(self, proba: Array, logs: Array) -> tuple[Array, Array]:
        """Give each row's posterior, (B, C), and the log of its answers' likelihood."""
        joint = np.log(proba.T) + self.marks @ _by_answer(self.weights[:, None, None] * logs)
        joint = np.where(with_trusted(np.ones_like(joint), self.trusted) > 0, joint, -np.inf)
        return link.softmax(NumPy, joint)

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
        logs, (common, skill, _, _) = self.log_matrices(params), self._unpacked(params)
        posterior, log_chances = self.posterior(proba, logs)
        expected = self.copies[:, None] * posterior
        counts = (self.marks.T @ expected).reshape(logs.shape).swapaxes(1, 2)
        by_odds = np.exp(logs) * counts.sum(axis=2, keepdims=True) - counts
        by_odds *= self.weights[:, None, None]
        gradient = [
            _COMMON * (skill * by_odds).sum(axis=0),
            _SKILL * (common * by_odds).sum(axis=(1, 2)),
            _TASTE * by_odds.sum(axis=1),
            _HABIT * by_odds,
        ]
        loss = params @ params / 2 - self.copies @ log_chances
        return loss, -expected.T, params + np.concatenate([each.ravel() for each in gradient])


def _coverage(speakers: sparse.csr_array, expected: Array) -> Array:
    """Give the chance of an answer for each class, which is the same unless clearly not."""
    sizes, answers = expected.sum(axis=0) + 1e-9, speakers.T @ expected
    rates = (answers.sum(axis=1, keepdims=True) / sizes.sum()).clip(1e-9, 1 - 1e-9)
    pearson = np.sum((answers - rates * sizes) ** 2 / (rates * (1 - rates) * sizes + 1), axis=1)
    chance = stats.chi2.isf(0.001 / len(rates), len(sizes) - 1)
    believed = (1 - chance / np.maximum(pearson, chance))[:, None]
    return rates + believed * ((answers + rates) / (sizes + 1) - rates)


def _by_answer(matrices: Array) -> Array:
    """Give a row for each annotator and answer, and a column for each true class."""
    return matrices.swapaxes(1, 2).reshape(-1, matrices.shape[1])
