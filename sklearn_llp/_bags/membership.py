"""Rows that are each in a cell of several reports. A cell is a bag of one of those reports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import chain, product
from operator import iadd
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags, Subset

#: The codes in a chunk of rows. All chunks share one array of ones.
_CHUNK = 2**21
#: How many of the latest columns a report tries to join.
_TRIES = 3
#: The rows that mostly show at once that one report is not nested in another.
_FIRST_ROWS = 4096


class _Codes(NamedTuple):
    """Each row's code, and the cells that each code stands for, (n_codes, n_reports)."""

    codes: Array
    cells: Array

    @classmethod
    def of_report(cls, cells: Array, n_cells: int) -> Self:
        is_covered = (cells >= 0) & (cells < n_cells)
        low, high = (
            cells.min(initial=n_cells, where=is_covered),
            cells.max(initial=0, where=is_covered),
        )
        own = np.append(n_cells, np.arange(low, high + 1)).astype(np.int32)
        return cls((cells - low + 1) * is_covered, own[:, None])

    def holding(self, other: "_Codes") -> "_Codes | None":
        """Give these codes for the reports of both, if each lies within one of the other's."""
        within = np.zeros(len(self.cells), other.codes.dtype)
        for rows in slice(_FIRST_ROWS), slice(None):
            within[self.codes[rows]] = other.codes[rows]
            if np.any(within[self.codes[rows]] != other.codes[rows]):
                return None
        return _Codes(self.codes, np.hstack([self.cells, other.cells[within]]))

    def joined(self, other: "_Codes") -> "_Codes | None":
        """Give one column for the reports of both, if their cells meet in few enough ways."""
        n_rows, width = len(self.codes), len(other.cells)
        if len(self.cells) * width > 32 * n_rows:
            return None
        pairs = np.multiply(self.codes, width, dtype=np.intp) + other.codes
        occurs = np.zeros(len(self.cells) * width, bool)
        occurs[pairs] = True
        if np.count_nonzero(occurs) * (self.cells.shape[1] + 1) > self.cells.size + n_rows / 2:
            return None
        distinct, numbers = np.flatnonzero(occurs), np.empty(len(occurs), np.int32)
        numbers[distinct] = np.arange(len(distinct))
        cells = np.hstack([self.cells[distinct // width], other.cells[distinct % width]])
        return _Codes(numbers[pairs], cells)


@dataclass(frozen=True, eq=False)
class Membership(Bags):
    """A column of codes for each report. As a table of bags, it is one bag of all the rows.

    With A the matrix that has a one for each cell and each of its rows, `cell_sums` multiplies by
    A and `row_sums` by its transpose. Coarse reports share a column, whose codes are the
    combinations of their cells, since a pass over the rows costs the same for each column.
    """

    #: The rows' codes, (rows, n_columns), by chunk. They run on from one column to the next.
    chunks: tuple[Array, ...] = ()
    #: For each column, the cells that its codes stand for. `n_cells` is for no cell.
    combinations: tuple[Array, ...] = ()
    n_cells: int = 0

    @classmethod
    def of(cls, codes: Array, copies: Array | None, n_cells: int, prior: Array) -> Self:
        """Take the codes, (R, n), in which -1 is for no cell, and the classes' shares."""
        columns: list[_Codes] = []
        reports = (_Codes.of_report(each, n_cells) for each in codes)
        for report in sorted(reports, key=lambda each: -len(each.cells)):
            places = range(len(columns))[::-1]
            for way, place in chain(
                product([_Codes.holding], places), product([_Codes.joined], places[:_TRIES])
            ):
                if joined := way(columns[place], report):
                    columns[place] = joined
                    break
            else:
                columns.append(report)
        starts = np.cumsum([0, *(len(each.cells) for each in columns)])
        n_rows = codes.shape[1]
        chunks = tuple(
            np.column_stack([each.codes[rows] for each in columns]) + starts[:-1].astype(np.int32)
            for rows in gen_batches(n_rows, max(1, max(_CHUNK, starts[-1]) // len(columns)))
        )
        size = np.array([n_rows if copies is None else copies.sum()], float)
        whole = np.zeros(n_rows, np.int8), Counts(np.outer(size, prior)), size, copies
        combinations = tuple(each.cells for each in columns)
        return cls(*whole, chunks=chunks, combinations=combinations, n_cells=n_cells)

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
        values = self.by_multiplicity(values)
        by_code = reduce(iadd, (matrix.T @ values[rows] for rows, matrix in self._matrices()))
        return self._cells_of_codes.T @ by_code

    def row_sums(self, values: Array) -> Array:
        """Sum over each row's cells: (B, K) to (n, K)."""
        by_code = self._cells_of_codes @ np.asarray(values, float)
        sums = np.empty((self.n_rows, by_code.shape[1]))
        for rows, matrix in self._matrices():
            sums[rows] = matrix @ by_code
        return sums

    def pooled(self, X: Array, weights: Array) -> Array:
        """Give the weighted sum of each cell's rows, (B, d), sparse if X is."""
        total: Any = 0
        weights = self.by_multiplicity(weights)
        for rows, matrix in self._matrices():
            matrix.data = weights[rows].astype(X.dtype).repeat(len(self.combinations))
            by_code = matrix.T.tocsr() if sparse.issparse(X) else matrix.T
            total = total + (by_code @ X[rows]).astype(float, copy=False)
        return self._cells_of_codes.T.tocsr() @ total

    @property
    def n_reports(self) -> int:
        return sum(each.shape[1] for each in self.combinations)

    def codes(self) -> Array:
        """Give each row's cell in each report, (n, R), with the reports in any order."""
        return np.hstack([cells[codes] for codes, cells in self._columns()])

    def entries(self, cells: Bags) -> Subset:
        """Undo `of_entries`."""
        codes = self.codes()
        rows, reports = np.nonzero(codes < self.n_cells)
        table: Any = replace(cells, multiplicity=self.multiplicity)
        return table.part(rows, slice(None), codes[rows, reports].astype(np.intp))

    def rows_of(self, cells: Bags, is_chosen: Array) -> Subset:
        """Give the ordinary table of some cells that share no rows."""
        numbers = np.append(np.where(is_chosen, np.cumsum(is_chosen) - 1, -1), -1).astype(np.int32)
        columns = (numbers[each].max(axis=1)[codes] for codes, each in self._columns())
        index = reduce(np.maximum, columns)
        rows = np.flatnonzero(index >= 0)
        own: Any = replace(cells, multiplicity=self.multiplicity, reports=None, are_labels=False)
        return own.part(rows, is_chosen, index[rows].astype(np.intp))

    def _columns(self) -> Iterator[_Codes]:
        start = 0
        for number, cells in enumerate(self.combinations):
            yield _Codes(np.concatenate([each[:, number] for each in self.chunks]) - start, cells)
            start += len(cells)

    @cached_property
    def _cells_of_codes(self) -> sparse.csr_array:
        widths = np.concatenate([np.full(*each.shape) for each in self.combinations])
        cells = np.concatenate([each.ravel() for each in self.combinations])
        entries = np.ones(len(cells)), cells, np.append(0, np.cumsum(widths)).astype(np.int32)
        return sparse.csr_array(entries, (len(widths), self.n_cells + 1))[:, :-1]

    def _matrices(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        start, n_codes = 0, sum(map(len, self.combinations))
        for chunk in self.chunks:
            ones, edges = _ones_and_edges(*chunk.shape)
            matrix = sparse.csr_array((ones, chunk.ravel(), edges), (len(chunk), n_codes))
            yield slice(start, start := start + len(chunk)), matrix


@lru_cache(maxsize=4)
def _ones_and_edges(n_rows: int, width: int) -> tuple[Array, Array]:
    return np.ones(n_rows * width), np.arange(n_rows + 1, dtype=np.int32) * width
