"""Fitting the likelihood's own parameters, such as a random intercept's deviation."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import WithFreeEffect, with_effect
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.residuals import FitSoFar, NormalApproximation, shift_variance
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.effect_size import constant_logits, residuals_of
from sklearn_llp._training.validation_loss import summed_loss
from sklearn_llp._validation.columns import show
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

#: The standard deviations from which a bag is weighted down, and from which it is named.
_OUTLYING, _WILD = 4.0, 6.0


class FreeParameters:
    """The present values, and the data as the coefficients should see them under those."""

    #: The bags' weights, if outlying ones have been weighted down.
    weights: Array | None = None

    def __init__(self, likelihood: Likelihood, data: Data) -> None:
        self.likelihood: Any = likelihood
        self.data = self._given = data
        self._distances = np.zeros(0)

    @property
    def for_training(self) -> Likelihood:
        return self.likelihood.fixed().for_training()

    @property
    def fitted(self) -> Likelihood:
        return self.likelihood.fixed()

    def update(self, logits: Data, leverages: Array | float) -> float:
        """Refit to the present logits. Give the change in the logarithm of the bags' variances.

        A bag that is far out of line gets the weight that it would have if the random intercept
        had a Student's t distribution, so one mistyped count does no harm.
        """
        bags = self._given.bags
        residuals = residuals_of(self.fitted, logits)
        z = np.abs(residuals.left_out(leverages).z).max(axis=1)
        # A small count is skewed, so it must also be as unlikely as its distance suggests.
        unlikely = np.sqrt(2 * np.maximum(residuals.losses, 0))
        self._distances = np.minimum(z, unlikely) * (bags.sizes > 1)
        trust = 1 / np.maximum(self._distances / self.likelihood.tail_factor / _OUTLYING, 1) ** 2
        before = self.data.bags.bag_copies
        # Noise may have heavy tails of its own, and weights would then bias the fit.
        if bags.observed.is_without_noise and (trust.min() < 1 or self.weights is not None):
            self.weights = bags.bag_copies * trust
            self.data, logits = (each.reweighted(self.weights) for each in (self._given, logits))

        def loss(likelihood: Likelihood) -> float:
            return float(logits.sum(summed_loss, likelihood, 1.0)[0])

        fit = FitSoFar(logits.bags, residuals, leverages, loss, logits.for_each_bag)
        self.likelihood, move = self.likelihood.refit(fit)
        reweighting = np.log((before + 1e-300) / (self.data.bags.bag_copies + 1e-300))
        return float(move + np.sum(reweighting) / np.sqrt(bags.n_bags) / 4)

    def warn_of_wild_bags(self) -> None:
        bags, distances = self._given.bags, self._distances
        limit = _WILD * self.likelihood.tail_factor
        wild = np.argsort(-distances)[: np.count_nonzero(distances > limit)]
        if len(wild) and bags.ids is not None:
            shown = ", ".join(f"{show(bags.ids[bag])} ({distances[bag]:.0f})" for bag in wild[:5])
            what = "total" if bags.observed.gives_totals else "count"
            more = ", ..." if len(wild) > 5 else ""
            warn(
                f"{len(wild)} of {bags.n_bags} bags have a {what} that is wildly out of line. With "
                f"their distances in standard deviations, they are bag {shown}{more}. Check them "
                "for a typing error or a mismatched id. "
                "sklearn_llp.diagnostics.bag_residuals lists every bag.",
                BagWarning,
            )


class EffectsByReport(FreeParameters):
    """A random intercept for each of several overlapping reports.

    Districts may have one where days have none. Each acts as more noise on its report's counts.
    """

    def __init__(self, likelihood: Any, data: Any, start: Array) -> None:
        super().__init__(likelihood.plain, data)
        reports, is_pooled = np.asarray(data.bags.reports), data.bags.sizes > 1
        if data.parts.retests:  # those were chosen for their results
            is_pooled &= ~data.parts.retests[0]
        pooled = np.flatnonzero(is_pooled)
        self._members = [pooled[reports[pooled] == each] for each in np.unique(reports[pooled])]
        self._deviations = np.zeros(len(reports))
        self._effects = [WithFreeEffect(likelihood.plain, 0.0)] * len(self._members)
        if data.bags.observed.is_exact:  # as for one report, only exact counts start from one
            self._refit(constant_logits(data.bags, start), 0.0)

    @property
    def fitted(self) -> Likelihood:
        return with_effect(self.likelihood, float(np.sqrt(np.mean(self._deviations**2))))

    def update(self, logits: Any, leverages: Array | float) -> float:
        return self._refit(InMemoryData(logits.by_cell.X, self._given.bags), leverages)

    def _refit(self, cells: Data, leverages: Array | float) -> float:
        """Update the deviations, given each cell as one row with its logits."""
        given: Any = self._given
        bags, variances = given.bags, shift_variance(self._deviations, given.bags.n_classes)
        plain = residuals_of(self.likelihood.for_training(), cells)
        residuals, moves = plain.with_more_variance(variances).left_out(leverages), [0.0]
        for number, members in enumerate(self._members):
            own, effect = residuals.select(members), self._effects[number]
            reml = NormalApproximation(own, np.ones(len(members)), effect.deviation, bags.n_classes)
            self._effects[number] = effect = effect.towards(reml.best(effect.least_gain))
            self._deviations[members] = effect.deviation
            moves.append(reml.move(effect.deviation))

        slopes = bags.by_multiplicity(link.slopes(NumPy, cells.X))
        added = self._deviations**2 * np.mean(slopes**2, axis=1) / min(bags.n_classes - 1, 2)
        noisier = replace(bags, observed=bags.observed.with_more_noise(added))
        self.data = replace(given, bags=noisier) if added.any() else given
        return float(np.mean(moves))
