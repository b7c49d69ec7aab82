"""What workers do to turn partitions into blocks: check the rows, and describe their bags."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._dask.partitions import naming_partition
from sklearn_llp._dask.shuffle import RowGroup
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._validation.alignment import align
from sklearn_llp._validation.columns import as_numbers, as_weights, factorize
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp._validation.ids import Grouping, refuse_missing_ids
from sklearn_llp._validation.labels import read_labels

#: Turns a partition of X into a checked array.
Prepare = Callable[[Any], Array]


class IdTotals(NamedTuple):
    """A block's distinct ids or labels, with an entry for each in the other fields."""

    ids: Array
    sizes: Array
    squares: Array  # the sum of the squared weights
    n_rows: Array
    n_counted: Array  # the rows of positive weight
    proportions: Array | None


class Members(NamedTuple):
    """For each row of positive weight: its id's place among those of positive size."""

    index: Array
    weights: Array | None


class Block(NamedTuple):
    """All None, for a block with no rows."""

    X: Array = None
    members: Members | None = None
    totals: IdTotals | None = None


def read_group(prepare: Prepare, partition: dict[str, Any], number: int) -> RowGroup | None:
    """Check a partition of rows with bag ids."""
    if not partition["X"].shape[0]:
        return None
    with naming_partition(number):
        ids, codes, _ = factorize(partition["bag_ids"], "bag_ids")
        refuse_missing_ids(codes < 0, "bag_ids")
        shares = partition["proportions"]
        shares = None if shares is None else as_numbers(shares, "proportions")
        return RowGroup(prepare(partition["X"]), ids[codes], weights_of(partition), shares)


def block_of_bags(group: RowGroup | None) -> Block:
    """Group the rows of whole bags, and take each bag's proportions from its rows, if given."""
    if group is None:
        return Block()
    ids, codes, is_sorted = factorize(group.ids, "bag_ids")
    order = np.argsort(codes, kind="stable")
    group, codes = group.take(order), codes[order]
    block = _block(group.X, ids, codes, group.weights)
    if group.proportions is None:
        return block
    assert block.totals is not None
    grouping = Grouping(None, ids, is_sorted, codes, group.weights, block.totals.sizes)
    shares = align(group.proportions, grouping, "proportions").table
    return block._replace(totals=block.totals._replace(proportions=shares))


def block_of_labels(prepare: Prepare, partition: dict[str, Any], number: int) -> Block:
    """Check a partition of labelled rows, which is a block as it stands."""
    if not partition["X"].shape[0]:
        return Block()
    if is_bag_targets(partition["y"]):
        raise ValueError(
            "Bag targets cannot be spread over Dask partitions. Pass them as they are, in memory, "
            "or call fit(X, bag_ids, proportions) with a Dask column of ids."
        )
    with naming_partition(number):
        return _block(prepare(partition["X"]), *read_labels(partition["y"]), weights_of(partition))


def describe(block: Block) -> tuple[IdTotals | None, int, bool]:
    """Give what the client needs of a block: its totals, its entries, and whether it is raw."""
    return block.totals, 0 if block.X is None else block.X.size, is_raw(block.X)


def is_raw(X: Any) -> bool:
    return isinstance(X, FeatureTable)


def as_block(X: Any) -> Any:
    """Give checked rows in the form that is quickest to go through, or least to keep."""
    if not is_raw(X):
        return X if sparse.issparse(X) else np.ascontiguousarray(X)
    with np.errstate(over="ignore"):
        narrow = X.values.astype(np.float32)
    is_same = X.levels and np.array_equal(narrow, X.values, equal_nan=True)
    return replace(X, values=narrow) if is_same else X


def table_of_bags(members: Members, bags: Bags) -> Bags:
    """Give a table whose rows are unknown those of a block."""
    return replace(bags, index=members.index, multiplicity=members.weights)


def table_of_labels(members: Members, numbering: tuple[Array, int]) -> Bags:
    numbers, n_classes = numbering
    return Bags.from_labels(numbers[members.index], n_classes, members.weights)


def weights_of(partition: dict[str, Any]) -> Array | None:
    given, n_rows = partition["sample_weight"], partition["X"].shape[0]
    if given is None:
        return None
    # Only in the whole must some weight be positive.
    if not as_numbers(given, "sample_weight").any():
        return np.zeros(n_rows)
    weights = as_weights(given, "sample_weight", n_rows)
    return np.ones(n_rows) if weights is None else weights


def _block(X: Array, ids: Array, codes: Array, weights: Array | None) -> Block:
    n_rows = np.bincount(codes, minlength=len(ids))
    sizes = np.bincount(codes, weights, len(ids)).astype(np.float64)
    squares = sizes if weights is None else np.bincount(codes, weights**2, len(ids))
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        X, codes, weights = X[kept], codes[kept], weights[kept]
    totals = IdTotals(ids, sizes, squares, n_rows, np.bincount(codes, minlength=len(ids)), None)
    if weights is not None and (weights == 1).all():
        weights = None
    members = Members((np.cumsum(sizes > 0) - 1)[codes], weights)
    return Block(as_block(X), members, totals)
