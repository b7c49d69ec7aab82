"""Estimating the noise matrix with any model, by turns: train under it, then refit it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._noise_rates.fit_matrix import Plateaus, fit_plateaus, pins_rates
from sklearn_llp._noise_rates.held_out import held_out_logits
from sklearn_llp._noise_rates.upper_bounds import Ceilings
from sklearn_llp._objectives.noisy import is_clean
from sklearn_llp.models._base import Fitted

#: Trains a model on rows and bags, under a noise matrix.
Train = Callable[[Any, Bags, Array], Fitted]

_FEWEST_BAGS = 40
#: With this many bags for each coefficient, a linear model hardly fits the noise.
_BAGS_PER_COEFFICIENT = 20
#: A change in the rates that is not worth another fit.
_SETTLED = 0.015


class Estimate(NamedTuple):
    """A noise matrix, whether the data pin it down, and any fit to all rows made under it."""

    matrix: Array
    is_reliable: bool
    fitted: Fitted | None = None


class _Round(NamedTuple):
    """What training under `matrix` showed. `fitted` is the model, if it saw all rows."""

    matrix: Array
    fitted: Fitted | None
    plateaus: Plateaus
    hint: Array | None
    scored: tuple[Array, Bags]

    def estimate(self, matrix: Array) -> Estimate:
        fitted = self.fitted if matrix is self.matrix else None
        # A cross-validated model is flexible enough to draw plateaus, which hides the true gain.
        is_gamble = self.fitted is not None and self.plateaus.is_gamble
        return Estimate(matrix, not is_gamble and pins_rates(self.plateaus, *self.scored), fitted)


def estimate_noise(train: Train, X: Any, bags: Bags, *, is_linear: bool, seed: int) -> Estimate:
    """Start from no noise, and keep only the noise for which there is evidence."""
    clean, search = np.eye(bags.n_classes), _Search(train, X, bags, is_linear, seed)
    is_possible = bags.total_bags >= _FEWEST_BAGS and np.count_nonzero(bags.prior > 0) > 1
    current = search.round(clean) if is_possible else None
    if current is None:
        return Estimate(clean, False)
    if current.hint is not None:
        # A flexible model can draw the plateaus itself, which hides them. So start again there.
        rival = search.round(current.hint)
        if rival is not None and rival.plateaus.cost < current.plateaus.cost:
            current = current if is_clean(rival.plateaus.matrix) else rival

    found = search.checked(current.plateaus.matrix)
    for _ in range(search.most_refits):
        if _has_settled(current.matrix, found):
            break
        current = search.round(found) or current
        found = search.checked(current.plateaus.matrix)
    return current.estimate(current.matrix if _has_settled(current.matrix, found) else found)


def _has_settled(before: Array, after: Array) -> bool:
    # The first trace of noise counts, since without it no label could be doubted.
    return is_clean(before) == is_clean(after) and np.abs(np.diag(after - before)).max() < _SETTLED


class _Search:
    """Scores rows in the cheapest way that is honest for the model."""

    def __init__(self, train: Train, X: Any, bags: Bags, is_linear: bool, seed: int) -> None:
        self._train, self._X, self._bags, self._seed = train, X, bags, seed
        self._is_linear = is_linear
        needed = _BAGS_PER_COEFFICIENT * X.shape[1] * bags.n_outputs
        self._in_sample = is_linear and bags.total_bags >= needed
        self.most_refits = 3 if self._in_sample else 1 if is_linear else 0
        self._ceilings: Ceilings | None = None

    def round(self, matrix: Array) -> _Round | None:
        def train(rows: Any, table: Bags) -> Fitted:
            self._latest: Any = self._train(rows, table, matrix)
            return self._latest

        X, bags = self._X, self._bags
        if self._in_sample:
            fitted = train(X, bags)
            in_sample = fitted.logits(X), bags
            return _Round(matrix, fitted, *fit_plateaus(*in_sample), in_sample)
        n_folds = 5 if self._is_linear else 3
        scored = held_out_logits(train, X, bags, n_folds=n_folds, seed=self._seed)
        return None if scored is None else _Round(matrix, None, *fit_plateaus(*scored), scored)

    def checked(self, matrix: Array) -> Array:
        """Lower any rates of a linear model that a second opinion refutes."""
        if not (self._is_linear and self._bags.are_labels and np.diag(matrix).min() < 1 - _SETTLED):
            return matrix
        if self._ceilings is None:
            self._ceilings = Ceilings.find(self._X, self._bags, self._latest.coef_, self._seed)
        return self._ceilings.applied(matrix)
