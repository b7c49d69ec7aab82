"""Reports that can be read, but cannot mean what they say. Each check raises, or passes."""

from typing import NamedTuple

import numpy as np

from sklearn_llp._validation.columns import show_some
from sklearn_llp._validation.counts import SHARE_ERROR, is_biased, last_decimal
from sklearn_llp._validation.ids import Grouping

#: Zeros and ones are flags if shares or counts would be only those with under this chance.
_LOG_CHANCE = -14
#: If bags' rates are Beta(0.1, 0.1), n rows are pure with a chance of about n ** -0.12. This is 1%.
_MOST_LOG_SIZES = 38
#: A few shares may be mistyped, or their bags have lost a row, without harm to the fit.
_MOST_STRAY_BAGS, _MOST_STRAY_SHARE = 2, 0.02


class Given(NamedTuple):
    """A report as the user gave it, in the order of the bags."""

    grouping: Grouping
    #: The argument's name, such as "proportions" or "counts".
    what: str
    #: The values, (B, width), with NaN for one that was withheld.
    table: np.ndarray
    #: The standard deviation of the noise on each bag's counts.
    deviation: np.ndarray
    are_booleans: bool = False


def check_report(given: Given, *, is_later_batch: bool = False) -> None:
    _weights_are_numbers_of_rows(given)
    if given.are_booleans or not is_later_batch:  # of many batches, one may be pure by chance
        _values_are_not_flags(given)
    _shares_are_of_these_rows(given)
    _noisy_columns_are_classes(given)


def _weights_are_numbers_of_rows(given: Given) -> None:
    """Weights that were normalised make each bag a fraction of its size, and bias the fit."""
    sizes, n_rows = given.grouping.sizes, given.grouping.rows_in_bag
    # Bags that fall short of their effective size, unless heavier ones make up for it by chance.
    is_light = np.sum(given.grouping.row_weights[n_rows > 1].clip(max=1.5) - 0.95) < 0
    is_light = is_light and given.what not in ("totals", "means") and not _has_whole_counts(given)
    sizes, n_rows = sizes[n_rows > 0], n_rows[n_rows > 0]
    sum_to_one = n_rows.max(initial=0) > 1 and np.allclose(sizes, 1, atol=0.02)
    if is_light or sum_to_one or (sizes.sum() < n_rows.sum() / 4 and (sizes < n_rows).all()):
        raise ValueError(
            f"The weights of a bag's {n_rows.mean():.3g} rows sum to only {sizes.mean():.2g} on "
            "average, as normalised weights do. But sample_weight, or multiplicity, is the number "
            "of rows that a row stands for. Scale each bag's weights to sum to its real size, or "
            "leave them out if they are equal. If rows were split into copies, merge those."
        )


def _has_whole_counts(given: Given) -> bool:
    """Tell whether most counts are whole, as they stay if rows are split into light copies."""
    sizes = given.grouping.sizes[:, None]
    counts = given.table * (sizes if given.what == "proportions" else 1)
    is_off = np.abs(counts - np.rint(counts)) > np.minimum(0.0051 * sizes, 0.25)  # whole percents
    is_mixed = (counts > 0) & (counts < sizes)
    return given.what != "positive" and is_off[is_mixed].sum() <= is_mixed.sum() / 4


def _values_are_not_flags(given: Given) -> None:
    """A flag for whether any row is positive is neither a share nor a count."""
    is_pooled = given.grouping.rows_in_bag > 1
    flags, sizes = given.table[is_pooled], given.grouping.rows_in_bag[is_pooled]
    is_one_column = given.what in ("proportions", "counts") and flags.shape[1] == 1 and len(flags)
    if not is_one_column or given.deviation.any() or not np.isin(flags, (0, 1)).all():
        return
    rate, size = flags.mean(), sizes.mean()
    if given.what == "counts":  # the number of bags with two or more positive rows is Poisson
        log_chance = len(flags) * (size * ((1 - rate) ** (1 - 1 / size) - (1 - rate)) - rate)
    else:  # each further row of a bag has the class of its first
        log_chance = (sizes - 1) @ np.log(np.where(flags[:, 0], rate, 1 - rate))
    are_many = np.log(sizes).sum() > _MOST_LOG_SIZES or given.what == "counts"
    if given.are_booleans or (are_many and rate < 1 and log_chance < _LOG_CHANCE):
        raise ValueError(
            f"{given.what} holds only 0 and 1, as flags do. If they tell whether any row of a bag "
            "is positive, as a pooled test does, use pool_targets(ids, flags). If they are right, "
            "give a column for each of the two classes, or for pure bags the rows' labels."
        )


