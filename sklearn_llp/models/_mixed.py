"""Models that fit the likelihood's own parameters together with their coefficients."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import (
    LARGEST_EFFECT,
    Surprises,
    effect_without_features,
    effects_by_report,
    estimate_effect,
    with_effect,
    with_effects_as_noise,
)
from sklearn_llp._training.task import Task
from sklearn_llp._validation.columns import show
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.models._base import Fitted, Model

_MOST_FITS, _MOST_FITS_TO_REPORTS = 8, 4
#: A change in the effect's logarithm that is not worth another fit.
_SETTLED = 0.04
#: The standard deviations from which a count is taken for a mistake.
_WILD = 6.0


class MixedFit(NamedTuple):
    """A fit of a mixed model, with all that other models take from it."""

    fitted: Fitted
    #: The task's likelihood, with its parameters fitted and now fixed.
    likelihood: Likelihood
    #: The training data, with any outlying bags weighted down.
    data: Data
    #: The posterior of the coefficients.
    posterior: Any
    #: Whether other models cannot train on these bags themselves, and must learn from this fit's
    #: posterior for each row.
    only_by_posterior: bool


class MixedModel(Model):
    """A model that also fits the likelihood's free parameters, such as a random intercept's."""

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> Fitted:
        return self._fit_mixed(data, task, seed=seed, verbose=verbose).fitted

    def _fit_mixed(self, data: Data, task: Task, *, seed: int, verbose: int) -> MixedFit:
        """Fit the coefficients, their penalties, and the likelihood's free parameters."""
        overlaps = not data.has_disjoint_bags
        if not task.likelihood.has_free_parameters:
            fitted, posterior = self._fit_once(data, task, seed=seed, verbose=verbose)
            return MixedFit(fitted, task.likelihood, data, posterior, overlaps)
        free: Any = task.likelihood
        plain, posteriors = free.plain, []

        def train(part: Data, effect: float) -> Fitted:
            fixed = task.with_likelihood(with_effect(plain, effect))
            fitted, posterior = self._fit_once(part, fixed, seed=seed, verbose=verbose)
            posteriors.append(posterior)
            return fitted

        if overlaps and task.objective.has_free_parameters:
            fitted, effect = _fit_with_report_effects(partial(train, effect=0.0), data, plain)
        elif overlaps:
            fitted, effect = train(data, 0.0), 0.0
        else:
            effect = effect_without_features(plain, data.bags)
            if task.objective.is_likelihood and effect:
                fitted, effect = _fit_with_effect(train, data, plain, effect)
            else:
                fitted = train(data, effect)
                effect = estimate_effect(plain, data.transformed(fitted.logits))
            _warn_of_wild_bags(plain, data.transformed(fitted.logits), effect)
        return MixedFit(fitted, with_effect(plain, effect), data, posteriors[-1], overlaps)

    @abstractmethod
    def _fit_once(self, data: Data, task: Task, *, seed: int, verbose: int) -> tuple[Fitted, Any]:
        """Fit under a fixed likelihood. Also give the coefficients' posterior."""


def _fit_with_effect(
    train: Callable[[Data, float], Fitted], data: Data, likelihood: Likelihood, start: float
) -> tuple[Fitted, float]:
    """Alternate between the model and the random intercept's deviation, from an upper bound."""
    fitted, effect, previous = train(data, start), start, None
    for _ in range(_MOST_FITS - 1):
        found = estimate_effect(likelihood, data.transformed(fitted.logits))
        if not found:
            return train(data, 0.0), 0.0
        # A steeper model and a larger effect partly cancel, so plain turns would crawl.
        position, gap = np.log([effect, found / effect])
        slope = -1.0 if previous is None else (gap - previous[1]) / (position - previous[0])
        step = gap / np.clip(-slope, 0.1, 1.5)
        if abs(step) < _SETTLED * (1 if previous else 0.1):
            break
        previous, step = (position, gap), np.clip(step, min(gap, -0.7), 0.4)
        if (new := min(float(effect * np.exp(step)), LARGEST_EFFECT)) == effect:
            break
        fitted, effect = train(data, new), new
    return fitted, effect


def _fit_with_report_effects(
    train: Callable[[Data], Fitted], data: Any, likelihood: Likelihood
) -> tuple[Fitted, float]:
    """Fit the model and an effect for each report in turn, from above. Give their typical size."""
    prior = likelihood.start(data.bags)
    logits = data.transformed(lambda X: np.tile(prior, (X.shape[0], 1)))
    effects = effects_by_report(likelihood, logits)
    for remaining in reversed(range(_MOST_FITS_TO_REPORTS)):
        fitted = train(replace(data, bags=with_effects_as_noise(logits, effects)))
        logits = data.transformed(fitted.logits)
        found = effects_by_report(likelihood, logits)
        if not remaining or np.allclose(found, effects, rtol=0.2, atol=0.02):
            break
        effects = found
    return fitted, float(np.sqrt(np.mean(effects**2)))


def _warn_of_wild_bags(likelihood: Likelihood, logits: Data, effect: float) -> None:
    """Name the bags that are far out of line, by the standard of the rest."""
    distances = partial(_distances, likelihood, logits)
    bags, suspects = logits.bags, distances(effect) > 3
    if not suspects.any() or suspects.all():
        return
    if effect:  # the suspects have inflated it
        effect = estimate_effect(
            likelihood, logits.reweighted(bags.bag_copies * ~suspects), clear=0
        )
    z = distances(effect)
    wild = [bag for bag in np.argsort(-z) if z[bag] > _WILD and suspects[bag]]
    if wild and bags.ids is not None:
        shown = ", ".join(f"{show(bags.ids[bag])} ({z[bag]:.0f})" for bag in wild[:5])
        shown += ", ..." * (len(wild) > 5)
        warn(
            f"{len(wild)} of {bags.n_bags} bags have a count that is wildly out of line. With "
            f"their distances in standard deviations, they are bag {shown}. "
            "Check them for a typing error or a mismatched id, since they weaken the fit. "
            "sklearn_llp.diagnostics.bag_residuals lists every bag.",
            BagWarning,
        )


def _distances(likelihood: Likelihood, logits: Data, effect: float) -> np.ndarray:
    surprises = Surprises.of(with_effect(likelihood, effect), logits)
    # A small count is skewed, so it must also be as unlikely as its distance suggests.
    unlikely = np.sqrt(2 * np.maximum(surprises.losses, 0))
    is_counted = (logits.bags.sizes > 1) & (logits.bags.bag_copies > 0)
    return np.minimum(np.abs(surprises.z).max(axis=1), unlikely) * is_counted
