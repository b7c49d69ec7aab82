"""The class that the user called positive stays so. The truth is a fit with the classes 0 and 1."""

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose
from sklearn.metrics import precision_score
from sklearn.pipeline import make_pipeline

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    bag_targets,
)
from sklearn_llp.diagnostics import BagRocCurveDisplay, ProportionDisplay, bag_residuals
from sklearn_llp.metrics import (
    bag_likelihood_scorer,
    bag_scorer,
    estimate_metrics,
    noisy_accuracy_scorer,
    noisy_likelihood_scorer,
)
from sklearn_llp.models import Linear, OnlineLinear

pytestmark = pytest.mark.filterwarnings("error")

X, LABELS = linear_data(1200)
IDS = np.arange(1200) // 8
COUNTS = np.bincount(IDS, LABELS)
SHARES = COUNTS / 8
CLASSES = np.array(["healthy", "diseased"])
PLAIN, NAMED = bag_targets(IDS, SHARES), bag_targets(IDS, SHARES, classes=CLASSES)


@pytest.fixture(scope="module")
def fits():
    return [BagLikelihoodClassifier(Linear(1.0)).fit(X, y) for y in (PLAIN, NAMED)]


def test_later_calls_of_the_estimator(fits):
    plain, named = fits
    withheld = bag_targets(IDS, counts=np.where(COUNTS < 3, np.nan, COUNTS), max_counts=2)
    for given in [(IDS, SHARES), (IDS, np.column_stack([1 - SHARES, SHARES])), [PLAIN]]:
        assert_allclose(named.posterior_proba(X, *given)[:, 0].sum(), COUNTS.sum())
        assert named.score(X, *given) == pytest.approx(plain.score(X, PLAIN))
    assert_allclose(
        bag_residuals(named, X, IDS, SHARES).z, bag_residuals(plain, X, PLAIN).z, atol=1e-3
    )
    scores = [bag_likelihood_scorer(each, X, withheld) for each in fits]
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [EasyLLPClassifier(Linear(1), class_prior=0.45), NoisyLabelClassifier(Linear(1), alpha=0.4)],
)
def test_parameters_that_speak_of_the_positive_class(estimator):
    plain, named = (estimator.fit(X, y).decision_function(X) for y in (PLAIN, NAMED))
    assert_allclose(named, -plain, atol=1e-3)


def test_later_batches():
    online = BagLikelihoodClassifier(OnlineLinear()).partial_fit(X, NAMED)
    for _ in range(3):
        online.partial_fit(X, IDS, SHARES, classes=CLASSES)
    assert online.score(X, CLASSES[LABELS]) > 0.8
    assert online.fit(X, IDS, SHARES).score(X, LABELS) > 0.8


def test_concatenated_targets_keep_their_order():
    y = np.concatenate([NAMED[:600], bag_targets(IDS, SHARES, classes=CLASSES)[600:]])
    fitted = BagLikelihoodClassifier(Linear(1.0)).fit(X, y)
    assert_allclose(fitted.posterior_proba(X, IDS, SHARES)[:, 0].sum(), COUNTS.sum())


def test_scorers(fits):
    plain, named = fits
    for scorer in [bag_scorer("recall"), noisy_likelihood_scorer, noisy_accuracy_scorer(0.1)]:
        for y in [PLAIN, NAMED]:
            expected = pytest.approx(scorer(plain, X, PLAIN), abs=1e-4)
            assert scorer(make_pipeline(named), X, y) == expected
    expected = precision_score(CLASSES[LABELS], named.predict(X), pos_label="diseased")
    assert bag_scorer("precision")(named, X, CLASSES[LABELS]) == pytest.approx(expected)


def test_metrics(fits):
    proba = fits[0].predict_proba(X)
    expected = estimate_metrics(PLAIN, proba)
    for report in [
        estimate_metrics(NAMED, proba[:, ::-1]),
        estimate_metrics(NAMED, proba[:, 0]),
        estimate_metrics(NAMED, proba[:, 1], classes=CLASSES),
    ]:
        assert report.classes[1] == "diseased"
        for name in expected:
            assert_allclose(report[name].value, expected[name].value, atol=1e-9)
    with pytest.raises(ValueError, match=r"classes=\['healthy', 'diseased'\]"):
        estimate_metrics(NAMED, proba[:, 1])
    accuracy = estimate_metrics(NAMED, fits[1].predict_proba(X))["accuracy"]
    assert accuracy.low < fits[1].score(X, CLASSES[LABELS]) < accuracy.high


def test_plots(fits):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert ProportionDisplay.from_estimator(fits[1], X, PLAIN).pos_label == "diseased"
    proba = fits[1].predict_proba(X)
    assert BagRocCurveDisplay.from_predictions(NAMED, proba).pos_label == "diseased"
    pyplot.close("all")
