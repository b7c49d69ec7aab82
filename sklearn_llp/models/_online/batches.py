"""Going through whole bags a few at a time, and remembering what has gone by."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_even_slices

from sklearn_llp._arrays import Array
from sklearn_llp._bags import hashing
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import pick_one
from sklearn_llp._training import products


@dataclass(frozen=True, eq=False)
class Stream:
    """Bags in a fixed order. `rows` are the positions in X of the table's rows, bag by bag."""

    X: Array
    rows: Array
    bags: Bags

    @classmethod
    def as_given(cls, X: Array, bags: Bags) -> Self:
        """Order the bags by their first rows."""
        first_rows = np.unique(bags.index, return_index=True)[1]
        return cls(X, np.arange(bags.n_rows), bags)._in_order(np.argsort(first_rows))

    @classmethod
    def by_contents(cls, X: Array, bags: Bags) -> Self:
        """Order bags and rows so that neither row order nor bag names leave a trace."""
        hashes = hashing.row_hashes(X, 0)
        keys = (
            bags.bag_copies,
            *bags.counts.T,
            hashing.bag_hashes(hashes, bags),
        )
        return cls(X, np.arange(bags.n_rows), bags)._in_order(np.lexsort(keys), hashes)

    def only(self, keep: Array) -> Self:
        rows, bags = self.bags.select(keep)
        return replace(self, rows=self.rows[rows], bags=bags)

    def shuffled(self, rng: np.random.Generator) -> Self:
        return self._in_order(rng.permutation(self.bags.n_bags))

    def picked(self, rng: np.random.Generator) -> Self:
        """Keep one random row of each bag, to stand for all of it."""
        bags = pick_one(self.bags, rng.uniform(1e-12, 1, self.bags.n_rows))
        chosen = np.flatnonzero(np.asarray(bags.multiplicity))
        bags = replace(bags, index=bags.index[chosen], multiplicity=bags.sizes)
        return replace(self, rows=self.rows[chosen], bags=bags)

    def batches(self, bags_per_batch: int) -> Iterator[tuple[Array, Bags]]:
        n_bags = self.bags.n_bags
        starts = np.concatenate([[0], np.cumsum(np.bincount(self.bags.index))])
        for some in gen_even_slices(n_bags, -(-n_bags // bags_per_batch)):
            rows = slice(starts[some.start], starts[some.stop])
            index = self.bags.index[rows] - some.start
            yield self.X[self.rows[rows]], _part(self.bags, some, rows, index)

    def _in_order(self, order: Array, within_bags: Array | None = None) -> Self:
        index = np.argsort(order)[self.bags.index]
        rows = np.lexsort((index,) if within_bags is None else (within_bags, index))
        return replace(self, rows=self.rows[rows], bags=_part(self.bags, order, rows, index[rows]))


@dataclass(frozen=True, eq=False)
class Seen:
    """Running summaries of the rows and bags so far.

    Attributes
    ----------
    mean, variance, lowest, highest : arrays of shape (d,)
        Those of the features.
    sizes, n_bags, counts : arrays of shape (S,), (S,) and (S, C)
        For each size of bag, how many there were, and their summed counts.
    """

    mean: Array
    variance: Array
    lowest: Array
    highest: Array
    sizes: Array
    n_bags: Array
    counts: Array

    @classmethod
    def nothing(cls, n_features: int, n_classes: int) -> Self:
        features, none = np.zeros(n_features), np.zeros(0)
        return cls(
            features,
            features,
            features + np.inf,
            features - np.inf,
            none,
            none,
            np.zeros((0, n_classes)),
        )

    def plus(self, X: Array, bags: Bags) -> Self:
        weights, before = bags.row_copies, self.sizes @ self.n_bags
        total = before + bags.total_size
        mean = (before * self.mean + products.transposed_times(X, weights)) / total
        squares = before * (self.variance + (self.mean - mean) ** 2)
        variance = (squares + products.squares_about(X, weights, mean)) / total
        lowest = np.minimum(self.lowest, _flat(X.min(axis=0)))
        highest = np.maximum(self.highest, _flat(X.max(axis=0)))

        sizes, kinds = np.unique(np.concatenate([self.sizes, bags.sizes]), return_inverse=True)
        copies = np.concatenate([self.n_bags, bags.bag_copies])
        counts = np.vstack([self.counts, bags.by_weight(bags.counts)])
        counts = np.column_stack([np.bincount(kinds, column) for column in counts.T])
        return type(self)(
            mean, variance, lowest, highest, sizes, np.bincount(kinds, copies), counts
        )

    @property
    def bags(self) -> Bags:
        """One average bag of each size, from which an objective can estimate the prior."""
        counts = self.counts / self.n_bags[:, None]
        return Bags(np.arange(len(counts)), counts, self.sizes, self.sizes, self.n_bags)


def _flat(values: Array) -> Array:
    return np.ravel(values.toarray() if sparse.issparse(values) else values)


def _part(bags: Bags, some: Array | slice, rows: Array | slice, index: Array) -> Bags:
    return replace(
        bags,
        index=index,
        counts=bags.counts[some],
        sizes=bags.sizes[some],
        multiplicity=None if bags.multiplicity is None else bags.multiplicity[rows],
        weights=None if bags.weights is None else bags.weights[some],
        noise=None if bags.noise is None else bags.noise[some],
    )
