"""Warnings for a fit that learns too little, because of its bags or of its loss."""

from typing import Any

import numpy as np
from scipy import special

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning, UninformativeBagsWarning

_MIN_BAGS = 10
# Proportions must vary both much less than those of random bags, and beyond doubt.
_MIN_DISPERSION = 0.25
_FALSE_ALARM_RATE = 1e-5
# Stands in for an unknown size, so that only proportions that are all but equal give a warning.
_MANY_ROWS = 1e6
_FLAT = 0.2
_LOGITS = (-30.0, -8.0, -3.0, 0.0, 3.0, 8.0, 30.0)


def warn_if_uninformative(bags: Bags) -> None:
    """Warn if the bags are too few, or their proportions too alike. Refuse empty reports."""
    problem = _find_problem(bags)
    if bags.is_possible.sum() > 1 and _has_no_best_rate(bags):
        raise ValueError(
            "These targets say nothing of any row, or even of the overall rate: they are explained "
            "best if all rows have one class, as when every pool is positive, or every count is "
            "withheld under a bound. Use smaller pools, or add bags whose counts are known."
        )
    if problem:
        warn(f"{problem} The fitted model may be no better than chance.", UninformativeBagsWarning)


def _has_no_best_rate(bags: Bags) -> bool:
    """Tell whether every bound or test is likeliest at the same end of the range of rates."""
    if bags.observed.gives_shares or bags.observed.has_annotators or bags.n_classes != 2:
        return False
    merged = Bags(np.arange(bags.n_bags), bags.observed, bags.sizes, bags.sizes)
    likelihood = likelihood_of(bags.observed)
    losses = [likelihood.by_bag(np.full((bags.n_bags, 1), each), merged)[0] for each in _LOGITS]
    least = np.min(losses, axis=0)
    return any(np.allclose(losses[end], least, rtol=0, atol=1e-3) for end in (0, -1))


def _find_problem(bags: Bags) -> str | None:
    prior, present = bags.positive_prior, bags.is_possible
    if present.sum() < 2 and not bags.observed.gives_totals:
        return "All bags hold one and the same class. Add bags with rows of another class."
    if bags.are_labels:
        return None
    proportions = bags.proportions
    if bags.observed.is_exact and (proportions.max(axis=1) == 1).all():
        return None  # every row's label is known
    if max(bags.total_bags, bags.n_bags) < _MIN_BAGS:
        return (
            f"Too few bags to learn from: there are only {bags.n_bags}, and each gives just one "
            "measurement. Use more, smaller bags."
        )
    if not bags.observed.gives_counts:
        return None
    # Pearson's statistic has a mean of one for each degree of freedom if the bags are random.
    sizes = np.maximum(bags.sizes, np.bincount(bags.index))
    if bags.n_rows == bags.n_bags and not np.allclose(
        bags.observed.counts, bags.observed.counts.round(), 0, 1e-6
    ):
        # Each bag is merged into one row, and its weight need not be a number of rows.
        sizes = np.maximum(sizes, _MANY_ROWS)
    distances = ((proportions[:, present] - prior[present]) ** 2 / prior[present]).sum(axis=1)
    statistic = bags.by_weight(sizes * distances).sum()
    freedom = (bags.total_bags - 1) * (present.sum() - 1)
    too_alike = statistic < _MIN_DISPERSION * freedom
    if too_alike and special.chdtr(freedom, statistic) < _FALSE_ALARM_RATE:
        return (
            "There is too little variation among the bags' proportions to learn from: their "
            f"variance is {statistic / freedom:.0%} of that of random bags. Check that the bags "
            "were not balanced by class, and that the proportions were not rounded too far."
        )
    return None


def warn_if_rate_is_missed(task: Task, data: Data, logits_of: Any) -> None:
    """Warn if the loss flattens with a rare class, and the fit clearly misses its count."""
    bags = data.bags
    if task.objective.scale(bags) > _FLAT or task.calibrate:
        return
    common = bags.prior.argmax()
    observed = bags.total_size * (1 - bags.prior[common])
    predicted = bags.total_size - data.transformed(logits_of).sum(_expected_counts)[0][common]
    if observed > 0 and abs(predicted - observed) > max(observed / 5, 4 * np.sqrt(observed)):
        warn(
            f"The fit expects {predicted:,.0f} rows outside the commonest class, but there are "
            f"{observed:,.0f}. A squared loss is all but blind to small probabilities, so its "
            "minimum need not match the rate of a rare class. Use loss='log'.",
            BagWarning,
        )


def _expected_counts(logits: Array, bags: Bags) -> tuple[Array]:
    return (bags.row_copies @ link.probabilities(NumPy, logits),)
