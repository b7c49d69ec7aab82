"""The linear model against scikit-learn and SciPy, and its automatic penalty."""

import threading
import warnings

import numpy as np
import pytest
from bag_helpers import bag_table, linear_data, shares
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
)
from sklearn_llp._glm.information import InBagSpace, InCoefficientSpace, MatrixFree
from sklearn_llp._glm.problem import Problem
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._threads import map_in_threads
from sklearn_llp._training import products
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.models import Linear

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

LOG_LOSS = [
    BagLikelihoodClassifier(),
    PropMatchClassifier(),
    EasyLLPClassifier(),
    EasyLLPClassifier(sampling="pick_one"),
    DAClassifier(),
    NoisyLabelClassifier(noise_rates=0.0),
    NoisyLabelClassifier(noise_rates=0.0, method="unbiased"),
]
OTHER_LOSSES = [
    PropMatchClassifier(loss="squared"),
    EasyLLPClassifier(loss="squared"),
    EasyLLPClassifier(loss="double_hinge"),
    DAClassifier(loss="squared"),
]


def bagged(n_rows=1200, size=6, n_classes=2, **options):
    X, labels = linear_data(n_rows, n_classes=n_classes, **options)
    ids = np.arange(n_rows) // size
    return X, labels, ids, shares(ids, labels, n_classes)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", LOG_LOSS, ids=repr)
def test_bags_of_one_give_logistic_regression(estimator, n_classes):
    X, labels, ids, proportions = bagged(300, 1, n_classes)
    X = X * [1, 10, 0.1, 1] + 3
    expected = LogisticRegression(C=0.5, solver="newton-cg", tol=1e-10).fit(X, labels)
    estimator = clone(estimator).set_params(model__l2=2.0).fit(X, ids, proportions)
    assert_allclose(estimator.coef_, expected.coef_, atol=5e-4)
    assert_allclose(estimator.intercept_, expected.intercept_, atol=2e-3)
    assert_allclose(estimator.predict_proba(X), expected.predict_proba(X), atol=2e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", LOG_LOSS + OTHER_LOSSES, ids=repr)
def test_every_objective_learns_and_reports_its_penalty(estimator, n_classes):
    X, labels, ids, proportions = bagged(2400, 4, n_classes)
    estimator = clone(estimator).fit(X, ids, proportions)
    supervised = LogisticRegression().fit(X, labels)
    slack = 0.08 if getattr(estimator, "sampling", "") == "pick_one" else 0.02
    assert estimator.score(X, labels) > supervised.score(X, labels) - slack
    best = log_loss(labels, supervised.predict_proba(X))
    assert log_loss(labels, estimator.predict_proba(X)) < best + 3 * slack
    again = clone(estimator).set_params(model__l2=estimator.feature_l2_)
    again.fit(X, ids, proportions)
    assert_allclose(again.coef_, estimator.coef_, atol=1e-3)


@pytest.mark.parametrize(("n_classes", "size"), [(2, 2), (2, 4), (2, 8), (3, 4), (4, 8)])
def test_likelihood_recovers_the_scale_of_the_coefficients(n_classes, size):
    X, labels, ids, proportions = bagged(48000, size, n_classes, strength=1.2)
    found = BagLikelihoodClassifier(Linear(0, tol=1e-3)).fit(X, ids, proportions).coef_
    expected = LogisticRegression().fit(X, labels).coef_
    assert np.vdot(found, expected) / np.vdot(expected, expected) == pytest.approx(1, abs=0.08)


def test_easy_llp_minimises_the_papers_loss():
    X, labels, ids, proportions = bagged()
    prior = labels.mean() + 0.01
    soft = (6 * (proportions - prior) + prior)[ids]

    def loss(params):
        logits = X @ params[1:] + params[0]
        return np.sum(np.logaddexp(0, logits) - soft * logits) + 15 * params[1:] @ params[1:]

    expected = optimize.minimize(loss, np.zeros(5)).x
    estimator = EasyLLPClassifier(Linear(30), class_prior=prior, variance_reduction=False)
    estimator.fit(X, ids, proportions)
    assert_allclose([*estimator.intercept_, *estimator.coef_[0]], expected, atol=1e-3)


def test_easy_llp_survives_a_prior_that_is_slightly_off():
    X, labels, ids, proportions = bagged(20000, 100)
    prior = {1: labels.mean() + 0.02, 0: 0.98 - labels.mean()}
    estimator = EasyLLPClassifier(class_prior=prior).fit(X, ids, proportions)
    assert estimator.predict_proba(X)[:, 1].mean() == pytest.approx(prior[1], abs=1e-3)
    with pytest.warns(BagWarning, match="class_prior"):
        estimator.set_params(variance_reduction=False).fit(X, ids, proportions)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_sparse_data_reaches_the_same_minimum(n_classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 2500), density=0.01, format="csr", random_state=rng)
    labels = rng.integers(n_classes, size=400)
    expected = LogisticRegression(tol=1e-10, max_iter=1000).fit(X, labels)
    estimator = BagLikelihoodClassifier(Linear(1.0)).fit(X, labels)
    assert_allclose(estimator.predict_proba(X), expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_effective_parameters_match_the_fisher_information(container):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 300)) * (rng.random((2000, 300)) < 0.004 + 0.3 * (np.arange(300) < 3))
    ids = rng.permutation(2000) // 5
    bags = bag_table(ids, rng.integers(2, size=2000), 2)
    problem = Problem.of(InMemoryData(container(X), bags), CountLikelihood())
    params = rng.normal(size=(301, 1))

    design = np.column_stack([X - X.mean(axis=0), np.ones(2000)])
    slopes = expit(design @ params) * expit(-design @ params)
    jacobian = bags.total(slopes * design) / np.sqrt(bags.total(slopes))
    fisher = jacobian.T @ jacobian
    penalised = fisher + np.diag([0.1] * 300 + [0])
    expected = np.trace(np.linalg.solve(penalised, fisher)) - 1
    l2, terms = np.full(300, 0.1), np.array([0, 2, 50])
    for form in InCoefficientSpace, InBagSpace:
        information = form(problem, params)
        assert information.degrees_of_freedom(l2).sum() == pytest.approx(expected)
        assert_allclose(information.solve(params, l2), np.linalg.solve(penalised, params))
        covariance = np.linalg.inv(penalised)[np.ix_(terms, terms)]
        assert_allclose(information.covariance(terms, l2)[0], covariance)
    estimate = MatrixFree(problem, params).degrees_of_freedom(l2).sum()
    assert estimate == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("spread", [0.1, 0.3])
