"""Which recorded labels are probably wrong."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, check_random_state, indexable

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import row_hashes
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.classifier import BagClassifier
from sklearn_llp._estimators.noisy_label import NoisyLabelClassifier
from sklearn_llp._fitting.cross_fit import cross_fit
from sklearn_llp._nested import final_step
from sklearn_llp._noise_rates.flips import MIN_GAIN, SHORT_PLATEAU, Flips, FlipsProblem
from sklearn_llp._noise_rates.plateaus import flips_at_plateaus
from sklearn_llp._noise_rates.scores import FEWEST_DISTINCT, grouped_folds, ridge_scores
from sklearn_llp._parameters import check_number
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.holdout import Fold
from sklearn_llp._validation.columns import locate
from sklearn_llp._validation.frames import as_objects, index_of, indexable_rows
from sklearn_llp._validation.labels import read_labels, warn_if_ids
from sklearn_llp.metrics._predictions import read_predictions
from sklearn_llp.models import Linear, Smooth

#: The least odds of an error, so that rows can be ranked even where no noise was found.
_LEAST_ODDS = 1e-3
#: A forest gives probabilities of zero, which are not believed.
_LEAST_PROBA = 1e-6
#: That of simulated labellers who see each row through noise. See `Flips`.
_RESEMBLANCE = 0.2
#: The default model's fixed optimism. Left to itself, it weakens its penalty until its logits need
#: no scaling. But these are rescaled, and with more words than rows, rank best at ten times that.
_RANKING_INFLATION = 1.6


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

    Each row is scored by clones of `estimator` that have seen neither it nor its copies. The noise
    is then fitted to those scores: either flips that depend only on the true class, or people's
    errors, which favour the classes that a row resembles. See :doc:`/noisy_labels`.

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
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} has no predict_proba. Use a classifier that has, such as "
            "NoisyLabelClassifier(), or wrap it in CalibratedClassifierCV."
        )
    classes, codes = _read_labels(labels, X, "X")
    X, codes = indexable(indexable_rows(X), codes)
    groups = _groups_of_copies(X, random_state)
    # A class of one row would disturb every fit, and nothing else could speak for its label.
    is_common = np.bincount(codes)[codes] > 1
    folds = grouped_folds(groups, codes, np.ones(len(codes)), cv)
    folds = [fold._replace(training=fold.training * is_common) for fold in folds]
    out_of_fold = partial(_out_of_fold, X=X, classes=classes, codes=codes, folds=folds)

    proba, matrix = out_of_fold(estimator)
    scores = [_as_scores(proba)]
    if matrix is not None:
        odds = matrix / matrix.max(axis=1, keepdims=True)
        return _issues(Flips(odds, softmax(scores[0].T, axis=0)), classes, codes, index_of(X))
    _refuse_hard_predictions(
        proba,
        codes,
        "Use a classifier whose probabilities are graded, such as a forest in place of a tree, or "
        "NoisyLabelClassifier().",
    )
    is_default = isinstance(estimator, BagClassifier) and estimator.model is None
    if is_default:
        rows = Smooth()._check_X(BaseEstimator(), X, reset=True)
        scores += ridge_scores(rows, groups, np.eye(len(classes))[codes], seed=0)
    noise = _likeliest_noise(scores, codes)
    if len(scores) > 1 and noise.resemblance:
        # Errors on doubtful rows are also what too simple a model leaves, so try a better one.
        scores.append(_as_scores(out_of_fold(clone(estimator).set_params(model=Smooth()))[0]))
        noise = _likeliest_noise(scores, codes)
    return _issues(noise, classes, codes, index_of(X))


def label_issues_from_predictions(labels: Any, proba: Any, *, classes: Any = None) -> LabelIssues:
    """Find the rows whose labels are probably wrong, from any model's out-of-fold probabilities.

    It is :func:`find_label_issues` for a model that you train yourself, such as a fine-tuned one.

    Parameters
    ----------
    labels : array-like of shape (n_rows,)
        The labels as they were recorded.
    proba : array-like of shape (n_rows, n_classes) or (n_rows,)
        Each row's probabilities, by a model that was trained on neither it nor a copy of it. They
        need not be calibrated, but must not all be 0 or 1. The classes are in sorted order, and 1-D
        is for the second of two. Columns that are named after classes are matched by name.
    classes : array-like of shape (n_classes,), default=None
        The classes of `proba`'s columns, if they are in another order, or `labels` lacks one.

    Returns
    -------
    LabelIssues
        It has ``error_proba``, ``suggested_label``, ``is_issue`` and ``to_frame()``.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_predict
    >>> from sklearn_llp.diagnostics import label_issues_from_predictions
    >>> X, labels = make_blobs(300, centers=[[-4, 0], [4, 0]], shuffle=False, random_state=0)
    >>> labels[[3, 7, 20]] = 1
    >>> proba = cross_val_predict(LogisticRegression(), X, labels, method="predict_proba")
    >>> label_issues_from_predictions(labels, proba).is_issue.nonzero()[0]
    array([ 3,  7, 20])
    """
    _read_labels(labels, proba, "proba")
    (bags, classes, _), table = read_predictions(labels, proba, classes=classes)
    codes = bags.soft_labels.argmax(axis=1)
    if not np.ptp(table, axis=0).any():
        raise ValueError(
            "proba is the same for every row, so it says nothing about any label. Pass each row's "
            "own out-of-fold probabilities, from a model that has learnt from the features."
        )
    _refuse_hard_predictions(
        table,
        codes,
        "Pass the model's probabilities, from predict_proba or a softmax, and do not round them.",
    )
    index = index_of(proba) if index_of(labels) is None else index_of(labels)
    return _issues(_likeliest_noise([_as_scores(table)], codes), classes, codes, index)


def _read_labels(labels: Any, rows: Any, name: str) -> tuple[Array, Array]:
    """Give the classes and each label's number, and check that the labels are those of `rows`."""
    if is_bag_targets(labels):
        raise ValueError(
            "Label issues need one label for each row. For annotation_targets or bags, fit "
            "NoisyLabelClassifier or BagLikelihoodClassifier, and call posterior_proba(X, y)."
        )
    own, theirs = index_of(labels), index_of(rows)
    are_indexed = own is not None and theirs is not None and len(own) == len(theirs)
    if are_indexed and not theirs.equals(own) and theirs.isin(own).all():
        raise ValueError(
            f"{name} and labels have their index in different orders. Pass "
            f"labels.loc[{name}.index]."
        )
    classes, codes = read_labels(labels)
    warn_if_ids(counts := np.bincount(codes))
    if np.count_nonzero(counts > 1) < 2:
        raise ValueError("Label issues need two classes with at least two rows each.")
    return classes, codes


