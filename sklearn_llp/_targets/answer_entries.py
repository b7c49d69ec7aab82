"""The entries of annotation targets, which scikit-learn's tools see as each row's plain vote."""

import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_llp._targets.entries import Bag, is_bag_targets, make_entries, read_targets
from sklearn_llp._targets.report import Report
from sklearn_llp._validation.columns import as_column, locate
from sklearn_llp._validation.frames import ids_of


def _by_vote(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: "AnsweredRow", other: Any) -> bool:
        return compare(self._vote, other._vote if isinstance(other, AnsweredRow) else other)

    return method


class AnsweredRow(Bag):
    """A row's entry. It compares and hashes as its vote does."""

    __slots__ = ("_vote",)
    _vote: Any

    # scikit-learn stratifies and scores an array of objects only if they are instances of str, so
    # an entry is a proxy for one. A true subclass would be worse: `np.array(list(y))` and a pandas
    # column would keep only its text, and a fit would silently take the votes for labels.
    __class__ = property(lambda self: str)

    __eq__, __ne__ = _by_vote(operator.eq), _by_vote(operator.ne)
    __lt__, __le__ = _by_vote(operator.lt), _by_vote(operator.le)
    __gt__, __ge__ = _by_vote(operator.gt), _by_vote(operator.ge)

    def __hash__(self) -> int:
        return hash(self._vote)

    def __repr__(self) -> str:
        return f"<answers, mostly {self._vote!r}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self._report, self._number, self._vote

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state[:2])
        object.__setattr__(self, "_vote", state[2])


def as_answer_targets(report: Report) -> np.ndarray:
    """Pack a report of answers into a `y`. A tie, or no answer, goes to the commoner class."""
    table = report.observed.table
    ranks = np.argsort(-np.bincount(table.labels, minlength=table.n_classes), kind="stable")
    entries = np.ones(len(table.rows)), (table.rows, np.argsort(ranks)[table.labels])
    counts = sparse.csr_array(entries, (len(table.trusted), table.n_classes))
    votes = np.where(table.trusted >= 0, table.trusted, ranks[np.ravel(counts.argmax(axis=1))])[1:]
    assert report.classes is not None
    y = make_entries(AnsweredRow, len(votes), repeat(report), range(len(votes)))
    for entry, vote in zip(y, report.classes[votes].tolist(), strict=True):
        object.__setattr__(entry, "_vote", vote)
    return y


def holds_answers(y: Any) -> bool:
    """Tell whether `y` came from `annotation_targets`."""
    return is_bag_targets(y) and isinstance(as_column(y, "y")[0], AnsweredRow)


def with_unanswered_rows(y: Any) -> Any:
    """Let the rows with no answer count too, if `y` holds answers."""
    if not holds_answers(y):
        return y
    rows = read_targets(y)
    whole = replace(rows.report, weights=np.ones_like(rows.report.weights))
    return as_answer_targets(whole)[rows.index]


def check_answers_match(X: Any, n_rows: int, y: Any) -> None:
    """Refuse annotation targets that are for fewer rows than X has, or in another order."""
    if not holds_answers(y):
        return
    entries = as_column(y, "y")
    report: Any = entries[0]._report
    if n_rows > len(entries):
        raise ValueError(
            f"X has {n_rows} rows, but the answers are about {len(entries)}. If the last rows of a "
            "long table have no answer, pass annotation_targets(..., index=range(len(X)))."
        )
    ids, own = report.observed.table.ids, ids_of(X)
    if ids is None or own is None or any(getattr(x, "_report", 0) is not report for x in entries):
        return
    ids = ids[[entry._number for entry in entries]]
    is_same = len(own) != len(ids) or np.array_equal(own, ids)
    if not is_same and np.all(locate(own, report.observed.table.ids) >= 0):
        raise ValueError(
            "X and the answers have their index in different orders. To match them by id, pass "
            "annotation_targets(answers, index=X.index), or to pair them by position, "
            "answers.reset_index(drop=True)."
        )
