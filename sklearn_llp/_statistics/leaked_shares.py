"""A column of X that is the bags' own share, count, mean or total, as a join leaves it.

It explains the reports perfectly, so the fit would learn nothing about single rows.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import gammaln, logit, ndtr
from scipy.stats import iqr, rankdata

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.totals import OutcomeScale
from sklearn_llp._validation.counts import rounding_unit
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp._validation.frames import (
    as_array,
    as_floats,
    as_series,
    columns_of,
    indexable_rows,
)
from sklearn_llp._validation.spelling import number

_FEWEST_BAGS, _MOST_BAGS = 10, 200
#: No real feature of a bag tells its count with this small a part of the binomial variance left.
_LEAST_CHANCE = 0.05
#: The variance of amounts is unknown, so only a column that leaves this part of it is a copy.
_LEAST_ERROR = 1e-6
#: To judge their order, the means of amounts are taken to err by this part of their quartiles' gap.
_LEAST_NOISE = 0.03
#: A column follows the shares too well if chance would have swapped this many more pairs of bags,
#: and if the bags have so many orders (as a logarithm) that luck does not hit the right one.
_FEWEST_SWAPS, _FEWEST_ORDERS = 10, 14


def refuse_shares_among_features(
    X: Any, bags: Bags, rows: Array | None, scale: OutcomeScale | None = None
) -> None:
    """Refuse a column that is constant in each bag, and on some scale that bag's report.

    Totals come in the standard units of a `scale`.
    """
    if bags.are_labels:
        return
    X = indexable_rows(X)
    (order, edges), (parts, kind) = bags.members, bags.observed.by_kind()
    is_chosen, is_mixed = np.diff(edges) > 1, np.ones(bags.n_bags, bool)
    if scale is not None:
        means, sizes = scale.rates_of(bags)[:, None], scale.exposure * bags.sizes
    else:
        means, sizes = bags.proportions, bags.sizes
        has_shares = np.array([part.gives_shares for part in parts])[kind.astype(np.intp)]
        # Rows of pure bags share their class, so a real feature may well tell it.
        is_chosen, is_mixed = is_chosen & has_shares, means.max(axis=1) < 1
    reports = np.zeros(bags.n_bags) if bags.reports is None else bags.reports
    for report in np.unique(reports):
        is_own = is_chosen & (reports == report)
        mixed, pure = np.flatnonzero(is_own & is_mixed), np.flatnonzero(is_own & ~is_mixed)
        if len(mixed) >= _FEWEST_BAGS:
            group = np.hstack([each[:: len(each) // _MOST_BAGS + 1] for each in (mixed, pure)])
            ends = order[np.concatenate([edges[group], edges[group + 1] - 1])]
            names, table = _constant_columns(X, ends if rows is None else rows[ends])
            if not names:
                continue
            # Columns with the same gaps are compared together, on the bags that they cover.
            covered, pattern = np.unique(np.isfinite(table), axis=1, return_inverse=True)
            for which, is_known in enumerate(covered.T):
                columns, some = np.flatnonzero(pattern == which), group[is_known]
                if is_mixed[some].sum() >= _FEWEST_BAGS:
                    part = [names[each] for each in columns], table[is_known][:, columns]
                    _compare(
                        *part, means[some], sizes[some, None], is_mixed[some], scale is not None
                    )


def _compare(
    names: list[Any], table: Array, means: Array, sizes: Array, is_mixed: Array, are_amounts: bool
) -> None:
    mean, total = ("mean", "total") if are_amounts else ("share", "count")
    variance = None if are_amounts else np.abs(means * (1 - means)) / sizes
    is_monotone, is_too_sure = _compare_orders(table, means, variance, is_mixed)
    table, means, sizes = table[is_mixed], means[is_mixed], sizes[is_mixed]
    variance = None if variance is None else variance[is_mixed]
    findings = [
        (mean, _are_copies(table, means, variance, np.ones_like(sizes))),
        (total, _are_copies(table, means, variance, sizes)),
        (mean, is_too_sure),
    ]
    if is_monotone.any():
        findings.append((mean, is_monotone & _are_links(table, means, variance)))
    for what, is_copy in findings:
        if is_copy.any():
            raise ValueError(
                f"Column {names[is_copy.argmax()]!r} of X is each bag's own {what}, perhaps "
                "rounded, ranked or on another scale. A model would only copy it, and learn "
                "nothing about the rows. Drop that column from X."
            )


def _are_copies(table: Array, means: Array, variance: Array | None, scale: Array) -> Array:
    """Mark the columns that are, in some units, `scale` times a column of `means`."""
    # A total in other units may also differ by a multiple of the bag's size.
    basis = linalg.orth(np.hstack([np.ones_like(scale), scale]))
    columns, reported = (each - basis @ (basis.T @ each) for each in (table, scale * means))
    columns /= np.linalg.norm(columns, axis=0) + 1e-300
    total = np.sum(reported**2, axis=0)
    least = _LEAST_ERROR * total
    if variance is not None:
        least = np.minimum(total / 100, _LEAST_CHANCE * np.sum(scale**2 * variance, axis=0))
    unexplained = total - (columns.T @ reported) ** 2
    is_copy = unexplained < least
    for column, output in np.argwhere(unexplained < total / 2):
        is_copy[column, output] |= _are_rounded_alike(
            table[:, column], scale[:, 0] * means[:, output]
        )
    return is_copy.any(axis=1)


def _are_links(table: Array, means: Array, variance: Array | None) -> Array:
    """Mark logarithms and logits. Few or very large bags show these, where their order cannot."""
    is_positive, ones = means.min(axis=0) > 0, np.ones((len(means), 1))
    means = means[:, is_positive]
    if variance is None:
        return _are_copies(table, np.log(means), None, ones)
    values, steps = np.hstack([np.log(means), logit(means)]), [means, means * (1 - means)]
    # The median, since a line can pass through the few extreme bags whose noise is vast.
    typical = np.hstack([np.median(variance[:, is_positive] / each**2, axis=0) for each in steps])
    return _are_copies(table, values, typical, ones)


def _compare_orders(
    table: Array, means: Array, variance: Array | None, is_mixed: Array
) -> tuple[Array, Array]:
    """Mark the columns that sort the bags as some column of `means` does, or in reverse.

    Also mark those that do it better than the true rate could, since noise swaps close bags. Pure
    bags only count against that: without them, a rare class's share is one over the bag's size.
    """
    means = means.astype(np.float32)  # so that equal fractions are tied
    if variance is None:
        variance = np.broadcast_to((_LEAST_NOISE * iqr(means, axis=0)) ** 2, means.shape)
    ranks = [rankdata(each, axis=0) - (len(each) + 1) / 2 for each in (table, means)]
    of_table, of_means = (each / (np.linalg.norm(each, axis=0) + 1e-300) for each in ranks)
    correlations = of_table.T @ of_means
    is_monotone, is_too_sure = np.zeros((2, table.shape[1]), bool)
    for column, output in np.argwhere(np.abs(correlations) > 0.7):
        values, own, noise = table[:, column], means[:, output], variance[:, output]
        first, second = np.nonzero(values[:, None] > values)
        gaps = np.sign(correlations[column, output]) * (own[first] - own[second])
        # A copy may swap a few pairs, as when the report was rounded and the column was not.
        if (n_swaps := np.count_nonzero(gaps < 0)) > len(gaps) / 50:
            continue
        chances = ndtr(-np.abs(gaps) / np.sqrt(noise[first] + noise[second] + 1e-300))
        expected = chances[(gaps != 0) & is_mixed[first] & is_mixed[second]].sum()
        orders = min(_log_orders(values[is_mixed]), _log_orders(own[is_mixed]))
        is_monotone[column] = True
        is_too_sure[column] |= expected - 10 * n_swaps > _FEWEST_SWAPS and orders > _FEWEST_ORDERS
    return is_monotone, is_too_sure


def _log_orders(values: Array) -> float:
    """Give the logarithm of the number of distinct ways to arrange some values."""
    return gammaln(len(values) + 1) - gammaln(np.unique(values, return_counts=True)[1] + 1).sum()


def _are_rounded_alike(column: Array, reported: Array) -> bool:
    """Tell whether either is the other rounded or cut off, perhaps in percent or in thousands."""
    factor = 10 ** np.round(np.log10(np.abs(column).sum() / np.abs(reported).sum()))
    unit = np.maximum(rounding_unit(column), factor * rounding_unit(reported))
    errors = (column - factor * reported) / np.maximum(unit, 1e-12 * np.abs(column).max())
    # Rounding errors fill their interval, unlike those of a real feature that is a round number.
    return bool(np.abs(errors).max() < 1.001 and np.ptp(errors) < 1.001 and errors.std() > 0.15)


def _constant_columns(X: Any, ends: Array) -> tuple[list[Any], Array]:
    """Give the numeric columns that are equal in each bag's first and last row, and vary."""
    is_mixed = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OU"
    names: list[Any]
    if isinstance(X, FeatureTable):  # a block on Dask
        names, table = X.names or list(range(X.shape[1])), X.values[ends]
    elif (columns := list(enumerate(X.T)) if is_mixed else columns_of(X)) is not None:
        found = {name: _numbers_at(column, ends) for name, column in columns}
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
    varies = np.count_nonzero(np.diff(np.sort(first, axis=0), axis=0) > 0, axis=0) >= 2
    is_constant = ((first == last) | (np.isnan(first) & np.isnan(last))).all(axis=0)
    kept = np.flatnonzero(is_constant & varies)
    return [names[each] for each in kept], first[:, kept]


def _numbers_at(column: Any, rows: Array) -> Array:
    """Give some cells as numbers, also if they are written as text, and NaN for all else."""
    series = as_series(column)
    part = np.asarray(column)[rows] if series is None else series[rows].to_native()
    if (numbers := as_floats(part)) is not None:
        return numbers
    return np.array([number(str(cell)) for cell in as_array(part, "X")])