def _refuse_hard_predictions(proba: Array, codes: Array, remedy: str) -> None:
    n_disputed = np.count_nonzero(proba.argmax(axis=1) != codes)
    if n_disputed and np.all(proba.max(axis=1) > 1 - _LEAST_PROBA):
        raise ValueError(
            "The probabilities are all 0 or 1, so nothing tells whether the label or the model is "
            f"wrong where they differ, as in {n_disputed:,} of {len(codes):,} rows. {remedy}"
        )


def _groups_of_copies(X: Any, random_state: Any) -> Array:
    """Number the groups of equal rows in a random order. A copy would vouch for a row's label."""
    hashes = row_hashes(as_objects(X) if isinstance(X, list | tuple) else X, seed=0)
    _, first, groups = np.unique(hashes, return_index=True, return_inverse=True)
    ranks = check_random_state(random_state).permutation(len(hashes))
    return ranks if len(first) < FEWEST_DISTINCT else np.argsort(np.argsort(ranks[first]))[groups]


def _as_scores(proba: Array) -> Array:
    return np.log(proba + _LEAST_PROBA)


def _likeliest_noise(scores: list[Array], codes: Array) -> Flips:
    """Give people's errors, or flips if they fit clearly better, or none if neither is shown."""
    width = scores[0].shape[1]
    is_common = np.bincount(codes, minlength=width) > 1
    # The rows of the other classes are scored, but have no weight.
    numbers = np.maximum(np.cumsum(is_common) - 1, 0)[codes]
    bags = Bags.from_labels(numbers, int(is_common.sum()), 1.0 * is_common[codes])
    problem = FlipsProblem([each[:, is_common] for each in scores], bags)
    clean, flips, errors = problem.without_noise(), *map(problem.with_noise, (0.0, _RESEMBLANCE))
    # A flag costs only a review, so flips need no long plateau. Many overlapping classes have none.
    is_anchored = (
        flips.has_plateau(problem.copies, SHORT_PLATEAU),
        errors.has_plateau(problem.copies),
    )
    anchored = compress((flips, errors), is_anchored)
    # A fit that needs only the first scores is compared with no noise on those alone.
    alone = FlipsProblem([scores[0][:, is_common]], bags).without_noise()
    shown = [x for x in anchored if x.loss < (clean if x.is_stacked else alone).loss - MIN_GAIN]
    best = min(shown, key=lambda fit: fit.loss - MIN_GAIN * bool(fit.resemblance), default=clean)
    if not shown:
        best = flips_at_plateaus(alone, problem.copies) or clean
    odds, proba = np.eye(width), np.full((width, len(codes)), _LEAST_PROBA**2)
    odds[np.ix_(is_common, is_common)], proba[is_common] = best.odds, best.proba
    return replace(best, odds=odds, proba=proba)


