"""Each row's class probabilities, given its own bag's counts."""

from collections.abc import Iterator

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.likelihood import BagLikelihood

_N_FREQUENCIES = 16


def posterior(logits: Array, bags: Bags, noise_matrix: Array | None = None) -> Array:
    """Give (n, C) probabilities. With a noise matrix, they are those of the true class."""
    if noise_matrix is None:
        return _of_counted_class(logits, bags)
    proba = link.probabilities(NumPy, logits).clip(min=1e-300)
    noisy = proba @ noise_matrix
    recorded = _of_counted_class(link.logits_of(np.log(noisy)), bags)
    # Given a row's recorded class, the rest of its bag says no more about its true one.
    return proba * ((recorded / noisy) @ noise_matrix.T)


def _of_counted_class(logits: Array, bags: Bags) -> Array:
    result = bags.spread(bags.proportions).copy()
    is_exact = saddlepoint.count_noise(bags) == 0
    is_open = ~is_exact | (np.count_nonzero(bags.counts, axis=1) > 1)
    is_whole = is_exact & (bags.counts % 1 == 0).all(axis=1)
    if bags.multiplicity is not None:
        is_whole &= bags.total(bags.multiplicity % 1) == 0
    is_whole &= link.is_binary(logits)
    for chosen, method in (
        (is_whole, _by_fourier_inversion),
        (is_exact & ~is_whole, _by_saddlepoint_and_tilt),
        (~is_exact, _by_saddlepoint),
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
    counts = bags.counts[:, 1]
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


def _by_saddlepoint(logits: Array, bags: Bags) -> Array:
    """Use that the likelihood's gradient is the probability minus the posterior."""
    gradient = BagLikelihood().by_bag(logits, bags)[1]
    if link.is_binary(logits):
        gradient = np.column_stack([-gradient, gradient])
    rough = np.maximum(link.probabilities(NumPy, logits) - gradient, 1e-12)
    return rough / rough.sum(axis=1, keepdims=True)


def _by_saddlepoint_and_tilt(logits: Array, bags: Bags) -> Array:
    """Restore the counts, which keeping the approximation within [0, 1] disturbs."""
    rough = np.log(_by_saddlepoint(logits, bags))
    return saddlepoint.tilt_multiclass(rough, bags, saddlepoint.count_pull(bags))[0].proba
