"""Searches and scores on crossed reports, against the true outcomes of other rows."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    bag_targets,
    combine_targets,
    total_targets,
)
from sklearn_llp.model_selection import BagGridSearchCV

N_ROWS = 2000
TRAIN, TEST = slice(N_ROWS), slice(N_ROWS, None)
RNG = np.random.default_rng(0)
CODES = RNG.integers([8, 8, 60, 60], size=(2 * N_ROWS, 4))
X = OneHotEncoder().fit_transform(CODES)
LOGITS = X @ RNG.normal(0, np.repeat([0.8, 0.3], [16, 120]))
LABELS = RNG.logistic(size=2 * N_ROWS) < LOGITS


def groupings(rows, of_features):
    pairs = (60 * first + second for first, second in combinations(CODES[rows].T, 2))
    drawn = np.random.default_rng(1).integers(200, size=(4, N_ROWS))
    return [np.unique(each, return_inverse=True)[1] for each in (pairs if of_features else drawn)]


def counted(rows, of_features=False):
    rng = np.random.default_rng(2)
    totals = ((ids, np.bincount(ids, LABELS[rows])) for ids in groupings(rows, of_features))
    return combine_targets(
        *(
            bag_targets(ids, counts=counts + rng.normal(0, 0.5, len(counts)), count_noise=0.5)
            for ids, counts in totals
        )
    )


@pytest.mark.parametrize("of_features", [False, True])
def test_searches_and_scores_rank_models_as_true_labels_do(of_features):
    y, later, penalties = counted(TRAIN, of_features), counted(TEST, of_features), [0.03, 5, 1000]
    estimator = BagLikelihoodClassifier(bag_effect=0)
    search = BagGridSearchCV(estimator, {"model__l2": penalties}, cv=3).fit(X[TRAIN], y)
    fits = [clone(estimator).set_params(model__l2=l2).fit(X[TRAIN], y) for l2 in penalties]
    losses = [log_loss(LABELS[TEST], each.predict_proba(X[TEST])) for each in fits]
    assert search.best_index_ == np.argmin(losses) == 1
    assert_allclose(search.best_estimator_.coef_, fits[1].coef_)
    scores, truth = ([each.score(X[TEST], y) for each in fits] for y in (later, LABELS[TEST]))
    assert_allclose(scores, truth, atol=0.02)
    assert np.argmax(scores) == np.argmax(truth)


def test_named_scores_of_split_counts_rank_as_those_of_new_rows_do():
    y, estimator, penalties = counted(TRAIN), BagLikelihoodClassifier(bag_effect=0), [0.03, 5, 1000]
    names = ["accuracy", "neg_brier_score", "neg_bag_log_loss"]
    options = {"scoring": names, "refit": False, "cv": 3}
    search = BagGridSearchCV(estimator, {"model__l2": penalties}, **options).fit(X[TRAIN], y)
    fits = [clone(estimator).set_params(model__l2=l2).fit(X[TRAIN], y) for l2 in penalties]
    for name in names:
        truth = [get_scorer(name.replace("bag_", ""))(f, X[TEST], LABELS[TEST]) for f in fits]
        assert search.cv_results_[f"mean_test_{name}"].argmax() == np.argmax(truth) == 1
    with pytest.raises(ValueError, match="splits their counts"):
        search.set_params(scoring="count_dispersion", refit=True).fit(X[TRAIN], y)


@pytest.mark.parametrize(
    ("family", "scoring", "of_features"),
    [("gaussian", "neg_mean_squared_error", True), ("poisson", None, False)],
)
def test_searches_rank_regressors_as_true_values_do(family, scoring, of_features):
    rng, penalties = np.random.default_rng(0), [0.3, 20, 3000]
    years = rng.uniform(0.5, 2, 2 * N_ROWS) if family == "poisson" else np.ones(2 * N_ROWS)
    values = rng.normal(50 + 10 * LOGITS, 20)
    values = rng.poisson(years * np.exp(LOGITS / 2 - 1)) if family == "poisson" else values
    y = combine_targets(
        *(
            total_targets(ids, np.bincount(ids, values[TRAIN]), years[TRAIN])
            for ids in groupings(TRAIN, of_features)
        )
    )
    estimator = make_pipeline(OneHotEncoder(), BagLikelihoodRegressor(family=family))
    name = "baglikelihoodregressor__model__l2"
    search = BagGridSearchCV(estimator, {name: penalties}, cv=3, scoring=scoring)
    fits = (clone(estimator).set_params(**{name: l2}).fit(CODES[TRAIN], y) for l2 in penalties)
    truth = [each.score(CODES[TEST], (values / years)[TEST]) for each in fits]
    assert search.fit(CODES[TRAIN], y).best_index_ == np.argmax(truth) == 1
    assert search.score(CODES[TRAIN], y) > search.best_score_
