"""Bag effects, labels beside totals, sampled rows and wild counts, against simulations."""

import pickle
from importlib.util import find_spec

import numpy as np
import pytest
from bag_helpers import bag_table, draw_labels, linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
    models,
)
from sklearn_llp.datasets import flip_labels
from sklearn_llp.diagnostics import ProportionDisplay, bag_residuals
from sklearn_llp.exceptions import BagWarning, UninformativeBagsWarning
from sklearn_llp.metrics import bag_log_loss, estimate_metrics

pytestmark = pytest.mark.filterwarnings("error::sklearn_llp.exceptions.BagWarning")

COEF = np.array([1.5, -0.7])


def natural(n_bags=300, size=30, effect=0.6, seed=0, intercept=-0.5, context=0.0):
    rng = np.random.default_rng(seed)
    ids, centres = np.arange(n_bags * size) // size, 0.7 * rng.normal(size=(n_bags, 2))
    X = centres[ids] + rng.normal(size=(len(ids), 2))
    shifts = effect * rng.normal(size=n_bags) + context * centres[:, 0]
    return X, (X @ COEF + intercept + shifts[ids] > rng.logistic(size=len(ids))).astype(int), ids


def averaged(effect):
    return COEF / np.sqrt(1 + 0.346 * effect**2)


@pytest.mark.parametrize("effect", [0.3, 1.0])
def test_the_effect_and_the_slopes_are_recovered(effect):
    X, labels, ids = natural(1000, effect=effect)
    fitted = BagLikelihoodClassifier().fit(X, ids, shares(ids, labels))
    assert fitted.bag_effect_ == pytest.approx(effect, rel=0.2)
    assert_allclose(fitted.coef_[0], averaged(effect), rtol=0.1)
    assert pickle.loads(pickle.dumps(fitted)).bag_effect_ == fitted.bag_effect_
    posterior = fitted.posterior_proba(X, ids, shares(ids, labels))
    assert_allclose(np.bincount(ids, posterior[:, 1]), np.bincount(ids, labels), atol=1e-6)


def test_a_rare_class_keeps_its_rate():
    X, labels, ids = natural(200, 500, effect=1.0, intercept=-7)
    fitted = BagLikelihoodClassifier().fit(X, ids, shares(ids, labels))
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.2)


def test_three_classes():
    rng = np.random.default_rng(0)
    X, _, ids = natural(1000)
    logits = X @ [[1, 0, -1], [0.5, -1, 0.5]] + 0.6 / np.sqrt(2) * rng.normal(size=(1000, 3))[ids]
    labels = draw_labels(rng, softmax(logits, axis=1))
    fitted = BagLikelihoodClassifier().fit(X, ids, shares(ids, labels, 3))
    assert fitted.bag_effect_ == pytest.approx(0.6, rel=0.2)
    assert_allclose(fitted.coef_, LogisticRegression().fit(X, labels).coef_, atol=0.15)


