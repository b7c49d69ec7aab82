"""How annotators answer: the model of Dawid and Skene (1979), with silence as an answer.

Given a row's class, an annotator speaks with some chance, and then names a class by a confusion
matrix. The likelihood is composite (Varin, Reid and Firth 2011): each annotator's term has an
exponent, which is below one for those who err together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from sklearn_llp._arrays import Array
from sklearn_llp._objectives import redundancy, rules
from sklearn_llp._objectives.answer_table import Answers, with_trusted
from sklearn_llp._objectives.calibration import fit_with_scores
from sklearn_llp._objectives.confusions import Confusions, by_answer
from sklearn_llp._objectives.difficulty import design_effects, fit_correlation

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
    #: That of one row's answers, given its class, because some rows are hard for everyone.
    correlation: float = 0.0
    #: The exponent on a classifier's probabilities, beside answers that only repeat its features.
    model_weight: float = 1.0

    @property
    def is_rule(self) -> Array:
        # With room to spare, since intervals take finite differences in the matrices.
        return np.any(self.matrices.max(axis=1) <= 2 * _NEVER, axis=1)

    @property
    def are_independent(self) -> bool:
        """Whether the answers are near enough independent, given the class, to be a likelihood."""
        is_whole = bool(self.weights.mean() >= _NEARLY_WHOLE)
        return is_whole and not self.correlation and not self.is_rule.any()

    @property
    def reliability(self) -> Array:
        """The chance that an answer is right, if the classes are equally common."""
        return np.einsum("acc,ac->a", self.matrices, self.coverage) / self.coverage.sum(axis=1)

    @property
    def typical_matrix(self) -> Array:
        """The matrix of a random answer."""
        rates = np.einsum("ac,acj->cj", self.coverage, self.matrices)
        return rates / rates.sum(axis=1, keepdims=True)

    def with_rules_at(self, factor: float) -> Self:
        """Multiply the rules' exponents."""
        return replace(self, weights=self.weights * np.where(self.is_rule, factor, 1))

    def design_effects(self, marks: sparse.csr_array) -> Array:
        """Give what each row's log-odds are divided by, (n, 1)."""
        n_answers = marks @ np.repeat(1.0 * ~self.is_rule, len(self.prior))
        return design_effects(n_answers, self.correlation)

    def evidence(self, marks: sparse.csr_array) -> Array:
        """Give the log-likelihood of each row's answers and silences, for each class, (n, C)."""
        return self.if_independent(marks) / self.design_effects(marks)

    def if_independent(self, marks: sparse.csr_array) -> Array:
        """Give the `evidence` if no row were harder than another."""
        # Only differences between classes count, so an annotator who ignores them adds nothing.
        mean, weights = self.coverage.mean(axis=1, keepdims=True), self.weights[:, None]
        silent = np.log1p(-self.coverage) - np.log1p(-mean)
        spoken = np.log(self.matrices) + (np.log(self.coverage / mean) - silent)[:, :, None]
        return marks @ by_answer(weights[:, :, None] * spoken) + self.weights @ silent

    def posterior(self, answers: Answers) -> Array:
        """Give each row's probabilities from its answers alone, (B, C)."""
        log_odds = np.log(self.prior) + self.if_independent(answers.marks)
        proba = softmax(log_odds / self.design_effects(answers.marks), axis=1)
        return with_trusted(proba, answers.trusted)


def fit_annotators(answers: Answers, copies: Array, scores: Sequence[Array] = ()) -> Annotators:
    """Fit the model to rows that have these copies, and any out-of-fold scores, each (B, C).

    1. People and models, who name every class, are fitted by their agreement with each other, the
       scores and the trusted labels. So is the correlation that hard rows cause.
    2. Rules are measured against those, and not against each other.
    3. One factor on all the exponents calibrates the result on the trusted rows.
    """
    marks, trusted, width = answers.marks, answers.trusted, answers.n_classes
    fit = partial(_fit, marks, width, copies=copies, scores=scores)
    model, rows = fit(trusted, correlates=True), np.flatnonzero(trusted >= 0)
    if len(rows) < _FEWEST_TRUSTED:
        return model
    evidence = np.empty((len(rows), width))
    for half in slice(0, None, 2), slice(1, None, 2):  # each is judged by a fit without its labels
        hidden = trusted.copy()
        hidden[rows[half]] = -1
        evidence[half] = replace(
            fit(hidden, correlates=False), weights=model.weights
        ).if_independent(marks[rows[half]])
    divisors = model.design_effects(marks[rows])

    def loss(log_factor: float) -> float:
        logs = log_softmax((np.log(model.prior) + np.exp(log_factor) * evidence) / divisors, axis=1)
        return 2 * log_factor**2 - copies[rows] @ logs[np.arange(len(rows)), trusted[rows]]

    best = minimize_scalar(loss, bounds=(-5, 0), method="bounded")
    return replace(model, weights=np.exp(best.x) * model.weights)


