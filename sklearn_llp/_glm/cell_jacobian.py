"""The matrix J for crossed reports. Its row for a cell is a scale times Σ p(1 − p)·x."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._glm.crossed import RowsAt
from sklearn_llp._glm.jacobian import Jacobian, gram
from sklearn_llp._glm.logits import by_params, logits_at
from sklearn_llp._glm.problem import Problem
from sklearn_llp._training.data import Data

_N_PROBES = 7


@dataclass(frozen=True, eq=False)
class CellJacobian(Jacobian):
    rows: Any = None
    #: Each cell's scale, (B, K).
    scales: Array = None

    @classmethod
    def at(cls, problem: Problem, params: Array) -> Self:
        data: Any = problem.data
        plain, rows = Jacobian.at(problem, params), RowsAt(params, problem.mean, data.family)
        logits = data.cell_logits(rows.expected(data))
        slopes = data.bags.by_multiplicity(data.family.slopes(NumPy, logits))
        scales = plain.factors_at(logits, data.bags) / np.maximum(slopes, 1e-300)
        return cls(**vars(plain), rows=rows, scales=scales)

    def remembering(self, problem: Problem) -> Self:
        return self

    def grams(self, problem: Problem) -> tuple[Array, ...]:
        parts = [gram(*each, self.mean) for each in self._factorised(problem.data)]
        squares, cross, mass = (np.stack(part) for part in zip(*parts, strict=True))
        return squares, cross.T, mass

    def dense_rows(self, problem: Problem) -> list[tuple[Array, ...]]:
        result: list[tuple[Array, ...]] = []
        for sums, totals, scales in self._factorised(problem.data):
            rows = (sums.toarray() if sparse.issparse(sums) else sums) - np.outer(totals, self.mean)
            result.append((scales[:, None] * rows, scales * totals))
        return result

    def probes(self, data: Data) -> tuple[Array, Array]:
        """Give Jᵀ times its column for the intercept, and times some random signs, in one pass."""
        (lead,) = data.once.sum(_times, self.rows, None)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_N_PROBES, len(lead), 1))
        values = np.hstack([self.scales**2 * lead, *(signs * self.scales)])
        (sums,) = data.once.sum(_transposed_times, self.rows, values)
        with_intercept, *probes = np.hsplit(sums, _N_PROBES + 1)
        return with_intercept, np.stack(probes)

    def times(self, data: Data, direction: Array) -> Array:
        (moved,) = data.once.sum(_times, self.rows, direction)
        return data.once.sum(_transposed_times, self.rows, self.scales**2 * moved)[0]

    def _factorised(self, data: Data) -> list[tuple[Array, Array, Array]]:
        totals, *sums = data.once.sum(_pooled, self.rows)
        return list(zip(sums, totals.T, self.scales.T, strict=True))


def _pooled(X: Array, members: Membership, rows: RowsAt) -> tuple[Array, ...]:
    slopes = rows.slopes(X, members)
    return members.cell_sums(slopes), *(members.pooled(X, each) for each in slopes.T)


def _times(X: Array, members: Membership, rows: RowsAt, direction: Array | None) -> tuple[Array]:
    """No direction stands for the intercept's."""
    moved = 1.0 if direction is None else logits_at(X, direction, rows.mean)
    return (members.cell_sums(rows.slopes(X, members) * moved),)


def _transposed_times(X: Array, members: Membership, rows: RowsAt, values: Array) -> tuple[Array]:
    """The values may be several (B, K) arrays side by side."""
    slopes, by_logits = members.by_multiplicity(rows.slopes(X, members)), members.row_sums(values)
    by_logits = by_logits.reshape(len(slopes), -1, slopes.shape[1])
    by_logits *= slopes[:, None]
    return (by_params(X, by_logits.reshape(len(slopes), -1), rows.mean),)
