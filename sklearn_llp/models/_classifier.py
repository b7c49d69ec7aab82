"""A scikit-learn classifier in the role of a model, for the weighted method on labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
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

    def __init__(self, classifier: Any, classes: Array = None) -> None:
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

    @property
    def uses_hinge_loss(self) -> bool:
        classifier = self.classifier
        return isinstance(classifier, SVC | NuSVC) or getattr(classifier, "loss", None) == "hinge"

    def _fit(
        self, X: Any, bags: Bags, objective: Any, *, seed: int, verbose: int
    ) -> FittedClassifier:
        estimator = clone(self.classifier)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**{name: seed ^ place for place, name in enumerate(unseeded)})
        weights = bags.by_weight(objective.targets(bags).sum(axis=1))
        estimator.fit(X, self.classes[bags.counts.argmax(axis=1)], sample_weight=weights)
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
