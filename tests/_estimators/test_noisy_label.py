"""NoisyLabelClassifier with given rates, its scorers and its grid."""

import pickle

import numpy as np
import pandas as pd
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.special import expit
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_circles
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    bag_targets,
)
from sklearn_llp.datasets import flip_labels
from sklearn_llp.exceptions import NoiseRatesWarning
from sklearn_llp.metrics import noisy_accuracy_scorer, noisy_likelihood_scorer
from sklearn_llp.model_selection import noise_rate_grid
from sklearn_llp.models import Linear

RATES = {1: 0.35, 0: 0.05}
X, LABELS = linear_data(4000, strength=4)
NOISY = flip_labels(LABELS, RATES, random_state=0)
IDS = np.arange(len(X)) // 4
BEST = LogisticRegression().fit(X, LABELS).score(X, LABELS)

MARGIN_LOSSES = {
    "log": lambda m: np.logaddexp(0, -m),
    "squared_margin": lambda m: (1 - m) ** 2,
    "hinge": lambda m: np.maximum(0, 1 - m),
    "huber": lambda m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2),
}
METHODS = [("forward", "log")] + [(m, k) for m in ("unbiased", "weighted") for k in MARGIN_LOSSES]


@pytest.mark.parametrize(("method", "loss"), METHODS)
def test_minimises_the_papers_loss(method, loss):
    rows, labels, phi = X[:400, :2], NOISY[:400], MARGIN_LOSSES[loss]
    own, alpha = np.where(labels, 0.35, 0.05), (1 - 0.35 + 0.05) / 2

    def total(params):
        z = rows @ params[:2] + params[2]
        m, positive = z * (2 * labels - 1), 0.05 + 0.6 * expit(z)
        losses = {
            "forward": -np.log(np.where(labels, positive, 1 - positive)),
            "unbiased": ((1 - (0.4 - own)) * phi(m) - own * phi(-m)) / 0.6,
            "weighted": 2 * np.where(labels, 1 - alpha, alpha) * phi(m),
        }
        return losses[method].sum() + 30 * params[:2] @ params[:2] / 2

    estimator = NoisyLabelClassifier(Linear(l2=30), noise_rates=RATES, method=method, loss=loss)
    found = np.append(estimator.fit(rows, labels).coef_, estimator.intercept_)
    assert total(found) < optimize.minimize(total, found, method="Nelder-Mead").fun + 0.2


ON_BAGS = [
    ("forward", "log"),
    ("unbiased", "log"),
    ("unbiased", "squared_margin"),
    ("unbiased", "huber"),
    ("weighted", "hinge"),
]


@pytest.mark.parametrize(
    ("method", "loss", "on_bags"),
    [*((*each, False) for each in METHODS), *((*each, True) for each in ON_BAGS)],
)
def test_learns_the_true_class(method, loss, on_bags):
    y = bag_targets(IDS, shares(IDS, NOISY)) if on_bags else NOISY
    estimator = NoisyLabelClassifier(noise_rates=RATES, method=method, loss=loss).fit(X, y)
    proba = estimator.predict_proba(X)[:, 1]
    assert estimator.score(X, LABELS) > BEST - 0.03
    assert proba.mean() == pytest.approx(LABELS.mean(), abs=0.05)
    assert_array_equal(proba > 0.5, estimator.predict(X))


@pytest.mark.parametrize(
    ("method", "loss"), [("forward", "log"), ("unbiased", "log"), ("unbiased", "huber")]
)
def test_three_named_classes_with_a_matrix(method, loss):
    rows, labels = linear_data(3000, n_classes=3, strength=4)
    matrix, names = [[0.55, 0.45, 0], [0, 1, 0], [0.3, 0, 0.7]], np.array(["a", "b", "c"])
    noisy = flip_labels(names[labels], matrix, random_state=0)
    estimator = NoisyLabelClassifier(noise_rates=matrix, method=method, loss=loss).fit(rows, noisy)
    best = LogisticRegression().fit(rows, labels).score(rows, labels)
    assert estimator.score(rows, names[labels]) > best - 0.02


