"""OnlineLinear: its steps against the papers' algorithms, and what it learns."""

import pickle

import numpy as np
import pytest
from bag_helpers import count_table, linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.base import clone

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
)
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.losses import LogLoss
from sklearn_llp._training import batches
from sklearn_llp._training.bag_summary import BagSummary
from sklearn_llp.datasets import flip_labels
from sklearn_llp.models import Linear, OnlineLinear

X, LABELS = linear_data(1600, strength=3)
IDS = np.arange(len(X)) // 4
SHARES = shares(IDS, LABELS)
PLAIN = {"average": False, "shuffle": False, "fit_intercept": False, "epochs": 1}

LOSSES = {
    "log": (1, lambda m: np.logaddexp(0, -m), lambda m: -expit(-m)),
    "hinge": (1, lambda m: np.maximum(0, 1 - m), lambda m: -1.0 * (m < 1)),
    "huber": (
        4,
        lambda m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2),
        lambda m: -2 * np.clip(1 - m, 0, 2),
    ),
}


def project(coef, radius):
    return coef * radius / max(radius, np.linalg.norm(coef))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        BagLikelihoodClassifier(),
        PropMatchClassifier(loss="squared"),
        EasyLLPClassifier(loss="double_hinge"),
        EasyLLPClassifier(sampling="pick_one"),
        DAClassifier(),
        NoisyLabelClassifier(noise_rates=0, loss="hinge"),
    ],
    ids=repr,
)
def test_comes_near_the_supervised_fit(estimator, n_classes):
    rows, labels = linear_data(1600, n_classes=n_classes, strength=3)
    online = clone(estimator).set_params(model=OnlineLinear(epochs=3))
    online.fit(rows, IDS, shares(IDS, labels, n_classes))
    best = BagLikelihoodClassifier().fit(rows, labels).score(rows, labels)
    assert online.score(rows, labels) > best - 0.04


def test_defaults_find_the_full_batch_probabilities_on_unscaled_features():
    rows = X * [1, 30, 3, 1000] + [0, 500, -20, 0]
    online = BagLikelihoodClassifier(OnlineLinear()).fit(rows, LABELS)
    exact = BagLikelihoodClassifier(Linear(l2=0)).fit(rows, LABELS)
    assert np.abs(online.predict_proba(rows) - exact.predict_proba(rows)).mean() < 0.03


def test_stops_early_where_more_passes_overfit():
    rows, labels = linear_data(2400, n_features=100, strength=3)
    ids = np.arange(1600) // 8
    data = rows[:1600], ids, shares(ids, labels[:1600])
    automatic = EasyLLPClassifier(OnlineLinear()).fit(*data)
    long = EasyLLPClassifier(OnlineLinear(epochs=100)).fit(*data)

    def held_out_loss(estimator):
        return -np.log(estimator.predict_proba(rows)[np.arange(2400), labels])[1600:].mean()

    assert held_out_loss(automatic) < 0.8 * held_out_loss(long)


def test_sparse_rows_row_order_and_bag_names_leave_no_trace():
    estimator = EasyLLPClassifier(OnlineLinear(epochs=1), sampling="pick_one")
    expected = clone(estimator).fit(X, IDS, SHARES).coef_
    order = np.random.default_rng(0).permutation(len(X))
    estimator.fit(sparse.csr_array(X[order]), -IDS[order], SHARES[::-1])
    assert_allclose(estimator.coef_, expected)


@pytest.mark.filterwarnings("error::sklearn_llp.exceptions.BagWarning")
def test_repeated_rows_are_shuffled_too():
    rows = np.repeat([[0.0], [1.0]], 2000, axis=0)
    labels = np.repeat([0, 1, 0, 1], [1600, 400, 600, 1400])
    estimator = BagLikelihoodClassifier(OnlineLinear(epochs=10)).fit(rows, labels)
    assert_allclose(estimator.predict_proba([[0], [1]])[:, 1], [0.2, 0.7], atol=0.02)


