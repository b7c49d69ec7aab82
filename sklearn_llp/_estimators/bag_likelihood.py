"""The bag likelihood estimator."""

from typing import Any

from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import HasBagEffect, Learnt
from sklearn_llp._estimators.classifier import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.task import Task


@with_shared_docs
class BagLikelihoodClassifier(HasBagEffect, BagClassifier):
    """Maximise the likelihood of each bag's counts. The estimator to try first.

    Rows' labels are taken as independent given their features and their bag's own effect. That
    holds for any bags formed without looking at the labels, random or natural. It takes every kind
    of target. With plain labels and a linear model, this is logistic regression. Counts with added
    noise are fitted by proportion matching, which is unbiased for noise of any shape.

    Parameters
    ----------
    {model}
        It may also be any classifier that has ``sample_weight`` and ``predict_proba``, or a
        pipeline that ends in one. Its fitted clone is ``estimator_``.
    {bag_effect}
    {common}

    {attributes}
    {bag_effect_}

    {example}
    """

    _takes_overlaps = _takes_classifiers = True

    def __init__(
        self,
        model: Any = None,
        *,
        bag_effect: float | str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.bag_effect = bag_effect
        self.random_state = random_state
        self.verbose = verbose

    def _takes(self, bags: Bags) -> bool:
        return True

    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        return Task.of_likelihood(likelihood.for_training(), likelihood, may_start=True)
