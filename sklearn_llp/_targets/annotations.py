"""Targets from the answers of several annotators."""

from typing import Any

import numpy as np

from sklearn_llp._objectives.answers import Answers
from sklearn_llp._targets.entries import as_targets
from sklearn_llp._targets.report import Report, ReportRows
from sklearn_llp._validation.columns import as_column, factorize, locate, show
from sklearn_llp._validation.frames import as_objects, columns_of
from sklearn_llp._validation.labels import read_labels

_LONG_FORM = (
    'For a line for each answer, call annotation_targets(table["label"], rows=table["id"], '
    'annotators=table["annotator"], index=X.index).'
)


def annotation_targets(
    answers: Any, *, rows: Any = None, annotators: Any = None, index: Any = None
) -> np.ndarray:
    """Pack the answers of several annotators into a ``y``, with an entry for each row.

    Parameters
    ----------
    answers : array-like or DataFrame of shape (n_rows, n_annotators), or of shape (n_answers,)
        A wide table of labels, in the order of X, with None or NaN where an annotator gave none.
        Or the labels of a long table, beside `rows` and `annotators`.
    rows, annotators : array-like of shape (n_answers,), default=None
        For a long table, the row that each answer is about, and who gave it.
    index : array-like of shape (n_rows,), default=None
        For a long table, what `rows` calls each row of X, such as ``X.index``. By default `rows`
        are positions. Answers about other rows are left out.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Targets for :class:`NoisyLabelClassifier`. They can be sliced in any way. A row with no
        answer takes no part in a fit.

    Examples
    --------
    >>> from sklearn_llp import NoisyLabelClassifier, annotation_targets
    >>> X = [[-2], [-1], [1], [2]] * 10
    >>> wide = [["a", "a", "b"], ["a", None, "a"], ["b", "b", "a"], [None, "b", "b"]] * 10
    >>> classifier = NoisyLabelClassifier().fit(X, annotation_targets(wide))
    >>> int(classifier.annotator_reliability_.argmin())
    2
    """
    if rows is None and annotators is None and index is None:
        n_rows, names, rows, who, labels = _from_wide(answers)
    else:
        n_rows, names, rows, who, labels = _from_long(answers, rows, annotators, index)
    is_given = (factorize(labels, "answers").codes >= 0) & (rows >= 0)
    if not is_given.any():
        raise ValueError("There is no answer about any row. Check that rows matches index.")
    classes, codes = read_labels(labels[is_given])
    _refuse_gap_markers(classes.tolist())
    order = np.lexsort((who[is_given], rows[is_given]))
    rows, who = rows[is_given][order], who[is_given][order]
    codes = 1 + who * len(classes) + codes[order]
    if (repeats := np.flatnonzero((np.diff(rows) == 0) & (np.diff(who) == 0))).size:
        raise ValueError(
            f"Annotator {show(names[who[repeats[0]]])} answers more than once about a row, which "
            "would pass for agreement. Keep one answer of each, as drop_duplicates does."
        )
    counts = np.bincount(rows, minlength=n_rows)
    table = np.zeros((n_rows, counts.max()), np.int64)
    table[rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]] = codes
    ones, observed = np.ones(n_rows), Answers(table, as_objects(names), len(classes))
    report = Report(np.empty(0, object), classes, observed, ones, 1.0 * (counts > 0), ones)
    return as_targets(ReportRows(report, np.arange(n_rows), None))


def _refuse_gap_markers(classes: list[Any]) -> None:
    markers = [each for each in classes if str(each).strip() in ("", "nan", "None")]
    # Classes of -1 and 1 are common too.
    markers += [-1] * (-1 in classes and len(classes) > 2)
    if markers:
        raise ValueError(
            f"The answers hold {show(markers[0])}, which usually marks a gap. If it does, put None "
            "or NaN in its place. If it is a class, give it another name."
        )


def _from_wide(answers: Any) -> tuple[Any, ...]:
    named = columns_of(answers)
    if not named:
        table = np.array(answers, dtype=object)
        if np.ma.is_masked(answers):
            table[answers.mask] = None
        if table.ndim != 2 or not table.size:
            raise ValueError(
                f"answers must have a row for each row of X, and a column for each annotator; got "
                f"the shape {table.shape}. {_LONG_FORM}"
            )
        named = list(enumerate(table.T))
    names = as_objects([name for name, _ in named])
    columns = [as_objects(as_column(column, "answers")) for _, column in named]
    kinds = np.array([len(factorize(column, "answers").values) for column in columns])
    if len(kinds) > 1 and kinds.max() > 2 * np.sort(kinds)[-2] + 10:
        raise ValueError(
            f"Column {show(names[kinds.argmax()])} has {kinds.max()} different values, far more "
            f"than any other, so it seems to hold ids and not answers. Drop it. {_LONG_FORM}"
        )
    who, rows = np.divmod(np.arange(len(columns) * len(columns[0])), len(columns[0]))
    return len(columns[0]), names, rows, who, np.concatenate(columns)


def _from_long(answers: Any, rows: Any, annotators: Any, index: Any) -> tuple[Any, ...]:
    if rows is None or annotators is None:
        raise ValueError(f"A long table needs both rows and annotators. {_LONG_FORM}")
    labels, rows = as_objects(as_column(answers, "answers")), as_column(rows, "rows")
    names, who, _ = factorize(annotators, "annotators")
    for name, column in ("rows", rows), ("annotators", who):
        if len(column) != len(labels):
            raise ValueError(f"{name} has {len(column)} entries, but answers has {len(labels)}.")
    if (who < 0).any() or (factorize(rows, "rows").codes < 0).any():
        raise ValueError("An answer lacks its row or its annotator. Drop it, or fill that in.")
    if index is None:
        rows = np.array(rows.tolist())
        if rows.dtype.kind not in "iu" or rows.min() < 0:
            raise ValueError("rows are not positions in X. Pass the id of each row of X as index.")
        return int(rows.max()) + 1, names, rows.astype(np.intp), who, labels
    index = as_column(index, "index")
    if len(factorize(index, "index").values) < len(index):
        raise ValueError("index must name each row of X once, but it has repeats or gaps.")
    return len(index), names, locate(rows, index), who, labels
