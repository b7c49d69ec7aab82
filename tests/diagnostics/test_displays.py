"""The displays' numbers, and their scikit-learn manners."""

import sys

import numpy as np
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from sklearn_llp import bag_targets
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.diagnostics import (
    BagCalibrationDisplay,
    BagRocCurveDisplay,
    ProportionDisplay,
    TrainingHistoryDisplay,
)

DISPLAYS = [ProportionDisplay, BagRocCurveDisplay, BagCalibrationDisplay]
pytestmark = pytest.mark.filterwarnings("error::sklearn_llp.exceptions.BagWarning")


@pytest.fixture(autouse=True)
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    yield pyplot
    pyplot.close("all")


def calibrated(n_rows):
    proba, draws = np.random.default_rng(0).random((2, n_rows))
    return proba, (draws < proba).astype(int)


def true_rates(labels, proba, thresholds):
    return [np.mean(proba[labels == label] > thresholds[:, None], axis=1) for label in (0, 1)]


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_with_labels_the_curves_are_the_usual_ones():
    proba, labels = calibrated(500)
    roc = BagRocCurveDisplay.from_predictions(labels, proba)
    assert_allclose([roc.fpr, roc.tpr], true_rates(labels, proba, roc.thresholds), atol=1e-12)
    assert roc.roc_auc.value == pytest.approx(roc_auc_score(labels, proba))
    for strategy in ("quantile", "uniform"):
        curve = BagCalibrationDisplay.from_predictions(labels, proba, n_bins=4, strategy=strategy)
        expected = calibration_curve(labels, proba, n_bins=4, strategy=strategy)
        assert_allclose([curve.prob_true, curve.prob_pred], expected)


@pytest.mark.parametrize("rates", [None, {1: 0.3}])
def test_curves_from_bags_are_close_to_those_from_labels(rates):
    true, labels = calibrated(40_000)
    proba, seen = true**2, flip_labels(labels, rates or 0, random_state=0)
    y = bag_targets(*make_bags(seen, [2, 6], random_state=0))
    roc = BagRocCurveDisplay.from_predictions(y, proba, noise_rates=rates)
    assert_allclose([roc.fpr, roc.tpr], true_rates(labels, proba, roc.thresholds), atol=0.03)
    assert min(np.diff(roc.fpr).min(), np.diff(roc.tpr).min()) >= 0
    assert np.all(roc.band[0, 1] <= roc.tpr) and np.all(roc.tpr <= roc.band[1, 1])
    curve = BagCalibrationDisplay.from_predictions(y, proba, noise_rates=rates, confidence=0.999)
    truth = calibration_curve(labels, proba, strategy="quantile")[0]
    assert np.all((curve.low < truth) & (truth < curve.high) & (curve.high - curve.low < 0.15))


@pytest.mark.parametrize("count_noise", [0.0, 6.0])
def test_the_band_holds_a_right_models_bags(count_noise):
    proba, labels = calibrated(100_000)
    ids = np.arange(100_000) // 100
    counts = np.bincount(ids, labels) + count_noise * np.random.default_rng(1).normal(size=1000)
    y = bag_targets(ids, counts=counts, count_noise=count_noise)
    display = ProportionDisplay.from_predictions(y, proba)
    assert_allclose(display.observed, counts / 100)
    assert_allclose(display.predicted, np.bincount(ids, proba) / 100)
    low, high = (np.interp(display.predicted, display.band[0], edge) for edge in display.band[1:])
    assert 0.93 < np.mean((low < display.observed) & (display.observed < high)) < 0.97
    assert 0.02 < display.is_outside.mean() < 0.07
    assert ProportionDisplay.from_predictions(y, proba**2).is_outside.mean() > 0.5


@pytest.mark.parametrize("kind", DISPLAYS)
def test_displays_share_axes_and_take_styles(kind, pyplot):
    X, codes = linear_data(900, n_classes=3)
    labels = np.array(["a", "b", "c"])[codes]
    model, y = (
        LogisticRegression().fit(X, labels),
        bag_targets(*make_bags(labels, 5, random_state=0)),
    )
    with pytest.raises(ValueError, match="pos_label"):
        kind.from_estimator(model, X, y)
    ax = pyplot.subplots()[1]
    display = kind.from_estimator(model, X, y, pos_label="c", ax=ax)
    assert display.ax_ is ax and display.figure_ is ax.figure and "class c" in ax.get_xlabel()
    assert display.plot(ax, name="again", c="green", lw=2) is display
    assert "LogisticRegression" in legend(display)[0]
    assert any(entry.startswith("again") for entry in legend(display))
    assert display.plot().ax_ is not ax


