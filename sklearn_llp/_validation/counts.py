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
        close = np.abs(counts - shares * sizes) <= (rounding + _SHARE_ERROR) * sizes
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
            "are biased. Keep all of a bag's rows or none, and key the proportions by bag id. "
            "If the rows are a sample of each bag, pass bag_targets(..., population=...).",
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


def rounding_slack(shares: np.ndarray) -> np.ndarray:
    """Return how far rounding, to decimals or significant digits, may move each row's sum.

    Fewer than two digits would excuse nearly any sum, so they count as two.
    """
    units = 10 ** (np.floor(np.log10(np.where(shares > 0, shares, 1e-9))) + 1)
    significant = min(_rounding_error(shares / units), 0.005) * np.minimum(units, 1)
    errors = np.maximum(significant, min(_rounding_error(shares), 0.005))
    return np.minimum((errors + _SHARE_ERROR).sum(axis=1), 0.5)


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
            f"the bag's rows are present. {fix}"
        )
    exact = deviation == 0
    if is_whole:
        fractional = exact[:, None] & (np.abs(table - np.rint(table)) > error[:, None])
        if fractional.any():
            bag, words = grouping.name_first(fractional.any(axis=1))
            raise ValueError(
                f"counts must be whole numbers, but {words} has "
                f"{table[bag][fractional[bag]][0]:g}. Pass shares as proportions, also if the "
                f"counts were worked out from rounded shares. {_MENTION_NOISE}"
            )
        table = np.where(exact[:, None], np.rint(table), table)
    table = np.where(exact[:, None], table.clip(0, sizes[:, None]), table)
    if width == 1:
        return _with_complement(table, sizes), deviation**2

    excess = table.sum(axis=1) - sizes
    wrong = np.abs(excess) > reach * np.sqrt(width)
    if not is_whole and not _is_biased(excess[sizes > 0] / sizes[sizes > 0], _ROUNDED_SIZE / 10):
        wrong &= np.abs(excess) > size_error  # rounding has no direction, unlike a lost column
    if wrong.any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"The counts of {words} sum to {table[bag].sum():g}, but its size is {sizes[bag]:g}. "
            "Give a column for every class and no other columns, and check that all of the bag's "
            f"rows are present. {fix}"
        )
    _check_noisy_columns(table, deviation, grouping)
    rounded = exact & (np.abs(excess) > error * np.sqrt(width))
    table[rounded] *= (sizes[rounded] / table[rounded].sum(axis=1))[:, None]
    table = table - np.where(exact, 0, excess / width)[:, None]
    # Two columns measure the same count twice.
    return table, deviation**2 / (2 if width == 2 else 1)


def _is_biased(errors: np.ndarray, deviation: float) -> bool:
    """Tell whether the mean of errors is too far from zero, given at least this deviation."""
    return bool(abs(errors.mean()) * np.sqrt(len(errors)) > 5 * max(deviation, errors.std()))


def _check_noisy_columns(table: np.ndarray, deviation: np.ndarray, grouping: Grouping) -> None:
    """Object to a column that is no class, which noise can hide in any one bag but not in all."""
    noisy = (deviation > 0) & (grouping.sizes > 0)
    if noisy.sum() < 3:
        return
    table, sizes, width = table[noisy], grouping.sizes[noisy], table.shape[1]
    fix = "Give a column for every class and no other columns, or the positive class's alone."
    excess = table.sum(axis=1) - sizes
    if np.allclose(excess, 0):
        return
    # A class's counts vary at least as much as their noise does, unless they are nearly all zero.
    spreads = table.std(axis=0) / np.sqrt(np.mean(deviation[noisy] ** 2))
    is_steady = (spreads < 0.2) & (np.median(table, axis=0) != 0) & (spreads.max() > 0.5)
    is_stray = (is_steady & (len(table) >= 10)) | (table == sizes[:, None]).all(axis=0)
    if is_stray.any():
        raise ValueError(
            f"Column {is_stray.argmax()} of the counts, {show_some(table[:, is_stray.argmax()])}, "
            f"shows none of the noise in count_noise, so it is not a class. {fix}"
        )
    errors = excess / (deviation[noisy] * np.sqrt(width))
    problem = (
        f"A bag's counts miss its size by {excess.mean():+.3g} on average, give or take "
        f"{excess.std():.3g}, which count_noise does not explain."
    )
    is_biased = _is_biased(errors, 1)
    # Clipping a count at zero raises its mean by at most 0.4 standard deviations.
    if is_biased and abs(errors.mean()) > 0.4 * (width - 1) / np.sqrt(width):
        raise ValueError(f"{problem} {fix}")
    if is_biased or np.mean(errors**2) > 4 + 50 / len(errors):
        warn(f"{problem} {fix} Check count_noise, and do not clip noisy counts.", BagWarning)