def test_evidence_recovers_the_spread_of_the_true_coefficients(spread):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(12000, 60)), spread * rng.normal(size=60)
    labels, ids = (rng.random(12000) < expit(X @ coef)).astype(int), np.arange(12000) // 6
    estimator = BagLikelihoodClassifier().fit(X, ids, shares(ids, labels))
    assert estimator.l2_ == pytest.approx(1 / np.mean(coef**2), rel=0.35)


def test_evidence_does_not_overfit_with_more_features_than_bags():
    rng = np.random.default_rng(0)
    columns = (3000 ** rng.random(16000 * 20)).astype(int)
    X = sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)) // 20, columns)))
    labels = (rng.random(16000) < expit(X @ rng.normal(0, 0.3, X.shape[1]))).astype(int)
    ids = np.arange(12000) // 24
    estimator = BagLikelihoodClassifier().fit(X[:12000], ids, shares(ids, labels[:12000]))
    assert 4 < estimator.l2_ < 40  # the truth is 11
    prior = log_loss(labels[12000:], np.full(4000, labels.mean()))
    assert log_loss(labels[12000:], estimator.predict_proba(X[12000:])) < prior


@pytest.mark.parametrize("cls", [BagLikelihoodClassifier, EasyLLPClassifier])
@pytest.mark.parametrize("factor", [1e-4, 1e5])
def test_automatic_penalty_follows_the_features_units(cls, factor):
    X, _, ids, proportions = bagged()
    plain, moved = cls().fit(X, ids, proportions), cls().fit(factor * (X + 50), ids, proportions)
    assert_allclose(moved.predict_proba(factor * (X + 50)), plain.predict_proba(X), atol=0.05)


@pytest.mark.parametrize("estimator", [*LOG_LOSS[:3], DAClassifier()], ids=repr)
@pytest.mark.parametrize(("scales", "offset"), [([1, 2e4, 300], 5e4), ([0.01] * 3, 1e7)])
def test_a_small_feature_is_not_shut_out_by_large_ones(estimator, scales, offset):
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(800, 3)), np.arange(800) // 8
    labels = (3 * X[:, 0] + rng.logistic(size=800) > 0).astype(int)
    X = X * scales + offset
    assert clone(estimator).fit(X, ids, shares(ids, labels)).score(X, labels) > 0.8


def test_a_loss_that_misses_the_overall_rate_still_learns_from_large_bags():
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(20000, 2)), np.arange(20000) // 200
    labels = (2 * X[:, 0] - 2 + rng.logistic(size=20000) > 0).astype(int)
    estimator = EasyLLPClassifier(loss="squared").fit(X, ids, shares(ids, labels))
    assert estimator.score(X, labels) > 1.03 - labels.mean()