def _issues(noise: Flips, classes: Array, codes: Array, index: Any) -> LabelIssues:
    noise = replace(noise, odds=np.maximum(noise.odds, _LEAST_ODDS / len(classes)))
    others = noise.posterior(codes)
    others[np.arange(len(codes)), codes] = 0
    chances = others.sum(axis=1).clip(max=1)
    is_issue = chances > 0.5
    suggested = np.where(is_issue, others.argmax(axis=1), codes)
    columns = [classes[codes], classes[suggested], chances, is_issue]
    if index is not None:
        import pandas as pd

        columns = [pd.Series(each, index) for each in columns]
    return LabelIssues(*columns)


def _out_of_fold(
    estimator: Any, X: Any, classes: Array, codes: Array, folds: list[Fold]
) -> tuple[Array, Array | None]:
    """Give each row's probabilities from a fit to the other folds, and any given noise matrix."""
    estimator = clone(estimator)
    step = final_step(estimator)[0]
    has_rates = isinstance(step, NoisyLabelClassifier) and not step._estimates_rates()
    if isinstance(step, NoisyLabelClassifier) and not has_rates:
        step.set_params(noise_rates=0)  # they are fitted once, to all the folds' scores
    is_default = isinstance(step, BagClassifier) and step.model is None
    if has_rates:  # they are for all the classes, however rare
        is_alone = np.bincount(codes)[codes] == 1
        folds = [fold._replace(training=fold.training + is_alone) for fold in folds]

    def train(part: InMemoryData) -> Any:
        own = clone(estimator)
        if is_default:
            final_step(own)[0].model = model = Linear(tol=1e-2)  # a rough fit ranks as well
            model._inflation = _RANKING_INFLATION
        return own.fit(_safe_indexing(X, part.X), classes[codes[part.X]])

    def predict(fitted: Any, rows: Array) -> Array:
        proba = np.zeros((len(rows), len(classes)))
        proba[:, locate(fitted.classes_, classes)] = fitted.predict_proba(_safe_indexing(X, rows))
        return proba

    # The folds hold the rows' positions, since X may be of any type that the estimator takes.
    positions = InMemoryData(np.arange(len(codes)), Bags.from_labels(codes, len(classes)))
    out_of_fold = cross_fit(train, positions, folds, predict=predict)
    matrix = final_step(out_of_fold.last_fit)[0].noise_matrix_ if has_rates else None
    return out_of_fold.by_row(len(codes)), matrix
