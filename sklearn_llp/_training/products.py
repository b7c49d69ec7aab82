"""Products with a dense or CSR matrix of features, which never copy or convert all of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches, gen_even_slices

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._threads import map_in_threads

#: The entries in a piece of X that is copied: few enough to stay in the processor's cache.
PIECE = 2**17


class RepeatedRows(NamedTuple):
    """Stands for ``X[rows]`` in the products below, without the copy."""

    X: Array
    rows: Array

    def collected(self, values: Array) -> Array:
        """Sum values over each row's repeats."""
        return NumPy.segment_sum(values, self.rows, self.X.shape[0])


def times(X: Array, coef: Array) -> Array:
    """Give X @ coef in float64, column-major."""
    if isinstance(X, RepeatedRows):
        return NumPy.take(times(X.X, coef), X.rows)
    coef = coef.astype(X.dtype, copy=False)
    product = X @ coef if sparse.issparse(X) else (coef.T @ X.T).T
    return np.asfortranarray(product, dtype=np.float64)


def transposed_times(X: Array, values: Array) -> Array:
    """Give Xᵀ @ values in float64."""
    if isinstance(X, RepeatedRows):
        return transposed_times(X.X, X.collected(values))
    values = values.astype(X.dtype, copy=False)
    product = X.T @ values if sparse.issparse(X) else (values.T @ X).T
    return product.astype(np.float64, copy=False)


def used_columns(X: Array) -> Array | None:
    """List the columns of a sparse matrix that hold entries, if most do not."""
    if not sparse.issparse(X):
        return None
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    return np.flatnonzero(is_used) if 0 < is_used.mean() < 0.5 else None


def pieces(X: Array, at_least: int = 1) -> Iterator[tuple[slice, Array]]:
    """Go through X in dense pieces."""
    for rows in gen_batches(X.shape[0], max(at_least, PIECE // X.shape[1])):
        yield rows, X[rows].toarray() if sparse.issparse(X) else X[rows]


def squares_about(X: Array, weights: Array, centre: Array, scales: Array | None = None) -> Array:
    """Give Σ_i weights_i · (x_i − scales_i · centre)² for each column. Scales default to one."""
    if sparse.issparse(X) and scales is None and centre.any():
        # Entry by entry, since expanding the square would give a constant column a variance.
        def summed(entries: Array) -> Array:
            return sparse.csr_array((entries, X.indices, X.indptr), X.shape).T @ weights

        of_zeros = np.maximum(weights.sum() - summed(np.ones(len(X.data))), 0)
        return summed((X.data - centre[X.indices]) ** 2) + of_zeros * centre**2
    if sparse.issparse(X):
        scales = np.ones(X.shape[0]) if scales is None else scales
        squared = sparse.csr_array((np.square(X.data, dtype=float), X.indices, X.indptr), X.shape)
        cross = transposed_times(X, weights * scales)
        total = squared.T @ weights - 2 * centre * cross + centre**2 * (weights @ scales**2)
        return np.maximum(total, 0)

    def sum_over(part: slice) -> Array:
        total, own_centre = np.zeros(X.shape[1]), centre.astype(X.dtype)
        for rows, piece in pieces(X[part]):
            origin = own_centre if scales is None else np.outer(scales[part][rows], centre)
            deviations = piece if is_centred else piece - origin
            if even:
                total += np.einsum("ij,ij->j", deviations, deviations)
            else:
                total += np.einsum("i,ij,ij->j", weights[part][rows], deviations, deviations)
        return total

    even, is_centred = bool(np.all(weights == 1)), not centre.any()
    return sum(map_in_threads(sum_over, list(gen_batches(len(X), _share(X.shape[1])))))


def pooled(X: Array, weights: Array, bags: Bags) -> Array:
    """Give the weighted sum of each bag's rows, (B, d), sparse if X is."""
    if isinstance(X, RepeatedRows):
        entries = weights.astype(X.X.dtype), (bags.index, X.rows)
        return sparse.coo_array(entries, (bags.n_bags, X.X.shape[0])).tocsr() @ X.X
    # In X's own type, or SciPy would convert all of X.
    columns = (weights.astype(X.dtype), bags.index, np.arange(bags.n_rows + 1))
    pooling = sparse.csc_array(columns, (bags.n_bags, bags.n_rows))
    if sparse.issparse(X):
        pooling = pooling.tocsr()
        # Or SciPy would widen all of X's indices, again for each share.
        pooling.indices, pooling.indptr = (
            each.astype(X.indices.dtype) for each in (pooling.indices, pooling.indptr)
        )
        shares = list(gen_batches(bags.n_bags, _share(X.nnz // bags.n_bags)))
        return sparse.vstack(map_in_threads(lambda share: pooling[share] @ X, shares), "csr")
    if not X.flags.c_contiguous:  # SciPy would copy it
        return np.stack(map_in_threads(lambda column: pooling @ column, list(X.T))).T
    # Reading X in order is twice as fast as bag by bag, but each share needs its own (B, d).
    n_shares = np.clip(min(bags.n_rows // bags.n_bags // 16, X.size // (32 * PIECE)), 1, 4)
    shares = list(gen_even_slices(bags.n_rows, int(n_shares)))
    first, *others = map_in_threads(lambda share: pooling[:, share] @ X[share], shares)
    for other in others:
        first += other
    return first


def _share(width: int) -> int:
    """Give the number of rows of this width that make a thread's task worth its overhead."""
    return max(1, 32 * PIECE // max(1, width))
