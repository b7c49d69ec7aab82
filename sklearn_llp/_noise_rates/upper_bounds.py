"""Upper bounds on the rates that a linear model finds.

To a linear model, a pattern that it cannot draw looks like noise. But real noise is everywhere,
so any region with purer labels refutes a rate. Small boosted trees look for such regions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingClassifier

from sklearn_llp._arrays import Array
from sklearn_llp._bags import hashing
from sklearn_llp._bags.table import Bags
from sklearn_llp._training.features import FeatureStats

_MOST_ROWS = 30_000
_MOST_FEATURES = 30
_FEWEST_ROWS = 400


@dataclass(frozen=True, eq=False)
class UpperBounds:
    """For each class, the share of other labels in its purest region, and an upper bound on it."""

    rates: Array
    bounds: Array

    @classmethod
    def find(cls, X: Array, bags: Bags, coef: Array, seed: int) -> Self:
        """Search plain labels, using the features that matter most to the coefficients."""
        none = cls(*np.ones((2, bags.n_classes)))
        rows, labels, weights, first_half = _distinct_rows(X, bags, seed)
        if len(rows) < _FEWEST_ROWS:
            return none
        sample = X[rows]
        importance = FeatureStats.of(sample, weights, ranges=False).variance * np.sum(coef**2, 0)
        sample = sample[:, np.sort(np.argsort(-importance, kind="stable")[:_MOST_FEATURES])]
        sample = sample.toarray() if sparse.issparse(sample) else sample

        proba = np.zeros((len(rows), bags.n_classes))
        for training in (first_half, ~first_half):
            if len(np.unique(labels[training])) < 2:
                return none
            trees = HistGradientBoostingClassifier(
                learning_rate=0.2,
                max_iter=25,
                max_leaf_nodes=16,
                l2_regularization=5.0,
                max_bins=32,
                early_stopping=False,
                random_state=0,
            )
            given = None if np.all(weights == 1) else weights[training] / weights.mean()
            trees.fit(sample[training], labels[training], sample_weight=given)
            proba[np.ix_(~training, trees.classes_)] = trees.predict_proba(sample[~training])
        purest = (_purest(proba[:, c], labels != c, weights) for c in range(bags.n_classes))
        return cls(*np.transpose(list(purest)))

    def applied(self, matrix: Array) -> Array:
        """Lower each refuted rate to that of its class's purest region."""
        rates = 1 - np.diag(matrix)
        kept = np.where(rates > self.bounds, self.rates / np.maximum(rates, 1e-12), 1.0)
        return kept[:, None] * matrix + np.diag(1 - kept)


def _distinct_rows(X: Array, bags: Bags, seed: int) -> tuple[Array, Array, Array, Array]:
    """Merge equal labelled rows, so that order and repeats leave no trace, and halve them."""
    hashes, labels = hashing.row_hashes(X, seed), bags.observed.counts.argmax(axis=1)
    keys = hashes + labels.astype(np.uint64)
    _, rows, members = np.unique(keys, return_index=True, return_inverse=True)
    rows, weights = rows[:_MOST_ROWS], np.bincount(members, bags.weights)[:_MOST_ROWS]
    return rows, labels[rows], weights.astype(float), hashing.as_uniforms(hashes[rows]) < 0.5


def _purest(scores: Array, is_other: Array, weights: Array) -> tuple[float, float]:
    """Of the sets of top-scored rows, find the one with the lowest bound on its share of errors."""
    order = np.argsort(-scores, kind="stable")
    ends = np.geomspace(30, len(order), 20).astype(int) - 1
    sizes, errors = (np.cumsum(values[order])[ends] for values in (weights, weights * is_other))
    bounds = stats.beta.ppf(0.999, errors + 1, np.maximum(sizes - errors, 1e-3))
    best = np.argmin(bounds)
    return errors[best] / sizes[best], bounds[best]
