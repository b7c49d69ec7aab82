"""Bags' totals of a number, and what all families of likelihood for them share.

A row has a rate, ``mean(raw)``, and its multiplicity is its exposure. A bag's total has the
expectation M = Σ exposure·rate. With U = Σ exposure·slope, the derivative of M by a shift of all
its raw outputs, the total's variance is φU + τ²U² + noise, for a dispersion φ and a random
intercept of deviation τ. The loss is half the quasi-deviance (Wedderburn 1974) of that variance.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from sklearn_llp._arrays import Array, Namespace, NumPy
from sklearn_llp._bags.observation import CountObservation
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.bag_effect import add_effect
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.residuals import FitSoFar
from sklearn_llp._objectives.variance_components import Components, VarianceSearch
from sklearn_llp._storage import Stored


@dataclass(frozen=True, eq=False)
class Totals(CountObservation):
    """Each bag's total, (B,), and the variance of any noise that was added to it."""

    totals: Array
    noise: Array | None = None

    @property
    def n_classes(self) -> int:
        return 1

    @property
    def gives_totals(self) -> bool:
        return True

    @property
    def is_without_noise(self) -> bool:
        return self.noise is None

    def gains_from_rows(self, sizes: Array) -> Array:
        return np.zeros(len(sizes), bool)

    def sums(self, sizes: Array) -> Array:
        return self.totals[:, None]


def bags_of_values(values: Array, weights: Array | None = None) -> Bags:
    """Make bags of one from the rows' own values."""
    return Bags(np.arange(len(values)), Totals(values), np.ones(len(values)), None, weights, True)


def overall_rate(bags: Bags) -> float:
    return float(bags.by_weight(bags.observed.totals).sum() / bags.total_size)


def safe_log(rates: Array) -> Array:
    """Take the logarithm of standard rates. One of zero or less stands for a slight one."""
    return np.log(np.maximum(rates, 1e-3))


def noise_of(bags: Bags) -> Array:
    return 0 * bags.sizes if bags.observed.noise is None else bags.observed.noise


@dataclass(frozen=True)
class OutcomeScale(Stored):
    """The standard units that models train in, where raw outputs are of the order of one.

    A raw output is ``origin + unit * standard``, and a bag's total is
    ``base_rate * size + total_unit * standard``.
    """

    origin: float
    unit: float
    base_rate: float
    total_unit: float
    #: The mean exposure of a row, which becomes one.
    exposure: float
    has_log_link: bool = False

    def standardised(self, bags: Bags) -> Bags:
        totals, noise = bags.observed.totals, bags.observed.noise
        observed = Totals(
            (totals - self.base_rate * bags.sizes) / self.total_unit,
            None if noise is None else noise / self.total_unit**2,
        )
        if self.exposure == 1:
            return replace(bags, observed=observed)
        sizes, multiplicity = bags.sizes / self.exposure, bags.multiplicities / self.exposure
        return replace(
            bags, observed=observed, sizes=sizes, multiplicity=multiplicity, are_labels=False
        )

    def rates_of(self, standard: Bags) -> Array:
        """Give each standardised bag's total for one unit of exposure, in its own unit."""
        means = standard.observed.totals / standard.sizes
        return self.base_rate + self.total_unit / self.exposure * means

    def raw_of(self, rates: Array) -> Array:
        """Give the standard raw outputs that stand for some rates in their own unit."""
        standard = (rates - self.base_rate) * self.exposure / self.total_unit
        return safe_log(standard) if self.has_log_link else standard

    @property
    def dispersion_unit(self) -> float:
        return self.total_unit * self.unit


