"""Cross-fitting: predicting each bag's rows by a fit that has not seen that bag."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.holdout import MOST_BAGS, Fold, hold_out


class OutOfFold(NamedTuple):
    """The held-out bags of all folds, one fold after another."""

    #: Their predictions are its X.
    predictions: InMemoryData
    #: The position of each of their rows in the whole data.
    rows: Array
    #: The fit to the last fold's training bags.
    last_fit: Any

    def by_row(self, n_rows: int) -> Array:
        """Give the predictions in the order of the data, with zeros for rows never held out."""
        result = np.zeros((n_rows, self.predictions.X.shape[1]), order="F")
        result[self.rows] = self.predictions.X
        return result


def cross_fit(
    train: Callable[[InMemoryData], Any],
    data: InMemoryData,
    folds: Sequence[Fold],
    *,
    predict: Callable[[Any, Any], Array] = lambda fitted, X: fitted.logits(X),
) -> OutOfFold:
    """Train on each fold's training bags, and predict the rows of its held-out ones."""
    subsets, predictions = [], []
    for fold in folds:
        training, held_out = map(data.bags.select_weighted, fold)
        fitted = train(data.subset(training))
        subsets.append(held_out)
        predictions.append(predict(fitted, data.subset(held_out).X))
    bags = Bags.concatenate([subset.bags for subset in subsets])
    rows = np.concatenate([subset.rows for subset in subsets])
    return OutOfFold(InMemoryData(np.vstack(predictions), bags), rows, fitted)


def cross_predict(
    train: Callable[[InMemoryData], Any], data: InMemoryData, *, n_folds: int, seed: int
) -> OutOfFold | None:
    """Cross-fit the logits over random folds of bags. Give None if the bags are too few."""
    bags = data.bags
    folds = hold_out(bags, data.content_order(seed), 1 / n_folds, enough=MOST_BAGS)
    if bags.are_labels:
        # A class that some fold would train without is never held out.
        labels = bags.soft_labels
        is_common = np.all([fold.training @ labels > 0 for fold in folds], axis=0)
        if is_common.sum() < 2:
            return None
        held_outs = (fold.held_out * (labels @ is_common) for fold in folds)
        folds = [Fold(bags.bag_copies - held_out, held_out) for held_out in held_outs]
    if bags.total_bags < n_folds or not folds or not all(fold.held_out.any() for fold in folds):
        return None
    return cross_fit(train, data, folds)
