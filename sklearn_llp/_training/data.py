"""Training rows, seen by the solver only through sums over blocks of whole bags."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags import hashing
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import pick_one

Statistic = Callable[..., tuple[Array, ...]]
_LARGE = 2**24  # stored entries of X


class Rows(ABC):
    """Features and bags, wherever they are stored."""

    #: The table of all bags. Only its per-bag arrays are read.
    bags: Bags

    @abstractmethod
    def sum(self, statistic: Statistic, *args: Any) -> tuple[Array, ...]:
        """Add up ``statistic(X, bags, *args)``, term by term, over blocks of whole bags."""

    @abstractmethod
    def bag_hashes(self, seed: int) -> Array:
        """Hash each bag's contents."""

    @abstractmethod
    def reweighted(self, weights: Array) -> Self:
        """Give the same rows with other weights on the bags."""

    @abstractmethod
    def picked(self, seed: int) -> Self:
        """Give the same rows, with a random one standing for each bag."""

    def thinned(self, step: int) -> "Rows | None":
        """Give every `step`-th bag, if the rows are so many that a rough fit on those pays."""
        return None

    def itemised(self) -> Self:
        """Give the same rows with an entry in `bags` for each bag, where like ones were merged."""
        return self


@dataclass(frozen=True, eq=False)
class RowsInMemory(Rows):
    """A single block."""

    X: Array
    bags: Bags

    def sum(self, statistic: Statistic, *args: Any) -> tuple[Array, ...]:
        return statistic(self.X, self.bags, *args)

    def thinned(self, step: int) -> Rows | None:
        if self.X.size < _LARGE:
            return None
        rows, bags = self.bags.select(np.arange(self.bags.n_bags) % step == 0)
        return RowsInMemory(self.X[rows], bags)

    def bag_hashes(self, seed: int) -> Array:
        return hashing.bag_hashes(hashing.row_hashes(self.X, seed), self.bags)

    def reweighted(self, weights: Array) -> Self:
        return replace(self, bags=replace(self.bags, weights=weights))

    def picked(self, seed: int) -> Self:
        uniforms = hashing.as_uniforms(hashing.row_hashes(self.X, seed))
        return replace(self, bags=pick_one(self.bags, uniforms))
