"""Users' names stay text in every plot."""

import numpy as np
import pandas as pd
import pytest

from sklearn_llp import BagLikelihoodClassifier, NoisyLabelClassifier, bag_targets, diagnostics
from sklearn_llp.datasets import make_bags
from sklearn_llp.ecological import infer_table
from sklearn_llp.models import Smooth

plt = pytest.importorskip("matplotlib.pyplot")
NAMES = ["$0_to_$25k", "$25k_to_$50k"]
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(50, 500, (200, 2)), columns=NAMES)
LABELS = np.where(X[NAMES[0]] > 275, *NAMES)


def curve(kind):
    y = bag_targets(*make_bags(LABELS, 4, random_state=0))
    return kind.from_predictions(y, 1 - X[NAMES[0]].to_numpy() / 500, name=f"_{NAMES[0]}")


def table():
    voted = np.random.default_rng(1).binomial(X, [0.3, 0.7]).sum(axis=1)
    return infer_table(X, pd.DataFrame({"yes": voted, "no": X.sum(axis=1) - voted}))


PLOTS = {
    "shares": lambda: curve(diagnostics.ProportionDisplay).figure_,
    "roc": lambda: curve(diagnostics.BagRocCurveDisplay).figure_,
    "calibration": lambda: curve(diagnostics.BagCalibrationDisplay).figure_,
    "noise": lambda: (
        diagnostics.NoiseMatrixDisplay.from_estimator(
            NoisyLabelClassifier(noise_rates=0.1).fit(X, LABELS)
        ).figure_
    ),
    "effects": lambda: (
        diagnostics.EffectsDisplay.from_estimator(
            BagLikelihoodClassifier(Smooth()).fit(X.assign(band=LABELS), LABELS)
        ).figure_
    ),
    "table": lambda: table().plot().figure,
    "units": lambda: table().plot_units().figure,
}


@pytest.mark.parametrize("plot", PLOTS)
def test_dollars_are_not_mathematics(plot):
    figure = PLOTS[plot]()
    figure.draw_without_rendering()
    named = [text for text in figure.findobj(plt.Text) if NAMES[0] in text.get_text()]
    assert named and not any(text.get_parse_math() for text in named)
    plt.close(figure)


def test_the_callers_own_mathematics_stays():
    figure, (own, ours) = plt.subplots(1, 2)
    title = own.set_title("$x^2$")
    table().plot(ours)
    assert title.get_parse_math()
    plt.close(figure)
