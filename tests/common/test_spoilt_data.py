"""Clean data is spoilt in ordinary ways. A default fit loses little by it."""

import warnings
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.metrics import log_loss

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    models,
)
from sklearn_llp.exceptions import NoiseRatesWarning

N_TEST = 3000
ESTIMATORS = {
    "likelihood": BagLikelihoodClassifier(),
    "match": PropMatchClassifier(),
    "easy": EasyLLPClassifier(),
    "da": DAClassifier(),
    "noisy": NoisyLabelClassifier(),
    "smooth": BagLikelihoodClassifier(models.Smooth()),
    "online": BagLikelihoodClassifier(models.OnlineLinear()),
    "online-easy": EasyLLPClassifier(models.OnlineLinear()),
}
if find_spec("lightgbm"):
    ESTIMATORS["trees"] = BagLikelihoodClassifier(models.BoostedTrees())
if find_spec("tensorflow"):
    ESTIMATORS["network"] = BagLikelihoodClassifier(models.Network())


def with_cells(X, rows, columns, value):
    X[rows, columns] = value
    return X


def in_float32(X):
    return X.astype(np.float32)


#: Each changes a copy of the rows, of which the last `N_TEST` are for testing.
SPOILERS = {
    "sentinel row": lambda X, rng: with_cells(X, 5, slice(None), -9999),
    "sentinel row, scaled": lambda X, rng: (Z := with_cells(X, 5, slice(None), -9999)) / Z.std(0),
    "sentinel code": lambda X, rng: with_cells(X, rng.random(len(X)) < 0.03, 0, 999),
    "mild outlier": lambda X, rng: with_cells(X, 3, 0, 60),
    "outlier": lambda X, rng: with_cells(X, 3, 0, -150),
    "huge outlier": lambda X, rng: in_float32(with_cells(X, 3, 0, 1e20)),
    "heavy tails": lambda X, rng: np.c_[X, rng.lognormal(0, 2.5, (len(X), 2))],
    "mild tails": lambda X, rng: np.c_[X, rng.lognormal(0, 1, (len(X), 2))],
    "any scales": lambda X, rng: X * [1e-6, 1e5, 1, 1e-2],
    "large noise": lambda X, rng: np.c_[X, 1e7 * rng.normal(size=(len(X), 6))],
    "float32 scales": lambda X, rng: in_float32(X * [1e-25, 1e20, 1, 1]),
    "float32 offset": lambda X, rng: in_float32(X + np.array([1e5, 0, 0, 0])),
}
SHAPES = [(600, 1), (2000, 4), (8000, 16)]


@cache
def clean_data(n_rows, size):
    X, labels = linear_data(n_rows + N_TEST, seed=size)
    ids = np.arange(n_rows) // size
    return X, labels[n_rows:], (ids, shares(ids, labels[:n_rows]))


def fit_and_score(name, X, shape):
    _, test_labels, bags = clean_data(*shape)
    estimator = clone(ESTIMATORS[name]).fit(X[: shape[0]], *bags)
    return estimator.score(X[shape[0] :], test_labels)


@cache
def clean_score(name, shape):
    return fit_and_score(name, clean_data(*shape)[0], shape)


#: The quick fits meet every spoiler, and the others a few.
PLANS = [
    *(("likelihood", shape, SPOILERS) for shape in SHAPES),
    ("match", SHAPES[1], SPOILERS),
    ("smooth", SHAPES[1], SPOILERS),
    ("noisy", SHAPES[0], SPOILERS),
    ("online", SHAPES[0], SPOILERS),
    ("easy", SHAPES[1], ["sentinel row", "huge outlier", "heavy tails", "any scales"]),
    ("online-easy", SHAPES[1], ["outlier", "large noise"]),
    ("da", SHAPES[1], ["sentinel code", "any scales"]),
    ("trees", SHAPES[1], ["sentinel code", "float32 scales"]),
    ("network", SHAPES[1], ["sentinel row"]),
]


@pytest.mark.parametrize(
    ("name", "shape", "spoiler"),
    [
        (name, shape, spoiler)
        for name, shape, spoilers in PLANS
        if name in ESTIMATORS
        for spoiler in spoilers
    ],
    ids=str,
)
def test_a_spoilt_fit_is_close_to_the_clean_one(name, shape, spoiler):
    X = SPOILERS[spoiler](clean_data(*shape)[0].copy(), np.random.default_rng(0))
    assert fit_and_score(name, X, shape) > clean_score(name, shape) - 0.03


@pytest.mark.parametrize("name", ["likelihood", "match"])
@pytest.mark.parametrize("spoiler", ["sentinel row", "sentinel row, scaled", "heavy tails"])
def test_a_likelihood_of_bags_fits_well_all_the_same(name, spoiler):
    X = SPOILERS[spoiler](clean_data(*SHAPES[2])[0].copy(), np.random.default_rng(0))
    assert fit_and_score(name, X, SHAPES[2]) > clean_score(name, SHAPES[2]) - 0.02


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_ordinary_raw_data_gets_no_warning(load):
    X, labels = load(return_X_y=True)
    assert BagLikelihoodClassifier().fit(X, labels).score(X, labels) > 0.93


@pytest.mark.parametrize("size", [1, 4])
def test_held_out_bags_overrule_the_evidence_on_wide_data(size):
    rng = np.random.default_rng(0)
    labels, X, ids = rng.integers(2, size=800), rng.normal(size=(800, 2500)), np.arange(300) // size
    X[:, :400] += 0.4 * (labels[:, None] - 0.5)
    estimator = BagLikelihoodClassifier().fit(X[:300], ids, shares(ids, labels[:300]))
    assert log_loss(labels[300:], estimator.predict_proba(X[300:])) < 0.2


@pytest.mark.parametrize("model", [models.Linear(), models.OnlineLinear()], ids=repr)
def test_empty_columns_change_nothing(model):
    X, _, bags = clean_data(2000, 4)
    columns = [3, 17, 400, 999]
    wide = sparse.csr_array((X[:2000].ravel(), columns * 2000, np.arange(2001) * 4), (2000, 2**16))
    plain, padded = (BagLikelihoodClassifier(model).fit(rows, *bags) for rows in (X[:2000], wide))
    assert np.flatnonzero(padded.coef_).tolist() == columns
    assert_allclose(padded.coef_[:, columns], plain.coef_, atol=0.1)


def stream(X, ids, proportions, order, batch):
    estimator = BagLikelihoodClassifier(models.OnlineLinear())
    for rows in order.reshape(-1, batch):
        estimator.partial_fit(X[rows], ids[rows], dict(enumerate(proportions)))
    return estimator


@pytest.mark.filterwarnings("ignore:The latest bags")
@pytest.mark.parametrize(
    ("size", "batch", "sign"), [(1, 200, 1), (4, 40, -1), (4, 1000, 1), (16, 80, -1)]
)
def test_a_stream_sorted_by_share_is_refused(size, batch, sign):
    X, _, (ids, proportions) = clean_data(4000, size)
    with pytest.raises(ValueError, match=r"sorted by its outcome.*Shuffle the bags"):
        stream(X, ids, proportions, np.lexsort((ids, sign * proportions[ids])), batch)
    with warnings.catch_warnings(action="error"):
        stream(X, ids, proportions, np.arange(4000), batch)


def test_alpha_meant_as_a_penalty_warns():
    with pytest.warns(NoiseRatesWarning, match="model__l2"):
        NoisyLabelClassifier(alpha=1e-3).fit(*make_classification(400, random_state=0))