@pytest.mark.parametrize("kind", DISPLAYS)
def test_collapsed_rows_equal_the_expanded_table(kind):
    proba, labels = calibrated(3000)
    ids, level = np.arange(3000) // 30, np.rint(6 * proba).astype(int)
    proportions = dict(enumerate(shares(ids, labels)))
    expanded = kind.from_predictions(bag_targets(ids, proportions), level / 6)
    (ids, level), copies = np.unique([ids, level], axis=1, return_counts=True)
    collapsed = kind.from_predictions(bag_targets(ids, proportions, multiplicity=copies), level / 6)
    arrays = [name for name, value in vars(expanded).items() if isinstance(value, np.ndarray)]
    assert len(arrays) >= 4
    for name in arrays:
        assert_allclose(getattr(collapsed, name), getattr(expanded, name), atol=1e-10)


@pytest.mark.parametrize("kind", DISPLAYS)
def test_one_column_is_for_the_class_shown(kind):
    X, labels = linear_data(400)
    model, y = (
        LogisticRegression().fit(X, labels),
        bag_targets(*make_bags(labels, 4, random_state=0)),
    )
    both = kind.from_estimator(model, X, y, pos_label=0, classes=[0, 1])
    one = kind.from_predictions(y, model.predict_proba(X)[:, 0], pos_label=0)
    for name, value in vars(both).items():
        if isinstance(value, np.ndarray):
            assert_allclose(getattr(one, name), value, atol=1e-9)


def test_only_the_curves_of_rows_need_random_bags():
    proba, labels = calibrated(2000)
    ids = np.argsort(np.argsort(proba)) // 20
    y = bag_targets(ids, shares(ids, labels))
    ProportionDisplay.from_predictions(y, proba)
    for kind in (BagRocCurveDisplay, BagCalibrationDisplay):
        with pytest.raises(ValueError, match="ProportionDisplay"):
            kind.from_predictions(y, proba)
        assert (
            "assuming random bags"
            in legend(kind.from_predictions(y, proba, assume_random_bags=True))[0]
        )


def test_what_cannot_be_drawn_is_refused(monkeypatch):
    proba, labels = calibrated(100)
    with pytest.raises(ValueError, match="needs bags"):
        ProportionDisplay.from_predictions(labels, proba)
    with pytest.raises(ValueError, match="both in and outside"):
        BagRocCurveDisplay.from_predictions(0 * labels, proba, classes=[0, 1])
    with pytest.raises(ValueError, match="Network"):
        TrainingHistoryDisplay.from_estimator(LogisticRegression().fit(proba[:, None], labels))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        BagCalibrationDisplay.from_predictions(labels, proba)


@pytest.mark.parametrize(("step", "steps"), [("Epoch", [1, 2]), ("Round", [0, 1])])
def test_rounds_count_from_the_start_and_epochs_from_one(step, steps):
    display = TrainingHistoryDisplay({"objective": [2, 1]}, step).plot()
    assert list(display.lines_["objective"].get_xdata()) == steps


def test_the_history_is_drawn_from_inside_a_pipeline():
    model = LogisticRegression().fit(*linear_data(50))
    model.history_ = {"objective": [3, 2, 1], "row_loss": [1, 1, 0], "validation_loss": [4, 2, 3]}
    display = TrainingHistoryDisplay.from_estimator(make_pipeline(model))
    assert display.ax_.get_xlabel() == "Epoch"
    assert {key: list(line.get_ydata()) for key, line in display.lines_.items()} == model.history_
    assert display.lines_["validation_loss"].get_markevery() == [1]
    display.plot(display.ax_, name="again")
    assert len(display.figure_.axes) == 2 and len(legend(display)) == 6


@pytest.mark.parametrize("keyword", ["lw", "linewidth", "linewidths"])
def test_every_spelling_of_a_keyword_overrides_the_default(keyword):
    proba, labels = calibrated(400)
    y = bag_targets(*make_bags(labels, 4, random_state=0))
    display = ProportionDisplay.from_predictions(y, proba, **{keyword: 3})
    assert list(display.scatter_.get_linewidth()) == [3]
