"""The proportion matching estimator."""

from typing import Any

from sklearn_llp._bags.observation import Counts, Observation
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.prop_match import LogPropMatch, SquaredPropMatch
from sklearn_llp._objectives.sampled import SampledCounts
from sklearn_llp._parameters import check_choice
from sklearn_llp._training.effect_size import overdispersion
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

    def _takes(self, observed: Observation) -> bool:
        parts = getattr(observed, "parts", [observed])
        return all(isinstance(part, Counts | SampledCounts) for part in parts)

    def _task(self, bags: Bags) -> Task:
        check_choice("loss", self.loss, ("log", "squared"))
        if not isinstance(bags.observed, Counts):
            return Task.of_likelihood(self._likelihood(bags).for_training(), self._likelihood(bags))
        if self.loss == "log":
            overcounting = overdispersion(bags, self._effect)
            return Task.of_likelihood(
                LogPropMatch(), self._likelihood(bags), overcounting=overcounting
            )
        return Task(SquaredPropMatch(), self._likelihood(bags))
