"""The accuracy of a model on rows of which only crossed reports are known."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import with_free_effect
from sklearn_llp._training.task import Task
from sklearn_llp.models import Linear
from sklearn_llp.models._base import Fitted


def crossed_accuracy(logits: Data) -> float:
    """Give the expected agreement with each row's class, after Platt scaling by the reports."""
    plain, rows = likelihood_of(logits.bags.observed), logits.once
    likelihood = with_free_effect(plain, logits)
    task = Task.of_likelihood(likelihood.for_training(), likelihood)
    scaling = Linear()._fit(logits, task, seed=0, verbose=0)
    return float(rows.sum(_expected_right, scaling, plain)[0] / rows.bags.total_size)


def _expected_right(logits: Array, bags: Bags, scaling: Fitted, plain: Likelihood) -> tuple[float]:
    proba = plain.mean(scaling.logits(logits))
    return (bags.row_copies @ proba[np.arange(len(proba)), link.likeliest(logits)],)
