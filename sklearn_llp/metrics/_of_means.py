"""scikit-learn's scores of a regressor, applied to the bags' means."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from sklearn_llp._arrays import Array
from sklearn_llp._parameters import check_choice
from sklearn_llp._storage import Stored
from sklearn_llp._targets.totals import read_totals
from sklearn_llp._training.overlapping import rows_in_bags
from sklearn_llp.metrics._scorer import AsksForWeights

#: The scores that the true means are expected to win. An absolute error would favour medians.
SCORES_OF_MEANS = (
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_poisson_deviance",
)


@dataclass(frozen=True, repr=False)
class MeansScorer(AsksForWeights, Stored):
    """Scores each bag's predicted mean against its observed one, weighted by its size."""

    name: str

    def __post_init__(self) -> None:
        check_choice("For totals, the score's name", self.name, SCORES_OF_MEANS)

    def __call__(
        self, estimator: Any, X: Any, y_true: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        rates = estimator.predict(X)
        bags, _, rows = read_totals(y_true, sample_weight=sample_weight, n_rows=len(rates))
        if self.name == "r2" and bags.n_bags == 1:
            raise ValueError(
                "'r2' needs at least two bags in each fold. Use fewer folds, "
                "'neg_mean_squared_error', or the regressor's own score."
            )
        data = rows_in_bags(rates[:, None], bags, rows)[0]
        predicted = data.for_each_bag(lambda values, own: own.total(values)) / bags.sizes[:, None]
        observed, weights = bags.observed.totals / bags.sizes, bags.by_weight(bags.sizes)
        scorer = get_scorer(self.name)
        with config_context(enable_metadata_routing=False):
            return scorer(_FirstColumn(), predicted, observed, sample_weight=weights)

    def __repr__(self) -> str:
        return f"bag_scorer({self.name!r})"


class _FirstColumn(RegressorMixin, BaseEstimator):
    def predict(self, X: Array) -> Array:
        return X[:, 0]
