"""The EasyLLP estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import Learnt
from sklearn_llp._estimators.classifier import BagClassifier, negative_and_positive
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._parameters import check_choice, check_flag
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._validation.classes import read_by_class
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.models._base import Model


@with_shared_docs
class EasyLLPClassifier(BagClassifier):
    """Minimise an unbiased estimate of the supervised loss (Busa-Fekete et al. 2023).

    Each row of a bag of size k gets the soft label ``k * (proportion - prior) + prior``, which is
    usually outside [0, 1]. **The bags must be formed at random.** It refuses bags that clearly
    were not, such as schools or districts. For those, use :class:`BagLikelihoodClassifier`.

    Parameters
    ----------
    {model}
    loss : {"log", "squared", "double_hinge"}, default="log"
        The row loss. "squared" is that of the probability.
    class_prior : float, array-like of shape (n_classes,) or dict, default=None
        The classes' shares of the population: the positive class's, one for each of
        ``classes_``, or keyed by class. None estimates them from the bags.
    sampling : {"all", "pick_one"}, default="all"
        Whether to use every row, or one random row of each bag, as the paper's online algorithm
        does. A model that makes several passes draws anew for each.
    variance_reduction : bool, default=True
        Whether to centre the soft labels, whose chance mean otherwise drags every logit one way.
        It changes nothing in a full-batch fit of equal bags with an estimated prior. Switch it
        off to reproduce the paper.
    {assume_random_bags}
    {common}

    {attributes}

    {example}
    """

    def __init__(
        self,
        model: Any = None,
        *,
        loss: str = "log",
        class_prior: Any = None,
        sampling: str = "all",
        variance_reduction: bool = True,
        assume_random_bags: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.loss = loss
        self.class_prior = class_prior
        self.sampling = sampling
        self.variance_reduction = variance_reduction
        self.assume_random_bags = assume_random_bags
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, learnt: Learnt) -> EasyLLP:
        check_choice("loss", self.loss, ("log", "squared", "double_hinge"))
        check_choice("sampling", self.sampling, ("all", "pick_one"))
        check_flag("variance_reduction", self.variance_reduction)
        return EasyLLP(
            LOSSES[self.loss],
            class_prior=None if self.class_prior is None else self._prior(learnt),
            variance_reduction=bool(self.variance_reduction),
        )

    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        task = Task.of_soft_labels(self._objective(learnt), likelihood)
        return replace(task, one_row_a_bag=self.sampling == "pick_one")

    def _needs_random_bags(self, bags: Bags) -> str:
        return type(self).__name__

    def _train(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        objective = self._objective(learnt).prepare(data.bags)
        if objective.shift is not None and data.bags.observed.is_exact:
            warn(
                "A class's soft labels have a negative mean, so they were shifted. The bags are "
                "too few, or class_prior is far from their shares. Use variance_reduction=True.",
                BagWarning,
            )
        return super()._train(model, data, learnt)

    def _prior(self, learnt: Learnt) -> Array:
        classes = learnt["classes_"]
        try:
            prior = read_by_class(self.class_prior, classes, "class_prior")
        except ValueError:
            prior = np.zeros(0)
        if prior.ndim == 0:
            prior = np.array([1 - prior, prior])[negative_and_positive(learnt)]
        if prior.shape != (len(classes),) or not (prior.min() > 0 and abs(prior.sum() - 1) < 0.02):
            raise ValueError(
                f"class_prior must give each of the classes {classes.tolist()} a share above 0, "
                f"and they must sum to 1; got {self.class_prior!r}. For two classes, the "
                "positive class's share is enough."
            )
        return prior / prior.sum()
