"""The rows that a network reads: their shape, their scale, and a batch of them."""

import math
from functools import reduce
from itertools import starmap
from operator import add
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._training.blurring import coarsened
from sklearn_llp._training.features import FeatureStats, bulk_spread
from sklearn_llp._validation.images import check_rows

_BLOCK = 2**19


def row_shape(X: Any, input_shape: tuple[int, ...] | None) -> tuple[int, ...]:
    """Give the shape in which the network sees a row."""
    if input_shape is not None:
        check_rows(X, input_shape, "the network's input_shape")
    return tuple(X.shape[1:]) if input_shape is None else input_shape


def dense_rows(X: Any, rows: Any, dtype: str) -> Array:
    """Give some rows, flat and dense. Bytes stay bytes, to be converted on the device."""
    block = X[rows].toarray() if sparse.issparse(X) else X[rows]
    with np.errstate(over="ignore"):
        block = block if block.dtype == np.uint8 else block.astype(dtype, copy=False)
    return block.reshape(len(block), -1)


def location_and_spread(X: Any, weights: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Measure each feature of a flat row, each channel of an image, or a grey image as a whole."""
    blocks = gen_batches(X.shape[0], max(1, _BLOCK // math.prod(shape)))
    pieces = ((dense_rows(X, rows, "float64").astype(float), weights[rows]) for rows in blocks)
    stats = reduce(add, starmap(FeatureStats.of, pieces)).blurred(weights.max())
    n_channels = 1 if len(shape) == 2 else shape[-1]
    mean, variance, low, high = (
        part.reshape(-1, n_channels) for part in (stats.mean, stats.variance, stats.low, stats.high)
    )
    deviation = np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    extent = high.max(axis=0) - low.min(axis=0)
    spread = _spread_of_features(stats, X) if len(shape) == 1 else np.maximum(deviation, extent / 4)
    # Training says nothing about a constant feature, so its weights must not act on new rows.
    return mean.mean(axis=0), np.where(extent > 0, spread, np.inf)


def _spread_of_features(stats: FeatureStats, X: Any) -> Array:
    """Give the standard deviation, except where it would blow up what is merely rare.

    An indicator goes by its range, and the many features that share one, as pixels do, by a
    quarter of it. Otherwise a network would tell bags apart by their rare rows.
    """
    ranges, extent = stats.low + 1j * stats.high, stats.extent
    _, group, members = np.unique(ranges, return_inverse=True, return_counts=True)
    is_pixel = (members[group] >= 16) & ~stats.is_two_valued
    bulk = bulk_spread(X if sparse.issparse(X) else X.reshape(len(X), -1))
    of_range = coarsened(extent, extent) / 16  # its ends are single rows'
    of_rare = np.where(bulk > 0, np.minimum(of_range, 3 * bulk), of_range)
    return np.where(is_pixel, extent / 4, np.maximum(stats.unit, of_rare))
