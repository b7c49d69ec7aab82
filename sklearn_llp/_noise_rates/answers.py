"""Judging annotators by a model's held-out predictions, and choosing how it learns from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._noise_rates.flips import MIN_GAIN
from sklearn_llp._objectives import link
from sklearn_llp._objectives.annotators import Annotators, fit_annotators
from sklearn_llp._objectives.answers import CONSENSUS, AnswerLikelihood, before_any_fit
from sklearn_llp._objectives.base import Likelihood


class Judged(NamedTuple):
    """Annotators, and any held-out scores of a model that learnt from them, (n, C)."""

    annotators: Annotators
    scores: Array | None = None


@dataclass(frozen=True)
class AnswerSearch:
    """Held-out fits to some bags of answers."""

    bags: Bags
    #: Gives the rows' out-of-fold log-probabilities under a likelihood, or None if too few.
    score: Callable[[Likelihood], Array | None]
    #: Whether the model's fits are cheap enough to compare the ways to train it.
    compares: bool

    def run(self, found: Annotators) -> Judged:
        """Go on from a fit to the answers alone.

        1. Fit the model to the people's answers, whose likelihood holds whatever any rules read.
        2. Judge the annotators by its scores, and find how much the rules add to those.
        3. Keep the way to train under which the held-out people's answers are likeliest.
        """
        answers, only_rules = self.bags.observed, found.is_rule.all()
        start = before_any_fit(found, answers.marks)
        if only_rules and not (self.compares and np.any(answers.trusted >= 0)):
            return Judged(start)  # a model learns when a rule fires, and so cannot judge it
        first = self._scores(found.with_rules_at(0))
        if first is None:
            return Judged(start)
        found = found if only_rules else self._refitted(first)
        factor = self._news_in_rules(found, first) if found.is_rule.any() else 1.0
        scores = self._scores(found.with_rules_at(factor)) if self.compares else first
        if self.compares and not only_rules:
            found = self._refitted(scores)
        if found.are_independent:
            return Judged(found)

        likeliest = Judged(found.with_rules_at(factor), scores)
        consensus = replace(found, model_weight=CONSENSUS)
        is_default = before_any_fit(found, answers.marks).model_weight < 1
        if not self.compares:
            return Judged(consensus) if is_default else likeliest
        loss, by_consensus = self._loss_of_people(found), Judged(consensus, self._scores(consensus))
        ways = Judged(found.with_rules_at(0), first), likeliest, by_consensus
        losses = [loss(each.scores) for each in ways]
        losses[2 if is_default else 1] -= MIN_GAIN
        return ways[np.argmin(losses)]

    def _scores(self, annotators: Annotators) -> Array:
        return self.score(AnswerLikelihood.of(annotators, self.bags.observed.table))

    def _refitted(self, scores: Array) -> Annotators:
        bags = self.bags
        return fit_annotators(bags.observed, bags.bag_copies, [scores[np.argsort(bags.index)]])

    def _loss_of_people(self, annotators: Annotators) -> Callable[[Array], float]:
        """Judge scores by the trusted labels, and by all answers but those of rules."""
        people = AnswerLikelihood.of(annotators.with_rules_at(0), self.bags.observed.table)
        return lambda scores: float(people(link.logits_of(scores), self.bags)[0])

    def _news_in_rules(self, annotators: Annotators, scores: Array) -> float:
        """Give the share of the rules' evidence that is not in scores made without them."""
        rules = replace(annotators, weights=annotators.weights * annotators.is_rule)
        evidence = self.bags.spread(rules.if_independent(self.bags.observed.marks))
        loss = self._loss_of_people(annotators)
        return float(minimize_scalar(lambda x: loss(scores + x * evidence), bounds=(0, 1)).x)


def counted_once(judged: Judged, logits: Array, bags: Bags) -> float:
    """Give the exponent that brings the final fit's posterior nearest to the held-out one.

    A flexible model has learnt each training row's answers, and a posterior would count them again.
    """

    def posterior(at: Array, model_weight: float) -> Array:
        annotators = replace(judged.annotators, model_weight=model_weight)
        return AnswerLikelihood.of(annotators, bags.observed.table).posterior(at, bags)

    highest = judged.annotators.model_weight
    expected = bags.by_row_weight(posterior(link.logits_of(judged.scores), highest))

    def loss(model_weight: float) -> float:
        logs = np.log(posterior(logits, model_weight) + 1e-300)
        return -float(np.vdot(expected, logs)) - model_weight  # a tie leaves the fit whole

    return float(minimize_scalar(loss, bounds=(0, highest), options={"xatol": 0.01}).x)
