"""Soft labels for a network to start from: the posterior of a smooth fit."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp.models._smooth.model import Smooth


class SmoothStart:
    """`Smooth`'s terms of all rows, to be fitted to any of their bags."""

    def __init__(self, X: Any, bags: Bags, shape: tuple[int, ...], task: Task, seed: int) -> None:
        if not sparse.issparse(X):
            X = X.reshape(len(X), *shape) if len(shape) in (2, 3) else X.reshape(len(X), -1)
            X = X if X.ndim > 2 or X.dtype.kind == "f" else X.astype(np.float32)
        self._rows, self._seed = Smooth()._prepare(InMemoryData(X, bags), seed=seed).X, seed
        judge, is_fitted = task.judge, task.has_fitted_noise
        self._task = Task.of_likelihood(judge.for_training(), judge, has_fitted_noise=is_fitted)

    def logits(self, part: Subset) -> Array:
        """Fit some bags, and give the logits of all rows."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            data = InMemoryData(self._rows[part.rows], part.bags)
            return Smooth()._fit(data, self._task, seed=self._seed, verbose=0).logits(self._rows)

    def labels(self, part: Subset, logits: Array) -> Subset:
        """Give the rows of some bags, each with its posterior as a soft label."""
        rows, bags = part
        soft, copies = self._task.judge.posterior(logits[rows], bags), bags.row_copies
        return Subset(rows, Bags.from_soft_labels(soft, None if np.all(copies == 1) else copies))
