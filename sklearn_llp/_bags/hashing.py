"""Hashing rows and bags, so that a fit depends on neither row order nor bag names."""

import zlib

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

_BLOCK = 2**18


def row_hashes(X: Array, seed: int) -> Array:
    """Hash each row of an array, CSR matrix or table, alike for every storage of its numbers."""
    if hasattr(X, "iloc"):
        import pandas as pd  # X is a DataFrame, so it is installed

        X = as_uniforms(pd.util.hash_pandas_object(X, index=False).to_numpy())[:, None]
    X = X if sparse.issparse(X) else np.asarray(X)
    if X.dtype.kind in "OSU":  # texts or categories, for a user's pipeline
        X = np.array([divmod(zlib.crc32(repr(row).encode()), 2**16) for row in X.tolist()])
    n_rows, n_columns = X.shape[0], int(np.prod(X.shape[1:]))
    factors = _mix(np.arange(n_columns, dtype=np.uint64) + np.uint64(seed + 1)) | np.uint64(1)
    hashes = np.empty(n_rows, dtype=np.uint64)
    width = X.nnz // n_rows if sparse.issparse(X) else n_columns
    for rows in gen_batches(n_rows, max(1, _BLOCK // max(1, width))):
        block = X[rows]
        if sparse.issparse(block):
            terms = _bits(block.data) * factors[block.indices]
            running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
            hashes[rows] = np.diff(running[block.indptr])
        else:
            hashes[rows] = _bits(block.reshape(len(block), -1)) @ factors
    return _mix(hashes + np.uint64(seed))


def as_uniforms(hashes: Array) -> Array:
    """Turn hashes into numbers strictly between 0 and 1."""
    return ((_mix(hashes) >> np.uint64(12)) + 0.5) / 2.0**52


def bag_hashes(hashes: Array, bags: Bags) -> Array:
    """Combine rows' hashes into one for each bag."""
    copies = np.ceil(bags.multiplicities).astype(np.uint64)
    keys = np.zeros(bags.n_bags, dtype=np.uint64)
    np.add.at(keys, bags.index, hashes * copies)
    return keys


def content_order(keys: Array, bags: Bags) -> Array:
    """Sort bags by their hashes, and those with equal rows by what was observed of them."""
    observed = np.column_stack([*bags.observed.arrays().values()])
    return np.lexsort((bags.bag_copies, *observed.T, keys))


def _bits(values: Array) -> Array:
    # Adding zero turns −0.0 into 0.0, whose bits are zero, as a sparse matrix's gaps need.
    with np.errstate(over="ignore"):
        return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def _mix(values: Array) -> Array:
    """Scramble 64-bit integers with the SplitMix64 finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