def test_flipped_labels():
    X, labels, ids = natural(600)
    y = bag_targets(ids, shares(ids, flip_labels(labels, 0.15, random_state=0)))
    fitted = NoisyLabelClassifier(noise_rates=0.15).fit(X, y)
    assert fitted.bag_effect_ == pytest.approx(0.6, rel=0.25)
    assert_allclose(fitted.coef_[0], averaged(0.6), rtol=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_random_bags_get_no_effect(seed):
    X, labels = linear_data(3000, seed=seed)
    y = bag_targets(ids := np.arange(3000) // 20, shares(ids, labels))
    auto, plain = (BagLikelihoodClassifier(bag_effect=each).fit(X, y) for each in ("auto", 0))
    assert auto.bag_effect_ == 0
    assert_array_equal(auto.coef_, plain.coef_)
    assert bag_log_loss(y, auto.predict_proba(X)) == bag_log_loss(
        y, auto.predict_proba(X), bag_effect=0
    )


MODELS = [models.OnlineLinear()]
if find_spec("lightgbm"):
    MODELS.append(models.BoostedTrees())
if find_spec("tensorflow"):
    MODELS.append(models.Network(hidden=8, epochs=10))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_model_finds_it(model):
    X, labels, ids = natural(400, 20)
    fitted = BagLikelihoodClassifier(model).fit(X, ids, shares(ids, labels))
    assert 0.4 < fitted.bag_effect_ < 1.0
    best = log_loss(labels, expit(X @ averaged(0.6) - 0.47))
    assert log_loss(labels, fitted.predict_proba(X)) < best + 0.025


def test_a_stream_finds_it():
    X, labels, ids = natural(1500, 20)
    fitted = BagLikelihoodClassifier(models.OnlineLinear())
    for rows in np.arange(len(ids)).reshape(15, -1):
        fitted.partial_fit(X[rows], ids[rows], shares(ids, labels)[ids[rows]])
    assert 0.4 < fitted.bag_effect_ < 0.9


def test_dask_finds_the_same():
    da = pytest.importorskip("dask.array")
    X, labels, ids = natural(100, 10)
    fits = (
        BagLikelihoodClassifier().fit(rows, bags, shares(ids, labels))
        for rows, bags in [(X, ids), (da.from_array(X, (500, 2)), da.from_array(ids, 500))]
    )
    assert_allclose(*([*each.coef_[0], each.bag_effect_] for each in fits), atol=1e-3)


def test_a_bags_mean_does_not_take_the_rows_place_and_the_scorer_agrees():
    X, labels, ids = natural(800, 50)
    X = np.column_stack([X[:, 0], X[:, 1], np.bincount(ids, X[:, 0])[ids] / 50])
    y = bag_targets(ids, shares(ids, labels))
    auto, plain = (BagLikelihoodClassifier(bag_effect=each).fit(X, y) for each in ("auto", 0))
    assert abs(auto.coef_[0, 2]) < 0.3 < abs(plain.coef_[0, 2])
    assert bag_log_loss(y, auto.predict_proba(X)) < bag_log_loss(y, plain.predict_proba(X))


def test_the_report_and_the_plot_allow_for_it():
    pytest.importorskip("matplotlib")
    X, labels, ids = natural(500, 100)
    y, proba = bag_targets(ids, shares(ids, labels)), expit(X @ averaged(0.6) - 0.47)
    with pytest.warns(BagWarning, match="formed at random"):
        assert estimate_metrics(y, proba)["bag_log_loss"].value == pytest.approx(
            bag_log_loss(y, proba)
        )
    assert 0.02 < ProportionDisplay.from_predictions(y, proba).is_outside.mean() < 0.09


@pytest.mark.parametrize("people", [1, 1000, 1e6])
def test_totals_of_any_size_do_not_drown_labels(people):
    X, labels, ids = natural(40, 200, effect=0.5)
    totals = bag_targets(ids, shares(ids, labels), multiplicity=np.full(len(ids), people))
    rows, answers, _ = natural(2000, 1, effect=0.5, seed=1)
    y = np.concatenate([totals, bag_targets(np.arange(2000), answers)])
    joint = BagLikelihoodClassifier().fit(np.vstack([X, rows]), y)
    assert_allclose(joint.coef_, LogisticRegression().fit(rows, answers).coef_, atol=0.12)


@pytest.mark.parametrize("cls", [BagLikelihoodClassifier, PropMatchClassifier])
@pytest.mark.parametrize("form", ["proportions", "counts"])
def test_a_sample_of_each_bag_keeps_the_slopes(cls, form):
    X, labels, ids = natural(2000, 60, effect=0.2)
    kept, counts = np.arange(len(ids)) % 60 < 4, np.bincount(ids, labels)
    given = {form: counts / (60 if form == "proportions" else 1)}
    y = bag_targets(ids[kept], **given, population=60)
    fitted = cls().fit(X[kept], y)
    assert_allclose(fitted.coef_[0], averaged(0.2), rtol=0.12)
    intervals = fitted.coef_intervals(X[kept], y, confidence=0.99).coef
    assert np.all((intervals.low < averaged(0.2)) & (averaged(0.2) < intervals.high))
    with pytest.raises(ValueError, match="population="):
        cls().fit(X[kept], ids[kept], counts / 60)


def test_a_population_that_is_all_there_changes_nothing():
    X, labels, ids = natural(50, 10)
    targets = (bag_targets(ids, shares(ids, labels), population=each) for each in (None, 10))
    assert_array_equal(*(BagLikelihoodClassifier().fit(X, y).coef_ for y in targets))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"population": 1}, "population of bag 0 .* is 1, but it has 2 rows"),
        ({"population": [9, np.nan]}, "population is missing"),
        ({"population": 9, "multiplicity": [1.5, 1, 1, 1]}, "Survey weights"),
        ({"population": 9, "max_counts": 4}, "cannot be combined"),
        ({"population": np.inf}, "infinite population has no counts"),
        ({"population": 4}, "count of 5 and a size of 4"),
    ],
)
def test_a_bad_population_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bag_targets([0, 0, 1, 1], counts=[5, 1], **arguments)


