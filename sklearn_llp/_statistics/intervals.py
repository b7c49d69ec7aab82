"""Estimates with intervals that treat bags as the sampling unit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import row_hashes
from sklearn_llp._bags.table import Bags
from sklearn_llp._storage import Stored
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import UninformativeBagsWarning

FEW_BAGS = 30
#: The largest mean of whole weights that are taken for copies, if no two rows are alike.
_MOST_COPIES = 10


@dataclass(frozen=True, eq=False)
class Estimate(Stored):
    """A value with its confidence interval. The fields are numbers, or arrays of one shape.

    Attributes
    ----------
    value : float or ndarray
        The estimate.
    low, high : float or ndarray
        The ends of the interval.
    standard_error : float or ndarray
        The estimate's standard deviation over fresh samples of bags.
    """

    value: Any
    low: Any
    high: Any
    standard_error: Any

    def __float__(self) -> float:
        return float(self.value)


@dataclass(frozen=True, eq=False)
class Linearised:
    """A statistic, and each bag's first-order share of its error, (B, ...).

    Arithmetic on these is the delta method.
    """

    value: Array
    influence: Array

    @classmethod
    def ratio_of_sums(cls, above: Array, below: Array, bags: Bags) -> Self:
        """Give Σ above / Σ below over the bags, for `above` of shape (B,) or (B, d)."""
        whole = bags.by_weight(below).sum()
        whole = whole if whole > 0 else np.nan
        value = bags.by_weight(above).sum(axis=0) / whole
        return cls(value, (above - np.multiply.outer(below, value)) / whole)

    def __add__(self, other: "Linearised") -> "Linearised":
        return Linearised(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Linearised") -> "Linearised":
        return Linearised(self.value - other.value, self.influence - other.influence)

    def __mul__(self, other: "Linearised | float") -> "Linearised":
        if not isinstance(other, Linearised):
            return Linearised(self.value * other, self.influence * other)
        influence = self.influence * other.value + self.value * other.influence
        return Linearised(self.value * other.value, influence)

    def __truediv__(self, other: "Linearised") -> "Linearised":
        """Divide by a share of the rows. If that is not positive, the result is NaN."""
        divisor = np.where(other.value > 1e-12, other.value, np.nan)
        value = self.value / divisor
        return Linearised(value, (self.influence - value * other.influence) / divisor)

    def __getitem__(self, columns: Any) -> "Linearised":
        return Linearised(self.value[columns], self.influence[:, columns])

    def sum(self) -> "Linearised":
        return Linearised(self.value.sum(), self.influence.sum(axis=1))


def interval(
    statistic: Linearised, bags: Bags, confidence: float, low: float = -np.inf, high: float = np.inf
) -> Estimate:
    """Give Student's interval about the statistic, with both kept in their possible range."""
    squares, n_bags = statistic.influence**2, bags.total_bags
    if not bags.are_labels and bags.reports is None and has_sampling_weights(bags):
        # A surveyed row beside bags is one draw, whose weight multiplies its influence.
        squares, n_bags = bags.by_weight(bags.by_weight(squares)), bags.n_bags
        bags = replace(bags, weights=None)
    variance = bags.by_weight(squares).sum(axis=0)
    fourth = bags.by_weight(squares**2).sum(axis=0)
    total = variance if bags.reports is None else _variance_bound(squares, bags)
    # Both the mean and a covariance about it were taken from these bags.
    error = np.sqrt(total * n_bags / (n_bags - 2)) if n_bags > 2 else total + np.inf
    error = np.where(np.isnan(error), np.inf, error)
    reach = error * t_quantile(confidence, variance, fourth, n_bags, n_bags - 2)
    value = np.clip(statistic.value, low, high)
    ends = np.fmax(value - reach, low), np.fmin(value + reach, high)
    return as_estimate(value, *ends, error)


def _variance_bound(squares: Array, bags: Bags) -> Array:
    """Bound the variance of a sum over reports that share rows, from its squared influences.

    The bags of one report are independent. However the reports are correlated, the deviation of
    their sum is at most the sum of their deviations (Minkowski's inequality).
    """
    terms = bags.by_weight(bags.by_weight(squares))
    by_report = (
        terms[bags.reports == each].sum(axis=0) for each in np.unique(np.asarray(bags.reports))
    )
    return sum(map(np.sqrt, by_report)) ** 2


