"""Estimating the noise matrix with any model, by turns: train under it, then refit it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._fitting.cross_fit import cross_predict
from sklearn_llp._noise_rates.fit_matrix import (
    MIN_LOG_LIKELIHOOD_GAP,
    RESEMBLANCE,
    SIGNIFICANT_GAIN,
    NoiseFit,
    fit_noise,
    pins_rates,
)
from sklearn_llp._noise_rates.scored import Scored
from sklearn_llp._noise_rates.upper_bounds import UpperBounds
from sklearn_llp._objectives.noisy import is_clean
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.models._base import Fitted

#: Trains a model on some data, under a noise matrix.
Train = Callable[[InMemoryData, Array], Fitted]

_FEWEST_BAGS = 40
#: With this many bags for each coefficient, a linear model hardly fits the noise.
_BAGS_PER_COEFFICIENT = 20
#: A change in the rates that is not worth another fit.
_SETTLED = 0.015
#: A share of wrong labels beyond the modelled one that is worth a warning.
_MUCH_MORE = 0.05


class NoiseEstimate(NamedTuple):
    """A noise matrix, whether the data pin it down, and any fit to all rows made under it."""

    matrix: Array
    is_reliable: bool
    fitted: Fitted | None = None
    #: The share of wrong labels under noise that depends on the row, if that is clearly more.
    row_dependent_rate: float | None = None


class _Round(NamedTuple):
    """What training under `matrix` showed."""

    matrix: Array
    #: The last model that was trained, and whether it saw all rows.
    fitted: Fitted
    saw_all_rows: bool
    scored: Scored
    fit: NoiseFit
    whole: NoiseFit

    def estimate(self, matrix: Array, *, in_sample: bool) -> NoiseEstimate:
        # Unequal rates move the boundary. A cross-validated model can draw the levels itself,
        # which hides the true gain.
        is_unequal = np.ptp(np.diag(self.fit.matrix)) > 0.1
        is_doubtful = in_sample and is_unequal and self.fit.gain < SIGNIFICANT_GAIN
        return NoiseEstimate(
            matrix,
            not is_doubtful and pins_rates(self.fit, self.scored),
            self.fitted if self.saw_all_rows and matrix is self.matrix else None,
        )

    def row_dependent_rate(self, matrix: Array) -> float | None:
        if self.scored.members is not None:
            return None
        rival = fit_noise(self.scored, RESEMBLANCE)[0]
        rate, shares = rival.error_rate(self.scored), self.scored.counts.sum(axis=1)
        modelled = 1 - np.average(np.diag(matrix), weights=shares)
        is_shown = (
            rival.gain > SIGNIFICANT_GAIN and rival.cost < self.fit.cost + MIN_LOG_LIKELIHOOD_GAP
        )
        return rate if is_shown and rate > modelled + _MUCH_MORE else None


def estimate_noise(
    train: Train, data: InMemoryData, *, is_linear: bool, seed: int
) -> NoiseEstimate:
    """Start from no noise, and keep only the noise for which there is evidence."""
    bags = data.bags
    clean, search = np.eye(bags.n_classes), _Search(train, data, is_linear, seed)
    is_possible = bags.total_bags >= _FEWEST_BAGS and np.count_nonzero(bags.prior > 0) > 1
    current = search.round(clean) if is_possible else None
    if current is None:
        return NoiseEstimate(clean, False)
    first, whole = current, current.whole
    if is_clean(current.fit.matrix) and whole.gain > 0 and np.diag(whole.matrix).min() < 0.9:
        # A flexible model can draw the levels itself, which hides them. So start again there.
        rival = search.round(whole.matrix)
        if rival is not None and rival.fit.cost < current.fit.cost:
            current = current if is_clean(rival.fit.matrix) else rival

    upper_bounds = cache(partial(search.upper_bounds, current.fitted))
    found = search.checked(current.fit.matrix, upper_bounds)
    for _ in range(search.most_refits):
        if _has_settled(current.matrix, found):
            break
        current = search.round(found) or current
        found = search.checked(current.fit.matrix, upper_bounds)
    matrix = current.matrix if _has_settled(current.matrix, found) else found
    estimate = current.estimate(matrix, in_sample=search.in_sample)
    return estimate._replace(row_dependent_rate=first.row_dependent_rate(matrix))


def _has_settled(before: Array, after: Array) -> bool:
    # The first trace of noise counts, since without it no label could be doubted.
    return is_clean(before) == is_clean(after) and np.abs(np.diag(after - before)).max() < _SETTLED


class _Search:
    """Trains under a matrix, and scores rows: held-out ones, unless the model cannot overfit."""

    def __init__(self, train: Train, data: InMemoryData, is_linear: bool, seed: int) -> None:
        self._train, self._data, self._seed = train, data, seed
        X, bags = data.X, data.bags
        self._is_linear = is_linear
        needed = _BAGS_PER_COEFFICIENT * max(X.shape[1:], default=1) * bags.n_outputs
        self.in_sample = is_linear and bags.total_bags >= needed
        # Many rows are all scored, but the models that score them are fitted to a sample.
        is_plenty = self.in_sample and bags.total_bags >= 8 * needed
        self._training: Any = (data.sample if is_plenty else None) or data
        self.most_refits = 3 if self.in_sample else 1 if is_linear else 0

    def round(self, matrix: Array) -> _Round | None:
        data, n_folds = self._data, 5 if self._is_linear else 3
        if self.in_sample:
            fitted = self._train(self._training, matrix)
            logits = data.transformed(fitted.logits)
        else:
            out_of_fold = cross_predict(
                lambda part: self._train(part, matrix), data, n_folds=n_folds, seed=self._seed
            )
            if out_of_fold is None:
                return None
            fitted, logits = out_of_fold.last_fit, out_of_fold.predictions
        scored, saw_all_rows = (
            Scored.of(logits.X, logits.bags),
            self.in_sample and self._training is data,
        )
        return _Round(matrix, fitted, saw_all_rows, scored, *fit_noise(scored))

    def upper_bounds(self, linear: Any) -> UpperBounds:
        X = linear.terms.features(self._training.X)
        return UpperBounds.find(X, self._training.bags, linear.coef_, self._seed)

    def checked(self, matrix: Array, upper_bounds: Callable[[], UpperBounds]) -> Array:
        """Lower any rates of a linear model that exceed their upper bounds."""
        is_noisy = np.diag(matrix).min() < 1 - _SETTLED
        is_bounded = self._is_linear and self._data.bags.are_labels and is_noisy
        return upper_bounds().applied(matrix) if is_bounded else matrix
