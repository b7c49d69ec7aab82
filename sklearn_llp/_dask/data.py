"""Training rows as blocks of whole bags, which stay where Dask keeps them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, getitem
from typing import Any, Self

import dask
import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from sklearn_llp._arrays import Array
from sklearn_llp._bags import survey_weights
from sklearn_llp._bags.table import Bags
from sklearn_llp._dask.partitions import reduced, task
from sklearn_llp._dask.store import Store, packed, unpacked
from sklearn_llp._dask.tables import Examples
from sklearn_llp._training import data as in_memory
from sklearn_llp._training.data import Data, InMemoryData, Statistic

#: The most bytes to put in one graph, well below the size at which Dask warns.
_GRAPH_BYTES = 4e6
#: The most rows that the client gets, to derive a model's terms from.
_MOST_EXAMPLES = 2**16


@dataclass(frozen=True, eq=False)
class DaskData(Data):
    """Kept blocks of features, each with the kept table of its own bags."""

    store: Store
    features: list[Delayed]
    tables: list[Delayed]
    #: On the client: the blocks' bags in turn, each as one row whose multiplicity is its size.
    bags: Bags
    bags_in_block: list[int]
    #: The number that each of `bags` would have in memory. Without them, there is no thinning.
    ranks: Array | None = None
    n_entries: int = 0
    #: Whether the bags are labels, which stay with their rows. `bags` then has one for each class.
    merged: bool = False
    has_raw_blocks: bool = False
    X: None = None

    def sum(self, statistic: Statistic, *args: Any) -> tuple[Array, ...]:
        total = reduced(_add, self._each(_apply, statistic, args))
        # The arguments may have some numbers for each cell. Scattered, they could be lost.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            return total.compute(optimize_graph=False)

    def example_rows(self) -> tuple[Any, Array]:
        n_rows = sum(dask.compute(*(task(attrgetter("n_rows"), table) for table in self.tables)))
        (examples,) = self.sum(Examples.of_block, _MOST_EXAMPLES / n_rows)
        return examples.as_rows(is_complete=n_rows <= _MOST_EXAMPLES)

    def reweighted(self, weights: Array) -> Self:
        tables = send(self.store, _with_weights, self.tables, self._by_block(weights))
        return replace(self, tables=tables, bags=replace(self.bags, weights=weights))

    def at_effective_sizes(self) -> Self:
        parts = dask.compute(*(task(survey_weights.weight_table, each) for each in self.tables))
        if (factors := survey_weights.shrinkage(np.vstack(parts), self.bags.sizes)) is None:
            return self
        tables = send(self.store, survey_weights.shrunk, self.tables, self._by_block(factors))
        return replace(self, tables=tables, bags=survey_weights.shrunk(self.bags, factors))

    def picked(self, seed: int) -> Self:
        return replace(self, tables=self.store.keep(self._each(_picked, seed)))

    def thinned(self, step: int) -> Data | None:
        # The very bags that a fit in memory starts on, or the two would stop at different points.
        if self.ranks is None or self.n_entries < in_memory.LARGE:
            return None
        chosen = self.ranks % step == 0
        blocks = zip(self.features, self.tables, self._by_block(chosen), strict=True)
        features, tables, masks = zip(*(each for each in blocks if each[2].any()), strict=True)
        selected = send(self.store, Bags.select, list(tables), list(masks))
        return DaskData(
            self.store,
            self.store.keep(
                [task(_rows_of, *pair) for pair in zip(features, selected, strict=True)]
            ),
            self.store.keep([task(getitem, each, 1) for each in selected]),
            self.bags.select(chosen)[1],
            [mask.sum() for mask in masks],
        )

    def itemised(self) -> Self:
        if not self.merged:
            return self
        pieces = dask.compute(*(task(_labels_and_weights, table) for table in self.tables))
        codes, weights = map(np.concatenate, zip(*pieces, strict=True))
        bags = Bags.from_labels(codes, self.bags.n_classes, weights)
        return replace(self, bags=bags, merged=False)

    def for_each_bag(self, function: Callable[..., Array], *args: Any) -> Array:
        return np.concatenate(dask.compute(*self._each(function, *args)))

    def transformed(self, function: Callable[[Array], Array]) -> Self:
        shared = dask.delayed(partial(_transformed, function), traverse=False)
        features = self.store.keep([shared(X) for X in self.features])
        return replace(self, features=features, has_raw_blocks=False)

    def _by_block(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(self.bags_in_block)[:-1])

    def _each(self, function: Callable[..., Any], *args: Any) -> list[Delayed]:
        # As a task of their own, the arguments reach each worker once.
        shared = task(tuple, list(args))
        call = dask.delayed(partial(_call, function), name=function.__name__.strip("_"))
        return [call(*block, shared) for block in zip(self.features, self.tables, strict=True)]


def send(
    store: Store, function: Callable[..., Any], parts: list[Delayed], values: list[Any]
) -> list[Delayed]:
    """Keep ``function(part, value)`` for each block, given values that are on the client.

    They travel in graphs, since what is scattered would be lost with its worker.
    """
    tasks = [task(function, *pair) for pair in zip(parts, values, strict=True)]
    step = max(1, int(_GRAPH_BYTES / max(map(sizeof, values))))
    return [kept for at in range(0, len(tasks), step) for kept in store.keep(tasks[at : at + step])]


def _call(function: Callable[..., Any], X: Array, bags: Bags, args: tuple[Any, ...]) -> Any:
    return function(unpacked(X), bags, *args)


def _transformed(function: Callable[[Array], Array], X: Array) -> Any:
    return packed(function(unpacked(X)))


def _apply(X: Array, bags: Bags, statistic: Statistic, args: tuple[Any, ...]) -> tuple[Array, ...]:
    return InMemoryData(X, bags).sum(statistic, *args)


def _add(*terms: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(sum(rest, first) for first, *rest in zip(*terms, strict=True))


def _picked(X: Array, bags: Bags, seed: int) -> Bags:
    return InMemoryData(X, bags).picked(seed).bags


def _rows_of(X: Array, selected: tuple[Array, Bags]) -> Array:
    return packed(unpacked(X)[selected[0]])


def _with_weights(bags: Bags, weights: Array) -> Bags:
    return replace(bags, weights=weights)


def _labels_and_weights(bags: Bags) -> tuple[Array, Array]:
    return bags.observed.counts.argmax(axis=1), bags.bag_copies
