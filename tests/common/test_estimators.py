"""scikit-learn's checks and the bag scenarios, over one list of estimators."""

import copy
import pickle
from functools import cache
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_llp
from sklearn_llp import bag_targets, models
from sklearn_llp.exceptions import CutBagsWarning, UninformativeBagsWarning

CLASSES = [
    sklearn_llp.BagLikelihoodClassifier,
    sklearn_llp.PropMatchClassifier,
    sklearn_llp.EasyLLPClassifier,
    sklearn_llp.DAClassifier,
    sklearn_llp.NoisyLabelClassifier,
]
# Each estimator and each model occurs, but not every pair, since a pair is fitted a hundred times.
# The tests of each model train it with every objective. A missing package drops its model.
ESTIMATORS = [
    sklearn_llp.BagLikelihoodClassifier(),
    sklearn_llp.PropMatchClassifier(),
    sklearn_llp.EasyLLPClassifier(),
    sklearn_llp.DAClassifier(models.Linear(l2=1.0)),
    sklearn_llp.NoisyLabelClassifier(),
    sklearn_llp.BagLikelihoodClassifier(models.Smooth()),
    sklearn_llp.NoisyLabelClassifier(models.Smooth()),
    sklearn_llp.EasyLLPClassifier(models.OnlineLinear()),
]
if find_spec("lightgbm"):
    ESTIMATORS.append(
        sklearn_llp.BagLikelihoodClassifier(models.BoostedTrees(20, n_iter_no_change=3))
    )
if find_spec("tensorflow"):
    network = models.Network(
        hidden=8, epochs=5, learning_rate=0.1, dtype="float64", validation_fraction=0
    )
    ESTIMATORS.append(sklearn_llp.EasyLLPClassifier(network))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.NoiseRatesWarning")


def is_stochastic(estimator):
    return not isinstance(estimator.model, models.Linear | models.Smooth | None)


def expected_failures(estimator):
    if not is_stochastic(estimator):
        return {}
    return dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "weights change the batches or the held-out rows",
    )


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


X, LABELS = linear_data(960, strength=3)
IDS = np.random.default_rng(0).permutation(np.repeat(np.arange(160), [2, 4, 6, 12] * 40))
SHARES = shares(IDS, LABELS)


def name(estimator):
    return f"{type(estimator).__name__}-{type(estimator.model or models.Linear()).__name__}"


@pytest.fixture(scope="module", params=ESTIMATORS, ids=name)
def fitted(request):
    return clone(request.param).fit(X, IDS, SHARES)


def assert_same_model(estimator, fitted, atol=1e-6):
    assert_allclose(estimator.predict_proba(X), fitted.predict_proba(X), atol=atol)


def test_learns_two_classes_from_unequal_bags(fitted):
    accuracy = fitted.score(X, LABELS)
    assert accuracy > 0.83
    assert fitted.score(X, IDS, SHARES) == pytest.approx(accuracy, abs=0.06)
    assert_array_equal(fitted.predict(X), fitted.decision_function(X) > 0)
    assert_array_equal(fitted.predict(X), fitted.predict_proba(X).argmax(axis=1))


def test_learns_named_classes_when_one_is_absent(fitted):
    rows, labels = linear_data(960, n_classes=3, strength=3)
    table = pd.DataFrame(shares(IDS, labels, 3), columns=["c", "a", "d"]).assign(b=0.0)
    estimator = clone(fitted).fit(rows, IDS, table)
    assert_array_equal(estimator.classes_, ["a", "b", "c", "d"])
    assert estimator.score(rows, np.array(["c", "a", "d"])[labels]) > 0.74
    assert estimator.predict_proba(rows)[:, 1].mean() < 0.03


def test_row_order_and_bag_names_do_not_matter(fitted):
    order = np.random.default_rng(1).permutation(len(X))
    names = np.array([f"bag {7 * number % 160}" for number in range(160)])
    keyed = dict(zip(names, SHARES, strict=True))
    assert_same_model(clone(fitted).fit(X[order], names[IDS][order], keyed), fitted, atol=1e-4)


def test_targets_from_counts_give_the_same_model_after_another_fit(fitted):
    estimator = clone(fitted).fit(pd.DataFrame(X[:90, :2], columns=["p", "q"]), np.arange(90) % 3)
    estimator.fit(X, bag_targets(IDS, counts=np.bincount(IDS, LABELS)))
    assert not hasattr(estimator, "feature_names_in_")
    assert_same_model(estimator, fitted)


