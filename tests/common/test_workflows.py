"""scikit-learn's tools on bags alone, with metadata routing off and on."""

import numpy as np
import pytest
import sklearn
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.inspection import permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    cross_val_predict,
    cross_validate,
    learning_curve,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp.metrics import bag_likelihood_scorer
from sklearn_llp.model_selection import BagKFold
from sklearn_llp.models import Linear

X, LABELS = linear_data(1600, n_features=2, strength=3)
X = np.column_stack([X, np.random.default_rng(1).normal(size=len(X))])
IDS = np.random.default_rng(0).permutation(len(X)) // 8
SHARES = shares(IDS, LABELS)
Y = bag_targets(IDS, SHARES)
GRID = {"baglikelihoodclassifier__model__l2": [1e6, 1.0]}


@pytest.fixture(autouse=True, params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture
def pipeline():
    return make_pipeline(StandardScaler(), BagLikelihoodClassifier())


def test_pipeline_takes_targets_or_the_direct_call(pipeline, routing):
    expected = pipeline.fit(X, Y).predict_proba(X)
    assert pipeline.score(X, Y) == pytest.approx(pipeline.score(X, LABELS), abs=0.04)
    keyword = "proportions" if routing else "baglikelihoodclassifier__proportions"
    assert_allclose(pipeline.fit(X, IDS, **{keyword: SHARES}).predict_proba(X), expected)


@pytest.mark.parametrize("scoring", [None, bag_likelihood_scorer], ids=["score", "likelihood"])
def test_searches_pick_the_better_penalty(pipeline, scoring):
    options = {"cv": BagKFold(3), "scoring": scoring, "error_score": "raise"}
    for search in (
        GridSearchCV(pipeline, GRID, **options),
        RandomizedSearchCV(pipeline, GRID, n_iter=2, random_state=0, **options),
    ):
        assert search.fit(X, Y).best_estimator_[-1].l2_ == 1.0
    assert pipeline[-1].model is None


def test_halving_search_over_steps():
    search = HalvingGridSearchCV(
        BagLikelihoodClassifier(Linear()),
        {"model__l2": [1e6, 1e5, 1.0]},
        resource="model__max_iter",
        min_resources=30,
        max_resources=90,
        cv=BagKFold(3),
        error_score="raise",
    )
    assert search.fit(X, Y).best_params_["model__l2"] == 1.0


def test_cross_validate_in_other_processes(pipeline):
    here, there = (
        cross_validate(
            pipeline, X, Y, cv=BagKFold(3), n_jobs=n_jobs, error_score="raise", params={}
        )
        for n_jobs in (1, 2)
    )
    assert_allclose(there["test_score"], here["test_score"])
    assert here["test_score"].mean() == pytest.approx(pipeline.fit(X, Y).score(X, LABELS), abs=0.04)


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
def test_learning_curve_rises(pipeline):
    options = {"cv": BagKFold(3), "scoring": bag_likelihood_scorer, "error_score": "raise"}
    _, _, scores = learning_curve(pipeline, X, Y, train_sizes=[0.1, 1.0], **options)
    assert scores[0].mean() < scores[1].mean()


def test_permutation_importance_finds_the_useless_feature(pipeline):
    importance = permutation_importance(pipeline.fit(X, Y), X, Y, random_state=0).importances_mean
    assert importance.argmin() == 2
    assert importance.max() > 0.1


def test_cross_val_predict_of_probabilities():
    folds = BagKFold(3).split(X, Y)
    proba = cross_val_predict(
        BagLikelihoodClassifier(), X, params={"bag_ids": Y}, cv=folds, method="predict_proba"
    )
    assert np.mean(proba.argmax(axis=1) == LABELS) > 0.85


def test_mistakes_say_what_to_write(pipeline):
    with pytest.raises(ValueError, match="BagKFold"):
        GridSearchCV(pipeline, GRID, error_score="raise").fit(X, Y)
    with pytest.raises(ValueError, match="label for each"):
        make_pipeline(SelectKBest(k=1), BagLikelihoodClassifier()).fit(X, Y)
    with pytest.raises(ValueError, match="bag_targets"):
        pipeline.fit(X, Y).score(X, IDS)


def test_setting_a_model_parameter_leaves_the_callers_model_alone():
    model = Linear(l2=1.0)
    assert BagLikelihoodClassifier(model).set_params(model__l2=5.0).model.l2 == 5.0
    assert model.l2 == 1.0
