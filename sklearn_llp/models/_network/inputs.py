"""The rows that a network reads: their shape, their scale, and a batch of them."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array

_BLOCK = 2**19


def row_shape(X: Any, input_shape: tuple[int, ...] | None) -> tuple[int, ...]:
    """Give the shape in which the network sees a row."""
    if input_shape is not None:
        check_rows(X, input_shape)
    return tuple(X.shape[1:]) if input_shape is None else input_shape


def check_rows(X: Any, shape: tuple[int, ...]) -> None:
    """Require rows of this shape, or flat ones. Any other reshaping would scramble an image."""
    given = tuple(X.shape[1:])
    lengths, wanted = ([size for size in sizes if size != 1] for sizes in (given, shape))
    if lengths != wanted and not (len(given) == 1 and given[0] == math.prod(shape)):
        raise ValueError(
            f"X has rows of shape {given}, but the network's input_shape is {shape}. Give rows of "
            f"that shape, or flat rows of {math.prod(shape)} features."
        )


def dense_rows(X: Any, rows: Any, dtype: str) -> Array:
    """Give some rows, flat and dense. Bytes stay bytes, to be converted on the device."""
    block = X[rows].toarray() if sparse.issparse(X) else X[rows]
    with np.errstate(over="ignore"):
        block = block if block.dtype == np.uint8 else block.astype(dtype, copy=False)
    return block.reshape(len(block), -1)


def location_and_spread(X: Any, weights: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Measure each feature of a flat row, each channel of an image, or a grey image as a whole."""
    n_features = math.prod(shape)
    low: Array
    high: Array
    total, squares = np.zeros(n_features), np.zeros(n_features)
    low, high = np.full(n_features, np.inf), np.full(n_features, -np.inf)
    origin = dense_rows(X, slice(1), "float64")[0].astype(float)  # keeps the squares accurate
    for rows in gen_batches(X.shape[0], max(1, _BLOCK // n_features)):
        block = dense_rows(X, rows, "float64")
        low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
        block = block - origin
        total += weights[rows] @ block
        squares += weights[rows] @ np.square(block, out=block)
    mean = origin + total / weights.sum()
    variance = np.maximum(squares / weights.sum() - (mean - origin) ** 2, 0)

    n_channels = 1 if len(shape) == 2 else shape[-1]
    mean, variance, low, high = (
        part.reshape(-1, n_channels) for part in (mean, variance, low, high)
    )
    deviation = np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    extent = high.max(axis=0) - low.min(axis=0)
    spread = np.maximum(deviation, extent / 4)
    if len(shape) == 1:
        spread = _spread_of_features(mean[0], deviation, low[0], high[0])
    # Training says nothing about a constant feature, so its weights must not act on new rows.
    return mean.mean(axis=0), np.where(extent > 0, spread, np.inf)


def _spread_of_features(mean: Array, deviation: Array, low: Array, high: Array) -> Array:
    """Give the standard deviation, except where it would blow up what is merely rare.

    An indicator goes by its range, and the many features that share one, as pixels do, by a
    quarter of it. Otherwise a network would tell bags apart by their rare rows.
    """
    extent = high - low
    _, group, members = np.unique(low + 1j * high, return_inverse=True, return_counts=True)
    has_two_values = np.isclose(deviation**2, (mean - low) * (high - mean), rtol=1e-6, atol=0)
    others = np.where(members[group] >= 16, extent / 4, np.maximum(deviation, extent / 16))
    return np.where(has_two_values, extent, others)