@pytest.mark.parametrize("seed", range(3))
def test_squared_proportion_matching_learns_from_large_bags_as_the_log_loss_does(seed):
    rng = np.random.default_rng(seed)
    X, ids = rng.normal(size=(8000, 5)), np.arange(8000) // 200
    labels = (2 * X[:, 0] + rng.logistic(size=8000) > 0).astype(int)
    by_log, by_squares = (
        PropMatchClassifier(loss=loss).fit(X, ids, shares(ids, labels)).predict_proba(X)
        for loss in ("log", "squared")
    )
    assert log_loss(labels, by_squares) < log_loss(labels, by_log) + 0.02


def test_unscaled_real_features():
    X, labels = load_breast_cancer(return_X_y=True)
    ids = np.random.default_rng(0).permutation(len(X)) // 4
    assert BagLikelihoodClassifier().fit(X, ids, shares(ids, labels)).score(X, labels) > 0.92


@pytest.mark.parametrize("estimator", LOG_LOSS + OTHER_LOSSES, ids=repr)
def test_degenerate_features_and_separable_classes(estimator):
    X = np.random.default_rng(0).normal(size=(200, 1)) * [1, 1, 0] + [0, 0, 7]
    labels, ids = (X[:, 0] > 0).astype(int), np.arange(200) // 2
    estimator = clone(estimator).fit(X, ids, shares(ids, labels))
    assert estimator.score(X, labels) > 0.85
    constant = estimator.fit(X[:, 2:], labels).predict_proba(X[:, 2:])[:, 1]
    assert_allclose(constant, labels.mean(), atol=0.1)


def test_cross_validation_copes_with_a_single_categorical_feature():
    rng = np.random.default_rng(0)
    level = rng.integers(4, size=2000)
    chance = np.array([0.1, 0.9, 0.3, 0.7])
    estimator = EasyLLPClassifier().fit(np.eye(4)[level], rng.random(2000) < chance[level])
    assert_allclose(estimator.predict_proba(np.eye(4))[:, 1], chance, atol=0.06)


def test_a_fit_that_cannot_be_held_in_memory_is_refused():
    X = sparse.eye_array(2000, 2**30, format="csr")
    with pytest.raises(ValueError, match=r"1,073,741,824 features and 20 classes.* GiB"):
        BagLikelihoodClassifier().fit(X, np.arange(2000) % 20)


def test_threads_follow_the_limit_on_blas():
    def workers():
        return set(map_in_threads(lambda _: threading.get_ident(), range(4)))

    with threadpool_limits(1):
        assert workers() == {threading.get_ident()}
    with threadpool_limits(2):
        assert threading.get_ident() not in workers()


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_products_in_pieces_match_whole_ones(container, monkeypatch):
    monkeypatch.setattr(products, "PIECE", 8)
    rng = np.random.default_rng(0)
    X, weights, ids = rng.normal(size=(400, 3)), rng.random(400), rng.permutation(400) // 50
    bags = bag_table(ids, ids % 2, 2)
    with threadpool_limits(2):
        sums = products.pooled(container(X), weights, bags)
        squares = products.squares_about(container(X), weights, X[0])
    assert_allclose(
        sums.toarray() if sparse.issparse(sums) else sums, bags.total(weights[:, None] * X)
    )
    assert_allclose(squares, weights @ (X - X[0]) ** 2)


def test_a_rough_start_saves_steps_and_ends_at_the_same_fit(monkeypatch):
    X, _, ids, proportions = bagged(12000)
    plain = BagLikelihoodClassifier().fit(X, ids, proportions)
    monkeypatch.setattr("sklearn_llp._training.data.LARGE", 0)
    started = BagLikelihoodClassifier().fit(X, ids, proportions)
    assert started.n_iter_ < plain.n_iter_
    assert_allclose(started.coef_, plain.coef_, atol=2e-3)


def test_stopping_early_warns():
    X, _, ids, proportions = bagged()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator = BagLikelihoodClassifier(Linear(max_iter=1)).fit(X, ids, proportions)
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert estimator.n_iter_ == 1


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (BagLikelihoodClassifier(Linear(-1)), "l2 must be 'auto' or a number of at least 0"),
        (BagLikelihoodClassifier(Linear("best")), "l2 must be"),
        (BagLikelihoodClassifier(Linear(max_iter=2.5)), "max_iter must be a whole number"),
        (BagLikelihoodClassifier(Linear), "instance"),
        (PropMatchClassifier(LogisticRegression()), "sklearn_llp.models"),
        (PropMatchClassifier(loss="hinge"), "'log', 'squared'"),
        (DAClassifier(alpha=1), "alpha must be a number above 0 and below 1"),
        (EasyLLPClassifier(class_prior=24), "class_prior"),
        (EasyLLPClassifier(class_prior={"yes": 0.5, "no": 0.5}), "class_prior"),
        (EasyLLPClassifier(sampling="one"), "pick_one"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    X, _, ids, proportions = bagged()
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, ids, proportions)
