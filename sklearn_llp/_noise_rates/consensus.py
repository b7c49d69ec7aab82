"""The consensus of annotators, without features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.annotators import fit_annotators
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._targets.entries import is_bag_targets, read_targets


@dataclass(frozen=True, eq=False, repr=False)
class Consensus(Stored, PrintsAsTables):
    """The result of :func:`infer_labels`. It prints a short summary.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        Each row's likeliest class.
    proba : ndarray of shape (n_rows, n_classes)
        The probability of each class.
    classes : ndarray of shape (n_classes,)
        The classes of `proba`'s columns.
    annotators : ndarray of shape (n_annotators,)
        Their names: a wide table's columns, or else sorted.
    reliability : ndarray of shape (n_annotators,)
        The chance that each one's answer is right, if the classes are equally common.
    index : ndarray of shape (n_rows,) or None
        The rows' ids, if the answers had any.
    """

    labels: np.ndarray
    proba: np.ndarray
    classes: np.ndarray
    annotators: np.ndarray
    reliability: np.ndarray
    index: np.ndarray | None

    def to_frame(self) -> Any:
        """Give a row for each row of the targets.

        Returns
        -------
        pandas.DataFrame
            It has the ``label``, its ``confidence``, and a column such as ``proba_spam`` for each
            class. Sort by ``confidence`` to find the rows that most need another answer.
        """
        import pandas as pd

        by_class = {f"proba_{c}": each for c, each in zip(self.classes, self.proba.T, strict=True)}
        columns = {"label": self.labels, "confidence": self.proba.max(axis=1)} | by_class
        return pd.DataFrame(columns, index=self.index)

    def _blocks(self) -> list[str | Table]:
        worst = np.argsort(self.reliability, kind="stable")[:10]
        body = [[str(self.annotators[each]), f"{self.reliability[each]:.2f}"] for each in worst]
        title = (
            f"The consensus of {len(self.annotators):,} annotators about {len(self.labels):,} "
            f"rows has a mean confidence of {self.proba.max(axis=1).mean():.2f}."
        )
        return [title, [["least reliable", "reliability"], *body]]


def consensus_labels(bags: Bags) -> Bags:
    """Label each row of some bags of answers with its likeliest class."""
    proba = fit_annotators(bags.observed, bags.bag_copies).posterior(bags.observed)
    weights = None if bags.weights is None else bags.row_copies
    return Bags.from_labels(bags.spread(proba.argmax(axis=1)), bags.n_classes, weights)


def infer_labels(y: Any) -> Consensus:
    """Infer each row's class from the annotators' answers alone.

    It is the model of :doc:`/noisy_labels`, without features. If the rows have any, the
    ``posterior_proba`` of :class:`NoisyLabelClassifier` is more often right.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The result of :func:`annotation_targets`.

    Returns
    -------
    Consensus
        It has ``labels``, ``proba``, ``reliability`` and ``to_frame()``.

    Examples
    --------
    >>> from sklearn_llp import annotation_targets, infer_labels
    >>> answers = [["a", "a", "b"], ["a", None, "a"], ["b", "b", "a"], [None, "b", "b"]]
    >>> infer_labels(annotation_targets(answers)).labels.tolist()
    ['a', 'a', 'b', 'b']
    """
    rows = read_targets(y) if is_bag_targets(y) else None
    if rows is None or not rows.report.observed.has_annotators:
        raise ValueError(
            "infer_labels takes annotation targets. Call infer_labels(annotation_targets(answers))."
        )
    report, classes = rows.report, rows.report.classes
    assert classes is not None
    if len(classes) < 2:
        raise ValueError(
            "The answers name only one class, but two are needed. Add a rule for another, or some "
            "trusted labels."
        )
    answers = report.observed.map(lambda values: values[rows.index])
    is_used = report.weights[rows.index] > 0
    if not is_used.any():
        raise ValueError("There is no answer about any of these rows.")
    model = fit_annotators(answers.map(lambda values: values[is_used]), np.ones(is_used.sum()))
    proba: Any = np.where(is_used[:, None], model.posterior(answers), model.prior)
    ids = None if answers.table.ids is None else answers.table.ids[answers.rows - 1]
    labels = classes[proba.argmax(axis=1)]
    return Consensus(labels, proba, classes, answers.annotators, model.reliability, ids)
