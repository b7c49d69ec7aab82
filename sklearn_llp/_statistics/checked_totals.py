"""Groups' totals from a model that may be biased, corrected by a random sample of checked rows.

It is the difference estimator of survey sampling, or prediction-powered inference (Angelopoulos et
al. 2023). A normal prior on each group's bias keeps it steady where few rows were checked.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array

#: The checked rows that the prior is worth. Its deviation is at most 0.5/√10, or 0.16.
_PRIOR_ROWS = 10.0


class CheckedRows(NamedTuple):
    """What is known of n rows' classes."""

    #: Each row's probabilities if its own checked class is hidden, (n, C).
    proba: Array
    #: Each row's checked class, or -1.
    classes: Array

    def totals(self, summing: sparse.csr_array) -> tuple[Array, Array]:
        """Give the totals of each class, and their variances, (G, C). `summing` is (G, n)."""
        truth = self.classes[:, None] == np.arange(self.proba.shape[1])
        is_open = (self.classes < 0)[:, None] * 1.0
        is_sampled = 1 - is_open
        errors, members = is_sampled * (truth - self.proba), summing.sign()

        expected = np.mean(self.proba * (1 - self.proba), axis=0)
        spread = np.sum(errors**2, axis=0) + _PRIOR_ROWS * expected
        spread /= is_sampled.sum() + _PRIOR_ROWS
        n_open, n_sampled = summing @ is_open, members @ is_sampled + _PRIOR_ROWS
        guessed = summing @ (is_open * self.proba) + n_open * (members @ errors) / n_sampled
        guessed = guessed.clip(min=0)
        guessed *= n_open / guessed.sum(axis=1, keepdims=True).clip(min=1e-300)
        return summing @ truth + guessed, spread * (n_open**2 / n_sampled + n_open)