@pytest.mark.parametrize(
    ("schedule", "rate"), [("adaptive", 1), ("inverse_sqrt", 0.2), ("constant", 0.01)]
)
def test_weights_count_when_a_step_takes_one_row(schedule, rate):
    model = OnlineLinear(learning_rate=rate, epochs=2, schedule=schedule, batch_size=1)
    labels = np.arange(1000) % 2
    estimator = BagLikelihoodClassifier(model)
    estimator.fit(np.zeros((1000, 1)), labels, sample_weight=1 + 3 * labels)
    assert estimator.predict_proba([[0]])[0, 1] == pytest.approx(0.8, abs=0.03)


def test_radius_gives_the_constrained_optimum():
    rows = X * [1, 3, 0.5, 2]
    estimator = BagLikelihoodClassifier(OnlineLinear(radius=0.5, epochs=30)).fit(rows, LABELS)
    best = optimize.minimize(
        lambda w: np.logaddexp(0, (1 - 2 * LABELS) * (rows @ w[:-1] + w[-1])).mean(),
        np.zeros(5),
        constraints={"type": "ineq", "fun": lambda w: 0.25 - w[:-1] @ w[:-1]},
    )
    assert np.linalg.norm(estimator.coef_) <= 0.5 + 1e-9
    assert_allclose(estimator.coef_[0], best.x[:-1], atol=0.03)


def test_pick_one_is_algorithm_1():
    """Each bag's rows are alike here, so the row that is picked does not matter."""
    k, prior, rows, proportions = 4, 0.4, X[:60], SHARES[:60]
    coef = np.zeros(4)
    for t, (row, proportion) in enumerate(zip(rows, proportions, strict=True), start=1):
        gradient = (expit(row @ coef) - (k * (proportion - prior) + prior)) * row
        coef = project(coef - 0.5 / np.sqrt(k * t) * gradient, 0.6)

    model = OnlineLinear(0.6, 0.5, **PLAIN)
    estimator = EasyLLPClassifier(
        model,
        sampling="pick_one",
        class_prior=prior,
        variance_reduction=False,
        assume_random_bags=True,
    )
    for part in (slice(0, 100), slice(100, 240)):
        estimator.partial_fit(rows[IDS[part]], IDS[part], SHARES[IDS[part]])
    assert estimator.n_steps_ == 60
    assert_allclose(estimator.coef_[0], coef)


def test_pick_one_draws_rows_in_proportion_to_their_multiplicity():
    multiplicity = np.tile([1.0, 3.0], 2000)
    bags = count_table(
        np.arange(4000) // 2, np.full((2000, 2), 2.0), np.full(2000, 4.0), multiplicity
    )
    picked = batches.one_pass(
        batches.in_given_order(bags), np.random.default_rng(0), shuffle=False, one_row_a_bag=True
    )
    assert_array_equal(picked.rows // 2, np.arange(2000))
    assert np.mean(picked.rows % 2) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("loss", LOSSES)
def test_regret_on_clean_labels_is_within_theorem_12(loss):
    lipschitz, value, slope = LOSSES[loss]
    n_rows, radius, rates = 1000, 1.5, {1: 0.4, -1: 0.05}
    rng = np.random.default_rng(0)
    # Most rows are positive, yet barely more than half are labelled so.
    signs = np.where(rng.random(n_rows) < 0.85, 1, -1)
    rows = np.column_stack([np.ones(n_rows), 0.2 * rng.normal(size=n_rows)])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, 100)
    ball = np.hstack([r * np.stack([np.cos(angles), np.sin(angles)]) for r in np.linspace(0, 1.5)])
    best = value(signs[:, None] * rows @ ball).sum(axis=0).min()
    steepest = lipschitz * 1.35 / 0.55
    step = radius / (steepest * np.sqrt(n_rows))

    def run(noisy, positive_rate, negative_rate):
        """Follow the paper for many draws of the noise at once. Give the mean regret, too."""
        coef, total = np.zeros((len(noisy), 2)), 0
        for row, sign, labels in zip(rows, signs, noisy.T, strict=True):
            z = coef @ row
            total += value(sign * z).mean()
            own = np.where(labels > 0, positive_rate, negative_rate)
            other = positive_rate + negative_rate - own
            g = labels * ((1 - other) * slope(labels * z) + own * slope(-labels * z))
            coef -= step * np.outer(g, row) / (1 - positive_rate - negative_rate)
            coef *= radius / np.maximum(radius, np.linalg.norm(coef, axis=1, keepdims=True))
        return coef, total - best

    noisy = np.array([flip_labels(signs, rates, random_state=seed) for seed in range(20)])
    expected, regret = run(noisy, 0.4, 0.05)
    assert regret <= steepest * radius * np.sqrt(n_rows)
    assert run(noisy, 0, 0)[1] > 1.5 * regret

    model = OnlineLinear.with_regret_bound(
        radius=radius, row_norm=1, n_rows=n_rows, noise_rates=(0.05, 0.4), lipschitz=lipschitz
    )
    estimator = NoisyLabelClassifier(model, noise_rates=rates, method="unbiased", loss=loss)
    for part in np.split(np.arange(n_rows), [1, 2, 3, 500]):
        estimator.partial_fit(rows[part], noisy[0, part], classes=[-1, 1])
    assert_allclose(estimator.coef_[0], expected[0])