@dataclass(frozen=True, eq=False)
class TotalLikelihood(Likelihood):
    """The quasi-likelihood of totals. A family adds its link, its deviance and its units."""

    # The variance does not tell how steep the raw outputs are, and amounts have long tails.
    rewards_steepness: ClassVar[bool] = False
    tail_factor: ClassVar[float] = 2.5
    refits_crossed_reports: ClassVar[bool] = True

    dispersion: float = 1.0
    deviation: float = 0.0
    #: The factor from this dispersion to the one that a given penalty is stated against.
    penalty_unit: float = 1.0
    #: How the two variances are being fitted, or None if they are fixed.
    search: VarianceSearch | None = None
    #: The `unit`, which is one in the standard units of training.
    raw_unit: float = 1.0

    @abstractmethod
    def rates(self, xp: Namespace, raw: Array) -> Array:
        """Apply the inverse link."""

    @abstractmethod
    def slopes_at(self, rates: Array) -> Array:
        """Give the inverse link's derivative at some rates. It is also the variance function."""

    @abstractmethod
    def link(self, rates: Array) -> Array:
        """Turn rates into raw outputs. Those that the family rules out are moved into its range."""

    @abstractmethod
    def scale_of(self, bags: Bags, exposure: float, *, has_intercept: bool) -> OutcomeScale:
        """Choose standard units for these totals, given the mean exposure of a row."""

    def check(self, bags: Bags) -> None:
        """Refuse totals that the family rules out."""

    def within_range(self, amounts: Array) -> Array:
        """Move any amounts that the family rules out to the nearest that it allows."""
        return amounts

    def usual_dispersion(self, bags: Bags) -> float | None:
        """Give the dispersion to keep unless the totals speak against it, if there is one."""
        return None

    @property
    def bag_effect(self) -> float:
        return self.deviation

    @property
    def unit(self) -> float:
        return self.raw_unit

    @property
    def variance_factor(self) -> float:
        return self.dispersion

    @property
    def row_curvature(self) -> float:
        return 1 / self.dispersion

    @property
    def deviance_scale(self) -> float:
        return self.dispersion * self.penalty_unit

    @property
    def family(self) -> Self:
        return replace(self, deviation=0.0, search=None)

    def labelled(self, means: Array, weights: Array | None) -> Bags:
        return bags_of_values(means[:, 0], weights)

    def mean(self, raw: Array) -> Array:
        return self.rates(NumPy, raw)

    def start(self, bags: Bags) -> Array:
        return self.start_from_sums(overall_rate(bags) * bags.total_size, bags.total_size)

    def start_from_sums(self, sums: Array, size: float) -> Array:
        return self.link(np.atleast_1d(sums / size))

    def slopes(self, xp: Namespace, raw: Array) -> Array:
        return self.slopes_at(self.rates(xp, raw))

    def variances(self, slopes: Array, bags: Bags) -> Array:
        """Give each total's variance, from the sums of its rows' `slopes`, (B,)."""
        return self.noiseless_variances(slopes) + noise_of(bags)

    def noiseless_variances(self, slopes: Array) -> Array:
        return slopes * (self.dispersion + self.deviation**2 * slopes)

    def moments(self, raw: Array, bags: Bags) -> Array:
        """Give each bag's expected total, M, and its slope, U, as two columns."""
        totals = bags.total(self.mean(raw[:, 0]))
        # A slope is linear in its rate, so a bag's mean slope is that at its mean rate.
        return NumPy.columns([totals, bags.sizes * self.slopes_at(totals / bags.sizes)])

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes = self.slopes(bags.xp, logits)
        return slopes, self.variances(bags.total(slopes[:, 0]), bags)[:, None]

    def curvature(self, logits: Array, bags: Bags) -> Array:
        slopes, variances = self.sensitivity(logits, bags)
        return slopes * bags.spread(bags.total(slopes) / variances)

    def information_shares(self, bags: Bags) -> Array:
        return 1 / bags.sizes

    def posterior(self, logits: Array, bags: Bags) -> Array:
        """Give each row's rate, (n, 1). Rows share their bag's residual by their slopes."""
        expected, slopes = self.moments(logits, bags).T
        of_rows = 1 - noise_of(bags) / self.variances(slopes, bags)
        shifts = of_rows * (bags.observed.totals - expected) / slopes
        changes = self.slopes(NumPy, logits) * bags.spread(shifts)[:, None]
        return self.within_range(self.mean(logits) + changes)

    @property
    def has_free_parameters(self) -> bool:
        return self.search is not None

    def fixed(self) -> Self:
        return replace(self, search=None)

    def freed(self, bags: Bags, deviation: float | None) -> Self:
        """Free the dispersion, and the deviation unless it is given. Start from a constant."""
        if deviation is None and bags.are_labels:
            deviation = 0.0
        search = VarianceSearch(self.usual_dispersion(bags), deviation)
        raw = self.start(bags)
        expected, slopes = (bags.sizes * each(NumPy, raw) for each in (self.rates, self.slopes))
        return replace(self, search=search).updated(bags, expected, slopes, 0.0)

    def refit(self, fit: FitSoFar) -> tuple[Self, float]:
        if self.search is None:
            return self, 0.0
        bags, (expected, slopes) = fit.bags, fit.for_each_bag(self.moments).T
        updated = self.updated(bags, expected, slopes, np.ravel(fit.leverages))
        changes = np.log(updated.variances(slopes, bags) / self.variances(slopes, bags))
        return updated, float(np.average(np.abs(changes), weights=bags.bag_copies))

    def updated(self, bags: Bags, expected: Array, slopes: Array, leverages: Array) -> Self:
        """Fit the free variances to the residuals from some `moments`."""
        assert self.search
        components = Components(
            bags.observed.totals - expected,
            slopes,
            noise_of(bags),
            bags.sizes,
            bags.bag_copies,
            leverages,
            self.search.usual_dispersion,
        )
        dispersion, deviation, search = self.search.best(components)
        return replace(self, dispersion=dispersion, deviation=deviation, search=search)


@add_effect.register
def _with_effect(likelihood: TotalLikelihood, deviation: float) -> Likelihood:
    return replace(likelihood, deviation=deviation)
