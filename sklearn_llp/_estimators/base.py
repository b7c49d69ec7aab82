"""What all the estimators do, whatever they predict: read, check, train and store."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sized
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._fitting.recipe import Trained, train, train_further
from sklearn_llp._fitting.stream import effect_in_stream
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._parameters import check_number
from sklearn_llp._progress import showing_progress
from sklearn_llp._storage import Stored
from sklearn_llp._targets.supervision import require_one_report
from sklearn_llp._training.data import Data
from sklearn_llp._training.effect_size import with_free_effect
from sklearn_llp._training.task import Task
from sklearn_llp._validation.ids import explain_list_of_bags
from sklearn_llp.models import Linear
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._linear.terms import Terms

#: Fitted attributes by name, such as "classes_". The steps of a fit pass them on to each other,
#: and the estimator gets them only at the end, so a fit that fails leaves it as it was.
Learnt: TypeAlias = dict[str, Any]

#: The fitted attributes whose names do not end in an underscore. Stored files hold these names.
_PRIVATE_STATE = (
    "_fitted",
    "_logit_scale",
    "_bags_seen",
    "_stated_classes",
    "_effect",
    "_family",
    "_scale",
    "_id_moments",
    "_pending_counts",
)


def learns_in_batches(estimator: "BagEstimator") -> bool:
    if not (isinstance(estimator.model, Model) and "partial_fit" in estimator.model._accepts):
        raise AttributeError("partial_fit needs model=OnlineLinear().")
    return True


def or_constant(X: Any, supervision: tuple[Any, ...]) -> Any:
    """Read ``X=None`` as no features, which leaves a model only its intercept."""
    y, _, bag_ids, _ = supervision
    given = y if bag_ids is None else bag_ids
    return np.zeros((len(given), 1)) if X is None and isinstance(given, Sized) else X


class BagEstimator(Stored, BaseEstimator, ABC):
    """An estimator that minimises some objective of bags, with any model.

    It knows nothing of classes. A subclass stores its parameters, writes `_read_training_data`
    and `_task`, and gives `_fit` and `_partial_fit` their public signatures.
    """

    #: The standard deviation of the bags' random intercept.
    _effect: float = 0.0
    #: Whether its method holds for reports that overlap.
    _takes_overlaps: ClassVar[bool] = False

    model: Any
    random_state: Any
    verbose: int
    _fitted: Fitted
    #: The factor that calibrates the fitted function's outputs.
    _logit_scale: float

    @abstractmethod
    def _read_training_data(
        self, X: Any, supervision: tuple[Any, ...], earlier: Learnt
    ) -> tuple[Data, Learnt]:
        """Validate the arguments of a fit, against what any `earlier` batches showed.

        Give the data, and the attributes that the targets determine.
        """

    @abstractmethod
    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        """Check the estimator's own parameters, and say what to minimise, and how."""

    def _fit(self, X: Any, *supervision: Any) -> Self:
        """Learn from these data alone."""
        with showing_progress(self.verbose):
            data, learnt = self._read_first(X, supervision)
            self._check_data(data, learnt)
            self._warn_if_uninformative(data.bags)
            model = self._model(learnt)
            data = model._prepare(data, seed=self._seed())
            learnt |= self._train(model, data, learnt)
        return self._store(learnt | {"_bags_seen": data.bags.total_bags})

    def _partial_fit(self, X: Any, *supervision: Any, **options: Any) -> Self:
        """Go on from what was learnt before, with one pass over a batch."""
        with showing_progress(self.verbose):
            if self.__sklearn_is_fitted__():
                data, learnt = self._read_training_data(X, supervision, self._learnt, **options)
                learnt = self._learnt | learnt
            else:
                data, learnt = self._read_first(X, supervision, **options)
            require_one_report(data.bags, "partial_fit")
            self._check_data(data, learnt)
            learnt |= self._train_further(self._model(learnt), data, learnt)
        n_seen = learnt.get("_bags_seen", 0.0) + data.bags.total_bags
        return self._store(learnt | {"_bags_seen": n_seen})

    def _read_first(
        self, X: Any, supervision: tuple[Any, ...], **options: Any
    ) -> tuple[Data, Learnt]:
        """Read the first data, and learn the features' number and names as well."""
        # scikit-learn's validation writes those on the estimator, so it is given a new one.
        reader, X = type(self)(**self.get_params(deep=False)), or_constant(X, supervision)
        data, of_targets = reader._read_training_data(X, supervision, {}, **options)
        return data, reader._learnt | of_targets

    def _check_data(self, data: Data, learnt: Learnt) -> None:
        """Refuse, or warn of, data that the estimator's method or its model does not suit."""
        if not isinstance(self.verbose, bool):
            check_number("verbose", self.verbose, at_least=0, whole=True)
        if not self._takes_overlaps:
            require_one_report(data.bags, type(self).__name__)

    def _warn_if_uninformative(self, bags: Bags) -> None:
        """Warn if these bags, which are all that there are, tell too little."""

    def _train(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        """Train the model on prepared data, and give the attributes that this determines."""
        if data.has_disjoint_bags and data.bags.observed.is_exact and not data.bags.are_labels:
            data = data.at_effective_sizes()
        bags = data.bags
        plain, effect = self._plain_likelihood(bags, learnt), self._given_effect(bags)
        likelihood = with_free_effect(plain, data) if effect is None else with_effect(plain, effect)
        task = self._task(bags, likelihood, learnt)
        trained = train(model, task, data, seed=self._seed(), verbose=self.verbose)
        self._check_fit(trained, data)
        return attributes_of(trained)

    def _train_further(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        """Do as `_train` does, for one batch of a stream."""
        bags, previous, n_seen = data.bags, learnt.get("_fitted"), learnt.get("_bags_seen", 0.0)
        plain, effect = self._plain_likelihood(bags, learnt), self._given_effect(bags)
        if effect is None:
            effect = effect_in_stream(plain, data, previous, learnt.get("_effect", 0.0), n_seen)
        task = self._task(bags, with_effect(plain, effect), learnt)
        earlier = None if previous is None else Trained(previous, task, learnt["_logit_scale"])
        return attributes_of(
            train_further(
                model, task, data, earlier, n_seen, seed=self._seed(), verbose=self.verbose
            )
        )

    def _check_fit(self, trained: Trained, data: Data) -> None:
        """Warn if the fit is clearly at odds with its data."""

    def _store(self, learnt: Learnt) -> Self:
        """Replace all the fitted attributes."""
        for name in self._learnt:
            delattr(self, name)
        for name, value in learnt.items():
            setattr(self, name, value)
        return self

    @property
    def _learnt(self) -> Learnt:
        """The fitted attributes."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in _PRIVATE_STATE or (name.endswith("_") and not name.startswith("_"))
        }

    @property
    def term_names_(self) -> Array:
        """With a linear model, the name of each column of ``coef_``, such as "town[north]"."""
        if not hasattr(self, "coef_"):
            raise AttributeError("term_names_ is known only after a fit with a linear model.")
        unnamed = (f"x{column}" for column in range(self.n_features_in_))
        columns = list(getattr(self, "feature_names_in_", unnamed))
        return np.array([term.name(columns) for term in self._terms.describe(len(columns))], object)

    @property
    def _terms(self) -> Terms:
        """What turns checked rows into the matrix that a linear model's ``coef_`` multiplies."""
        return getattr(self._fitted, "terms", Terms())

    def _given_effect(self, bags: Bags) -> float | None:
        """Give the random intercept's deviation, or None if it is to be fitted."""
        return None

    def _plain_likelihood(self, bags: Bags, learnt: Learnt) -> Likelihood:
        """Give the likelihood of what was observed of the bags, without a random intercept."""
        return likelihood_of(bags.observed)

    def _likelihood(self, bags: Bags) -> Likelihood:
        """Give the fitted estimator's likelihood for any bags."""
        return with_effect(self._plain_likelihood(bags, self._learnt), self._effect)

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

    def _model(self, learnt: Learnt) -> Model:
        if self.model is None:
            return Linear()
        return self.model if isinstance(self.model, Model) else self._foreign_model(learnt)

    def _foreign_model(self, learnt: Learnt) -> Model:
        """Adapt a `model` from another library, or refuse it."""
        raise ValueError(
            "model must be an instance of a class in sklearn_llp.models, such as Linear() or "
            f"Network('mlp'); got {self.model!r}."
        )

    def _check_X(self, X: Any, *, reset: bool) -> Any:
        try:
            return self._model({})._check_X(self, X, reset=reset)
        except (TypeError, ValueError) as error:
            explain_list_of_bags(X, error)
            raise

    def _seed(self) -> int:
        """Draw a seed without advancing the caller's generator, or NumPy's global one."""
        source = copy.deepcopy(0 if self.random_state is None else self.random_state)
        if isinstance(source, np.random.Generator):
            return int(source.integers(2**31 - 1))
        return int(check_random_state(source).randint(2**31 - 1))

    def _logits(self, X: Any) -> Array:
        """Give the fitted function's raw outputs, (n, K), before any calibration."""
        check_is_fitted(self)
        X = self._check_X(X, reset=False)
        self._check_prediction_memory(X.shape[0])
        return self._fitted.logits(X)

    def _check_prediction_memory(self, n_rows: int) -> None:
        """Refuse rows whose predictions would not fit in memory."""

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
            model = self._model({})
        except ValueError:  # for `fit` to report
            return tags
        model._update_tags(tags)
        return tags


class HasBagEffect:
    """For an estimator whose objective holds the random intercept, and so has it as a parameter."""

    bag_effect: Any
    _effect: float

    @property
    def bag_effect_(self) -> float:
        """The deviation of the bags' unseen effects, on the scale of the model's outputs."""
        if "_fitted" not in vars(self):
            raise AttributeError("bag_effect_ is known only after fit.")
        return self._effect

    def _given_effect(self, bags: Bags) -> float | None:
        check_number("bag_effect", self.bag_effect, at_least=0, also=("auto",))
        return None if isinstance(self.bag_effect, str) else float(self.bag_effect)


def attributes_of(trained: Trained) -> Learnt:
    """Give the result of training under the names that an estimator stores it by."""
    return {
        "_fitted": trained.fitted,
        "_logit_scale": trained.logit_scale,
        "_effect": trained.task.likelihood.bag_effect,
    }
