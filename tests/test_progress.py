"""`verbose` shows a bar with every model, and nothing is shown without it."""

import pytest
from bag_helpers import linear_data

from sklearn_llp import BagLikelihoodClassifier, models
from sklearn_llp._progress import progress, showing_progress
from sklearn_llp.datasets import make_bags


def loop(name):
    with progress(name, total=10) as advance:
        advance(3, loss=0.25)


def test_bars_show_only_within_a_verbose_block(capsys):
    loop("before")
    with showing_progress(1), showing_progress(0):
        loop("within")
    with showing_progress(0):
        loop("after")
    shown = capsys.readouterr().err
    assert "within: 100%" in shown and "3/3" in shown and "loss=0.25" in shown
    assert "before" not in shown and "after" not in shown


def test_a_quick_loop_within_another_shows_nothing(capsys):
    with showing_progress(1), progress("outer"):
        loop("inner")
    shown = capsys.readouterr().err
    assert "outer" in shown and "inner" not in shown


@pytest.mark.parametrize(
    ("model", "needs"),
    [(models.OnlineLinear(), "numpy"), (models.BoostedTrees(n_estimators=3), "lightgbm")],
    ids=lambda each: type(each).__name__,
)
def test_every_model_shows_a_bar_only_if_verbose(model, needs, capsys):
    pytest.importorskip(needs)
    X, labels = linear_data(400)
    bags = make_bags(labels, 4, random_state=0)
    estimator = BagLikelihoodClassifier(model).fit(X, *bags)
    assert capsys.readouterr() == ("", "")
    estimator.set_params(verbose=1).fit(X, *bags)
    assert "100%|" in capsys.readouterr().err
