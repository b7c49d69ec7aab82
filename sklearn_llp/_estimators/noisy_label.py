"""The estimator for noisy labels."""

from typing import Any

from sklearn_llp._bags.noise import noise_matrix
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._objectives.noisy import Forward, unbiased
from sklearn_llp._parameters import check_choice


@with_shared_docs
class NoisyLabelClassifier(BagClassifier):
    """Learn the true classes from labels, or counts of labels, that are sometimes wrong.

    Parameters
    ----------
    {model}
    noise_rates : float, dict or array-like of shape (n_classes, n_classes), default=0.0
        The chance that a row of each true class is mislabelled.
    method : {"auto", "unbiased", "forward"}, default="auto"
        The correction. "auto" is "forward".
    {common}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    {example}
    >>> from sklearn_llp import NoisyLabelClassifier
    >>> classifier = NoisyLabelClassifier().fit(X, bag_ids, proportions)
    >>> classifier.score(X, labels) > 0.9
    True
    """

    def __init__(
        self,
        model: Any = None,
        *,
        noise_rates: Any = 0.0,
        method: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.noise_rates = noise_rates
        self.method = method
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, bags: Bags) -> Objective:
        check_choice("method", self.method, ("auto", "unbiased", "forward"))
        self.noise_matrix_ = noise_matrix(self.noise_rates, self.classes_)
        if self.method == "unbiased":
            return unbiased(LOSSES["log"], self.noise_matrix_)
        return Forward(self.noise_matrix_)
