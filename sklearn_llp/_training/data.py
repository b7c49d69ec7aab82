"""Training rows with their bags, wherever they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags import hashing, survey_weights
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training import products
from sklearn_llp._training.batches import pick_one
from sklearn_llp._training.features import FeatureStats

Statistic = Callable[..., tuple[Any, ...]]
#: The stored entries of X from which a rough fit on a sample pays.
LARGE = 2**24


class Data(ABC):
    """Rows and bags. A model that reads them only through these methods also runs on Dask."""

    #: The rows, if they are in memory, and otherwise None.
    X: Any
    #: The table of all bags. Unless the rows are in memory, only its arrays by bag hold.
    bags: Bags
    #: Whether no row is in two bags, so that some can be held out.
    has_disjoint_bags: ClassVar[bool] = True
    #: Whether rows that are not in memory hold categories, text or gaps.
    has_raw_blocks: bool = False

    @abstractmethod
    def sum(self, statistic: Statistic, *args: Any) -> tuple[Any, ...]:
        """Add up ``statistic(X, bags, *args)``, term by term, over blocks of whole bags."""

    @abstractmethod
    def for_each_bag(self, function: Callable[..., Array], *args: Any) -> Array:
        """Gather ``function(X, bags, *args)``, which has an entry for each bag of a block."""

    @abstractmethod
    def transformed(self, function: Callable[[Any], Array]) -> Self:
        """Give the same bags, with a function of the rows, such as their logits, as X."""

    @abstractmethod
    def reweighted(self, weights: Array) -> Self:
        """Give the same rows with other weights on the bags."""

    @abstractmethod
    def picked(self, seed: int) -> Self:
        """Give the same rows, with a random one standing for each bag."""

    @abstractmethod
    def thinned(self, step: int) -> "Data | None":
        """Give every `step`-th bag, if the rows are so many that a rough fit on those pays."""

    @cached_property
    def sample(self) -> "Data | None":
        """An eighth of the bags, if the rows are so many that rough work on those pays."""
        return self.thinned(8) if self.bags.weights is None else None

    @property
    def once(self) -> "Data":
        """Each row a single time, however many bags it is in."""
        return self

    @cached_property
    def feature_stats(self) -> FeatureStats:
        """The means and variances of the columns of a matrix."""
        return self.once.sum(_measure)[0]

    def example_rows(self) -> tuple[Any, Array]:
        """Give rows in memory to derive a model's terms from, and how many each stands for."""
        return self.X, self.bags.row_copies

    def in_enough_precision(self) -> Self:
        """Convert a float32 matrix to float64, if its columns' offsets or scales need that."""
        mean, deviation = np.abs(self.feature_stats.mean), self.feature_stats.deviation
        is_sound = (mean < 1e3 * deviation) & (deviation > 1e-12) & (deviation < 1e12)
        is_blank = (deviation == 0) & ((mean == 0) | (mean > 1e-12) & (mean < 1e12))
        is_fine = getattr(self.X, "dtype", None) == np.float64 or np.all(is_sound | is_blank)
        return self if is_fine else self.transformed(in_double_precision)

    def at_effective_sizes(self) -> Self:
        """Shrink bags of exact counts that share no rows, if their rows have survey weights."""
        return self

    def compacted(self) -> Self:
        """Drop the bags of weight zero, where that saves later work."""
        return self

    def bag_means(self) -> "Data":
        """Let each bag's mean row stand for all its rows, where that saves later work."""
        return self

    def posterior(self, likelihood: Likelihood) -> Array:
        """Give each row's probabilities given its bags, where X holds logits in memory."""
        return likelihood.posterior(self.X, self.bags)

    def itemised(self) -> Self:
        """Give the same rows with an entry in `bags` for each bag, where like ones were merged."""
        return self

    def in_memory(self, otherwise: str) -> "InMemoryData":
        """Require the rows to be in memory, or raise the given message."""
        raise ValueError(otherwise)

    def content_order(self, seed: int) -> Array:
        """Sort the bags in a random order that depends only on their contents."""
        return hashing.content_order(self.for_each_bag(_bag_hashes, seed), self.bags)


@dataclass(frozen=True, eq=False)
class InMemoryData(Data):
    """A single block."""

    X: Any
    bags: Bags

    def sum(self, statistic: Statistic, *args: Any) -> tuple[Any, ...]:
        return statistic(self.X, self.bags, *args)

    def for_each_bag(self, function: Callable[..., Array], *args: Any) -> Array:
        return function(self.X, self.bags, *args)

    def transformed(self, function: Callable[[Any], Array]) -> Self:
        return replace(self, X=function(self.X))

    def reweighted(self, weights: Array) -> Self:
        return replace(self, bags=replace(self.bags, weights=weights))

    def picked(self, seed: int) -> Self:
        uniforms = hashing.as_uniforms(hashing.row_hashes(given_rows(self.X), seed))
        return replace(self, bags=pick_one(self.bags, uniforms))

    def thinned(self, step: int) -> Data | None:
        if self.X.size < LARGE:
            return None
        return self.subset(self.bags.select(np.arange(self.bags.n_bags) % step == 0))

    def at_effective_sizes(self) -> Self:
        bags = self.bags
        if bags.multiplicity is None:
            return self
        factors = survey_weights.shrinkage(survey_weights.weight_table(bags), bags.sizes)
        return self if factors is None else replace(self, bags=survey_weights.shrunk(bags, factors))

    def compacted(self) -> Self:
        return self.subset(self.bags.select_weighted(self.bags.bag_copies))

    def bag_means(self) -> Data:
        bags = self.bags
        if bags.n_rows < 2 * bags.n_bags or not self.has_disjoint_bags:
            return self
        means = products.pooled(self.X, bags.multiplicities / bags.spread(bags.sizes), bags)
        collapsed = replace(bags, index=np.arange(bags.n_bags), multiplicity=bags.sizes)
        return InMemoryData(means.astype(np.float64), collapsed)

    def in_memory(self, otherwise: str) -> Self:
        return self

    def subset(self, subset: Subset) -> Self:
        """Copy the rows of some of the bags."""
        return replace(self, X=take_rows(self.X, subset.rows), bags=subset.bags)


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """Rows as they were given, beside the features that a model's `_prepare` made of them."""

    rows: Any
    #: What makes the same features of new rows.
    basis: Any
    features: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def size(self) -> int:
        return self.features.size

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, rows=take_rows(self.rows, rows), features=self.features[rows])


def given_rows(X: Any) -> Any:
    """Give rows as they were before any model prepared them."""
    return X.rows if isinstance(X, PreparedRows) else X


def take_rows(X: Any, rows: Array | None) -> Any:
    """Select rows by position. None is all of them."""
    return X if rows is None else getattr(X, "iloc", X)[rows]


def in_double_precision(X: Any) -> Any:
    return X.astype(np.float64, copy=False)


def _measure(X: Any, bags: Bags) -> tuple[FeatureStats]:
    with np.errstate(over="ignore", invalid="ignore"):  # `in_enough_precision` sees to these
        return (FeatureStats.of(X, bags.row_copies, ranges=False),)


def _bag_hashes(X: Any, bags: Bags, seed: int) -> Array:
    return hashing.bag_hashes(hashing.row_hashes(given_rows(X), seed), bags)
