"""What all the estimators do: validate, fit, predict and score."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.inference import InferenceMixin
from sklearn_llp._memory import check_coefficients
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Objective
from sklearn_llp._parameters import check_number
from sklearn_llp._statistics.count_accuracy import accuracy_from_counts
from sklearn_llp._statistics.informative_bags import warn_if_uninformative
from sklearn_llp._storage import StoredMixin
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.calibration import best_scale
from sklearn_llp._training.data import Rows
from sklearn_llp._training.overall_rate import warn_if_stalled
from sklearn_llp.diagnostics._randomness import warn_if_not_random
from sklearn_llp.models import Linear
from sklearn_llp.models._base import Fitted, Model


def _learns_in_batches(estimator: "BagClassifier") -> bool:
    # Some of scikit-learn's classifiers have a private method of the same name.
    if not (isinstance(estimator.model, Model) and hasattr(estimator.model, "_partial_fit")):
        raise AttributeError("partial_fit needs model=OnlineLinear().")
    return True


def _loss_by_scale(
    bags: Bags, X: Any, fitted: Fitted, likelihood: Objective
) -> Callable[[float], float]:
    logits = fitted.logits(X)
    return lambda scale: likelihood(scale * logits, bags)[0]


class BagClassifier(StoredMixin, InferenceMixin, ClassifierMixin, BaseEstimator, ABC):
    """A classifier that minimises some objective of bags, with any model.

    A subclass stores its parameters and writes `_objective`.
    """

    # Not for `score`: a search that routed these there would score cut bags.
    __metadata_request__fit: ClassVar = {"proportions": True, "bag_ids": True}
    __metadata_request__partial_fit: ClassVar = {"proportions": True, "bag_ids": True}

    model: Any
    random_state: Any
    verbose: int
    classes_: Array

    @abstractmethod
    def _objective(self, bags: Bags) -> Objective:
        """Check the estimator's own parameters, and give what to minimise."""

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
        with self._all_or_nothing():
            for name in self._fitted_names():
                delattr(self, name)
            model = self._model()
            X, bags = self._read(model, X, y, proportions, bag_ids, sample_weight, reset=True)
            warn_if_uninformative(bags)
            self._warn_if_not_random(X, bags)
            fitted, objective = self._train(model, X, bags)
            self._keep(fitted, objective, X, bags)
            if not isinstance(X, Rows):
                warn_if_stalled(fitted, objective, X, bags)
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
            All classes that will occur. The first call with labels needs them.

        Returns
        -------
        self
            The updated estimator.
        """
        with self._all_or_nothing():
            model, first = self._model(), not hasattr(self, "classes_")
            known = None if classes is None else np.unique(np.asarray(classes))
            if not first:
                if known is not None and not np.array_equal(known, self.classes_):
                    raise ValueError(
                        f"classes={known.tolist()} is not the same as on the first call, "
                        f"{self.classes_.tolist()}. Call fit to start again."
                    )
                known = self.classes_
            X, bags = self._read(
                model, X, y, proportions, bag_ids, sample_weight, reset=first, classes=known
            )
            self._warn_if_not_random(X, bags)
            self._keep(
                *self._train_further(model, X, bags, getattr(self, "_fitted", None)), X, bags
            )
        return self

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
        if _dask.is_dask(X):
            return _dask.predict_lazily(self, "decision_function", X)
        logits = self._logits(X)
        return logits[:, 0] if link.is_binary(logits) else logits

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
        if _dask.is_dask(X):
            return _dask.predict_lazily(self, "predict", X)
        codes = self._predict_codes(X)
        return self.classes_[codes]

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
        if _dask.is_dask(X):
            return _dask.predict_lazily(self, "predict_proba", X)
        logits = self._logits(X)
        return link.probabilities(NumPy, self._logit_scale * logits)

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
        random bags, and pessimistic on natural ones, where it can even be negative. It still
        ranks models well.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
            Higher is better.
        """
        if _dask.is_dask(X):
            return _dask.score(self, X, y, proportions, bag_ids, sample_weight)
        codes = self._predict_codes(X)
        bags, _, rows = read_supervision(
            y,
            proportions,
            bag_ids=bag_ids,
            sample_weight=sample_weight,
            n_rows=len(codes),
            classes=self.classes_,
            purpose="score",
        )
        return accuracy_from_counts(codes if rows is None else codes[rows], bags)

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
        if not isinstance(self.model, Model):
            raise ValueError(
                "model must be an instance of a class in sklearn_llp.models, such as Linear() or "
                f"Network('mlp'); got {self.model!r}."
            )
        return self.model

    def _read(
        self,
        model: Model,
        X: Any,
        y: Any,
        proportions: Any,
        bag_ids: Any,
        sample_weight: ArrayLike | None,
        *,
        reset: bool,
        classes: Array | None = None,
    ) -> tuple[Any, Bags]:
        """Validate the training input, and set `classes_`."""
        if not isinstance(self.verbose, bool):
            check_number("verbose", self.verbose, at_least=0, whole=True)
        if _dask.is_dask(X):
            blocks, self.classes_ = _dask.read_training(
                self, model, X, y, proportions, bag_ids, sample_weight
            )
            return blocks, blocks.bags
        X = model._check_X(self, X, reset=reset)
        bags, self.classes_, rows = read_supervision(
            y,
            proportions,
            bag_ids=bag_ids,
            sample_weight=sample_weight,
            n_rows=X.shape[0],
            classes=classes,
        )
        # The least that any model needs, checked before the diagnostics go through the features.
        check_coefficients(X.shape[1], bags.n_classes, copies=10)
        return X if rows is None else getattr(X, "iloc", X)[rows], bags

    def _needs_random_bags(self) -> str | None:
        """Name the method, if it is biased on bags that were not formed at random."""
        return None

    def _warn_if_not_random(self, X: Any, bags: Bags) -> None:
        method = self._needs_random_bags()
        if method is not None:
            warn_if_not_random(None if isinstance(X, Rows) else X, bags, method)

    def _train(self, model: Model, X: Any, bags: Bags) -> tuple[Fitted, Objective]:
        objective = self._objective(bags)
        return model._fit(X, bags, objective, seed=self._seed(), verbose=self.verbose), objective

    def _train_further(
        self, model: Any, X: Any, bags: Bags, previous: Fitted | None
    ) -> tuple[Fitted, Objective]:
        objective = self._objective(bags)
        fitted = model._partial_fit(
            X, bags, objective, previous, seed=self._seed(), verbose=self.verbose
        )
        return fitted, objective

    def _keep(self, fitted: Fitted, objective: Objective, X: Any, bags: Bags) -> None:
        """Store a trained function, calibrated if its logits are not log-odds."""
        self._fitted = fitted
        scale, earlier = getattr(self, "_logit_scale", 1.0), getattr(self, "_bags_seen", 0.0)
        self._logit_scale, self._bags_seen = 1.0, earlier + bags.total_bags
        if objective.gives_probabilities(bags):
            return
        loss_by_scale = (
            _dask.loss_by_scale if isinstance(X, Rows) else partial(_loss_by_scale, bags)
        )
        # Earlier batches count, but only so far, since the function has moved on from them.
        precision = 1 + min(earlier, 2000) / 5
        loss_at = loss_by_scale(X, fitted, objective.likelihood)
        self._logit_scale = best_scale(loss_at, scale, precision)[0]

    def _seed(self) -> int:
        """Draw a seed without advancing the caller's generator, or NumPy's global one."""
        source = copy.deepcopy(0 if self.random_state is None else self.random_state)
        if isinstance(source, np.random.Generator):
            return int(source.integers(2**31 - 1))
        return int(check_random_state(source).randint(2**31 - 1))

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._fitted.logits(self._model()._check_X(self, X, reset=False))

    def _predict_codes(self, X: Any) -> Array:
        logits = self._logits(X)
        return (logits[:, 0] > 0).astype(np.intp) if link.is_binary(logits) else logits.argmax(1)

    def _fitted_names(self) -> list[str]:
        public = [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]
        return public + [
            name for name in ("_fitted", "_logit_scale", "_bags_seen") if name in vars(self)
        ]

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
