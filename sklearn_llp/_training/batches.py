"""Going through whole bags a few at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags import hashing
from sklearn_llp._bags.table import Bags, Subset


def in_content_order(X: Any, bags: Bags, seed: int) -> Subset:
    """Sort bags and rows by their hashes, so that their given order cannot affect a fit."""
    hashes = hashing.row_hashes(X, seed)
    order = hashing.content_order(hashing.bag_hashes(hashes, bags), bags)
    index = np.argsort(order)[bags.index]
    rows = np.lexsort((hashes, index))
    return bags.part(rows, order, index[rows])


def in_given_order(bags: Bags) -> Subset:
    """Sort bags by their first rows."""
    return bags.take(np.argsort(np.unique(bags.index, return_index=True)[1]))


def one_pass(
    subset: Subset, rng: np.random.Generator, *, shuffle: bool = True, one_row_a_bag: bool = False
) -> Subset:
    """Draw the order of the bags, and the rows that stand for them, for a pass."""
    if shuffle:
        subset = subset.bags.take(rng.permutation(subset.bags.n_bags)).within(subset)
    if not one_row_a_bag:
        return subset
    bags = pick_one(subset.bags, rng.uniform(np.finfo(float).tiny, 1, len(subset.rows)))
    rows = np.flatnonzero(bags.multiplicities)
    return bags.part(rows, slice(None), bags.index[rows]).within(subset)


def in_batches(subset: Subset, n_batches: int) -> Iterator[Subset]:
    """Cut into consecutive batches whose numbers of bags differ by one at most."""
    cuts = np.arange(n_batches + 1, dtype=np.int64) * subset.bags.n_bags // n_batches
    for start, stop in pairwise(cuts.tolist()):
        yield subset.bags.take(slice(start, stop)).within(subset)


def pick_one(bags: Bags, uniforms: Array) -> Bags:
    """Let one random row stand for each whole bag, given a number in (0, 1) for each row."""
    # A row has its bag's highest key with a chance in proportion to its multiplicity.
    keys = bags.by_multiplicity(-1 / np.log(uniforms))
    order = np.lexsort((keys, bags.index))
    multiplicity = np.zeros(bags.n_rows)
    multiplicity[order[np.cumsum(np.bincount(bags.index)) - 1]] = bags.sizes
    return replace(bags, multiplicity=multiplicity)
