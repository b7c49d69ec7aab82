"""Finding noise rates from the data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_classification, make_moons
from sklearn.kernel_approximation import Nystroem
from sklearn.svm import SVC

from sklearn_llp import BagLikelihoodClassifier, NoisyLabelClassifier, bag_targets, pool_targets
from sklearn_llp.datasets import flip_labels
from sklearn_llp.exceptions import NoiseRatesWarning
from sklearn_llp.models import BoostedTrees, Network, OnlineLinear

pytestmark = pytest.mark.filterwarnings("error::sklearn_llp.exceptions.NoiseRatesWarning")

RATES, MATRIX = {1: 0.3, 0: 0.1}, [[0.9, 0.1], [0.3, 0.7]]
X, LABELS = linear_data(6000, strength=6)
NOISY = flip_labels(LABELS, RATES, random_state=0)


@pytest.mark.parametrize(
    "params",
    [{}, {"method": "weighted"}, {"loss": "huber"}, {"model": OnlineLinear(epochs=8)}],
    ids=repr,
)
def test_finds_two_rates(params):
    estimator = NoisyLabelClassifier(**params).fit(X, NOISY)
    assert_allclose(estimator.noise_matrix_, MATRIX, atol=0.03)
    assert estimator.score(X, LABELS) > 0.89


def test_finds_heavy_noise():
    rows, labels = linear_data(20_000, strength=10)
    estimator = NoisyLabelClassifier().fit(rows, flip_labels(labels, 0.4, random_state=0))
    assert_allclose(np.diag(estimator.noise_matrix_), 0.6, atol=0.02)


@pytest.mark.parametrize("bag_size", [1, 4])
def test_many_rows_show_the_rates_of_classes_that_overlap(bag_size):
    rows, labels = linear_data(150_000, n_features=2, strength=2.5)
    ids, noisy = np.arange(len(rows)) // bag_size, flip_labels(labels, RATES, random_state=0)
    y = noisy if bag_size == 1 else bag_targets(ids, shares(ids, noisy))
    assert_allclose(NoisyLabelClassifier().fit(rows, y).noise_matrix_, MATRIX, atol=0.03)


def test_finds_which_classes_are_confused():
    rows, labels = linear_data(4000, n_classes=3, strength=8)
    matrix = [[0.7, 0.3, 0], [0, 1, 0], [0.2, 0, 0.8]]
    estimator = NoisyLabelClassifier().fit(rows, flip_labels(labels, matrix, random_state=0))
    assert_allclose(estimator.noise_matrix_, matrix, atol=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_without_a_plateau_leaves_the_other_rates(seed):
    centres = [[-4, 0], [4, 0], [0, 5], [0, 1.5]]
    rows, labels = make_blobs([700, 700, 700, 12], centers=centres, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=NoiseRatesWarning):
        estimator = NoisyLabelClassifier().fit(rows, flip_labels(labels, 0.25, random_state=seed))
    assert_allclose(np.diag(estimator.noise_matrix_)[:3], 0.75, atol=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_common_class_rate_beside_a_rare_class(seed):
    rng = np.random.default_rng(seed)
    labels = (3 * X[:, 0] + rng.logistic(size=len(X)) > 7).astype(int)
    noisy = flip_labels(labels, {0: 0.15, 1: 0.4}, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=NoiseRatesWarning):
        estimator = NoisyLabelClassifier().fit(X, noisy)
    assert estimator.noise_matrix_[0, 1] == pytest.approx(0.15, abs=0.02)


def test_a_class_of_one_row_leaves_the_other_rates():
    rows, labels = linear_data(900, n_features=15, n_classes=3, strength=12)
    noisy = np.append(3, flip_labels(labels[1:], 0.2, random_state=0))
    estimator = NoisyLabelClassifier().fit(rows, noisy)
    assert_allclose(np.diag(estimator.noise_matrix_)[:3], 0.8, atol=0.06)


@pytest.mark.parametrize("count_noise", [0.0, 0.3])
def test_finds_rates_from_bags(count_noise):
    rows, labels = linear_data(15_000, strength=12)
    ids = np.arange(len(rows)) // 3
    counts = np.bincount(ids, flip_labels(labels, RATES, random_state=0))
    counts += count_noise * np.random.default_rng(0).normal(size=len(counts))
    y = bag_targets(ids, counts=counts, count_noise=count_noise)
    assert_allclose(NoisyLabelClassifier().fit(rows, y).noise_matrix_, MATRIX, atol=0.05)


@pytest.mark.parametrize(
    ("package", "model"),
    [
        ("sklearn", SVC()),
        ("lightgbm", BoostedTrees(n_jobs=1)),
        ("tensorflow", Network(hidden=32, epochs=15, learning_rate=0.03)),
    ],
)
def test_finds_rates_with_flexible_models(package, model):
    pytest.importorskip(package)
    rows, labels = make_moons(1500, noise=0.1, random_state=0)
    noisy = flip_labels(labels, RATES, random_state=0)
    estimator = NoisyLabelClassifier(model).fit(pd.DataFrame(rows), noisy)
    assert_allclose(estimator.noise_matrix_, MATRIX, atol=0.06)
    assert estimator.score(rows, labels) > 0.9


@pytest.mark.parametrize("kind", ["pooled", "withheld", "sampled"])
def test_finds_rates_from_targets_without_counts(kind):
    rows, labels = linear_data(6000, n_features=2, strength=15)
    ids, noisy = np.arange(len(rows)) // 2, flip_labels(labels, RATES, random_state=0)
    counts = np.bincount(ids, noisy)
    if kind == "pooled":
        y = pool_targets(ids, counts > 0)
    elif kind == "withheld":
        y = bag_targets(ids, counts=np.where(counts < 2, np.nan, counts), max_counts=1)
    else:  # a third member of each bag is not among the rows
        y = bag_targets(ids, counts=counts + noisy[::-2], population=3)
    assert_allclose(NoisyLabelClassifier().fit(rows, y).noise_matrix_, MATRIX, atol=0.08)


def test_finds_rates_that_kernel_features_could_draw_themselves():
    rows, labels = make_moons(2000, noise=0.25, random_state=1)
    rows = Nystroem(gamma=1, n_components=40, random_state=0).fit_transform(rows)
    noisy = flip_labels(labels, {1: 0.4, 0: 0.05}, random_state=1)
    estimator = NoisyLabelClassifier().fit(rows, noisy)
    assert_allclose(np.diag(estimator.noise_matrix_), [0.95, 0.6], atol=0.06)


def test_the_correction_does_not_overfit_words():
    rng = np.random.default_rng(0)
    labels, rates = rng.integers(2, size=3000), np.tile(3 / np.arange(10, 3010), (2, 1))
    rates[:, :6] = np.repeat([[0.6, 0.02], [0.02, 0.6]], 3, axis=1)
    words = sparse.csr_array(1.0 * (rng.random((3000, 3000)) < rates[labels]))
    noisy = flip_labels(labels[:1500], 0.15, random_state=0)
    corrected = NoisyLabelClassifier(noise_rates=0.15).fit(words[:1500], noisy)
    assert corrected.score(words[1500:], labels[1500:]) > 0.93


def band():
    """Clean labels that a line cannot draw, so that one class looks as if it were flipped."""
    return X, ((X[:, 0] > 0) & (X[:, 1] ** 2 > 0.2)).astype(int)


def ordinal():
    noise = np.random.default_rng(0).logistic(size=len(X))
    return X, np.digitize(1.5 * X[:, 0] + noise, [-1.5, -0.5, 0.5, 1.5])


def digits():
    rows, labels = load_digits(n_class=4, return_X_y=True)
    return rows / 16, labels


def clusters():
    return make_classification(4000, 8, n_informative=5, n_classes=3, flip_y=0, random_state=0)


@pytest.mark.parametrize("data", [band, ordinal, digits, clusters, lambda: linear_data(4000)])
def test_clean_labels_cost_nothing(data):
    rows, labels = data()
    plain = BagLikelihoodClassifier().fit(rows[::2], labels[::2])
    with warnings.catch_warnings(action="ignore", category=NoiseRatesWarning):
        auto = NoisyLabelClassifier().fit(rows[::2], labels[::2])
    assert auto.score(rows[1::2], labels[1::2]) > plain.score(rows[1::2], labels[1::2]) - 0.005
    assert np.diag(auto.noise_matrix_).min() > 0.9


def test_weights_row_order_and_sparsity_leave_no_trace():
    rng = np.random.default_rng(0)
    weights = rng.integers(3, size=2000)
    repeats = rng.permutation(np.repeat(np.arange(2000), weights))
    by_weight = NoisyLabelClassifier().fit(X[:2000], NOISY[:2000], sample_weight=weights)
    repeated = NoisyLabelClassifier().fit(sparse.csr_array(X[repeats]), NOISY[repeats])
    assert by_weight.noise_matrix_[1, 0] > 0.2
    assert_allclose(by_weight.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("case", ["no signal", "few rows", "large bags"])
def test_warns_where_the_data_cannot_tell(case):
    ids = np.arange(len(X)) // 100
    data = {
        "no signal": (X, NOISY[::-1]),
        "few rows": (X[:30], NOISY[:30]),
        "large bags": (X, ids, shares(ids, NOISY)),
    }
    with pytest.warns(NoiseRatesWarning, match="cannot tell"):
        estimator = NoisyLabelClassifier().fit(*data[case])
    assert_array_equal(estimator.noise_matrix_, np.eye(2))


def test_no_noise_is_assumed_in_a_rare_class_that_overlaps():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 5))
    labels = rng.random(4000) < 1 / (1 + np.exp(2 - rows.sum(axis=1) / 5**0.5))
    with pytest.warns(NoiseRatesWarning, match="cannot tell"):
        estimator = NoisyLabelClassifier().fit(rows[:2000], labels[:2000])
    assert_array_equal(estimator.noise_matrix_, np.eye(2))


def test_partial_fit_takes_the_rates_from_its_first_batch():
    estimator = NoisyLabelClassifier(OnlineLinear(epochs=8)).partial_fit(X[:4000], NOISY[:4000])
    first = estimator.noise_matrix_.copy()
    assert_allclose(first, MATRIX, atol=0.04)
    assert_array_equal(estimator.partial_fit(X[4000:], NOISY[4000:]).noise_matrix_, first)
    with pytest.warns(NoiseRatesWarning, match="first batch"):
        NoisyLabelClassifier(OnlineLinear()).partial_fit(X[:1], NOISY[:1], classes=[0, 1])
