"""The engine under Linear and Smooth, against refits, simulation and a constant."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bag_helpers import bag_table, draw_labels, linear_data, shares
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    PropMatchClassifier,
    bag_targets,
)
from sklearn_llp._glm.optimism import by_leaving_one_out
from sklearn_llp._glm.prior import Prior
from sklearn_llp._glm.problem import Problem
from sklearn_llp._glm.solver import Solver
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.datasets import make_bags
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.metrics import bag_log_loss
from sklearn_llp.models import Linear, Smooth

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
@pytest.mark.parametrize("seed", range(24))
def test_no_fit_is_worse_than_a_constant_on_its_own_bags(seed):
    rng = np.random.default_rng(seed)
    n_classes, size, width = (rng.choice(each) for each in ([2, 3, 7], [2, 8, 40], [2, 12, 150]))
    X = rng.normal(size=(600, width))
    X = [X, np.exp(3 * X), (X > 1.5) * 1.0, X[:, :1] + 1e-3 * X][seed % 4]
    logits = (X - X.mean(0)) / (X.std(0) + 1e-9) @ rng.normal(size=(width, n_classes))
    labels = draw_labels(rng, softmax(rng.choice([0, 0.5, 20]) * logits, axis=1))
    ids = np.argsort(np.argsort(X[:, 0]) if seed % 3 == 0 else rng.random(600)) // size
    y = bag_targets(ids, shares(ids, labels, n_classes))
    fitted = BagLikelihoodClassifier([Linear(), Smooth()][seed // 4 % 2]).fit(X, y)
    constant = np.tile(np.bincount(labels, minlength=n_classes) / 600, (600, 1))
    own, flat = (
        bag_log_loss(y, proba, bag_effect=fitted.bag_effect_)
        for proba in (fitted.predict_proba(X), constant)
    )
    assert own <= flat + 1e-3


@pytest.mark.parametrize("method", [DAClassifier, EasyLLPClassifier, PropMatchClassifier])
@pytest.mark.parametrize("seed", range(3))
def test_nor_is_that_of_another_method_on_few_bags_of_many_classes(method, seed):
    rng = np.random.default_rng(seed)
    X, ids = rng.normal(size=(900, 8)), np.arange(900) // 60
    logits = 0.6 * X @ rng.normal(size=(8, 6)) + 0.7 * rng.normal(size=6)
    labels = draw_labels(rng, softmax(logits, axis=1))
    y = bag_targets(ids, shares(ids, labels, 6))
    constant = np.tile(np.bincount(labels, minlength=6) / 900, (900, 1))
    assert bag_log_loss(y, method().fit(X, y).predict_proba(X)) < bag_log_loss(y, constant)


def test_with_few_bags_no_column_of_smooth_runs_away_by_chance():
    excesses = []
    for rng in map(np.random.default_rng, range(12)):
        X, ids = rng.normal(size=(2000, 8)), np.arange(900) // 60
        labels = 1 * (rng.logistic(size=2000) > 0.5)
        fitted = BagLikelihoodClassifier(Smooth()).fit(X[:900], ids, shares(ids, labels[:900]))
        constant = log_loss(labels[900:], np.full(1100, labels[:900].mean()))
        excesses.append(log_loss(labels[900:], fitted.predict_proba(X[900:])) - constant)
    assert np.mean(excesses) < 0.04


@pytest.mark.parametrize(("width", "container"), [(10, np.asarray), (150, sparse.csr_array)])
def test_leaving_one_out_agrees_with_refits(width, container):
    X, labels = linear_data(80, n_features=width)
    data = InMemoryData(container(X), bag_table(np.arange(80), labels, 2))
    problem, l2 = Problem.of(data, CountLikelihood()), np.full(width, width / 2)

    def fit(weights):
        solver = Solver(
            problem.changed(data=data.reweighted(weights)),
            np.zeros((width + 1, 1)),
            max_iter=100,
            tol=1e-7,
        )
        solver.minimise(l2)
        return solver

    families = np.arange(width) % 2
    prior = replace(Prior.of_penalties(l2), families=families, variances=np.ones(2))

    def slopes(params, row):
        along = np.bincount(families, (X[row] - X.mean(axis=0)) * params[:-1, 0])
        return (expit(along.sum() + params[-1, 0]) - labels[row]) * along

    whole = fit(np.ones(80))
    whole = whole.changed(whole.problem)
    rises = [slopes(fit(1 - each).params, row) for row, each in enumerate(np.eye(80))]
    expected = sum(rises) - sum(slopes(whole.params, row) for row in range(80))
    assert_allclose(by_leaving_one_out(whole, prior).by_family, expected, rtol=0.1)


@pytest.mark.parametrize("model", [Linear(), Smooth()], ids=repr)
def test_with_more_coefficients_than_counts_it_is_as_sure_as_it_is_right(model):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=4000)
    X = 0.25 * rng.normal(size=(4, 150))[truth] + rng.normal(size=(4000, 150))
    fitted = BagLikelihoodClassifier(model).fit(
        X[:2000], *make_bags(truth[:2000], 32, random_state=0)
    )
    accuracy = fitted.score(X[2000:], truth[2000:])
    assert accuracy > 0.8
    assert fitted.predict_proba(X[2000:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_no_columns_unit_matters(container):
    X, labels = linear_data(1200, n_features=6)
    X[:, 3], X[:, 4] = X[:, 3] > 1, np.maximum(X[:, 4] - 1.5, 0)
    bags, units = make_bags(labels, 12, random_state=0), 10.0 ** np.array([-6, 0, 3, 5, -2, 8])
    plain, moved = (
        BagLikelihoodClassifier().fit(container(each), *bags) for each in (X, X * units)
    )
    assert_allclose(moved.coef_ * units, plain.coef_, atol=1e-4)


def districts(seed, context=0.0):
    rng = np.random.default_rng(seed)
    ids, centres = np.arange(20_000) // 200, 0.5 * rng.normal(size=(100, 2))
    X = centres[ids] + rng.normal(size=(20_000, 2))
    shifts = context * centres[:, 1] + 0.2 * rng.normal(size=100)
    return X, X @ [1.5, -1] - 2 + shifts[ids] > rng.logistic(size=20_000), ids


def test_one_full_count_moves_nothing():
    X, labels, ids = districts(0)
    counts = pd.Series(labels).groupby(ids).sum()
    clean = BagLikelihoodClassifier().fit(X, bag_targets(ids, counts=counts))
    counts[0] = 200
    with pytest.warns(BagWarning, match="they are bag 0 "):
        fitted = BagLikelihoodClassifier().fit(X, bag_targets(ids, counts=counts))
    assert_allclose(fitted.coef_, clean.coef_, rtol=0.1)


@pytest.mark.parametrize("model", [Linear(), Smooth(), LogisticRegression()], ids=repr)
def test_a_survey_corrects_totals_whose_slope_has_the_wrong_sign(model):
    X, labels, ids = districts(1, context=2.0)
    # A row of a new bag, whose make-up is unknown, is what the survey describes.
    asked = np.arange(20_000) % 50 == 0
    y = bag_targets(ids, shares(ids, labels * 1), labels=np.where(asked, labels, np.nan))
    fits = (
        BagLikelihoodClassifier(model).fit(X, y),
        LogisticRegression().fit(X[asked], labels[asked]),
        BagLikelihoodClassifier().fit(X, ids, shares(ids, labels * 1)),
    )
    joint, survey, totals = (log_loss(labels, each.predict_proba(X)) for each in fits)
    assert joint < survey + 0.01 < totals - 0.05


def test_noisy_counts_that_sum_below_zero():
    rng = np.random.default_rng(3)
    ids = np.append(np.arange(10_000) // 500, 20 + np.arange(3000))
    X = rng.normal(size=(13_000, 1)) + rng.normal(size=(3020, 1))[ids]
    noisy = np.bincount(ids, X[:, 0] - 4.5 > rng.logistic(size=13_000)) + rng.normal(0, 5, 3020)
    noisy[20:] -= (noisy.sum() + 50) / 3000
    with np.testing.assert_no_warnings():
        fitted = BagLikelihoodClassifier().fit(X, bag_targets(ids, counts=noisy, count_noise=5))
    assert fitted.coef_[0, 0] == pytest.approx(1, abs=0.4)


def test_an_embeddings_dead_unit_gets_no_weight():
    X, labels = linear_data(400, n_features=300)
    X[:, -1] *= 1e-33
    assert abs(BagLikelihoodClassifier().fit(X, labels).coef_[0, -1]) < 1e-20
