"""A stream that tells little leaves OnlineLinear near a constant, and not worse than one."""

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from sklearn_llp import BagLikelihoodClassifier, DAClassifier, EasyLLPClassifier, bag_targets
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.models import OnlineLinear
from sklearn_llp.models._online import shrinkage

N_ROWS = 8000


def categories(rng, n_rows=N_ROWS):
    chances = [1 / np.arange(1, n_levels + 1) for n_levels in (3000, 200, 4)]
    codes = [rng.choice(len(each), n_rows, p=each / each.sum()) for each in chances]
    return OneHotEncoder().fit_transform(np.column_stack(codes))


def correlated(rng):
    return rng.normal(size=(N_ROWS, 2)) @ rng.normal(size=(2, 60))


def stream(estimator, X, labels, bag_size, n_days):
    for day in np.split(np.arange(len(labels)), n_days):
        ids = np.arange(len(day)) // bag_size
        estimator.partial_fit(X[day], bag_targets(ids, counts=np.bincount(ids, labels[day])))
    return estimator


def count_loss(proba, labels, bag_size):
    """Give the negative log-likelihood of the bags' counts, by convolution."""
    proba, counts = proba.reshape(-1, bag_size), labels.reshape(-1, bag_size).sum(axis=1)
    chances = np.eye(1, bag_size + 1).repeat(len(proba), axis=0)
    for each in proba.T[:, :, None]:
        chances = (1 - each) * chances + each * np.roll(chances, 1, axis=1)
    return -np.log(chances[np.arange(len(counts)), counts]).sum()


@pytest.mark.parametrize("features", [categories, correlated])
@pytest.mark.parametrize(
    ("cls", "rate", "bag_size", "n_days"),
    [
        (BagLikelihoodClassifier, 0.02, 1, 5),
        (BagLikelihoodClassifier, 0.02, 200, 1),
        (BagLikelihoodClassifier, 0.02, 40, 10),
        (BagLikelihoodClassifier, 0.4, 8, 5),
        (EasyLLPClassifier, 0.05, 8, 5),
    ],
)
def test_useless_features_leave_a_constant(features, cls, rate, bag_size, n_days):
    rng = np.random.default_rng(0)
    X, labels = features(rng), rng.binomial(1, rate, N_ROWS)
    proba = stream(cls(OnlineLinear()), X, labels, bag_size, n_days).predict_proba(X)[:, 1]
    constant = np.full(N_ROWS, labels.mean())
    assert count_loss(proba, labels, bag_size) < count_loss(constant, labels, bag_size) + 2

    def expected_loss(proba):
        return -np.mean(rate * np.log(proba) + (1 - rate) * np.log1p(-proba))

    assert expected_loss(proba) < 1.01 * expected_loss(constant)


def test_daily_counts_of_rare_clicks_beat_a_constant_on_new_rows():
    rng = np.random.default_rng(0)
    X = categories(rng, 40_000)
    truth = expit(X @ rng.normal(0, 0.7, X.shape[1]) - 4.5)
    labels = rng.binomial(1, truth[:20_000])
    estimator = stream(BagLikelihoodClassifier(OnlineLinear()), X, labels, 4, 5)
    new = np.repeat([0, 1], 20_000)
    weights = np.append(1 - truth[20_000:], truth[20_000:])
    found, constant, best = (
        log_loss(new, np.tile(proba, 2), sample_weight=weights)
        for proba in (
            estimator.predict_proba(X[20_000:])[:, 1],
            np.full(20_000, labels.mean()),
            truth[20_000:],
        )
    )
    assert constant - found > 0.15 * (constant - best)


def test_one_row_moves_its_own_category_by_less_than_a_logit():
    X = categories(np.random.default_rng(0), 500)
    estimator = BagLikelihoodClassifier(OnlineLinear(epochs=1)).fit(X, np.arange(500) % 10 == 0)
    assert 0.1 < np.abs(estimator.coef_[0, np.ravel(X.sum(axis=0)) == 1]).max() < 1


def test_the_factor_is_near_the_likeliest():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 1))
    labels = rng.binomial(1, expit(0.4 * logits[:, 0]))
    counts = labels.reshape(-1, 4).sum(axis=1)
    observed = Counts(np.column_stack([4.0 - counts, counts]))
    bags = Bags(np.arange(20_000) // 4, observed, np.full(5000, 4.0))
    slopes = shrinkage.slopes_of(CountLikelihood(), bags, logits, np.zeros(1), np.ones(20_000))
    best = minimize_scalar(lambda s: count_loss(expit(s * logits), labels, 4), bounds=(0, 1))
    assert shrinkage.best_factor(slopes) == pytest.approx(best.x, abs=0.05)


def test_one_unlucky_bag_does_not_undo_a_fit():
    X, labels = linear_data(1600, strength=3)
    estimator = BagLikelihoodClassifier(OnlineLinear(epochs=5)).fit(X, labels)
    before = estimator.coef_
    estimator.partial_fit(X[np.argsort(estimator.decision_function(X))[:2]], [1, 1])
    assert_allclose(estimator.coef_, before, atol=0.05 * np.abs(before).max())


@pytest.mark.parametrize("cls", [BagLikelihoodClassifier, DAClassifier])
@pytest.mark.parametrize("n_rows", [150, 600])
def test_a_step_that_overshoots_ends_no_worse_than_a_constant(cls, n_rows):
    rng = np.random.default_rng(0)
    X, labels = correlated(rng)[:n_rows], rng.integers(6, size=n_rows)
    proba = cls(OnlineLinear()).partial_fit(X, labels, classes=range(6)).predict_proba(X)
    constant = np.tile(np.bincount(labels) / n_rows, (n_rows, 1))
    assert n_rows * (log_loss(labels, proba) - log_loss(labels, constant)) < 0.5


def batches_of(*rates, n_rows=400, estimator=None):
    """Stream labels of three classes, with the last class's rate in each batch."""
    rng = np.random.default_rng(0)
    estimator = estimator or BagLikelihoodClassifier(OnlineLinear())
    for rate in rates:
        labels = rng.choice(3, n_rows, p=[(1 - rate) / 2, (1 - rate) / 2, rate])
        estimator.partial_fit(rng.normal(size=(n_rows, 2)), labels, classes=range(3))
    return estimator


@pytest.mark.parametrize("rates", [(1, 0), (0, 0, 0.1, 1), (0.15, 0)])
def test_labels_that_come_class_by_class_are_refused(rates):
    estimator = batches_of(*rates[:-1])
    with pytest.raises(ValueError, match="sorted by its outcome"):
        batches_of(rates[-1], estimator=estimator)
    assert estimator.n_iter_ == len(rates) - 1


@pytest.mark.parametrize("rates", [[0.1] * 4 + [0.9] * 6, [0] * 4 + [0.7] * 10])
def test_drift_and_new_classes_are_followed_with_one_warning(rates):
    with pytest.warns(BagWarning, match="leans towards the latest") as caught:
        estimator = batches_of(*rates)
    assert len(caught) == 1
    assert estimator.predict_proba([[0, 0]])[0, 2] > np.mean(rates)


def test_natural_bags_are_refused_even_one_at_a_time():
    rng = np.random.default_rng(0)
    labels = rng.binomial(1, rng.beta(1, 1, 64).repeat(20))
    X = rng.normal(size=(len(labels), 1))
    with pytest.raises(ValueError, match="formed at random"):
        stream(EasyLLPClassifier(OnlineLinear()), X, labels, 20, n_days=64)
