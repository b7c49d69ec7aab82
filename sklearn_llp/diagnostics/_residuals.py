"""How far each bag's count is from its prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from sklearn_llp._arrays import Array
from sklearn_llp._nested import final_step
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.noisy import forward
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._targets.counts import bag_targets
from sklearn_llp._training.effect_size import allowing_for_effect, residuals_of
from sklearn_llp.diagnostics._totals import read_fitted_totals
from sklearn_llp.metrics._positive_class import stated_order
from sklearn_llp.metrics._predictions import read_logits


@dataclass(frozen=True, eq=False, repr=False)
class BagResiduals(Stored, PrintsAsTables):
    """The result of :func:`bag_residuals`. It prints the bags that are furthest out.

    Attributes
    ----------
    bag_ids : ndarray of shape (n_bags,)
        The bags' ids. A labelled row has None.
    z : ndarray of shape (n_bags,) or (n_bags, n_classes)
        How many standard deviations each count is above its prediction. For two classes it is
        that of the positive one.
    bag_effect : float
        The deviation of the bags' unseen effects that `z` allows for.
    """

    bag_ids: Array
    z: Array
    bag_effect: float

    def _blocks(self) -> list[str | Table]:
        z = self.z.reshape(len(self.z), -1)
        furthest = z[np.arange(len(z)), np.abs(z).argmax(axis=1)]
        order = np.argsort(-np.abs(furthest), kind="stable")[:10]
        return [
            f"The furthest of {len(z):,} bags from their predictions, in standard deviations, "
            f"allowing for a bag effect of {self.bag_effect:.2g}.",
            [["bag", "z"], *([str(self.bag_ids[bag]), f"{furthest[bag]:+.1f}"] for bag in order)],
        ]


def bag_residuals(estimator: Any, X: Any, y: Any, proportions: Any = None) -> BagResiduals:
    """Measure how far each bag's count or total is from a fitted estimator's prediction.

    Under a right model the distances have a deviation of about one. One beyond five suggests a
    typing error, or a bag unlike the rest.

    Parameters
    ----------
    estimator : fitted classifier, BagLikelihoodRegressor or Pipeline
        Its own ``bag_effect_`` and ``noise_matrix_`` are allowed for. Without the first, the
        effect is estimated from these bags.
    X : array-like or sparse matrix of shape (n_rows, n_features)
        The rows.
    y : array-like of shape (n_rows,)
        Any targets, or bag ids beside `proportions`.
    proportions : array-like, dict, Series or DataFrame, default=None
        As in an estimator's ``fit``. For a regressor, the means.

    Returns
    -------
    BagResiduals
        It has ``bag_ids`` and ``z``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.datasets import make_bags
    >>> from sklearn_llp.diagnostics import bag_residuals
    >>> X, labels = make_classification(4000, random_state=0)
    >>> bag_ids, proportions = make_bags(labels, 40, random_state=0)
    >>> classifier = BagLikelihoodClassifier().fit(X, bag_ids, proportions)
    >>> proportions[7] = 1.0
    >>> residuals = bag_residuals(classifier, X, bag_ids, proportions)
    >>> int(residuals.bag_ids[residuals.z.argmax()])
    7
    """
    if is_regressor(estimator):
        family, raw = read_fitted_totals(estimator, X, y, proportions)
        z = residuals_of(family, raw).z[:, 0]
        return BagResiduals(raw.bags.ids_or_none, z, family.bag_effect)
    y = y if proportions is None else bag_targets(y, proportions)
    order, classes = stated_order(estimator, y), np.asarray(estimator.classes_)
    logits = read_logits(y, estimator.predict_proba(X)[:, order], classes=classes[order])
    bags, inner = logits.bags, final_step(estimator)[0]
    matrix = getattr(inner, "noise_matrix_", np.eye(bags.n_classes))
    likelihood = forward(matrix[np.ix_(order, order)], likelihood_of(bags.observed))
    effect = getattr(inner, "bag_effect_", None)
    effect = allowing_for_effect(likelihood, logits) if effect is None else effect
    z = residuals_of(with_effect(likelihood, effect), logits).z
    z = z[:, 0] if bags.n_classes == 2 else z[:, np.argsort(order)]
    return BagResiduals(bags.ids_or_none, z, effect)
