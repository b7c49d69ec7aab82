"""Estimating the log loss of the rows' true labels, for the history."""

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.losses import LogLoss
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp._training.task import Task


def row_loss(logits: Array, bags: Bags, task: Task) -> float:
    """Give the mean for a row, which is unbiased on random bags.

    It is EasyLLP's estimate, applied only to what the logits leave unexplained. That is far less
    noisy when they are confident. Targets without counts give NaN.
    """
    if not bags.observed.gives_counts:
        return np.nan
    counts = bags.observed.counts @ np.linalg.pinv(task.likelihood.noise_matrix(bags.n_classes))
    bags = bags.with_arrays({"counts": counts})
    if bags.total_bags < 2 or bags.total_size <= 1:
        labels = bags.spread(bags.proportions)
    elif task.one_row_a_bag:  # one row's logits do not give its bag's expected count
        labels = RowMeans(np.tile(bags.prior, (bags.n_rows, 1)), bags).soft_labels()
    else:
        labels = RowMeans(link.probabilities(NumPy, logits), bags).soft_labels()
    return float(bags.by_row_weight(LogLoss()(NumPy, logits, labels)[0]).sum() / bags.total_size)