def test_a_sample_of_one_row_and_a_method_without_the_correction():
    with pytest.warns(UninformativeBagsWarning, match="Only one row was sampled from bag 1"):
        y = bag_targets([0, 0, 1], counts=[5, 1], population=9)
    with pytest.raises(ValueError, match="BagLikelihoodClassifier"):
        EasyLLPClassifier().fit(np.eye(3), y)


def test_a_wild_count_is_named_and_does_little_harm():
    X, labels, ids = natural(100, 400, effect=0, intercept=-4)
    counts, names = np.bincount(ids, labels), np.array([f"shop {bag:02}" for bag in range(100)])
    clean = BagLikelihoodClassifier().fit(X, bag_targets(names[ids], counts=counts))
    counts[bag := np.argmax(counts * (counts < 40))] *= 10
    y = bag_targets(names[ids], counts=counts)
    with pytest.warns(BagWarning, match=f"1 of 100 bags .* 'shop {bag:02}'"):
        fitted = make_pipeline(StandardScaler(with_std=False), BagLikelihoodClassifier()).fit(X, y)
    assert_allclose(fitted[-1].coef_, clean.coef_, rtol=0.25)
    residuals = bag_residuals(fitted, X, y)
    assert residuals.bag_ids[residuals.z.argmax()] == names[bag]
    assert names[bag] in repr(residuals)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_residuals_of_random_bags_are_standardised_count_errors(n_classes):
    X, labels = linear_data(3000, n_classes=n_classes)
    ids, fitted = np.arange(3000) // 30, LogisticRegression().fit(X, labels)
    bags, proba = bag_table(ids, labels, n_classes), fitted.predict_proba(X)
    expected = (bags.observed.counts - bags.total(proba)) / np.sqrt(bags.total(proba * (1 - proba)))
    result = bag_residuals(fitted, X, ids, shares(ids, labels, n_classes))
    assert_allclose(result.z, expected[:, 1] if n_classes == 2 else expected, atol=1e-5)


def test_residuals_of_natural_bags_have_unit_deviation():
    X, labels, ids = natural(400, 100)
    y = bag_targets(ids, shares(ids, labels))
    for fitted in BagLikelihoodClassifier().fit(X, y), LogisticRegression().fit(X, labels):
        assert bag_residuals(fitted, X, y).z.std() == pytest.approx(1, abs=0.1)


def test_twenty_bags_are_seldom_worse_than_a_constant():
    ids, excess = np.arange(1000) // 50, []
    for seed in range(30):
        X, labels = linear_data(3000, n_features=5, seed=seed, strength=1.4)
        fitted = BagLikelihoodClassifier().fit(X[:1000], ids, shares(ids, labels[:1000]))
        constant = log_loss(labels[1000:], np.full(2000, labels.mean()))
        excess.append(log_loss(labels[1000:], fitted.predict_proba(X[1000:])) - constant)
    assert max(excess) < 0.08 and np.mean(excess) < -0.05


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (BagLikelihoodClassifier(bag_effect=-1), "bag_effect must be 'auto' or a number"),
        (NoisyLabelClassifier(noise_rates=0.1, method="unbiased", bag_effect=0.5), "would ignore"),
    ],
)
def test_a_bad_effect_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*linear_data(100))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_unequal_survey_weights_show_no_effect_and_leave_the_slope(is_lazy):
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(8000, 2)), np.arange(8000) // 10
    labels, weights = 1.5 * X[:, 0] - 0.5 > rng.logistic(size=8000), rng.lognormal(0, 1.2, 8000)
    weights /= weights.mean()
    weighted = np.bincount(ids, weights * labels) / np.bincount(ids, weights)
    if is_lazy:
        array = pytest.importorskip("dask.array")
        X, ids, weights = (array.from_array(each).rechunk({0: 4000}) for each in (X, ids, weights))
    fitted = BagLikelihoodClassifier().fit(X, ids, weighted, sample_weight=weights)
    assert fitted.coef_[0, 0] == pytest.approx(1.5, abs=0.2)
    assert fitted.bag_effect_ == 0
