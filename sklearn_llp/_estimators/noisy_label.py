"""The estimator for noisy labels."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from sklearn_llp import _dask
from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import HasBagEffect, Learnt, attributes_of
from sklearn_llp._estimators.classifier import BagClassifier, negative_and_positive
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._fitting.recipe import Trained
from sklearn_llp._inference.group_means import GroupMeans
from sklearn_llp._inference.mode import Mode
from sklearn_llp._inference.nuisance import Nuisance, of_noise_rates
from sklearn_llp._noise_rates.annotators import as_attributes, from_attributes
from sklearn_llp._noise_rates.answers import counted_once
from sklearn_llp._noise_rates.rate_warnings import (
    warn_if_rates_contradict,
    warn_that_no_noise_is_assumed,
)
from sklearn_llp._noise_rates.search import NoiseSearch
from sklearn_llp._objectives import noisy
from sklearn_llp._objectives.answers import AnswerLikelihood
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._parameters import check_choice, check_number
from sklearn_llp._statistics.checked_totals import CheckedRows
from sklearn_llp._targets.answer_entries import with_unanswered_rows
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp._validation.columns import comes_from
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._pilot import pilot_data, pilot_model


@with_shared_docs
class NoisyLabelClassifier(HasBagEffect, BagClassifier):
    """Learn the true classes from labels, or counts of labels, that are sometimes wrong.

    The chance of a wrong label may depend on the true class, and with
    :func:`annotation_targets` on the annotator, but not otherwise on the row. All predictions are
    of the *true* class. `score` compares them with the labels as recorded, so choose among models
    with :class:`~sklearn_llp.model_selection.BagGridSearchCV` instead.

    Parameters
    ----------
    {model}
        It may also be any classifier that takes ``sample_weight`` and has no ``class_weight``
        set, or a pipeline that ends in one. Its fitted clone is ``estimator_``. The forward
        method trains it by EM, and needs its ``predict_proba``.
    noise_rates : "auto", float, dict or array-like of shape (n_classes, n_classes), default="auto"
        One rate for all classes, a dict ``{true class: chance that it was flipped}``, or a matrix
        with true classes in rows. With more than two classes, a rate spreads evenly over the
        others. "auto" estimates the matrix. Where the data cannot tell noise from overlap, it
        assumes none, and says so by a ``NoiseRatesWarning``. It takes each class's own label to be
        its commonest. ``partial_fit`` estimates it once, from the first batch.
    method : {"auto", "unbiased", "weighted", "forward"}, default="auto"
        "forward" maximises the likelihood of the noisy labels (Patrini et al. 2017). "unbiased"
        and "weighted" are those of Natarajan et al. (2013); they need any bags to be random, and
        "weighted" needs two classes. "auto" is "weighted" if `alpha` is given, or a scikit-learn
        classifier and labels of two classes. Otherwise it is "forward" for log loss, and
        "unbiased" for other losses.
    alpha : float, default=None
        In place of `noise_rates`, the weighted method's weight on negative labels; positive ones
        get ``1 - alpha``. Both are doubled, so that 0.5 is ordinary training. None takes the
        best value for the rates, ``(1 - positive rate + negative rate) / 2``.
    loss : {"log", "squared_margin", "hinge", "huber"}, default="log"
        The row loss. "forward" has only "log", and a scikit-learn classifier has its own.
    {bag_effect}
        Only "forward" has one.
    {assume_random_bags}
    {common}

    {attributes}
    {bag_effect_}
    noise_matrix_ : ndarray of shape (n_classes, n_classes)
        The chance that a row of each true class (row) gets each label (column). With `alpha`
        given, it is the least noise for which that weight is the best.
    annotators_ : ndarray of shape (n_annotators,)
        With :func:`annotation_targets`, their names: a wide table's columns, or else sorted.
    annotator_matrices_ : ndarray of shape (n_annotators, n_classes, n_classes)
        Each one's noise matrix, given that it answers. ``noise_matrix_`` is then that of a random
        answer.
    annotator_coverage_ : ndarray of shape (n_annotators, n_classes)
        The chance that each one answers about a row of each true class.
    annotator_weights_ : ndarray of shape (n_annotators,)
        The exponent on each one's likelihood. It is below one for those who err together, and for
        rules as far as the features tell the same.
    answer_correlation_ : float
        That of one row's answers, given its class, because some rows are hard for everyone.
    model_weight_ : float
        The exponent on the model's probabilities in a posterior, beside answers that may only
        repeat the features.
    annotator_reliability_ : ndarray of shape (n_annotators,)
        The chance that each one's answer is right, if the classes are equally common.
    class_prior_ : ndarray of shape (n_classes,)
        The classes' shares, as the annotators' model has them.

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

    _takes_classifiers = True
    #: Whether the rates came by `set_params`, as a search's do. Most are meant to be wrong.
    _tries_rates = False

    noise_matrix_: Array

    def __init__(
        self,
        model: Any = None,
        *,
        noise_rates: Any = "auto",
        method: str = "auto",
        alpha: float | None = None,
        loss: str = "log",
        bag_effect: float | str = "auto",
        assume_random_bags: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.noise_rates = noise_rates
        self.method = method
        self.alpha = alpha
        self.loss = loss
        self.bag_effect = bag_effect
        self.assume_random_bags = assume_random_bags
        self.random_state = random_state
        self.verbose = verbose

    @_dask.dispatch
    def label_error_proba(self, X: Any, y: ArrayLike) -> Any:
        """Give each row's chance of being mislabelled.

        It follows ``noise_matrix_``, so if that holds no noise, every chance is zero. To review the
        training labels, use :func:`~sklearn_llp.diagnostics.find_label_issues`.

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
        proba = self.predict_proba(X)
        bags = read_supervision(y, n_rows=len(proba), classes=self.classes_, needs_counts=None).bags
        if not bags.are_labels or bags.n_rows != len(proba):
            raise ValueError(
                "label_error_proba needs a label for each row, which bags lack. "
                "For them or for annotators, use posterior_proba."
            )
        joint = np.maximum(proba, 1e-200) * (bags.observed.counts @ self.noise_matrix_.T)
        chances = np.sum(joint * (1 - bags.observed.counts), axis=1) / joint.sum(axis=1)
        if not comes_from(X, "pandas"):
            return chances
        import pandas as pd

        return pd.Series(chances, index=X.index, name="label_error_proba")

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Noise rates that are set here are on trial, so they get no warning.

        Parameters
        ----------
        **params : dict
            Names and values.

        Returns
        -------
        self
            The estimator.
        """
        if "noise_rates" in params or "alpha" in params:
            self._tries_rates = True
        return super().set_params(**params)

    def _check_data(self, data: Data, learnt: Learnt) -> None:
        self._check_parameters(data.bags)
        super()._check_data(data, learnt)

    def _takes(self, bags: Bags) -> bool:
        return super()._takes(bags) or self._method(bags) == "forward"

    def _needs_random_bags(self, bags: Bags) -> str | None:
        method = self._method(bags)
        return None if method == "forward" else f"NoisyLabelClassifier(method={method!r})"

    def _given_effect(self, bags: Bags) -> float | None:
        effect, method = super()._given_effect(bags), self._method(bags)
        if method == "forward":
            return effect
        if effect:
            raise ValueError(f"bag_effect belongs to method='forward'; {method!r} would ignore it.")
        return 0.0

    def _plain_likelihood(self, bags: Bags, learnt: Learnt) -> Likelihood:
        if not bags.observed.has_annotators:
            return noisy.forward(learnt["noise_matrix_"], likelihood_of(bags.observed))
        if "annotators_" not in learnt:
            return likelihood_of(bags.observed)
        table = bags.observed.table
        return AnswerLikelihood.of(from_attributes(learnt, table), table)

    def _nuisance(self, bags: Bags) -> list[Nuisance]:
        if not self._estimates_rates():
            return super()._nuisance(bags)
        name = "annotator_matrices_" if bags.observed.has_annotators else "noise_matrix_"
        fitted = getattr(self, name)

        def likelihood(matrices: Array) -> Likelihood:
            learnt = self._learnt | {name: matrices.reshape(fitted.shape)}
            return with_effect(self._plain_likelihood(bags, learnt), self._effect)

        rates = of_noise_rates(fitted.reshape(-1, *fitted.shape[-2:]), likelihood)
        return rates + super()._nuisance(bags)

    def _group_means(self, X: Any, supervision: tuple[Any, ...], *options: Any) -> GroupMeans:
        y, *rest = supervision
        return super()._group_means(X, (with_unanswered_rows(y), *rest), *options)

    def _checked_rows(self, mode: Mode) -> CheckedRows | None:
        bags = mode.data.bags
        if not bags.observed.has_annotators:
            return None
        answers, table = bags.observed, bags.observed.table
        annotators = from_attributes(self._learnt, table)
        if annotators.are_independent:
            return None
        unchecked = replace(table, trusted=np.full_like(table.trusted, -1))
        proba = AnswerLikelihood.of(annotators, unchecked).posterior(mode.logits, bags)
        return CheckedRows(proba, bags.spread(answers.trusted))

    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        return self._corrected(self._method(bags), likelihood, bags)

    def _corrected(self, method: str, likelihood: Likelihood, bags: Bags) -> Task:
        """Give a method's task, under the noise matrix that the likelihood holds."""
        if method == "forward":
            return Task.of_likelihood(likelihood.for_training(), likelihood)
        matrix = likelihood.noise_matrix(bags.n_classes)
        correct = noisy.unbiased if method == "unbiased" else noisy.weighted
        # The shift only holds an intercept back, and the regret bound needs unbiased gradients.
        may_shift = self._model({})._has_intercept
        objective = replace(correct(LOSSES[self.loss], matrix), may_shift=may_shift)
        task = Task.of_soft_labels(objective, likelihood)
        # Weights keep the sign of the log-odds, but not their size.
        keeps_odds = method == "unbiased" or noisy.is_clean(matrix)
        return task if keeps_odds else replace(task, calibrate=True)

    def _train(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        bags, classes = data.bags, learnt["classes_"]
        if bags.observed.has_annotators:
            return self._train_on_answers(model, data, learnt)
        if self._estimates_rates():
            noise, fitted = self._estimate_noise(model, data)
        else:
            noise, fitted = {"noise_matrix_": self._given_matrix(learnt)}, None
            if not self._tries_rates:
                warn_if_rates_contradict(noise["noise_matrix_"], bags, classes, self.alpha)
        if fitted is not None and self._method(bags) == "forward":
            # The search's fit is the very one that training would make.
            plain = self._plain_likelihood(bags, noise)
            task = self._task(bags, with_effect(plain, self._given_effect(bags) or 0.0), learnt)
            return noise | attributes_of(Trained(fitted, task))
        return noise | super()._train(model, data, learnt | noise)

    def _train_on_answers(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        search, rows = self._noise_search(model, data)
        judged = search.annotators(rows)
        noise = as_attributes(judged.annotators, data.bags.observed.annotators)
        trained = super()._train(model, data, learnt | noise)
        if judged.scores is not None:
            logits = trained["_logit_scale"] * trained["_fitted"].logits(data.X)
            noise["model_weight_"] = counted_once(judged, logits, data.bags)
        return noise | trained

    def _train_further(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        noise: Learnt = {}
        if not self._estimates_rates():
            noise = {"noise_matrix_": self._given_matrix(learnt)}
        elif "_fitted" not in learnt:
            note = " partial_fit goes by its first batch alone."
            noise, _ = self._estimate_noise(model, data, note)
        return noise | super()._train_further(model, data, learnt | noise)

    def _estimate_noise(
        self, model: Model, data: Data, note: str = ""
    ) -> tuple[Learnt, Fitted | None]:
        """Give the attributes that describe the noise, and any fit to all rows made under it."""
        (search, rows), observed = self._noise_search(model, data), data.bags.observed
        if observed.has_annotators:
            return as_attributes(search.annotators(rows).annotators, observed.annotators), None
        estimate = search.flips(rows)
        if not estimate.is_shown:
            warn_that_no_noise_is_assumed(note)
        return {"noise_matrix_": estimate.matrix}, estimate.fitted

    def _noise_search(self, model: Model, data: Data) -> tuple[NoiseSearch, InMemoryData]:
        seed, method = self._seed(), "forward"
        if not self._takes_any_method():
            if self._method(data.bags) == "weighted":
                method = "weighted"
            else:  # a classifier cannot maximise the likelihood, so its pilot's model stands in
                model, data = pilot_model(model), pilot_data(model, data, seed)
        rows = data.in_memory(
            "noise_rates='auto' needs the rows in memory. Estimate the rates on a sample, as "
            "in rates = NoisyLabelClassifier().fit(X_sample, y_sample).noise_matrix_, and "
            "pass noise_rates=rates to fit on Dask."
        )

        def train(part: Data, likelihood: Likelihood) -> Fitted:
            task = self._corrected(method, likelihood, part.bags)
            return model._fit(part, task, seed=seed, verbose=self.verbose)

        return NoiseSearch(model, train, seed), rows

    def _given_parameters(self, bags: Bags, learnt: Learnt) -> Learnt:
        if not self._estimates_rates():
            return {"noise_matrix_": self._given_matrix(learnt)}
        if bags.observed.has_annotators:
            return {}
        raise NotFittedError(
            "The noise rates are not known yet. Give noise_rates, or first fit this "
            "NoisyLabelClassifier to any features of the rows, such as frozen embeddings."
        )

    def _given_matrix(self, learnt: Learnt) -> Array:
        if self.alpha is not None:
            order = negative_and_positive(learnt)
            return noisy.least_noise_for(self.alpha)[np.ix_(order, order)]
        return noise_matrix(self.noise_rates, learnt["classes_"])

    def _check_parameters(self, bags: Bags) -> None:
        check_choice("method", self.method, ("auto", "unbiased", "weighted", "forward"))
        check_choice("loss", self.loss, ("log", "squared_margin", "hinge", "huber"))
        check_number("alpha", self.alpha, above=0, below=1, also=(None,))
        method = self._method(bags)
        if bags.observed.has_annotators and (method != "forward" or not self._has_auto_rates()):
            raise ValueError(
                "Each annotator's noise is fitted by the forward method. Leave noise_rates, "
                "method, alpha and loss at their defaults, and use a model with probabilities."
            )
        if self.alpha is not None and not self._has_auto_rates():
            raise ValueError("Give alpha or noise_rates, not both: the rates determine alpha.")
        if self.alpha is not None and method != "weighted":
            raise ValueError(f"alpha belongs to method='weighted'; {method!r} would ignore it.")
        if method == "unbiased" and not self._takes_any_method():
            raise ValueError(
                f"{type(self.model).__name__} takes no negative weights, so it needs "
                "method='weighted' or 'forward'. For 'unbiased', use a model from "
                "sklearn_llp.models; for a kernel, put Nystroem before it in a Pipeline."
            )
        self._model({})._check_loss(self.loss)
        if method == "forward" and self.loss != "log":
            raise ValueError(
                f"method='forward' is a likelihood, so its loss is 'log'. For loss={self.loss!r}, "
                "use method='unbiased' or 'weighted'."
            )
        if method == "weighted" and bags.n_classes > 2:
            raise ValueError(
                "Only binary classification is supported by method='weighted', but there are "
                f"{bags.n_classes} classes. Use 'forward' or 'unbiased'."
            )

    def _method(self, bags: Bags) -> str:
        if self.method != "auto":
            return self.method
        # A classifier can be weighted only for labels of two classes, and else needs probabilities.
        has_binary_labels = bags.are_labels and bags.n_classes == 2
        weighs_classifier = not self._takes_any_method() and (
            has_binary_labels or not hasattr(self.model, "predict_proba")
        )
        if self.alpha is not None or weighs_classifier:
            return "weighted"
        return "forward" if self.loss == "log" else "unbiased"

    def _has_auto_rates(self) -> bool:
        return isinstance(self.noise_rates, str) and self.noise_rates == "auto"

    def _estimates_rates(self) -> bool:
        return self._has_auto_rates() and self.alpha is None

    def _takes_any_method(self) -> bool:
        try:
            return "any_objective" in self._model({})._accepts
        except ValueError:  # for `fit` to report
            return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_weighted = self.alpha is not None or str(self.method) == "weighted"
        has_proba = self._takes_any_method() or hasattr(self.model, "predict_proba")
        tags.classifier_tags.multi_class = has_proba and not is_weighted
        return tags
