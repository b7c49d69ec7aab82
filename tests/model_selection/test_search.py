"""The searches and the named scorers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
)
from sklearn_llp.datasets import flip_labels
from sklearn_llp.exceptions import UninformativeBagsWarning
from sklearn_llp.metrics import (
    bag_likelihood_scorer,
    bag_scorer,
    estimate_metrics,
    noisy_accuracy_scorer,
    noisy_likelihood_scorer,
)
from sklearn_llp.model_selection import (
    BagGridSearchCV,
    BagKFold,
    BagRandomizedSearchCV,
    noise_rate_grid,
)

X, LABELS = linear_data(2400, strength=4)
IDS = np.random.default_rng(0).permutation(2400) // 6
SHARES = shares(IDS, LABELS)
Y = bag_targets(IDS, SHARES)
NOISY = flip_labels(LABELS, {1: 0.4, 0: 0.1}, random_state=0)
GRID = {"model__l2": [1e7, 10]}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "cls", [BagLikelihoodClassifier, PropMatchClassifier, EasyLLPClassifier, DAClassifier]
)
def test_the_direct_call_searches_a_pipeline(cls, routing):
    pipeline = make_pipeline(StandardScaler(), cls())
    name = f"{cls.__name__.lower()}__model__l2"
    with sklearn.config_context(enable_metadata_routing=routing):
        search = BagGridSearchCV(pipeline, {name: [1e12, 10]}, cv=3).fit(X, IDS, SHARES)
        assert search.score(X, IDS, SHARES) == pytest.approx(search.best_score_, abs=0.1)
    assert search.best_params_ == {name: 10}
    assert (search.cv, search.scoring) == (3, None)


def test_it_equals_the_stock_search_with_the_right_settings():
    weights = np.random.default_rng(0).integers(1, 3, len(X))
    proportions = np.bincount(IDS, weights * LABELS) / np.bincount(IDS, weights)
    y = bag_targets(IDS, proportions, multiplicity=weights)
    options = {"cv": BagKFold(), "scoring": bag_likelihood_scorer}
    stock = GridSearchCV(BagLikelihoodClassifier(), GRID, **options).fit(X, y)
    ours = BagGridSearchCV(BagLikelihoodClassifier(), GRID)
    ours.fit(X, bag_ids=IDS, proportions=proportions, sample_weight=weights)
    for each in (pickle.loads(pickle.dumps(ours)), clone(ours).fit(X, y)):
        assert_allclose(each.cv_results_["mean_test_score"], stock.cv_results_["mean_test_score"])
        assert_allclose(each.predict_proba(X), stock.predict_proba(X))


def test_random_draws_and_several_named_scores():
    search = BagRandomizedSearchCV(
        PropMatchClassifier(),
        {"model__l2": loguniform(0.1, 1e3)},
        n_iter=3,
        scoring=["accuracy", "roc_auc", "f1", "neg_log_loss"],
        refit="f1",
        random_state=0,
    ).fit(X, IDS, SHARES)
    for name in search.scoring:
        found = search.cv_results_[f"mean_test_{name}"][search.best_index_]
        whole = estimate_metrics(Y, search.predict_proba(X))[name.removeprefix("neg_")]
        error = whole.standard_error
        assert abs(found) == pytest.approx(whole.value, abs=error)
        assert found == pytest.approx(get_scorer(name)(search, X, LABELS), abs=3 * error)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"cv": KFold(3)}, (IDS, SHARES), "cut"),
        ({"scoring": "average_precision"}, (IDS, SHARES), "must be one of 'accuracy'"),
        ({}, (Y, SHARES), "already hold"),
        ({}, (None,), "requires y"),
    ],
)
def test_errors_are_raised(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        BagGridSearchCV(BagLikelihoodClassifier(), GRID, **options).fit(X, *arguments)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("proportions", [SHARES, SHARES[IDS], dict(enumerate(SHARES))])
def test_a_stock_search_given_ids_names_ours(proportions):
    search = GridSearchCV(BagLikelihoodClassifier(), GRID, cv=2, error_score="raise")
    with pytest.raises(ValueError, match="BagGridSearchCV"):
        search.fit(X, IDS, proportions=proportions)


def test_a_stock_search_may_route_proportions_beside_a_group_splitter():
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = BagLikelihoodClassifier().set_score_request(proportions=True)
        params = {"proportions": SHARES[IDS], "groups": IDS}
        routed = cross_val_score(estimator, X, IDS, cv=GroupKFold(3), params=params)
    assert_allclose(routed, cross_val_score(estimator, X, Y, cv=GroupKFold(3), groups=IDS))


def test_rates_are_found_where_the_data_tell_them_and_are_simple_elsewhere():
    grid = {"noise_rates": noise_rate_grid([0, 1], [0, 0.1, 0.4])}
    search = BagGridSearchCV(NoisyLabelClassifier(), grid, cv=3)
    assert search.fit(X, NOISY).best_params_ == {"noise_rates": {0: 0.1, 1: 0.4}}
    for seed in range(3):
        rows, labels = linear_data(200, strength=0.7, seed=seed)
        assert len(set(search.fit(rows, labels).best_params_["noise_rates"].values())) == 1


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_alpha_is_judged_by_the_true_classes(scoring):
    pipeline = make_pipeline(StandardScaler(), NoisyLabelClassifier())
    grid = {"noisylabelclassifier__alpha": [0.5, 0.35, 0.2]}
    search = BagGridSearchCV(pipeline, grid, cv=3, scoring=scoring).fit(X, NOISY)
    assert search.best_index_ == 1  # (1 - 0.4 + 0.1) / 2
    assert search.best_score_ == pytest.approx(np.mean(search.predict(X) == LABELS), abs=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_labels_a_named_scorer_is_that_of_scikit_learn(n_classes):
    rows, labels = linear_data(500, n_classes=n_classes)
    fitted = LogisticRegression().fit(rows, labels)
    names = ["accuracy", "balanced_accuracy", "neg_log_loss", "f1_macro", "recall_macro"]
    for name in names + (["f1", "roc_auc"] if n_classes == 2 else ["roc_auc_ovr"]):
        expected = get_scorer(name)(fitted, rows, labels)
        assert bag_scorer(name)(fitted, rows, labels) == pytest.approx(expected)


def test_every_number_of_the_report_has_a_scorer_that_prefers_the_better_model():
    good, poor = (
        LogisticRegression(C=C).fit(X + shift, LABELS) for C, shift in [(1, 0), (1e-3, 1)]
    )
    names = set(estimate_metrics(Y, good.predict_proba(X))) - {"confusion_matrix"}
    for name in names - {"prior_bag_log_loss", "precision", "recall", "roc_auc"}:
        assert bag_scorer(name)(good, X, Y) > bag_scorer(name)(poor, X, Y), name
    assert all(np.isfinite(bag_scorer(name)(good, X, Y)) for name in names)


def test_a_fold_of_one_class_gives_a_number():
    fitted = LogisticRegression().fit(X, LABELS)
    with pytest.warns(UninformativeBagsWarning, match="undefined"):
        assert bag_scorer("roc_auc")(fitted, X[:9], np.ones(9, int)) == 0.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rare", [2, -1])
def test_a_class_that_a_fold_lacks_leaves_finite_scores(rare):
    labels = np.append(rare, NOISY[1:600])
    names = np.unique(labels)
    matrix = 0.7 * np.eye(3) + 0.1
    rates = [*noise_rate_grid(labels, [0, 0.1])[:3], pd.DataFrame(matrix, names, names)]
    for scoring in (
        noisy_likelihood_scorer,
        noisy_accuracy_scorer(0.1),
        noisy_accuracy_scorer(matrix),
    ):
        options = {"scoring": scoring, "cv": 3, "error_score": "raise"}
        search = GridSearchCV(NoisyLabelClassifier(), {"noise_rates": rates}, **options)
        assert np.isfinite(search.fit(X[:600], labels).cv_results_["mean_test_score"]).all()


def test_no_fold_has_a_lone_bag():
    ids = np.repeat(np.arange(12), [5000, 3000, 900, *[5] * 9])
    assert min(len(set(ids[test])) for _, test in BagKFold(5).split(ids, groups=ids)) == 2


@pytest.mark.parametrize("form", ["collapsed", "repeated", "soft"])
def test_bags_of_identical_rows_have_an_exact_accuracy(form):
    rng = np.random.default_rng(0)
    rows, trials, ids = X[:200], rng.integers(5, 20, 200), np.arange(200)
    wins = rng.binomial(trials, expit(rows[:, 0]))
    fitted = BagLikelihoodClassifier().fit(X, Y)
    right = np.where(fitted.predict(rows) == 1, wins, trials - wins)
    expected = np.mean(right / trials) if form == "soft" else right.sum() / trials.sum()
    if form == "repeated":
        rows, ids = rows.repeat(trials, axis=0), ids.repeat(trials)
    y = bag_targets(ids, wins / trials, multiplicity=trials if form == "collapsed" else None)
    assert fitted.score(rows, y) == pytest.approx(expected)
    if form != "repeated":
        assert bag_scorer("accuracy")(fitted, rows, y) == pytest.approx(expected)