@pytest.mark.parametrize("cls", [BagLikelihoodClassifier, EasyLLPClassifier, DAClassifier])
def test_learns_from_one_bag_at_a_time(cls):
    estimator = cls(OnlineLinear())
    for bag in range(250):
        estimator.partial_fit(X[bag == IDS], [bag] * 4, {bag: SHARES[bag]})
    assert estimator.n_steps_ == estimator.n_iter_ == 250
    assert estimator.score(X, LABELS) > 0.8


def test_running_summary_is_that_of_all_batches():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 6, 40).astype(float)
    positives = rng.binomial(sizes.astype(int), 0.3)
    counts, weights = np.column_stack([sizes - positives, positives]), rng.random(40)
    bags = count_table(np.arange(40), counts, sizes, sizes, weights)
    summary = None
    for part in range(3):
        summary = BagSummary.of(bags.select(np.arange(40) % 3 == part).bags, summary)
    objective = EasyLLP(LogLoss())
    assert_allclose(objective.prepare(summary.mean_bags).centre, objective.prepare(bags).centre)


def test_a_pickled_stream_goes_on_alike_and_a_failed_batch_changes_nothing():
    estimator = BagLikelihoodClassifier(OnlineLinear(epochs=1)).fit(X[:800], LABELS[:800])
    restored = pickle.loads(pickle.dumps(estimator))
    estimator.set_params(model__schedule="constant", model__learning_rate=1e308)
    with pytest.raises(ValueError, match="diverged"):
        estimator.partial_fit(1e3 * X, LABELS)
    estimator.set_params(model=restored.model)
    for each in (estimator, restored):
        each.partial_fit(X[800:], LABELS[800:])
    assert_array_equal(estimator.coef_, restored.coef_)


def test_cannot_go_on_from_another_model():
    estimator = BagLikelihoodClassifier().fit(X, LABELS)
    assert not hasattr(estimator, "partial_fit")
    with pytest.raises(ValueError, match="another model"):
        estimator.set_params(model=OnlineLinear()).partial_fit(X, LABELS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("radius", 0),
        ("learning_rate", -1),
        ("epochs", 1.5),
        ("schedule", "optimal"),
        ("batch_size", 0),
        ("average", "yes"),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        BagLikelihoodClassifier(OnlineLinear(**{name: value})).fit(X, LABELS)


def test_theorem_12_needs_valid_rates():
    with pytest.raises(ValueError, match="less than 1"):
        OnlineLinear.with_regret_bound(radius=1, row_norm=1, n_rows=9, noise_rates=(0.5, 0.5))
