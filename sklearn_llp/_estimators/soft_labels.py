"""Training a model that cannot take the bags themselves on each row's posterior."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._progress import progress
from sklearn_llp._training.data import Data, InMemoryData, take_rows
from sklearn_llp._training.holdout import hold_out
from sklearn_llp._training.judge import summed_loss
from sklearn_llp._training.task import SUPERVISED
from sklearn_llp.models import Smooth
from sklearn_llp.models._base import Fitted, Model

_MOST_ROUNDS, _N_FOLDS = 10, 3


def fit_to_soft_labels(estimator: Any, data: Data) -> Fitted:
    """Begin with the posterior of a smooth fit, which also sets any effect and noise rates."""
    model, seed = estimator._model(), estimator._seed()
    if estimator._sees_true_labels(data.bags):
        soft = data.bags.soft_labels
    else:
        rows = data.transformed(model._rows_for_start)
        rows = Smooth()._prepare(rows, seed=seed)
        guide = copy.copy(estimator)
        guide.model = Smooth()
        start, _ = guide._train(rows.fewer_reports)
        vars(estimator).update(vars(guide), model=estimator.model)
        likelihood = estimator._likelihood(data.bags)
        soft = rows.transformed(start.logits).posterior(likelihood)
        if data.has_disjoint_bags:
            order = rows.content_order(seed)
            soft = _improved(soft, model, data, likelihood, order, seed)
    return _fit(model, data.X, soft, data.once.bags.row_copies, seed, estimator.verbose)


def fit_to_posterior(estimator: Any, data: Data, start: Fitted) -> Fitted:
    """Do one round of EM on overlapping reports.

    A report on a feature that the model cannot follow looks like one with an effect, and so counts
    for little. Its counts are met here, so the model gets as near them as it would with labels.
    """
    soft = data.transformed(start.logits).posterior(estimator._likelihood(data.bags))
    model, copies = estimator._model()._with_penalty_of(start), data.once.bags.row_copies
    return _fit(model, data.X, soft, copies, estimator._seed(), estimator.verbose)


def _improved(
    soft: Array, model: Model, data: Data, likelihood: Likelihood, order: Array, seed: int
) -> Array:
    """Do rounds of EM while they make held-out bags more likely.

    A row's next label comes from a fit that has not seen it, which would only repeat the last.
    """
    bags, copies = data.bags, data.bags.row_copies
    folds = hold_out(replace(bags, weights=None), order, 1 / _N_FOLDS, enough=bags.n_bags)
    masks = [bags.spread(fold.held_out) > 0 for fold in folds]
    if len(masks) < _N_FOLDS:
        return soft
    best, lowest, logits = soft, np.inf, np.empty((bags.n_rows, bags.n_outputs), order="F")
    with progress("EM", _MOST_ROUNDS, "round") as advance:
        for _ in range(_MOST_ROUNDS):
            for mask in masks:
                training, held_out = np.flatnonzero(~mask), np.flatnonzero(mask)
                fitted = _fit(
                    model, take_rows(data.X, training), soft[training], copies[training], seed, 0
                )
                logits[held_out] = fitted.logits(take_rows(data.X, held_out))
            (loss,) = summed_loss(logits, bags, likelihood, 1.0)
            if loss < lowest:
                best = soft
            if loss > lowest - 1:
                break
            soft, lowest = likelihood.posterior(logits, bags), loss
            advance(validation_loss=loss / bags.total_bags)
    return best


def _fit(model: Model, X: Any, soft: Array, copies: Array, seed: int, verbose: int) -> Fitted:
    bags = Bags.from_soft_labels(soft, None if np.all(copies == 1) else copies)
    data = model._prepare(InMemoryData(X, bags), seed=seed)
    return model._fit(data, SUPERVISED, seed=seed, verbose=verbose)
