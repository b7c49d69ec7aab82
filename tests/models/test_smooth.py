"""The smooth model, and what can be read from it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from bag_helpers import draw_labels, linear_data
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import roc_auc_score

from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp.datasets import make_bags
from sklearn_llp.diagnostics import EffectsDisplay
from sklearn_llp.models import Smooth
from sklearn_llp.models._smooth import graph

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "wave": RNG.uniform(-3, 3, 8000),
        "income": RNG.lognormal(10, 1, 8000),
        "idle": np.where(RNG.random(8000) < 0.1, np.nan, RNG.normal(size=8000)),
        "job": RNG.choice(["a", "b", "c"], 8000),
    }
)
LOGITS = 2 * np.sin(2 * FRAME["wave"]) + np.log(FRAME["income"]) - 10 + (FRAME["job"] == "b")
LABELS = (RNG.logistic(size=8000) < LOGITS).to_numpy()


def fit(X, labels, size, terms="auto"):
    return BagLikelihoodClassifier(Smooth(terms)).fit(X, *make_bags(labels, size, random_state=0))


@pytest.fixture(scope="module")
def fitted():
    return fit(FRAME, LABELS, 8)


def test_it_learns_curves_from_a_raw_table(fitted):
    best = roc_auc_score(LABELS, LOGITS)
    assert roc_auc_score(LABELS, fitted.decision_function(FRAME)) > best - 0.015
    assert fitted.term_shares_["curves"] > 0.4
    assert sum(fitted.term_shares_.values()) == pytest.approx(1)


def test_the_bands_hold_the_true_curves(fitted):
    wave, idle, job = (fitted.effects_[name] for name in ("wave", "idle", "job"))
    truth = 2 * np.sin(2 * wave.values)
    assert np.mean(np.abs(wave.effect[:, 0] - truth) < 2.5 * wave.standard_error[:, 0]) > 0.85
    assert np.median(wave.standard_error) < 0.35
    assert np.abs(idle.effect).max() < 0.3
    assert job.values[job.effect[:, 0].argmax()] == "b"


def test_units_do_not_matter(fitted):
    scaled = FRAME.assign(wave=1e-9 * FRAME["wave"], income=FRAME["income"] + 1e6)
    assert_allclose(
        fit(scaled, LABELS, 8).predict_proba(scaled), fitted.predict_proba(FRAME), atol=0.02
    )


def test_the_display_draws_the_effects(fitted):
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    _, wave, _ = EffectsDisplay.from_estimator(fitted, ["wave", "job"], ax=ax).axes_
    assert_allclose(wave.lines[-1].get_ydata(), fitted.effects_["wave"].effect[:, 0])
    with pytest.raises(ValueError, match="'wave'"):
        EffectsDisplay.from_estimator(fitted, ["waves"])
    with pytest.raises(ValueError, match=r"Smooth\(\)"):
        EffectsDisplay.from_estimator(BagLikelihoodClassifier().fit(*linear_data(50)))


def test_three_classes():
    rows = RNG.normal(size=(6000, 2))
    proba = softmax(np.column_stack([2 * rows**2, np.full(6000, 2)]), axis=1)
    labels = draw_labels(RNG, proba)
    assert fit(rows, labels, 6).score(rows, labels) > np.mean(proba.argmax(axis=1) == labels) - 0.02


def test_the_graph_follows_clusters_from_few_bags():
    rows, labels = make_moons(6000, noise=0.05, random_state=0)
    rows = rows @ [[1, 1], [-1, 1]]
    fitted = fit(rows[:4000], labels[:4000], 50)
    assert fitted.score(rows[4000:], labels[4000:]) > 0.97


@pytest.mark.parametrize("form", [lambda X: X.reshape(-1, 8, 8).astype(np.uint8), np.asarray])
def test_digits_from_few_bags(form):
    rows, labels = load_digits(return_X_y=True)
    bags = make_bags(labels % 2, 16, random_state=0)
    linear = BagLikelihoodClassifier().fit(rows, *bags).score(rows, labels % 2)
    assert fit(form(rows), labels % 2, 16).score(form(rows), labels % 2) > linear + 0.02


def test_wide_sparse_rows():
    labels = RNG.integers(2, size=3000)
    words = RNG.integers(600, size=(3000, 20)) + 400 * labels[:, None]
    rows = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(3001) * 20))
    assert fit(rows, labels, 30).score(rows, labels) > 0.95


@pytest.mark.parametrize(("size", "n_draws"), [(1, 1), (8, 1), (64, 5)])
def test_it_costs_little_where_the_truth_is_linear(size, n_draws):
    costs = []
    for seed in range(n_draws):
        rows, labels = linear_data(12_000, 8, seed=seed)
        bags = make_bags(labels[:6000], size, random_state=0)
        fits = (BagLikelihoodClassifier(each).fit(rows[:6000], *bags) for each in (None, Smooth()))
        costs.append(np.subtract(*(each.score(rows[6000:], labels[6000:]) for each in fits)))
    assert np.mean(costs) < 0.01


def test_a_stored_fit_holds_no_row():
    rows, labels = linear_data(1500, 6)
    fitted = fit(rows, labels, 4, ["graph"])
    basis = fitted._fitted.basis
    distances = basis.design.features(rows)[:, None] - basis.graph.centres
    assert len(pickle.dumps(fitted)) < 4e5
    assert np.abs(distances).max(axis=2).min() > 1e-3


@pytest.mark.parametrize("terms", ["splines", (), 3, ("linear", "auto")])
def test_bad_terms_are_refused(terms):
    with pytest.raises(ValueError, match="terms must be"):
        fit(FRAME, LABELS, 8, terms)


@pytest.mark.filterwarnings("error")
def test_the_graphs_centres_are_those_of_k_means_and_coinciding_rows_are_no_trouble():
    points = np.random.default_rng(0).normal(size=(600, 4))
    clusters = KMeans(60, init=points[:60], n_init=1, max_iter=2).fit_predict(points)
    kept = np.flatnonzero(np.bincount(clusters) >= 3)
    expected = [points[clusters == each].mean(axis=0) for each in kept]
    np.testing.assert_allclose(graph._centres(points, 60), expected)
    np.testing.assert_allclose(graph._centres(np.tile(points[:5], (40, 1)), 20), points[:5])
