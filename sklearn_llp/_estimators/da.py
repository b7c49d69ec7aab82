"""The estimator of Dulac-Arnold et al."""

from typing import Any

from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import Learnt
from sklearn_llp._estimators.classifier import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.da import DA
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._objectives.prop_match import LogPropMatch
from sklearn_llp._parameters import check_choice, check_number
from sklearn_llp._training.task import Task


@with_shared_docs
class DAClassifier(BagClassifier):
    """Guess the labels in each bag, and fit the guesses (Dulac-Arnold et al. 2019).

    For each bag it minimises ``alpha * mean loss(row, guess) + (1 - alpha) * divergence(mean
    guess, proportion)`` over the guesses. Bags count by their size, and the whole is divided by
    `alpha`, so that a penalty means what it does for the other estimators. The method reinforces
    its own guesses, so it starts from another method's fit, and it falls behind the others as
    bags grow. Bags need not be random.

    Parameters
    ----------
    {model}
    alpha : float, default=0.01
        The weight of the rows' losses, between 0 and 1. When it is small, the guesses match the
        proportion. When it is large, they follow the model.
    loss : {"log", "squared"}, default="log"
        The loss of a row against its guess.
    {common}

    {attributes}

    {example}
    """

    def __init__(
        self,
        model: Any = None,
        *,
        alpha: float = 0.01,
        loss: str = "log",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.alpha = alpha
        self.loss = loss
        self.random_state = random_state
        self.verbose = verbose

    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        check_number("alpha", self.alpha, above=0, below=1)
        check_choice("loss", self.loss, ("log", "squared"))
        if bags.observed.noise is not None:
            raise ValueError(
                "DAClassifier guesses labels that match each count, which is biased when counts "
                "are noisy. Use BagLikelihoodClassifier, which models count_noise."
            )
        return Task(
            DA(float(self.alpha), LOSSES[self.loss]),
            likelihood,
            warm_up=LogPropMatch(),
            calibrate=not bags.are_labels,  # fitted to its own guesses, it is overconfident
            free_intercept=False,
        )
