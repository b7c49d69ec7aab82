"""The exact chance of a range of small counts, such as "under 5", from a few sums by bag.

With o the rows' odds, P(count = k) is e_k(o)/Π(1 + o), for the elementary symmetric polynomial e_k.
Newton's identities give e_k from the first k power sums of the odds (Chen, Dempster and Liu 1994).
"""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

#: The largest count for which the sums are cheaper than a Fourier inversion, and seldom cancel.
MOST_SUMS = 24
#: By how much the alternating sums may magnify rounding errors.
_MOST_CANCELLATION = 1e7


def in_small_range(logits: Array, low: Array, high: Array, bags: Bags) -> tuple[Array, Array]:
    """Do as `in_range` does, for moderate logits. A loss that would be imprecise is NaN."""
    odds = np.exp(logits, dtype=float)
    total = np.maximum(bags.total(odds), 1e-300)
    shares, most = odds / bags.spread(total), int(high.max(initial=0))
    power, sums = shares, np.ones((most + 1, bags.n_bags))
    for order in range(2, most + 1):
        power = power * shares
        sums[order] = bags.total(power)

    # `bounds` has the same terms without their signs, and so shows how much of them cancels.
    signs = (-1.0) ** np.arange(1, most + 2)[:, None]
    signed, symmetric, bounds = signs * sums, np.ones_like(sums), np.ones_like(sums)
    for k in range(1, most + 1):
        symmetric[k] = np.einsum("jb,jb->b", signed[1 : k + 1], symmetric[k - 1 :: -1]) / k
        bounds[k] = np.einsum("jb,jb->b", sums[1 : k + 1], bounds[k - 1 :: -1]) / k
    counts = np.arange(most + 1)[:, None]
    logs = np.where((low <= counts) & (counts <= high), counts * np.log(total), -1e30)
    weights = np.exp(logs - logs.max(axis=0))
    chance, bound = (np.einsum("kb,kb->b", weights, each) for each in (symmetric, bounds))
    is_precise = _MOST_CANCELLATION * chance > bound
    chance = np.where(is_precise, chance, 1.0)

    posterior = np.zeros_like(shares)
    for order in range(most, 0, -1):  # a polynomial in a row's share, by Horner's rule
        factor = np.einsum("kb,kb->b", weights[order:], symmetric[: most + 1 - order])
        posterior += bags.spread(signs[order] * factor / chance)
        posterior *= shares
    losses = bags.total(np.log(1 + odds)) - np.log(chance) - logs.max(axis=0)
    return np.where(is_precise, losses, np.nan), posterior
