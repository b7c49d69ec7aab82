"""Annotators' answers as a long table, and as what was observed of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Observation
from sklearn_llp._storage import Stored


@dataclass(frozen=True, eq=False)
class AnswerTable(Stored):
    """A line for each answer of A annotators about n rows. Row zero is a blank filler."""

    #: Each answer's row, annotator and class.
    rows: Array
    who: Array
    labels: Array
    #: Each row's trusted class or -1, (n,).
    trusted: Array
    annotators: Array
    n_classes: int
    #: What the user's table called the rows after the blank one, if their order is to be checked.
    ids: Array | None = None

    @cached_property
    def marks(self) -> sparse.csr_array:
        """Ones, (n, A·C), in the column a·C + c where annotator a answered c."""
        entries = np.ones(len(self.rows)), (self.rows, self.who * self.n_classes + self.labels)
        return sparse.csr_array(entries, (len(self.trusted), len(self.annotators) * self.n_classes))

    def votes(self, rows: Array) -> Array:
        """Count some rows' answers for each class. A trusted label is its row's only vote."""
        entries = np.ones(len(self.rows)), (self.rows, self.labels)
        votes = sparse.csr_array(entries, (len(self.trusted), self.n_classes))[rows].toarray()
        return with_trusted(votes, self.trusted[rows])

    def places_among(self, annotators: Array) -> Array:
        """Give each annotator's position among some others, or -1."""
        places = {name: place for place, name in enumerate(annotators)}
        return np.array([places.get(name, -1) for name in self.annotators])


@dataclass(frozen=True, eq=False)
class Answers(Observation):
    """The answers about B rows, which are bags of one. All slices share one table."""

    #: Each bag's row in the table.
    rows: Array
    table: AnswerTable
    #: Each bag's row of a likelihood's own table, while the bags are on their way to a device.
    evidence: Array | None = None

    @property
    def n_classes(self) -> int:
        return self.table.n_classes

    @property
    def has_annotators(self) -> bool:
        return True

    @property
    def annotators(self) -> Array:
        return self.table.annotators

    @property
    def trusted(self) -> Array:
        return self.table.trusted[self.rows]

    @cached_property
    def marks(self) -> sparse.csr_array:
        return self.table.marks[self.rows]

    def arrays(self) -> dict[str, Array]:
        return {"rows": self.rows} | ({} if self.evidence is None else {"evidence": self.evidence})

    def estimated_counts(self, sizes: Array) -> Array:
        votes = self.table.votes(self.rows) + 1e-9
        return votes * (sizes / votes.sum(axis=1))[:, None]

    def agreement(self, bags: Array, predicted: Array, copies: Array) -> float:
        """Give the mean share of a row's answers that are its predicted class."""
        votes = self.table.votes(self.rows[bags])
        totals = votes.sum(axis=1)
        shares = votes[np.arange(len(votes)), predicted] / np.maximum(totals, 1)
        return float(np.average(shares, weights=copies * (totals > 0)))

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        labels, trusted = positions[self.table.labels], np.append(positions, -1)[self.table.trusted]
        table = replace(self.table, labels=labels, trusted=trusted, n_classes=n_classes)
        return replace(self, table=table)

    def aligned(self, parts: Sequence[Self]) -> Sequence[Self]:
        tables = list(dict.fromkeys(part.table for part in parts))
        if len(tables) == 1:
            return parts
        names = dict.fromkeys(name for table in tables for name in table.annotators)
        annotators = np.fromiter(names, object)
        starts = dict(zip(tables, np.cumsum([0, *(len(t.trusted) for t in tables)]), strict=False))
        joined = AnswerTable(
            np.concatenate([table.rows + starts[table] for table in tables]),
            np.concatenate([table.places_among(annotators)[table.who] for table in tables]),
            np.concatenate([table.labels for table in tables]),
            np.concatenate([table.trusted for table in tables]),
            annotators,
            self.n_classes,
        )
        return [replace(part, rows=part.rows + starts[part.table], table=joined) for part in parts]

    def __setstate__(self, state: Any) -> None:
        if "codes" in state:
            # Release 0.1 padded each row with zeros, and coded an answer as 1 + a·C + c.
            state = dict(state)
            codes, annotators, width = (state.pop(key) for key in ("codes", "annotators", "width"))
            rows, columns = np.nonzero(codes)
            who, labels = np.divmod(codes[rows, columns] - 1, width)
            trusted = np.full(1 + len(codes), -1)
            state["table"] = AnswerTable(1 + rows, who, labels, trusted, annotators, width)
            state["rows"] = 1 + np.arange(len(codes))
        super().__setstate__(state)


def with_trusted(proba: Array, trusted: Array) -> Array:
    """Put all of a trusted row's probability on its label."""
    labels = trusted[:, None]
    return np.where(labels >= 0, labels == np.arange(proba.shape[1]), proba)
