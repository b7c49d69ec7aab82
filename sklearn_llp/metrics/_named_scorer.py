"""Scorers for the metrics that `estimate_metrics` gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._noise_rates.consensus import consensus_labels
from sklearn_llp._parameters import check_choice, check_flag
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp._storage import Stored
from sklearn_llp._targets.supervision import require_counts
from sklearn_llp._validation.noise_matrix import check_rates, noise_matrix
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import UninformativeBagsWarning
from sklearn_llp.metrics._count_metrics import OF_LIKELIHOOD, count_metrics
from sklearn_llp.metrics._estimate import departure_from_random, expected_means
from sklearn_llp.metrics._likelihood import bag_log_loss
from sklearn_llp.metrics._of_means import SCORES_OF_MEANS, MeansScorer
from sklearn_llp.metrics._positive_class import in_stated_order, positive_last
from sklearn_llp.metrics._predictions import read_predictions
from sklearn_llp.metrics._row_metrics import row_metrics
from sklearn_llp.metrics._scorer import AsksForWeights

_OF_ROWS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "roc_auc")
_ROW_LOSSES = ("log_loss", "brier_score")
#: The best value of each metric for which higher is not better.
_IDEALS = dict.fromkeys([*_ROW_LOSSES, "bag_log_loss", "prior_bag_log_loss", "count_bias"], 0) | {
    "count_slope": 1,
    "count_dispersion": 1,
}
#: Each name that a scorer takes, with its metric. scikit-learn's own spellings are among them.
_METRIC_OF = {name: name for name in (*_OF_ROWS, *_IDEALS, "likelihood_gain")}
_METRIC_OF |= {f"neg_{name}": name for name in (*_ROW_LOSSES, "bag_log_loss")}
_METRIC_OF |= {f"{name}_macro": name for name in ("precision", "recall", "f1")}
_METRIC_OF |= {"roc_auc_ovr": "roc_auc"}


def bag_scorer(
    name: str, *, noise_rates: Any = None, assume_random_bags: bool = False
) -> "_NamedScorer | MeansScorer":
    """Make a scorer that estimates a metric from bags, for scikit-learn's own tools.

    Parameters
    ----------
    name : str
        Any number that :func:`estimate_metrics` gives, such as "accuracy", "roc_auc" or "f1", or
        one of "neg_log_loss", "neg_brier_score", "precision_macro", "recall_macro", "f1_macro"
        and "roc_auc_ovr". On bags that do not look random, or that give no counts, a metric of
        rows is its expected value given what was observed. For a regressor, "r2",
        "neg_mean_squared_error", "neg_root_mean_squared_error" and "neg_mean_poisson_deviance"
        score the bags' means, weighted by their sizes.
    noise_rates, assume_random_bags
        As in :func:`estimate_metrics`.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, to pass as ``scoring``. Higher is better: a loss is negated,
        and a metric with an ideal value gives the negated distance from it.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_llp import BagLikelihoodClassifier, bag_targets
    >>> from sklearn_llp.datasets import make_bags
    >>> from sklearn_llp.metrics import bag_scorer
    >>> from sklearn_llp.model_selection import BagKFold
    >>> X, labels = make_classification(4000, class_sep=2, random_state=0)
    >>> y = bag_targets(*make_bags(labels, 4, random_state=0))
    >>> scorer, classifier = bag_scorer("roc_auc"), BagLikelihoodClassifier()
    >>> bool(cross_val_score(classifier, X, y, cv=BagKFold(), scoring=scorer).mean() > 0.95)
    True
    """
    check_choice("The metric's name", name, [*_METRIC_OF, *SCORES_OF_MEANS])
    if name in SCORES_OF_MEANS:
        if noise_rates is not None or assume_random_bags:
            raise ValueError(f"{name!r} scores the bags' means, and takes no other arguments.")
        return MeansScorer(name)
    if noise_rates is not None:
        check_rates(noise_rates)
    check_flag("assume_random_bags", assume_random_bags)
    return _NamedScorer(name, noise_rates, assume_random_bags)


@dataclass(frozen=True, eq=False, repr=False)
class _NamedScorer(AsksForWeights, Stored):
    name: str
    noise_rates: Any = None
    assume_random_bags: bool = False

    @property
    def is_of_rows(self) -> bool:
        return _METRIC_OF[self.name] in (*_OF_ROWS, *_ROW_LOSSES)

    def __call__(
        self, estimator: Any, X: Any, y_true: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        metric = _METRIC_OF[self.name]
        proba, classes = in_stated_order(estimator, y_true, estimator.predict_proba(X))
        options: Any = {"classes": classes, "sample_weight": sample_weight}
        if metric == "bag_log_loss" and self.noise_rates is None:  # the baseline is not needed
            return -bag_log_loss(y_true, proba, **options)
        read = read_predictions(y_true, proba, needs_counts=None, **options)
        (bags, classes, _), table = positive_last(y_true, *read)
        if self.is_of_rows and bags.observed.has_annotators:
            bags = consensus_labels(bags)
        if not (self.is_of_rows or metric in OF_LIKELIHOOD or bags.observed.gives_counts):
            require_counts(bags, repr(self))
        matrix = None if self.noise_rates is None else noise_matrix(self.noise_rates, classes)
        if self.is_of_rows:
            means = self._row_means(table, bags, matrix)
            estimates = row_metrics(means, 0.95, macro=self.name.endswith("_macro"))
        else:
            estimates = count_metrics(table if matrix is None else table @ matrix, bags, 0.95)
        value = estimates[metric].value
        if np.isnan(value).any():
            # A search would rank NaN last for every candidate, and then take the first.
            value = _IDEALS.get(metric, 0.5)
            warn(
                f"{self.name!r} is undefined on these bags, as when they hold one class, so it "
                f"was taken as {value}. Use fewer folds.",
                UninformativeBagsWarning,
            )
        return float(-np.abs(value - _IDEALS[metric]).sum() if metric in _IDEALS else value)

    def _row_means(self, proba: Array, bags: Bags, matrix: Array | None) -> RowMeans:
        """Use the unbiased estimates where they hold, and otherwise those of a model."""
        is_unbiased = bags.has_disjoint_counts and (
            self.assume_random_bags
            or bags.n_rows == bags.n_bags
            or (bags.total_bags >= 2 and not departure_from_random(proba, bags).is_probable)
        )
        return RowMeans(proba, bags, matrix) if is_unbiased else expected_means(proba, bags, matrix)

    def __repr__(self) -> str:
        rates = "" if self.noise_rates is None else f", noise_rates={self.noise_rates!r}"
        assumed = ", assume_random_bags=True" if self.assume_random_bags else ""
        return f"bag_scorer({self.name!r}{rates}{assumed})"
