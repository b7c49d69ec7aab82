"""Measuring a model without any row's true label."""

from inspect import isfunction

from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp.metrics._estimate import estimate_metrics
from sklearn_llp.metrics._likelihood import bag_likelihood_scorer, bag_log_loss
from sklearn_llp.metrics._named_scorer import bag_scorer
from sklearn_llp.metrics._noisy import noisy_accuracy_scorer, noisy_likelihood_scorer
from sklearn_llp.metrics._report import MetricsReport

__all__ = [
    "Estimate",
    "MetricsReport",
    "bag_likelihood_scorer",
    "bag_log_loss",
    "bag_scorer",
    "estimate_metrics",
    "noisy_accuracy_scorer",
    "noisy_likelihood_scorer",
]

# Pickle names a function by its module, so a stored scorer must find a public one there.
for _function in filter(isfunction, map(globals().get, __all__)):
    _function.__module__ = __name__
