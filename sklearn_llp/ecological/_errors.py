"""How far the true tables may be from the inferred ones.

Three things are uncertain: the common rates, each unit's own effects and chance, and aggregation
bias, by which a group's logits follow its share of the unit. The margins tell hardly anything of
the last, so it is taken to be in proportion to how much the group varies between units. All is
linearised about the inferred rates.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp.ecological._effects import (
    effect_covariance,
    effects_with_votes,
    precisions_of,
    slopes_of,
)

#: The prior deviation of a common logit.
_COMMON = 1.4
#: The prior deviation of what a standard deviation of a group's share does to its logits, as a
#: share of the deviation of its effects.
_BIAS_SHARE = 0.35


class CellErrors(NamedTuple):
    """The errors of the cells' counts, for U units, R groups and C outcomes."""

    #: The covariance between the groups' overall counts of each outcome, (C, R, R).
    overall: Array
    #: The standard errors by unit, (U, R, C).
    by_unit: Array
    #: How far the overall counts are off for a unit of each group's bias in each logit, as an array
    #: of shape (R, C, R, C).
    by_bias: Array

    @classmethod
    def zeros(cls, n_units: int, n_groups: int, width: int) -> "CellErrors":
        by_unit, by_bias = (n_units, n_groups, width), (n_groups, width) * 2
        return cls(np.zeros((width, n_groups, n_groups)), np.zeros(by_unit), np.zeros(by_bias))

    def among(self, units: Array, groups: Array, outcomes: Array) -> "CellErrors":
        """Put these where the masks say, in a larger table whose other cells are empty."""
        whole = self.zeros(len(units), len(groups), len(outcomes))
        whole.overall[np.ix_(outcomes, groups, groups)] = self.overall
        whole.by_unit[np.ix_(units, groups, outcomes)] = self.by_unit
        whole.by_bias[np.ix_(groups, outcomes, groups, outcomes)] = self.by_bias
        return whole


def cell_errors(people: Array, rates: Array, deviations: Array, terms: Array) -> CellErrors:
    """Measure the errors of the units' tables, linearised at `rates`, (U, R, C).

    `terms`, (U, T), are what the common logits are linear in.
    """
    (n_units, n_groups, width), n_terms = rates.shape, terms.shape[1]
    slopes = slopes_of(people, rates)
    with_votes = slopes + slopes @ effects_with_votes(slopes, deviations)
    precisions = precisions_of(with_votes.sum(axis=1))
    gains = with_votes @ precisions[:, None]
    # What each unit's votes leave unknown of its own table, if the common rates were known.
    within = np.einsum("urcd,uscd->ucrs", slopes, slopes) * effect_covariance(deviations)
    within += np.einsum("urcc,rs->ucrs", slopes, np.eye(n_groups))
    within -= np.einsum("urcd,uscd->ucrs", gains, with_votes)

    features = np.dstack(
        [np.repeat(terms[:, None], n_groups, axis=1), _standardised_shares(people)]
    )
    chance, bias = _coefficient_errors(features, slopes, precisions)
    allowed = np.repeat(_BIAS_SHARE * deviations, width)
    by_term = np.hstack([chance, bias * allowed]).reshape(n_terms + 1, n_groups, width, -1)

    by_unit, overall = np.empty_like(rates), np.zeros(by_term.shape[1:])
    for units in gen_batches(n_units, max(1, 2**22 // overall.size)):
        moves = slopes[units] @ np.einsum("urt,trdk->urdk", features[units], by_term)
        moves -= gains[units] @ moves.sum(axis=1, keepdims=True)
        by_unit[units], overall = np.sum(moves**2, axis=3), overall + moves.sum(axis=0)
    return CellErrors(
        within.sum(axis=0) + np.einsum("rck,sck->crs", overall, overall),
        np.sqrt(np.einsum("ucrr->urc", within).clip(min=0) + by_unit),
        (overall[:, :, chance.shape[1] :] / allowed).reshape(n_groups, width, n_groups, width),
    )


def _standardised_shares(people: Array) -> Array:
    """Give each group's share of each unit, standardised over the group's own members."""
    shares, weights = people / people.sum(axis=1, keepdims=True), people / people.sum(axis=0)
    centred = shares - np.sum(weights * shares, axis=0)
    return centred / (np.sqrt(np.sum(weights * centred**2, axis=0)) + 1e-9)


def _coefficient_errors(features: Array, slopes: Array, precisions: Array) -> tuple[Array, Array]:
    """Give the errors in the features' coefficients: a root of their covariance by chance, and
    their response to a unit of each coefficient of the last feature, which the fit lacks.
    """
    n_units, n_groups, width = slopes.shape[:3]
    # How the units' votes move with the coefficient of each feature, group and outcome.
    by_votes = np.einsum("urt,urcd->uctrd", features, slopes).reshape(n_units, width, -1)
    size = (features.shape[2] - 1) * n_groups * width
    information = np.tensordot(by_votes[:, :, :size], precisions @ by_votes, ([0, 1], [0, 1]))
    values, vectors = np.linalg.eigh(information[:, :size])
    root = vectors / np.sqrt(values.clip(min=0) + 1 / _COMMON**2)
    bias = np.vstack([-root @ root.T @ information[:, size:], np.eye(n_groups * width)])
    return np.pad(root, [(0, n_groups * width), (0, 0)]), bias
