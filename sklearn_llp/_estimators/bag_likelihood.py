"""The bag likelihood estimator."""

from typing import Any

from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._training.task import Task


@with_shared_docs
class BagLikelihoodClassifier(BagClassifier):
    """Maximise the likelihood of each bag's counts. The estimator to try first.

    Rows' labels are taken as independent given their features, so a count is Poisson-binomial in
    the rows' probabilities. That holds for any bags formed without looking at the labels, random
    or natural. With plain labels and a linear model, this is logistic regression. Counts with
    added noise are fitted by proportion matching, which is unbiased for noise of any shape.

    Parameters
    ----------
    {model}
    {common}

    {attributes}

    {example}
    """

    _needs_counts = False

    def __init__(self, model: Any = None, *, random_state: Any = None, verbose: int = 0) -> None:
        self.model = model
        self.random_state = random_state
        self.verbose = verbose

    def _task(self, bags: Bags) -> Task:
        likelihood = self._likelihood(bags)
        has_totals = isinstance(bags.observed, Counts)
        return Task.of_likelihood(likelihood.for_training(), likelihood, centre=has_totals)
