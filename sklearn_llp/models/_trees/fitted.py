"""Trained trees, with their smooth start."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._optional import require
from sklearn_llp._training.data import given_rows
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._smooth.design import Design
from sklearn_llp.models._smooth.model import FittedSmooth
from sklearn_llp.models._smooth.shapley import contributions

#: The cells of a table below which threads cost more than they save.
_WORTH_THREADS = 500_000
_RANGES = re.compile(r"(?m)^feature_infos=.*")
_NODE_SIZES = re.compile(r"(?m)^leaf_weight=(.*)\n.*\n(.*)\ninternal_weight=(.*)\n.*")


def without_ranges(model_string: str) -> str:
    """Blank each column's least and greatest value. They are single rows', and predict nothing."""
    return _RANGES.sub(lambda line: re.sub(r"\[.*?\]", "[-1e300:1e300]", line[0]), model_string)


def import_lightgbm() -> ModuleType:
    return require("lightgbm", extra="trees", purpose="BoostedTrees")


def threads_for(values: Array, n_jobs: int | None, passes: float = 1) -> int:
    """Give LightGBM's `num_threads`, where zero means OpenMP's current limit."""
    if n_jobs is not None:
        return effective_n_jobs(n_jobs)
    return int(values.size * passes < _WORTH_THREADS)


@dataclass(eq=False)
class FittedTrees(Fitted):
    """Logits that are a smooth start plus the raw score of LightGBM's trees."""

    exposes = ("booster_", "categories_", "feature_importances_", "history_", "n_estimators_")
    history_step = "Round"

    start: FittedSmooth
    model_string: str
    n_jobs: int | None
    n_estimators_: int
    history_: dict[str, list[float]]
    feature_importances_: Array = None

    @cached_property
    def booster_(self) -> Any:
        return import_lightgbm().Booster(model_str=self.model_string)

    @property
    def categories_(self) -> list[list[str] | None]:
        levels = self.start.basis.levels
        return [levels.get(column) for column in range(len(self.feature_importances_))]

    def logits(self, X: Any) -> Array:
        logits, basis = self.start.logits(X), self.start.basis
        if self.n_estimators_:
            assert isinstance(basis.design, Design)
            values = basis.design.filled(basis.coded(given_rows(X)))
            logits += self._predict(values, raw_score=True).reshape(logits.shape)
        return logits

    def importances(self, values: Array, words: Array, weights: Array) -> Array:
        """Give each column's share of the mean absolute Shapley value, over some coded rows."""
        n_columns, by_trees = values.shape[1], self._contributions(values)
        totals = np.zeros(n_columns)
        for output, effects in enumerate(contributions(self.start, values, words, weights)):
            if by_trees:
                effects = effects + by_trees[output][:, :n_columns]
            totals += _mean_deviations(effects, weights / weights.sum())
        return totals / totals.sum() if totals.any() else totals

    def _contributions(self, values: Array) -> list[Array]:
        if not self.n_estimators_:
            return []
        # LightGBM's background is its counts of rows, which know nothing of multiplicity.
        text = _NODE_SIZES.sub(_counted_by_weight, self.model_string)
        parts = replace(self, model_string=text)._predict(values, pred_contrib=True)
        if isinstance(parts, np.ndarray):
            parts = np.hsplit(parts, len(self.start.intercept))
        return [sparse.csr_matrix(part) for part in (parts if isinstance(parts, list) else [parts])]

    def _predict(self, values: Array, **what: bool) -> Any:
        threads = threads_for(values, self.n_jobs, self.n_estimators_ / 10)
        return self.booster_.predict(values, num_threads=threads, verbosity=-1, **what)


def _counted_by_weight(sizes: re.Match[str]) -> str:
    """Rewrite a tree's counts of rows in proportion to their curvature, as XGBoost's are."""
    weights = [np.array(sizes[group].split(), float) for group in (1, 3)]
    counts = (np.ceil(1e8 * each / max(weights[0].sum(), 1e-30)).clip(1) for each in weights)
    leaves, nodes = (" ".join(map(str, each.astype(int))) for each in counts)
    return f"leaf_count={leaves}\n{sizes[2]}\ninternal_count={nodes}"


def _mean_deviations(effects: Array, shares: Array) -> Array:
    """Give each column's mean distance from its mean, without filling in the zeros."""
    entries, width = effects.tocoo(), effects.shape[1]
    means, stored = effects.T @ shares, shares[entries.row]
    deviations = np.bincount(entries.col, stored * np.abs(entries.data - means[entries.col]), width)
    return deviations + np.maximum(1 - np.bincount(entries.col, stored, width), 0) * np.abs(means)
