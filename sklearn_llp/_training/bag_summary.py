"""A running summary of the bags of a stream."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._storage import Stored


@dataclass(frozen=True, eq=False)
class BagSummary(Stored):
    """For each of S sizes of bag: that size, the number of bags, and their counts, (S, C)."""

    sizes: Array
    n_bags: Array
    counts: Array

    @classmethod
    def of(cls, bags: Bags, earlier: "BagSummary | None" = None) -> Self:
        """Summarise some bags, together with any earlier ones."""
        if earlier is not None:
            observed = Counts(bags.observed.estimated_counts(bags.sizes))
            plain = Bags(bags.index, observed, bags.sizes, weights=bags.weights)
            bags = Bags.concatenate([earlier.mean_bags, plain])
        sizes, kinds = np.unique(bags.sizes, return_inverse=True)
        counts = bags.by_weight(bags.observed.estimated_counts(bags.sizes))
        n_bags = np.bincount(kinds, bags.bag_copies)
        return cls(sizes, n_bags, NumPy.segment_sum(counts, kinds, len(sizes)))

    @property
    def mean_bags(self) -> Bags:
        """One average bag of each size, from which an objective can estimate the prior."""
        observed = Counts(self.counts / self.n_bags[:, None])
        return Bags(np.arange(len(self.sizes)), observed, self.sizes, self.sizes, self.n_bags)

    @property
    def smoothed_total(self) -> Bags:
        """One bag of all the rows, and one more row of each class, so that no share is zero."""
        counts = 1 + np.maximum(self.counts.sum(axis=0, keepdims=True), 0)
        return Bags(np.arange(1), Counts(counts), counts.sum(axis=1))