@pytest.mark.parametrize("method", ["forward", "unbiased", "weighted"])
def test_zero_rates_give_the_clean_methods(method):
    estimator = NoisyLabelClassifier(Linear(l2=2.0, tol=1e-8), noise_rates=0, method=method)
    expected = LogisticRegression(C=0.5, tol=1e-10).fit(X, LABELS).predict_proba(X)
    assert_allclose(estimator.fit(X, LABELS).predict_proba(X), expected, atol=1e-5)

    y = bag_targets(IDS, shares(IDS, LABELS))
    twin = BagLikelihoodClassifier() if method == "forward" else EasyLLPClassifier()
    estimator.set_params(model=None).fit(X, y)
    assert_allclose(estimator.predict_proba(X), twin.fit(X, y).predict_proba(X))


def test_alpha_is_the_weight_that_the_rates_give():
    by_alpha = NoisyLabelClassifier(Linear(l2=1.0), alpha=0.35).fit(X, NOISY)
    by_rates = NoisyLabelClassifier(Linear(l2=1.0), noise_rates=RATES, method="weighted")
    assert_allclose(by_alpha.coef_, by_rates.fit(X, NOISY).coef_, atol=1e-4)
    assert_allclose(by_alpha.noise_matrix_, [[1, 0], [0.3, 0.7]])


def test_counts_with_added_noise():
    counts = np.bincount(IDS, NOISY) + np.random.default_rng(0).normal(size=1000)
    y = bag_targets(IDS, counts=counts, count_noise=1.0)
    for method in ("forward", "unbiased", "weighted"):
        estimator = NoisyLabelClassifier(noise_rates=RATES, method=method).fit(X, y)
        assert estimator.score(X, LABELS) > BEST - 0.05


def test_label_error_proba_is_calibrated_and_keeps_the_index():
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1])
    estimator = NoisyLabelClassifier(noise_rates=RATES).fit(frame, NOISY)
    chances = estimator.label_error_proba(frame, NOISY)
    assert chances.index.equals(frame.index)
    errors = (NOISY != LABELS) - chances.to_numpy()
    for bin_ in (chances < 0.1, chances.between(0.1, 0.8), chances > 0.8):
        assert abs(errors[bin_].mean()) < 0.04
    with pytest.raises(ValueError, match="label for each row"):
        estimator.label_error_proba(frame, bag_targets(IDS, shares(IDS, NOISY)))
    with pytest.raises(ValueError, match="7"):
        estimator.label_error_proba(frame, np.where(NOISY, 7, 0))


@pytest.mark.parametrize("names", [(-1, 1), ("unlabelled", "fraud"), (False, True)])
def test_positive_unlabelled_data(names):
    labels = np.array(names)[LABELS]
    noisy = flip_labels(labels, {names[1]: 0.7}, random_state=0)
    estimator = NoisyLabelClassifier(noise_rates={names[1]: 0.7}).fit(X, noisy)
    assert estimator.score(X, labels) > BEST - 0.02
    for rows in (X, 1e4 * X):
        chances = estimator.label_error_proba(rows, noisy)
        assert np.all(chances[noisy == names[1]] == 0)
        assert chances.min() >= 0
        assert chances.max() <= 1


def test_svc_is_the_c_svm():
    rows, labels = make_circles(600, noise=0.1, factor=0.4, random_state=0)
    noisy, model = flip_labels(labels, RATES, random_state=0), SVC()
    estimator = NoisyLabelClassifier(model, noise_rates=RATES).fit(rows, noisy)
    expected = SVC(class_weight={0: 0.7, 1: 1.3}).fit(rows, noisy).decision_function(rows)
    assert_allclose(estimator.decision_function(rows), expected, atol=5e-3)
    assert estimator.score(rows, labels) > 0.97
    assert log_loss(labels, estimator.predict_proba(rows)) < 0.15
    assert isinstance(estimator.estimator_, SVC)
    assert not hasattr(model, "support_")


def test_a_classifier_that_memorises_is_calibrated_on_other_rows():
    frame = pd.DataFrame(X, columns=list("abcd"))
    estimator = NoisyLabelClassifier(ExtraTreesClassifier(5), noise_rates=0)
    proba = estimator.fit(frame[:1000], NOISY[:1000]).predict_proba(frame[1000:])
    assert log_loss(NOISY[1000:], proba) < 0.65


