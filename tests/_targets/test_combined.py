"""Several reports on the same rows."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from bag_helpers import bag_table, linear_data
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from sklearn_llp import (
    BagLikelihoodClassifier,
    PropMatchClassifier,
    bag_targets,
    combine_targets,
    pool_targets,
)
from sklearn_llp.metrics import bag_log_loss
from sklearn_llp.model_selection import BagGridSearchCV, BagKFold, bag_train_test_split
from sklearn_llp.models import BoostedTrees, Linear, Network, OnlineLinear, Smooth

X, LABELS = linear_data(3000, strength=3)
ROWS = np.arange(len(X))
BY_DAY, BY_SHOP = ROWS // 30, ROWS % 97


def report(ids, labels=LABELS, **options):
    return bag_targets(
        ids, counts=bag_table(ids, labels, labels.max() + 1).observed.counts, **options
    )


def only(rows, targets, n_rows=3000):
    y = np.full(n_rows, None)
    y[rows] = targets
    return y


BOTH = combine_targets(report(BY_DAY), report(BY_SHOP))


@pytest.mark.parametrize("cls", [BagLikelihoodClassifier, PropMatchClassifier])
@pytest.mark.parametrize("n_copies", [1, 2, 5])
def test_a_report_given_again_is_no_more_evidence(cls, n_copies):
    once = cls().fit(X, report(BY_DAY))
    again = cls().fit(X, combine_targets(*[report(BY_DAY)] * n_copies))
    assert again.l2_ == pytest.approx(once.l2_, rel=0.15)
    assert_allclose(again.coef_, once.coef_, atol=0.06)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_crossed_reports_beat_each_alone(n_classes):
    rows, labels = linear_data(3000, 12, n_classes, strength=3)
    reports = [report(np.random.default_rng(seed).permutation(BY_DAY), labels) for seed in range(5)]
    losses = [
        log_loss(labels, BagLikelihoodClassifier().fit(rows, y).predict_proba(rows))
        for y in (combine_targets(*reports), *reports)
    ]
    assert losses[0] < min(losses[1:]) - 0.01


def test_tables_of_the_features_recover_the_supervised_fit():
    rng = np.random.default_rng(0)
    cells = rng.integers(6, size=(20_000, 3))
    cells[:, 1] = np.where(rng.random(20_000) < 0.5, cells[:, 0], cells[:, 1])
    rows = OneHotEncoder(sparse_output=False).fit_transform(cells)
    labels = (rows @ rng.normal(size=18) > rng.logistic(size=20_000)).astype(int)
    y = combine_targets(*(report(column, labels) for column in cells.T))
    expected = LogisticRegression().fit(rows, labels).predict_proba(rows)
    assert_allclose(BagLikelihoodClassifier().fit(rows, y).predict_proba(rows), expected, atol=0.02)


@pytest.mark.parametrize(
    ("package", "model", "n_classes"),
    [
        ("numpy", Smooth(), 2),
        ("numpy", OnlineLinear(), 3),
        ("numpy", LogisticRegression(), 2),
        ("lightgbm", BoostedTrees(20), 3),
        ("tensorflow", Network(hidden=8, epochs=10, learning_rate=0.03), 2),
    ],
)
def test_every_model_takes_them(package, model, n_classes):
    pytest.importorskip(package)
    rows, labels = linear_data(3000, n_classes=n_classes, strength=3)
    y = combine_targets(report(BY_DAY, labels), report(BY_SHOP, labels))
    best = LogisticRegression().fit(rows, labels).score(rows, labels)
    assert BagLikelihoodClassifier(model).fit(rows, y).score(rows, labels) > best - 0.04


@pytest.mark.parametrize("effect", [0.0, 0.5])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_posterior_meets_every_report(n_classes, effect):
    rows, labels = linear_data(3000, n_classes=n_classes)
    y = combine_targets(report(BY_DAY, labels), report(BY_SHOP, labels))
    posterior = BagLikelihoodClassifier(bag_effect=effect).fit(rows, y).posterior_proba(rows, y)
    for ids in BY_DAY, BY_SHOP:
        bags = bag_table(ids, labels, n_classes)
        assert_allclose(bags.total(posterior), bags.observed.counts, atol=0.02)


def test_the_posterior_is_near_enumeration_even_in_small_bags():
    labels, ids = np.array([1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0]), np.arange(12)
    fitted, rows = BagLikelihoodClassifier().fit(X / 3, LABELS), X[:12] / 9
    proba, every = fitted.predict_proba(rows)[:, 1], np.array(list(product([0, 1], repeat=12)))
    chances = np.prod(np.where(every, proba, 1 - proba), axis=1)
    for each in ids // 4, ids % 2:
        chances *= np.all(every @ np.eye(3)[each] == labels @ np.eye(3)[each], axis=1)
    y = combine_targets(report(ids // 4, labels), report(ids % 2, labels))
    exact = chances @ every / chances.sum()
    joint, first = (
        fitted.posterior_proba(rows, each)[:, 1] for each in (y, report(ids // 4, labels))
    )
    assert np.abs(joint - exact).mean() < min(0.03, np.abs(first - exact).mean() / 3)


def test_reports_may_cover_different_rows():
    first, last = ROWS < 1800, (ROWS >= 1200) & (ROWS < 2700)
    y = combine_targets(
        only(first, report(BY_DAY[first], LABELS[first])),
        pd.Series(report(BY_SHOP[last], LABELS[last]), ROWS[last]).reindex(ROWS),
    )
    fitted = BagLikelihoodClassifier().fit(X, y)
    assert_allclose(fitted.coef_, BagLikelihoodClassifier().fit(X[:2700], y[:2700]).coef_)
    assert fitted.score(X, LABELS) > 0.8
    assert_allclose(fitted.posterior_proba(X, y)[2700:], fitted.predict_proba(X[2700:]))


def test_collapsed_rows_with_labels_fit_as_expanded_ones():
    copies = ROWS % 3 + 1
    known = np.where(ROWS % 50 == 0, LABELS, None)

    def fit(rows, multiplicity):
        counts = (np.bincount(ids, LABELS * copies) for ids in (BY_DAY, BY_SHOP))
        y = combine_targets(
            bag_targets(
                BY_DAY[rows], counts=next(counts), multiplicity=multiplicity, labels=known[rows]
            ),
            bag_targets(BY_SHOP[rows], counts=next(counts), multiplicity=multiplicity),
        )
        return BagLikelihoodClassifier(Linear(1.0), bag_effect=0).fit(X[rows], y).coef_

    assert_allclose(fit(ROWS, copies), fit(ROWS.repeat(copies), None), atol=0.1)


def test_counts_bounds_pools_and_noise_together():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 2))
    labels, ids = rng.random(12_000) < expit(rows @ [1, -1] - 2.5), np.arange(12_000)
    by_day, by_shop = np.bincount(ids // 30, labels), np.bincount(ids % 401, labels)
    pools = rng.permutation(ids) // 5
    y = combine_targets(
        bag_targets(ids // 30, counts=np.where(by_day < 4, np.nan, by_day), max_counts=3),
        bag_targets(ids % 401, counts=by_shop + rng.normal(size=401), count_noise=1),
        pool_targets(pools, np.bincount(pools, labels) > 0),
    )
    fitted = BagLikelihoodClassifier().fit(rows, y)
    assert_allclose([*fitted.coef_[0], *fitted.intercept_], [1, -1, -2.5], atol=0.2)
    posterior = fitted.posterior_proba(rows, y)[:, 1]
    assert log_loss(labels, posterior) < 0.75 * log_loss(labels, fitted.predict_proba(rows))
    assert posterior[np.bincount(pools, labels)[pools] == 0].max() < 1e-3


@pytest.mark.parametrize(
    ("ids", "counts", "message"),
    [
        ([0, 1, 0, 1, 0, 1], [3, 1], "Reports 0 and 1 contradict.*1 more rows"),
        ([0, 0, 1, 1, 1, 1], [2, 1], "Reports 0 and 1 contradict.*bag 0, report 1 has 1 more"),
    ],
)
def test_exact_reports_that_contradict_are_named(ids, counts, message):
    first = bag_targets(list("aaabbb"), counts=[1, 2])
    with pytest.raises(ValueError, match=message):
        combine_targets(first, bag_targets(ids, counts=counts))
    assert len(combine_targets(first, bag_targets(ids, counts=counts, count_noise=1))) == 6


@pytest.mark.parametrize("seed", range(10))
def test_true_reports_never_contradict(seed):
    rng = np.random.default_rng(seed)
    labels, reports = np.append(rng.integers(2, size=198), [0, 1]), []
    for n_bags in rng.integers(1, 80, size=4):
        covered = np.append(rng.random(198) < rng.choice([0.5, 1]), [True, True])
        ids = np.unique(rng.integers(n_bags, size=covered.sum()), return_inverse=True)[1]
        shares = np.bincount(ids, labels[covered]) / np.bincount(ids)
        reports.append(only(covered, bag_targets(ids, shares[ids].round(2)), 200))
    assert len(combine_targets(*reports)) == 200


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (LABELS, "must come from bag_targets"),
        (report(BY_DAY)[:30], "has 30 rows, but report 0 has 3000"),
        (bag_targets(BY_SHOP, np.ones(97), multiplicity=ROWS + 1), "same multiplicity"),
        (only(ROWS[::2], report(BY_DAY)[::2]), "cut"),
    ],
)
def test_what_is_no_report_on_these_rows_is_refused(second, message):
    with pytest.raises(ValueError, match=message):
        combine_targets(report(BY_DAY), second)


def test_named_classes_are_kept():
    reports = [report(ids, classes=["spam", "ham"]) for ids in (BY_DAY, BY_SHOP)]
    fitted = BagLikelihoodClassifier().fit(X, combine_targets(*reports))
    assert fitted.score(X, np.array(["spam", "ham"])[LABELS]) > 0.8


def test_order_pickling_nesting_and_concatenation_change_nothing():
    def fit(rows, y):
        return BagLikelihoodClassifier(Linear(1.0)).fit(rows, y).coef_

    order, expected = np.random.default_rng(0).permutation(len(X)), fit(X, BOTH)
    assert_allclose(fit(X[order], pickle.loads(pickle.dumps(BOTH[order]))), expected, atol=0.02)
    nested = combine_targets(combine_targets(report(BY_DAY)), report(BY_SHOP))
    assert_allclose(fit(X, nested), expected, atol=1e-6)
    again = combine_targets(report(BY_DAY), report(BY_SHOP))
    assert_allclose(fit(np.vstack([X, X]), np.concatenate([BOTH, again])), expected, rtol=0.3)


def test_the_loss_counts_a_repeated_report_once():
    proba = expit(X[:, 0])
    twice = combine_targets(report(BY_DAY), report(BY_DAY))
    assert bag_log_loss(twice, proba) == pytest.approx(bag_log_loss(report(BY_DAY), proba))


def test_splitters_keep_linked_bags_together_or_refuse():
    months = ROWS // 300
    y = combine_targets(report(BY_DAY), report(months * 10 + ROWS % 10))
    for train, test in BagKFold(5).split(X, y):
        assert not set(months[train]) & set(months[test])
    search = BagGridSearchCV(BagLikelihoodClassifier(), {"model__l2": [1, 1e4]}).fit(X, y)
    assert search.best_params_ == {"model__l2": 1}
    for split in (bag_train_test_split, search.set_params(cv=BagKFold(3)).fit):
        with pytest.raises(ValueError, match="splits the counts"):
            split(X, BOTH)
