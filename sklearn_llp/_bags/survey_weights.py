"""Bags whose rows have survey weights, which are no numbers of independent copies."""

from dataclasses import replace

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags

#: The mean weight up to which fractional weights are a survey's. Collapsed rows have far more.
_MOST_MEAN_WEIGHT = 1.5


def weight_table(bags: Bags) -> Array:
    """Give each bag's number of rows, of fractional weights, and its sum of squared weights."""
    weights = bags.multiplicities
    columns = weights > 0, weights % 1 > 0, weights**2
    return np.column_stack([np.bincount(bags.index, each, bags.n_bags) for each in columns])


def shrinkage(table: Array, sizes: Array) -> Array | None:
    """Give the factors that bring bags to their effective sizes (Kish 1965), if any is needed.

    Otherwise a share would vary more than the likelihood allows, and steep slopes would explain it.
    """
    n_rows, n_fractional, squares = table.T
    if not n_fractional.any() or sizes.sum() > _MOST_MEAN_WEIGHT * n_rows.sum():
        return None
    return np.minimum(sizes / squares, 1)


def shrunk(bags: Bags, factors: Array) -> Bags:
    """Scale each bag's weights and exact counts by its factor."""
    return replace(
        bags,
        observed=Counts(np.asfortranarray(bags.observed.counts * factors[:, None])),
        sizes=bags.sizes * factors,
        multiplicity=bags.multiplicities * bags.spread(factors),
    )
