"""The bag table: all that an objective knows about the supervision."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, Namespace, NumPy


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

    def select(self, keep: Array) -> tuple[Array, Self]:
        """Keep the bags in a boolean mask. Return their rows' positions and their table."""
        rows = np.flatnonzero(keep[self.index])
        return rows, replace(
            self,
            index=(np.cumsum(keep) - 1)[self.index[rows]],
            counts=self.counts[keep],
            sizes=self.sizes[keep],
            multiplicity=None if self.multiplicity is None else self.multiplicity[rows],
            weights=None if self.weights is None else self.weights[keep],
            noise=None if self.noise is None else self.noise[keep],
        )


def _scale(values: Array, factors: Array | None) -> Array:
    if factors is None:
        return values
    return values * (factors if len(values.shape) == 1 else factors[:, None])
