"""Pools whose members were tested again, alone or in smaller pools (Dorfman 1943).

Who is retested depends on the first result, so the stages are not separate samples. But given the
rows' classes the tests are independent, and their joint likelihood is a recursion from the
smallest pools to the largest.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.mixed import counted_part
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.pools import Pools

_NEVER = 1e-150


@dataclass(frozen=True, eq=False)
class NestedPools(Likelihood):
    """−log P(all results), for a table that puts each row in the smallest of its pools.

    A pool's *surprise* is −log P(it holds no positive row), given the tests inside it. It is the
    sum of those of its rows and of its subpools, each given its own result too.
    """

    #: The pool that each lies in, or their number for none, and the pools from the innermost out.
    parents: Array
    levels: tuple[Array, ...]
    #: The chance of each result, if the pool has no positive row and if it has some.
    if_none: Array
    if_some: Array

    @classmethod
    def among(cls, cells: Bags, members: Membership) -> tuple[Array, Subset, Self] | None:
        """Mark the tests among some cells, and give their table and their likelihood.

        Give None unless some of them overlap, and of any two that do, one holds the other.
        """
        is_test, if_none, if_some = _tests(cells)
        if not is_test.any():
            return None
        n_tests, sizes = int(is_test.sum()), cells.sizes[is_test]
        ranks = np.full(cells.n_bags + 1, n_tests)
        ranks[np.flatnonzero(is_test)[order := np.argsort(sizes, kind="stable")]] = range(n_tests)
        chains = np.append(order, n_tests)[np.sort(ranks[members.codes()], axis=1)]
        above = np.column_stack([chains[:, 1:], np.full(len(chains), n_tests)])
        parents, depths = np.empty(n_tests + 1, np.intp), np.empty(n_tests + 1, np.intp)
        parents[chains] = above
        if np.any(parents[chains] != above) or np.all(parents == n_tests):
            return None
        depths[chains] = np.cumsum(above[:, ::-1] < n_tests, axis=1)[:, ::-1]
        levels = (np.flatnonzero(depths[:-1] == each) for each in range(depths.max(), -1, -1))

        rows = np.flatnonzero(chains[:, 0] < n_tests)
        table = replace(cells, multiplicity=members.multiplicity, weights=None, reports=None)
        likelihood = cls(parents[:-1], tuple(levels), if_none[is_test], if_some[is_test])
        return is_test, table.part(rows, is_test, chains[rows, 0]), likelihood

    @property
    def separable(self) -> bool:
        return False

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        surprises = np.append(bags.total(np.logaddexp(0, logits[:, 0])), 0.0)
        chances = np.empty(bags.n_bags)
        for level in self.levels:
            surprise, if_none = surprises[level], self.if_none[level]
            chances[level] = if_none * np.exp(-surprise) - self.if_some[level] * np.expm1(-surprise)
            given = surprise + np.log(chances[level] / if_none)
            surprises += np.bincount(self.parents[level], given, len(surprises))

        by_surprise = np.append(
            (self.if_none - self.if_some) * np.exp(-surprises[:-1]) / chances, 0
        )
        for level in reversed(self.levels):
            passed_on = self.if_some[level] / chances[level]
            by_surprise[level] += by_surprise[self.parents[level]] * passed_on
        return -np.log(chances), bags.spread(by_surprise)[:, None] * NumPy.sigmoid(logits)


def _tests(cells: Bags) -> tuple[Array, Array, Array]:
    """Mark the tests, and give the chance of each one's result without and with a positive row.

    Beside pools, a labelled row is a test that never errs.
    """
    parts, kind = cells.observed.by_kind()
    found = [(kind == number, part) for number, part in enumerate(parts) if type(part) is Pools]
    if not found:
        return np.zeros(cells.n_bags, bool), np.empty(0), np.empty(0)
    (is_pool, pools), (is_label, counts) = found[0], counted_part(cells.observed)
    positive = pools.positive > 0
    if counts is not None:
        is_label &= (cells.sizes == 1) & (counts.counts.max(axis=1) == 1)
        is_label &= counts.noise is None or counts.noise == 0
        positive = np.where(is_pool, positive, counts.counts[:, 1] > 0)
    rates = np.where(is_pool, pools.if_none, 0.0), np.where(is_pool, pools.if_some, 1.0)
    if_none, if_some = (np.maximum(np.where(positive, each, 1 - each), _NEVER) for each in rates)
    return is_pool | is_label, if_none, if_some
