"""The exact chance that a count of two classes lies in a range, by Fourier inversion.

Tilting centres the count's distribution on the nearest point of the range. A few values of its
characteristic function then give every probability that matters, at a cost of O(k).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import CountObservation
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.small_range import MOST_SUMS, in_small_range

_FREQUENCIES = np.arange(17.0)
_LOGIT_LIMIT = 40.0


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
        return losses, bags.xp.sigmoid(logits) - posterior[:, None]

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        slopes = link.slopes(bags.xp, logits)
        whole = bags.total(slopes)
        return slopes, whole**2 / np.maximum(
            self.shift_curvature(logits, bags), 1e-9 * whole + 1e-300
        )


likelihood_of.register(Ranges, lambda _: RangeLikelihood())


def _by_quickest_way(logits: Array, bags: Bags) -> tuple[Array, Array]:
    """Do `in_range`. NumPy can take power sums in its place, for the bags that they suit."""
    low, high = bags.observed.low, bags.observed.high
    is_plain = bags.xp is NumPy and not count_noise(bags).any()
    if not is_plain or high.min() > MOST_SUMS or np.abs(logits).max() > _LOGIT_LIMIT:
        return in_range(logits, low, high, bags)
    losses, posterior, is_precise = in_small_range(logits, low, high, bags)
    if not is_precise.all():
        rows, rest = bags.select(~is_precise)
        ends = rest.observed.low, rest.observed.high
        losses[~is_precise], posterior[rows] = in_range(logits[rows], *ends, rest)
    return losses, posterior


def in_range(logits: Array, low: Array, high: Array, bags: Bags) -> tuple[Array, Array]:
    """Give each bag's −log P(low ≤ count ≤ high), and each row's chance of being positive then."""
    xp, noise = bags.xp, count_noise(bags)
    inside = xp.clip(logits, -_LOGIT_LIMIT, _LOGIT_LIMIT)
    proba, reach = xp.sigmoid(inside), 20 * xp.sqrt(noise)
    low, high = (
        xp.maximum(low, -xp.floor(reach)),
        xp.minimum(high, xp.floor(bags.sizes + reach + 0.5)),
    )
    centre = xp.clip(bags.total(proba), low - 0.5, high + 0.5)
    centre = xp.clip(
        centre, 1e-4 * xp.minimum(bags.sizes, 1.0) - reach, bags.sizes * (1 - 1e-6) + reach
    )
    offsets, tilted, variance = saddlepoint.tilt_binary(inside, centre, bags)

    # Counts that differ by the period are confused. An odd one never meets a zero at π.
    half = xp.floor(5 * xp.sqrt(variance) + 6)
    period, frequencies = (2 * half + 1)[:, None], xp.cast(_FREQUENCIES, logits)
    angles = frequencies * (2 * math.pi / period) * xp.cast(2 * frequencies < period, logits)
    copies = xp.cast(angles > 0, logits) * 2 + xp.cast(_FREQUENCIES == 0, logits)

    # The characteristic function, as a modulus and a phase.
    positive, negative = tilted[:, None], 1 - tilted[:, None]
    cos, sin = bags.spread(xp.cos(angles)), bags.spread(xp.sin(angles))
    real, imaginary = negative + positive * cos, positive * sin
    squares = real * real + imaginary * imaginary
    modulus = copies * xp.exp((bags.total(xp.log(squares)) - noise[:, None] * angles**2) / 2)
    phase = bags.total(xp.arctan2(imaginary, real)) + (noise * offsets)[:, None] * angles

    # Times the geometric series that undoes the tilt over the range.
    rate = xp.where(xp.abs(offsets) < 1e-8, 1e-8 + 0 * offsets, offsets)[:, None]
    below = 1 - xp.exp(-rate) * xp.cos(angles), xp.exp(-rate) * xp.sin(angles)
    modulus = modulus / xp.sqrt(below[0] ** 2 + below[1] ** 2)
    phase = phase - xp.arctan2(below[1], below[0])
    middle = xp.floor(centre + 0.5)
    ends = xp.maximum(low, middle - half)[:, None], xp.minimum(high, middle + half)[:, None] + 1
    first, last = (modulus * xp.exp(rate * (centre[:, None] - end)) for end in ends)
    terms = [
        first * part(phase - angles * ends[0]) - last * part(phase - angles * ends[1])
        for part in (xp.cos, xp.sin)
    ]

    total = xp.maximum(xp.sum(terms[0], axis=1), 1e-300)
    shares = (
        bags.spread(terms[0]) * (negative * cos + positive) - bags.spread(terms[1]) * negative * sin
    )
    posterior = xp.clip(tilted * xp.sum(shares / squares, axis=1) / bags.spread(total), 0.0, 1.0)
    # The last term carries the loss on, linearly, past the limit.
    by_row = xp.softplus(inside) - xp.softplus(inside + bags.spread(offsets))
    by_row = by_row + (proba - posterior) * (logits - inside)
    of_tilt = bags.total(by_row) + offsets * (centre - noise * offsets / 2)
    return of_tilt - xp.log(total / period[:, 0]), posterior
