"""Training on bags that were not formed at random."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._parameters import check_number
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import (
    LARGEST_EFFECT,
    Surprises,
    effect_without_features,
    effects_by_report,
    estimate_effect,
    with_effects_as_noise,
)
from sklearn_llp._training.holdout import cross_predict, hold_out
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._validation.columns import show
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.models._base import Fitted

#: Fits the model to some data, given the effect.
Train = Callable[[Data, float], Fitted]

_MOST_FITS, _MOST_FITS_TO_REPORTS = 8, 4
#: A change in the effect's logarithm that is not worth another fit.
_SETTLED = 0.04
#: The standard deviations from which a count is taken for a mistake.
_WILD = 6.0
_FEWEST_LABELS = 15


class HasBagEffect:
    """For an estimator whose objective holds the effect, and so has it as a parameter."""

    bag_effect: Any
    _effect: float

    @property
    def bag_effect_(self) -> float:
        """The deviation of the bags' unseen effects, in logits."""
        if "_fitted" not in vars(self):
            raise AttributeError("bag_effect_ is known only after fit.")
        return self._effect

    def _given_effect(self) -> float | None:
        check_number("bag_effect", self.bag_effect, at_least=0, also=("auto",))
        return None if isinstance(self.bag_effect, str) else float(self.bag_effect)


def fit_with_effect(
    train: Train, data: Data, likelihood: Likelihood, start: float, *, in_sample: bool, seed: int
) -> tuple[Fitted, float]:
    """Fit the model and the effect in turn, from above.

    Too small an effect would bend the model to explain the bags' differences, and so hide them.
    Unless `in_sample`, the effect is measured once, on held-out bags.
    """
    if not in_sample:
        rows = data.in_memory("This model needs the rows in memory.")
        logits = cross_predict(lambda part: train(part, start), rows, n_folds=2, seed=seed)
        effect = start if logits is None else estimate_effect(likelihood, logits)
        return train(data, effect), effect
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


def fit_with_report_effects(
    train: Callable[[Data], Fitted], data: Any, likelihood: Likelihood
) -> tuple[Fitted, float]:
    """Fit the model and an effect for each report in turn, from above. Give their typical size."""
    prior = link.logits_of(np.log(data.bags.positive_prior)[None])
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


def effect_in_stream(
    likelihood: Likelihood, batch: Data, previous: Fitted | None, effect: float, n_seen: float
) -> float:
    """Update the effect from a batch, which the fit so far has not seen."""
    found = effect_without_features(likelihood, batch.bags)
    if found and previous is not None:
        found = min(found, estimate_effect(likelihood, batch.transformed(previous.logits)))
    # Early batches met a poor model, so they are forgotten.
    share = batch.bags.total_bags / (batch.bags.total_bags + min(n_seen / 2, 500))
    return float(np.sqrt(share * found**2 + (1 - share) * effect**2))


def labels_if_contradicted(
    train: Callable[[Data], Fitted], data: Data, likelihood: Likelihood, seed: int
) -> Data | None:
    """Give the labelled rows alone, and warn, if totals make held-out ones less likely."""
    is_label = data.bags.sizes <= 1
    labels = data.reweighted(data.bags.bag_copies * is_label)
    if labels.bags.total_bags < _FEWEST_LABELS:
        return None
    harm = 0.0
    for fold in hold_out(labels.bags, data.content_order(seed), 1 / 3):
        held_out = data.reweighted(fold.held_out).compacted()
        for sign, weights in (1, data.bags.bag_copies - fold.held_out), (-1, fold.training):
            fitted = train(data.reweighted(weights).compacted())
            # Bags of one may well have another overall rate, as small schools do.
            start = np.zeros(data.bags.n_outputs)
            harm += sign * best_offset(likelihood, held_out.transformed(fitted.logits), start)[1]
    if harm <= 2:
        return None
    warn(
        "The labelled rows contradict the bags' totals: with the totals, held-out labels lose "
        f"{harm:.3g} in log-likelihood. So the model was fitted to the labelled rows alone. What "
        "holds between these bags may not hold between rows (the ecological fallacy), or the "
        "labelled rows may not be typical. A feature for each bag's make-up may reconcile them.",
        BagWarning,
    )
    return labels.compacted()


def warn_of_wild_bags(likelihood: Likelihood, logits: Data, effect: float) -> None:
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
