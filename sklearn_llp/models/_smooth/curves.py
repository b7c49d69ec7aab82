"""The curves: for a numeric column, ramps that rise from 0 to 1 between its quantiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp._training.blurring import blurred_values, storable

#: The ramps that all columns share, and the fewest and the most that one of them gets.
_ALL_RAMPS, _FEWEST_RAMPS, _MOST_RAMPS = 512, 4, 16
#: The most columns whose curves are worth their cost, unless they are asked for.
MOST_CURVES = _ALL_RAMPS // _FEWEST_RAMPS


@dataclass(eq=False)
class Curve(Stored):
    """The terms of one column: its ramps, centred and then mixed."""

    column: int
    knots: Array
    means: Array
    mixing: Array

    @classmethod
    def of(cls, column: int, values: Array, weights: Array, n_curves: int) -> Self | None:
        """Lay ramps over a column's values. Give None if there are under three different ones."""
        present = ~np.isnan(values)
        distinct, totals, _ = blurred_values(values[present].astype(float), weights[present])
        if len(distinct) < 3:
            return None
        n_ramps = int(np.clip(_ALL_RAMPS // n_curves, _FEWEST_RAMPS, _MOST_RAMPS))
        knots = _knots(distinct, totals, n_ramps)

        # The rows' weight, shared between the knots on either side, gives the ramps' moments.
        steps, places = np.arange(len(knots)), np.interp(distinct, knots, np.arange(len(knots)))
        below, beyond = places.astype(np.intp), totals * (places % 1)
        shares = np.bincount(below, totals - beyond) + np.bincount(below + 1, beyond)[:-1]
        shares = shares / shares.sum()
        at_knots = steps[:, None] > steps[:-1]
        means = shares @ at_knots
        # With one penalty on the mixed terms, nearby ramps tend to slope alike.
        mixing = np.linalg.cholesky(1 / (1 + np.abs(steps[:-1, None] - steps[:-1])))
        # A rotation keeps that prior, and leaves the terms uncorrelated, which the solver likes.
        terms = (at_knots - means) @ mixing
        return cls(column, knots, means, mixing @ np.linalg.eigh(shares * terms.T @ terms)[1])

    def features(self, values: Array) -> Array:
        """Give the terms of coded rows. A missing value has the mean of each, zero."""
        places = np.interp(values[:, self.column], self.knots, np.arange(len(self.knots)))
        ramps = np.clip(places[:, None] - np.arange(len(self.means)), 0, 1) - self.means
        ramps[np.isnan(places)] = 0
        return ramps @ self.mixing


def _knots(distinct: Array, totals: Array, n_ramps: int) -> Array:
    candidates = storable(distinct, totals)
    if len(distinct) <= n_ramps + 1:
        return np.unique(candidates)
    # The root leaves knots for the other values, where one holds most of the rows.
    reached = np.cumsum(np.sqrt(totals))
    marks = (np.arange(1, n_ramps) - 1e-6) / n_ramps * reached[-1]  # clear of ties
    return np.unique(candidates[[0, *np.searchsorted(reached, marks), -1]])
