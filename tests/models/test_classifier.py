"""A user's own classifier as the model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC

from sklearn_llp import BagLikelihoodClassifier, NoisyLabelClassifier
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.model_selection import BagGridSearchCV

X, LABELS = linear_data(2000, strength=3)
BAGS = make_bags(LABELS, 4, random_state=0)


def test_with_labels_it_is_the_classifier_itself():
    fitted = BagLikelihoodClassifier(LogisticRegression()).fit(X, LABELS)
    assert_allclose(fitted.estimator_.coef_, LogisticRegression().fit(X, LABELS).coef_, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_fitted_classifier_gives_the_predictions(n_classes):
    rows, codes = linear_data(1200, n_classes=n_classes, strength=3)
    frame, labels = pd.DataFrame(rows, columns=list("abcd")), np.array(list("xyz"))[codes]
    forest = RandomForestClassifier(15, min_samples_leaf=5)
    fitted = BagLikelihoodClassifier(forest).fit(frame, *make_bags(labels, 4, random_state=0))
    assert fitted.score(frame, labels) > 0.78
    assert_allclose(fitted.estimator_.predict_proba(frame), fitted.predict_proba(frame), atol=1e-9)
    assert_array_equal(fitted.estimator_.classes_, fitted.classes_)
    assert not hasattr(forest, "classes_")


def test_it_learns_an_interaction_that_the_start_misses():
    rows = np.random.default_rng(0).normal(size=(3000, 12))
    labels = rows[:, 0] * rows[:, 1] > 0
    model = make_pipeline(PolynomialFeatures(interaction_only=True), LogisticRegression())
    fitted = BagLikelihoodClassifier(model).fit(rows, *make_bags(labels, 4, random_state=0))
    assert fitted.score(rows, labels) > 0.9


def test_a_monotone_constraint_holds():
    model = HistGradientBoostingClassifier(max_iter=15, monotonic_cst=[0, 0, 0, 1])
    fitted, steps = (
        BagLikelihoodClassifier(model).fit(X, *BAGS),
        np.outer(range(-3, 4), [0, 0, 0, 1]),
    )
    assert np.all(np.diff(fitted.decision_function(X[0] + steps)) >= 0)
    assert fitted.score(X, LABELS) > 0.7


def booster(library, **options):
    module = pytest.importorskip(library)
    if library == "lightgbm":
        return module.LGBMClassifier(n_estimators=20, num_leaves=4, verbose=-1, n_jobs=1, **options)
    if library == "xgboost":
        return module.XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1, **options)
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return module.CatBoostClassifier(20, 0.3, 2, **quiet, **options)


@pytest.mark.parametrize(
    ("library", "names"),
    [
        ("lightgbm", ["spam", "ham"]),
        ("xgboost", ["spam", "ham"]),
        ("xgboost", [10, 9, -1]),
        ("catboost", ["spam", "ham"]),
        ("catboost", [10, 9, -1]),
    ],
    ids=str,
)
def test_boosters_learn_named_classes(library, names):
    rows, codes = linear_data(600, n_classes=len(names), strength=4)
    labels = np.array(names)[codes]
    from_bags = BagLikelihoodClassifier(booster(library))
    from_bags.fit(rows, *make_bags(labels, 3, random_state=0))
    from_noise = NoisyLabelClassifier(booster(library), noise_rates=0.1)
    from_noise.fit(rows, flip_labels(labels, 0.1, random_state=0))
    for fitted in (from_bags, pickle.loads(pickle.dumps(from_noise))):
        assert np.mean(fitted.predict(rows) == labels) > 0.75


@pytest.mark.parametrize(
    ("library", "name", "value"),
    [
        ("lightgbm", "scale_pos_weight", 9),
        ("lightgbm", "is_unbalance", True),
        ("lightgbm", "neg_bagging_fraction", 0.1),
        ("xgboost", "scale_pos_weight", 9),
        ("catboost", "class_weights", [1, 9]),
        ("catboost", "auto_class_weights", "Balanced"),
        ("catboost", "class_names", [1, 0]),
    ],
)
def test_a_boosters_own_class_weights_are_refused(library, name, value):
    model = booster(library, **{name: value})
    for wrapped in (model, make_pipeline(PolynomialFeatures(), model)):
        with pytest.raises(ValueError, match=name):
            BagLikelihoodClassifier(wrapped).fit(X, *BAGS)


def test_catboost_takes_a_list_of_categorical_columns():
    table = pd.DataFrame({"town": np.where(LABELS == 1, "north", "south")})
    model = booster("catboost", cat_features=["town"])
    assert BagLikelihoodClassifier(model).fit(table, LABELS).score(table, LABELS) == 1
    assert not model.is_fitted()


def test_a_neutral_class_weight_keeps_the_rate():
    fitted = BagLikelihoodClassifier(booster("xgboost", scale_pos_weight=1.0)).fit(X, LABELS)
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(LABELS.mean(), abs=0.01)


def test_a_pipeline_takes_texts():
    texts = [f"{'win' if label else 'lunch'} word{row % 7}" for row, label in enumerate(LABELS)]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    assert BagLikelihoodClassifier(model).fit(texts, *BAGS).score(texts, LABELS) == 1


def test_texts_with_noisy_labels_and_a_step_that_needs_labels():
    texts = [f"{'win' if label else 'lunch'} word{row % 7}" for row, label in enumerate(LABELS)]
    model = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=9), LogisticRegression())
    noisy = flip_labels(LABELS, 0.2, random_state=0)
    assert NoisyLabelClassifier(model, noise_rates=0.2).fit(texts, noisy).score(texts, LABELS) == 1
    assert BagLikelihoodClassifier(model).fit(texts, *BAGS).score(texts, LABELS) == 1


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
def test_a_single_positive_row():
    fitted = BagLikelihoodClassifier(LogisticRegression()).fit(
        X[:120], np.arange(120) // 10, [0.1] + [0] * 11
    )
    assert fitted.predict_proba(X[:120])[:, 1].sum() == pytest.approx(1, abs=0.1)


def test_polars_categories_and_coordinate_matrices():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(
        {"side": polars.Series(np.array(["l", "r"])[LABELS], dtype=polars.Categorical)}
    )
    model = HistGradientBoostingClassifier(max_iter=10)
    assert BagLikelihoodClassifier(model).fit(frame, *BAGS).score(frame, LABELS) == 1
    rows, model = sparse.coo_matrix(X), make_pipeline(LogisticRegression())
    assert BagLikelihoodClassifier(model).fit(rows, *BAGS).score(rows, LABELS) > 0.83


def test_its_parameters_are_searchable():
    estimator = BagLikelihoodClassifier(LogisticRegression())
    search = BagGridSearchCV(estimator, {"model__C": [1e-5, 1]}, cv=2).fit(X, *BAGS)
    assert search.best_estimator_.estimator_.C == 1


@pytest.mark.parametrize(("size", "rates"), [(1, "auto"), (1, {0: 0.4}), (3, {0: 0.4})])
def test_noisy_labels_of_three_classes(size, rates):
    rows, labels = linear_data(4000, n_classes=3, strength=8)
    bags = make_bags(flip_labels(labels, {0: 0.4}, random_state=0), size, random_state=0)
    fitted = NoisyLabelClassifier(LogisticRegression(), noise_rates=rates).fit(rows, *bags)
    assert_allclose(np.diag(fitted.noise_matrix_), [0.6, 1, 1], atol=0.05)
    best = LogisticRegression().fit(rows, labels).score(rows, labels)
    assert fitted.score(rows, labels) > best - 0.015


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsClassifier(), "does not take sample_weight"),
        (LinearSVC(), "has no predict_proba"),
        (LogisticRegression(class_weight="balanced"), "class_weight"),
        (BaggingClassifier(LogisticRegression(class_weight={1: 9})), "estimator__class_weight"),
        (LogisticRegression, "must be an instance"),
    ],
)
def test_unsuitable_classifiers_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        BagLikelihoodClassifier(model).fit(X, *BAGS)
