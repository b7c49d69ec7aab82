"""Training a model on each row's posterior, in place of the bags: EM (Dempster et al. 1977)."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._fitting.cross_fit import cross_fit
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._progress import progress
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.holdout import Fold, hold_out
from sklearn_llp._training.soft_labels import posterior_labels
from sklearn_llp._training.task import Task
from sklearn_llp.models._base import Fitted, Model

_MOST_ROUNDS, _N_FOLDS = 10, 3
#: The gain in held-out log-likelihood that is worth another round.
_MIN_GAIN = 1.0


def fit_to_labels(
    model: Model,
    labelled: Data,
    likelihood: Likelihood,
    *,
    seed: int,
    verbose: int,
    least_gain: float = 0.0,
) -> Fitted:
    """Maximise the likelihood of the rows' expected outcomes: the M step."""
    task = replace(Task.supervised(likelihood), least_gain=least_gain)
    return model._fit(labelled, task, seed=seed, verbose=verbose)


def improve_labels(
    model: Model, data: Data, labels: Bags, likelihood: Likelihood, *, order: Array, seed: int
) -> Bags:
    """Do rounds of EM while they make held-out bags more likely, and give the best labels.

    A row's next label comes from a fit that has not seen it, which would only repeat the last.
    `order` is that in which the bags are dealt to the folds.
    """
    bags, copies = data.bags, labels.bag_copies
    folds_of_bags = hold_out(replace(bags, weights=None), order, 1 / _N_FOLDS, enough=bags.n_bags)
    if len(folds_of_bags) < _N_FOLDS:
        return labels
    masks = (bags.spread(fold.held_out) > 0 for fold in folds_of_bags)
    folds = [Fold(copies * ~is_held_out, copies * is_held_out) for is_held_out in masks]
    train = partial(fit_to_labels, model, likelihood=likelihood, seed=seed, verbose=0)

    best, lowest = labels, np.inf
    with progress("EM", _MOST_ROUNDS, "round") as advance:
        for _ in range(_MOST_ROUNDS):
            logits = cross_fit(train, InMemoryData(data.X, labels), folds).by_row(bags.n_rows)
            loss, _ = likelihood(logits, bags)
            if loss < lowest:
                best = labels
            if loss > lowest - _MIN_GAIN:
                break
            labels, lowest = posterior_labels(InMemoryData(logits, bags), likelihood), loss
            advance(validation_loss=loss / bags.total_bags)
    return best
