"""Noisy counts that are published only past a threshold.

A rare class's count passes the threshold mostly through the noise's tail, so the noise's shape
matters, and published counts are no longer unbiased. Both they and the withheld ones are treated
as ranges in which the noisy count lies.
"""

import math
from dataclasses import dataclass

import numpy as np

from sklearn_llp._arrays import Array, Namespace, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.count_range import RangeLikelihood, Ranges

#: The true counts that are summed over, in strides from the likeliest.
_WINDOW = np.arange(-24.0, 25.0)
_HALVINGS = 10
_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


@dataclass(frozen=True, eq=False)
class LaplaceRanges(Ranges):
    """The count plus Laplace noise lies between low − ½ and high + ½, which need not be whole."""

    @staticmethod
    def log_chance(xp: Namespace, low: Array, high: Array) -> Array:
        """Give the log of the chance that noise of variance one lies between two ends."""
        distance = 2**0.5 * xp.maximum(low, -high)  # from zero to the range, or negative inside
        inside = xp.minimum(distance, 0.0)
        chance = 1 - (xp.exp(inside) + xp.exp(2**0.5 * (low - high) - inside)) / 2
        return xp.log(xp.maximum(chance, 1e-30)) - xp.maximum(distance, 0.0)

    @staticmethod
    def tail_slope(xp: Namespace, distance: Array) -> Array:
        """Give about how fast that logarithm falls, at a distance from the range."""
        return 2**0.5 * xp.ones_like(distance)


@dataclass(frozen=True, eq=False)
class GaussianRanges(Ranges):
    """As `LaplaceRanges`, for normal noise."""

    @staticmethod
    def log_chance(xp: Namespace, low: Array, high: Array) -> Array:
        near, far = xp.maximum(low, -high), xp.maximum(high, -low)
        beyond_near, beyond_far = _log_normal_tail(xp, xp.abs(near)), _log_normal_tail(xp, far)
        if_outside = 1 - xp.exp(xp.minimum(beyond_far - beyond_near, 0.0))
        if_inside = 1 - xp.exp(beyond_near) - xp.exp(beyond_far)
        chance = xp.maximum(xp.where(near > 0, if_outside, if_inside), 1e-30)
        return xp.log(chance) + beyond_near * xp.cast(near > 0, near)

    @staticmethod
    def tail_slope(xp: Namespace, distance: Array) -> Array:
        return distance + 0.5


NOISY_RANGES: dict[str, type[Ranges]] = {"laplace": LaplaceRanges, "gaussian": GaussianRanges}


@dataclass(frozen=True)
class NoisyRangeLikelihood(RangeLikelihood):
    """−log Σ_k P(count = k)·P(k + noise is in the range).

    The count is taken as binomial, with the mean of the rows' probabilities. That is nearly exact
    for a rare class, and otherwise the noise hides most of the difference.
    """

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        xp, sizes = bags.xp, bags.sizes[:, None]
        proba = link.probabilities(xp, logits)
        totals = xp.maximum(bags.total(proba), 1e-30)
        negative, positive = totals[:, :1], totals[:, 1:]
        low, high = bags.observed.low[:, None] - 0.5, bags.observed.high[:, None] + 0.5
        # Where counts are summed in strides, the noise must be no narrower than those.
        widest = xp.maximum(_stride(xp, low, sizes), _stride(xp, high, sizes))
        scale = xp.maximum(xp.sqrt(count_noise(bags))[:, None], xp.maximum(widest - 1, 0.05))

        if xp is NumPy and sizes.max() < len(_WINDOW):  # every count is then cheaper
            stride, wanted = np.ones_like(sizes), np.arange(sizes.max() + 0.5) + 0 * sizes
        else:
            mode = _likeliest_count(negative, positive, xp.clip(positive, low, high), scale, bags)
            stride = _stride(xp, mode, sizes)
            wanted = stride * (xp.floor(mode / stride + 0.5) + xp.cast(_WINDOW, logits))
        counts = xp.minimum(xp.maximum(wanted, 0.0), sizes)

        logs = _log_binomial(xp, counts, sizes, negative, positive)
        logs = logs + bags.observed.log_chance(xp, (low - counts) / scale, (high - counts) / scale)
        shares, log_chance = link.softmax(
            xp, logs + saddlepoint.RULED_OUT * xp.cast(xp.abs(wanted - counts) > 0.5, logs)
        )
        expected = xp.sum(shares * counts, axis=1)[:, None]
        by_positive = (sizes - expected) / negative - expected / positive
        gradient = bags.spread(by_positive) * proba[:, :1] * proba[:, 1:]
        return -log_chance - xp.log(stride[:, 0]), gradient


for _kind in NOISY_RANGES.values():
    likelihood_of.register(_kind, lambda _: NoisyRangeLikelihood())


def _likeliest_count(
    negative: Array, positive: Array, nearest: Array, scale: Array, bags: Bags
) -> Array:
    """Find where the binomial's slope balances that of the noise's tail, by bisection."""
    xp, sizes, mode = bags.xp, bags.sizes[:, None], positive
    step, odds = nearest - mode, xp.log(positive) - xp.log(negative)
    for _ in range(_HALVINGS):
        step = step / 2
        trial = xp.minimum(xp.maximum(mode + step, 0.0), sizes)
        of_binomial = xp.log(trial + 1e-30) - xp.log(sizes - trial + 1e-30) - odds
        slope = bags.observed.tail_slope(xp, xp.abs(nearest - trial) / scale) / scale
        mode = xp.where(xp.abs(of_binomial) < slope, trial, mode)
    return mode


def _stride(xp: Namespace, counts: Array, sizes: Array) -> Array:
    """Give a whole step of about a quarter of a binomial count's standard deviation."""
    return 1 + xp.floor(xp.sqrt(xp.maximum(counts * (1 - counts / sizes), 0.0)) / 4)


def _log_binomial(
    xp: Namespace, counts: Array, sizes: Array, negative: Array, positive: Array
) -> Array:
    """Give the log of the binomial probability, in Loader's (2000) form, which keeps precision."""

    def stirling(x: Array) -> Array:  # log x! − x·log x + x, by Ramanujan's approximation
        return xp.log(1 + math.pi**3 * x * (1 + x * (4 + 8 * x))) / 6

    def part(x: Array, mean: Array) -> Array:
        return x * (xp.log(xp.maximum(x, 1e-30)) - xp.log(mean)) + stirling(x)

    return stirling(sizes) - part(counts, positive) - part(sizes - counts, negative)


def _log_normal_tail(xp: Namespace, x: Array) -> Array:
    """Give log Φ(−x) for x ≥ 0, within 0.3% (Börjesson and Sundberg 1979), on any backend."""
    return -x * x / 2 - xp.log(0.661 * x + 0.339 * xp.sqrt(x * x + 5.5396)) - _LOG_ROOT_TAU
