"""The answers of several annotators about a row, who err independently given its true class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import Observation
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, likelihood_of

#: An annotator's log-odds are a skill times a common matrix, plus a taste for each answer, plus
#: habits of their own. These are the prior's deviations. A skill of zero is random answering.
_COMMON, _SKILL, _TASTE, _HABIT = 1.5, 0.5, 0.7, 0.7
#: The odds of a right answer that are expected before any are seen.
_TYPICAL_ODDS = 4.0


@dataclass(frozen=True, eq=False)
class Answers(Observation):
    """Up to M answers about each of B rows, which are bags of one."""

    #: Annotator a's answer c has the code 1 + a·C + c. Zero is no answer. The shape is (B, M).
    codes: Array
    annotators: Array
    width: int

    @property
    def n_classes(self) -> int:
        return self.width

    @property
    def has_annotators(self) -> bool:
        return True

    def arrays(self) -> dict[str, Array]:
        return {"codes": self.codes}

    def estimated_counts(self, sizes: Array) -> Array:
        votes = self.marks @ np.tile(np.eye(self.width), (len(self.annotators), 1)) + 1e-9
        return votes * (sizes / votes.sum(axis=1))[:, None]

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        places = np.arange(len(self.annotators))[:, None] * n_classes + positions
        return replace(self, codes=np.append(0, 1 + places)[self.codes], width=n_classes)

    def aligned(self, parts: Sequence[Self]) -> list[Self]:
        names = list(dict.fromkeys(name for part in parts for name in part.annotators))
        annotators, most = np.fromiter(names, object), max(part.codes.shape[1] for part in parts)

        def recoded(part: Self) -> Self:
            places = np.add.outer(self.width * part.places_among(annotators), range(self.width))
            codes = np.pad(part.codes, [(0, 0), (0, most - part.codes.shape[1])])
            return replace(part, codes=np.append(0, 1 + places)[codes], annotators=annotators)

        return [recoded(part) for part in parts]

    def places_among(self, annotators: Array) -> Array:
        """Give each annotator's position among some others, or -1."""
        places = {name: place for place, name in enumerate(annotators)}
        return np.array([places.get(name, -1) for name in self.annotators])

    @cached_property
    def marks(self) -> sparse.csr_array:
        """How often each row has each code other than zero, (B, A·C)."""
        rows, columns = np.nonzero(self.codes)
        entries = np.ones(len(rows)), (rows, self.codes[rows, columns] - 1)
        return sparse.csr_array(entries, (len(self.codes), len(self.annotators) * self.width))

    @cached_property
    def own_matrices(self) -> Array:
        """The annotators' matrices, as far as their agreement alone tells them."""
        return fit_matrices(self, np.zeros((len(self.codes), self.width)), np.ones(len(self.codes)))


@dataclass(frozen=True, eq=False)
class AnswerLikelihood(Likelihood):
    """−log Σ p·(the chance of the answers, given each class). `matrices` is (A, C, C)."""

    matrices: Array

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        log_proba = link.log_probabilities(xp, logits)
        given, log_chance = link.softmax(xp, log_proba + self._evidence(logits, bags))
        return -bags.total(log_chance) / bags.sizes, link.outputs(xp.exp(log_proba) - given)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, chance = bags.xp, 1 / bags.n_classes
        agreement = xp.sum(link.softmax(xp, self._evidence(logits, bags))[0] ** 2, axis=1)
        slopes, variances = super().sensitivity(logits, bags)
        return slopes * xp.sqrt(xp.abs(agreement - chance) / (1 - chance))[:, None], variances

    def _evidence(self, logits: Array, bags: Bags) -> Array:
        table = np.pad(_by_code(np.log(self.matrices)), [(1, 0), (0, 0)])
        xp, codes = bags.xp, bags.observed.codes
        by_bag = sum(xp.take(xp.cast(table, logits), codes[:, j]) for j in range(codes.shape[1]))
        return bags.spread(by_bag)


likelihood_of.register(Answers, lambda answers: AnswerLikelihood(answers.own_matrices))


def fit_matrices(answers: Answers, scores: Array, weights: Array) -> Array:
    """Maximise the posterior of the matrices, and of the scale and offsets of scores, (B, C)."""
    n_annotators, width, marks = len(answers.annotators), answers.width, answers.marks
    shapes = [(), (width,), (width, width), (n_annotators, 1, 1), (n_annotators, 1, width)]
    shapes.append((n_annotators, width, width))
    deviations = (1.0, 3.0, _COMMON, _SKILL, _TASTE, _HABIT)
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    typical = np.log(_TYPICAL_ODDS * (width - 1)) * np.eye(width)
    # Parameters that many answers bear on take small steps, which conditions the descent.
    by_annotator = (weights @ marks).reshape(n_annotators, 1, width).sum(axis=2, keepdims=True)
    loads = [weights.sum() / 4] * 2 + [by_annotator.sum() / width**2, by_annotator]
    loads += [by_annotator / width / 2, by_annotator / width**2]
    units = np.concatenate(
        [
            np.broadcast_to((1 + load * deviation**2) ** -0.5, shape).ravel()
            for load, deviation, shape in zip(loads, deviations, shapes, strict=True)
        ]
    )

    def unpack(point: Array) -> tuple[Array, ...]:
        parts = zip(np.split(units * point, cuts[:-1]), deviations, shapes, strict=True)
        scale, offsets, common, skill, taste, habit = (d * x.reshape(s) for x, d, s in parts)
        logs = log_softmax((1 + skill) * (typical + common) + taste + habit, axis=2)
        return logs, np.exp(scale) * scores, offsets, 1 + skill, typical + common

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        logs, scaled, offsets, skill, common = unpack(point)
        proba, normaliser = link.softmax(NumPy, scaled + offsets)
        given, log_chance = link.softmax(NumPy, scaled + offsets + marks @ _by_code(logs))
        by_scores = weights[:, None] * (proba - given)
        counts = (marks.T @ (weights[:, None] * given)).reshape(logs.shape).swapaxes(1, 2)
        by_odds = np.exp(logs) * counts.sum(axis=2, keepdims=True) - counts
        parts = [np.vdot(by_scores, scaled), by_scores.sum(axis=0), (skill * by_odds).sum(axis=0)]
        parts += [(common * by_odds).sum(axis=(1, 2)), by_odds.sum(axis=1), by_odds]
        gradient = np.concatenate([d * np.ravel(x) for x, d in zip(parts, deviations, strict=True)])
        loss = weights @ (normaliser - log_chance) + np.sum((units * point) ** 2) / 2
        return loss, units * (gradient + units * point)

    options = {"maxiter": 300, "ftol": 1e-8}
    best = minimize(loss_and_gradient, 0 * units, jac=True, method="L-BFGS-B", options=options)
    return np.exp(unpack(best.x)[0]).clip(min=1e-12)


def _by_code(matrices: Array) -> Array:
    """Give a row for each annotator and answer, and a column for each true class."""
    return matrices.swapaxes(1, 2).reshape(-1, matrices.shape[1])
