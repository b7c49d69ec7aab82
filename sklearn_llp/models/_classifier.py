"""A scikit-learn classifier in the role of a model, for the weighted method on labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.base import SoftLabelObjective
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._validation.columns import comes_from
from sklearn_llp.models._base import Fitted, Model

#: Log-odds beyond these are not believed, since a tree gives probabilities of 0 and 1.
_SUREST = np.log(999)


@dataclass(eq=False)
class FittedClassifier(Fitted):
    """A classifier's scores, which are positive where it predicts the second class."""

    exposes = ("estimator_",)

    estimator_: Any

    def logits(self, X: Any) -> Array:
        estimator = self.estimator_
        if hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(X)
        elif hasattr(estimator, "predict_proba"):
            scores = _log_odds(estimator.predict_proba(X))
        else:
            scores = np.where(estimator.predict(X) == estimator.classes_[1], 1.0, -1.0)
        return np.asarray(scores, dtype=float).reshape(-1, 1)


def _log_odds(proba: Array) -> Array:
    """Flatten extreme log-odds, but keep their order, which is all that ranks a rare class."""
    logs = np.log(np.maximum(np.asarray(proba, dtype=float), 1e-300))
    scores = logs[:, 1] - logs[:, 0]
    believed = np.clip(scores, -_SUREST, _SUREST)
    return believed + 0.1 * (scores - believed) / (1 + np.abs(scores - believed))


class WrappedClassifier(Model):
    """Trains a clone of `classifier`, with the objective's label weights as `sample_weight`."""

    _accepts = frozenset({"outliers"})
    _may_memorise = True

    def __init__(self, classifier: Any, classes: Array = None) -> None:
        self.check(classifier)
        self.classifier = classifier
        self.classes = classes

    @classmethod
    def check(cls, classifier: Any) -> None:
        if not (isinstance(classifier, BaseEstimator) and is_classifier(classifier)):
            raise ValueError(
                "model must be an instance of a class in sklearn_llp.models, such as Linear(), or "
                f"a scikit-learn classifier that takes sample_weight; got {classifier!r}."
            )
        if not has_fit_parameter(classifier, "sample_weight"):
            raise ValueError(
                f"{type(classifier).__name__}.fit does not take sample_weight, which is how the "
                "weighted method corrects for noise. Use a classifier that does, and put any "
                "Pipeline or search around NoisyLabelClassifier."
            )
        if getattr(classifier, "class_weight", None) is not None:
            raise ValueError(
                "The weighted method sets the classes' weights itself, and the model's "
                "class_weight would undo or distort them. Leave it at None. To favour a class, "
                "move the threshold on predict_proba, or give alpha in place of noise_rates."
            )
        if get_tags(classifier).input_tags.pairwise:
            raise ValueError("model cannot take a precomputed kernel. Give it the kernel itself.")

    def _check_loss(self, loss: str) -> None:
        inner = self.classifier
        is_hinge = isinstance(inner, SVC | NuSVC) or getattr(inner, "loss", None) == "hinge"
        if loss != "log" and not (loss == "hinge" and is_hinge):
            raise ValueError(f"{self._name} has its own loss, and would ignore loss={loss!r}.")

    @property
    def _name(self) -> str:
        return type(self.classifier).__name__

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedClassifier:
        bags, objective = data.bags, task.objective
        if not isinstance(objective, SoftLabelObjective) or not bags.are_labels:
            raise ValueError(
                f"{self._name} takes labels only: bags would give some rows negative weights, "
                "which scikit-learn's classifiers mishandle. Use a model from sklearn_llp.models."
            )
        estimator = clone(self.classifier)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**{name: seed ^ place for place, name in enumerate(unseeded)})
        soft_labels = objective.soft_labels(bags)
        weights = bags.by_weight(soft_labels.sum(axis=1))
        estimator.fit(data.X, self.classes[soft_labels.argmax(axis=1)], sample_weight=weights)
        if verbose:
            print(f"[{type(estimator).__name__}] fitted to {bags.n_rows} weighted rows")
        return FittedClassifier(estimator)

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        # A DataFrame goes through as it is, since the classifier may read its dtypes.
        return validate_data(
            estimator,
            X,
            reset=reset,
            skip_check_array=comes_from(X, "pandas") and X.ndim == 2,
            accept_sparse="csr",
            ensure_all_finite=False,
        )

    def _update_tags(self, tags: Tags) -> None:
        own = get_tags(self.classifier).input_tags
        for name in ("sparse", "allow_nan", "positive_only"):
            setattr(tags.input_tags, name, getattr(own, name))
