"""Checks of the bags, and plots of a model, that need no row's label."""

from sklearn_llp.diagnostics._randomness import RandomBagsResult, check_random_bags

__all__ = ["RandomBagsResult", "check_random_bags"]
