"""The terms of a column of sentences: the tf-idf weight of each word."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored
from sklearn_llp._validation.feature_table import FeatureTable

#: Thai, Japanese and Chinese are written without spaces, so each character counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
#: Python does not count the vowel signs of Indian scripts as letters.
_WORD = rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_BETWEEN_SPACES = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


@dataclass(frozen=True, eq=False)
class Vocabulary(Stored):
    """The words that several rows of a column have, and their inverse document frequencies."""

    column: int
    words: list[str]
    idf: Array
    pattern: str

    @classmethod
    def of(cls, table: FeatureTable, column: int, weights: Array) -> Self | None:
        """Give None if no word is in more than one row."""
        texts, totals = table.levels[column], table.totals(column, weights)
        if not any(map(re.compile(_WORD).search, texts)):
            return None
        vectoriser = CountVectorizer(token_pattern=_WORD, binary=True)
        holders = vectoriser.fit_transform(texts).T
        is_shared = holders @ table.totals(column, weights > 0) > 1
        idf = 1 + np.log(totals.sum() / (holders @ totals)[is_shared])
        words = vectoriser.get_feature_names_out()[is_shared].tolist()
        return cls(column, words, idf, _WORD) if words else None

    def __or__(self, later: "Vocabulary") -> Self:
        """Append the new words of a later batch."""
        is_new = ~np.isin(later.words, self.words)
        words = [*self.words, *np.array(later.words)[is_new].tolist()]
        return replace(self, words=words, idf=np.append(self.idf, later.idf[is_new]))

    def features(self, table: FeatureTable) -> Array:
        """Give a CSR matrix whose rows have length one, or zero if they have no known word."""
        if self.column not in table.levels:
            return sparse.csr_matrix((table.shape[0], len(self.words)))
        present, codes = np.unique(table.codes(self.column), return_inverse=True)
        texts = [*table.levels[self.column], ""]
        vectoriser = CountVectorizer(token_pattern=self.pattern, vocabulary=self.words, dtype=float)
        counts = sparse.csr_matrix(vectoriser.transform(texts[code] for code in present))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return normalize(counts)[codes]


def vocabularies(
    table: FeatureTable, levels: dict[int, list[str]], weights: Array
) -> tuple[Vocabulary, ...]:
    """Find the columns of sentences among those of categories, and their words."""
    columns = (column for column in levels if _holds_sentences(table, column, weights))
    return tuple(filter(None, (Vocabulary.of(table, column, weights) for column in columns)))


def _holds_sentences(table: FeatureTable, column: int, weights: Array) -> bool:
    """Tell whether the cells have several words, and new rows are likely to bring new cells."""
    if column not in table.text:
        return False
    n_rows, texts = table.totals(column, weights > 0), table.levels[column]
    length = np.mean(
        [len(_BETWEEN_SPACES.findall(text)) for text in texts[:: len(texts) // 1000 + 1]]
    )
    # By Good and Turing, the share of rows with a cell of their own is the chance of a new cell.
    is_open = np.sum(n_rows == 1) > 0.05 * n_rows.sum()
    return bool(length > 1.5 if is_open else length >= 4 and len(texts) >= 50)
