"""The bag table: all that an objective knows about the supervision."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, Namespace, NumPy
from sklearn_llp._memory import check_memory

#: The logits in a block: enough to hide the interpreter's overhead, few enough for the cache.
_BLOCK_LOGITS = 2**16


class Block(NamedTuple):
    """Consecutive bags: their rows' positions, their own, and their table."""

    rows: Array
    bags: slice
    table: "Bags"


@dataclass(frozen=True, eq=False)
class Bags:
    """Which of B bags each of n rows is in, and each bag's count of C classes.

    Attributes
    ----------
    index : int array of shape (n,)
        Each row's bag, in any order. Every bag has a row of positive multiplicity.
    counts : float array of shape (B, C)
        They sum to the bag's size. They may be fractional, and with noise even negative.
    sizes : float array of shape (B,)
        The sum of the bag's multiplicities.
    multiplicity : float array of shape (n,), or None for ones
        How many identical rows a row stands for. Zero is allowed.
    weights : float array of shape (B,), or None for ones
        How many identical bags a bag stands for. Zero is allowed.
    noise : float array of shape (B,), or None for exact counts
        The variance of the noise on a count. With two classes it is that of the positive
        count. With more, each count had independent noise before they were shifted equally
        to sum to the size.
    are_labels : bool
        Row i is alone in bag i, with size one, an exact count and a single class.
    xp : namespace
        The operations for these arrays. The methods below `spread` need NumPy.
    """

    index: Array
    counts: Array
    sizes: Array
    multiplicity: Array | None = None
    weights: Array | None = None
    noise: Array | None = None
    are_labels: bool = False
    xp: Namespace = NumPy

    @classmethod
    def from_labels(cls, codes: Array, n_classes: int, weights: Array | None = None) -> Self:
        """Make bags of one from class numbers."""
        n_rows = len(codes)
        task = f"A table of {n_rows:,} labels in {n_classes:,} classes"
        check_memory(n_rows * n_classes, task, "Merge rare classes, or take the rows in batches.")
        counts = np.zeros((n_rows, n_classes), order="F")
        counts[np.arange(n_rows), codes] = 1.0
        return cls(np.arange(n_rows), counts, np.ones(n_rows), weights=weights, are_labels=True)

    @property
    def n_bags(self) -> Array:
        return self.xp.length(self.sizes)

    @property
    def n_classes(self) -> int:
        return self.counts.shape[1]

    @property
    def n_outputs(self) -> int:
        """The number of logits a row has: one for two classes, or else one a class."""
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def proportions(self) -> Array:
        return self.counts / self.sizes[:, None]

    def by_multiplicity(self, rows: Array) -> Array:
        """Multiply a value or a vector for each row by the row's multiplicity."""
        return _scale(rows, self.multiplicity)

    def by_weight(self, values: Array) -> Array:
        """Multiply a value or a vector for each bag by the bag's weight."""
        return _scale(values, self.weights)

    def by_row_weight(self, rows: Array) -> Array:
        """Multiply by the number of rows that each row stands for, in all copies of its bag."""
        rows = self.by_multiplicity(rows)
        return rows if self.weights is None else _scale(rows, self.spread(self.weights))

    def total(self, rows: Array) -> Array:
        """Sum over each bag's rows, counting multiplicity: (n, ...) to (B, ...)."""
        rows = self.by_multiplicity(rows)
        return rows if self.are_labels else self.xp.segment_sum(rows, self.index, self.n_bags)

    def spread(self, values: Array) -> Array:
        """Give each row its bag's value: (B, ...) to (n, ...)."""
        return values if self.are_labels else self.xp.take(values, self.index)

    @property
    def n_rows(self) -> int:
        return len(self.index)

    @property
    def multiplicities(self) -> Array:
        """The multiplicity, with ones for None."""
        return self.by_multiplicity(np.ones(self.n_rows))

    @property
    def bag_copies(self) -> Array:
        """The weights, with ones for None."""
        return self.by_weight(np.ones(self.n_bags))

    @property
    def row_copies(self) -> Array:
        """The number of rows that each row stands for, in all copies of its bag."""
        return self.by_row_weight(np.ones(self.n_rows))

    @property
    def total_bags(self) -> float:
        """The number of bags, counting weights."""
        return float(self.n_bags if self.weights is None else self.weights.sum())

    @property
    def total_size(self) -> float:
        """The number of rows, counting multiplicity and weights."""
        return float(self.by_weight(self.sizes).sum())

    @property
    def prior(self) -> Array:
        """Each class's share of all rows."""
        return self.by_weight(self.counts).sum(axis=0) / self.total_size

    def select(self, keep: Array) -> tuple[Array, "Bags"]:
        """Keep the bags in a boolean mask. Return their rows' positions and their table."""
        rows = np.flatnonzero(keep[self.index])
        return rows, self._part(Bags, rows, keep, (np.cumsum(keep) - 1)[self.index[rows]])

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """The rows' positions, bag by bag, and the B + 1 places where bags start and end."""
        # Transposing a sparse matrix is a counting sort, ten times faster than argsort.
        ones, positions = np.ones(self.n_rows, bool), np.arange(self.n_rows + 1)
        matrix = sparse.csc_array((ones, self.index, positions), (self.n_bags, self.n_rows)).tocsr()
        return matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp)

    @cached_property
    def blocks(self) -> list[Block]:
        """The table in cache-sized blocks of whole bags. Empty if it is too small to gain."""
        if self.n_rows * self.n_outputs < _BLOCK_LOGITS / 8:
            return []
        order, edges = self.members
        # Many classes also take a matrix for each bag.
        work = self.n_outputs * (edges + np.arange(len(edges)) * (self.n_outputs - 1) // 4)
        cuts = np.searchsorted(work, np.arange(0, work[-1], _BLOCK_LOGITS))
        blocks = []
        for first, last in pairwise(np.unique([*cuts, self.n_bags])):
            rows, bags = order[edges[first] : edges[last]], slice(first, last)
            table = self._part(_SortedBags, rows, bags, self.index[rows] - first)
            blocks.append(Block(rows, bags, table))
        return blocks

    def _part(self, kind: type["Bags"], rows: Array, bags: Array, index: Array) -> "Bags":
        return kind(
            index,
            np.asfortranarray(self.counts[bags]),
            self.sizes[bags],
            multiplicity=None if self.multiplicity is None else self.multiplicity[rows],
            weights=None if self.weights is None else self.weights[bags],
            noise=None if self.noise is None else self.noise[bags],
            are_labels=self.are_labels,
        )

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _SortedBags(Bags):
    """Bags whose rows are in the order of the bags, which makes sums several times faster."""

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        lengths = np.bincount(self.index)
        return np.cumsum(lengths) - lengths, lengths

    @cached_property
    def _adder(self) -> sparse.csr_array:
        edges = np.append(self._runs[0], self.n_rows).astype(np.int32)
        entries = np.ones(self.n_rows), np.arange(self.n_rows, dtype=np.int32)
        return sparse.csr_array((*entries, edges), (self.n_bags, self.n_rows))

    def total(self, rows: Array) -> Array:
        if self.are_labels:
            return super().total(rows)
        rows = self.by_multiplicity(rows)
        if self.n_rows >= 24 * self.n_bags:  # `reduceat` pays dearly for each run
            return np.add.reduceat(rows.T, self._runs[0], axis=-1).T
        if rows.ndim == 1:
            return self._adder @ rows
        return NumPy.columns([self._adder @ column for column in rows.T])

    def spread(self, values: Array) -> Array:
        if self.n_rows < 4 * self.n_bags:
            return super().spread(values)
        return np.repeat(values.T, self._runs[1], axis=-1).T


def _scale(values: Array, factors: Array | None) -> Array:
    if factors is None:
        return values
    return values * (factors if len(values.shape) == 1 else factors[:, None])
