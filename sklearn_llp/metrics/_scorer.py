"""A scorer that knows which class each column of `predict_proba` is for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_llp._storage import Stored
from sklearn_llp.metrics._positive_class import in_stated_order


class AsksForWeights:
    """Has a search pass on its `sample_weight`, since a weighted fit should be scored with it."""

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # Without routing, a search over several metrics asks this of each scorer.
        return True


@dataclass(frozen=True, repr=False)
class NegatedLossScorer(AsksForWeights, Stored):
    """Calls ``loss(y, proba, classes=..., sample_weight=...)``, and negates it.

    `make_scorer` would not pass the estimator's classes, which a fold that lacks one needs.
    """

    loss: Callable[..., float]
    name: str

    def __call__(
        self, estimator: Any, X: Any, y_true: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        proba, classes = in_stated_order(estimator, y_true, estimator.predict_proba(X))
        return -self.loss(y_true, proba, classes=classes, sample_weight=sample_weight)

    def __repr__(self) -> str:
        return self.name
