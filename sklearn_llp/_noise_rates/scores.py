"""Scores of labelled rows by fits that have seen neither them nor their copies."""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._training.data import PreparedRows, take_rows
from sklearn_llp._training.holdout import Fold
from sklearn_llp.models._smooth.basis import FAMILIES, prepare
from sklearn_llp.models._smooth.design import dense

#: With fewer distinct rows, equal ones are a cell of a table and not copies, and may be parted.
FEWEST_DISTINCT = 50
#: A family of more terms than this is left to the model's own scores.
_MOST_TERMS = 800
#: The sharpness of the softplus that makes a ridge's predictions positive, and their floor.
_SHARPNESS, _FLOOR = 50.0, 1e-3


def grouped_folds(groups: Array, codes: Array, copies: Array, n_folds: int) -> list[Fold]:
    """Deal whole groups of rows to the folds, class by class and in the order of their numbers."""
    first = np.unique(groups, return_index=True)[1]
    folds = (np.argsort(np.argsort(codes[first], kind="stable")) % n_folds)[groups]
    # A class that lies in one fold stays in training, since nothing else could speak for it.
    spans = np.bincount(np.unique(codes * n_folds + folds) // n_folds)
    stays = spans[codes] == 1
    return [Fold(copies * ((folds != k) | stays), copies * (folds == k)) for k in np.unique(folds)]


def ridge_scores(X: Any, groups: Array, counts: Array, seed: int) -> list[Array]:
    """Score rows by a ridge regression of their labels' counts, (n, C), on `Smooth`'s terms.

    To a simple model, a pattern that it cannot draw looks like noise, so these scores stand beside
    its own. Least squares suits, since flips change its target only linearly, and leaving out each
    group of equal rows is exact and free. Gives the predictions, and their logarithms.
    """
    # For very wide rows, such as words, a linear model is the best there is.
    if X.shape[1] > _MOST_TERMS or groups.max() < FEWEST_DISTINCT:
        return []
    first = np.unique(groups, return_index=True)[1]
    totals = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ counts
    weights = totals.sum(axis=1)
    rows = take_rows(X, first)
    rows = rows if isinstance(rows, PreparedRows) else prepare(rows, weights, None, seed)
    families = (np.flatnonzero(rows.basis.families == each) for each in range(len(FAMILIES)))
    blocks = [dense(rows.features[:, each]) for each in families if 0 < len(each) <= _MOST_TERMS]
    if not blocks:
        return []
    terms = np.hstack([_standardised(block, weights) for block in blocks])
    predictions = _left_out(terms, totals / weights[:, None], weights)[groups]
    return [predictions, np.log(np.logaddexp(0, _SHARPNESS * predictions) / _SHARPNESS + _FLOOR)]


def _standardised(block: Array, weights: Array) -> Array:
    """Centre a family's terms, weigh their rows, and give each family the same total variance."""
    block = (block - weights @ block / weights.sum()) * np.sqrt(weights)[:, None]
    return block / (np.linalg.norm(block) + 1e-30)


def _left_out(terms: Array, targets: Array, weights: Array) -> Array:
    """Give the leave-one-out predictions under the best penalty (Rifkin and Lippert 2007)."""
    roots = np.sqrt(weights)[:, None]
    centred = roots * (targets - weights @ targets / weights.sum())
    values, vectors = np.linalg.eigh(terms.T @ terms)
    rotated = terms @ vectors
    inverses = 1 / (values[:, None] + np.logspace(-6, 0, 13))
    leverages = rotated**2 @ inverses + (weights / weights.sum())[:, None]
    projected = rotated.T @ centred
    residuals = (
        (centred - rotated @ (inverse[:, None] * projected)) / (1 - leverage[:, None])
        for inverse, leverage in zip(inverses.T, leverages.T, strict=True)
    )
    return targets - min(residuals, key=np.linalg.norm) / roots
