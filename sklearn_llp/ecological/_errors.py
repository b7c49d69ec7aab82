"""How far the true tables may be from the inferred ones.

People do not vote independently with their group's common rates. So each group in each unit has
normal effects on its logits, and these may also follow the group's share of the unit, which is
aggregation bias. The margins show how large the first are, and hardly anything of the second, which
are taken to be in proportion. Everything is linearised about the inferred rates.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array

#: The prior deviation of a common logit.
_COMMON = 2.0
#: The correlation of the effects of a unit's groups.
_SHARED = 0.2
#: The effect that a standard deviation of a group's share may have, over a unit's own effect.
_CONTEXT = 0.25


class CellErrors(NamedTuple):
    """The standard errors of the cells' counts: overall, (R, C), and by unit, (U, R, C)."""

    overall: Array
    by_unit: Array


def cell_errors(
    people: Array, votes: Array, common: Array, rates: Array, terms: Array
) -> CellErrors:
    """Measure the errors of `rates`, (U, R, C), which are `common` ones moved to meet the votes.

    `terms`, (U, T), are what the common logits are linear in.
    """
    (n_units, n_groups, width), n_terms = rates.shape, terms.shape[1]
    effect = _effect_size(people, votes, common, n_groups * n_terms)
    slopes = _slopes(people, (common + rates) / 2)
    with_votes = slopes + effect**2 * _through_effects(slopes)
    precisions = _inverse(with_votes.sum(axis=1))
    gains = with_votes @ precisions[:, None]
    own = slopes + effect**2 * slopes @ slopes
    variances = np.einsum("urcc->urc", own) - np.sum(gains * with_votes, axis=3)

    shares = people / people.sum(axis=1, keepdims=True)
    weights = people / people.sum(axis=0)
    context = shares - np.sum(weights * shares, axis=0)
    context /= np.sqrt(np.sum(weights * context**2, axis=0)) + 1e-9
    features = np.dstack([np.repeat(terms[:, None], n_groups, axis=1), context])
    # How the units' votes move with the coefficient of each feature, group and outcome.
    by_votes = np.einsum("urt,urcd->uctrd", features, slopes).reshape(n_units, width, -1)
    size = n_terms * n_groups * width
    information = np.tensordot(by_votes[:, :, :size], precisions @ by_votes, ([0, 1], [0, 1]))
    values, vectors = np.linalg.eigh(information[:, :size])
    root = vectors / np.sqrt(values.clip(min=0) + 1 / _COMMON**2)
    # The fit lacks the last feature, so its coefficients take up what they can of it.
    bias = np.vstack([-root @ root.T @ information[:, size:], np.eye(n_groups * width)])
    chance = np.pad(root, [(0, n_groups * width), (0, 0)])
    roots = np.hstack([chance, _CONTEXT * effect * bias])

    by_unit, overall = np.empty_like(rates), np.zeros((n_groups, width, len(roots)))
    by_term = roots.reshape(n_terms + 1, n_groups, width, -1)
    for units in gen_batches(n_units, max(1, 2**22 // overall.size)):
        moves = slopes[units] @ np.einsum("urt,trdk->urdk", features[units], by_term)
        moves -= gains[units] @ moves.sum(axis=1, keepdims=True)
        by_unit[units], overall = np.sum(moves**2, axis=3), overall + moves.sum(axis=0)
    variances = variances.clip(min=0)
    total = variances.sum(axis=0) + np.sum(overall**2, axis=2)
    return CellErrors(np.sqrt(total), np.sqrt(variances + by_unit))


def _slopes(people: Array, rates: Array) -> Array:
    """Give each group's votes' derivatives by its logits, (U, R, C, C), or their covariance."""
    return (people[:, :, None] * rates)[..., None] * (np.eye(rates.shape[2]) - rates[:, :, None])


def _through_effects(slopes: Array) -> Array:
    """Give the covariance of each group's votes with its unit's, under effects of unit size."""
    return slopes @ ((1 - _SHARED) * slopes + _SHARED * slopes.sum(axis=1, keepdims=True))


def _inverse(covariances: Array) -> Array:
    """Invert those of a unit's votes, whose total is known. Rounding gives them a least size."""
    least = 1 / 12 + 1e-9 * np.einsum("ucc->u", covariances)
    return np.linalg.inv(covariances + least[:, None, None] * np.eye(covariances.shape[1]))


def _effect_size(people: Array, votes: Array, common: Array, n_fitted: int) -> float:
    """Give the likeliest deviation of the effects, allowing for the rates that were fitted."""
    misses = votes - np.einsum("ur,urc->uc", people, common)
    misses *= np.sqrt(len(votes) / max(len(votes) - n_fitted, 1))
    slopes = _slopes(people, common)
    plain, by_effects = slopes.sum(axis=1), _through_effects(slopes).sum(axis=1)

    def loss(log_effect: float) -> float:
        precisions = _inverse(plain + np.exp(2 * log_effect) * by_effects)
        distances = np.einsum("uc,ucd,ud->", misses, precisions, misses)
        # The last term is a weak prior, since few units cannot show that there are no effects.
        return distances - np.linalg.slogdet(precisions)[1].sum() + (log_effect + 1) ** 2

    return float(np.exp(minimize_scalar(loss, bounds=(-7, 1), method="bounded").x))
