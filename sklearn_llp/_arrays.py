"""The array namespace that objectives are written against, and its NumPy form.

Another backend supplies an object with the same attributes. Besides these, objectives use
only arithmetic, comparisons, ``&``, ``|``, ``~``, slices, ``None`` indexing and ``shape[1]``.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse, special

Array: TypeAlias = Any
Namespace: TypeAlias = Any
State: TypeAlias = tuple[Array, ...]


class NumPy:
    """NumPy operations. Matrices are kept column-major, as they have few, long columns."""

    abs = staticmethod(np.abs)
    any = staticmethod(np.any)
    arctan2 = staticmethod(np.arctan2)
    cos = staticmethod(np.cos)
    sin = staticmethod(np.sin)
    clip = staticmethod(np.clip)
    cumsum = staticmethod(np.cumsum)
    exp = staticmethod(np.exp)
    floor = staticmethod(np.floor)
    log = staticmethod(np.log)
    matmul = staticmethod(np.matmul)
    max = staticmethod(np.max)
    maximum = staticmethod(np.maximum)
    min = staticmethod(np.min)
    minimum = staticmethod(np.minimum)
    ones_like = staticmethod(np.ones_like)
    sigmoid = staticmethod(special.expit)
    sqrt = staticmethod(np.sqrt)
    sum = staticmethod(np.sum)
    where = staticmethod(np.where)
    zeros_like = staticmethod(np.zeros_like)
    inv = staticmethod(np.linalg.inv)
    length = staticmethod(len)

    @staticmethod
    def cast(values: Array, like: Array) -> Array:
        """Convert a constant or a mask to the type of `like`."""
        return np.asarray(values, dtype=like.dtype)

    @staticmethod
    def eps(like: Array) -> float:
        """Give the machine precision of an array's type."""
        return float(np.finfo(like.dtype).eps)

    @staticmethod
    def columns(vectors: Sequence[Array]) -> Array:
        """Make a matrix from its columns."""
        return np.stack(vectors).T

    @staticmethod
    def softplus(values: Array) -> Array:
        # A loss needs only absolute precision, and log1p takes three times as long.
        return np.maximum(values, 0) + np.log(1 + np.exp(-np.abs(values)))

    @staticmethod
    def solve(matrices: Array, vectors: Array) -> Array:
        """Solve a stack of systems, (B, C, C) and (B, C)."""
        return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]

    @staticmethod
    def logdet(matrices: Array) -> Array:
        """Give the log determinants of a stack of positive definite matrices."""
        return np.linalg.slogdet(matrices)[1]

    @staticmethod
    def take(values: Array, index: Array) -> Array:
        """Select along the first axis of a vector or a matrix. On any backend it may be NumPy's."""
        return np.take(values.T, index, axis=-1).T

    @staticmethod
    def largest_columns(values: Array, width: int) -> Array:
        """Give the columns of each row's `width` largest values, in any order."""
        return np.asfortranarray(np.argpartition(-values, width - 1, axis=1)[:, :width])

    @staticmethod
    def take_columns(values: Array, columns: Array) -> Array:
        """Give ``values[i, columns[i, j]]`` for every i and j."""
        return np.take_along_axis(values.T, columns.T, axis=0).T

    @staticmethod
    def put_columns(values: Array, columns: Array, width: int) -> Array:
        """Undo `take_columns`, with zeros in the rest of `width` columns."""
        result = np.zeros((width, len(values)), values.dtype)
        np.put_along_axis(result, columns.T, values.T, axis=0)
        return result.T

    @staticmethod
    def argsort(values: Array) -> Array:
        """Sort a vector. Equal whole numbers stay in order."""
        if values.dtype.kind == "f":
            return np.argsort(values)
        # NumPy has a radix sort for 16 bits.
        return np.argsort(values.astype(np.min_scalar_type(values.max())), kind="stable")

    @staticmethod
    def segment_sum(values: Array, index: Array, n_segments: int) -> Array:
        """Sum a vector's or a matrix's rows by `index`, which need not be sorted."""
        if values.ndim == 1:
            return np.bincount(index, values, n_segments)
        return NumPy.columns([np.bincount(index, column, n_segments) for column in values.T])

    @staticmethod
    def segment_max(values: Array, index: Array, n_segments: int) -> Array:
        """Give the maxima of a matrix's rows by `index`."""
        result = np.full((values.shape[1], n_segments), -np.inf, values.dtype)
        for maxima, column in zip(result, values.T, strict=True):
            np.maximum.at(maxima, index, column)
        return result.T

    @staticmethod
    def segment_outer(left: Array, right: Array, index: Array, n_segments: int) -> Array:
        """Sum the outer products of two matrices' rows by `index`, giving (B, C, C)."""
        width = left.shape[1]
        sums = spread_by_segment(left, index, n_segments).T @ right
        return sums.reshape(n_segments, width, width)

    @staticmethod
    def segment_matmul(rows: Array, matrices: Array, index: Array) -> Array:
        """Give ``rows[i] @ matrices[index[i]]`` for every row."""
        stacked = matrices.reshape(-1, matrices.shape[2])
        return np.asfortranarray(spread_by_segment(rows, index, len(matrices)) @ stacked)

    @staticmethod
    def while_loop(
        unfinished: Callable[..., Array], step: Callable[..., State], state: State, limit: int
    ) -> State:
        """Repeat ``state = step(*state)`` while ``unfinished(*state)``, at most `limit` times."""
        for _ in range(limit):
            if not unfinished(*state):
                break
            state = step(*state)
        return state


def spread_by_segment(rows: Array, index: Array, n_segments: int) -> sparse.csr_array:
    """Put each row in its segment's own columns, which avoids an (n, C, C) temporary."""
    n_rows, width = rows.shape
    columns = index[:, None] * width + np.arange(width)
    return sparse.csr_array(
        (rows.ravel(), columns.ravel(), np.arange(n_rows + 1) * width),
        shape=(n_rows, n_segments * width),
    )