def test_callers_input_and_random_state_are_left_alone(fitted):
    rows, ids, per_row = X.copy(), IDS + 1, SHARES[IDS].round(2)
    for array in (rows, ids, per_row):
        array.flags.writeable = False
    estimator = clone(fitted).set_params(random_state=np.random.RandomState(0))
    before = pickle.dumps((np.random.get_state(), estimator.get_params()))  # noqa: NPY002
    estimator.fit(rows, bag_ids=ids, proportions=per_row)
    assert pickle.dumps((np.random.get_state(), estimator.get_params())) == before  # noqa: NPY002
    assert_same_model(estimator, fitted)


def test_a_refused_fit_keeps_the_earlier_model(fitted):
    estimator = copy.copy(fitted)
    with pytest.raises(ValueError, match="percent"):
        estimator.fit(X[:, :2], IDS, 100 * SHARES)
    assert_same_model(estimator, fitted, atol=0)


def test_sparse_rows_may_have_wide_indices(fitted):
    narrow, wide = sparse.csr_array(X), sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    assert_allclose(fitted.predict_proba(wide), fitted.predict_proba(X), atol=1e-6)
    assert_same_model(*(clone(fitted).fit(rows, IDS, SHARES) for rows in (wide, narrow)))


def test_more_features_than_any_machine_holds_are_refused_at_once(fitted):
    rows = sparse.csr_array((X[:, 0], IDS, np.arange(len(X) + 1)), shape=(len(X), 2**40))
    with pytest.raises(ValueError, match=r"GiB.*fewer features"):
        clone(fitted).fit(rows, IDS, SHARES)


def test_cut_bags_are_refused(fitted):
    y = bag_targets(IDS, SHARES)
    for method in (clone(fitted).fit, fitted.score):
        with pytest.raises(ValueError, match="BagKFold"):
            method(X[::2], y[::2])
    with pytest.warns(CutBagsWarning):
        score = fitted.score(X[1:], y[1:])
    whole = IDS[0] != IDS
    assert score == fitted.score(X[whole], y[whole])


CONTAINERS = {
    "csr": (sparse.csr_array, 1e-6),
    "coo": (sparse.coo_matrix, 1e-6),
    "fortran": (np.asfortranarray, 1e-6),
    "pandas": (pd.DataFrame, 1e-6),
    "polars": (lambda rows: pytest.importorskip("polars").DataFrame(rows), 1e-6),
    "float32": (np.float32, 5e-3),
    "float32 csr": (lambda rows: sparse.csr_array(np.float32(rows)), 5e-3),
}


@cache
def plain_fit(cls):
    return cls().fit(X, IDS, SHARES)


@pytest.mark.parametrize(
    ("cls", "container"),
    # All estimators read their rows alike, but each computes with sparse ones and with float32.
    [*product(CLASSES[:1], CONTAINERS), *product(CLASSES[1:], ["csr", "float32"])],
)
def test_every_container_gives_the_same_model(cls, container):
    convert, atol = CONTAINERS[container]
    rows, expected = convert(X), plain_fit(cls).predict_proba(X)
    assert_allclose(cls().fit(rows, IDS, SHARES).predict_proba(rows), expected, atol=atol)


@pytest.mark.parametrize("cls", CLASSES)
class TestWithLinear:
    def test_bags_of_one_class_each(self, cls):
        ids = np.empty(len(X), int)
        ids[np.argsort(LABELS, kind="stable")] = np.arange(len(X)) // 2
        options = {"assume_random_bags": True} if cls is sklearn_llp.EasyLLPClassifier else {}
        assert cls(**options).fit(X, ids, shares(ids, LABELS)).score(X, LABELS) > 0.83

    @pytest.mark.parametrize("n_bags", [1, 2, 6])
    def test_too_few_bags_warn(self, cls, n_bags):
        ids = np.arange(len(X)) % n_bags
        with pytest.warns(UninformativeBagsWarning, match="few bags"):
            estimator = cls().fit(X, ids, shares(ids, LABELS))
        assert np.isfinite(estimator.coef_).all()

    def test_no_positives_at_all_warns_and_predicts_none(self, cls):
        with pytest.warns(UninformativeBagsWarning, match="same class"):
            estimator = cls().fit(X, IDS, np.zeros(160))
        assert estimator.predict_proba(X)[:, 1].max() < 0.01
