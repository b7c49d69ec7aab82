"""A running summary of the bags of a stream."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._storage import Stored


@dataclass(frozen=True, eq=False)
class BagSummary(Stored):
    """For each of S sizes of bag: that size, the number of bags, and their sums, (S, C)."""

    sizes: Array
    n_bags: Array
    counts: Array

    @classmethod
    def of(cls, bags: Bags, earlier: "BagSummary | None" = None) -> Self:
        """Summarise some bags, together with any earlier ones."""
        if earlier is not None:
            observed = Counts(bags.observed.sums(bags.sizes))
            plain = Bags(bags.index, observed, bags.sizes, weights=bags.weights)
            bags = Bags.concatenate([earlier.mean_bags, plain])
        sizes, kinds = np.unique(bags.sizes, return_inverse=True)
        counts = bags.by_weight(bags.observed.sums(bags.sizes))
        n_bags = np.bincount(kinds, bags.bag_copies)
        return cls(sizes, n_bags, NumPy.segment_sum(counts, kinds, len(sizes)))

    @property
    def mean_bags(self) -> Bags:
        """One average bag of each size, from which an objective can estimate the prior."""
        observed = Counts(self.counts / self.n_bags[:, None])
        return Bags(np.arange(len(self.sizes)), observed, self.sizes, self.sizes, self.n_bags)

    def constant(self, likelihood: Likelihood) -> Array:
        """Give the raw outputs, (K,), of a constant model of all these bags."""
        return likelihood.start_from_sums(self.counts.sum(axis=0), self.sizes @ self.n_bags)
