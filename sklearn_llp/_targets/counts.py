"""Targets that give each bag's counts or proportions."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._bags.mixed import either
from sklearn_llp._bags.observation import Counts
from sklearn_llp._objectives.count_range import Ranges
from sklearn_llp._objectives.noisy_range import NOISY_RANGES
from sklearn_llp._parameters import check_choice
from sklearn_llp._targets.entries import as_targets, is_bag_targets
from sklearn_llp._targets.labelled import split_off_labelled
from sklearn_llp._targets.lazy import takes_lazy_ids
from sklearn_llp._targets.noise_shape import evident_shape
from sklearn_llp._targets.partial import as_sampled, noisy_bounds, read_bounds, with_population
from sklearn_llp._targets.report import ReportRows, read_grouping
from sklearn_llp._validation.alignment import align, number_for_each_bag
from sklearn_llp._validation.checks import Given, check_report
from sklearn_llp._validation.classes import Aligned, name_columns, unless_sorted
from sklearn_llp._validation.columns import factorize, show_some
from sklearn_llp._validation.counts import complete_counts, counts_from_proportions
from sklearn_llp._validation.ids import Grouping


@takes_lazy_ids
def bag_targets(
    bag_ids: Any,
    proportions: Any = None,
    *,
    counts: Any = None,
    classes: Any = None,
    count_noise: Any = 0.0,
    multiplicity: Any = None,
    labels: Any = None,
    population: Any = None,
    min_counts: Any = None,
    max_counts: Any = None,
    noise_shape: str | None = None,
) -> np.ndarray:
    """Pack bag ids and proportions into a ``y`` for pipelines, searches and cross-validation.

    Parameters
    ----------
    bag_ids : array-like of shape (n_rows,), or DataFrame
        Each row's bag, as any hashable value. The rows may be in any order. A DataFrame gives ids
        of several columns, which are matched to a report's columns of the same names. Dask
        columns give lazy targets, for a Dask ``X``: see :doc:`/dask`.
    proportions : array-like, dict, Series or DataFrame, default=None
        Each bag's share of the positive class, or a share for each class. Give entries keyed by
        bag id, an entry for each row, or a plain array in the order of the sorted ids.
        A DataFrame's columns name the classes.
    counts : array-like, dict, Series or DataFrame, default=None
        Numbers of rows instead of `proportions`, in the same forms.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. With a single column, the negative class and then the positive
        one, which stays positive in the metrics and in a fitted classifier's later calls. By
        default they are 0, 1, and so on.
    count_noise : float, or one for each bag in the forms of `proportions`, default=0.0
        The standard deviation of noise that was added to each count, which may then be
        fractional, negative or above the bag's size. For Laplace noise it is √2 times the scale.
    multiplicity : array-like of shape (n_rows,), default=None
        How many identical rows each row stands for. They all count towards the bag's size.
    labels : array-like of shape (n_rows,), default=None
        The labels that are known, with None or NaN elsewhere. A labelled row becomes a bag of
        one. If it has a bag id, that bag's count must include it. Its bag id may be missing.
    population : float, or one for each bag in the forms of `proportions`, default=None
        The size of the whole bag, if the rows are only a random sample of it. The proportions or
        counts are then the population's. A sampled bag needs at least two rows. Give ``np.inf``
        if it is large and unknown. For estimates of these rows' own shares, use `count_noise`.
    min_counts, max_counts : float, or one for each bag in the forms of `proportions`, default=None
        The least and the most that the positive class's count can be, for each bag whose own is
        missing (NaN, or not in the report). "Under 5" is ``max_counts=4``. A bound that is left
        out or NaN is no bound. They need two classes.
    noise_shape : "laplace" or "gaussian", default=None
        The distribution of the noise. It matters only where noisy counts are withheld, since which
        ones pass the bounds then depends on the noise's tail. By default it is read from the
        counts of the small bags, and an error asks for it if those leave it in doubt.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Opaque objects that tie each row to its bag. Slice them together with the rows, keeping
        bags whole. Targets from separate calls can be concatenated, and their bags stay distinct.

    See Also
    --------
    sklearn_llp.model_selection.BagKFold : Cross-validation that keeps bags whole.

    Examples
    --------
    >>> from sklearn_llp import bag_targets
    >>> bag_targets(["north", "south", "north"], {"north": 0.5, "south": 1.0})
    array([<bag 'north'>, <bag 'south'>, <bag 'north'>], dtype=object)
    >>> bag_targets(["a", "a", "a", None], counts={"a": 2}, labels=[None, None, 1, 0])
    array([<bag 'a'>, <bag 'a'>, <a labelled row>, <a labelled row>], dtype=object)
    """
    if is_bag_targets(bag_ids):
        raise ValueError("bag_ids already holds bag targets. Use them as y, or pass plain ids.")
    if noise_shape is not None:
        check_choice("noise_shape", noise_shape, tuple(NOISY_RANGES))
    known = None if labels is None else factorize(labels, "labels")
    grouping = read_grouping(bag_ids, multiplicity, labels=known)
    if min_counts is not None or max_counts is not None:
        if population is not None:
            raise ValueError(
                "population cannot be combined with min_counts or max_counts. Give a withheld "
                "count as the middle of its range, with a count_noise of 0.3 times its width."
            )
        bounds = min_counts, max_counts
        rows = _read_bounded(
            grouping, proportions, counts, classes, count_noise, noise_shape, bounds
        )
    elif population is None:
        rows = read_counts(grouping, proportions, counts, classes, count_noise)
    else:
        needs_size = counts is not None or _read_deviation(count_noise, grouping).any()
        whole = with_population(grouping, population, may_be_infinite=not needs_size)
        rows = read_counts(whole, proportions, counts, classes, count_noise)
        rows = as_sampled(rows, grouping)
    rows = split_off_labelled(rows, grouping, known)
    report = replace(rows.report, stated_classes=unless_sorted(classes))
    return as_targets(replace(rows, report=report))


def read_counts(
    grouping: Grouping,
    proportions: Any,
    counts: Any = None,
    classes: Any = None,
    count_noise: Any = 0.0,
    *,
    known_classes: np.ndarray | None = None,
    is_later_batch: bool = False,
) -> ReportRows:
    """Read what `bag_targets`, or a direct call, says of a grouping's bags."""
    what, aligned = _align_either(grouping, proportions, counts)
    rows = _from_table(grouping, what, aligned, classes, count_noise, known_classes)
    deviation = _read_deviation(count_noise, grouping)
    given = Given(grouping, what, aligned.table, deviation, aligned.are_booleans)
    check_report(given, is_later_batch=is_later_batch)
    return rows


