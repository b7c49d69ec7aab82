"""A linear model's loss and Jacobian on crossed reports, by sums over each cell's rows.

One pass sums the rows' probabilities by cell. The cells' own arithmetic then gives a number for
each, and a second pass takes those back to the rows and on to the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._glm.logits import by_params, logits_at
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.crossed import CrossedData


@dataclass(frozen=True, eq=False)
class RowsAt:
    """The rows' logits at some parameters: kept if in memory, and otherwise made anew."""

    params: Array
    mean: Array
    family: Any
    known_logits: Array | None = None

    @classmethod
    def of(cls, data: CrossedData, params: Array, mean: Array) -> Self:
        return cls(
            params, mean, data.family, None if data.X is None else logits_at(data.X, params, mean)
        )

    def rates(self, X: Array) -> Array:
        return self.family.rates(NumPy, self._logits(X))

    def slopes(self, X: Array) -> Array:
        if self.known_logits is None:
            return self.family.slopes(NumPy, self._logits(X))
        return self._known_slopes

    @cached_property
    def _known_slopes(self) -> Array:
        return self.family.slopes(NumPy, self.known_logits)

    def _logits(self, X: Array) -> Array:
        if self.known_logits is None:
            return logits_at(X, self.params, self.mean)
        return self.known_logits

    def expected(self, data: CrossedData) -> Array:
        """Give each cell's expected counts, (B, K)."""
        return data.rows.sum(_expected, self)[0]


def evaluate_cells(
    data: CrossedData, objective: Objective, params: Array, mean: Array
) -> tuple[float, Array]:
    """Give the loss, and its gradient by the parameters."""
    at = RowsAt.of(data, params, mean)
    loss, by_expected = data.summed_loss(objective, at.expected(data))
    of_listed: Any = 0.0
    if data.parts.listed or data.parts.retests:
        of_listed = np.zeros_like(at.known_logits)
        loss += data.add_listed_loss(objective, at.known_logits, of_listed)
    return loss, data.rows.sum(_gradient, at, by_expected, of_listed)[0]


def _expected(X: Array, members: Membership, at: RowsAt) -> tuple[Array]:
    return (members.cell_sums(at.rates(X)),)


def _gradient(
    X: Array, members: Membership, at: RowsAt, by_expected: Array, more: Array
) -> tuple[Array]:
    by_rates = members.by_multiplicity(members.row_sums(by_expected))
    if by_rates.shape[1] == 1:
        gradient = at.slopes(X) * by_rates
    else:
        proba = at.rates(X)
        gradient = link.pull_back(NumPy, proba, proba * by_rates)
    return (by_params(X, gradient + more, at.mean),)
