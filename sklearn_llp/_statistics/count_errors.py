"""What the errors in predicted counts tell: the rows' accuracy, and the counts' dispersion."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.count_noise import class_noise, count_noise, count_variance
from sklearn_llp._statistics.intervals import Linearised
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import UninformativeBagsWarning


def accuracy_from_counts(predicted: Array, bags: Bags, is_one_row: Array | None = None) -> float:
    """Give the accuracy of predicted class numbers where the counts tell it, or else estimate it.

    They tell it for a bag whose rows have one prediction, or one class. But choosing bags by that
    would bias the estimate for the rest, so unless all are such, only bags of one row are taken.
    """
    if bags.are_labels:
        right = bags.observed.counts[np.arange(bags.n_rows), predicted]
        return float(np.average(right, weights=bags.weights))
    counts, called = (
        bags.observed.counts,
        bags.total(Bags.from_labels(predicted, bags.n_classes).observed.counts),
    )
    is_pure = (np.count_nonzero(counts, axis=1) == 1) & (count_noise(bags) == 0)
    is_known = is_pure | (np.count_nonzero(called, axis=1) == 1)
    if not is_known.all():
        is_known = np.bincount(bags.index) == 1 if is_one_row is None else is_one_row
    right = bags.by_weight(np.sum(called * counts, axis=1) / bags.sizes)[is_known].sum()
    if not is_known.all():
        rest = bags.select(~is_known).bags
        right += rest.total_size * _estimate_accuracy((called - counts)[~is_known], rest)
    return float(right / bags.total_size)


def _estimate_accuracy(errors: Array, bags: Bags) -> float:
    """Estimate it from the errors in the bags' counts, (B, C).

    A row's error vector e has ½‖e‖² = 1 if it is wrong. On random bags, the mean of that is the
    squared mean error plus the variance, and the spread of the bags' errors gives the variance.
    """
    n_bags, n_rows = bags.total_bags, bags.total_size
    noise = class_noise(bags) * bags.n_classes / 2
    if n_bags < 2:
        warn(
            "A single bag cannot tell the accuracy, so the score is a rough and pessimistic one. "
            "Score on more bags (use fewer folds), or use scoring=bag_likelihood_scorer.",
            UninformativeBagsWarning,
        )
        return float(1 - bags.by_weight(np.sum(errors**2, axis=1) / 2 - noise).sum() / n_rows)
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
