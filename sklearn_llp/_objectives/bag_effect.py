"""A likelihood whose bags each add an unseen normal shift, of deviation s, to their rows' logits.

The logits that come in are those of a row in a new bag, with the shift averaged out. So a model
means the same whatever s is, and knows nothing of it. With more than two classes, each class has
its own shift of variance s²/2, so that s is still that of the log-odds between any two.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Self, TypeAlias

import numpy as np

from sklearn_llp._arrays import Array, NumPy, State
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._objectives.residuals import (
    LARGEST_EFFECT,
    MIN_GAIN,
    FitSoFar,
    NormalApproximation,
    shift_variance,
)

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum()) + _NODES**2 / 2
#: The step, in standard deviations, over which a curvature is measured.
_NUDGE = 0.02

#: From each bag's shift, in standard deviations, to its loss and its rows' gradient.
Shifted: TypeAlias = Callable[[Array], tuple[Array, Array]]


def with_effect(likelihood: Likelihood, deviation: float) -> Likelihood:
    """Give the likelihood of the same observations, in bags that differ by this much."""
    return add_effect(likelihood, deviation) if deviation else likelihood


@singledispatch
def add_effect(likelihood: Likelihood, deviation: float) -> Likelihood:
    """Any likelihood of two classes is integrated over the shift. Others register their own."""
    return WithEffect(likelihood, deviation)


@dataclass(frozen=True, eq=False)
class _AroundPlain(Likelihood):
    """What a random intercept leaves as it is in the `plain` likelihood."""

    plain: Likelihood

    @property
    def unit(self) -> float:
        return self.plain.unit

    @property
    def family(self) -> Likelihood:
        return self.plain.family

    def n_outputs(self, bags: Bags) -> int:
        return self.plain.n_outputs(bags)

    def start(self, bags: Bags) -> Array:
        return self.plain.start(bags)

    def mean(self, raw: Array) -> Array:
        return self.plain.mean(raw)

    def information_shares(self, bags: Bags) -> Array:
        return self.plain.information_shares(bags)

    def prepare(self, bags: Bags, *, minibatch: bool = False) -> Self:
        return replace(self, plain=self.plain.prepare(bags, minibatch=minibatch))

    def carried_by(self, bags: Bags) -> Bags:
        return self.plain.carried_by(bags)

    def noise_matrix(self, n_classes: int) -> Array:
        return self.plain.noise_matrix(n_classes)

    def for_training(self) -> Likelihood:
        return replace(self, plain=self.plain.for_training())


@dataclass(frozen=True, eq=False)
class WithFreeEffect(_AroundPlain):
    """A likelihood whose deviation is being fitted."""

    deviation: float
    #: The logarithm of the deviation before this, and the step in it that was called for there.
    earlier: tuple[float, float] | None = None
    #: The longest step in that logarithm. It halves at each turn, so that no cycle can last.
    limit: float = 2.0
    #: Whether the effect has been dropped. If it is then found again, it stays.
    was_dropped: bool = False

    @property
    def has_free_parameters(self) -> bool:
        return True

    def fixed(self) -> Likelihood:
        return with_effect(self.plain, self.deviation)

    def refit(self, fit: FitSoFar) -> tuple[Self, float]:
        """Take a step of REML, on the normal approximation corrected by one exact evaluation."""
        bags, now = fit.bags, self.deviation
        weights = bags.bag_copies * (bags.sizes > 1)
        rough = NormalApproximation(fit.residuals, weights, now, bags.n_classes)
        reml = NormalApproximation(
            fit.residuals.left_out(fit.leverages), weights, now, bags.n_classes
        )

        def error(deviation: float) -> float:
            here = bags.by_weight(fit.residuals.losses).sum()
            return fit.loss(with_effect(self.plain, deviation)) - here - rough.loss(deviation)

        if not now:
            found = reml.best(self.least_gain)
            if found and reml.loss(found) + error(found) > -MIN_GAIN / 2:
                found = 0.0
        else:
            # With several logits the exact loss is itself Laplace's approximation, which steep
            # logits and a huge effect can exploit.
            near, is_one_logit = 0.99 * now, bags.n_outputs == 1
            tilt = error(near) / (near**2 - now**2) if is_one_logit else 0.0
            found = reml.best(self.least_gain, tilt)
        updated = self.towards(found)
        return updated, reml.move(updated.deviation)

    @property
    def least_gain(self) -> float:
        """The gain in log-likelihood that an effect needs: more to come in than to stay."""
        if not self.deviation:
            return MIN_GAIN
        return -np.inf if self.was_dropped else MIN_GAIN / 2

    def towards(self, found: float) -> Self:
        """Step towards the deviation that is best for the present logits."""
        if self.deviation and found:
            return self._extrapolated(np.log(found / self.deviation))
        was_dropped = self.was_dropped or self.deviation > 0
        return replace(self, deviation=found, earlier=None, was_dropped=was_dropped)

    def _extrapolated(self, step: float) -> Self:
        """Lengthen a step by the secant method.

        A steeper model and a larger effect partly cancel, so plain turns would crawl.
        """
        position = np.log(self.deviation)
        if self.earlier is None or position == self.earlier[0]:
            longer = np.sign(step) * min(20 * abs(step), max(abs(step), 0.1))
        else:
            slope = (step - self.earlier[1]) / (position - self.earlier[0])
            longer = np.clip(step / np.clip(-slope, 0.02, 2), min(step, -0.3), max(step, 0.3))
        limit = self.limit / 2 if self.earlier and step * self.earlier[1] < 0 else self.limit
        factor = np.exp(np.clip(longer, -limit, limit))
        deviation = min(float(self.deviation * factor), LARGEST_EFFECT)
        return replace(self, deviation=deviation, earlier=(position, step), limit=limit)

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        return self.fixed().evaluate(logits, bags)


@dataclass(frozen=True, eq=False)
class WithEffect(_AroundPlain):
    """The mean of a likelihood over the shift, by adaptive Gauss-Hermite quadrature (Liu and Pierce
    1994), whose nodes lie about each bag's mode.
    """

    deviation: float

    @property
    def bag_effect(self) -> float:
        return self.deviation

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        inside, pull_back = self._inside_bag(logits, bags)
        losses, gradient = self._integrate(inside, bags)
        return losses, pull_back(gradient)

    def curvature(self, logits: Array, bags: Bags) -> Array:
        slopes = link.slopes(bags.xp, logits)
        return slopes / bags.spread(1 + self._variances(bags) * bags.total(slopes))

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes, variances = self.plain.sensitivity(logits, bags)
        # The shift moves a row's own logit, which is steeper than the averaged one.
        steepness = 1 + self.deviation**2 * link.slopes(bags.xp, logits) * self._flattening
        return slopes, variances + self._variances(bags) * bags.total(slopes / steepness) ** 2

    def posterior(self, logits: Array, bags: Bags) -> Array:
        inside = self._inside_bag(logits, bags)[0]
        shifts, shares, _, _ = self._nodes(inside, bags)
        moved = (inside + self._by_row(shift, bags) for shift in shifts)
        parts = (self.plain.posterior(each, bags) for each in moved)
        return sum(
            part * bags.spread(each)[:, None] for part, each in zip(parts, shares.T, strict=True)
        )

    @property
    def _flattening(self) -> float:
        """About the factor by which averaging over the shift flattens moderate logits."""
        return (1 + 0.346 * self.deviation**2) ** -0.5

    def _deviations(self, bags: Bags) -> Array:
        # A bag of one is a row of a new bag, which the logits already describe.
        return self.deviation * bags.xp.cast(bags.sizes > 1, bags.sizes)

    def _variances(self, bags: Bags) -> Array:
        """Give the variance of a class's shift against the mean of the others, (B, 1)."""
        return shift_variance(self._deviations(bags)[:, None], bags.n_classes)

    def _by_row(self, shifts: Array, bags: Bags) -> Array:
        return bags.spread(self._deviations(bags) * shifts)[:, None]

    def _inside_bag(self, logits: Array, bags: Bags) -> tuple[Array, Callable[[Array], Array]]:
        """Give the logits in a bag whose shift is zero, and the map of a gradient back.

        Dividing by `_flattening` would be simpler, but makes a rare class far too common.
        """
        xp, half = bags.xp, bags.spread(self._deviations(bags) ** 2 / 2)[:, None]
        proba = link.probabilities(xp, self._flattening * logits)

        def pull_back(gradient: Array) -> Array:
            by_proba = link.with_both_classes(xp, gradient)
            return gradient + half * self._flattening * link.pull_back(xp, proba, proba * by_proba)

        return logits + half * link.logits_of(proba), pull_back

    def _integrate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        _, shares, losses, gradients = self._nodes(logits, bags)
        terms = (each * bags.spread(shares[:, j])[:, None] for j, each in enumerate(gradients))
        return losses, sum(terms)

    def _nodes(self, logits: Array, bags: Bags) -> tuple[list[Array], Array, Array, list[Array]]:
        """Give the nodes, their posterior shares, the integral's loss, and the gradient at each."""
        xp, (shifted, mode, curvature) = bags.xp, self._find_mode(logits, bags)
        shifts = [mode + float(node) / xp.sqrt(curvature) for node in _NODES]
        losses, gradients = zip(*map(shifted, shifts), strict=True)
        terms = zip(_LOG_WEIGHTS.tolist(), losses, shifts, strict=True)
        logs = [weight - loss - shift**2 / 2 for weight, loss, shift in terms]
        shares, log_total = link.softmax(xp, xp.columns(logs))
        return shifts, shares, xp.log(curvature) / 2 - log_total, list(gradients)

    def _find_mode(self, logits: Array, bags: Bags) -> tuple[Shifted, Array, Array]:
        """Give the loss by shift, each bag's likeliest shift, and the posterior's curvature."""
        xp, deviations = bags.xp, self._deviations(bags)

        def shifted(shifts: Array) -> tuple[Array, Array]:
            return self.plain.evaluate(logits + self._by_row(shifts, bags), bags)

        def slope(shifts: Array) -> Array:
            return deviations * bags.total(shifted(shifts)[1])[:, 0] + shifts

        def unfinished(_shifts: Array, curvature: Array, step: Array, _limit: Array) -> Array:
            return xp.any(step * step * curvature > 1e-4)

        def newton(shifts: Array, _curvature: Array, previous: Array, limit: Array) -> State:
            here = slope(shifts)
            curvature = xp.maximum((slope(shifts + _NUDGE) - here) / _NUDGE, 1.0)
            limit = xp.where(here * previous > 0, limit / 2, limit)  # it overshot
            step = xp.clip(-here / curvature, -limit, limit)
            return shifts + step, curvature, step, limit

        ones = xp.ones_like(deviations)
        start = newton(0 * ones, ones, 0 * ones, ones / self.deviation)
        mode, curvature, _, _ = xp.while_loop(unfinished, newton, start, 40)
        return shifted, mode, curvature


