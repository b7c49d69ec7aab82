"""The estimator for noisy labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags

from sklearn_llp import _dask
from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagClassifier
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._noise_rates.held_out import held_out_logits
from sklearn_llp._noise_rates.search import estimate_noise
from sklearn_llp._objectives import noisy
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._parameters import check_choice, check_number
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.calibration import best_scale
from sklearn_llp._training.data import Rows
from sklearn_llp._validation.columns import comes_from, show
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import NoiseRatesWarning
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._classifier import WrappedClassifier
from sklearn_llp.models._linear.model import Linear
from sklearn_llp.models._online import OnlineLinear


@with_shared_docs
class NoisyLabelClassifier(BagClassifier):
    """Learn the true classes from labels, or counts of labels, that are sometimes wrong.

    The chance of a wrong label may depend on the true class, but not otherwise on the row. All
    predictions are of the *true* class. `score` compares them with the labels as recorded, so
    choose among models with :data:`~sklearn_llp.metrics.noisy_likelihood_scorer` instead.

    Parameters
    ----------
    {model}
        With the weighted method and plain labels, it may also be any scikit-learn classifier
        that takes ``sample_weight`` and has no ``class_weight`` set. Its fitted clone is
        ``estimator_``.
    noise_rates : "auto", float, dict or array-like of shape (n_classes, n_classes), default="auto"
        One rate for all classes, a dict ``{true class: chance that it was flipped}``, or a matrix
        with true classes in rows. With more than two classes, a rate spreads evenly over the
        others. "auto" estimates the matrix, keeps only the noise for which there is evidence,
        and gives a ``NoiseRatesWarning`` if the data cannot tell. It assumes that each class's
        own label is its commonest. ``partial_fit`` estimates it once, from the first batch.
    method : {"auto", "unbiased", "weighted", "forward"}, default="auto"
        "forward" maximises the likelihood of the noisy labels (Patrini et al. 2017). "unbiased"
        and "weighted" are those of Natarajan et al. (2013); they need any bags to be random, and
        "weighted" needs two classes. "auto" is "weighted" if `alpha` or a scikit-learn
        classifier is given, "forward" for log loss, and "unbiased" otherwise.
    alpha : float, default=None
        In place of `noise_rates`, the weighted method's weight on negative labels; positive ones
        get ``1 - alpha``. Both are doubled, so that 0.5 is ordinary training. None takes the
        best value for the rates, ``(1 - positive rate + negative rate) / 2``.
    loss : {"log", "squared_margin", "hinge", "huber"}, default="log"
        The row loss. "forward" has only "log", and a scikit-learn classifier has its own.
    {common}

    Attributes
    ----------
    {attributes}
    noise_matrix_ : ndarray of shape (n_classes, n_classes)
        The chance that a row of each true class (row) gets each label (column). With `alpha`
        given, it is the least noise for which that weight is the best.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn_llp import NoisyLabelClassifier
    >>> from sklearn_llp.datasets import flip_labels
    >>> X, labels = make_blobs(4000, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> recorded = flip_labels(labels, {1: 0.3, 0: 0.1}, random_state=0)
    >>> classifier = NoisyLabelClassifier().fit(X, recorded)
    >>> classifier.noise_matrix_.round(1)
    array([[0.9, 0.1],
           [0.3, 0.7]])
    >>> classifier.score(X, labels) > 0.97
    True
    """

    noise_matrix_: Array

    def __init__(
        self,
        model: Any = None,
        *,
        noise_rates: Any = "auto",
        method: str = "auto",
        alpha: float | None = None,
        loss: str = "log",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.noise_rates = noise_rates
        self.method = method
        self.alpha = alpha
        self.loss = loss
        self.random_state = random_state
        self.verbose = verbose

    def label_error_proba(self, X: Any, y: ArrayLike) -> Any:
        """Give each row's chance of being mislabelled.

        A flexible model partly learns the wrong labels that it is trained on, so with one, ask
        about rows that it has not seen. If ``noise_matrix_`` holds no noise, every chance is zero.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        y : array-like of shape (n_rows,)
            Their labels, as recorded.

        Returns
        -------
        ndarray or Series of shape (n_rows,)
            The chance that the true class is not `y`. For a pandas DataFrame, a Series with
            its index.
        """
        if _dask.is_dask(X):
            raise ValueError("label_error_proba needs rows in memory. Pass a partition at a time.")
        proba = self.predict_proba(X)
        bags = read_supervision(y, n_rows=len(proba), classes=self.classes_).bags
        if not bags.are_labels or bags.n_rows != len(proba):
            raise ValueError("label_error_proba needs a label for each row, which bags lack.")
        joint = np.maximum(proba, 1e-200) * (bags.counts @ self.noise_matrix_.T)
        chances = np.sum(joint * (1 - bags.counts), axis=1) / joint.sum(axis=1)
        if not comes_from(X, "pandas"):
            return chances
        import pandas as pd

        return pd.Series(chances, index=X.index, name="label_error_proba")

    def _objective(self, bags: Bags) -> Objective:
        return self._corrected(self._method(), self.noise_matrix_)

    def _likelihood(self) -> Objective:
        return noisy.forward(self.noise_matrix_).likelihood

    def _needs_random_bags(self) -> str | None:
        method = self._method()
        return None if method == "forward" else f"NoisyLabelClassifier(method={method!r})"

    def _train(self, model: Model, X: Any, bags: Bags) -> tuple[Fitted, Objective]:
        self._check_parameters(model, bags)
        if isinstance(model, WrappedClassifier):
            model.classes = self.classes_
        fitted = None
        if self._estimates_rates():
            fitted = self._estimate_rates(model, X, bags)
        else:
            self.noise_matrix_ = self._given_matrix()
            self._warn_if_rates_contradict(bags)
        if fitted is not None and self._method() == "forward":
            return fitted, self._objective(bags)
        return super()._train(model, X, bags)

    def _train_further(
        self, model: Any, X: Any, bags: Bags, previous: Fitted | None
    ) -> tuple[Fitted, Objective]:
        self._check_parameters(model, bags)
        if not self._estimates_rates():
            self.noise_matrix_ = self._given_matrix()
        elif previous is None:
            self._estimate_rates(model, X, bags, " partial_fit goes by its first batch alone.")
        return super()._train_further(model, X, bags, previous)

    def _keep(self, fitted: Fitted, objective: Objective, X: Any, bags: Bags) -> None:
        model, scored = self._model(), None
        if isinstance(model, WrappedClassifier):
            # It may know its training labels by heart, so other rows must calibrate it.
            model.classes, seed = self.classes_, self._seed()
            scored = held_out_logits(
                lambda rows, table: model._fit(rows, table, objective, seed=seed, verbose=0),
                X,
                bags,
                n_folds=3,
                seed=seed,
            )
        if scored is None:
            super()._keep(fitted, objective, X, bags)
            return
        (logits, held_out), likelihood = scored, objective.likelihood
        self._fitted = fitted
        self._logit_scale = best_scale(lambda scale: likelihood(scale * logits, held_out)[0])[0]

    def _corrected(self, method: str, matrix: Array) -> Objective:
        if method == "forward":
            return noisy.forward(matrix)
        correct = noisy.unbiased if method == "unbiased" else noisy.weighted
        # The shift only holds an intercept back, and the regret bound needs unbiased gradients.
        no_intercept = isinstance(self.model, OnlineLinear) and not self.model.fit_intercept
        return replace(correct(LOSSES[self.loss], matrix), may_shift=not no_intercept)

    def _estimate_rates(self, model: Model, X: Any, bags: Bags, note: str = "") -> Fitted | None:
        """Set `noise_matrix_`. Give the forward method's fit, if one was made on the way."""
        if isinstance(X, Rows):
            raise ValueError(
                "noise_rates='auto' needs the rows in memory. Estimate the rates on a sample, as "
                "in rates = NoisyLabelClassifier().fit(X_sample, y_sample).noise_matrix_, and "
                "pass noise_rates=rates to fit on Dask."
            )
        method, seed = "weighted" if self._wraps_classifier() else "forward", self._seed()

        def train(rows: Any, table: Bags, matrix: Array) -> Fitted:
            objective = self._corrected(method, matrix)
            return model._fit(rows, table, objective, seed=seed, verbose=self.verbose)

        is_linear = isinstance(model, Linear | OnlineLinear)
        estimate = estimate_noise(train, X, bags, is_linear=is_linear, seed=seed)
        self.noise_matrix_ = estimate.matrix
        if not estimate.is_reliable:
            rates = 1 - np.diag(estimate.matrix)
            taken = f"rates of up to {rates.max():.2f}" if rates.any() else "no noise"
            warn(
                "The data cannot tell the noise rates: too few rows are clearly of one class, or "
                f"the bags hide them.{note} The fit assumes {taken}. If you know the rates, even "
                "roughly, pass noise_rates={class: rate}, or noise_rates=0 for clean labels.",
                NoiseRatesWarning,
            )
        return estimate.fitted

    def _given_matrix(self) -> Array:
        if self.alpha is not None:
            return noisy.least_noise_for(self.alpha)
        return noise_matrix(self.noise_rates, self.classes_)

    def _warn_if_rates_contradict(self, bags: Bags) -> None:
        shares = self._likelihood().true_counts(np.maximum(bags.prior, 0))
        if self.alpha is None and shares.min() < -1e-9:
            worst = shares.argmin()
            warn(
                f"noise_rates contradict the labels: {bags.prior[worst]:.1%} of them are "
                f"{show(self.classes_[worst])}, fewer than noise alone would give. Lower the "
                "rates, and check that each is keyed by the true class.",
                NoiseRatesWarning,
            )

    def _check_parameters(self, model: Model, bags: Bags) -> None:
        check_choice("method", self.method, ("auto", "unbiased", "weighted", "forward"))
        check_choice("loss", self.loss, ("log", "squared_margin", "hinge", "huber"))
        check_number("alpha", self.alpha, above=0, below=1, also=(None,))
        method = self._method()
        if self.alpha is not None and not self._has_auto_rates():
            raise ValueError("Give alpha or noise_rates, not both: the rates determine alpha.")
        if self.alpha is not None and method != "weighted":
            raise ValueError(f"alpha belongs to method='weighted'; {method!r} would ignore it.")
        if isinstance(model, WrappedClassifier):
            self._check_wrapped(model, bags)
        if method == "forward" and self.loss != "log":
            raise ValueError(
                f"method='forward' is a likelihood, so its loss is 'log'. For loss={self.loss!r}, "
                "use method='unbiased' or 'weighted'."
            )
        if method == "weighted" and bags.n_classes > 2:
            raise ValueError(
                "Only binary classification is supported by method='weighted', but there are "
                f"{bags.n_classes} classes. Use 'forward' or 'unbiased', with a model from "
                "sklearn_llp.models."
            )

    def _check_wrapped(self, model: WrappedClassifier, bags: Bags) -> None:
        name = type(self.model).__name__
        if self._method() != "weighted":
            raise ValueError(
                f"{name} can only reweight its own loss, so it needs method='weighted'. For "
                f"method={self.method!r}, use a model from sklearn_llp.models; for a kernel, put "
                "Nystroem before it in a Pipeline."
            )
        if self.loss != "log" and not (self.loss == "hinge" and model.uses_hinge_loss):
            raise ValueError(f"{name} has its own loss, and would ignore loss={self.loss!r}.")
        if not bags.are_labels:
            raise ValueError(
                f"{name} takes labels only: bags would give some rows negative weights, which "
                "scikit-learn's classifiers mishandle. Use a model from sklearn_llp.models."
            )

    def _method(self) -> str:
        if self.method != "auto":
            return self.method
        if self.alpha is not None or self._wraps_classifier():
            return "weighted"
        return "forward" if self.loss == "log" else "unbiased"

    def _has_auto_rates(self) -> bool:
        return isinstance(self.noise_rates, str) and self.noise_rates == "auto"

    def _estimates_rates(self) -> bool:
        return self._has_auto_rates() and self.alpha is None

    def _wraps_classifier(self) -> bool:
        return isinstance(self.model, BaseEstimator) and is_classifier(self.model)

    def _model(self) -> Model:
        if self.model is None or isinstance(self.model, Model):
            return super()._model()
        WrappedClassifier.check(self.model)
        return WrappedClassifier(self.model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = str(self._method()) != "weighted"
        return tags
