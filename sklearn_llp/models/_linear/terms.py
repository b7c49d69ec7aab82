"""The terms of a linear model: numbers in their own units, indicators and words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp._training.data import Data
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp.models._linear.clipping import Clipping
from sklearn_llp.models._smooth.design import (
    FEW_COLUMNS,
    dense,
    indicators,
    measure_column,
    side_by_side,
)
from sklearn_llp.models._smooth.words import Vocabulary, vocabularies

#: The most entries for which indicators that are mostly zero are still kept dense.
_FEW_ENTRIES = 2**24


class Term(NamedTuple):
    """What one coefficient stands for."""

    column: int
    #: "gap" marks a missing number, and "other" a category that is missing, rare or new.
    kind: Literal["number", "gap", "level", "other", "word"]
    #: The category or the word.
    label: str = ""

    def name(self, columns: Sequence[str]) -> str:
        inside = {"gap": "missing", "other": "missing or rare", "word": f"has {self.label}"}
        column = str(columns[self.column])
        return column if self.kind == "number" else f"{column}[{inside.get(self.kind, self.label)}]"


@dataclass(frozen=True, eq=False)
class Terms(Stored):
    """How checked rows become the matrix that ``coef_`` multiplies. By default they are that.

    The numbers come first, then the marks of their gaps, the categories and the words. Every
    category has a term, so that the penalty treats them alike.
    """

    #: For each column, what a missing number counts as.
    fills: Array | None = None
    #: The columns of numbers whose gaps have a term.
    gappy: tuple[int, ...] = ()
    #: The categories of each column that has them, the most frequent first.
    levels: dict[int, list[str]] = field(default_factory=dict)
    #: The columns of categories that have a term for all other values.
    with_other: tuple[int, ...] = ()
    texts: tuple[Vocabulary, ...] = ()
    #: Bounds for some of the numbers, by their positions among the terms.
    clipping: Clipping | None = None

    @classmethod
    def of(cls, data: Data) -> Self:
        """Derive the terms from the rows. A matrix without gaps costs no work of its own."""
        if holds_matrix(data):
            return cls(data.feature_stats.mean)
        rows, weights = data.once.example_rows()
        terms = cls.of_table(FeatureTable.of(rows), weights)
        if not terms.describe(rows.shape[1]):
            raise ValueError(
                "X has nothing to learn from: each of its columns is empty, or holds text that no "
                "two rows share, such as an id. Give it columns that describe the rows."
            )
        return terms

    @classmethod
    def of_table(
        cls, table: FeatureTable, weights: Array, levels: dict[int, list[str]] | None = None
    ) -> Self:
        """Derive the terms from rows in memory. The categories may be known already."""
        levels = table.common_levels(weights) if levels is None else levels
        values = table.coded(levels)
        if sparse.issparse(values):
            has_gaps = np.unique(values.indices[np.isnan(values.data)]).tolist()
        else:
            has_gaps = np.flatnonzero(np.isnan(values).any(axis=0)).tolist()
        fills, gappy = values.T @ weights / weights.sum(), []
        for column in set(has_gaps) - levels.keys():
            numbers = dense(values[:, [column]])[:, 0]
            present = numbers[~np.isnan(numbers)]
            is_constant = len(present) > 1 and np.ptp(present) == 0
            fills[column] = present[0] if is_constant else measure_column(numbers, weights)[2]
            gappy += [column] if len(present) else []
        fills[list(levels)] = 0
        with_other = tuple(sorted(column for column in has_gaps if levels.get(column)))
        texts = vocabularies(table, levels, weights)
        return cls(fills, tuple(sorted(gappy)), levels, with_other, texts)

    def describe(self, n_columns: int) -> list[Term]:
        """List the terms, in the order of ``coef_``. A column's first level is its commonest."""
        terms = [Term(column, "number") for column in range(n_columns) if column not in self.levels]
        terms += [Term(column, "gap") for column in self.gappy]
        for column in sorted(self.levels):
            terms += [Term(column, "level", level) for level in self.levels[column]]
            terms += [Term(column, "other")] if column in self.with_other else []
        return terms + [
            Term(text.column, "word", word) for text in self.texts for word in text.words
        ]

    @property
    def n_words(self) -> int:
        return sum(len(text.words) for text in self.texts)

    def features(self, X: Any) -> Array:
        """Give the terms of checked rows, dense or CSR. A matrix is copied only to change it."""
        if self.levels or self.gappy or not is_matrix(X):
            X = self._expanded(FeatureTable.of(X))
        return self.clipping(X) if self.clipping else X

    def applied(self, data: Data) -> Data:
        """Give the same bags, with the terms as rows."""
        is_same = holds_matrix(data) and not (self.levels or self.gappy or self.clipping)
        return data if is_same else data.transformed(self.features)

    def with_clipping(self, terms: Data) -> tuple[Self, Data]:
        """Also clip the columns that are swamped in these terms. Give them clipped, too."""
        if (clipping := Clipping.of(terms)) is None:
            return self, terms
        terms = terms.transformed(clipping)
        joined = replace(self, clipping=self.clipping | clipping if self.clipping else clipping)
        return joined.with_means(terms.feature_stats.mean), terms

    def with_means(self, means: Array) -> Self:
        """Take the terms' means as fills, but for those that a gap's term was fitted beside."""
        if not (self.levels or self.gappy):
            return replace(self, fills=means)
        assert self.fills is not None
        fills, gappy = self.fills.copy(), list(self.gappy)
        numeric = np.setdiff1d(np.arange(len(fills)), list(self.levels))
        fills[numeric], fills[gappy] = means[: len(numeric)], fills[gappy]
        return replace(self, fills=fills)

    def extended(self, batch: Data) -> tuple[Self, Array | None]:
        """Add what a later batch brings: categories, words, gaps, and columns that were empty.

        Also give the positions that the present terms then have, or None if no term is new.
        """
        if is_matrix(batch.X) and not self.levels:
            return self, None
        table, weights = FeatureTable.of(batch.X), batch.bags.row_copies
        texts = {text.column: text for text in self.texts}
        levels = {
            column: known + table.new_levels(column, weights, known)
            for column, known in self.levels.items()
            if known or column in texts or table.holds_categories(column)
        }
        later = self.of_table(table, weights, levels)
        for text in later.texts:
            texts[text.column] = texts[text.column] | text if text.column in texts else text
        was_empty = np.isin(np.arange(table.shape[1]), list(self.levels))
        both = replace(
            later,
            fills=later.fills
            if self.fills is None
            else np.where(was_empty, later.fills, self.fills),
            gappy=tuple(sorted({*self.gappy, *later.gappy})),
            with_other=tuple(sorted({*self.with_other, *later.with_other})),
            texts=tuple(texts[column] for column in sorted(texts)),
        )
        places = {term: place for place, term in enumerate(both.describe(table.shape[1]))}
        positions = np.array([places[term] for term in self.describe(table.shape[1])])
        if self.clipping:
            moved = replace(self.clipping, columns=positions[self.clipping.columns])
            both = replace(both, clipping=moved)
        return both, positions if len(positions) < len(places) else None

    def _expanded(self, table: FeatureTable) -> Array:
        values, categorical = table.coded(self.levels), sorted(self.levels)
        numeric = np.setdiff1d(np.arange(table.shape[1]), categorical)
        numbers = self._filled(values[:, numeric] if categorical else values, numeric)
        gaps = np.isnan(dense(values[:, list(self.gappy)])).astype(numbers.dtype)
        blocks = [numbers, gaps]
        if categorical:
            n_levels = np.array([len(self.levels[column]) for column in categorical])
            is_kept = np.ones(np.sum(n_levels + 1), bool)
            is_kept[np.cumsum(n_levels + 1) - 1] = np.isin(categorical, list(self.with_other))
            marks = indicators(values[:, categorical], n_levels)[:, is_kept]
            n_rows, width = marks.shape
            is_small = width <= FEW_COLUMNS and n_rows * width <= _FEW_ENTRIES
            blocks.append(dense(marks) if is_small or width <= 4 * table.shape[1] else marks)
        return side_by_side([*blocks, *(text.features(table) for text in self.texts)])

    def _filled(self, numbers: Array, columns: Array) -> Array:
        is_gap = np.isnan(numbers.data if sparse.issparse(numbers) else numbers)
        if not is_gap.any():
            return numbers
        if self.fills is None:
            raise ValueError(
                "X contains NaN, and this model was stored by a release that knew no missing "
                "values. Impute them, or fit the model again."
            )
        fills = self.fills[columns].astype(numbers.dtype)
        if not sparse.issparse(numbers):
            return np.where(is_gap, fills, numbers)
        numbers = numbers.copy()
        numbers.data[is_gap] = fills[numbers.indices[is_gap]]
        return numbers


def is_matrix(X: Any) -> bool:
    """Tell whether checked rows are numbers without gaps. None stands for rows not in memory."""
    return not (isinstance(X, FeatureTable) or (sparse.issparse(X) and np.isnan(X.data).any()))


def holds_matrix(data: Data) -> bool:
    """Tell the same of some data's rows, wherever they are."""
    return is_matrix(data.X) and not data.once.has_raw_blocks
