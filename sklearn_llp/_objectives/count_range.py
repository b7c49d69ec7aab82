"""The chance that a count of two classes lies in a range, by Fourier inversion.

Tilting centres the count's distribution on the nearest point of the range. A few values of its
characteristic function then give every probability that matters, at a cost of O(k).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import CountObservation
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.characteristic import Characteristic, by_moments, by_rows
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.small_range import MOST_SUMS, in_small_range

_FREQUENCIES = np.arange(17.0)
_LOGIT_LIMIT = 40.0
#: The error that a tilted mean may have, as a share of one plus itself. Any tilt is exact.
_ROUGHLY = 1e-4


@dataclass(frozen=True, eq=False)
class Ranges(CountObservation):
    """The least and the most that each bag's count of the second class, with any noise, can be."""

    low: Array
    high: Array
    #: The variance of that noise, or None.
    noise: Array | None = None
    n_classes = 2

    def estimated_counts(self, sizes: Array) -> Array:
        middle = (np.clip(self.low, 0, sizes) + np.clip(self.high, 0, sizes)) / 2
        return np.column_stack([sizes - middle, middle])

    def without(self, labelled: Array, sizes: Array) -> tuple[Self, Array]:
        low, high = self.low - labelled[:, 1], self.high - labelled[:, 1]
        is_exact = True if self.noise is None else self.noise == 0
        return replace(self, low=low, high=high), is_exact & ((high < 0) | (low > sizes))


@dataclass(frozen=True)
class RangeLikelihood(Likelihood):
    """−log P(low ≤ count ≤ high)."""

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        losses, posterior = _by_quickest_way(logits[:, 0], bags)
        return losses, link.Logit.rates(bags.xp, logits) - posterior[:, None]

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes = link.slopes(bags.xp, logits)
        whole = bags.total(slopes)
        return slopes, whole**2 / np.maximum(
            self.shift_curvature(logits, bags), 1e-9 * whole + 1e-300
        )


likelihood_of.register(Ranges, lambda _: RangeLikelihood())


def _by_quickest_way(logits: Array, bags: Bags) -> tuple[Array, Array]:
    """Do `in_range`. NumPy has two ways that take only sums by bag, for the bags that they suit."""
    if bags.xp is not NumPy:
        return in_range(logits, bags.observed.low, bags.observed.high, bags)
    is_plain = not count_noise(bags).any() and np.abs(logits).max() <= _LOGIT_LIMIT
    losses, posterior = np.full(bags.n_bags, np.nan), np.empty(bags.n_rows)
    for is_suited, way in (
        (is_plain & (bags.observed.high <= MOST_SUMS), in_small_range),
        (bags.sizes > MOST_SUMS, partial(in_range, characteristic=by_moments)),
        (True, in_range),
    ):
        if (chosen := is_suited & np.isnan(losses)).any():
            rows, own = (slice(None), bags) if chosen.all() else bags.select(chosen)
            ends = own.observed.low, own.observed.high
            losses[chosen], posterior[rows] = way(logits[rows], *ends, own)
    return losses, posterior


def in_range(
    logits: Array,
    low: Array,
    high: Array,
    bags: Bags,
    characteristic: Callable[[Array, Array, Bags], Characteristic] = by_rows,
) -> tuple[Array, Array]:
    """Give each bag's −log P(low ≤ count ≤ high), and each row's chance of being positive then."""
    xp, noise = bags.xp, count_noise(bags)
    inside = xp.clip(logits, -_LOGIT_LIMIT, _LOGIT_LIMIT)
    odds, reach = xp.exp(inside), 20 * xp.sqrt(noise)
    proba = odds / (1 + odds)
    low, high = (
        xp.maximum(low, -xp.floor(reach)),
        xp.minimum(high, xp.floor(bags.sizes + reach + 0.5)),
    )
    centre = xp.clip(bags.total(proba), low - 0.5, high + 0.5)
    centre = xp.clip(
        centre, 1e-4 * xp.minimum(bags.sizes, 1.0) - reach, bags.sizes * (1 - 1e-6) + reach
    )
    offsets, tilted, variance = saddlepoint.tilt_binary(inside, centre, bags, odds, _ROUGHLY)

    # Counts that differ by the period are confused. An odd one never meets a zero at π.
    half = xp.floor(5 * xp.sqrt(variance) + 6)
    period, frequencies = (2 * half + 1)[:, None], xp.cast(_FREQUENCIES, logits)
    angles = frequencies * (2 * math.pi / period) * xp.cast(2 * frequencies < period, logits)
    copies = xp.cast(angles > 0, logits) * 2 + xp.cast(_FREQUENCIES == 0, logits)
    log_modulus, phase, pull_back = characteristic(tilted, angles, bags)
    modulus = copies * xp.exp(log_modulus - noise[:, None] * angles**2 / 2)
    phase = phase + (noise * offsets)[:, None] * angles

    # Times the geometric series that undoes the tilt over the range.
    rate = xp.where(xp.abs(offsets) < 1e-8, 1e-8 + 0 * offsets, offsets)[:, None]
    below = 1 - xp.exp(-rate) * xp.cos(angles), xp.exp(-rate) * xp.sin(angles)
    modulus = modulus / (below[0] ** 2 + below[1] ** 2)
    middle = xp.floor(centre + 0.5)
    ends = xp.maximum(low, middle - half)[:, None], xp.minimum(high, middle + half)[:, None] + 1
    first, last = (modulus * xp.exp(rate * (centre[:, None] - end)) for end in ends)
    above = [
        first * part(phase - angles * ends[0]) - last * part(phase - angles * ends[1])
        for part in (xp.cos, xp.sin)
    ]
    real = above[0] * below[0] + above[1] * below[1]
    imaginary = above[1] * below[0] - above[0] * below[1]

    total = xp.maximum(xp.sum(real, axis=1), 1e-300)
    slopes = pull_back(real, imaginary) / bags.spread(total)
    posterior = xp.clip(tilted * (1 + (1 - tilted) * slopes), 0.0, 1.0)
    # The last term carries the loss on, linearly, past the limit.
    by_row = xp.log((1 + odds) / (1 + odds * bags.spread(xp.exp(offsets))))
    by_row = by_row + (proba - posterior) * (logits - inside)
    of_tilt = bags.total(by_row) + offsets * (centre - noise * offsets / 2)
    return of_tilt - xp.log(total / period[:, 0]), posterior
