"""Which recorded labels are probably wrong."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_random_state, indexable

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.classifier import BagClassifier
from sklearn_llp._estimators.noisy_label import NoisyLabelClassifier
from sklearn_llp._fitting.cross_fit import cross_fit
from sklearn_llp._nested import final_step
from sklearn_llp._noise_rates.fit_matrix import RESEMBLANCE, NoiseFit, fit_noise
from sklearn_llp._noise_rates.scored import Scored
from sklearn_llp._objectives import link
from sklearn_llp._parameters import check_number
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.holdout import Fold
from sklearn_llp._validation.columns import comes_from
from sklearn_llp._validation.labels import read_labels, warn_if_ids
from sklearn_llp.models import Linear

#: The least odds of an error, so that rows can be ranked even where no noise was found.
_LEAST_ODDS = 1e-3
#: A forest gives probabilities of zero, which are not believed.
_LEAST_PROBA = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class LabelIssues(Stored, PrintsAsTables):
    """The result of :func:`find_label_issues`. It prints a short summary.

    Each attribute has an entry for each row. If X was a pandas DataFrame or Series, it is a Series
    with X's index.

    Attributes
    ----------
    label : ndarray or Series
        The recorded label.
    suggested_label : ndarray or Series
        The likeliest class other than the recorded one where `is_issue`, and else the recorded one.
    error_proba : ndarray or Series
        The chance that the recorded label is wrong.
    is_issue : ndarray or Series
        Whether that chance is over a half.
    """

    label: Any
    suggested_label: Any
    error_proba: Any
    is_issue: Any

    def to_frame(self) -> Any:
        """Give the four attributes as columns.

        Returns
        -------
        pandas.DataFrame
            The rows are in the order of X. Sort by ``error_proba`` to review the worst first.
        """
        import pandas as pd

        return pd.DataFrame(vars(self))

    def _blocks(self) -> list[str | Table]:
        flags = np.asarray(self.is_issue)
        blocks: list[str | Table] = [
            f"{flags.sum():,} of {len(flags):,} labels are probably wrong. In all, about "
            f"{np.mean(self.error_proba):.1%} may be."
        ]
        if flags.any():
            pairs = np.column_stack([self.label, self.suggested_label]).astype(str)[flags]
            pairs, counts = np.unique(pairs, axis=0, return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:5]
            body = [[*pairs[each], f"{counts[each]:,}"] for each in commonest]
            blocks.append([["labelled", "suggested", "rows"], *body])
        return blocks


def find_label_issues(
    estimator: Any, X: Any, labels: Any, *, cv: int = 5, random_state: Any = 0
) -> LabelIssues:
    """Find the rows whose labels are probably wrong.

    Each row is scored by clones of `estimator` that have not seen it. The noise is then fitted to
    those scores: either flips that depend only on the true class, or people's errors, which favour
    the classes that a row resembles. See :doc:`/noisy_labels`.

    Parameters
    ----------
    estimator : classifier or Pipeline
        Anything with ``predict_proba``. It need not be fitted, and is not changed. If it ends in a
        :class:`~sklearn_llp.NoisyLabelClassifier` whose rates are given, they are used.
    X : array-like, sparse matrix or DataFrame
        The rows, in any form that `estimator` takes.
    labels : array-like of shape (n_rows,)
        The labels as they were recorded.
    cv : int, default=5
        The number of folds.
    random_state : int, RandomState or None, default=0
        Deals the rows to the folds.

    Returns
    -------
    LabelIssues
        It has ``error_proba``, ``suggested_label``, ``is_issue`` and ``to_frame()``.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn_llp import NoisyLabelClassifier
    >>> from sklearn_llp.diagnostics import find_label_issues
    >>> X, labels = make_blobs(300, centers=[[-4, 0], [4, 0]], shuffle=False, random_state=0)
    >>> labels[[3, 7, 20]] = 1
    >>> find_label_issues(NoisyLabelClassifier(), X, labels).is_issue.nonzero()[0]
    array([ 3,  7, 20])
    """
    check_number("cv", cv, at_least=2, whole=True)
    if is_bag_targets(labels):
        raise ValueError(
            "find_label_issues needs one label for each row. For annotation_targets or bags, fit "
            "NoisyLabelClassifier or BagLikelihoodClassifier, and call posterior_proba(X, y)."
        )
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} has no predict_proba. Use a classifier that has, such as "
            "NoisyLabelClassifier(), or wrap it in CalibratedClassifierCV."
        )
    if comes_from(X, "pandas") and comes_from(labels, "pandas"):
        is_shuffled = not X.index.equals(labels.index) and X.index.isin(labels.index).all()
        if is_shuffled and len(X) == len(labels):
            raise ValueError(
                "X and labels have their index in different orders. Pass labels.loc[X.index]."
            )
    classes, codes = read_labels(labels)
    X, codes = indexable(X, codes)
    warn_if_ids(counts := np.bincount(codes))
    if np.count_nonzero(counts > 1) < 2:
        raise ValueError("find_label_issues needs two classes with at least two rows each.")

    proba, matrix = _out_of_fold(estimator, X, classes, codes, cv, random_state)
    scores = np.log(proba + _LEAST_PROBA)
    scores -= scores.mean(axis=1, keepdims=True)
    if matrix is None:
        scored = Scored.of(link.logits_of(scores), Bags.from_labels(codes, len(classes)))
        fits = (fit_noise(scored, resemblance)[0] for resemblance in (0.0, RESEMBLANCE))
        noise = min(fits, key=lambda fit: fit.cost)
    else:
        noise = NoiseFit(matrix / matrix.max(axis=1, keepdims=True), 1.0, np.zeros(len(classes)))
    noise = replace(noise, odds=np.maximum(noise.odds, _LEAST_ODDS / len(classes)))
    others = noise.posterior(scores.T, codes)
    others[np.arange(len(codes)), codes] = 0
    chances = others.sum(axis=1).clip(max=1)
    is_issue = chances > 0.5
    suggested = np.where(is_issue, others.argmax(axis=1), codes)
    columns = [classes[codes], classes[suggested], chances, is_issue]
    if comes_from(X, "pandas"):
        import pandas as pd

        columns = [pd.Series(each, X.index) for each in columns]
    return LabelIssues(*columns)


def _out_of_fold(
    estimator: Any, X: Any, classes: Array, codes: Array, n_folds: int, random_state: Any
) -> tuple[Array, Array | None]:
    """Give each row's probabilities from a fit to the other folds, and any given noise matrix."""
    estimator = clone(estimator)
    step = final_step(estimator)[0]
    has_rates = isinstance(step, NoisyLabelClassifier) and not step._estimates_rates()
    if isinstance(step, NoisyLabelClassifier) and not has_rates:
        step.set_params(noise_rates=0)  # they are fitted once, to all the folds' scores
    if isinstance(step, BagClassifier) and step.model is None:
        step.set_params(model=Linear(tol=1e-2))  # a rough fit ranks as well
    order = np.lexsort((check_random_state(random_state).permutation(len(codes)), codes))
    folds = np.argsort(order) % n_folds
    # A class of one row stays in training, since nothing else could speak for its label.
    is_alone = np.bincount(codes)[codes] == 1
    splits = [Fold(1.0 * ((folds != k) | is_alone), 1.0 * (folds == k)) for k in np.unique(folds)]

    def train(part: InMemoryData) -> Any:
        return clone(estimator).fit(_safe_indexing(X, part.X), classes[codes[part.X]])

    def columns(fitted: Any) -> list[int]:
        return [fitted.classes_.tolist().index(each) for each in classes.tolist()]

    def predict(fitted: Any, rows: Array) -> Array:
        return fitted.predict_proba(_safe_indexing(X, rows))[:, columns(fitted)]

    # The folds hold the rows' positions, since X may be of any type that the estimator takes.
    positions = InMemoryData(np.arange(len(codes)), Bags.from_labels(codes, len(classes)))
    out_of_fold = cross_fit(train, positions, splits, predict=predict)
    proba, fitted = out_of_fold.by_row(len(codes)), out_of_fold.last_fit
    if not has_rates:
        return proba, None
    return proba, final_step(fitted)[0].noise_matrix_[np.ix_(columns(fitted), columns(fitted))]