@add_effect.register(CountLikelihood)
class CountsWithEffect(WithEffect):
    """Given an exact count, the labels do not depend on the shift, which makes this far cheaper."""

    def posterior(self, logits: Array, bags: Bags) -> Array:
        if link.is_binary(logits) and not bags.observed.is_exact:
            return super().posterior(logits, bags)
        inside = self._inside_bag(logits, bags)[0]
        if not bags.observed.is_exact:
            inside = inside + NumPy.take(self._tilt(inside, bags)[0].offsets, bags.index)
        return self.plain.posterior(inside, bags)

    def _find_mode(self, logits: Array, bags: Bags) -> tuple[Shifted, Array, Array]:
        if not bags.observed.is_exact:
            return super()._find_mode(logits, bags)
        xp, counts, deviations = bags.xp, bags.observed.counts[:, 1], self._deviations(bags)
        losses, gradient = self.plain.evaluate(logits, bags)
        negative, positive = (link.probabilities(xp, logits)[:, j] for j in range(2))

        def shifted(shifts: Array) -> tuple[Array, Array]:
            raised = positive * bags.spread(xp.exp(deviations * shifts))
            totals = negative + raised
            change = bags.total(xp.log(totals)) - counts * deviations * shifts
            return losses + change, gradient + (raised / totals - positive)[:, None]

        precision = xp.ones_like(counts) / self.deviation**2
        loose = replace(bags, observed=Counts(bags.observed.counts, precision))
        offsets, _, variance = saddlepoint.tilt_binary(logits[:, 0], counts, loose)
        return shifted, offsets * deviations * precision, 1 + deviations**2 * (variance - precision)

    def _integrate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        if link.is_binary(logits):
            return super()._integrate(logits, bags)
        # With more classes the shift is a vector, and Laplace's approximation serves.
        xp, ((shifts, proba, hessian), precision) = bags.xp, self._tilt(logits, bags)
        losses, gradient = self.plain.evaluate(logits + bags.spread(shifts), bags)
        by_shifts = shifts / self._class_variances(bags)[:, None]
        spread = xp.logdet(hessian / precision[:, None, None])
        losses = losses + (xp.sum(shifts * by_shifts, axis=1) + spread) / 2
        gradient = gradient + saddlepoint.by_covariance(xp.inv(hessian) / 2, proba, bags)
        through_mode = bags.spread(xp.solve(hessian, bags.total(gradient) + by_shifts))
        return losses, gradient - link.pull_back(xp, proba, proba * through_mode)

    def _class_variances(self, bags: Bags) -> Array:
        return bags.xp.maximum(self._deviations(bags) ** 2 / 2, 1e-9)

    def _tilt(self, logits: Array, bags: Bags) -> tuple[saddlepoint.Tilt, Array]:
        """Find the likeliest shifts, and the precision that holds them. Noise adds to it."""
        inflation = 1 + count_noise(bags) * bags.n_classes / bags.sizes
        precision = inflation / self._class_variances(bags)
        loose = replace(bags, observed=Counts(bags.observed.counts, precision))
        tilt, _ = saddlepoint.tilt_multiclass(logits, loose, saddlepoint.observed_terms(loose))
        return tilt, precision
