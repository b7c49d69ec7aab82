"""From a table of proportions or counts to each bag's count of every class."""

import numpy as np

from sklearn_llp._validation.columns import show_some
from sklearn_llp._validation.ids import Grouping
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

# Shares may have been stored in single precision.
_SHARE_ERROR = 2e-7
# Even Laplace noise strays this many standard deviations less than once in 10¹² counts.
_NOISE_REACH = 20
# Rounding to two significant digits moves a share by less than this.
_CLEAR_MISS = 0.006
_MENTION_NOISE = "If noise was added to the counts, give its standard deviation as count_noise."


def counts_from_proportions(shares: np.ndarray, grouping: Grouping) -> np.ndarray:
    """Return (B, C) counts, which are whole if every share is the rounding of a whole count."""
    _check_range(shares, grouping)
    counted = grouping.sizes > 0
    sizes = grouping.sizes[:, None]
    shares = _with_complement(shares.clip(0, 1), 1.0)
    rounding = _rounding_error(shares[counted])

    def round_to_shares(counts: np.ndarray) -> np.ndarray:
        close = np.abs(counts - shares * sizes) <= (rounding + _SHARE_ERROR) * sizes
        return close.all(axis=1) & (counts.sum(axis=1) == grouping.sizes)

    whole = np.rint(shares * sizes)
    explained = round_to_shares(whole)
    if explained.all():
        return whole
    totals = shares.sum(axis=1)
    # One decimal would excuse nearly any sum, so it must be backed by whole counts.
    slack = shares.shape[1] * (min(rounding, 0.005) + _SHARE_ERROR)
    wrong = ~explained & (np.abs(totals - 1) > min(slack, 0.5))
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The proportions of {words} sum to {totals[bag]:.6g}, but must sum to 1. Give a "
            "column for every class, and no other columns."
        )
    counts = shares * sizes / np.where(counted, totals, 1)[:, None]
    whole[~explained] = _round_keeping_sums(counts[~explained])
    explained = round_to_shares(whole)
    if explained.all():
        return whole
    _warn_if_of_other_rows(shares, explained, rounding, grouping)
    return counts


def _warn_if_of_other_rows(
    shares: np.ndarray, explained: np.ndarray, rounding: float, grouping: Grouping
) -> None:
    """Warn if shares come from whole counts, far too often for chance, but not in every bag."""
    sizes = grouping.sizes
    mixed = (sizes > 0) & (shares.max(axis=1) < 1)
    by_chance = np.minimum(2 * (rounding + _SHARE_ERROR) * sizes[mixed], 1).sum()
    if explained[mixed].sum() < 1.5 * by_chance + 4 * np.sqrt(by_chance) + 10:
        return
    counts = shares * sizes[:, None]
    missed = np.abs(counts - np.rint(counts)).max(axis=1) > max(2 * rounding, _CLEAR_MISS) * sizes
    if missed.any():
        bag, words = grouping.name_first(missed)
        warn(
            f"Many proportions are whole counts of their bags' rows, but {words} has "
            f"{show_some(shares[bag].round(4))} of {sizes[bag]:g} rows. If rows were dropped or "
            "repeated, or the proportions are in another order than the bags, fits and metrics "
            "are biased. Keep all of a bag's rows or none, and key the proportions by bag id.",
            BagWarning,
        )


def _check_range(shares: np.ndarray, grouping: Grouping) -> None:
    outside = (shares < -_SHARE_ERROR) | (shares > 1 + _SHARE_ERROR)
    if outside.any():
        bag, words = grouping.name_first(outside.any(axis=1))
        fix = (
            "For counts with added noise, use bag_targets(bag_ids, counts=..., count_noise=...)."
            if shares.min() < -_SHARE_ERROR
            else "If they are percentages, divide them by 100. If they are counts, use "
            "bag_targets(bag_ids, counts=...)."
        )
        raise ValueError(
            f"proportions must be between 0 and 1, but {words} has "
            f"{shares[bag][outside[bag]][0]:g}. {fix}"
        )


def _rounding_error(shares: np.ndarray) -> float:
    """Return half a unit of the last decimal that any share uses."""
    for decimals in range(1, 7):
        if np.abs(shares - shares.round(decimals)).max() <= _SHARE_ERROR / 2:
            return 0.5 * 10.0**-decimals
    return 0.0


def _round_keeping_sums(counts: np.ndarray) -> np.ndarray:
    """Round down, and then up again for the largest remainders."""
    whole = np.floor(counts)
    remainders = counts - whole
    ranks = np.argsort(np.argsort(-remainders.round(9), axis=1, kind="stable"), axis=1)
    return whole + (ranks < np.rint(remainders.sum(axis=1, keepdims=True)))


def _with_complement(table: np.ndarray, totals: np.ndarray | float) -> np.ndarray:
    return np.column_stack([totals - table[:, 0], table[:, 0]]) if table.shape[1] == 1 else table


def complete_counts(
    table: np.ndarray, deviation: np.ndarray, grouping: Grouping
) -> tuple[np.ndarray, np.ndarray]:
    """Return (B, C) counts that sum to the sizes, and the variance of their noise."""
    sizes, width = grouping.sizes, table.shape[1]
    error = _SHARE_ERROR * np.maximum(sizes, 1)
    reach = _NOISE_REACH * deviation + error
    fix = "count_noise is too small to explain that." if deviation.any() else _MENTION_NOISE

    outside = (table < -reach[:, None]) | (table > (sizes + reach)[:, None])
    if outside.any():
        bag, words = grouping.name_first(outside.any(axis=1))
        raise ValueError(
            f"A count must be between 0 and the bag's size, but {words} has a count of "
            f"{table[bag][outside[bag]][0]:g} and a size of {sizes[bag]:g}. Check that all of "
            f"the bag's rows are present. {fix}"
        )
    exact = deviation == 0
    if grouping.multiplicity is None or not (grouping.multiplicity % 1).any():
        fractional = exact[:, None] & (np.abs(table - np.rint(table)) > error[:, None])
        if fractional.any():
            bag, words = grouping.name_first(fractional.any(axis=1))
            raise ValueError(
                f"counts must be whole numbers, but {words} has "
                f"{table[bag][fractional[bag]][0]:g}. Pass shares as proportions. {_MENTION_NOISE}"
            )
        table = np.where(exact[:, None], np.rint(table), table)
    table = np.where(exact[:, None], table.clip(0, sizes[:, None]), table)
    if width == 1:
        return _with_complement(table, sizes), deviation**2

    excess = table.sum(axis=1) - sizes
    wrong = np.abs(excess) > reach * np.sqrt(width)
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The counts of {words} sum to {table[bag].sum():g}, but its size is {sizes[bag]:g}. "
            "Give a column for every class and no other columns, and check that all of the bag's "
            f"rows are present. {fix}"
        )
    table = table - np.where(exact, 0, excess / width)[:, None]
    # Two columns measure the same count twice.
    return table, deviation**2 / (2 if width == 2 else 1)
