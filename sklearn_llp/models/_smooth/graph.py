"""The graph terms: the functions that vary least between neighbouring rows.

Rows are joined through k-means centres, as in an anchor graph (Liu, He and Chang 2010). So the cost
is linear in the rows, and a new row needs only the centres.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import row_hashes
from sklearn_llp._storage import Stored

_N_AXES, _N_LINKS, _N_TERMS = 50, 4, 100
_FEWEST_CENTRES = 12
#: The distinct rows for each centre, at least and at most. Any more are left out of the graph.
_ROWS_PER_CENTRE = (5, 10)
#: The fewest distinct rows behind a centre that is kept, so that it is no row of the data.
_FEWEST_ROWS = 3
#: The share of its links that each centre loses, so that an island's roughness is not zero.
_LEAK = 0.003


@dataclass(eq=False)
class Graph(Stored):
    """Principal axes, centres along them, and the terms' values at each centre."""

    axes: Array
    #: Whether only a row's direction counts, as with texts of different lengths.
    by_angle: bool
    centres: Array = None
    terms: Array = None
    #: How many centres a row is linked to. Older files get the default, so it must not change.
    n_links: int = 4
    #: The linear terms that place a row, or None for all.
    columns: Array | None = None

    @classmethod
    def of(cls, rows: Array, most_centres: int, *, by_angle: bool, seed: int) -> Self | None:
        """Build the graph of dense or CSR rows. Give None if too few of them differ."""
        distinct = np.unique(row_hashes(rows, seed), return_index=True)[1]  # in a random order
        n_centres = min(len(distinct) // _ROWS_PER_CENTRE[0], most_centres)
        if n_centres < _FEWEST_CENTRES:
            return None
        graph = cls(_principal_axes(rows[distinct[:10_000]], seed), by_angle, n_links=_N_LINKS)
        points = graph._points(rows[distinct[: _ROWS_PER_CENTRE[1] * n_centres]])
        graph.centres = _centres(points, n_centres)
        if len(graph.centres) <= graph.n_links:
            return None
        graph.terms = _smoothest(graph._links(points), seed)
        return graph

    def features(self, rows: Array) -> Array:
        rows = rows if self.columns is None else rows[:, self.columns]
        return self._links(self._points(rows)) @ self.terms

    def _points(self, rows: Array) -> Array:
        points = np.asarray(rows @ self.axes, dtype=float)
        return normalize(points) if self.by_angle else points

    @cached_property
    def _index(self) -> NearestNeighbors:
        # Beyond a few dimensions, a tree visits most of the centres anyway.
        algorithm = "kd_tree" if self.centres.shape[1] <= 6 else "brute"
        return NearestNeighbors(n_neighbors=self.n_links + 1, algorithm=algorithm).fit(self.centres)

    def _links(self, points: Array) -> Array:
        """Share each row among its nearest centres, by how much nearer they are than the next."""
        distances, nearest = self._index.kneighbors(points)
        shares = normalize(distances[:, -1:] ** 2 - distances[:, :-1] ** 2 + 1e-12, "l1")
        entries = shares.ravel(), nearest[:, :-1].ravel(), self.n_links * np.arange(len(points) + 1)
        return sparse.csr_array(entries, (len(points), len(self.centres)))


def _principal_axes(rows: Array, seed: int) -> Array:
    if rows.shape[1] <= _N_AXES:
        return np.eye(rows.shape[1], dtype=rows.dtype)
    rows = rows if sparse.issparse(rows) else rows - rows.mean(axis=0)
    return randomized_svd(rows, _N_AXES, n_iter=3, random_state=seed)[2].T.copy()


def _centres(points: Array, n_centres: int) -> Array:
    """Give the means of small clusters of points, which come in a random order.

    These are three steps of Lloyd's k-means. `KMeans` would warn of each empty cluster, which
    is harmless here, and common where rows coincide along the axes.
    """
    centres = points[:n_centres]
    for fewest in 1, 1, _FEWEST_ROWS:
        clusters = pairwise_distances_argmin(points, centres)
        members = sparse.csr_array((np.ones(len(points)), (clusters, np.arange(len(points)))))
        sizes = members.sum(axis=1)
        kept = sizes >= fewest
        centres = (members @ points)[kept] / sizes[kept, None]
    return centres


def _smoothest(links: Array, seed: int) -> Array:
    """Give the leading eigenvectors of the centres' adjacency, each divided by its roughness."""
    adjacency = links.T @ links
    degrees = adjacency.sum(axis=1)
    factors = 1 / np.sqrt(degrees + _LEAK * degrees.mean())
    normalised = sparse.diags_array(factors) @ adjacency @ sparse.diags_array(factors)
    start = np.random.default_rng(seed).normal(size=len(degrees))
    n_terms = min(_N_TERMS, len(degrees) // 2)
    values, vectors = eigsh(normalised, n_terms, which="LA", v0=start, tol=1e-4)
    terms = factors[:, None] * vectors / (1 - values)
    terms -= np.average(terms, axis=0, weights=degrees)
    return terms / np.sqrt(np.average(terms**2, axis=0, weights=degrees).sum())
