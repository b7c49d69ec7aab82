"""Raw tables in blocks: joining them, and gathering what a model needs to derive its terms."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._validation.feature_table import FeatureTable


def join_rows(pieces: list[Any]) -> Any:
    """Put checked rows after one another. A table's columns get the cells of all the pieces."""
    if not any(isinstance(each, FeatureTable) for each in pieces):
        is_sparse = sparse.issparse(pieces[0])
        return sparse.vstack(pieces, format="csr") if is_sparse else np.concatenate(pieces)
    tables, levels = list(map(FeatureTable.of, pieces)), {}
    names = next((table.names for table in tables if table.names), None)
    values = np.concatenate([table.values for table in tables])
    for column in sorted({column for table in tables for column in table.levels}):
        cells = sorted({cell for table in tables for cell in table.levels.get(column, ())})
        if all(column in table.levels for table in tables):
            levels[column], values = cells, values.astype(float, copy=False)
            codes = (np.append(_places(t, column, cells), np.nan)[t.codes(column)] for t in tables)
            values[:, column] = np.concatenate(list(codes))
        elif cells:
            raise ValueError(
                f"Column {names[column] if names else column!r} holds numbers in some partitions "
                "and text in others. Give it one type, as with astype(str)."
            )
    text = frozenset().union(*(table.text for table in tables))
    declared = {column: order for table in tables for column, order in table.declared.items()}
    dates = frozenset().union(*(table.dates for table in tables))
    return FeatureTable(values, levels, names, text, declared, dates)


def _places(table: FeatureTable, column: int, cells: list[str]) -> Array:
    positions = dict(zip(cells, range(len(cells)), strict=True))
    return np.array([positions[cell] for cell in table.levels[column]], np.intp)


@dataclass(frozen=True, eq=False)
class SampleOfTable(FeatureTable):
    """Some rows of a table. Its categories and words are still counted in all the rows."""

    #: For each column with levels, their weights and their numbers of rows, (2, n_levels).
    whole: dict[int, Array] = field(default_factory=dict)

    def totals(self, column: int, weights: Array) -> Array:
        return self.whole[column][int(weights.dtype == bool)]


@dataclass(frozen=True, eq=False)
class Examples:
    """A sample of some blocks' rows, with the totals of all their rows. Two can be added."""

    rows: Any
    weights: Array
    totals: dict[int, Array]
    has_gaps: Array

    @classmethod
    def of_block(cls, X: Any, bags: Bags, share: float) -> tuple[Self]:
        weights, table = bags.row_copies, FeatureTable.of(X)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(weights)) < share)
        totals = {
            column: np.stack([table.totals(column, each) for each in (weights, weights > 0)])
            for column in table.levels
        }
        has_gaps = np.isnan(X.values).any(axis=0) if X is table else np.zeros(X.shape[1], bool)
        return (cls(X[rows], weights[rows], totals, has_gaps),)

    def __add__(self, other: "Examples") -> "Examples":
        rows, totals = join_rows([self.rows, other.rows]), {}
        for column, cells in FeatureTable.of(rows).levels.items():
            totals[column] = np.zeros((2, len(cells)))
            for each in (self, other):
                totals[column][:, _places(each.rows, column, cells)] += each.totals[column]
        weights = np.append(self.weights, other.weights)
        return Examples(rows, weights, totals, self.has_gaps | other.has_gaps)

    def as_rows(self, is_complete: bool) -> tuple[Any, Array]:
        """Give rows and weights, from which a model derives the terms that all the rows would."""
        if is_complete or not isinstance(self.rows, FeatureTable):
            return self.rows, self.weights
        # One more row, of no weight, has the gaps and rare categories that the sample may lack.
        extra = self.rows.values[0].astype(float)
        for column, (_, n_rows) in self.totals.items():
            extra[column] = np.where(n_rows > 0, n_rows, np.inf).argmin() if len(n_rows) else np.nan
        extra[self.has_gaps] = np.nan
        table = replace(self.rows, values=np.vstack([self.rows.values, extra]))
        return SampleOfTable(**vars(table), whole=self.totals), np.append(self.weights, 0.0)
