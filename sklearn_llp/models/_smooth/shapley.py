"""Sharing a smooth fit's logits among the columns."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._training.features import FeatureStats
from sklearn_llp.models._smooth.basis import Basis
from sklearn_llp.models._smooth.model import FittedSmooth

#: The most columns among which the graph's part is shared.
_MOST_COLUMNS = 64


def contributions(
    fitted: FittedSmooth, values: Array, words: Array, weights: Array
) -> Iterator[Array]:
    """Give, for each logit, what each column adds in some coded rows, as a CSR matrix.

    Up to a constant for each column, these are the Shapley values of the linear terms and curves.
    The graph's part is shared in proportion to how much shuffling each column changes it.
    """
    basis, shape = fitted.basis, values.shape
    linear = basis.linear(values, words)
    sources, features = basis.sources, basis.without_graph().features(values, linear)
    additive, by_graph = np.split(fitted.coef, [len(sources)])
    if basis.graph:
        parts, shares = _graph_shares(basis, linear, weights, by_graph, shape[1])
    for output, coef in enumerate(additive.T):
        entries = coef, sources, np.arange(len(sources) + 1)
        effects = sparse.csr_matrix(features @ sparse.csr_matrix(entries, (len(coef), shape[1])))
        if basis.graph:
            effects += sparse.csr_matrix(parts[:, [output]]) @ sparse.csr_matrix(shares)
        yield effects


def _graph_shares(
    basis: Basis, linear: Array, weights: Array, coef: Array, n_columns: int
) -> tuple[Array, Array]:
    """Give the graph's part of the logits, and each column's share in it."""
    graph, sources = basis.graph, basis.linear_sources
    assert graph
    parts = graph.features(linear) @ coef
    shifts = linear[np.roll(np.arange(len(weights)), 1)] - linear  # the rows are in a random order
    used = slice(None) if graph.columns is None else graph.columns
    variances = FeatureStats.of(shifts, weights, ranges=False).variance[used]
    moves = variances * np.sum(graph.axes**2, axis=1)
    changes = np.zeros(n_columns)
    for column in np.argsort(-np.bincount(sources[used], moves))[:_MOST_COLUMNS]:
        shuffled = linear + shifts @ sparse.diags_array(1.0 * (sources == column))
        changes[column] = weights @ np.sum((graph.features(shuffled) @ coef - parts) ** 2, axis=1)
    return parts, changes / (changes.sum() or 1)
