"""Dealing whole bags into batches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import bag_hashes
from sklearn_llp._bags.table import Bags


class Part(NamedTuple):
    """Some bags, with their rows side by side in the order of the bags."""

    rows: Array  # positions in X
    bags: Bags


def in_content_order(hashes: Array, bags: Bags) -> Part:
    """Sort bags and rows by their hashes, so that their given order cannot affect a fit."""
    part = Part(np.arange(bags.n_rows), bags)
    order = np.lexsort((*bags.counts.T, bag_hashes(hashes, bags)))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    rows = np.lexsort((hashes, rank[bags.index]))
    return _select(part, rows, rank[bags.index[rows]], order)


def reordered(part: Part, order: Array) -> Part:
    """Keep the bags at the given positions, in that order."""
    lengths = np.bincount(part.bags.index)
    starts, lengths = (np.cumsum(lengths) - lengths)[order], lengths[order]
    index = np.repeat(np.arange(len(order)), lengths)
    rows = np.arange(len(index)) + (starts - (np.cumsum(lengths) - lengths))[index]
    return _select(part, rows, index, order)


def without_idle_rows(part: Part) -> Part:
    """Drop the rows of multiplicity zero."""
    rows = np.flatnonzero(part.bags.multiplicities)
    return _select(part, rows, part.bags.index[rows], slice(None))


def split(part: Part, n_parts: int) -> Iterator[Part]:
    """Cut into parts whose numbers of bags differ by one at most."""
    bag_cuts = np.arange(n_parts + 1) * part.bags.n_bags // n_parts
    row_cuts = np.searchsorted(part.bags.index, bag_cuts).tolist()
    for number, first in enumerate(bag_cuts[:-1].tolist()):
        rows = slice(row_cuts[number], row_cuts[number + 1])
        yield _select(part, rows, part.bags.index[rows] - first, slice(first, bag_cuts[number + 1]))


def padded(bags: Bags, n_rows: int, n_bags: int) -> Bags:
    """Fill a table up with bags of no weight, each with a row. Spare rows count for nothing."""
    extra_bags, real_bags, real_rows = n_bags - bags.n_bags, bags.n_bags, bags.n_rows

    def extended(values: Array | float, real: int, length: int, fill: float) -> Array:
        result = np.full((length, *np.shape(values)[1:]), fill)
        result[:real] = values
        return result

    counts = extended(bags.counts, real_bags, n_bags, 0.0)
    counts[real_bags:, 0] = 1
    multiplicity = None
    if not bags.are_labels:
        copies = 1.0 if bags.multiplicity is None else bags.multiplicity
        multiplicity = extended(copies, real_rows, n_rows, 0.0)
        multiplicity[real_rows : real_rows + extra_bags] = 1
    filler = np.minimum(np.arange(real_bags, real_bags + n_rows - real_rows), n_bags - 1)
    return replace(
        bags,
        index=np.concatenate([bags.index, filler]),
        counts=counts,
        sizes=extended(bags.sizes, real_bags, n_bags, 1.0),
        multiplicity=multiplicity,
        weights=extended(1.0 if bags.weights is None else bags.weights, real_bags, n_bags, 0.0),
        noise=None if bags.noise is None else extended(bags.noise, real_bags, n_bags, 0.0),
    )


def _select(part: Part, rows: Array, index: Array, kept: Array) -> Part:
    bags = part.bags
    return Part(
        part.rows[rows],
        Bags(
            index,
            bags.counts[kept],
            bags.sizes[kept],
            None if bags.multiplicity is None else bags.multiplicity[rows],
            None if bags.weights is None else bags.weights[kept],
            None if bags.noise is None else bags.noise[kept],
            bags.are_labels,
        ),
    )
