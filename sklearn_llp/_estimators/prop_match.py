"""The proportion matching estimator."""

from typing import Any

from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import Learnt
from sklearn_llp._estimators.classifier import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.prop_match import LogPropMatch, SquaredPropMatch
from sklearn_llp._parameters import check_choice
from sklearn_llp._training.task import Task


@with_shared_docs
class PropMatchClassifier(BagClassifier):
    """Match each bag's mean predicted probability to its proportion.

    It minimises ``sum(size * loss(mean probability, proportion))`` over bags, which need not be
    random. It is nearly as accurate as :class:`BagLikelihoodClassifier`.

    Parameters
    ----------
    {model}
    loss : {"log", "squared"}, default="log"
        Cross-entropy, or squared error. For sampled rows, both become the squared error less its
        bias, which is their common form to second order.
    {common}

    {attributes}

    {example}
    """

    _takes_overlaps = True

    def __init__(
        self, model: Any = None, *, loss: str = "log", random_state: Any = None, verbose: int = 0
    ) -> None:
        self.model = model
        self.loss = loss
        self.random_state = random_state
        self.verbose = verbose

    def _takes(self, bags: Bags) -> bool:
        return bags.observed.gives_shares

    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        check_choice("loss", self.loss, ("log", "squared"))
        if not bags.observed.gives_counts:
            return Task.of_likelihood(likelihood.for_training(), likelihood)
        if self.loss == "log":
            return Task.of_likelihood(LogPropMatch(), likelihood)
        return Task(SquaredPropMatch(), likelihood)
