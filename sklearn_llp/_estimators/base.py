"""What all the estimators do: validate, fit, predict and score."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_llp import _dask
from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import Counts, Observation
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.inference import InferenceMixin
from sklearn_llp._estimators.natural_bags import (
    HasBagEffect,
    effect_in_stream,
    fit_with_effect,
    fit_with_report_effects,
    labels_if_contradicted,
    warn_of_wild_bags,
)
from sklearn_llp._estimators.soft_labels import fit_to_posterior, fit_to_soft_labels
from sklearn_llp._memory import check_coefficients, check_memory
from sklearn_llp._objectives import link
from sklearn_llp._objectives.answers import Answers
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._parameters import check_number
from sklearn_llp._progress import showing_progress
from sklearn_llp._statistics.count_errors import accuracy_from_counts
from sklearn_llp._statistics.fit_warnings import warn_if_rate_is_missed, warn_if_uninformative
from sklearn_llp._statistics.outliers import warn_of_outliers
from sklearn_llp._statistics.random_bags import warn_if_not_random
from sklearn_llp._storage import Stored
from sklearn_llp._targets.class_order import check_class_order, stated_classes
from sklearn_llp._targets.supervision import read_supervision, require_counts, require_one_report
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import effect_without_features
from sklearn_llp._training.holdout import cross_predict
from sklearn_llp._training.judge import judge
from sklearn_llp._training.overlapping import rows_in_bags
from sklearn_llp._training.task import Task
from sklearn_llp._validation.classes import unless_sorted
from sklearn_llp._validation.columns import show
from sklearn_llp._validation.layout import explaining_lists_of_bags
from sklearn_llp.models import Linear
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._classifier import WrappedClassifier

#: The most times that a model and its objective's own parameters are fitted in turn.
_MOST_ALTERNATIONS = 5
_FITTED_STATE = ("_fitted", "_logit_scale", "_bags_seen", "_stated_classes", "_effect")


def _learns_in_batches(estimator: "BagClassifier") -> bool:
    if not (isinstance(estimator.model, Model) and "partial_fit" in estimator.model._accepts):
        raise AttributeError("partial_fit needs model=OnlineLinear().")
    return True


class BagClassifier(Stored, InferenceMixin, ClassifierMixin, BaseEstimator, ABC):
    """A classifier that minimises some objective of bags, with any model.

    A subclass stores its parameters and writes `_task`.
    """

    # Not for `score`: a search that routed these there would score cut bags.
    __metadata_request__fit: ClassVar = {"proportions": True, "bag_ids": True}
    __metadata_request__partial_fit: ClassVar = {"proportions": True, "bag_ids": True}

    #: The classes in the order that the user gave them, if that is not the sorted one.
    _stated_classes: Array | None = None
    #: The deviation of the bags' unseen effects, which `_likelihood` allows for.
    _effect: float = 0.0
    #: Whether its method holds for reports that overlap.
    _takes_overlaps: ClassVar[bool] = False
    #: Whether its model may be a scikit-learn classifier.
    _takes_classifiers: ClassVar[bool] = False

    model: Any
    random_state: Any
    verbose: int
    classes_: Array

    @abstractmethod
    def _task(self, bags: Bags) -> Task:
        """Check the estimator's own parameters, and say what to minimise, and how."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from bags, or from labels, which are bags of one.

        Call it as ``fit(X, bag_ids, proportions)``, ``fit(X, bag_targets(...))`` or
        ``fit(X, labels)``. Searches and cross-validation need the second form.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows, in any order. With a linear model, a Dask DataFrame or Array also serves.
        y : array-like of shape (n_rows,), default=None
            Bag ids if `proportions` is given. Otherwise bag targets, or labels.
        proportions : array-like, dict, Series or DataFrame, default=None
            The share of the positive class, or a share for each class: for each bag in the
            order of the sorted ids, for each row, or keyed by id.
        bag_ids : array-like of shape (n_rows,), default=None
            Bag ids or bag targets, in place of `y`.
        sample_weight : array-like of shape (n_rows,), default=None
            The number of identical rows that each row stands for. Bag targets carry this
            themselves, as their multiplicity.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before.
        """
        with self._all_or_nothing(), showing_progress(self.verbose):
            for name in list(vars(self)):
                if name in _FITTED_STATE or (name.endswith("_") and not name.startswith("_")):
                    delattr(self, name)
            data, self.classes_ = self._read(X, y, proportions, bag_ids, sample_weight, reset=True)
            self._stated_classes = stated_classes(y, bag_ids)
            self._check_data(data)
            warn_if_uninformative(data.bags)
            self._fit_data(data)
        return self

    @available_if(_learns_in_batches)
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        classes: ArrayLike | None = None,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over a batch of whole bags, going on from what was learnt before.

        Only an estimator whose model is :class:`~sklearn_llp.models.OnlineLinear` has this.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            As in :meth:`fit`.
        classes : array-like of shape (n_classes,), default=None
            All classes that will occur. The first call with labels needs them. Beside
            proportions that name no class, they must be sorted.

        Returns
        -------
        self
            The updated estimator.
        """
        with self._all_or_nothing(), showing_progress(self.verbose):
            first = not hasattr(self, "classes_")
            known = None if classes is None else np.unique(np.asarray(classes))
            if not first:
                if known is not None and not np.array_equal(known, self.classes_):
                    raise ValueError(
                        f"classes={known.tolist()} is not the same as on the first call, "
                        f"{self.classes_.tolist()}. Call fit to start again."
                    )
                known = self.classes_
            data, self.classes_ = self._read(
                X, y, proportions, bag_ids, sample_weight, reset=first, classes=known
            )
            require_one_report(data.bags, "partial_fit")
            self._check_stated_classes(unless_sorted(classes), y, proportions, bag_ids)
            self._check_data(data)
            self._keep(*self._train_further(data, getattr(self, "_fitted", None)), data)
        return self

    @_dask.dispatch
    def decision_function(self, X: Any) -> Array:
        """Give each row's logits.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows. No bags are needed.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            For two classes, one number that is positive for ``classes_[1]``.
        """
        logits = self._logits(X)
        return logits[:, 0] if link.is_binary(logits) else logits

    @_dask.dispatch
    def predict(self, X: Any) -> Array:
        """Give each row's most likely class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows. No bags are needed.

        Returns
        -------
        ndarray of shape (n_rows,)
            Members of ``classes_``.
        """
        codes = self._predict_codes(X)
        return self.classes_[codes]

    @_dask.dispatch
    def predict_proba(self, X: Any) -> Array:
        """Give each row's probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows. No bags are needed.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. Where training does not yield log-odds, the logits are
            first scaled to fit the training counts, which leaves `predict` as it is.
        """
        logits = self._logits(X)
        return link.probabilities(NumPy, self._logit_scale * logits)

    @_dask.dispatch
    def score(
        self,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Give the accuracy on labels, or estimate row-level accuracy from bags.

        The estimate comes from the squared errors of the predicted counts. It is unbiased on
        random bags. On natural ones it is pessimistic, and may favour the worse of two models.
        Where the counts tell the accuracy, as for bags of identical rows, it is exact. For
        annotators' answers, it is the mean share of a row's answers that agree.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
            Higher is better.
        """
        codes = self._predict_codes(X)
        bags, rows = self._bags_of(len(codes), y, proportions, bag_ids, sample_weight, use="score")
        if isinstance(bags.observed, Answers):
            return float(bags.proportions[bags.index, codes[rows]].mean())
        require_counts(bags, "score")
        return accuracy_from_counts(codes[rows], bags)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``model__x`` also works on ``model=None``, which means ``Linear()``.

        Parameters
        ----------
        **params : dict
            Names and values.

        Returns
        -------
        self
            The estimator.
        """
        if any(name.startswith("model__") for name in params):
            model = params.get("model", self.model)
            # A copy, since the caller may have given the same model to other estimators.
            params["model"] = Linear() if model is None else copy.deepcopy(model)
        return super().set_params(**params)

    def _model(self) -> Model:
        if self.model is None:
            return Linear()
        if isinstance(self.model, Model):
            return self.model
        if not self._takes_classifiers:
            raise ValueError(
                "model must be an instance of a class in sklearn_llp.models, such as Linear() or "
                f"Network('mlp'); got {self.model!r}."
            )
        return WrappedClassifier(self.model, getattr(self, "classes_", None))

    @_dask.dispatch
    def _read(
        self, X: Any, *supervision: Any, reset: bool, classes: Array | None = None
    ) -> tuple[Data, Array]:
        """Validate the arguments of `fit`. Give the data, and the classes."""
        X = self._check_X(X, reset=reset)
        bags, classes, rows = read_supervision(
            *supervision, n_rows=X.shape[0], classes=classes, needs_counts=None
        )
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {show(classes[0])}, but two are needed.")
        # The least that any model needs, checked before the diagnostics go through the features.
        check_coefficients(max(X.shape[1:], default=1), bags.n_classes, copies=10)
        return rows_in_bags(X, bags, rows)[0], classes

    def _check_X(self, X: Any, *, reset: bool) -> Any:
        with explaining_lists_of_bags(X):
            return self._model()._check_X(self, X, reset=reset)

    def _check_stated_classes(
        self, stated: Array | None, y: Any, proportions: Any, bag_ids: Any
    ) -> None:
        """Check a batch against the order of its `classes`, or an earlier one, and note its own."""
        check_class_order(stated, y, proportions, bag_ids, refuse=True)
        check_class_order(self._stated_classes, y, proportions, bag_ids)
        if self._stated_classes is None:
            self._stated_classes = stated_classes(y, bag_ids) if stated is None else stated

    def _check_data(self, data: Data) -> None:
        """Refuse, or warn of, bags that the estimator's method does not suit."""
        if not isinstance(self.verbose, bool):
            check_number("verbose", self.verbose, at_least=0, whole=True)
        if not self._takes_overlaps:
            require_one_report(data.bags, type(self).__name__)
        if not self._takes(data.bags.observed):
            require_counts(data.bags, type(self).__name__)
        if method := self._needs_random_bags():
            warn_if_not_random(data.X, data.bags, method)
        if "outliers" not in self._model()._accepts:
            warn_of_outliers(data.once, getattr(self, "feature_names_in_", None))

    def _takes(self, observed: Observation) -> bool:
        """Tell whether the estimator's formula covers a kind of observation."""
        return isinstance(observed, Counts)

    def _needs_random_bags(self) -> str | None:
        """Name the method, if it is biased on bags that were not formed at random."""
        return None

    def _given_effect(self) -> float | None:
        """Give the bag effect to assume, or None to estimate it."""
        return 0.0 if self._needs_random_bags() else None

    def _plain_likelihood(self, bags: Bags) -> Likelihood:
        """Give the likelihood of the bags' observations, given the true classes' logits."""
        return likelihood_of(bags.observed)

    def _likelihood(self, bags: Bags) -> Likelihood:
        return with_effect(self._plain_likelihood(bags), self._effect)

    def _fit_data(self, data: Data) -> None:
        if self._needs_soft_labels(data):
            self._fitted = fit_to_soft_labels(self, data)
            self._logit_scale, self._bags_seen = 1.0, data.bags.total_bags
            return
        data = self._model()._prepare(data, seed=self._seed())
        fitted, task = self._train(data)
        if self._effect and not data.has_disjoint_bags:
            fitted = fit_to_posterior(self, data, fitted)
        self._keep(fitted, task, data)
        warn_if_rate_is_missed(task, data, fitted.logits)

    def _sees_true_labels(self, bags: Bags) -> bool:
        return bags.are_labels

    def _needs_soft_labels(self, data: Data) -> bool:
        """Tell whether the model cannot train on these bags itself."""
        accepts = self._model()._accepts
        return "any_objective" not in accepts or not (
            data.has_disjoint_bags or "overlaps" in accepts
        )

    def _train(self, data: Data) -> tuple[Fitted, Task]:
        """Fit the model, with the extra care that natural bags need."""
        plain, given, seed = self._plain_likelihood(data.bags), self._given_effect(), self._seed()

        def train(part: Data, effect: float) -> Fitted:
            self._effect = effect
            return self._train_objective(part)[0]

        if given is None and not data.has_disjoint_bags and isinstance(self, HasBagEffect):
            fitted, self._effect = fit_with_report_effects(partial(train, effect=0.0), data, plain)
            return fitted, self._task(data.bags)
        is_natural = data.has_disjoint_bags and not self._needs_random_bags()
        most = effect_without_features(plain, data.bags) if is_natural else 0.0
        if not most:
            self._effect = given or 0.0
            return self._train_objective(data)
        if given is None:
            in_sample = self._model()._has_evidence
            fitted, effect = fit_with_effect(
                train, data, plain, most, in_sample=in_sample, seed=seed
            )
        else:
            fitted, effect = train(data, given), given
        warn_of_wild_bags(plain, data.transformed(fitted.logits), effect)
        if labels := labels_if_contradicted(partial(train, effect=effect), data, plain, seed):
            fitted = train(labels, effect)
        return fitted, self._task(data.bags)

    def _train_objective(self, data: Data) -> tuple[Fitted, Task]:
        """Fit the model, in turn with any parameters that the objective has of its own."""
        is_fitted = self._effect > 0 and self._given_effect() is None
        task = replace(self._task(data.bags), has_fitted_noise=is_fitted)
        task = task if isinstance(data.bags.observed, Counts) else replace(task, centre=False)
        fitted = self._fit_model(data, task)
        for _ in range(_MOST_ALTERNATIONS):
            refitted = task.refit(data, fitted.logits)
            if refitted is None:
                break
            task, fitted = refitted, self._fit_model(data, refitted)
        return fitted, task

    def _fit_model(self, data: Data, task: Task) -> Fitted:
        return self._model()._fit(data, task, seed=self._seed(), verbose=self.verbose)

    def _train_further(self, data: Data, previous: Fitted | None) -> tuple[Fitted, Task]:
        effect = self._given_effect()
        if effect is None:
            plain, seen = self._plain_likelihood(data.bags), getattr(self, "_bags_seen", 0.0)
            effect = effect_in_stream(plain, data, previous, self._effect, seen)
        self._effect = effect
        task, options = self._task(data.bags), {"seed": self._seed(), "verbose": self.verbose}
        return self._model()._partial_fit(data, task, previous, **options), task

    def _keep(self, fitted: Fitted, task: Task, data: Data) -> None:
        """Store a trained function, calibrated if its logits are not log-odds."""
        self._fitted, logits = fitted, None
        scale, earlier = getattr(self, "_logit_scale", 1.0), getattr(self, "_bags_seen", 0.0)
        self._logit_scale, self._bags_seen = 1.0, earlier + data.bags.total_bags
        if (model := self._model())._may_memorise:
            train = partial(model._fit, task=task, seed=self._seed(), verbose=0)
            rows = data.in_memory("This model needs the rows in memory.")
            logits = cross_predict(train, rows, n_folds=3, seed=self._seed())
        if task.calibrate or logits is not None:
            # Earlier batches count, but only so far, since the function has moved on from them.
            prior = scale, 1 + min(earlier, 2000) / 5
            scale_alone = replace(task, calibrate=True, free_intercept=False)
            parts = [logits or (data.sample or data).transformed(fitted.logits)]
            self._logit_scale = judge(scale_alone, parts, prior=prior).scale

    def _seed(self) -> int:
        """Draw a seed without advancing the caller's generator, or NumPy's global one."""
        source = copy.deepcopy(0 if self.random_state is None else self.random_state)
        if isinstance(source, np.random.Generator):
            return int(source.integers(2**31 - 1))
        return int(check_random_state(source).randint(2**31 - 1))

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._check_X(X, reset=False)
        task = f"Predicting {len(self.classes_):,} classes for {X.shape[0]:,} rows"
        check_memory(X.shape[0] * len(self.classes_), task, "Take the rows in batches.")
        return self._fitted.logits(X)

    def _predict_codes(self, X: Any) -> Array:
        logits = self._logits(X)
        return (logits[:, 0] > 0).astype(np.intp) if link.is_binary(logits) else logits.argmax(1)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def __getattr__(self, name: str) -> Any:
        fitted = vars(self).get("_fitted")
        if fitted is not None and name in fitted.exposes:
            return getattr(fitted, name)
        return object.__getattribute__(self, name)  # raises the usual, more specific, error

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *getattr(vars(self).get("_fitted"), "exposes", ())]

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            model = self._model()
        except ValueError:  # for `fit` to report
            return tags
        model._update_tags(tags)
        return tags
