"""Overlapping reports with an entry for each row and report, which gives each bag its own score.

Standard errors need that. Training takes the far cheaper `CrossedData`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.joint_totals import joint_rates
from sklearn_llp._objectives.overlap import copies_of_rows, joint_posterior
from sklearn_llp._training.data import Data, InMemoryData, Statistic, take_rows
from sklearn_llp._training.products import RepeatedRows


@dataclass(frozen=True, eq=False)
class OverlappingData(InMemoryData):
    """X holds each row once, and the bags have an entry for each row and report."""

    #: Each entry's row, and how many rows each row stands for.
    rows: Array
    copies: Array
    has_disjoint_bags = False

    def sum(self, statistic: Statistic, *args: Any) -> tuple[Any, ...]:
        return statistic(self._entries, self.bags, *args)

    def for_each_bag(self, function: Callable[..., Array], *args: Any) -> Array:
        return function(self._entries, self.bags, *args)

    def thinned(self, step: int) -> None:
        return None

    def compacted(self) -> Self:
        return self

    def posterior(self, likelihood: Likelihood) -> Array:
        if self.bags.observed.gives_totals:
            return joint_rates(likelihood, self.X, self.bags, self.rows, self.copies)
        cells, members, _ = Membership.of_entries(self.bags, self.rows)
        return joint_posterior(self.X, cells, members)

    @cached_property
    def once(self) -> Data:
        prior = np.tile(self.bags.positive_prior, (len(self.copies), 1))
        return InMemoryData(self.X, Bags.from_soft_labels(prior, self.copies))

    @cached_property
    def _entries(self) -> Any:
        is_like_logits = isinstance(self.X, np.ndarray) and self.X.shape[1] <= self.bags.n_outputs
        return NumPy.take(self.X, self.rows) if is_like_logits else RepeatedRows(self.X, self.rows)


def rows_in_bags(X: Any, bags: Bags, rows: Any) -> tuple[InMemoryData, Any]:
    """Join rows to what `read_supervision` gave. Also give the positions of the rows kept."""
    if bags.reports is None:
        return InMemoryData(take_rows(X, rows), bags), slice(None) if rows is None else rows
    copies = copies_of_rows(bags, rows, X.shape[0])
    is_kept = copies > 0
    kept = np.flatnonzero(is_kept)
    X = X if is_kept.all() else take_rows(X, kept)
    return OverlappingData(X, bags, (np.cumsum(is_kept) - 1)[rows], copies[kept]), kept
