"""Scores of rows on natural bags, against the labels that the bags hide."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp.datasets import flip_labels
from sklearn_llp.metrics import bag_scorer, estimate_metrics, noisy_accuracy_scorer
from sklearn_llp.models import Linear

pytestmark = pytest.mark.filterwarnings("error")
SCHOOL = np.arange(6000) // 30


def schools(n_classes=2):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(6000, 2)) + rng.normal(size=(200, 2))[SCHOOL]
    logits = X @ np.array([[0, 1.5, -1], [0, -1, -1]])[:, :n_classes]
    logits += 0.5 * rng.normal(size=(200, n_classes))[SCHOOL]
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def targets(labels):
    return bag_targets(SCHOOL, counts=np.eye(labels.max() + 1)[labels].reshape(200, 30, -1).sum(1))


class Fixed:
    """A classifier whose logits are a multiple of one column."""

    classes_ = np.array([0, 1])

    def __init__(self, slope):
        self.slope = slope

    def predict_proba(self, X):
        return softmax(X[:, :1] * [0, self.slope], axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l2", [1, 3000])
def test_score_is_near_the_accuracy(n_classes, l2):
    X, labels = schools(n_classes)
    model = BagLikelihoodClassifier(Linear(l2)).fit(X[:3000], labels[:3000])
    truth = model.score(X[3000:], labels[3000:])
    assert model.score(X[3000:], targets(labels)[3000:]) == pytest.approx(truth, abs=0.025)


def test_score_takes_one_bag_at_a_time():
    X, labels = schools()
    model, y = BagLikelihoodClassifier(Linear(1)).fit(X, labels), targets(labels)
    scores = [model.score(X[each == SCHOOL], y[each == SCHOOL]) for each in range(20)]
    assert np.mean(scores) == pytest.approx(model.score(X[:600], labels[:600]), abs=0.03)


@pytest.mark.parametrize("slope", [0.01, 6, -1])
def test_no_steepness_flatters_a_model(slope):
    (X, labels), model = schools(), Fixed(slope)
    proba = model.predict_proba(X)[:, 1]
    truths = {
        "accuracy": metrics.accuracy_score(labels, proba > 0.5),
        "roc_auc": metrics.roc_auc_score(labels, proba),
        "neg_brier_score": -metrics.brier_score_loss(labels, proba),
    }
    for name, truth in truths.items():
        assert bag_scorer(name)(model, X, targets(labels)) == pytest.approx(truth, abs=0.035)


def test_the_formula_for_random_bags_is_there_to_be_asked_for():
    X, labels = schools()
    model, y = LogisticRegression().fit(X, labels), targets(labels)
    forced = bag_scorer("accuracy", assume_random_bags=True)(model, X, y)
    report = estimate_metrics(y, model.predict_proba(X), assume_random_bags=True)
    assert forced == report["accuracy"].value != bag_scorer("accuracy")(model, X, y)
    assert report.not_random is None and report["accuracy"].low > 0


def test_noisy_accuracy_is_that_of_the_true_classes():
    X, labels = schools()
    y = targets(flip_labels(labels, {0: 0.1, 1: 0.25}, random_state=0))
    model, scorer = LogisticRegression().fit(X, labels), noisy_accuracy_scorer({0: 0.1, 1: 0.25})
    assert scorer(model, X, y) == pytest.approx(model.score(X, labels), abs=0.03)
    with pytest.raises(ValueError, match="formed at random"):
        scorer(LinearSVC().fit(X, labels), X, y)


def test_labelled_rows_undo_the_ecological_fallacy():
    rng = np.random.default_rng(0)
    within, between = rng.normal(size=6000), rng.normal(size=200)[SCHOOL]
    labels = (0.3 * within + 1.2 * between > rng.logistic(size=6000)).astype(int)
    X, model = (within + 0.6 * between)[:, None], Fixed(1)
    known = np.where(np.arange(6000) % 10 == 0, labels, np.nan)
    y = bag_targets(SCHOOL, counts=np.bincount(SCHOOL, labels), labels=known)
    truth = np.mean((X[:, 0] > 0) == labels)
    assert bag_scorer("accuracy")(model, X, targets(labels)) > truth + 0.08
    assert bag_scorer("accuracy")(model, X, y) == pytest.approx(truth, abs=0.04)
