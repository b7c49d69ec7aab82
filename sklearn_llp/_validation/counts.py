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
_IF_INEXACT = (
    "Check that all of the bag's rows are present. If the counts were rounded, or noise was added, "
    "count_noise, the error's standard deviation, is too small. If the multiplicities were "
    f"rounded, pass the counts' shares as proportions. {USE_REGRESSOR}"
)


def counts_from_proportions(shares: np.ndarray, grouping: Grouping) -> np.ndarray:
    """Return (B, C) counts, which are whole if every share is the rounding of a whole count."""
    if (outside := (shares < -SHARE_ERROR) | (shares > 1 + SHARE_ERROR)).any():
        raise ValueError(
            f"proportions must be between 0 and 1, but {grouping.name_first(outside.any(1))[1]} "
            f"has {shares[outside][0]:g}. If they are percentages, divide them by 100. For counts, "
            f"use bag_targets(bag_ids, counts=...), with any count_noise. {USE_REGRESSOR}"
        )
    shares, sizes = shares.clip(0, 1), grouping.sizes[:, None]
    shares = np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares
    # Round down, and then up again for the largest remainders.
    remainders, whole = np.modf(shares * sizes)
    ranks = np.argsort(np.argsort(-remainders.round(9), axis=1, kind="stable"), axis=1)
    whole += ranks < sizes - whole.sum(axis=1, keepdims=True)
    slack = (last_decimal(shares).min() / 2 + SHARE_ERROR) * sizes
    is_rounded = (np.abs(whole - shares * sizes) <= slack).all(axis=1)
    is_rounded &= whole.sum(axis=1) == grouping.sizes
    totals = shares.sum(axis=1)
    if (wrong := ~is_rounded & (np.abs(totals - 1) > rounding_slack(shares))).any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The proportions of {words} sum to {totals[bag]:.6g}, but must sum to 1. Give a "
            "column for every class, and no other columns. If they were rounded coarsely or cut "
            "off, divide each bag's by their sum."
        )
    return whole if is_rounded.all() else shares * sizes / np.maximum(totals, 1e-300)[:, None]


def last_decimal(values: np.ndarray) -> np.ndarray:
    """Give the unit of each value's last decimal, or zero if it has over six."""
    unit = np.zeros(values.shape)
    for decimals in range(6, 0, -1):
        unit[np.abs(values - values.round(decimals)) <= SHARE_ERROR / 2] = 10.0**-decimals
    return unit


def rounding_unit(values: np.ndarray) -> np.ndarray:
    """Give each value's coarsest unit, if all were rounded to some decimals or leading digits."""
    digits = np.log10(np.abs(values) + 1e-300)
    scales = 10 ** np.ceil(digits.max()), 10 ** np.floor(digits + 1)
    return np.maximum(*(last_decimal(values / scale).min() * scale for scale in scales))


def rounding_slack(shares: np.ndarray) -> np.ndarray:
    """Return how far rounding may move each row's sum. One digit would excuse nearly any."""
    return np.minimum((np.minimum(rounding_unit(shares) / 2, 0.005) + SHARE_ERROR).sum(axis=1), 0.5)


def complete_counts(
    table: np.ndarray, deviation: np.ndarray, grouping: Grouping
) -> tuple[np.ndarray, np.ndarray]:
    """Return (B, C) counts that sum to the sizes, and the variance of their noise."""
    sizes, width = grouping.sizes, table.shape[1]
    error = SHARE_ERROR * np.maximum(sizes, 1)
    reach = _NOISE_REACH * deviation + error
    is_whole = grouping.multiplicity is None or not (grouping.multiplicity % 1).any()
    # Fractional multiplicities are estimates, so the sizes may have been rounded.
    size_error = 0.0 if is_whole else _ROUNDED_SIZE * sizes

    outside = (table < -reach[:, None]) | (table > (sizes + reach + size_error)[:, None])
    if outside.any():
        bag, words = grouping.name_first(outside.any(axis=1))
        raise ValueError(
            f"A count must be between 0 and the bag's size, but {words} has a count of "
            f"{table[outside][0]:g} and a size of {sizes[bag]:g}. {_IF_INEXACT}"
        )
    exact = deviation == 0
    whole = np.where(exact[:, None] & is_whole, np.rint(table), table)
    if (fractional := np.abs(table - whole) > error[:, None]).any():
        raise ValueError(
            f"counts must be whole numbers, but {grouping.name_first(fractional.any(1))[1]} has "
            f"{table[fractional][0]:g}. Pass shares as proportions, also if the counts were worked "
            f"out from rounded shares. {_IF_INEXACT}"
        )
    table = np.where(exact[:, None], whole.clip(0, sizes[:, None]), table)
    if width == 1:
        return np.hstack([sizes[:, None] - table, table]), deviation**2

    excess = table.sum(axis=1) - sizes
    wrong = np.abs(excess) > reach * np.sqrt(width)
    if not is_whole and not is_biased(excess[sizes > 0] / sizes[sizes > 0], _ROUNDED_SIZE / 10):
        wrong &= np.abs(excess) > size_error  # rounding has no direction, unlike a lost column
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The counts of {words} sum to {table[bag].sum():g}, but its size is {sizes[bag]:g}. "
            f"Give a column for every class and no other columns. {_IF_INEXACT}"
        )
    rounded = exact & (np.abs(excess) > error * np.sqrt(width))
    table[rounded] *= (sizes[rounded] / table[rounded].sum(axis=1))[:, None]
    table = table - np.where(exact, 0, excess / width)[:, None]
    # Two columns measure the same count twice.
    return table, deviation**2 / (2 if width == 2 else 1)


def is_biased(errors: np.ndarray, deviation: float) -> bool:
    """Tell whether the mean of errors is too far from zero, given at least this deviation."""
    return bool(abs(errors.mean()) * np.sqrt(len(errors)) > 5 * max(deviation, errors.std()))
