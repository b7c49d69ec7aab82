"""Targets that give each bag's total or mean of a number."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from sklearn_llp._objectives.totals import Totals, bags_of_values
from sklearn_llp._targets.cut_bags import whole_bags
from sklearn_llp._targets.entries import as_targets, is_bag_targets, read_targets
from sklearn_llp._targets.lazy import LazyTargets, takes_lazy_ids
from sklearn_llp._targets.report import Report, ReportRows, count_rows, read_grouping
from sklearn_llp._targets.supervision import Supervision, are_normalised, from_rows
from sklearn_llp._validation.alignment import number_for_each_bag
from sklearn_llp._validation.checks import Given, check_report
from sklearn_llp._validation.columns import Factors, as_column, as_numbers, as_weights, check_length
from sklearn_llp._validation.ids import Grouping, total_by_bag

#: The share by which a published total may differ from the sum of all its rows' known values.
_ROUNDING = 0.01


@takes_lazy_ids
def total_targets(
    bag_ids: Any,
    totals: Any = None,
    exposure: Any = None,
    *,
    means: Any = None,
    noise: Any = 0.0,
    multiplicity: Any = None,
    values: Any = None,
) -> np.ndarray:
    """Pack bag ids and each bag's total or mean into a ``y`` for :class:`BagLikelihoodRegressor`.

    Parameters
    ----------
    bag_ids : array-like of shape (n_rows,), or DataFrame
        Each row's bag, as in :func:`bag_targets`.
    totals : array-like, dict, Series or DataFrame, default=None
        The sum of each bag's values. Give an entry for each bag in the order of the sorted ids, an
        entry for each row that repeats its bag's, or entries keyed by bag id.
    exposure : array-like of shape (n_rows,), default=None
        What each row's amount is in proportion to, such as its person-years. The regressor then
        predicts the amount for one unit of exposure.
    means : array-like, dict, Series or DataFrame, default=None
        Each bag's mean in place of its total, in the same forms. With `exposure` it is the total
        divided by the bag's exposure, such as cases for each person-year.
    noise : float, or one for each bag in the forms of `totals`, default=0.0
        The standard deviation of any error in each total, or in each mean if means are given.
    multiplicity : array-like of shape (n_rows,), default=None
        How many rows with the same features and exposure each row stands for.
    values : array-like of shape (n_rows,), default=None
        The rows' own amounts where they are known, with None or NaN elsewhere. Such a row becomes
        a bag of one. If it has a bag id, that bag's total must include it. Its bag id may be
        missing. For a row that stands for several, give their mean.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Opaque objects that tie each row to its bag, like those of :func:`bag_targets`.

    See Also
    --------
    combine_targets : Several reports on the same rows.

    Examples
    --------
    >>> from sklearn_llp import total_targets
    >>> total_targets(["north", "south", "north"], {"north": 310.5, "south": 98.0})
    array([<bag 'north'>, <bag 'south'>, <bag 'north'>], dtype=object)
    """
    if is_bag_targets(bag_ids):
        raise ValueError("bag_ids already holds bag targets. Use them as y, or pass plain ids.")
    known = None if values is None else _read_values(values)
    grouping = read_grouping(bag_ids, multiplicity, labels=_marks(known))
    exposure = None if exposure is None else _read_exposure(exposure, grouping)
    rows = _read_report(grouping, totals, means, noise, exposure)
    if known is not None and not np.isnan(known).all():
        rows = _split_off_known(rows, grouping, known)
    return as_targets(rows, exposure)


def read_totals(
    y: Any,
    means: Any = None,
    bag_ids: Any = None,
    sample_weight: Any = None,
    *,
    n_rows: int,
    to_fit: bool = False,
) -> Supervision:
    """Read ids with means, total targets or plain values, as `read_supervision` reads classes."""
    check_total_arguments(y, means, bag_ids, sample_weight)
    given, name = (y, "y") if bag_ids is None else (bag_ids, "bag_ids")
    if is_bag_targets(given):
        rows = read_targets(given, name)
        check_length(name, len(given), n_rows)
        if not rows.report.observed.gives_totals:
            raise ValueError(
                f"{name} holds targets for a classifier. For sums or means of a number, make them "
                "with total_targets. For shares or counts of a class, use BagLikelihoodClassifier."
            )
        return from_rows(rows, whole_bags(rows, to_fit=to_fit), None, "fit")
    if means is not None:
        grouping = read_grouping(given, sample_weight, "sample_weight", n_rows=n_rows)
        rows = _read_report(grouping, None, means, 0.0, None)
        return from_rows(rows, rows.report.sizes > 0, None, "fit")
    return _from_values(y, sample_weight, n_rows)


def check_total_arguments(y: Any, means: Any, bag_ids: Any, sample_weight: Any) -> None:
    """Refuse a call that gives too little or too much."""
    given = y if bag_ids is None else bag_ids
    if given is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. Pass bag ids and "
            "means, total_targets(bag_ids, totals), or each row's value."
        )
    if y is not None and y is not given:
        raise ValueError(
            "Both y and bag_ids were given, and one would be ignored. Pass the bag ids once, as in "
            "fit(X, bag_ids, means). To add known values, use total_targets(..., values=...)."
        )
    if not (is_bag_targets(given) or isinstance(given, LazyTargets)):
        if bag_ids is not None and means is None:
            raise ValueError("bag_ids was given without means. Call fit(X, bag_ids, means).")
    elif means is not None or sample_weight is not None:
        raise ValueError(
            "Targets hold their own totals and sizes, so leave means and sample_weight out. Pass "
            "the weights as total_targets(..., multiplicity=...)."
        )


def _from_values(y: Any, sample_weight: Any, n_rows: int) -> Supervision:
    try:
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    except ValueError as error:
        raise ValueError(
            f"{error} If y holds bag ids, pass the means too, as in fit(X, bag_ids, means). If "
            "only some values are known, pass total_targets(bag_ids, totals, values=...)."
        ) from None
    values = column_or_1d(values, warn=True)
    check_length("y", len(values), n_rows)
    weights, kept = as_weights(sample_weight, "sample_weight", n_rows), None
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        values, weights = values[kept], weights[kept]
    if weights is not None and are_normalised(weights.sum(), len(weights)):
        weights = weights / weights.mean()
    return Supervision(bags_of_values(values, weights), np.arange(1), kept)


def _read_report(
    grouping: Grouping, totals: Any, means: Any, noise: Any, exposure: np.ndarray | None
) -> ReportRows:
    """Read the totals. A row's multiplicity in the result includes its exposure."""
    if (totals is None) == (means is None):
        found = "neither was" if means is None else "both were"
        raise ValueError(f"Give either totals or means for the bags, but {found} given.")
    name, given = ("totals", totals) if means is None else ("means", means)
    if np.isscalar(given) and grouping.n_bags > 1:
        raise ValueError(f"{name} must have an entry for each of the {grouping.n_bags} bags.")
    exposed = grouping
    if exposure is not None:
        weights = exposure * (1 if grouping.multiplicity is None else grouping.multiplicity)
        sizes = total_by_bag(grouping.index, weights, grouping.n_bags)
        exposed = replace(grouping, multiplicity=weights, sizes=sizes)
    # A bag without exposure has no mean, but its total must be seen to be zero.
    numbers = number_for_each_bag(given, grouping if means is None else exposed, name)
    deviations = number_for_each_bag(noise, exposed, "noise")
    if not deviations.min() >= 0:
        raise ValueError(f"noise is the standard deviation of the error in the {name}: 0 or more.")
    check_report(Given(grouping, name, numbers[:, None], deviations))
    if means is not None:
        numbers, deviations = numbers * exposed.sizes, deviations * exposed.sizes
    if (is_impossible := (exposed.sizes == 0) & (numbers != 0) & (not deviations.any())).any():
        bag, words = grouping.name_first(is_impossible)
        raise ValueError(
            f"The exposure of {words} is zero, but its total is {numbers[bag]:g}. Nothing can "
            "happen without exposure. Correct the exposure, or leave the bag's rows out."
        )
    return ReportRows.of(exposed, Totals(numbers, deviations**2))


