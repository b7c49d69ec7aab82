"""The bag likelihood estimator."""

from typing import Any

from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.likelihood import UnbiasedLikelihood


@with_shared_docs
class BagLikelihoodClassifier(BagClassifier):
    """Maximise the likelihood of each bag's counts. The estimator to try first.

    Rows' labels are taken as independent given their features, so a count is Poisson-binomial in
    the rows' probabilities. That holds for any bags formed without looking at the labels, random
    or natural. With plain labels and a linear model, this is logistic regression.

    Parameters
    ----------
    {model}
    {common}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    {example}
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> classifier = BagLikelihoodClassifier().fit(X, bag_ids, proportions)
    >>> classifier.score(X, labels) > 0.9
    True
    """

    def __init__(
        self,
        model: Any = None,
        *,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, bags: Bags) -> Objective:
        return UnbiasedLikelihood()
