"""From a table of proportions or counts to each bag's count of every class."""

import numpy as np

from sklearn_llp._validation.ids import Grouping
from sklearn_llp._validation.labels import USE_REGRESSOR

# Shares may have been stored in single precision.
SHARE_ERROR = 2e-7
# Even Laplace noise strays this many standard deviations less than once in 10¹² counts.
_NOISE_REACH = 20
# Multiplicities from shares in whole percent may miss a bag's size by this much of it.
_ROUNDED_SIZE = 0.02
_MENTION_NOISE = (
    "If the counts were rounded, or noise was added, give the error's standard deviation as "
    "count_noise."
)


def counts_from_proportions(shares: np.ndarray, grouping: Grouping) -> np.ndarray:
    """Return (B, C) counts, which are whole if every share is the rounding of a whole count."""
    _check_range(shares, grouping)
    counted = grouping.sizes > 0
    sizes = grouping.sizes[:, None]
    shares = _with_complement(shares.clip(0, 1), 1.0)
    rounding = _rounding_error(shares[counted])

    def round_to_shares(counts: np.ndarray) -> np.ndarray:
        close = np.abs(counts - shares * sizes) <= (rounding + SHARE_ERROR) * sizes
        return close.all(axis=1) & (counts.sum(axis=1) == grouping.sizes)

    whole = np.rint(shares * sizes)
    explained = round_to_shares(whole)
    if explained.all():
        return whole
    totals = shares.sum(axis=1)
    wrong = ~explained & (np.abs(totals - 1) > rounding_slack(shares))
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The proportions of {words} sum to {totals[bag]:.6g}, but must sum to 1. Give a "
            "column for every class, and no other columns. If they were rounded coarsely or cut "
            "off, divide each bag's by their sum."
        )
    counts = shares * sizes / np.where(counted, totals, 1)[:, None]
    whole[~explained] = _round_keeping_sums(counts[~explained])
    return whole if round_to_shares(whole).all() else counts


def _check_range(shares: np.ndarray, grouping: Grouping) -> None:
    outside = (shares < -SHARE_ERROR) | (shares > 1 + SHARE_ERROR)
    if outside.any():
        bag, words = grouping.name_first(outside.any(axis=1))
        fix = (
            "For counts with added noise, use bag_targets(bag_ids, counts=..., count_noise=...)."
            if shares.min() < -SHARE_ERROR
            else "If they are percentages, divide them by 100. If they are counts, use "
            "bag_targets(bag_ids, counts=...)."
        )
        raise ValueError(
            f"proportions must be between 0 and 1, but {words} has "
            f"{shares[bag][outside[bag]][0]:g}. {fix} {USE_REGRESSOR}"
        )


def _rounding_error(shares: np.ndarray) -> float:
    """Return half a unit of the last decimal that any share uses."""
    for decimals in range(1, 7):
        if np.abs(shares - shares.round(decimals)).max() <= SHARE_ERROR / 2:
            return 0.5 * 10.0**-decimals
    return 0.0


def rounding_slack(shares: np.ndarray) -> np.ndarray:
    """Return how far rounding, to decimals or significant digits, may move each row's sum.

    Fewer than two digits would excuse nearly any sum, so they count as two.
    """
    units = 10 ** (np.floor(np.log10(np.where(shares > 0, shares, 1e-9))) + 1)
    significant = min(_rounding_error(shares / units), 0.005) * np.minimum(units, 1)
    errors = np.maximum(significant, min(_rounding_error(shares), 0.005))
    return np.minimum((errors + SHARE_ERROR).sum(axis=1), 0.5)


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
    error = SHARE_ERROR * np.maximum(sizes, 1)
    reach = _NOISE_REACH * deviation + error
    fix = "count_noise is too small to explain that." if deviation.any() else _MENTION_NOISE
    is_whole = grouping.multiplicity is None or not (grouping.multiplicity % 1).any()
    if grouping.multiplicity is not None:
        fix += " If the multiplicities were rounded, pass the counts' shares as proportions."
    # Fractional multiplicities are estimates, so the sizes may have been rounded.
    size_error = 0.0 if is_whole else _ROUNDED_SIZE * sizes

    outside = (table < -reach[:, None]) | (table > (sizes + reach + size_error)[:, None])
    if outside.any():
        bag, words = grouping.name_first(outside.any(axis=1))
        raise ValueError(
            f"A count must be between 0 and the bag's size, but {words} has a count of "
            f"{table[bag][outside[bag]][0]:g} and a size of {sizes[bag]:g}. Check that all of "
            f"the bag's rows are present. {fix} {USE_REGRESSOR}"
        )
    exact = deviation == 0
    if is_whole:
        fractional = exact[:, None] & (np.abs(table - np.rint(table)) > error[:, None])
        if fractional.any():
            bag, words = grouping.name_first(fractional.any(axis=1))
            raise ValueError(
                f"counts must be whole numbers, but {words} has "
                f"{table[bag][fractional[bag]][0]:g}. Pass shares as proportions, also if the "
                f"counts were worked out from rounded shares. {_MENTION_NOISE} {USE_REGRESSOR}"
            )
        table = np.where(exact[:, None], np.rint(table), table)
    table = np.where(exact[:, None], table.clip(0, sizes[:, None]), table)
    if width == 1:
        return _with_complement(table, sizes), deviation**2

    excess = table.sum(axis=1) - sizes
    wrong = np.abs(excess) > reach * np.sqrt(width)
    if not is_whole and not is_biased(excess[sizes > 0] / sizes[sizes > 0], _ROUNDED_SIZE / 10):
        wrong &= np.abs(excess) > size_error  # rounding has no direction, unlike a lost column
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The counts of {words} sum to {table[bag].sum():g}, but its size is {sizes[bag]:g}. "
            "Give a column for every class and no other columns, and check that all of the bag's "
            f"rows are present. {fix}"
        )
    rounded = exact & (np.abs(excess) > error * np.sqrt(width))
    table[rounded] *= (sizes[rounded] / table[rounded].sum(axis=1))[:, None]
    table = table - np.where(exact, 0, excess / width)[:, None]
    # Two columns measure the same count twice.
    return table, deviation**2 / (2 if width == 2 else 1)


def is_biased(errors: np.ndarray, deviation: float) -> bool:
    """Tell whether the mean of errors is too far from zero, given at least this deviation."""
    return bool(abs(errors.mean()) * np.sqrt(len(errors)) > 5 * max(deviation, errors.std()))
