"""Fitting annotators' matrices together with a model (Raykar et al. 2010)."""

from collections.abc import Callable

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._fitting.cross_fit import cross_predict
from sklearn_llp._objectives import link
from sklearn_llp._objectives.answers import Answers, fit_matrices
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.models._base import Fitted


def estimate_matrices(
    train: Callable[[InMemoryData, Array], Fitted], data: InMemoryData, *, n_rounds: int, seed: int
) -> Array:
    """Start from the annotators' agreement, then also score them by held-out predictions."""
    matrices = data.bags.observed.own_matrices
    for _ in range(n_rounds):
        out_of_fold = cross_predict(lambda part: train(part, matrices), data, n_folds=3, seed=seed)  # noqa: B023
        if out_of_fold is None:
            break
        logits, bags = out_of_fold.predictions.X, out_of_fold.predictions.bags
        scores = bags.total(link.log_probabilities(NumPy, logits))
        matrices = fit_matrices(bags.observed, scores.clip(min=-20), bags.bag_copies)
    return matrices


def typical_matrix(matrices: Array, answers: Answers) -> Array:
    """Give the matrix of a random answer."""
    by_annotator = answers.marks.sum(axis=0).reshape(len(matrices), -1).sum(axis=1)
    return np.average(matrices, axis=0, weights=by_annotator)
