"""The usual metrics of a classifier, written as means that are linear in the labels."""

from dataclasses import astuple, replace

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._memory import MOST_CLASSES_IN_BAG, check_at_most
from sklearn_llp._statistics.intervals import (
    Estimate,
    Linearised,
    interval,
    kept_open,
    wilson,
    wilson_ends,
)
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp.metrics._predictions import log_of


def row_metrics(means: RowMeans, confidence: float, *, macro: bool = False) -> dict[str, Estimate]:
    """Estimate each metric as scikit-learn defines it, with macro averages over many classes."""
    proba, bags, n_rows = means.proba, means.bags, means.n_rows
    is_binary = bags.n_classes == 2
    predicted = _predicted(proba)
    hits, actual, called = means.of(predicted), means.shares(), means.known(predicted)
    present = actual.value > 1e-12
    averaged = np.array([False, True]) if is_binary and not macro else present | (called.value > 0)
    ranked = averaged if is_binary else present
    rarer_side = np.clip(np.minimum(actual.value, 1 - actual.value), 0, None)

    def share(above: Linearised, below: Linearised, classes: Array) -> Estimate:
        """Average a ratio over classes. One of no rows counts as zero, as in scikit-learn."""
        defined = classes & (below.value > 1e-12)
        ratios = above[defined] / below[defined]
        result = average(ratios, below.value[defined], classes.sum())
        return result if defined.any() else replace(result, low=0.0, high=1.0)

    def average(parts: Linearised, among: Array, n_parts: int) -> Estimate:
        """Average statistics that each rest on the share `among` of the rows."""
        result = bounded(means, parts.sum() * (1 / n_parts), confidence, n_rows * among.sum())
        return kept_open(result, parts.value, n_rows * among, confidence, n_parts)

    brier_scale = 0.5 if is_binary else 1.0
    squared_errors = brier_scale * (np.sum(proba**2, axis=1, keepdims=True) - 2 * proba + 1)
    return {
        "accuracy": bounded(means, hits.sum(), confidence, n_rows),
        "balanced_accuracy": share(hits, actual, present),
        "precision": share(hits, called, averaged),
        "recall": share(hits, actual, averaged),
        "f1": share(hits * 2, actual + called, averaged),
        "roc_auc": average(roc_auc(means)[ranked], rarer_side[ranked], ranked.sum()),
        "log_loss": interval(means.of(-log_of(proba)).sum(), bags, confidence, 0),
        "brier_score": interval(
            means.of(squared_errors).sum(), bags, confidence, 0, 2 * brier_scale
        ),
    }


def bounded(means: RowMeans, share: Linearised, confidence: float, n_trials: Array) -> Estimate:
    """Give the interval of a statistic that lies in [0, 1] and rests on `n_trials` rows."""
    if means.sees_labels:
        estimate = wilson(share, means.bags, confidence, n_trials)
    else:
        estimate = interval(share, means.bags, confidence, 0, 1)
    return kept_open(estimate, estimate.value, n_trials, confidence)


def roc_auc(means: RowMeans) -> Linearised:
    """Give each class's AUC against the rest, from the mean rank of its rows."""
    weights = means.bags.row_copies / means.n_rows
    labels = means.soft_labels() * weights[:, None]
    ranks, outranked = np.empty_like(means.proba), np.empty_like(means.proba)
    for column, scores in enumerate(means.proba.T):
        levels = np.unique(scores, return_inverse=True)[1]
        ranks[:, column] = _mass_below(levels, weights)
        outranked[:, column] = _mass_below(levels, labels[:, column])
    mean_rank = means.of(ranks)
    # The ranks come from the sample too: each row raises those of the rows above it.
    mean_rank = replace(mean_rank, influence=mean_rank.influence - means.known(outranked).influence)
    actual = means.shares()
    return (mean_rank - actual * actual * 0.5) / (actual - actual * actual)


def _mass_below(levels: Array, masses: Array) -> Array:
    """Give the mass of the rows below each row, and half of that of its ties."""
    at_level = np.bincount(levels, masses)
    return (np.cumsum(at_level) - at_level / 2)[levels]


def confusion_matrix(means: RowMeans, confidence: float) -> Estimate:
    """Estimate the number of rows of each true class (row) and predicted class (column)."""
    predicted = _predicted(means.proba)
    if means.sees_labels:
        fields = np.array(astuple(_shares_of_cells(means, predicted, confidence)))
    else:
        remedy = "Merge rare classes, or ask bag_scorer for one metric."
        check_at_most(predicted.shape[1], MOST_CLASSES_IN_BAG, "classes to estimate for", remedy)
        shares = (means.of(is_called[:, None]) for is_called in predicted.T)
        columns = [astuple(bounded(means, each, confidence, means.n_rows)) for each in shares]
        fields = np.transpose(columns, (1, 2, 0))
    fields = fields * means.n_rows
    whole = np.rint(fields)
    return Estimate(*np.where(np.isclose(fields, whole, rtol=1e-9, atol=1e-12), whole, fields))


def _shares_of_cells(means: RowMeans, predicted: Array, confidence: float) -> Estimate:
    """Count labels in each cell, whose share is then binomial."""
    bags, n_rows = means.bags, means.n_rows
    by_cell = sparse.csr_array(bags.by_weight(predicted)).T @ bags.observed.counts
    shares = np.clip(by_cell.T / n_rows, 0, 1)
    low, high = wilson_ends(shares, n_rows, confidence)
    return Estimate(shares, low, high, np.sqrt(shares * (1 - shares) / n_rows))


def _predicted(proba: Array) -> Array:
    return (proba.argmax(axis=1)[:, None] == np.arange(proba.shape[1])).astype(float)
