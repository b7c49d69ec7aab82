"""A column of X that is the bags' own share or count, as a join leaves it.

It explains the reports perfectly, so the fit would learn nothing about single rows.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._validation.frames import as_floats, columns_of

_FEWEST_BAGS, _MOST_BAGS = 10, 200
#: No real feature of a bag tells its count with this small a part of the binomial variance left.
_LEAST_CHANCE = 0.05


def refuse_shares_among_features(X: Any, bags: Bags, rows: Array | None) -> None:
    """Refuse a column that is constant in each bag, and in some units that bag's report."""
    if bags.are_labels:
        return
    (order, edges), (parts, kind) = bags.members, bags.observed.by_kind()
    has_shares = np.array([part.gives_shares for part in parts])[kind.astype(np.intp)]
    # Rows of pure bags share their class, so a real feature may well tell it.
    chosen = np.flatnonzero(has_shares & (np.diff(edges) > 1) & (bags.proportions.max(axis=1) < 1))
    if bags.reports is None:
        groups = [chosen]
    else:
        groups = [chosen[bags.reports[chosen] == each] for each in np.unique(bags.reports)]
    for group in groups:
        if len(group) >= _FEWEST_BAGS:
            group = group[:: -(-len(group) // _MOST_BAGS)]
            ends = order[np.concatenate([edges[group], edges[group + 1] - 1])]
            names, table = _constant_columns(X, ends if rows is None else rows[ends])
            if names:
                _compare(names, table, bags.proportions[group], bags.sizes[group, None])


def _compare(names: list[Any], table: Array, shares: Array, sizes: Array) -> None:
    centred = table - table.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    for what, scale in ("share", 1.0), ("count", sizes):
        reported = scale * shares - np.mean(scale * shares, axis=0)
        total = np.sum(reported**2, axis=0)
        by_chance = np.sum(scale**2 * np.abs(shares * (1 - shares)) / sizes, axis=0)
        unexplained = total - (centred.T @ reported) ** 2
        is_copy = (unexplained < np.minimum(total / 100, _LEAST_CHANCE * by_chance)).any(axis=1)
        if is_copy.any():
            raise ValueError(
                f"Column {names[is_copy.argmax()]!r} of X is each bag's own {what} of a class, "
                "perhaps in other units. A model would only copy it, and learn nothing about the "
                "rows. Drop that column from X."
            )


def _constant_columns(X: Any, ends: Array) -> tuple[list[Any], Array]:
    """Give the numeric columns that are equal in each bag's first and last row, and vary."""
    if (columns := columns_of(X)) is not None:
        numbers = ((name, as_floats(column)) for name, column in columns)
        found = {name: each[ends] for name, each in numbers if each is not None}
        names, table = list(found), np.reshape(list(found.values()), (-1, len(ends))).T
    elif sparse.issparse(X):
        table = sparse.csr_array(X)[ends]
        filled = np.flatnonzero(np.bincount(table.indices) >= len(ends) / 2)
        names, table = filled.tolist(), table[:, filled].toarray()
    elif (table := np.asarray(X)).ndim == 2 and table.dtype.kind in "iuf":
        names, table = list(range(table.shape[1])), table[ends]
    else:
        return [], table
    first, last = np.split(table.astype(float), 2)
    # A column of two values can match the shares of two groups of very large bags.
    varies = np.count_nonzero(np.diff(np.sort(first, axis=0), axis=0), axis=0) >= 2
    kept = np.flatnonzero((first == last).all(axis=0) & varies)
    return [names[each] for each in kept], first[:, kept]
