"""Reading what limits a report: a population beyond the rows, and bounds in place of counts."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._bags.mixed import either
from sklearn_llp._objectives.sampled import SampledCounts
from sklearn_llp._targets.report import ReportRows
from sklearn_llp._validation.alignment import number_for_each_bag
from sklearn_llp._validation.ids import Grouping
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import UninformativeBagsWarning

#: Stands in for an infinite population. Its shares have no sampling error to speak of.
_HUGE = 1e9


def with_population(grouping: Grouping, population: Any, *, may_be_infinite: bool) -> Grouping:
    """Give the same bags with their populations' sizes, which the report is about."""
    if grouping.multiplicity is not None and (grouping.multiplicity % 1).any():
        raise ValueError(
            "Beside population, multiplicity must count identical sampled rows, in whole numbers. "
            "Survey weights are not supported: resample each bag's rows in proportion to them."
        )
    sizes = number_for_each_bag(population, grouping, "population", finite=False)
    if np.isinf(sizes).any() and not may_be_infinite:
        raise ValueError(
            "An infinite population has no counts. Give its proportions, with no count_noise, or "
            "give the population's size."
        )
    sizes = np.where(sizes == np.inf, np.maximum(_HUGE, 1000 * grouping.sizes), sizes)
    sizes = np.where(grouping.sizes > 0, sizes, 0.0)
    if (short := sizes < grouping.sizes).any():
        bag, words = grouping.name_first(short)
        raise ValueError(
            f"The population of {words} is {sizes[bag]:g}, but it has {grouping.sizes[bag]:g} "
            "rows. population is the size of the whole bag that the rows were drawn from."
        )
    return replace(grouping, sizes=sizes)


def as_sampled(rows: ReportRows, grouping: Grouping) -> ReportRows:
    """Turn a report about whole populations into one about the `grouping`'s sample of them."""
    report, sizes = rows.report, grouping.sizes
    is_sampled = report.sizes > sizes
    if (is_lone := is_sampled & (sizes == 1)).any():
        problem = (
            f"Only one row was sampled from {grouping.name_first(is_lone)[1]}, which cannot show "
            "how its rows vary, so its count is of no use. Sample two or more, or merge bags."
        )
        if is_lone.all():
            raise ValueError(problem)
        warn(problem, UninformativeBagsWarning)
    sampled = SampledCounts(report.observed.counts, report.observed.noise)
    observed = either(is_sampled, report.observed, sampled, sizes)
    return replace(rows, report=replace(report, observed=observed, sizes=sizes))


def read_bounds(
    min_counts: Any, max_counts: Any, grouping: Grouping, noise: np.ndarray, is_missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each bag's least and greatest whole count. Only those that are missing are checked."""
    low = number_for_each_bag(min_counts, grouping, "min_counts", allow_missing=True)
    high = number_for_each_bag(max_counts, grouping, "max_counts", allow_missing=True)
    if (is_free := is_missing & np.isnan(low) & np.isnan(high)).any():
        raise ValueError(
            f"There is neither a count nor a bound for {grouping.name_first(is_free)[1]}. If "
            "nothing at all is known of its count, give it min_counts=0."
        )
    reach = np.ceil(20 * noise)
    low = np.ceil(np.fmax(low, -reach))
    high = np.floor(np.fmin(high, np.round(grouping.sizes) + reach))
    if (wrong := is_missing & (low > high)).any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"No whole count of {words}, which has {grouping.sizes[bag]:g} rows, lies between its "
            "min_counts and max_counts. They are numbers of rows, and both ends are allowed."
        )
    return low, high


def noisy_bounds(
    min_counts: Any,
    max_counts: Any,
    grouping: Grouping,
    published: np.ndarray,
    whole: tuple[np.ndarray, np.ndarray],
    is_noisy: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Give ends such that each noisy count, before any rounding, is in (low − ½, high + ½).

    The `whole` bounds serve if the published counts were rounded. If they were not, the bounds
    hold as they were given. A published count is both ends of its own range.
    """
    low, high = whole
    if np.any(np.abs(published - published.round())[is_noisy] > 1e-6):
        least = number_for_each_bag(min_counts, grouping, "min_counts", allow_missing=True)
        most = number_for_each_bag(max_counts, grouping, "max_counts", allow_missing=True)
        is_exact_end = is_noisy & ~(least == most)
        low = np.where(is_exact_end & (least > low - 1), least + 0.5, low)
        high = np.where(is_exact_end & (most < high + 1), most - 0.5, high)
    is_published = is_noisy & ~np.isnan(published)
    return np.where(is_published, published, low), np.where(is_published, published, high)