def test_a_wrapped_classifier_keeps_its_ranking_of_a_rare_class():
    labels = X[:, 0] + np.random.default_rng(0).logistic(size=len(X)) > 6
    own = GaussianNB().fit(X, labels).predict_proba(X)[:, 1]
    wrapped = NoisyLabelClassifier(GaussianNB(), noise_rates=0).fit(X, labels).predict_proba(X)
    assert np.mean(own < 1e-3) > 0.1
    assert len(np.unique(wrapped[:, 1])) == len(X)
    assert roc_auc_score(labels, wrapped[:, 1]) == pytest.approx(roc_auc_score(labels, own))


def test_nested_classifiers_are_seeded():
    model = CalibratedClassifierCV(ExtraTreesClassifier(2), cv=2)
    estimator = NoisyLabelClassifier(model, noise_rates=RATES)
    assert_array_equal(*(estimator.fit(X[:200], NOISY[:200]).predict_proba(X) for _ in range(2)))


def test_a_wrapped_classifier_passes_the_estimator_checks():
    check_estimator(NoisyLabelClassifier(LogisticRegression(), noise_rates=0), on_skip=None)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"noise_rates": {0: 0.6, 1: 0.4}}, "less than 1"),
        ({"noise_rates": {2: 0.1}}, "not a class"),
        ({"noise_rates": (0.3, 0.1)}, "guess"),
        ({"noise_rates": "Auto"}, "gives no rates"),
        ({"noise_rates": 0.1, "alpha": 0.4}, "not both"),
        ({"alpha": 0.4, "method": "forward"}, "would ignore"),
        ({"alpha": 1}, "alpha must"),
        ({"method": "forward", "loss": "hinge"}, "its loss is 'log'"),
        ({"method": "backward"}, "method must"),
        ({"model": SVC(), "method": "unbiased"}, "Nystroem"),
        ({"model": SVC(), "loss": "huber"}, "its own loss"),
        ({"model": SVC(kernel="precomputed")}, "precomputed"),
        ({"model": SVC(class_weight="balanced")}, "class_weight"),
        ({"model": KNeighborsClassifier()}, "sample_weight"),
        ({"model": LinearRegression()}, "model must"),
    ],
)
def test_senseless_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        NoisyLabelClassifier(**params).fit(X, NOISY)


def test_data_that_a_method_cannot_take():
    with pytest.raises(ValueError, match="negative weights"):
        NoisyLabelClassifier(SVC()).fit(X, IDS, shares(IDS, NOISY))
    with pytest.raises(ValueError, match="Only binary"):
        NoisyLabelClassifier(method="weighted").fit(X, IDS % 3)
    with pytest.raises(ValueError, match="singular"):
        NoisyLabelClassifier(noise_rates=2 / 3).fit(X, IDS % 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["forward", "unbiased", "weighted"])
def test_rates_that_contradict_the_labels_warn(method):
    with pytest.warns(NoiseRatesWarning, match="contradict"):
        estimator = NoisyLabelClassifier(noise_rates={0: 0.7}, method=method).fit(X, NOISY)
    assert np.isfinite(estimator.predict_proba(X)).all()


@pytest.mark.filterwarnings("ignore:noise_rates contradict")
@pytest.mark.parametrize("routing", [False, True])
def test_a_search_through_a_pipeline_finds_the_rates(routing):
    pipeline = make_pipeline(StandardScaler(), NoisyLabelClassifier())
    grid = {"noisylabelclassifier__noise_rates": noise_rate_grid(NOISY, [0.05, 0.35])}
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, grid, scoring=noisy_likelihood_scorer, cv=2).fit(X, NOISY)
    assert list(search.best_params_.values()) == [RATES]
    positive = 0.05 + 0.6 * search.predict_proba(X)[:, 1]
    assert noisy_likelihood_scorer(search, X, NOISY) == pytest.approx(-log_loss(NOISY, positive))


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_scores_with_its_weights(routing):
    weights, halves = 1 + 8.0 * (X[:, 0] > 1), np.split(np.arange(len(X)), 2)
    scoring = {"likelihood": noisy_likelihood_scorer, "accuracy": noisy_accuracy_scorer(RATES)}
    with config_context(enable_metadata_routing=routing):
        estimator = NoisyLabelClassifier(noise_rates=RATES)
        if routing:
            estimator.set_fit_request(sample_weight=True)
        search = GridSearchCV(estimator, {}, scoring=scoring, cv=[halves], refit=False)
        results = search.fit(X, NOISY, sample_weight=weights).cv_results_

    train, test = halves
    estimator.fit(X[train], NOISY[train], sample_weight=weights[train])
    proba, soft = estimator.predict_proba(X[test])[:, 1], (NOISY[test] - 0.05) / 0.6
    loss = log_loss(NOISY[test], 0.05 + 0.6 * proba, sample_weight=weights[test])
    accuracy = np.average(np.where(proba > 0.5, soft, 1 - soft), weights=weights[test])
    assert_allclose(results["mean_test_likelihood"], -loss)
    assert_allclose(results["mean_test_accuracy"], accuracy)


