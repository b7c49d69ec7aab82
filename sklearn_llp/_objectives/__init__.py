"""What to minimise. Nothing here knows a model or scikit-learn."""

from sklearn_llp._objectives import mixed  # noqa: F401  # it registers its likelihood
