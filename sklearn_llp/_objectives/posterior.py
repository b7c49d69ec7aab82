"""Each row's class probabilities, given its own bag's counts."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.present_classes import most_classes, narrowed
from sklearn_llp._progress import progress
from sklearn_llp._threads import map_in_threads

_N_FREQUENCIES = 16


def posterior_given_counts(
    logits: Array, bags: Bags, approximate: Callable[[Array, Bags], Array]
) -> Array:
    """Give (n, C) probabilities, exactly where that is cheap, and otherwise from `approximate`."""
    if not bags.blocks:
        return _in_block(logits, bags, approximate)
    result = np.empty((bags.n_rows, bags.n_classes))

    def fill(advance: Callable[[], None], block: tuple[slice, Subset]) -> None:
        rows, table = block[1]
        result[rows] = _in_block(np.asfortranarray(logits[rows]), table, approximate)
        advance()

    with progress("Posterior", len(bags.blocks), "block") as advance:
        map_in_threads(partial(fill, advance), bags.blocks)
    return result


def _in_block(logits: Array, bags: Bags, approximate: Callable[[Array, Bags], Array]) -> Array:
    def approximate_and_tilt(logits: Array, bags: Bags) -> Array:
        # Keeping the approximation within [0, 1] disturbs the counts, so they are restored.
        rough, bags, widen = narrowed(approximate(logits, bags), bags, most_classes(bags))
        pull = saddlepoint.count_pull(bags)
        return widen(saddlepoint.tilt_multiclass(np.log(rough), bags, pull)[0].proba)

    result = bags.spread(bags.proportions).copy()
    is_exact = count_noise(bags) == 0
    is_open = ~is_exact | (np.count_nonzero(bags.observed.counts, axis=1) > 1)
    is_whole = is_exact & (bags.observed.counts % 1 == 0).all(axis=1)
    if bags.multiplicity is not None:
        is_whole &= bags.total(bags.multiplicity % 1) == 0
    is_whole &= link.is_binary(logits)
    for chosen, method in (
        (is_whole, _by_fourier_inversion),
        (is_exact & ~is_whole, approximate_and_tilt),
        (~is_exact, approximate),
    ):
        if (chosen & is_open).any():
            rows, part = bags.select(chosen & is_open)
            result[rows] = method(logits[rows], part)
    return result


def _by_fourier_inversion(logits: Array, bags: Bags) -> Array:
    """Give the exact answer for two classes and whole counts, at a cost of O(k).

    Tilting leaves the answer as it is, and centres the count's distribution on the observed
    count. A few values of its characteristic function then give every probability needed.
    """
    counts = bags.observed.counts[:, 1]
    _, tilted, variance = saddlepoint.tilt_binary(logits[:, 0], counts, bags)
    # Counts that differ by the period are confused. An odd one never meets a zero at π.
    period = 2 * np.ceil(3.5 * np.sqrt(variance) + 5) + 1

    def terms() -> Iterator[tuple[Array, Array]]:
        for frequency in range(1, _N_FREQUENCIES + 1):
            angle = 2 * np.pi * frequency / period * (2 * frequency < period)
            positive = tilted * bags.spread(np.exp(1j * angle))
            either = 1 - tilted + positive
            size = bags.total(np.log(either.real**2 + either.imag**2)) / 2
            phase = bags.total(np.angle(either)) - angle * counts
            yield 2 * np.exp(size + 1j * phase) * (angle > 0), positive / either

    of_count, with_positive = np.ones(bags.n_bags), tilted.copy()
    for whole_bag, share in terms():
        of_count += whole_bag.real
        with_positive += (bags.spread(whole_bag) * share).real
    positive = np.clip(with_positive / bags.spread(of_count), 0, 1)
    return np.column_stack([1 - positive, positive])
