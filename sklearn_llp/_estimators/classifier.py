"""What all the classifiers add to `BagEstimator`: classes, probabilities and accuracy."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from sklearn_llp import _dask
from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagEstimator, Learnt, learns_in_batches
from sklearn_llp._estimators.inference import InferenceMixin
from sklearn_llp._fitting.crossed_accuracy import crossed_accuracy
from sklearn_llp._fitting.recipe import Trained
from sklearn_llp._memory import MOST_CLASSES, check_at_most, check_coefficients, check_memory
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._parameters import check_flag
from sklearn_llp._statistics.count_errors import accuracy_from_counts
from sklearn_llp._statistics.fit_warnings import warn_if_rate_is_missed, warn_if_uninformative
from sklearn_llp._statistics.leaked_shares import refuse_shares_among_features
from sklearn_llp._statistics.random_bags import require_random_bags, require_random_stream
from sklearn_llp._targets.answer_entries import check_answers_match
from sklearn_llp._targets.class_order import stated_classes
from sklearn_llp._targets.supervision import Supervision, read_supervision, require_counts
from sklearn_llp._training.crossed import read_training_rows, rows_in_cells
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp._validation.classes import unless_sorted
from sklearn_llp._validation.columns import show
from sklearn_llp.models._base import Model
from sklearn_llp.models._classifier import WrappedClassifier


class BagClassifier(InferenceMixin, ClassifierMixin, BagEstimator):
    """A classifier that minimises some objective of bags, with any model.

    A subclass stores its parameters and writes `_task`.
    """

    # Not for `score`: a search that routed these there would score cut bags.
    __metadata_request__fit: ClassVar = {"proportions": True, "bag_ids": True}
    __metadata_request__partial_fit: ClassVar = {"proportions": True, "bag_ids": True}

    #: The classes in the order that the user gave them, if that is not the sorted one.
    _stated_classes: Array | None = None
    #: Whether its model may be a scikit-learn classifier.
    _takes_classifiers: ClassVar[bool] = False

    #: A parameter of the estimators that have a method for random bags.
    assume_random_bags: bool = False
    classes_: Array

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
            themselves, as their multiplicity. Annotation targets take it as labels do.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before.
        """
        return self._fit(X, y, proportions, bag_ids, sample_weight)

    @available_if(learns_in_batches)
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
        return self._partial_fit(X, y, proportions, bag_ids, sample_weight, classes=classes)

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
        codes = link.likeliest(self._logits(X))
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
            first scaled so that they are, which leaves `predict` as it is.
        """
        return link.probabilities(NumPy, self._log_odds(X))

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

        On random bags the estimate comes from the squared errors of the predicted counts, and is
        unbiased. On natural bags, and for targets that give no counts, it is the expected
        agreement with each row's class, given what was observed of its bag. That
        :doc:`rests on a model </evaluation>`, and is too high under the ecological fallacy.
        Where the counts tell
        the accuracy, as for bags of identical rows, it is exact. For annotators' answers, it is
        the mean share of a row's answers that agree.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
            Higher is better.
        """
        logits = self._log_odds(X)
        check_answers_match(X, len(logits), y)
        supervision = y, proportions, bag_ids, sample_weight
        bags, rows = self._bags_of(len(logits), *supervision, use="score")
        if bags.observed.has_annotators:
            predicted = link.likeliest(logits[rows])
            return bags.observed.agreement(bags.index, predicted, bags.row_copies)
        if bags.reports is not None:
            return crossed_accuracy(rows_in_cells(logits, bags, rows))
        return accuracy_from_counts(InMemoryData(logits[rows], bags))

    def _foreign_model(self, learnt: Learnt) -> Model:
        if not self._takes_classifiers:
            return super()._foreign_model(learnt)
        return WrappedClassifier(self.model, learnt.get("classes_"))

    def _read_training_data(
        self, X: Any, supervision: tuple[Any, ...], earlier: Learnt, classes: Any = None
    ) -> tuple[Data, Learnt]:
        known = None if classes is None else np.unique(np.asarray(classes))
        if earlier:
            if known is not None and not np.array_equal(known, earlier["classes_"]):
                raise ValueError(
                    f"classes={known.tolist()} is not the same as on the first call, "
                    f"{earlier['classes_'].tolist()}. Call fit to start again."
                )
            known = earlier["classes_"]
        stated = earlier.get("_stated_classes")
        # Unsorted `classes` may state an order, or only be as `unique` found them.
        needs_names = stated is None and unless_sorted(classes) is not None
        data, known = self._read(
            X,
            *supervision,
            reset=not earlier,
            classes=known,
            stated=stated,
            needs_names=needs_names,
            is_later_batch=bool(earlier),
        )
        if stated is None:
            stated = stated_classes(supervision[0], supervision[2])
        is_complete = stated is not None and len(stated) == len(known)
        return data, {"classes_": known, "_stated_classes": stated if is_complete else None}

    @_dask.dispatch
    def _read(self, X: Any, *supervision: Any, reset: bool, **known: Any) -> tuple[Data, Array]:
        """Validate the arguments of `fit`, given what is `known` of the classes. Give those too."""
        given, X = X, self._check_X(X, reset=reset)
        check_answers_match(given, X.shape[0], supervision[0])
        check = partial(refuse_shares_among_features, given)
        data, classes = read_training_rows(X, *supervision, check=check, **known)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {show(classes[0])}, but two are needed.")
        check_at_most(len(classes), MOST_CLASSES, "classes", "Merge rare classes.")
        # The least that any model needs, checked before the diagnostics go through the features.
        check_coefficients(max(X.shape[1:], default=1), len(classes), copies=10)
        return data, classes

    def _check_data(self, data: Data, learnt: Learnt) -> None:
        super()._check_data(data, learnt)
        if not self._takes(data.bags):
            require_counts(data.bags, type(self).__name__)
        check_flag("assume_random_bags", self.assume_random_bags)
        if not self.assume_random_bags and (method := self._needs_random_bags(data.bags)):
            require_random_bags(data.X, data.bags, method)

    def _train_further(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        pending = {}
        if not self.assume_random_bags and (method := self._needs_random_bags(data.bags)):
            counts = require_random_stream(learnt.get("_pending_counts"), data.bags, method)
            pending = {"_pending_counts": counts}
        return pending | super()._train_further(model, data, learnt)

    def _warn_if_uninformative(self, bags: Bags) -> None:
        warn_if_uninformative(bags)

    def _check_fit(self, trained: Trained, data: Data) -> None:
        warn_if_rate_is_missed(trained.task, data, trained.fitted.logits)

    def _fixed_task(self, y: Any) -> tuple[Task, Supervision]:
        """Read targets without features. Give their task, under the fitted or given parameters."""
        known: Any = {"classes": self._learnt.get("classes_"), "stated": self._stated_classes}
        read = read_supervision(y, n_rows=len(y), needs_counts=None, **known)
        bags, learnt = read.bags, self._learnt | {"classes_": read.classes}
        learnt.setdefault("_stated_classes", stated_classes(y))
        self._check_data(InMemoryData(np.zeros((bags.n_rows, 1)), bags), learnt)
        if not self.__sklearn_is_fitted__():
            learnt |= self._given_parameters(bags, learnt)
        effect = self._effect if self.__sklearn_is_fitted__() else self._given_effect(bags) or 0.0
        likelihood = with_effect(self._plain_likelihood(bags, learnt), effect)
        return self._task(bags, likelihood, learnt), read

    def _given_parameters(self, bags: Bags, learnt: Learnt) -> Learnt:
        """Give the attributes that `_plain_likelihood` needs, as far as they take no fit."""
        return {}

    def _takes(self, bags: Bags) -> bool:
        """Tell whether the estimator's formula covers what was observed of the bags."""
        return bags.observed.gives_counts

    def _needs_random_bags(self, bags: Bags) -> str | None:
        """Name the method, if it is biased on bags that were not formed at random."""
        return None

    def _given_effect(self, bags: Bags) -> float | None:
        return 0.0 if self._needs_random_bags(bags) else None

    def _check_prediction_memory(self, n_rows: int) -> None:
        task = f"Predicting {len(self.classes_):,} classes for {n_rows:,} rows"
        check_memory(n_rows * len(self.classes_), task, "Take the rows in batches.")

    def _log_odds(self, X: Any) -> Array:
        """Give the calibrated logits."""
        return self._logits(X) * self._logit_scale


def negative_and_positive(learnt: Learnt) -> Array:
    """Give the positions of the negative and the positive class among two sorted ones."""
    stated = learnt.get("_stated_classes")
    return np.array([0, 1] if stated is None or stated[0] == learnt["classes_"][0] else [1, 0])
