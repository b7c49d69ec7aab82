"""Pools that share rows: retests (Dorfman 1943), and the rows and columns of array testing.

Who is retested depends on the first result, so the stages are not separate samples. But given the
rows' classes the tests are independent. A pool holds a positive row if any of its *parts* does:
the largest pools inside it, and the sets of its other rows that have the same tests. Belief
propagation on that graph gives the joint likelihood. It is exact where pools are nested, and
Bethe's approximation where they cross (Yedidia, Freeman and Weiss 2005).
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.mixed import counted_part
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.pools import Pools

_NEVER = 1e-100
_MOST_SWEEPS, _SETTLED = 50, 1e-6


class _Stage(NamedTuple):
    """Pools that share no rows, all their parts, and the place of each part's pool among them."""

    pools: Array
    parts: Array
    owners: Array

    def messages(self, beliefs: Array, to_pools: Array, to_parts: Array) -> tuple[Array, Array]:
        """Update the log-odds that each pool's parts give it, and that it gives each of them."""
        of_pools = beliefs[self.pools] - to_pools
        surprises = np.logaddexp(0, beliefs[self.parts] - to_parts)
        whole = np.bincount(self.owners, surprises)
        others = whole[self.owners] - surprises
        return _log_odds(whole), others - np.logaddexp(-of_pools[self.owners], _log_odds(others))


@dataclass(frozen=True, eq=False)
class JointPools(Likelihood):
    """−log P(all results), for a table whose bags are the sets of rows that have the same tests.

    The graph's nodes are the pools and then those sets. A node's *belief* is the log-odds that it
    holds a positive row, and its *surprise* is −log P(it holds none).
    """

    #: From the smallest pools to the largest.
    stages: tuple[_Stage, ...]
    #: The chance of each result, if the pool has no positive row and if it has some.
    if_none: Array
    if_some: Array

    @classmethod
    def among(cls, cells: Bags, members: Membership) -> tuple[Array, Subset, Self] | None:
        """Mark the tests among some cells, and give their table and their likelihood.

        Give None unless some of them overlap. So do crossed pools that test all rows alike:
        their composite likelihood is unbiased and quick, and Bethe's is poorest without retests.
        """
        is_test, if_none, if_some = _tests(cells)
        if not is_test.any():
            return None
        tests = np.flatnonzero(is_test)[np.argsort(cells.sizes[is_test], kind="stable")]
        numbers = np.full(cells.n_bags + 1, len(tests))
        numbers[tests] = range(len(tests))
        chains = np.sort(numbers[members.codes()], axis=1)
        if np.all(chains[:, 1:] == len(tests)):
            return None
        rows = np.flatnonzero(chains[:, 0] < len(tests))
        chains, index = np.unique(chains[rows], axis=0, return_inverse=True)
        pools, parts = _parts_of_pools(chains, len(tests))
        has_retests = np.ptp(np.sum(chains < len(tests), axis=1)) or cells.sizes[tests[0]] == 1
        if not has_retests and np.bincount(parts).max() > 1:
            return None

        stages, reports = [], np.asarray(cells.reports)[tests][pools]
        for number in sorted(np.unique(reports), key=lambda each: pools[reports == each].mean()):
            own, owners = np.unique(pools[reports == number], return_inverse=True)
            stages.append(_Stage(own, parts[reports == number], owners))
        table = replace(cells, multiplicity=members.multiplicity, weights=None, reports=None)
        sets = table.part(rows, tests[chains[:, 0]], index.ravel())
        return is_test, sets, cls(tuple(stages), if_none[tests], if_some[tests])

    @property
    def separable(self) -> bool:
        return False

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """The loss is not a sum over bags, so they share it equally."""
        surprises = bags.total(np.logaddexp(0, logits[:, 0]))
        before = _log_odds(surprises)
        beliefs = np.append(np.log(self.if_some / self.if_none), before)
        log_chance = self._propagate(beliefs) + np.log(self.if_none).sum() - surprises.sum()
        gains = np.exp(np.logaddexp(0, -before) - np.logaddexp(0, -beliefs[len(self.if_none) :]))
        gradient = bags.spread(1 - gains)[:, None] * NumPy.sigmoid(logits)
        return np.full(bags.n_bags, -log_chance / bags.n_bags), gradient

    def _propagate(self, beliefs: Array) -> float:
        """Update the beliefs in place. Give −log P(no row is positive | results)."""
        stages, n_stages = self.stages, len(self.stages)
        sent = [(np.zeros(len(each.pools)), np.zeros(len(each.parts))) for each in stages]
        for _ in range(_MOST_SWEEPS):
            earlier = NumPy.sigmoid(beliefs)
            for number in [*range(n_stages), *range(n_stages - 2, -1, -1)]:
                stage, old = stages[number], sent[number]
                new = sent[number] = stage.messages(beliefs, *old)
                beliefs[stage.pools] += new[0] - old[0]
                beliefs[stage.parts] += new[1] - old[1]
            if np.abs(NumPy.sigmoid(beliefs) - earlier).mean() < _SETTLED:
                break

        normalisers = np.logaddexp(0, beliefs)
        total = normalisers[len(self.if_none) :].sum()
        for stage, old in zip(stages, sent, strict=True):
            of_pools = beliefs[stage.pools] - old[0] + stage.messages(beliefs, *old)[0]
            total += np.logaddexp(0, of_pools).sum() - normalisers[stage.parts].sum()
        return total


def _log_odds(surprises: Array) -> Array:
    return surprises + np.log(np.maximum(-np.expm1(-surprises), 1e-300))


def _parts_of_pools(chains: Array, n_pools: int) -> tuple[Array, Array]:
    """List each pool with each of its parts, given each set's pools from the smallest up."""
    sets, places = np.nonzero(chains < n_pools)
    shape = len(chains), n_pools + 1
    members = sparse.csr_array((np.ones(len(sets)), (sets, chains[sets, places])), shape)
    shared = (members.T @ members).tocsr()
    n_sets, parts = shared.diagonal(), np.indices(chains.shape)[0] + n_pools
    for inner, outer in combinations(range(places.max() + 1), 2):
        is_inside = shared[chains[:, inner], chains[:, outer]] == n_sets[chains[:, inner]]
        parts[is_inside, outer] = chains[is_inside, inner]
    n_nodes = n_pools + len(chains)
    return np.divmod(np.unique(chains[sets, places] * n_nodes + parts[sets, places]), n_nodes)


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
