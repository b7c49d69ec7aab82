"""Exponents under which annotators who err together count as fewer.

An annotator's exponent is one over the number of annotators, itself included, whose errors are like
its own, as in Kish's design effect. So exact copies share one vote.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array

#: Only the busiest annotators are compared, which bounds the cost of their pairs.
_MOST_COMPARED, _FEWEST_SHARED = 300, 10
#: The correlations from which two annotators begin to count as one, and at which they do: of their
#: answers, and of their errors. Slight ones are in every crowd, and allowing for them does harm.
_OF_ANSWERS, _OF_ERRORS = (0.5, 0.8), (0.25, 0.75)


def speakers(marks: sparse.csr_array, width: int) -> sparse.csr_array:
    """Mark who answered about each row, (n, A)."""
    entries = marks.data, marks.indices // width, marks.indptr
    return sparse.csr_array(entries, (marks.shape[0], marks.shape[1] // width))


@dataclass(frozen=True, eq=False)
class Pairs:
    """For each pair of compared annotators, the rows that they share and that they agree on."""

    compared: Array
    shared: Array
    agreed: Array
    #: Every annotator's count of each answer, (A, C).
    counts: Array

    @classmethod
    def of(cls, marks: sparse.csr_array, width: int, copies: Array) -> Self:
        counts = (copies @ marks).reshape(-1, width)
        compared = np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_COMPARED]

        def together(table: sparse.csr_array) -> Array:
            return (table.T @ (sparse.diags_array(copies) @ table)).toarray()

        by_column = marks.tocsc()
        agreed = sum(together(by_column[:, width * compared + label]) for label in range(width))
        return cls(compared, together(speakers(marks, width)[:, compared]), agreed, counts)

    def cautious_weights(self) -> Array:
        """Give the exponents to start from, which take all strong agreement for redundancy."""
        return self._weights(self._correlations(self.counts[:, None, :]), _OF_ANSWERS)

    def distinct_weights(self) -> Array:
        """Give the exponents under which only those who never differ share a vote."""
        return self._weights(self._correlations(self.counts[:, None, :]), (0.999, 0.9999))

    def weights(self, marks: sparse.csr_array, expected: Array) -> Array:
        """Give the exponents, given each row's expected copies in each class, (n, C)."""
        return self._weights(self._of_errors(marks, expected), _OF_ERRORS)

    def err_together(self, marks: sparse.csr_array, expected: Array, among: Array) -> bool:
        """Say whether any two of the marked annotators do so beyond chance, however slightly."""
        kept = among[self.compared]
        return bool(np.any(np.triu(self._of_errors(marks, expected)[np.ix_(kept, kept)], 1) > 0))

    def _of_errors(self, marks: sparse.csr_array, expected: Array) -> Array:
        width = expected.shape[1]
        return self._correlations((marks.T @ expected).reshape(-1, width, width).swapaxes(1, 2))

    def _correlations(self, counts: Array) -> Array:
        """Give Cohen's kappa within strata of rows, from the answers in each, (A, strata, C).

        It is lowered by two standard errors, or chance would add up over many pairs.
        """
        counts = counts[self.compared] + 1e-9
        sizes = counts.sum(axis=2, keepdims=True)
        # The root of two annotators' shares of a stratum stands for its share of their common rows.
        roots = np.sqrt(sizes / sizes.sum(axis=1, keepdims=True))
        scaled = (roots * counts / sizes).reshape(len(counts), -1)
        by_chance = scaled @ scaled.T / (roots[:, :, 0] @ roots[:, :, 0].T)
        spread = np.sqrt(np.maximum(1 - np.diag(by_chance), 1e-6))
        shared = self.shared + 1e-9
        kappa = (self.agreed / shared - by_chance) / np.outer(spread, spread)
        # Their answers overall say what to expect only of two who share most of their rows.
        is_comparable = shared > np.maximum.outer(*[np.diag(shared)] * 2) / 2 + _FEWEST_SHARED
        return (kappa - 2 * (1 - kappa.clip(0, 1)) / np.sqrt(shared)) * is_comparable

    def _weights(self, correlations: Array, ramp: tuple[float, float]) -> Array:
        overlaps: Array = np.interp(correlations, ramp, (0, 1))
        np.fill_diagonal(overlaps, 0)
        weights = np.ones(len(self.counts))
        others = np.sum(overlaps * self.shared, axis=1) / (np.diag(self.shared) + 1e-9)
        weights[self.compared] = 1 / (1 + others)
        return weights