def t_quantile(
    confidence: float, variance: Array, fourth: Array, n_bags: float, freedom: float
) -> Array:
    """Give Student's factor, from the sums of the influences' squares and fourth powers.

    Where a few bags make up most of the variance, Satterthwaite's degrees of freedom are few.
    """
    unevenness = np.nan_to_num(fourth / np.maximum(variance**2, 1e-300)) - 1 / n_bags
    matched = np.clip(2 / np.maximum(unevenness, 1e-300), 1, max(freedom, 1))
    return special.stdtrit(matched, (1 + confidence) / 2)


def wilson(statistic: Linearised, bags: Bags, confidence: float, n_trials: Array) -> Estimate:
    """Give Wilson's interval for a share among true labels, which stays open at 0 and 1.

    `n_trials` is used only where the statistic's own variance is zero.
    """
    value = np.clip(statistic.value, 0, 1)
    variance = bags.by_weight(statistic.influence**2).sum(axis=0)
    binomial = value * (1 - value)
    varies = (variance > 1e-24) & (binomial > 1e-12)
    trials = np.where(varies, binomial / np.where(varies, variance, 1), n_trials)
    return as_estimate(value, *wilson_ends(value, trials, confidence), np.sqrt(variance))


def wilson_ends(share: Array, trials: Array, confidence: float) -> tuple[Array, Array]:
    """Give the ends of Wilson's interval for a binomial share."""
    imagined = special.ndtri((1 + confidence) / 2) ** 2
    centre = (share * trials + imagined / 2) / (trials + imagined)
    reach = np.sqrt(imagined * (trials * share * (1 - share) + imagined / 4)) / (trials + imagined)
    return np.fmax(np.fmin(centre - reach, share), 0), np.fmin(np.fmax(centre + reach, share), 1)


def kept_open(
    estimate: Estimate, shares: Array, n_trials: Array, confidence: float, n_parts: int = 1
) -> Estimate:
    """Widen an interval to what a few more rows could do to any of the `shares` behind it.

    An error that the sample happens to lack adds nothing to the variance, so without this a
    recall of two rows out of two would look certain. The reach is Wilson's at 0 and 1. The
    estimate is either the shares themselves, or their sum over `n_parts`.
    """
    imagined = special.ndtri((1 + confidence) / 2) ** 2
    pull = imagined / (np.maximum(n_trials, 0) + imagined) / n_parts
    down, up = pull * np.clip(shares, 0, 1), pull * np.clip(1 - shares, 0, 1)
    if np.ndim(estimate.value) == 0:
        down, up = np.max(down, initial=0), np.max(up, initial=0)
    low = np.fmin(estimate.low, np.maximum(estimate.value - down, 0))
    high = np.fmax(estimate.high, np.minimum(estimate.value + up, 1))
    return as_estimate(estimate.value, low, high, estimate.standard_error)


def as_estimate(*fields: Array) -> Estimate:
    return Estimate(*(float(each) if np.ndim(each) == 0 else each for each in fields))


def warn_if_few(n_bags: float, what: str) -> None:
    if n_bags < FEW_BAGS:
        warn(
            f"{what} on only {n_bags:g} bags or labelled rows, counting weights as copies, so "
            f"even their wide intervals may be too narrow. Use at least {FEW_BAGS}.",
            UninformativeBagsWarning,
        )


def has_sampling_weights(bags: Bags, X: Array | None = None) -> bool:
    """Tell weights that are not numbers of copies: fractions, or large ones on distinct rows."""
    if bags.weights is None:
        return False
    if (bags.weights % 1).any():
        return True
    weights = bags.weights[bags.sizes == 1]
    are_large = weights.sum() > _MOST_COPIES * len(weights)
    # Rows that were merged because they are alike would show up with both labels.
    return bool(are_large and X is not None and len(np.unique(row_hashes(X, 0))) == X.shape[0])
