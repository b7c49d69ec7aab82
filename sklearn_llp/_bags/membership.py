"""Rows that are each in a cell of several reports. A cell is a bag of one of those reports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags, Subset

#: The codes in a chunk of rows. All chunks share one array of ones, which stays in the cache.
_CHUNK = 2**19


@dataclass(frozen=True, eq=False)
class Membership(Bags):
    """A column of codes for each report. As a table of bags, it is one bag of all the rows.

    With A the matrix that has a one for each cell and each of its rows, `cell_sums` multiplies by
    A and `row_sums` by its transpose.
    """

    #: Each row's cell in each report, (rows, R), by chunk. Code `n_cells` is for no cell.
    chunks: tuple[Array, ...] = ()
    n_cells: int = 0

    @classmethod
    def of(cls, codes: Array, copies: Array | None, n_cells: int, prior: Array) -> Self:
        """Take the codes, (R, n), in which -1 is for no cell, and the classes' shares."""
        n_reports, n_rows = codes.shape
        batches = gen_batches(n_rows, max(1, max(_CHUNK, 4 * n_cells) // n_reports))
        chunks = tuple(np.array(codes[:, rows].T, np.int32, order="C") for rows in batches)
        for chunk in chunks:
            chunk[chunk < 0] = n_cells
        size = np.array([n_rows if copies is None else copies.sum()], float)
        observed = Counts(np.outer(size, prior))
        return cls(
            np.zeros(n_rows, np.int8), observed, size, copies, chunks=chunks, n_cells=n_cells
        )

    @classmethod
    def of_entries(cls, bags: Bags, rows: Array) -> tuple[Bags, Self, Array]:
        """Convert a table that has an entry for each row and report, given each entry's row.

        Give the table of cells, the membership, and the rows that are in any cell.
        """
        kept, rows = np.unique(rows, return_inverse=True)
        reports = np.unique(np.asarray(bags.reports), return_inverse=True)[1]
        codes, copies = np.full((reports.max() + 1, len(kept)), -1, np.int32), np.empty(len(kept))
        codes[reports[bags.index], rows], copies[rows] = bags.index, bags.multiplicities
        cells = replace(bags, index=np.arange(bags.n_bags), multiplicity=bags.sizes)
        members = cls.of(
            codes, None if bags.multiplicity is None else copies, cells.n_bags, cells.prior
        )
        return cells, members, kept

    def cell_sums(self, values: Array) -> Array:
        """Sum over each cell's rows, counting multiplicity: (n, K) to (B, K)."""
        values, sums = self.by_multiplicity(values), np.zeros((self.n_cells + 1, values.shape[1]))
        for rows, matrix in self._matrices():
            sums += matrix.T @ values[rows]
        return sums[:-1]

    def row_sums(self, values: Array) -> Array:
        """Sum over each row's cells: (B, K) to (n, K)."""
        padded = np.zeros((self.n_cells + 1, values.shape[1]))
        padded[:-1] = values
        return np.concatenate([matrix @ padded for _, matrix in self._matrices()])

    def pooled(self, X: Array, weights: Array) -> Array:
        """Give the weighted sum of each cell's rows, (B, d), sparse if X is."""
        total: Any = 0
        weights = self.by_multiplicity(weights)
        for rows, matrix in self._matrices():
            matrix.data = weights[rows].astype(X.dtype).repeat(self.n_reports)
            by_cell = matrix.T.tocsr() if sparse.issparse(X) else matrix.T
            total = total + (by_cell @ X[rows]).astype(float, copy=False)
        return total[:-1]

    @property
    def n_reports(self) -> int:
        return self.chunks[0].shape[1]

    def codes(self) -> Array:
        """Give all the codes, (n, R)."""
        return np.concatenate(self.chunks)

    def entries(self, cells: Bags) -> Subset:
        """Undo `of_entries`."""
        codes = self.codes()
        rows, reports = np.nonzero(codes < self.n_cells)
        table: Any = replace(cells, multiplicity=self.multiplicity)
        return table.part(rows, slice(None), codes[rows, reports].astype(np.intp))

    def rows_of(self, cells: Bags, is_chosen: Array) -> Subset:
        """Give the ordinary table of some cells that share no rows."""
        numbers = np.append(np.where(is_chosen, np.cumsum(is_chosen) - 1, -1), -1).astype(np.int32)
        index = np.concatenate([numbers[chunk].max(axis=1) for chunk in self.chunks])
        rows = np.flatnonzero(index >= 0)
        own: Any = replace(cells, multiplicity=self.multiplicity, reports=None, are_labels=False)
        return own.part(rows, is_chosen, index[rows].astype(np.intp))

    def _matrices(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        start = 0
        for chunk in self.chunks:
            ones, edges = _ones_and_edges(*chunk.shape)
            matrix = sparse.csr_array((ones, chunk.ravel(), edges), (len(chunk), self.n_cells + 1))
            yield slice(start, start := start + len(chunk)), matrix


@lru_cache(maxsize=4)
def _ones_and_edges(n_rows: int, n_reports: int) -> tuple[Array, Array]:
    return np.ones(n_rows * n_reports), np.arange(n_rows + 1, dtype=np.int32) * n_reports
