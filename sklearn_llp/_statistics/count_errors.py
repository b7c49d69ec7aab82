"""What the errors in predicted counts tell: the rows' accuracy, and the counts' dispersion."""

from dataclasses import replace

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.count_noise import class_noise, count_noise, count_variance
from sklearn_llp._statistics.intervals import Linearised
from sklearn_llp._statistics.randomness_test import counts_between_bags, strongest
from sklearn_llp._statistics.recalibration import Recalibration, recalibrate
from sklearn_llp._training.data import Data


def accuracy_from_counts(logits: Data) -> float:
    """Give the accuracy of some logits where the counts tell it, or else estimate it.

    They tell it for a bag whose rows have one prediction, or one class. But choosing bags by that
    would bias the estimate for the rest, so unless all are such, only bags of one row are taken.
    """
    bags = logits.bags
    if bags.are_labels:
        return float(logits.sum(_right_among_labels)[0] / bags.total_bags)
    if not bags.has_disjoint_counts:
        return _expected_accuracy(logits)
    counts, called = bags.observed.counts, logits.for_each_bag(_predicted_counts)
    is_pure = (np.count_nonzero(counts, axis=1) == 1) & (count_noise(bags) == 0)
    right = bags.by_weight(np.sum(called * counts, axis=1) / bags.sizes)
    if (is_pure | (np.count_nonzero(called, axis=1) == 1)).all():
        return float(right.sum() / bags.total_size)

    is_known = logits.for_each_bag(_is_one_row)
    rest = bags.select(~is_known).bags
    tested = rest, replace(rest, observed=Counts(called[~is_known]))
    if rest.total_bags < 2 or strongest(map(counts_between_bags, tested)).is_probable:
        return _expected_accuracy(logits)
    of_rest = rest.total_size * _estimate_accuracy((called - counts)[~is_known], rest)
    return float((right[is_known].sum() + of_rest) / bags.total_size)


def _expected_accuracy(logits: Data) -> float:
    return float(logits.sum(_expected_right, recalibrate(logits))[0] / logits.bags.total_size)


def _right_among_labels(logits: Array, bags: Bags) -> tuple[float]:
    right = bags.observed.counts[np.arange(bags.n_rows), link.likeliest(logits)]
    return (bags.by_weight(right).sum(),)


def _expected_right(logits: Array, bags: Bags, recalibration: Recalibration) -> tuple[float]:
    posterior = recalibration.posterior(logits, bags)
    return (bags.row_copies @ posterior[np.arange(bags.n_rows), link.likeliest(logits)],)


def _predicted_counts(logits: Array, bags: Bags) -> Array:
    return bags.total((link.likeliest(logits)[:, None] == np.arange(bags.n_classes)).astype(float))


def _is_one_row(_: Array, bags: Bags) -> Array:
    return np.bincount(bags.index) == 1


def _estimate_accuracy(errors: Array, bags: Bags) -> float:
    """Estimate it from the errors in the bags' counts, (B, C).

    A row's error vector e has ½‖e‖² = 1 if it is wrong. On random bags, the mean of that is the
    squared mean error plus the variance, and the spread of the bags' errors gives the variance.
    """
    n_bags, n_rows = bags.total_bags, bags.total_size
    noise = class_noise(bags) * bags.n_classes / 2
    mean = bags.by_weight(errors).sum(axis=0) / n_rows
    bias = mean @ mean / 2 - bags.by_weight(noise).sum() / n_rows**2
    spread = np.sum((errors - np.outer(bags.sizes, mean)) ** 2, axis=1) / 2
    spread -= noise * (1 - bags.sizes / n_rows)
    variance = bags.by_weight(spread / bags.sizes).sum() * (n_rows - 1) / (n_rows * (n_bags - 1))
    return float(1 - bias - variance)


def dispersion(proba: Array, bags: Bags) -> Linearised:
    """Give the counts' squared errors over those that the probabilities lead one to expect."""
    squares = np.sum((bags.observed.counts - bags.total(proba)) ** 2, axis=1)
    variances = count_variance(proba, bags).sum(axis=1)
    return Linearised.ratio_of_sums(squares / bags.sizes, variances / bags.sizes, bags)