def _shares_are_of_these_rows(given: Given) -> None:
    """Shares that no counts of the rows give, however rounded, are shares of other rows."""
    grouping = given.grouping
    # Weights and populations may be estimates, as from another year, so no count need be whole.
    is_weighted = not np.array_equal(grouping.sizes, grouping.rows_in_bag)
    if given.what != "proportions" or is_weighted:
        return
    # The share of a bag with one row is a soft label.
    is_checked = (grouping.rows_in_bag > 1) & (given.deviation == 0) & (given.table.max(1) % 1 > 0)
    shares, sizes = given.table[is_checked], grouping.sizes[is_checked, None]
    if len(shares) <= _MOST_STRAY_BAGS:
        return
    unit = last_decimal(shares)
    if np.array_equal(shares, shares.astype(np.float16)):
        unit = np.maximum(unit, np.finfo(np.float16).eps)
    unit = unit if unit.min() > 0.01 else np.minimum(unit, 0.01)  # beside 0.25, 0.5 is 0.50
    # Rounding that keeps the sum of several classes can give any share. But beside equal bags of
    # somewhat under 10 or 100 rows, such shares are far likelier to be those of bags that were cut.
    are_equal = np.ptp(np.quantile(sizes, [0.1, 0.9])) <= 1
    may_be_cut = are_equal and unit.all() and 0.3 < np.median(sizes * unit) < 1
    if shares.shape[1] > 2 and not may_be_cut:
        # Dividing whole percentages by their sum hides the rounding, and spreads every class's.
        rescaled = 0.005 * (1 + shares.shape[1] * shares) / (1 - min(0.005 * shares.shape[1], 0.5))
        misses = [_miss_whole_counts(shares, sizes, unit if unit.all() else rescaled)]
    else:  # they were rounded to the nearest, down or up, and one class may have got the rest
        columns = np.argsort(shares.var(axis=0))[-2:, None]
        misses = [
            _miss_whole_counts(centres, sizes, 0.55 * step) | _share_a_count(centres, sizes, step)
            for own, step in ((shares[:, each], unit[:, each]) for each in columns)
            for centres in (own, own + step / 2, own - step / 2)
        ]
    is_stray = np.zeros(grouping.n_bags, bool)
    is_stray[is_checked] = min(misses, key=np.count_nonzero)
    if is_stray.sum() > max(_MOST_STRAY_BAGS, _MOST_STRAY_SHARE * len(shares)):
        bag, words = grouping.name_first(is_stray)
        raise ValueError(
            "The proportions are not whole counts of their bags' rows, even after rounding: "
            f"{words} has {show_some(given.table[bag].round(4))} of {grouping.sizes[bag]:g} rows. "
            "If they are weighted shares of these rows, pass the weights as sample_weight or "
            "multiplicity. If the rows are a sample of each bag, pass bag_targets(..., "
            "population=...), which may be np.inf. If rows were dropped or repeated, or "
            "a splitter cut the bags, keep bags whole, as BagGridSearchCV and BagKFold do. If the "
            "proportions are in another order than the bags, key them by bag id. If they were "
            "rounded coarsely, or are estimates for these rows, pass count_noise."
        )


def _miss_whole_counts(shares: np.ndarray, sizes: np.ndarray, slack: np.ndarray) -> np.ndarray:
    slack = slack + SHARE_ERROR + 0.01 / sizes  # as when shares were clipped to keep off 0 and 1
    return (np.abs(shares - np.rint(shares * sizes) / sizes) > slack).any(axis=1)


def _share_a_count(shares: np.ndarray, sizes: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Mark shares that differ from another of the same count and size, as no rounding makes them.

    This shows rows missing from bags of 10 or 100, whose exact shares look like rounded ones.
    """
    pairs = sizes + 1j * np.rint(shares * sizes)
    _, first, numbers = np.unique(pairs[:, 0], return_index=True, return_inverse=True)
    other = first[numbers]
    return (np.abs(shares - shares[other]) > 0.9 * np.maximum(unit, unit[other]) + 1e-6)[:, 0]


def _noisy_columns_are_classes(given: Given) -> None:
    """Noise can hide a column that is no class, or a lost one, in any one bag, but not in all."""
    is_noisy = (given.deviation > 0) & (given.grouping.sizes > 0)
    sizes, deviation = given.grouping.sizes[is_noisy], given.deviation[is_noisy]
    table = given.table[is_noisy] * (sizes[:, None] if given.what == "proportions" else 1)
    excess = table.sum(axis=1) - sizes
    if len(table) < 3 or table.shape[1] == 1 or np.allclose(excess, 0):
        return
    # A class's counts vary at least as much as their noise does, unless they are nearly all zero.
    spreads = table.std(axis=0) / np.sqrt(np.mean(deviation**2))
    is_steady = (spreads < 0.2) & (np.median(table, axis=0) != 0) & (spreads.max() > 0.5)
    is_stray = (is_steady & (len(table) >= 10)) | (table == sizes[:, None]).all(axis=0)
    errors = excess / (deviation * np.sqrt(table.shape[1]))
    if is_stray.any() or is_biased(errors, 1) or np.mean(errors**2) > 4 + 50 / len(errors):
        stray = f"Column {is_stray.argmax()} shows no noise. " if is_stray.any() else ""
        raise ValueError(
            f"count_noise does not explain the counts. {stray}A bag's counts miss its size by "
            f"{excess.mean():+.3g} on average, give or take {excess.std():.3g}. Give a column for "
            "every class and no other columns, or the positive class's alone, and do not clip them."
        )
