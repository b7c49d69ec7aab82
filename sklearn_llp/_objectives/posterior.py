"""Each row's class probabilities, given its own bag's counts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.count_range import in_range
from sklearn_llp._objectives.present_classes import most_classes, narrowed
from sklearn_llp._progress import progress
from sklearn_llp._threads import map_in_threads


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
        terms = saddlepoint.observed_terms(bags)
        return widen(saddlepoint.tilt_multiclass(np.log(rough), bags, terms)[0].proba)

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
    counts = bags.observed.counts[:, 1]
    positive = in_range(logits[:, 0], counts, counts, bags)[1]
    return np.column_stack([1 - positive, positive])