def _align_either(
    grouping: Grouping, proportions: Any, counts: Any, *, allow_missing: bool = False
) -> tuple[str, Aligned]:
    if (proportions is None) == (counts is None):
        found = "neither was" if counts is None else "both were"
        raise ValueError(f"Give either proportions or counts for the bags, but {found} given.")
    what, given = ("proportions", proportions) if counts is None else ("counts", counts)
    return what, align(given, grouping, what, allow_missing=allow_missing)


def _from_table(
    grouping: Grouping,
    what: str,
    aligned: Aligned,
    classes: Any,
    count_noise: Any,
    known_classes: np.ndarray | None = None,
) -> ReportRows:
    given, names = aligned.table, aligned.names
    classes, positions = name_columns(aligned, classes, known_classes, what)
    deviation = _read_deviation(count_noise, grouping)
    try:
        if what == "counts":
            table, noise = complete_counts(given, deviation, grouping)
        elif deviation.any():
            table, noise = complete_counts(given * grouping.sizes[:, None], deviation, grouping)
        else:
            table, noise = counts_from_proportions(given, grouping), deviation
    except ValueError as error:
        if names is None or len(names) < 2:
            raise
        raise ValueError(
            f"The columns {show_some(names)} of {what} were read as classes. Leave out any that "
            f"are not, or move the bag ids to the index. {error}"
        ) from None
    if classes is None:
        return ReportRows.of(grouping, Counts(table, noise))
    if len(positions) == 1:
        positions = np.array([1 - positions[0], positions[0]])
    placed = np.zeros((len(table), len(classes)))
    placed[:, positions] = table
    return ReportRows.of(grouping, Counts(placed, noise), classes)


def _read_deviation(count_noise: Any, grouping: Grouping) -> np.ndarray:
    deviation = number_for_each_bag(count_noise, grouping, "count_noise", allow_missing=True)
    if not deviation.min() >= 0:
        raise ValueError(
            "count_noise is the standard deviation of the noise on a count. It must be one "
            "number of at least 0, or one for each bag."
        )
    return deviation


def _read_bounded(
    grouping: Grouping,
    proportions: Any,
    counts: Any,
    classes: Any,
    count_noise: Any,
    noise_shape: str | None,
    bounds: tuple[Any, Any],
) -> ReportRows:
    """Read the counts that are given, and the bounds on the rest."""
    if proportions is None and counts is None:
        what, aligned = "counts", Aligned(np.full((grouping.n_bags, 1), np.nan))
    else:
        what, aligned = _align_either(grouping, proportions, counts, allow_missing=True)
    if aligned.table.shape[1] > 1:
        raise ValueError(
            f"min_counts and max_counts bound the positive class of two, so {what} must be its one "
            "column. With more classes, merge them, or give a withheld count as the middle of its "
            "range, with a count_noise of 0.3 times the range's width."
        )
    is_missing, deviation = np.isnan(aligned.table[:, 0]), _read_deviation(count_noise, grouping)
    low, high = read_bounds(*bounds, grouping, deviation, is_missing)
    is_open = is_missing & ((low < high) | (deviation > 0))
    units = np.maximum(grouping.sizes, 1e-300) if what == "proportions" else 1
    table = np.where(is_missing, np.where(is_open, 0, low) / units, aligned.table[:, 0])[:, None]
    rows = _from_table(grouping, what, aligned._replace(table=table), classes, count_noise)
    published = np.where(is_missing[:, None], np.nan, table)
    check_report(Given(grouping, what, published, deviation))
    kind = Ranges
    if (is_open & (deviation > 0)).any():
        is_open, is_noisy = is_open | (deviation > 0), deviation > 0
        published = np.where(is_missing, np.nan, aligned.table[:, 0] * units)
        low, high = noisy_bounds(*bounds, grouping, published, (low, high), is_noisy)
        noise_shape = noise_shape or evident_shape(low, high, deviation, grouping.sizes)
        if noise_shape is None:
            raise ValueError(
                "Which noisy counts are withheld depends on the noise's tail, and these counts do "
                "not show its shape. Pass noise_shape='laplace' or noise_shape='gaussian'."
            )
        # Whole bounds alone, with normal noise, have a likelihood that is exact for any rows.
        if noise_shape != "gaussian" or not is_missing.all():
            kind = NOISY_RANGES[noise_shape]
    # The bounds are on the class that the one column is for, which may be the first when sorted.
    if name_columns(aligned, classes, None, what)[1][0] == 0:
        low, high = np.round(grouping.sizes) - high, np.round(grouping.sizes) - low
    ranges = kind(low, high, deviation**2)
    observed = either(is_open, rows.report.observed, ranges, grouping.sizes)
    return replace(rows, report=replace(rows.report, observed=observed))
