"""Products with a dense or CSR matrix of features, which never copy or convert all of it."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array

#: The entries in a piece of X that is copied: few enough to stay in the processor's cache.
PIECE = 2**17


def times(X: Array, coef: Array) -> Array:
    """Give X @ coef in float64, column-major."""
    coef = coef.astype(X.dtype, copy=False)
    product = X @ coef if sparse.issparse(X) else (coef.T @ X.T).T
    return np.asfortranarray(product, dtype=np.float64)


def transposed_times(X: Array, values: Array) -> Array:
    """Give Xᵀ @ values in float64."""
    values = values.astype(X.dtype, copy=False)
    product = X.T @ values if sparse.issparse(X) else (values.T @ X).T
    return product.astype(np.float64, copy=False)


def pieces(X: Array, at_least: int = 1) -> Iterator[tuple[slice, Array]]:
    """Go through X in dense pieces."""
    for rows in gen_batches(X.shape[0], max(at_least, PIECE // X.shape[1])):
        yield rows, X[rows].toarray() if sparse.issparse(X) else X[rows]


def squares_about(X: Array, weights: Array, centre: Array, scales: Array | None = None) -> Array:
    """Give Σ_i weights_i · (x_i − scales_i · centre)² for each column. Scales default to one."""
    if sparse.issparse(X):
        scales = np.ones(X.shape[0]) if scales is None else scales
        squared = sparse.csr_array((np.square(X.data, dtype=float), X.indices, X.indptr), X.shape)
        cross = transposed_times(X, weights * scales)
        total = squared.T @ weights - 2 * centre * cross + centre**2 * (weights @ scales**2)
        return np.maximum(total, 0)
    total = np.zeros(X.shape[1])
    for rows, piece in pieces(X):
        deviations = piece - (centre if scales is None else np.outer(scales[rows], centre))
        total += weights[rows] @ np.square(deviations, out=deviations)
    return total
