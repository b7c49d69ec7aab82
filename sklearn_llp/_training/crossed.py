"""Rows that are in a cell of each of several reports. They are never copied for each.

A large or noisy cell is taken for one row with the mean of its rows' probabilities, so a pass over
the rows is only sums by cell, and those add over any blocks of rows. In memory, reports of small
exact bags and of pools keep their own likelihood of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._objectives.joint_totals import joint_rates
from sklearn_llp._objectives.overlap import discounts, joint_posterior, shared_rows
from sklearn_llp._objectives.retests import JointPools
from sklearn_llp._targets.crossed import read_crossed
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.data import Data, InMemoryData, Statistic, take_rows
from sklearn_llp._training.features import FeatureStats

_CHECKED_ROWS = 20_000


class _Parts(NamedTuple):
    """The cells, by how their loss is found."""

    #: The cells that are taken for one row each.
    summed: Subset
    #: Reports with their rows, and pools with retests, which have a likelihood of their own.
    listed: list[Subset]
    retests: tuple[Array, Subset, JointPools] | None


@dataclass(frozen=True, eq=False)
class CrossedData(Data):
    """Blocks of rows, each with its `Membership`, beside the table of all cells."""

    rows: Data
    #: Each cell as one row whose multiplicity is its size. The weights discount the reports.
    bags: Bags
    #: What turns raw outputs into rates, and back: `Logit`, or a family of totals.
    family: Any = link.Logit
    has_disjoint_bags = False

    @classmethod
    def discounted(
        cls, rows: Data, cells: Bags, is_one_row: Array, family: Any = link.Logit
    ) -> Self:
        """Weigh each report by how much it adds to the others."""
        weights = discounts(
            cells, is_one_row, rows.bags.total_size, lambda values: rows.sum(_shared, values)[0]
        )
        return cls(rows, replace(cells, weights=weights), family)

    @property
    def X(self) -> Any:
        return self.rows.X

    @property
    def once(self) -> Data:
        return self.rows

    @property
    def feature_stats(self) -> FeatureStats:
        return self.rows.feature_stats

    @cached_property
    def by_cell(self) -> InMemoryData:
        """The cells as single rows, where X holds logits."""
        return InMemoryData(self.cell_logits(self.rows.sum(_expected, self.family)[0]), self.bags)

    def sum(self, statistic: Statistic, *args: Any) -> tuple[Any, ...]:
        return self.by_cell.sum(statistic, *args)

    def for_each_bag(self, function: Callable[..., Array], *args: Any) -> Array:
        return self.by_cell.for_each_bag(function, *args)

    def transformed(self, function: Callable[[Any], Array]) -> Self:
        return replace(self, rows=self.rows.transformed(function))

    def reweighted(self, weights: Array) -> Self:
        return replace(self, bags=replace(self.bags, weights=weights))

    def picked(self, seed: int) -> Self:
        raise NotImplementedError("No one row can stand for a cell of crossed reports.")

    def thinned(self, step: int) -> None:
        return None

    def posterior(self, likelihood: Likelihood) -> Array:
        members: Any = self.rows.bags
        if self.bags.observed.gives_totals:
            rows, entries = members.entries(self.bags)
            return joint_rates(likelihood, self.X, entries, rows, members.multiplicities)
        return joint_posterior(self.X, self.bags, members)

    def cell_logits(self, expected: Array) -> Array:
        """Give the logits of a row that has each cell's mean probabilities."""
        return np.asfortranarray(self.family.link(expected / self.bags.sizes[:, None]))

    def summed_loss(self, objective: Objective, expected: Array) -> tuple[float, Array]:
        """Give the loss of the cells that are summed, and its gradient by the expected counts."""
        (cells, table), gradient = self.parts.summed, np.zeros_like(expected)
        if not len(cells):
            return 0.0, gradient
        logits = NumPy.take(self.cell_logits(expected), cells)
        loss, by_logits = objective(logits, table)
        slopes = self.family.slopes(NumPy, logits) if logits.shape[1] == 1 else np.exp(logits)
        gradient[cells] = by_logits / (table.sizes[:, None] * slopes)
        return loss, gradient

    def add_listed_loss(self, objective: Any, logits: Array, gradient: Array) -> float:
        """Give the loss of the other cells, and add to a gradient by the rows' logits."""
        parts, total = [(each, objective) for each in self.parts.listed], 0.0
        if self.parts.retests:
            if objective.bag_effect:
                raise ValueError("Pools with retests take no bag_effect. Leave it at 'auto'.")
            parts.append(self.parts.retests[1:])
        for (rows, table), own in parts:
            loss, by_logits = own(NumPy.take(logits, rows), table)
            gradient[rows] += by_logits
            total += loss
        return total

    @cached_property
    def parts(self) -> _Parts:
        cells, reports = self.bags, np.asarray(self.bags.reports)
        members: Any = self.rows.bags
        is_summed = np.ones(cells.n_bags, bool)
        listed: list[Subset] = []
        if self.X is None:
            return _Parts(cells.select(is_summed), listed, None)
        if retests := JointPools.among(cells, members):
            is_summed = ~retests[0]
        gains = cells.sizes * np.where(cells.observed.gains_from_rows(cells.sizes), 1, -1)
        is_listed = np.bincount(reports, is_summed * gains) > 0
        is_listed |= np.bincount(reports, is_summed & needs_rows(cells)) > 0
        for number in np.flatnonzero(is_listed):
            listed.append(members.rows_of(cells, is_summed & (reports == number)))
        return _Parts(cells.select(is_summed & ~is_listed[reports]), listed, retests)


