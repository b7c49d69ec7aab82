"""Measuring a model without any row's true label."""

from sklearn_llp.metrics._likelihood import bag_likelihood_scorer, bag_log_loss

__all__ = ["bag_likelihood_scorer", "bag_log_loss"]
