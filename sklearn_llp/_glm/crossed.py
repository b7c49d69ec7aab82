"""A linear model's loss and Jacobian on crossed reports, by sums over each cell's rows.

One pass sums the rows' probabilities by cell. The cells' own arithmetic then gives a number for
each, and a second pass takes those back to the rows and on to the coefficients.
"""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._glm.logits import by_params, logits_at
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.crossed import CrossedData

#: Each block's latest rates, since several passes in a row are at the same parameters.
_LATEST: WeakKeyDictionary[Membership, tuple[UUID, Array]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class RowsAt:
    """The rows at some parameters. It is small enough to send to a cluster's workers."""

    params: Array
    mean: Array
    family: Any
    key: UUID = field(default_factory=uuid4)

    def rates(self, X: Array, members: Membership) -> Array:
        key, rates = _LATEST.get(members, (None, None))
        if key != self.key:
            rates = self.family.rates(NumPy, logits_at(X, self.params, self.mean))
            _LATEST[members] = self.key, rates
        return rates

    def slopes(self, X: Array, members: Membership) -> Array:
        return self.family.slopes_at(self.rates(X, members))

    def expected(self, data: CrossedData) -> Array:
        """Give each cell's expected counts, (B, K)."""
        return data.rows.sum(_expected, self)[0]


def evaluate_cells(
    data: CrossedData, objective: Objective, params: Array, mean: Array
) -> tuple[float, Array]:
    """Give the loss, and its gradient by the parameters."""
    at = RowsAt(params, mean, data.family)
    loss, by_expected = data.summed_loss(objective, at.expected(data))
    of_listed: Any = 0.0
    if data.parts.listed or data.parts.retests:
        logits = logits_at(data.X, params, mean)
        of_listed = np.zeros_like(logits)
        loss += data.add_listed_loss(objective, logits, of_listed)
    return loss, data.rows.sum(_gradient, at, by_expected, of_listed)[0]


def _expected(X: Array, members: Membership, at: RowsAt) -> tuple[Array]:
    return (members.cell_sums(at.rates(X, members)),)


def _gradient(
    X: Array, members: Membership, at: RowsAt, by_expected: Array, more: Array
) -> tuple[Array]:
    by_rates = members.by_multiplicity(members.row_sums(by_expected))
    if by_rates.shape[1] == 1:
        gradient = at.slopes(X, members) * by_rates
    else:
        proba = at.rates(X, members)
        gradient = link.pull_back(NumPy, proba, proba * by_rates)
    gradient += more
    return (by_params(X, gradient, at.mean),)
