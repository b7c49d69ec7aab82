"""What the errors in predicted counts tell: the rows' accuracy, and the counts' dispersion."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.count_noise import class_noise, count_variance
from sklearn_llp._statistics.intervals import Linearised


def accuracy_from_counts(predicted: Array, bags: Bags) -> float:
    """Estimate the accuracy of predicted class numbers from the errors in the bags' counts.

    A row's error vector e has ½‖e‖² = 1 if it is wrong. On random bags, the mean of that is the
    squared mean error plus the variance, and the spread of the bags' errors gives the variance.
    """
    if bags.are_labels:
        right = bags.observed.counts[np.arange(bags.n_rows), predicted]
        return float(np.average(right, weights=bags.weights))
    n_bags, n_rows = bags.total_bags, bags.total_size
    if n_bags < 2:
        raise ValueError(
            "Accuracy cannot be estimated from a single bag. Score on more bags (use fewer "
            "folds), or use scoring=bag_likelihood_scorer."
        )
    one_hot = Bags.from_labels(predicted, bags.n_classes).observed.counts
    errors = bags.total(one_hot) - bags.observed.counts
    mean = bags.by_weight(errors).sum(axis=0) / n_rows
    bias = mean @ mean / 2
    spread = np.sum((errors - np.outer(bags.sizes, mean)) ** 2, axis=1) / 2
    if bags.observed.noise is not None:
        noise = class_noise(bags) * bags.n_classes / 2
        bias -= bags.by_weight(noise).sum() / n_rows**2
        spread -= noise * (1 - bags.sizes / n_rows)
    variance = bags.by_weight(spread / bags.sizes).sum() * (n_rows - 1) / (n_rows * (n_bags - 1))
    return float(1 - bias - variance)


def dispersion(proba: Array, bags: Bags) -> Linearised:
    """Give the counts' squared errors over those that the probabilities lead one to expect."""
    squares = np.sum((bags.observed.counts - bags.total(proba)) ** 2, axis=1)
    variances = count_variance(proba, bags).sum(axis=1)
    return Linearised.ratio_of_sums(squares / bags.sizes, variances / bags.sizes, bags)
