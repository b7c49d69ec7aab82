"""Noisy counts, rare events, collapsed rows and known labels, from `bag_targets` to the score."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
)
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.metrics import bag_log_loss, estimate_metrics
from sklearn_llp.model_selection import BagKFold
from sklearn_llp.models import BoostedTrees, Linear, OnlineLinear

TAKE_NOISE = [
    BagLikelihoodClassifier(),
    PropMatchClassifier(),
    PropMatchClassifier(loss="squared"),
    EasyLLPClassifier(),
    NoisyLabelClassifier(noise_rates=0.0),
]


def trees(**params):
    pytest.importorskip("lightgbm")
    return BoostedTrees(10, learning_rate=0.3, **params)


def quantiles(distribution, number):
    """Give a sample that has no sampling error to speak of."""
    return distribution.ppf((np.arange(number) + 0.5) / number)


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
@pytest.mark.parametrize("scale", [0.2, 2.0])
@pytest.mark.parametrize("estimator", [*TAKE_NOISE[:3], TAKE_NOISE[4]], ids=repr)
def test_laplace_noise_on_small_counts_leaves_the_rates_unbiased(estimator, scale):
    # Two kinds of bag expect 0.3 and 1.5 events. Every count meets every value of the noise.
    exact = np.array([quantiles(stats.binom(1000, rate), 50) for rate in (0.0003, 0.0015)])
    noisy = (exact[:, :, None] + quantiles(stats.laplace(scale=scale), 20)).ravel()
    X = np.repeat([[0.0], [1.0]], len(noisy) // 2, axis=0)
    y = bag_targets(
        np.arange(len(X)), counts=noisy, count_noise=scale * 2**0.5, multiplicity=[1000] * len(X)
    )
    fitted = clone(estimator).set_params(model=Linear(l2=0)).fit(X, y)
    rates = fitted.predict_proba([[0], [1]])[:, 1]
    np.testing.assert_allclose(1000 * rates, exact.mean(axis=1), rtol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", TAKE_NOISE, ids=repr)
def test_noise_and_its_opposite_cancel(estimator, n_classes):
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(1200, 2)), np.arange(1200) // 4
    labels = (X @ rng.normal(size=(2, n_classes)) + rng.gumbel(size=(1200, n_classes))).argmax(1)
    counts = np.eye(n_classes)[labels].reshape(300, 4, -1).sum(axis=1)
    counts = counts[:, 1] if n_classes == 2 else counts
    noise = rng.laplace(0, 1, counts.shape)

    def fit(first, second):
        halves = [bag_targets(ids, counts=each, count_noise=2**0.5) for each in (first, second)]
        model = clone(estimator).set_params(model=Linear(l2=20.0))
        if "assume_random_bags" in model.get_params():  # without noise, the counts are too alike
            model.set_params(assume_random_bags=True)
        return model.fit(np.vstack([X, X]), np.concatenate(halves)).predict_proba(X)

    assert (counts + noise).min() < 0 and (counts + noise).max() > 4
    np.testing.assert_allclose(fit(counts + noise, counts - noise), fit(counts, counts), atol=1e-3)


def test_noisy_bags_count_for_less():
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(4000, 3)), np.arange(4000) // 4
    counts = np.bincount(ids, rng.random(4000) < expit(X @ [2, -1, 0]))
    spread = np.where(np.arange(1000) < 500, 0.0, 50.0)
    y = bag_targets(ids, counts=counts + spread * rng.normal(size=1000), count_noise=spread)
    for estimator in (BagLikelihoodClassifier(), PropMatchClassifier()):
        mixed, exact = (clone(estimator).fit(X[:end], y[:end]).coef_ for end in (4000, 2000))
        np.testing.assert_allclose(mixed, exact, atol=0.05)


def test_trees_learn_from_noisy_counts():
    rng = np.random.default_rng(0)
    X, ids = rng.uniform(-1, 1, size=(8000, 2)), np.arange(8000) // 8
    labels = np.abs(X[:, 0]) > 0.6
    noisy = np.bincount(ids, labels) + rng.laplace(0, 1, 1000)
    y = bag_targets(ids, counts=noisy, count_noise=2**0.5)
    fitted = BagLikelihoodClassifier(model=trees(validation_fraction=0.5)).fit(X, y)
    assert fitted.score(X, labels) > 0.9
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(noisy.mean() / 8, abs=0.01)


def test_noisy_counts_are_refused_where_they_cannot_be_used():
    ids, counts = np.arange(40) // 4, np.linspace(-1, 5, 10)
    with pytest.raises(ValueError, match="count_noise"):
        bag_targets(ids, counts=counts)
    with pytest.raises(ValueError, match="BagLikelihoodClassifier"):
        DAClassifier().fit(ids[:, None], bag_targets(ids, counts=counts, count_noise=1))


@pytest.mark.parametrize(
    ("natural", "with_trees"), [(False, False), (True, False), (True, True)], ids=str
)
def test_rare_events_on_hashed_features(natural, with_trees):
    rng, ids = np.random.default_rng(0), np.arange(100_000) // 1000
    fields = rng.zipf(1.3, (100_000, 3)) % [6, 200, 5000]
    if natural:
        fields[:, 0] = np.where(rng.random(100_000) < 0.8, ids % 6, fields[:, 0])
    columns = rng.integers(2**13, size=(3, 5000))[[0, 1, 2], fields]
    X = sparse.csr_matrix((np.ones(columns.size), columns.ravel(), 3 * np.arange(100_001)))
    chances = 0.0002 * 2.0 ** fields[:, 0]
    # Counts that follow their expectation, so that the check is not at the mercy of 160 events.
    expected = np.bincount(ids, chances)[:80]
    counts = stats.poisson(expected).ppf(rng.permutation(np.arange(80) + 0.5) / 80)
    assert np.mean(counts == 0) > 0.1

    model = trees(validation_fraction=None, num_leaves=3) if with_trees else Linear()
    y = bag_targets(ids[:80_000], counts=counts)
    predicted = BagLikelihoodClassifier(model=model).fit(X[:80_000], y).predict_proba(X[80_000:])
    predicted, chances = predicted[:, 1], chances[80_000:]
    assert predicted.mean() == pytest.approx(chances.mean(), rel=0.1)
    assert predicted.max() < 0.05
    if natural:
        assert np.corrcoef(predicted, chances)[0, 1] > 0.7


def census(n_districts, n_people, *, spread=0.0, natural=True):
    """Give 20 groups in each district: features, districts, people, counts and true chances."""
    rng = np.random.default_rng(0)
    district, age, education = np.indices((n_districts, 5, 4)).reshape(3, -1)
    mix = rng.normal(0, 0.7, (n_districts, 9))
    mix = np.exp(natural * (mix[district, age] + mix[district, 5 + education]))
    people = rng.multinomial(n_people, mix / mix.sum())
    logits = 0.5 * (age - 2) - 0.7 * (education - 1.5)
    positives = rng.binomial(people, expit(logits + rng.normal(0, spread, n_districts)[district]))
    X = np.column_stack([age, education]).astype(float)
    return X, district, people, np.bincount(district, positives), expit(logits)


def error_on_census(estimator, spread):
    X, district, people, counts, chances = census(100, 20_000_000, spread=spread)
    estimator.fit(X, bag_targets(district, counts=counts, multiplicity=people))
    return np.abs(estimator.predict_proba(X)[:, 1] - chances).mean()


@pytest.mark.parametrize("estimator", [BagLikelihoodClassifier, PropMatchClassifier])
def test_twenty_million_people_in_two_thousand_rows(estimator):
    assert error_on_census(estimator(), spread=0) < 0.002


def test_districts_that_differ_for_unseen_reasons():
    # The error is now that of a regression on 100 districts, which two coefficients leave
    # no room to overfit. So the penalty must cost next to nothing.
    automatic, unpenalised = BagLikelihoodClassifier(), BagLikelihoodClassifier(model=Linear(l2=0))
    assert error_on_census(automatic, 0.3) < 1.2 * error_on_census(unpenalised, 0.3)
    assert automatic.bag_effect_ == pytest.approx(0.3, rel=0.2)
    np.testing.assert_allclose(automatic.coef_, [[0.5, -0.7]], atol=0.25)


@pytest.fixture(scope="module")
def both_forms():
    """One table, collapsed and expanded. Some of its groups are empty."""
    X, district, people, counts, _ = census(40, 2400, natural=False)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(X)), people))
    assert people.min() == 0
    return (
        (X, bag_targets(district, counts=counts, multiplicity=people)),
        (X[rows], bag_targets(district[rows], counts=counts)),
    )


@pytest.mark.parametrize(
    ("estimator", "with_trees"),
    [
        (BagLikelihoodClassifier(), False),
        (PropMatchClassifier(), False),
        (EasyLLPClassifier(), False),
        (DAClassifier(model=Linear(l2=10.0)), False),
        (NoisyLabelClassifier(noise_rates=0.1), False),
        (BagLikelihoodClassifier(), True),
        (EasyLLPClassifier(), True),
    ],
    ids=repr,
)
def test_collapsed_rows_fit_and_score_as_expanded_ones(both_forms, estimator, with_trees):
    if with_trees:
        estimator = clone(estimator).set_params(model=trees(validation_fraction=None))
    collapsed, expanded = (clone(estimator).fit(*form) for form in both_forms)
    X = both_forms[0][0]
    np.testing.assert_allclose(collapsed.predict_proba(X), expanded.predict_proba(X), atol=1e-4)
    assert collapsed.score(*both_forms[0]) == pytest.approx(collapsed.score(*both_forms[1]))


def test_collapsed_rows_stop_the_trees_at_the_same_round(both_forms):
    estimator = BagLikelihoodClassifier(model=trees(validation_fraction=0.5))
    collapsed, expanded = (clone(estimator).fit(*form).history_ for form in both_forms)
    np.testing.assert_allclose(collapsed["validation_loss"], expanded["validation_loss"], 1e-4)


def test_collapsed_rows_give_the_same_metrics(both_forms):
    scored = [(y, expit(X @ [0.5, -0.73] + 0.1)) for X, y in both_forms]
    assert bag_log_loss(*scored[0]) == pytest.approx(bag_log_loss(*scored[1]))
    collapsed, expanded = (estimate_metrics(*pair) for pair in scored)
    for name, estimate in expanded.items():
        np.testing.assert_allclose(
            [collapsed[name].value, collapsed[name].low, collapsed[name].high],
            [estimate.value, estimate.low, estimate.high],
            rtol=1e-6,
            err_msg=name,
        )


def test_collapsed_rows_cross_validate_alike(both_forms):
    collapsed, expanded = (
        cross_val_score(BagLikelihoodClassifier(), *form, cv=BagKFold(4)) for form in both_forms
    )
    np.testing.assert_allclose(collapsed, expanded, rtol=1e-6)


def some_labelled(n_rows, size, n_known):
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(n_rows, 10)), np.arange(n_rows) // size
    labels = (rng.random(n_rows) < expit(X[:, :5].sum(axis=1))).astype(int)
    known = np.where(rng.permutation(n_rows) < n_known, labels, np.nan)
    return X, ids, np.bincount(ids, labels), labels, known


def test_known_labels_and_bags_together_beat_either_alone():
    X, ids, counts, labels, known = some_labelled(6000, 60, 100)
    is_known = ~np.isnan(known)
    both, bags_only, labels_only = (
        log_loss(labels, BagLikelihoodClassifier().fit(*data).predict_proba(X))
        for data in [
            (X, bag_targets(ids, counts=counts, labels=known)),
            (X, bag_targets(ids, counts=counts)),
            (X[is_known], labels[is_known]),
        ]
    )
    assert both < min(bags_only, labels_only)


def test_with_every_label_known_it_is_logistic_regression():
    X, ids, counts, labels, known = some_labelled(300, 10, 300)
    y = bag_targets(ids, counts=counts, labels=known)
    fitted = BagLikelihoodClassifier(model=Linear(l2=1.0)).fit(X, y)
    reference = LogisticRegression(tol=1e-8).fit(X, labels)
    np.testing.assert_allclose(fitted.coef_, reference.coef_, atol=1e-3)


def test_trees_learn_from_a_few_labels_among_huge_bags():
    rng = np.random.default_rng(0)
    X, ids = rng.uniform(-1, 1, size=(5000, 2)), np.arange(5000) // 500
    labels = (np.abs(X[:, 0]) > 0.6).astype(int)
    known = np.where(np.arange(5000) % 25 == 0, labels, np.nan)
    y = bag_targets(ids, counts=np.bincount(ids, labels), labels=known)
    assert BagLikelihoodClassifier(model=trees()).fit(X, y).score(X, labels) > 0.95


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", [PropMatchClassifier, EasyLLPClassifier, DAClassifier])
def test_squared_losses_find_the_slope_of_a_rare_event(cls):
    # Their values shrink with the rate, far below what would matter to a log loss.
    X = np.random.default_rng(0).normal(size=(60_000, 1))
    labels = np.random.default_rng(1).random(len(X)) < expit(X[:, 0] - 6.5)
    ids = np.arange(len(X)) // 4
    fitted = cls(loss="squared").fit(X, bag_targets(ids, counts=np.bincount(ids, labels)))
    assert fitted.coef_[0, 0] == pytest.approx(1, abs=0.35)
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.15)


def very_rare_event():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    return X, np.random.default_rng(1).random(len(X)) < expit(X[:, 0] - 6)


@pytest.mark.filterwarnings("error")
def test_online_descent_reaches_the_minimum_of_a_squared_loss_on_a_rare_event():
    X, labels = very_rare_event()
    online = PropMatchClassifier(OnlineLinear(), loss="squared").fit(X, labels)
    exact = PropMatchClassifier(Linear(), loss="squared").fit(X, labels)
    assert online.coef_ == pytest.approx(exact.coef_, abs=0.1)
    assert online.predict_proba(X)[:, 1].sum() == pytest.approx(labels.sum(), rel=0.1)


def test_a_squared_loss_whose_minimum_misses_a_rare_rate_says_so():
    # The fit follows the few likely rows, and gives up the many unlikely ones.
    X = np.random.default_rng(0).normal(size=(20_000, 1))
    labels = np.random.default_rng(1).random(len(X)) < 0.005 + expit(8 * (X[:, 0] - 2.7))
    with pytest.warns(BagWarning, match=f"there are {labels.sum()}.*loss='log'"):
        PropMatchClassifier(loss="squared").fit(X, labels)