def _fit(
    marks: sparse.csr_array,
    width: int,
    trusted: Array,
    copies: Array,
    scores: Sequence[Array],
    correlates: bool,
) -> Annotators:
    counts = (copies @ marks).reshape(-1, width)
    is_rule, votes = rules.are_rules(counts, copies.sum()), counts.sum(axis=0)
    fired, answered = (marks[:, np.repeat(each, width)] for each in (is_rule, ~is_rule))
    known = with_trusted(np.zeros((len(copies), width)), trusted)
    prior, parts = rules.class_shares(copies @ known, votes), []
    if answered.nnz:
        if fired.nnz:
            scores = [*scores, _fit_rules(fired, copies, 0 * known, prior).evidence(fired)]
        people, posterior = _fit_people(answered, width, trusted, copies, scores, correlates)
        is_judged = (np.diff(answered.indptr) > 0) | (trusted >= 0)
        prior = rules.class_shares((copies * is_judged) @ posterior, votes)
        known = with_trusted(softmax(people.if_independent(answered), axis=1), trusted)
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
    return Annotators(matrices, coverage, weights, prior, people.correlation if answered.nnz else 0)


def _fit_rules(marks: sparse.csr_array, copies: Array, known: Array, prior: Array) -> Annotators:
    rates, weights = rules.firing_rates(marks, copies, known, prior)
    coverage = rates.sum(axis=2)
    matrices = np.maximum(rates / coverage[:, :, None], _NEVER)
    return Annotators(matrices, coverage.clip(1e-9, 1 - 1e-9), weights, prior)


def _fit_people(
    marks: sparse.csr_array,
    width: int,
    trusted: Array,
    copies: Array,
    scores: Sequence[Array],
    correlates: bool,
) -> tuple[Annotators, Array]:
    """Fit matrices and exponents in turn. Also give the rows' posterior.

    Annotators who agree closely may be copies, or may all be good. They are taken to be good unless
    trusted labels or the scores speak against that, or the others then seem to err together.
    """
    pairs = redundancy.Pairs.of(marks, width, copies)
    cautious, distinct = pairs.cautious_weights(), pairs.distinct_weights()
    # Errors that all share show only on trusted rows, so those outweigh the rest.
    n_trusted = copies @ (trusted >= 0)
    judged = copies * np.where(trusted >= 0, 1, 1 / (1 + n_trusted * copies.sum() / 5000))
    pairs = redundancy.Pairs.of(marks, width, judged) if n_trusted else pairs

    def from_weights(weights: Array, n_rounds: int) -> _People:
        params = None
        for _ in range(n_rounds):
            confusions = Confusions(marks, width, trusted, copies, weights)
            fit = fit_with_scores(confusions.noise(params), scores, copies, confusions.votes)
            params = fit.params
            posterior = confusions.posterior(fit.proba, confusions.log_matrices(params))[0]
            weights = pairs.weights(marks, judged[:, None] * posterior)
            if np.abs(weights - confusions.weights).max() < _SETTLED:
                break
        return _People(confusions, params, posterior, weights)

    found = from_weights(cautious, _MOST_ROUNDS)
    are_alike = found.weights < _NEARLY_WHOLE * distinct
    if are_alike.any():
        whole = from_weights(distinct, 1)
        is_refuted = (
            np.any(whole.weights < _NEARLY_WHOLE * distinct)
            or pairs.err_together(marks, judged[:, None] * whole.posterior, among=~are_alike)
            or any(found.is_nearer(whole, each) for each in scores)
        )
        if not is_refuted:
            found = whole._replace(weights=distinct)

    confusions, params, posterior, weights = found
    coverage = _coverage(redundancy.speakers(marks, width), copies[:, None] * posterior)
    matrices = np.exp(confusions.log_matrices(params)).clip(min=10 * _NEVER)
    prior = copies @ posterior / copies.sum()
    correlation = fit_correlation(confusions, params, scores) if correlates else 0.0
    return Annotators(matrices, coverage, weights, prior, correlation), posterior


class _People(NamedTuple):
    """A fit of the matrices, and the exponents that its posterior gives."""

    confusions: Confusions
    params: Array
    posterior: Array
    weights: Array

    def is_nearer(self, other: "_People", scores: Array) -> bool:
        """Say whether the scores favour this reading of the answers, by two standard errors."""
        own, others = (
            each.confusions.evidence(each.confusions.log_matrices(each.params)).argmax(axis=1)
            for each in (self, other)
        )
        copies, rows = self.confusions.copies, np.arange(len(scores))
        centred = scores - np.average(scores, axis=0, weights=copies)
        gains = centred[rows, own] - centred[rows, others]
        return bool(copies @ gains > 2 * np.sqrt(copies @ gains**2))


def _coverage(speakers: sparse.csr_array, expected: Array) -> Array:
    """Give the chance of an answer for each class, which is the same unless clearly not."""
    sizes, answers = expected.sum(axis=0) + 1e-9, speakers.T @ expected
    rates = (answers.sum(axis=1, keepdims=True) / sizes.sum()).clip(1e-9, 1 - 1e-9)
    pearson = np.sum((answers - rates * sizes) ** 2 / (rates * (1 - rates) * sizes + 1), axis=1)
    chance = stats.chi2.isf(0.001 / len(rates), len(sizes) - 1)
    believed = (1 - chance / np.maximum(pearson, chance))[:, None]
    return rates + believed * ((answers + rates) / (sizes + 1) - rates)