def _read_exposure(exposure: Any, grouping: Grouping) -> np.ndarray:
    numbers = as_numbers(exposure, "exposure")
    numbers = np.full(grouping.n_rows, numbers) if numbers.ndim == 0 else numbers
    numbers = as_column(numbers, "exposure")
    if len(numbers) != grouping.n_rows:
        raise ValueError(
            f"exposure has {len(numbers)} entries, but needs one for each of the {grouping.n_rows} "
            "rows. If it is known only for each bag, divide that among the bag's rows."
        )
    if (is_wrong := ~np.isfinite(numbers) | (numbers < 0)).any():
        raise ValueError(
            f"exposure must be finite and at least 0, but row {is_wrong.argmax()} has "
            f"{numbers[is_wrong][0]:g}. Give the exposure itself, and not its logarithm."
        )
    return numbers.copy()


def _read_values(values: Any) -> np.ndarray:
    known = as_column(as_numbers(values, "values"), "values")
    if np.isinf(known).any():
        raise ValueError("values must be finite, with None or NaN where a value is unknown.")
    return known


def _marks(known: np.ndarray | None) -> Factors | None:
    """Mark the known rows as `read_grouping` expects labelled ones."""
    return None if known is None else Factors(np.zeros(1), np.where(np.isnan(known), -1, 0), True)


def _split_off_known(rows: ReportRows, grouping: Grouping, known: np.ndarray) -> ReportRows:
    """Make each known row a bag of one, and take its amount out of the bag that it was in."""
    positions, n_bags, whole = (
        np.flatnonzero(~np.isnan(known)),
        grouping.n_bags,
        rows.report.observed,
    )
    amounts = (known * (1 if grouping.multiplicity is None else grouping.multiplicity))[positions]
    index = grouping.index.copy()
    index[positions] = n_bags + np.arange(len(positions))
    sizes = total_by_bag(index, rows.multiplicity, n_bags + len(positions))
    if (is_impossible := (sizes[n_bags:] == 0) & (amounts != 0)).any():
        row = positions[is_impossible.argmax()]
        raise ValueError(
            f"The exposure of row {row} is zero, but its value is {known[row]:g}. Nothing can "
            "happen without exposure. Correct the exposure, or leave the row out."
        )

    taken, magnitudes = (
        total_by_bag(grouping.index[positions], each, n_bags) for each in (amounts, np.abs(amounts))
    )
    rest = np.where(np.isclose(whole.totals, taken, rtol=1e-9, atol=0), 0, whole.totals - taken)
    is_complete = (sizes[:n_bags] == 0) & (magnitudes > 0) & (whole.noise == 0)
    if (is_wrong := is_complete & (np.abs(rest) > _ROUNDING * magnitudes)).any():
        bag, words = grouping.name_first(is_wrong)
        raise ValueError(
            f"The values contradict {words}: all are known, and sum to {taken[bag]:g}, but its "
            f"total is {whole.totals[bag]:g}. If the total is rounded or noisy, pass noise."
        )
    observed = Totals(np.append(rest, amounts), np.append(whole.noise, 0 * amounts))
    n_rows = count_rows(index, rows.multiplicity, len(sizes))
    report = Report(grouping.ids, None, observed, sizes, np.ones(len(sizes)), n_rows)
    return ReportRows(report, index, rows.multiplicity)
