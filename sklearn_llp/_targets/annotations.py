"""Targets from the answers of rules, models and people."""

from typing import Any

import numpy as np

from sklearn_llp._objectives.answer_table import Answers, AnswerTable
from sklearn_llp._objectives.answers import AnswerLikelihood  # noqa: F401 (it registers itself)
from sklearn_llp._targets.answer_entries import as_answer_targets
from sklearn_llp._targets.report import Report
from sklearn_llp._validation.answers import read_answers

#: The most entries in all the annotators' confusion matrices.
_MOST_ENTRIES = 10_000_000


def annotation_targets(
    answers: Any,
    *,
    rows: Any = None,
    annotators: Any = None,
    index: Any = None,
    trusted: Any = None,
) -> np.ndarray:
    """Pack the answers of rules, models or people into a ``y``, with an entry for each row.

    Parameters
    ----------
    answers : array-like or DataFrame of shape (n_rows, n_annotators), (n_rows,) or (n_answers,)
        A column of labels for each annotator, with None or NaN where it gave none. Or the labels
        of a long table, beside `rows` and `annotators`.
    rows, annotators : array-like of shape (n_answers,), default=None
        For a long table, the row that each answer is about, and who gave it.
    index : array-like of shape (n_rows,), default=None
        The id of each row of X, such as ``X.index``. It is matched to `rows`, or to the index of a
        wide table, and answers about other rows are left out. By default `rows` are positions, and
        a wide table is in the order of X.
    trusted : array-like of shape (n_rows,), Series or dict, default=None
        Labels that are known to be right, with None or NaN for the other rows. A Series or a dict
        may hold only some rows, by their ids. They are never overruled, and they show how good and
        how alike the annotators are, so they are best a random sample.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Targets for :class:`NoisyLabelClassifier` and :func:`infer_labels`. Like labels, they can
        be sliced, resampled and given a ``sample_weight``. scikit-learn's splitters and metrics see
        each row as its plain vote. A row with no answer takes no part in a fit, unless there is a
        class that only trusted labels name.

    Examples
    --------
    >>> from sklearn_llp import NoisyLabelClassifier, annotation_targets
    >>> X = [[-2], [-1], [1], [2]] * 10
    >>> wide = [["a", "a", "b"], ["a", None, "a"], ["b", "b", "a"], [None, "b", "b"]] * 10
    >>> classifier = NoisyLabelClassifier().fit(X, annotation_targets(wide))
    >>> int(classifier.annotator_reliability_.argmin())
    2
    """
    given = read_answers(answers, rows, annotators, index, trusted)
    n_rows, n_annotators, n_classes = len(given.trusted), len(given.names), len(given.classes)
    if n_annotators * n_classes**2 > _MOST_ENTRIES:
        raise ValueError(
            f"{n_annotators:,} annotators and {n_classes:,} classes are too many: each annotator "
            f"has a confusion matrix, and all may hold {_MOST_ENTRIES:,} entries. Merge rare "
            "classes, or leave out the annotators who gave the fewest answers."
        )
    trusted = np.append(-1, given.trusted)
    table = AnswerTable(
        1 + given.rows, given.who, given.labels, trusted, given.names, n_classes, given.ids
    )
    is_used = (np.bincount(given.rows, minlength=n_rows) > 0) | (given.trusted >= 0)
    if len(np.unique(given.labels)) < n_classes:  # silence is then the only sign of a class
        is_used[:] = True
    ones, observed = np.ones(n_rows), Answers(1 + np.arange(n_rows), table)
    report = Report(np.empty(0, object), given.classes, observed, ones, 1.0 * is_used, ones)
    return as_answer_targets(report)
