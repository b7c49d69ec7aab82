"""How each group's rates vary between units.

People do not vote independently with their group's common rates. So each group in each unit has
normal random effects on its logits, with a standard deviation for each group. Arrays are for U
units, R groups and C outcomes.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from sklearn_llp._arrays import Array

#: The correlation of the effects of a unit's groups.
_SHARED = 0.4
#: The prior standard deviation of a group's log deviation about that of all groups.
_GROUPS_DIFFER = 1.0
_N_STEPS = 6


def effect_covariance(deviations: Array) -> Array:
    """Give that of the groups' effects on any one logit, (R, R)."""
    return np.outer(deviations, deviations) * (_SHARED + (1 - _SHARED) * np.eye(len(deviations)))


def slopes_of(people: Array, rates: Array) -> Array:
    """Give each group's votes' derivatives by its logits, (U, R, C, C), or their covariance."""
    return (people[:, :, None] * rates)[..., None] * (np.eye(rates.shape[2]) - rates[:, :, None])


def effects_with_votes(slopes: Array, deviations: Array) -> Array:
    """Give the covariance of each group's effects with its unit's votes, (U, R, C, C)."""
    flat = slopes.reshape(*slopes.shape[:2], -1)
    return (effect_covariance(deviations) @ flat).reshape(slopes.shape)


def precisions_of(covariances: Array) -> Array:
    """Invert those of a unit's votes, whose total is known. Rounding gives them a least size."""
    least = 1 / 12 + 1e-9 * np.einsum("ucc->u", covariances)
    return np.linalg.inv(covariances + least[:, None, None] * np.eye(covariances.shape[1]))


def fit_deviations(people: Array, votes: Array, common: Array, n_fitted: int) -> Array:
    """Give each group's likeliest deviation, allowing for the rates that were fitted."""
    misses = votes - np.einsum("ur,urc->uc", people, common)
    misses *= np.sqrt(len(votes) / max(len(votes) - n_fitted, 1))
    slopes = slopes_of(people, common)

    def loss(logs: Array) -> tuple[float, Array]:
        """Give twice the negative log posterior, and its gradient."""
        by_effects = slopes @ effects_with_votes(slopes, np.exp(logs))
        precisions = precisions_of((slopes + by_effects).sum(axis=1))
        solved = np.einsum("ucd,ud->uc", precisions, misses)
        by_covariance = precisions - solved[:, :, None] * solved[:, None]
        fit = np.vdot(solved, misses) - np.linalg.slogdet(precisions)[1].sum()
        # The prior on the mean is weak. Few units cannot show that there are no effects.
        apart, level = (logs - logs.mean()) / _GROUPS_DIFFER**2, logs.mean() + 1
        gradient = np.einsum("ucd,urcd->r", by_covariance, by_effects) + apart + level / len(logs)
        return fit + apart @ logs + level**2, 2 * gradient

    n_groups = people.shape[1]
    best = minimize(loss, np.full(n_groups, -1.0), jac=True, bounds=[(-7, 1)] * n_groups, tol=1e-7)
    return np.exp(best.x)


def with_unit_effects(people: Array, votes: Array, common: Array, deviations: Array) -> Array:
    """Give the logits of each group in each unit, with the effects that its votes suggest.

    These are Gauss-Newton steps towards the effects' posterior mode.
    """
    start, effects = np.log(common), np.zeros_like(common)
    for _ in range(_N_STEPS):
        rates = softmax(start + effects, axis=2)
        slopes = slopes_of(people, rates)
        covariances = effects_with_votes(slopes, deviations)
        precisions = precisions_of((slopes + slopes @ covariances).sum(axis=1))
        misses = votes - np.einsum("ur,urc->uc", people, rates)
        misses += np.einsum("urcd,urd->uc", slopes, effects)
        target = np.einsum("urcd,ud->urc", covariances, np.einsum("ucd,ud->uc", precisions, misses))
        step = target - effects
        effects += step / np.maximum(np.abs(step).max(axis=(1, 2), keepdims=True), 1)
    return start + effects