def needs_rows(cells: Bags) -> Array:
    """Mark the cells whose likelihood is not that of their mean row, however large they are."""
    return cells.observed.gains_from_rows(np.full(cells.n_bags, np.inf))


def read_training_rows(
    X: Any, *supervision: Any, check: Callable[..., None] | None = None, **known: Any
) -> tuple[Data, Array]:
    """Join checked rows to the arguments of `fit`, given what is `known` of the classes.

    Also give the classes. `check` is called with a table of bags and its rows, which for
    crossed reports are only the first ones.
    """
    n_rows, classes = X.shape[0], known.get("classes")
    crossed = read_crossed(*supervision, n_rows=n_rows, classes=classes)
    if crossed is None or known.get("stated") is not None:
        bags, classes, rows = read_supervision(
            *supervision, n_rows=n_rows, needs_counts=None, **known
        )
        if check:
            check(bags, rows)
        return rows_in_cells(X, bags, rows), classes
    if check:
        codes = replace(
            crossed.members, chunks=(crossed.members.chunks[0][:_CHECKED_ROWS],)
        ).codes()
        rows, reports = np.nonzero(codes < crossed.cells.n_bags)
        some = replace(crossed.cells, index=codes[rows, reports], multiplicity=None)
        check(some, rows if crossed.rows is None else crossed.rows[rows])
    once = InMemoryData(take_rows(X, crossed.rows), crossed.members)
    return CrossedData.discounted(once, crossed.cells, crossed.is_one_row), crossed.classes


def rows_in_cells(X: Any, bags: Bags, rows: Any, family: Any = link.Logit) -> Data:
    """Join rows to what `read_supervision` gave, for training."""
    if bags.reports is None:
        return InMemoryData(take_rows(X, rows), bags)
    cells, members, kept = Membership.of_entries(bags, rows)
    X = X if len(kept) == X.shape[0] else take_rows(X, kept)
    return CrossedData(InMemoryData(X, members), cells, family)


def loss_with_retests(likelihood: Likelihood, logits: Array, bags: Bags, rows: Any) -> float | None:
    """Give the joint loss of pools that were retested, from their entries' logits, or else None."""
    if bags.reports is None or not needs_rows(bags).any():
        return None
    by_row = np.empty((rows.max() + 1, logits.shape[1]))
    by_row[rows] = logits
    data: Any = rows_in_cells(by_row, bags, rows)
    if not data.parts.retests:
        return None
    loss, _ = data.summed_loss(likelihood, data.rows.sum(_expected, data.family)[0])
    return loss + data.add_listed_loss(likelihood, data.X, np.zeros_like(data.X))


def _shared(_: Any, members: Membership, values: Array) -> tuple[Array]:
    return (shared_rows(members, values),)


def _expected(logits: Array, members: Membership, family: Any) -> tuple[Array]:
    return (members.cell_sums(family.rates(NumPy, logits)),)
