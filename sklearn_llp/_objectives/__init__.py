"""What to minimise. Nothing here knows a model or scikit-learn."""

from sklearn_llp._objectives import mixed, range_effect  # noqa: F401  # they register likelihoods