def test_the_likelihood_of_other_classifiers():
    plain = LogisticRegression().fit(X, NOISY)
    expected = -log_loss(NOISY, plain.predict_proba(X))
    assert noisy_likelihood_scorer(plain, X, NOISY) == pytest.approx(expected)
    hidden = BaggingClassifier(NoisyLabelClassifier(noise_rates=0.1), 1).fit(X, NOISY)
    with pytest.raises(ValueError, match="hides"):
        noisy_likelihood_scorer(hidden, X, NOISY)


def test_a_search_over_alpha_finds_the_best():
    scorer = pickle.loads(pickle.dumps(noisy_accuracy_scorer(RATES)))
    estimator = NoisyLabelClassifier(Linear(l2=1.0))
    search = GridSearchCV(estimator, {"alpha": [0.2, 0.35, 0.5]}, scoring=scorer, cv=2)
    assert search.fit(X, NOISY).best_params_ == {"alpha": 0.35}


@pytest.mark.parametrize("bag_size", [1, 4])
def test_noisy_accuracy_is_unbiased(bag_size):
    rows, labels = linear_data(60_000, n_classes=3)
    rates, ids = {0: 0.4, 2: 0.1}, np.arange(60_000) // bag_size
    estimator = LogisticRegression().fit(rows[:100], labels[:100])
    y = flip_labels(labels, rates, random_state=0)
    y = y if bag_size == 1 else bag_targets(ids, shares(ids, y, 3))
    estimate = noisy_accuracy_scorer(rates)(estimator, rows, y)
    assert estimate == pytest.approx(estimator.score(rows, labels), abs=0.008 * bag_size**0.5)


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ("auto", "fixed set"),
        ((0.3, 0.1), "guess"),
        (30, "percentages"),
        ({"a": 30}, "percentages"),
        ([[0.9, 0.3], [0.1, 0.7]], "transpose"),
    ],
)
def test_noisy_accuracy_refuses_bad_rates_before_a_search_can_hide_the_error(rates, message):
    with pytest.raises(ValueError, match=message):
        noisy_accuracy_scorer(rates)


def test_noisy_accuracy_takes_every_form_of_rates():
    names = np.array(["a", "b"])[NOISY]
    estimator, matrix = LogisticRegression().fit(X, names), np.array([[1, 0], [0.6, 0.4]])
    frame = pd.DataFrame(matrix[::-1], index=["b", "a"], columns=["a", "b"])
    soft = NOISY / 0.4
    expected = np.where(estimator.predict(X) == "b", soft, 1 - soft).mean()
    for rates in ({"b": 0.6}, pd.Series({"b": 0.6}), matrix, frame):
        assert noisy_accuracy_scorer(rates)(estimator, X, names) == pytest.approx(expected)


def test_the_grid_leaves_out_impossible_rates():
    assert len(noise_rate_grid([-1, 1], [0, 0.1, 0.3])) == 9
    assert noise_rate_grid([0, 1], [0.5, 0]) == [{0: 0, 1: 0}, {0: 0, 1: 0.5}, {0: 0.5, 1: 0}]
    for classes, rates, message in [
        ([0, 1], [10, 20], "below 1"),
        ([0, 1], [0.5], "no valid"),
        ([0], [0.1], "two classes"),
        ([0, 1, np.nan], [0.1], "NaN"),
        (bag_targets(IDS, shares(IDS, NOISY)), [0.1], "name the classes"),
        (range(10), [0, 0.1, 0.2], "too many"),
    ]:
        with pytest.raises(ValueError, match=message):
            noise_rate_grid(classes, rates)


def test_a_wrapped_classifier_does_not_offer_partial_fit():
    assert not hasattr(NoisyLabelClassifier(SGDClassifier()), "partial_fit")
