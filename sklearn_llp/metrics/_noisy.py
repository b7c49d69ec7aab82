"""Scores for choosing among models when the held-out labels are noisy too."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sklearn_llp._arrays import Array
from sklearn_llp._nested import final_step
from sklearn_llp._objectives.losses import LogLoss
from sklearn_llp._objectives.noisy import unbiased
from sklearn_llp._parameters import check_flag
from sklearn_llp._statistics.randomness_test import Finding, counts_between_bags
from sklearn_llp._statistics.recalibration import likely_labels
from sklearn_llp._storage import Stored
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._validation.columns import locate
from sklearn_llp._validation.noise_matrix import check_rates, noise_matrix
from sklearn_llp.metrics._likelihood import bag_likelihood_scorer, bag_log_loss
from sklearn_llp.metrics._positive_class import in_stated_order, stated_order
from sklearn_llp.metrics._predictions import as_logits
from sklearn_llp.metrics._scorer import AsksForWeights

_Scorer = TypeVar("_Scorer")


def _asks_for_weights(scorer: _Scorer) -> _Scorer:
    """Have a search pass on its `sample_weight`, with metadata routing on or off."""
    for name in ("get_metadata_routing", "_accept_sample_weight"):
        setattr(scorer, name, getattr(bag_likelihood_scorer, name))
    return scorer


@_asks_for_weights
def noisy_likelihood_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Give the mean log-likelihood of noisy labels or counts. Pass it as ``scoring``.

    The estimator's probabilities of the true classes go through its own ``noise_matrix_``, so
    candidates with different rates all predict the same thing, and compare fairly. A classifier
    with no noise matrix is taken to predict the labels as recorded.

    Parameters
    ----------
    estimator : fitted classifier
        It may be the end of a Pipeline, or the best estimator of a search.
    X : array-like of shape (n_rows, n_features)
        Held-out rows.
    y : array-like of shape (n_rows,)
        Their noisy labels, or the result of :func:`~sklearn_llp.bag_targets`.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights of labels.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_llp import NoisyLabelClassifier
    >>> from sklearn_llp.datasets import flip_labels
    >>> from sklearn_llp.metrics import noisy_likelihood_scorer
    >>> from sklearn_llp.model_selection import noise_rate_grid
    >>> X, labels = make_blobs(2000, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> recorded = flip_labels(labels, {1: 0.3}, random_state=0)
    >>> grid = {"noise_rates": noise_rate_grid([0, 1], [0, 0.3])}
    >>> search = GridSearchCV(NoisyLabelClassifier(), grid, scoring=noisy_likelihood_scorer)
    >>> search.fit(X, recorded).best_params_
    {'noise_rates': {0: 0.0, 1: 0.3}}
    """
    proba = estimator.predict_proba(X)
    if not hasattr(final_step(estimator)[0], "annotators_"):  # answers carry their own noise
        proba = proba @ _matrix_of(estimator)
    proba, classes = in_stated_order(estimator, y, proba)
    return -bag_log_loss(y, proba, classes=classes, sample_weight=sample_weight)


def noisy_accuracy_scorer(
    noise_rates: Any, *, assume_random_bags: bool = False
) -> "_NoisyAccuracy":
    """Make a scorer that estimates accuracy on the true classes, without bias, from noisy labels.

    The same rates judge every candidate, so it suits a search over ``alpha``, or over any other
    classifiers. An estimate can fall outside [0, 1]. On bags that do not look random, it is
    the expected accuracy given their counts, which needs ``predict_proba``.

    Parameters
    ----------
    noise_rates : float, dict or array-like of shape (n_classes, n_classes)
        As in :class:`~sklearn_llp.NoisyLabelClassifier`. If they are unknown, fit that first and
        pass its ``noise_matrix_``.
    assume_random_bags : bool, default=False
        As in :func:`estimate_metrics`.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, to pass as ``scoring``.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_llp.metrics import noisy_accuracy_scorer
    >>> X, recorded = [[0]] * 10, [1] * 8 + [0] * 2
    >>> always_one = DummyClassifier().fit(X, recorded)
    >>> round(noisy_accuracy_scorer({1: 0.2})(always_one, X, recorded), 3)
    1.0
    """
    if noise_rates is None or isinstance(noise_rates, str):
        raise ValueError(
            f"noisy_accuracy_scorer needs one fixed set of rates, not {noise_rates!r}. If they "
            "are unknown, pass NoisyLabelClassifier().fit(X, y).noise_matrix_."
        )
    # A search would turn this error into NaN scores, and then pick its first candidate.
    check_rates(noise_rates)
    check_flag("assume_random_bags", assume_random_bags)
    return _NoisyAccuracy(noise_rates, assume_random_bags)


@dataclass(frozen=True, eq=False)
class _NoisyAccuracy(AsksForWeights, Stored):
    noise_rates: Any
    assume_random_bags: bool = False

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        classes = np.asarray(estimator.classes_)
        codes = locate(np.asarray(estimator.predict(X)), classes)
        known: Any = {"classes": classes, "stated": classes[stated_order(estimator, y)]}
        bags, classes, kept = read_supervision(
            y, sample_weight=sample_weight, n_rows=len(codes), purpose="score", **known
        )
        matrix, rows = (
            noise_matrix(self.noise_rates, classes),
            slice(None) if kept is None else kept,
        )
        is_tested = bags.sizes.max() >= 2 and not self.assume_random_bags
        finding = counts_between_bags(bags) if is_tested else Finding()
        if finding.is_probable and hasattr(estimator, "predict_proba"):
            logits = as_logits(np.asarray(estimator.predict_proba(X))[rows])
            soft_labels = likely_labels(logits, bags, matrix).soft_labels
        else:
            finding.refuse("Without predict_proba, noisy_accuracy_scorer")
            corrected = replace(unbiased(LogLoss(), matrix), may_shift=False)
            soft_labels = bags.spread(corrected.prepare(bags).soft_labels(bags))
        hits = soft_labels[np.arange(bags.n_rows), codes[rows]]
        return float(bags.by_row_weight(hits).sum() / bags.total_size)


def _matrix_of(estimator: Any) -> Array:
    estimator = final_step(estimator)[0]
    if hasattr(estimator, "noise_matrix_"):
        return estimator.noise_matrix_
    if any(name.endswith("__noise_rates") for name in estimator.get_params()):
        raise ValueError(
            f"{type(estimator).__name__} hides the noise matrix of the classifier inside it. "
            "Score it with noisy_accuracy_scorer(noise_rates)."
        )
    return np.eye(len(estimator.classes_))
