"""The likelihood of several annotators' answers about a row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.annotators import Annotators, fit_annotators
from sklearn_llp._objectives.answer_table import Answers, AnswerTable, with_trusted
from sklearn_llp._objectives.base import Likelihood, likelihood_of

#: The exponent on a model's probabilities beside rules, which read the same features as it does.
#: So do annotators, as far as they err together.
_LEAST_EXPONENT = 0.2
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

    #: For each row of the table, the log-likelihood of its answers for each class, (n, C), and γ.
    evidence: Array
    exponents: Array
    #: The factor on each row's loss. It is one, but for trusted rows among many with a low γ.
    factors: Array
    #: The classes' log shares, which the evidence holds in the part that γ takes from the model.
    log_prior: Array = 0.0

    @classmethod
    def of(cls, annotators: Annotators, table: AnswerTable) -> Self:
        def evidence_of(weights: Array) -> Array:
            return replace(annotators, weights=weights).evidence(table.marks)

        evidence, weights = evidence_of(annotators.weights), annotators.weights
        # The part of the evidence that is shared with others is that which the features see too.
        own = np.ptp(evidence_of(weights**2 * ~annotators.is_rule), axis=1)
        shared = np.ptp(evidence_of(weights - weights**2 * ~annotators.is_rule), axis=1)
        exponents = 1 - (1 - _LEAST_EXPONENT) * shared / (shared + own + 1e-12) * (
            table.trusted < 0
        )
        evidence += np.outer(1 - exponents, np.log(annotators.prior))
        is_trusted = table.trusted >= 0
        factors = 1 + is_trusted * _TRUSTED_SHARE * np.sum(1 - exponents) / (is_trusted.sum() + 20)
        is_possible = with_trusted(np.ones_like(evidence), table.trusted) > 0
        return cls(
            np.where(is_possible, evidence, _RULED_OUT),
            exponents,
            factors,
            np.log(annotators.prior),
        )

    def for_inference(self) -> Self:
        ones = np.ones_like(self.exponents)
        evidence = self.evidence - (1 - self.exponents)[:, None] * self.log_prior
        return replace(self, evidence=evidence, exponents=ones, factors=ones)

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        proba, given, losses = self._combined(logits, bags)
        factors = self._of_rows(self.factors, logits, bags)
        gradient = factors[:, None] * link.outputs(proba - given)
        return bags.total(factors * losses) / bags.sizes, gradient

    def posterior(self, logits: Array, bags: Bags) -> Array:
        return self._combined(link.bounded(NumPy, logits), bags)[1]

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, chance = bags.xp, 1 / bags.n_classes
        tables = self.evidence, self.exponents, self.factors
        evidence, exponents, factors = (self._of_rows(each, logits, bags) for each in tables)
        agreement = xp.sum(link.softmax(xp, evidence)[0] ** 2, axis=1)
        told = 1 - exponents + exponents * xp.abs(agreement - chance) / (1 - chance)
        slopes, variances = super().sensitivity(logits, bags)
        return slopes * xp.sqrt(factors * told)[:, None], variances

    def _combined(self, logits: Array, bags: Bags) -> tuple[Array, Array, Array]:
        """Give each row's probabilities before and after its answers, and its loss."""
        xp, tables = bags.xp, (self.evidence, self.exponents)
        evidence, exponents = (self._of_rows(each, logits, bags) for each in tables)
        log_proba = link.log_probabilities(xp, logits)
        given, log_chance = link.softmax(xp, exponents[:, None] * log_proba + evidence)
        return xp.exp(log_proba), given, -log_chance / exponents

    @staticmethod
    def _of_rows(table: Array, logits: Array, bags: Bags) -> Array:
        return bags.xp.cast(bags.xp.take(table, bags.spread(bags.observed.rows)), logits)


@likelihood_of.register
def _by_agreement(answers: Answers) -> AnswerLikelihood:
    return AnswerLikelihood.of(fit_annotators(answers, np.ones(len(answers.rows))), answers.table)
