"""A scikit-learn classifier in the role of a model. It takes only weights on rows' labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sklearn_llp._arrays import Array
from sklearn_llp._objectives import link
from sklearn_llp._training.data import Data, take_rows
from sklearn_llp._training.task import Task
from sklearn_llp._validation.columns import comes_from
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._wrapped import Wrapped, last_step

#: Log-odds beyond these are not believed, since a tree gives probabilities of 0 and 1.
_SUREST = float(np.log(999))
#: A chance of a class that is not worth a copy of its row.
_NEGLIGIBLE = 1e-4
#: The parameters by which scikit-learn, LightGBM, XGBoost and CatBoost favour a class, and the
#: value besides None at which each does not.
_CLASS_WEIGHTS: dict[str, Any] = {
    **dict.fromkeys(["class_weight", "class_weights", "class_prior", "priors"]),
    **dict.fromkeys(["is_unbalance", "unbalance", "unbalanced_sets"], False),
    **{
        f"{side}_{name}": 1
        for side in ("pos", "neg")
        for name in ("bagging_fraction", "bagging", "sub_row", "subsample")
    },
    "scale_pos_weight": 1,
    "auto_class_weights": "None",
    "fit_prior": True,
}


@dataclass(eq=False)
class FittedClassifier(Fitted):
    """A classifier's scores, which are positive where it predicts the second class."""

    exposes = ("estimator_",)

    estimator_: Any
    #: `_SUREST` at the fit. Older files get the default, so it must not change.
    surest: float = float(np.log(999))

    def logits(self, X: Any) -> Array:
        estimator = self.estimator_
        if hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(X)
        elif hasattr(estimator, "predict_proba"):
            scores = _log_odds(estimator.predict_proba(X), self.surest)
        else:
            scores = np.where(estimator.predict(X) == estimator.classes_[1], 1.0, -1.0)
        return np.asarray(scores, dtype=float).reshape(-1, 1)


class FittedSoftClassifier(FittedClassifier):
    """The logits of a classifier's own probabilities, over all the estimator's classes."""

    def __init__(self, estimator_: Any, positions: Array, n_classes: int) -> None:
        self.estimator_, self.positions, self.n_classes = estimator_, positions, n_classes

    def logits(self, X: Any) -> Array:
        own = self.estimator_.predict_proba(X)
        proba = np.zeros((len(own), self.n_classes))
        proba[:, self.positions] = own
        return link.logits_of(np.log(np.maximum(proba, 1e-12)))


def _log_odds(proba: Array, surest: float) -> Array:
    """Flatten extreme log-odds, but keep their order, which is all that ranks a rare class."""
    logs = np.log(np.maximum(np.asarray(proba, dtype=float), 1e-300))
    scores = logs[:, 1] - logs[:, 0]
    believed = np.clip(scores, -surest, surest)
    return believed + 0.1 * (scores - believed) / (1 + np.abs(scores - believed))


class WrappedClassifier(Wrapped):
    """Trains a clone of a classifier, with the objective's label weights as `sample_weight`."""

    _may_memorise = True

    def __init__(self, classifier: Any, classes: Array = None) -> None:
        self.check(classifier)
        self.wrapped = classifier
        self.classes = classes

    @classmethod
    def check(cls, classifier: Any) -> None:
        has_tags = hasattr(type(classifier), "__sklearn_tags__")
        if not (has_tags and is_classifier(classifier)):
            raise ValueError(
                "model must be an instance of a class in sklearn_llp.models, such as Linear(), or "
                f"a scikit-learn classifier that takes sample_weight; got {classifier!r}."
            )
        classifier = last_step(classifier)[1]
        if not has_fit_parameter(classifier, "sample_weight"):
            raise ValueError(
                f"{type(classifier).__name__}.fit does not take sample_weight, which is how it "
                "would learn from uncertain labels. Use a classifier that does, and put any "
                "search around this estimator."
            )
        for name, value in classifier.get_params().items():
            if _favours_a_class(name.rpartition("__")[2], value):
                raise ValueError(
                    f"This estimator sets the labels' weights itself, and the model's {name}="
                    f"{value!r} would distort them. Leave it at its default. To favour a class, "
                    "move the threshold on predict_proba, or give alpha in place of noise_rates."
                )
        if classifier.get_params().get("class_names") is not None:
            raise ValueError("The targets name the classes. Leave the model's class_names out.")
        if get_tags(classifier).input_tags.pairwise:
            raise ValueError("model cannot take a precomputed kernel. Give it the kernel itself.")

    def _check_loss(self, loss: str) -> None:
        inner = last_step(self.wrapped)[1]
        is_hinge = isinstance(inner, SVC | NuSVC) or getattr(inner, "loss", None) == "hinge"
        if loss != "log" and not (loss == "hinge" and is_hinge):
            raise ValueError(f"{self._name} has its own loss, and would ignore loss={loss!r}.")

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedClassifier:
        bags = data.bags
        if (soft := task.objective.soft_labels(bags)) is not None:
            if not bags.are_labels:
                raise ValueError(
                    f"{self._name} takes labels only with this method: bags would give some rows "
                    "negative weights. Use method='forward', and a classifier with predict_proba."
                )
            weights = bags.by_weight(soft.sum(axis=1))
            labels = self._labels(soft.argmax(axis=1))
            return FittedClassifier(self._trained(data.X, labels, weights, seed, verbose), _SUREST)
        if not hasattr(self.wrapped, "predict_proba"):
            raise ValueError(
                f"{self._name} has no predict_proba, which these targets need. Use a classifier "
                "that has, or wrap it in CalibratedClassifierCV."
            )
        # Each row is shown once for each class that it may have.
        soft = bags.soft_labels
        is_shown = soft > _NEGLIGIBLE
        # A fold may lack a rare class, but a classifier needs two.
        if is_shown.any(axis=0).sum() < 2:
            is_shown[soft.argmax(axis=0), np.arange(bags.n_classes)] = True
        rows, codes = np.nonzero(is_shown)
        weights = soft[rows, codes].clip(min=_NEGLIGIBLE) * bags.bag_copies[rows]
        estimator = self._trained(
            take_rows(data.X, rows), self._labels(codes), weights, seed, verbose
        )
        return FittedSoftClassifier(estimator, np.unique(codes), bags.n_classes)

    def _labels(self, codes: Array) -> Array:
        """XGBoost takes nothing but 0, 1, ...; other classifiers get the classes themselves."""
        if comes_from(last_step(self.wrapped)[1], "xgboost"):
            return np.unique(codes, return_inverse=True)[1]
        return self.classes[codes]


def _favours_a_class(name: str, value: Any) -> bool:
    if name not in _CLASS_WEIGHTS or value is None:
        return False
    return not (np.isscalar(value) and value == _CLASS_WEIGHTS[name])
