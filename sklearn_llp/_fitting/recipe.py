"""The steps that train a model on a task.

A mixed model fits the likelihood's free parameters itself. Any other model takes them from one
pilot fit, and then trains on the bags if it can, or else on the pilot's posterior for each row.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sklearn_llp._fitting.cross_fit import cross_predict
from sklearn_llp._fitting.from_posterior import fit_to_labels, improve_labels
from sklearn_llp._glm.penalty_path import best_scale_of_logits
from sklearn_llp._objectives.noisy import is_clean
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.soft_labels import posterior_labels
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import validation_loss
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._mixed import MixedFit, MixedModel
from sklearn_llp.models._pilot import Pilot

#: Below this, a model can hardly know more than its pilot does.
_FEW_BAGS = 300


class Trained(NamedTuple):
    """The result of training."""

    fitted: Fitted
    #: The task, with its likelihood's parameters fitted and now fixed.
    task: Task
    #: The factor that makes the function's logits log-odds.
    logit_scale: float = 1.0


def train(model: Model, task: Task, data: Data, *, seed: int, verbose: int) -> Trained:
    """Train a model on data that it has prepared."""
    if not data.bags.observed.gives_counts:  # a batch then has no total to be matched
        task = replace(task, centre=False)
    if isinstance(model, MixedModel):
        return _train_mixed(model, task, data, seed, verbose)
    if _cannot_take_bags(model, task, data):
        return _train_on_posterior(Pilot(model, data, task, seed), task, verbose)

    pilot = Pilot(model, data, model._pilot_task(task), seed)
    if task.likelihood.has_free_parameters:
        if pilot.fit.only_by_posterior:
            return _train_on_posterior(pilot, task, verbose)
        task, data = task.with_likelihood(pilot.fit.likelihood), _weighted_as(pilot.fit, data)
    fitted = model._fit_from(pilot, data, task, seed=seed, verbose=verbose)
    if task.warm_up and task.calibrate and data.bags.total_bags < _FEW_BAGS:
        return Trained(fitted, task, _scale_by_pilot(model, fitted, task, data, seed))
    return _calibrated(model, fitted, task, data, seed)


def train_further(
    model: Model,
    task: Task,
    data: Data,
    earlier: Trained | None,
    n_bags_seen: float,
    *,
    seed: int,
    verbose: int,
) -> Trained:
    """Go on from any earlier result, with one pass over a batch."""
    previous, scale = (earlier.fitted, earlier.logit_scale) if earlier else (None, 1.0)
    if task.warm_up and model._is_warming_up(previous):
        task = replace(task, objective=task.warm_up, warm_up=None, calibrate=False)
    fitted = model._partial_fit(data, task, previous, seed=seed, verbose=verbose)
    # Earlier batches count, but only so far, since the function has moved on from them.
    precision = 1 + min(n_bags_seen, 2000) / 5
    return _calibrated(model, fitted, task, data, seed, prior=(scale, precision))


def _train_mixed(model: MixedModel, task: Task, data: Data, seed: int, verbose: int) -> Trained:
    fit = model._fit_mixed(data, task, seed=seed, verbose=verbose)
    fitted, task = fit.fitted, task.with_likelihood(fit.likelihood)
    if fit.logit_scale is not None:
        return Trained(fitted, task, fit.logit_scale)
    if fit.likelihood.bag_effect and data.X is not None and not data.has_disjoint_bags:
        # A report on a feature that the model cannot follow looks like one with an effect, and so
        # counts for little. One round of EM gets the model as near its counts as labels would.
        labels = posterior_labels(data.transformed(fitted.logits), fit.likelihood)
        labelled, model_again = InMemoryData(data.X, labels), model._with_penalty_of(fitted)
        fitted = fit_to_labels(model_again, labelled, fit.likelihood, seed=seed, verbose=verbose)
    return _calibrated(model, fitted, task, _weighted_as(fit, data), seed)


def _cannot_take_bags(model: Model, task: Task, data: Data) -> bool:
    if "any_objective" not in model._accepts:
        return task.objective.is_likelihood
    return not (data.has_disjoint_bags or "overlaps" in model._accepts)


def _train_on_posterior(pilot: Pilot, task: Task, verbose: int) -> Trained:
    model, data, seed = pilot.model, pilot.model_data, pilot.seed
    labels = data.bags
    if not (labels.are_labels and is_clean(task.likelihood.noise_matrix(labels.n_classes))):
        fit = pilot.fit
        task = task.with_likelihood(fit.likelihood)
        labels = posterior_labels(pilot.data.transformed(fit.fitted.logits), fit.likelihood)
        if not fit.only_by_posterior:  # so the bags may also score the model's own predictions
            order, data = pilot.data.content_order(seed), _weighted_as(fit, data)
            labels = improve_labels(model, data, labels, fit.likelihood, order=order, seed=seed)
    elif task.likelihood.has_free_parameters:
        task = task.with_likelihood(pilot.fit.likelihood)
    labelled = InMemoryData(data.X, labels)
    gain = 0.0 if data.has_disjoint_bags else 1.0
    fitted = fit_to_labels(
        model, labelled, task.likelihood, seed=seed, verbose=verbose, least_gain=gain
    )
    return Trained(fitted, task)


def _weighted_as(fit: MixedFit, data: Data) -> Data:
    """Weigh down the bags that a mixed model's fit found to be outlying."""
    weights = fit.data.bags.weights
    if weights is None or weights is data.bags.weights or not data.has_disjoint_bags:
        return data
    return data.reweighted(weights)


def _scale_by_pilot(model: Model, fitted: Fitted, task: Task, data: Data, seed: int) -> float:
    """Make the logits as sure as a likelihood's fit, since the few training bags flatter them."""
    own = Task.of_likelihood(task.likelihood.for_training(), task.likelihood)
    pilot = Pilot(model, data, own, seed)
    reference = pilot.fit.fitted.logits(pilot.data.X)
    return best_scale_of_logits(fitted.logits(data.X), reference, data.bags)


def _calibrated(
    model: Model,
    fitted: Fitted,
    task: Task,
    data: Data,
    seed: int,
    prior: tuple[float, float] = (1.0, 1.0),
) -> Trained:
    """Find the scale that makes the logits log-odds, unless training has seen to that.

    This is temperature scaling (Guo et al. 2017), by the bags' likelihood. A model that may have
    memorised its rows is scaled by its out-of-fold logits.
    """
    out_of_fold = None
    if model._may_memorise:
        refit = partial(model._fit, task=task, seed=seed, verbose=0)
        rows = data.in_memory("This model needs the rows in memory.")
        out_of_fold = cross_predict(refit, rows, n_folds=3, seed=seed)
    if out_of_fold is not None:
        logits: Data = out_of_fold.predictions
    elif task.calibrate:
        logits = (data.sample or data).transformed(fitted.logits)
    else:
        return Trained(fitted, task)
    scale_alone = replace(task, calibrate=True, free_intercept=False)
    return Trained(fitted, task, validation_loss(scale_alone, [logits], prior=prior).scale)
