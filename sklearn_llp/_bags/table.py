"""The bag table: which rows are in which bag, beside what was observed of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, Namespace, NumPy
from sklearn_llp._bags.mixed import concatenate
from sklearn_llp._bags.observation import Counts
from sklearn_llp._memory import check_memory

#: The logits in a block: enough to hide the interpreter's overhead, few enough for the cache.
_BLOCK_LOGITS = 2**16
#: From this many rows, an objective is worth evaluating in single precision.
_MANY_ROWS = 2**18
_ARRAYS = ("index", "sizes", "multiplicity", "weights")


class Subset(NamedTuple):
    """Some bags' table, and the positions of its rows among all rows."""

    rows: Array
    bags: "Bags"

    def within(self, outer: "Subset") -> "Subset":
        """Give this subset of `outer`'s table with positions among all rows."""
        return Subset(outer.rows[self.rows], self.bags)


@dataclass(frozen=True, eq=False)
class Bags:
    """Which of B bags each of n rows is in, and what was observed of each bag."""

    #: Each row's bag, in any order. Every bag has a row of positive multiplicity.
    index: Array
    observed: Any
    #: The sum of each bag's multiplicities.
    sizes: Array
    #: How many identical rows a row stands for, and bags a bag. Zero is allowed. None is ones.
    multiplicity: Array | None = None
    weights: Array | None = None
    #: Row i is alone in bag i, with size one and an exact count: a label, or a soft one.
    are_labels: bool = False
    #: The operations for these arrays. The methods below `spread` need NumPy.
    xp: Namespace = NumPy
    #: What the user calls each bag, for messages.
    ids: Array | None = None
    #: The number of each bag's report, if reports overlap. A row is then here once for each bag.
    reports: Array | None = None

    @classmethod
    def from_labels(cls, codes: Array, n_classes: int, weights: Array | None = None) -> Self:
        """Make bags of one from class numbers."""
        n_rows = len(codes)
        task = f"A table of {n_rows:,} labels in {n_classes:,} classes"
        # Whatever uses the table makes a few more arrays of its size.
        check_memory(
            4 * n_rows * n_classes, task, "Merge rare classes, or take the rows in batches."
        )
        counts = np.zeros((n_rows, n_classes), order="F")
        counts[np.arange(n_rows), codes] = 1.0
        return cls.from_soft_labels(counts, weights)

    @classmethod
    def from_soft_labels(cls, proba: Array, weights: Array | None = None) -> Self:
        """Make bags of one from class probabilities, (n, C). Their likelihood is the log loss."""
        counts = Counts(np.asfortranarray(proba))
        return cls(np.arange(len(proba)), counts, np.ones(len(proba)), None, weights, True)

    @classmethod
    def concatenate(cls, tables: Sequence["Bags"]) -> Self:
        """Put the rows and the bags of several tables after one another."""
        starts = np.cumsum([0, *(table.n_bags for table in tables)])
        is_collapsed = any(table.multiplicity is not None for table in tables)
        return cls(
            np.concatenate([t.index + start for t, start in zip(tables, starts, strict=False)]),
            concatenate([table.observed for table in tables], [table.sizes for table in tables]),
            np.concatenate([table.sizes for table in tables]),
            np.concatenate([table.multiplicities for table in tables]) if is_collapsed else None,
            np.concatenate([table.bag_copies for table in tables]),
            all(table.are_labels for table in tables),
        )

    @property
    def n_bags(self) -> Array:
        return self.xp.length(self.sizes)

    @property
    def n_classes(self) -> int:
        return self.observed.n_classes

    @property
    def n_outputs(self) -> int:
        """The number of logits a row has: one for two classes, or else one a class."""
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def proportions(self) -> Array:
        """Each bag's shares of the classes, as far as the observation tells them."""
        return self.observed.estimated_counts(self.sizes) / self.sizes[:, None]

    @property
    def soft_labels(self) -> Array:
        """Each row's class probabilities, if the bags `are_labels`."""
        return self.observed.counts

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
    def ids_or_none(self) -> Array:
        """The ids, with None for each bag if there are none."""
        return np.full(self.n_bags, None) if self.ids is None else self.ids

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
        """Each class's share of all rows, as far as the observation tells it."""
        counts = self.observed.estimated_counts(self.sizes)
        return self.by_weight(counts).sum(axis=0) / self.total_size

    @property
    def positive_prior(self) -> Array:
        """The prior above zero. Noise can make it zero or less for a class that does occur, so it
        is then kept a standard error away.
        """
        least = 1e-12 if self.observed.is_exact else 1 / self.total_size
        if self.observed.gives_counts and self.observed.noise is not None:
            error = np.sqrt(self.by_weight(self.observed.noise).sum()) / self.total_size
            least = max(least, min(error, 1 / self.n_classes))
        return np.maximum(self.prior, least)

    @property
    def is_possible(self) -> Array:
        """Mark the classes that some row may have."""
        is_noisy = self.observed.gives_counts and not self.observed.is_exact
        return (self.prior > 0) | is_noisy

    @property
    def has_disjoint_counts(self) -> bool:
        """Whether each row is in one bag, whose counts of its own rows were observed."""
        return self.reports is None and self.observed.gives_counts

    def arrays(self) -> dict[str, Array]:
        """Collect the table's arrays and the observation's, by name."""
        own = {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}
        return own | self.observed.arrays()

    def with_arrays(self, arrays: dict[str, Array], xp: Namespace = NumPy) -> Self:
        """Replace some of `arrays`, as by those of another type or backend."""
        own = {name: array for name, array in arrays.items() if name in _ARRAYS}
        observed = {name: array for name, array in arrays.items() if name not in _ARRAYS}
        return replace(self, observed=self.observed.with_arrays(observed), xp=xp, **own)

    @property
    def in_fast_precision(self) -> Self:
        """The table in float32, if it is large, has two classes and its counts allow."""
        is_suited = self.observed.gives_counts and self.n_classes == 2
        is_small = self.n_rows < _MANY_ROWS
        return self if is_small or not is_suited or self.sizes.max() > 10_000 else self._in_float32

    @cached_property
    def _in_float32(self) -> Self:
        observed = self.observed.map(lambda values: values.astype(np.float32))
        return replace(self, observed=observed, sizes=self.sizes.astype(np.float32))

    def padded(self, n_rows: int, n_bags: int) -> Self:
        """Fill the table up with copies of its first bag, of no weight and one row each."""
        bags = np.concatenate([np.arange(self.n_bags), np.zeros(n_bags - self.n_bags, np.intp)])
        spare = np.arange(self.n_bags, self.n_bags + n_rows - self.n_rows)
        multiplicity = np.concatenate([self.multiplicities, (spare < n_bags) * self.sizes[0]])
        return replace(
            self,
            index=np.concatenate([self.index, np.minimum(spare, n_bags - 1)]),
            observed=self.observed.map(lambda values: values[bags]),
            sizes=self.sizes[bags],
            multiplicity=None if self.are_labels else multiplicity,
            weights=np.concatenate([self.bag_copies, np.zeros(n_bags - self.n_bags)]),
        )

    def select(self, keep: Array) -> Subset:
        """Keep the bags in a boolean mask, with their rows in the present order."""
        rows = np.flatnonzero(keep[self.index])
        return self.part(rows, keep, (np.cumsum(keep) - 1)[self.index[rows]])

    def select_weighted(self, weights: Array) -> Subset:
        """Give the bags other weights, and keep those whose weight is positive."""
        kept = weights > 0
        return replace(self, weights=None if np.all(weights == kept) else weights).select(kept)

    def take(self, bags: Array | slice) -> Subset:
        """Keep the bags at some positions, in that order, with their rows bag by bag."""
        order, edges = self.members
        if isinstance(bags, slice):
            rows = order[edges[bags.start] : edges[bags.stop]]
            return self.part(rows, bags, self.index[rows] - bags.start)
        lengths = edges[bags + 1] - edges[bags]
        index = np.repeat(np.arange(len(bags)), lengths)
        rows = order[np.arange(len(index)) + (edges[bags] - np.cumsum(lengths) + lengths)[index]]
        return self.part(rows, bags, index)

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """The rows' positions, bag by bag, and the B + 1 places where bags start and end."""
        # Transposing a sparse matrix is a counting sort, ten times faster than argsort.
        ones, positions = np.ones(self.n_rows, bool), np.arange(self.n_rows + 1)
        matrix = sparse.csc_array((ones, self.index, positions), (self.n_bags, self.n_rows)).tocsr()
        return matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp)

    @cached_property
    def blocks(self) -> list[tuple[slice, Subset]]:
        """The table in cache-sized blocks of whole bags. Empty if it is too small to gain."""
        if self.n_rows * self.n_outputs < _BLOCK_LOGITS / 8:
            return []
        edges = self.members[1]
        work = self.n_outputs * edges
        if self.n_classes > 2:  # each bag also takes a matrix, over the classes that it may hold
            held = np.count_nonzero(self.proportions, axis=1).max()
            width = held if self.observed.is_exact else self.n_classes
            work += np.arange(len(edges)) * width * (width - 1) // 4
        cuts = np.searchsorted(work, np.arange(0, work[-1], _BLOCK_LOGITS))
        ranges = (slice(*ends) for ends in pairwise(np.unique([*cuts, self.n_bags])))
        taken = ((bags, *self.take(bags)) for bags in ranges)
        return [(bags, Subset(rows, _SortedBags(**vars(table)))) for bags, rows, table in taken]

    @cached_property
    def kinds(self) -> list[tuple[Array, Subset]]:
        """For each kind of observation that some bags have, a mark on those, and their table."""
        (parts, kind), result = self.observed.by_kind(), []
        for number, part in enumerate(parts):
            if (is_own := kind == number).any():
                rows, table = replace(self, observed=part).select(is_own)
                table = replace(table, observed=table.observed.simplified())
                result.append((is_own, Subset(rows, type(self)(**vars(table)))))
        return result

    def part(self, rows: Array, bags: Array, index: Array) -> Subset:
        """Keep some rows and some bags, given each kept row's number among the kept bags."""
        table = Bags(
            index,
            self.observed.map(lambda values: np.asfortranarray(values[bags])),
            self.sizes[bags],
            None if self.multiplicity is None else self.multiplicity[rows],
            None if self.weights is None else self.weights[bags],
            self.are_labels,
            ids=None if self.ids is None else self.ids[bags],
            reports=None if self.reports is None else self.reports[bags],
        )
        return Subset(rows, table)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _SortedBags(Bags):
    """Bags whose rows are in the order of the bags, which makes sums several times faster."""

    def select(self, keep: Array) -> Subset:
        rows, table = super().select(keep)
        return Subset(rows, _SortedBags(**vars(table)))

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
