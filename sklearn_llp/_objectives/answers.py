"""The likelihood of several annotators' answers about a row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, Namespace, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.annotators import Annotators, fit_annotators
from sklearn_llp._objectives.answer_table import Answers, AnswerTable, with_trusted
from sklearn_llp._objectives.base import Likelihood, likelihood_of

#: The exponent on a model's probabilities, if it is to learn the consensus of answers that read the
#: same features as it does. Rules do, and so do annotators as far as they err together.
CONSENSUS = 0.2
#: The log-likelihood of a class that a trusted label rules out. No logit can make up for it.
_RULED_OUT = -1e6
#: What all the trusted rows weigh, for each row whose answers only repeat its features.
_TRUSTED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class AnswerLikelihood(Likelihood):
    """−log(Σ pᵞ·exp(evidence))/γ, summed over the classes, for the rows of one `AnswerTable`.

    With γ = 1 it is the likelihood of the answers (Raykar et al. 2010). As γ nears 0, it becomes
    the log loss on their consensus.
    """

    #: For each row of the table, (n, C + 2): the log-likelihood of its answers for each class, γ,
    #: and the factor on its loss, which is one but for trusted rows among many with a low γ.
    table: Array
    #: The classes' log shares, which the evidence holds in the part that γ takes from the model.
    log_prior: Array = 0.0

    @classmethod
    def of(cls, annotators: Annotators, table: AnswerTable) -> Self:
        own, shared = _own_and_shared(annotators, table.marks)
        is_trusted, log_prior = table.trusted >= 0, np.log(annotators.prior)
        taken = (1 - annotators.model_weight) * shared / (shared + own + 1e-12) * ~is_trusted
        evidence = annotators.evidence(table.marks) + np.outer(taken, log_prior)
        is_possible = with_trusted(np.ones_like(evidence), table.trusted) > 0
        factors = 1 + is_trusted * _TRUSTED_SHARE * taken.sum() / (is_trusted.sum() + 20)
        columns = np.where(is_possible, evidence, _RULED_OUT), 1 - taken, factors
        return cls(np.column_stack(columns), log_prior)

    def for_inference(self) -> Self:
        evidence = self.table[:, :-2] - (1 - self.table[:, -2:-1]) * self.log_prior
        return replace(self, table=np.column_stack([evidence, np.ones((len(evidence), 2))]))

    def carried_by(self, bags: Bags) -> Bags:
        evidence = self.table[bags.observed.rows]
        return replace(bags, observed=replace(bags.observed, evidence=evidence))

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        evidence, exponents, factors = self._of_rows(logits, bags)
        proba, given, losses = _combined(bags.xp, logits, evidence, exponents)
        gradient = factors[:, None] * link.outputs(proba - given)
        return bags.total(factors * losses) / bags.sizes, gradient

    def posterior(self, logits: Array, bags: Bags) -> Array:
        evidence, exponents, _ = self._of_rows(logits, bags)
        return _combined(bags.xp, link.bounded(NumPy, logits), evidence, exponents)[1]

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, chance = bags.xp, 1 / bags.n_classes
        evidence, exponents, factors = self._of_rows(logits, bags)
        agreement = xp.sum(link.softmax(xp, evidence)[0] ** 2, axis=1)
        told = 1 - exponents + exponents * xp.abs(agreement - chance) / (1 - chance)
        slopes, variances = super().sensitivity(logits, bags)
        return slopes * xp.sqrt(factors * told)[:, None], variances

    def _of_rows(self, logits: Array, bags: Bags) -> tuple[Array, Array, Array]:
        """Give each row's evidence, γ and factor."""
        xp, carried = bags.xp, bags.observed.evidence
        by_bag = xp.take(self.table, bags.observed.rows) if carried is None else carried
        by_row = xp.cast(bags.spread(by_bag), logits)
        return by_row[:, :-2], by_row[:, -2], by_row[:, -1]


def _combined(
    xp: Namespace, logits: Array, evidence: Array, exponents: Array
) -> tuple[Array, Array, Array]:
    """Give each row's probabilities before and after its answers, and its loss."""
    log_proba = link.log_probabilities(xp, logits)
    given, log_chance = link.softmax(xp, exponents[:, None] * log_proba + evidence)
    return xp.exp(log_proba), given, -log_chance / exponents


def before_any_fit(annotators: Annotators, marks: sparse.csr_array) -> Annotators:
    """Say how a classifier is to learn from the answers, if no held-out fit can tell.

    People's answers alone give the right coefficients, whatever any rules read. So the consensus is
    learnt only if most of the evidence is of the kind that may repeat the features.
    """
    own, shared = _own_and_shared(annotators, marks)
    if shared.sum() > own.sum():
        return replace(annotators, model_weight=CONSENSUS)
    return annotators.with_rules_at(0)


def _own_and_shared(annotators: Annotators, marks: sparse.csr_array) -> tuple[Array, Array]:
    """Measure the part of each row's evidence that is an annotator's own, and the rest."""
    own_weights = annotators.weights**2 * ~annotators.is_rule
    own, shared = (
        np.ptp(replace(annotators, weights=weights).if_independent(marks), axis=1)
        for weights in (own_weights, annotators.weights - own_weights)
    )
    kept = own / annotators.design_effects(marks)[:, 0]
    return kept, shared + own - kept


@likelihood_of.register
def _by_agreement(answers: Answers) -> AnswerLikelihood:
    annotators = fit_annotators(answers, np.ones(len(answers.rows)))
    return AnswerLikelihood.of(before_any_fit(annotators, answers.marks), answers.table)
