"""Measuring a model without any row's true label."""

from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp.metrics._estimate import estimate_metrics
from sklearn_llp.metrics._likelihood import bag_likelihood_scorer, bag_log_loss
from sklearn_llp.metrics._noisy import noisy_accuracy_scorer, noisy_likelihood_scorer
from sklearn_llp.metrics._report import MetricsReport

__all__ = [
    "Estimate",
    "MetricsReport",
    "bag_likelihood_scorer",
    "bag_log_loss",
    "estimate_metrics",
    "noisy_accuracy_scorer",
    "noisy_likelihood_scorer",
]
