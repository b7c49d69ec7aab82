"""The estimate behind `score`, the bag log loss, and its scorer."""

import itertools
import pickle

import numpy as np
import pytest
import sklearn
from bag_helpers import bag_table, linear_data
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp._statistics.count_errors import _estimate_accuracy, accuracy_from_counts
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.datasets import make_bags
from sklearn_llp.metrics import bag_likelihood_scorer, bag_log_loss
from sklearn_llp.model_selection import BagKFold
from sklearn_llp.models import Linear


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_estimate_is_exactly_unbiased_over_all_dealings(n_classes):
    labels, predicted = np.array([0, 1, 2, 1, 0, 0]) % n_classes, np.array([0, 1, 0, 1, 1, 0])
    dealings = map(np.array, set(itertools.permutations([0, 1, 1, 2, 2, 2])))
    errors = np.eye(n_classes)[predicted] - np.eye(n_classes)[labels]
    tables = (bag_table(index, labels, n_classes) for index in dealings)
    scores = [_estimate_accuracy(bags.total(errors), bags) for bags in tables]
    assert np.mean(scores) == pytest.approx(np.mean(predicted == labels))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_score_is_unbiased_with_unequal_bags_and_unequal_noise(n_classes):
    rng = np.random.default_rng(0)
    index, deviation = np.repeat(np.arange(6), [1, 2, 3, 5, 8, 13]), np.linspace(1, 0.3, 6)
    labels = rng.integers(n_classes, size=32)
    predicted = np.where(rng.random(32) < 0.7, labels, 0)
    scores = []
    for _ in range(1500):
        bags = bag_table(rng.permutation(index), labels, n_classes, noise=deviation**2)
        noise = deviation[:, None] * rng.normal(size=(6, n_classes))
        noise = noise[:, :1] * [-1, 1] if n_classes == 2 else noise - noise.mean(1, keepdims=True)
        noisy = bags.with_arrays({"counts": bags.observed.counts + noise})
        errors = bags.total(np.eye(n_classes)[predicted]) - noisy.observed.counts
        scores.append(_estimate_accuracy(errors, noisy))
    error = np.std(scores) / np.sqrt(len(scores))
    assert abs(np.mean(scores) - np.mean(predicted == labels)) < 3 * error < 0.05


def test_score_counts_weights_and_multiplicities_as_copies():
    rng = np.random.default_rng(1)
    index, (labels, predicted) = np.arange(12) % 4, rng.integers(3, size=(2, 12))
    copies = rng.integers(1, 4, size=12)
    collapsed = bag_table(index, labels, 3, copies, weights=np.array([2.0, 1, 1, 1]))
    rows = np.repeat(np.arange(12), copies)
    again = rows[index[rows] == 0]
    both = np.concatenate([rows, again])
    expanded = bag_table(np.append(index[rows], np.full(len(again), 4)), labels[both], 3)
    logits = np.eye(3)[predicted]
    expected = accuracy_from_counts(InMemoryData(logits[both], expanded))
    assert accuracy_from_counts(InMemoryData(logits, collapsed)) == pytest.approx(expected)


def test_bag_log_loss_is_close_to_enumeration():
    proba, counts = np.random.default_rng(2).uniform(0.1, 0.9, size=(3, 8)), [0, 3, 6]
    labels = np.array(list(itertools.product([0, 1], repeat=8)))
    exact = [
        -np.log(np.where(labels, p, 1 - p).prod(axis=1)[labels.sum(axis=1) == count].sum())
        for p, count in zip(proba, counts, strict=True)
    ]
    y = bag_targets(np.repeat([0, 1, 2], 8), counts=counts)
    assert bag_log_loss(y, proba.ravel()) == pytest.approx(np.mean(exact), abs=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("absent", ["a", "b"])
def test_scorer_when_a_fold_lacks_a_string_class(n_classes, absent):
    X, codes = linear_data(200, n_classes=n_classes)
    labels = np.array(["a", "b", "c"])[codes]
    model, fold = LogisticRegression().fit(X, labels), labels != absent
    expected = log_loss(labels[fold], model.predict_proba(X[fold]), labels=model.classes_)
    assert bag_likelihood_scorer(model, X[fold], labels[fold]) == pytest.approx(-expected)


def test_scorer_matches_named_bags_to_the_estimators_classes():
    X, codes = linear_data(300, n_classes=3)
    labels = np.array(["a", "b", "c"])[codes]
    model, fold = LogisticRegression().fit(X, labels), codes != 1
    ids, proportions = make_bags(labels[fold], 5, random_state=0)
    unnamed = bag_targets(ids, np.column_stack([1 - proportions, 0 * proportions, proportions]))
    expected = bag_log_loss(unnamed, model.predict_proba(X[fold]))
    score = bag_likelihood_scorer(model, X[fold], bag_targets(ids, proportions))
    assert score == pytest.approx(-expected)


def test_scorer_gives_a_class_unseen_in_training_no_probability():
    X, labels = linear_data(200, n_classes=3)
    model = LogisticRegression().fit(X[labels != 1], labels[labels != 1])
    expected = log_loss(labels, np.insert(model.predict_proba(X), 1, 0, axis=1))
    assert bag_likelihood_scorer(model, X, labels) == pytest.approx(-expected)


@pytest.mark.parametrize("routing", [False, True])
def test_scorer_in_a_search_of_bags(routing):
    X, labels = linear_data(400)
    y = bag_targets(*make_bags(np.array(["no", "yes"])[labels], 4, random_state=0))
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            BagLikelihoodClassifier(),
            {"model__l2": [1e4, 1.0]},
            scoring={"likelihood": pickle.loads(pickle.dumps(bag_likelihood_scorer))},
            refit="likelihood",
            cv=BagKFold(2),
            error_score="raise",
        ).fit(X, y)
    assert search.best_params_ == {"model__l2": 1.0}


def test_scorer_is_routed_sample_weight():
    X, labels = linear_data(200)
    params = {"sample_weight": np.arange(200) % 4}
    with sklearn.config_context(enable_metadata_routing=True):
        model = BagLikelihoodClassifier(Linear(1.0)).set_fit_request(sample_weight=True)
        scores = cross_val_score(
            model, X, labels, scoring=bag_likelihood_scorer, cv=KFold(2), params=params
        )
    weights = params["sample_weight"]
    proba = model.fit(X[100:], labels[100:], sample_weight=weights[100:]).predict_proba(X[:100])
    assert scores[0] == pytest.approx(-log_loss(labels[:100], proba, sample_weight=weights[:100]))
