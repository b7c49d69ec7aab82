"""From a linear model's parameters to its logits, and from a gradient by those back."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._training import products


def intercept_of(params: Array, mean: Array) -> Array:
    return params[-1] - mean @ params[:-1]


def logits_at(X: Array, params: Array, mean: Array) -> Array:
    logits = products.times(X, params[:-1])
    logits += intercept_of(params, mean)
    return logits


def by_params(X: Array, by_logits: Array, mean: Array) -> Array:
    """Turn a gradient by logits into one by parameters."""
    by_intercept = by_logits.sum(axis=0)
    by_coef = products.transposed_times(X, by_logits) - np.outer(mean, by_intercept)
    return np.vstack([by_coef, by_intercept])
