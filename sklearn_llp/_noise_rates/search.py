"""Estimating the noise matrix with any model, by turns: train under it, then refit it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._noise_rates.ceiling import Ceilings
from sklearn_llp._noise_rates.held_out import held_out_logits
from sklearn_llp._noise_rates.plateau import fit_plateaus, pins_rates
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


def estimate_noise(train: Train, X: Any, bags: Bags, *, is_linear: bool, seed: int) -> Estimate:
    """Start from no noise, and keep only the noise for which there is evidence."""
    matrix = np.eye(bags.n_classes)
    if bags.total_bags < _FEWEST_BAGS or np.count_nonzero(bags.prior > 0) < 2:
        return Estimate(matrix, False)
    in_sample = is_linear and bags.total_bags >= _BAGS_PER_COEFFICIENT * X.shape[1] * bags.n_outputs
    ceilings: Ceilings | None = None
    fits: list[Any] = []

    def train_now(rows: Any, table: Bags) -> Fitted:
        fits[:] = [train(rows, table, matrix)]
        return fits[0]

    for _ in range(4 if in_sample else 2 if is_linear else 1):
        if in_sample:
            scored: tuple[Array, Bags] | None = train_now(X, bags).logits(X), bags
        else:
            scored = held_out_logits(train_now, X, bags, n_folds=5 if is_linear else 3, seed=seed)
        if scored is None:
            return Estimate(matrix, False)
        plateaus = fit_plateaus(*scored)
        found = plateaus.matrix
        if is_linear and bags.are_labels and np.diag(found).min() < 1 - _SETTLED:
            ceilings = ceilings or Ceilings.find(X, bags, fits[0].coef_, seed)
            found = ceilings.applied(found)
        if np.abs(np.diag(found - matrix)).max() < _SETTLED:
            # The first trace of noise is kept, since without it no label could be doubted.
            if is_clean(found) or not is_clean(matrix):
                return Estimate(
                    matrix, pins_rates(plateaus, *scored), fits[0] if in_sample else None
                )
            return Estimate(found, pins_rates(plateaus, *scored))
        matrix, last = found, (plateaus, *scored)
    return Estimate(matrix, pins_rates(*last))
