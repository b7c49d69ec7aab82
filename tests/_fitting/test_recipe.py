"""The fits that each kind of call makes, and that training leaves no trace on an estimator."""

from collections import Counter
from functools import wraps

import numpy as np
import pytest
from bag_helpers import shares
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
    combine_targets,
)
from sklearn_llp.models import BoostedTrees, Linear, Network, OnlineLinear, Smooth
from sklearn_llp.models._classifier import WrappedClassifier
from sklearn_llp.models._mixed import MixedModel
from sklearn_llp.models._smooth import model as smooth_module

N_ROWS = 1200
IDS = np.arange(N_ROWS) // 20
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_ROWS, 2)) + RNG.normal(size=(60, 2))[IDS]
LABELS = (X @ [1.5, -0.7] + RNG.normal(size=60)[IDS] > RNG.logistic(size=N_ROWS)).astype(int)
RANDOM_IDS = RNG.permutation(IDS)


def report(ids, **options):
    return bag_targets(ids, shares(ids, LABELS), **options)


TARGETS = {
    "labels": lambda: LABELS,
    "random": lambda: report(RANDOM_IDS),
    "natural": lambda: report(IDS),
    "survey": lambda: report(IDS, labels=np.where(np.arange(N_ROWS) % 20 == 0, LABELS, None)),
    "crossed": lambda: combine_targets([report(IDS), report(RANDOM_IDS)]),
}


@pytest.fixture
def calls(monkeypatch):
    """Count the fits by model, and the times that Smooth's terms are made.

    A linear solve inside another model's fit, such as its refit to a fold, is part of that fit.
    """
    counts, running = Counter(), []

    def counted(method):
        @wraps(method)
        def wrapper(model, *args, **kwargs):
            is_part = running and isinstance(model, Linear)
            if not is_part:
                counts[type(model).__name__] += 1
            running.append(model)
            try:
                return method(model, *args, **kwargs)
            finally:
                running.pop()

        return wrapper

    for cls in (MixedModel, Linear, Smooth):
        if "_fit_mixed" in vars(cls):
            monkeypatch.setattr(cls, "_fit_mixed", counted(cls._fit_mixed))
    for cls in (BoostedTrees, Network):
        monkeypatch.setattr(cls, "_fit_from", counted(cls._fit_from))
    for cls in (OnlineLinear, WrappedClassifier):
        monkeypatch.setattr(cls, "_fit", counted(cls._fit))

    def prepare(*args, original=smooth_module.prepare):
        counts["terms"] += 1
        return original(*args)

    monkeypatch.setattr(smooth_module, "prepare", prepare)
    return counts


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (BagLikelihoodClassifier(), "labels"),
        (BagLikelihoodClassifier(), "random"),
        (BagLikelihoodClassifier(), "natural"),
        (BagLikelihoodClassifier(), "survey"),
        (BagLikelihoodClassifier(bag_effect=0), "crossed"),
        (PropMatchClassifier(), "survey"),
        (PropMatchClassifier(loss="squared"), "natural"),
        (DAClassifier(Linear(1.0)), "natural"),
        (EasyLLPClassifier(), "random"),
        (NoisyLabelClassifier(noise_rates=0.05), "natural"),
    ],
    ids=str,
)
def test_a_linear_model_is_fitted_once(calls, estimator, targets):
    estimator.fit(X, TARGETS[targets]())
    assert calls == {"Linear": 1}


@pytest.mark.parametrize(
    ("model", "targets", "expected"),
    [
        (Smooth(), "survey", {"terms": 1, "Smooth": 1}),
        # The second is the round of EM that follows a random intercept in crossed reports.
        (Smooth(), "crossed", {"terms": 1, "Smooth": 2}),
        (OnlineLinear(), "random", {"OnlineLinear": 1}),
        (OnlineLinear(), "survey", {"Linear": 1, "OnlineLinear": 1}),
        (BoostedTrees(5), "random", {"terms": 1, "Smooth": 1, "BoostedTrees": 1}),
        (BoostedTrees(5), "natural", {"terms": 1, "Smooth": 1, "BoostedTrees": 1}),
        # The first gives the posterior, and the second is the trees' start on that.
        (BoostedTrees(5), "crossed", {"terms": 1, "Smooth": 2, "BoostedTrees": 1}),
        (Network(hidden=4, epochs=1, start=None), "random", {"Network": 1}),
        (Network(hidden=4, epochs=1), "natural", {"terms": 1, "Smooth": 1, "Network": 1}),
        (LogisticRegression(), "labels", {"WrappedClassifier": 1}),
        (LogisticRegression(), "crossed", {"terms": 1, "Smooth": 1, "WrappedClassifier": 1}),
    ],
    ids=str,
)
def test_other_models_share_one_pilot_fit(calls, model, targets, expected):
    for cls, package in (BoostedTrees, "lightgbm"), (Network, "tensorflow"):
        if isinstance(model, cls):
            pytest.importorskip(package)
    BagLikelihoodClassifier(model).fit(X, TARGETS[targets]())
    assert calls == expected


def test_a_classifier_makes_three_fits_for_each_round_of_em_and_one_more(calls):
    fitted = BagLikelihoodClassifier(LogisticRegression()).fit(X, TARGETS["natural"]())
    assert calls.pop("WrappedClassifier") in range(7, 32, 3)
    assert calls == {"terms": 1, "Smooth": 1}
    assert fitted.bag_effect_ > 0.5


def test_the_search_for_rates_does_not_fit_clean_labels_again(calls):
    NoisyLabelClassifier().fit(X, X[:, 0] > 0)
    assert calls == {"Linear": 1}


@pytest.mark.parametrize(
    "estimator",
    [BagLikelihoodClassifier(OnlineLinear()), NoisyLabelClassifier(OnlineLinear())],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.NoiseRatesWarning")
def test_an_estimator_is_unchanged_until_its_training_ends(monkeypatch, estimator):
    unchanged = []

    def watched(method):
        def wrapper(*args, **kwargs):
            unchanged.append({name: id(value) for name, value in vars(estimator).items()} == before)
            return method(*args, **kwargs)

        return wrapper

    for name in "_fit", "_partial_fit":
        monkeypatch.setattr(OnlineLinear, name, watched(getattr(OnlineLinear, name)))
    for method in "partial_fit", "partial_fit", "fit":
        before = {name: id(value) for name, value in vars(estimator).items()}
        getattr(estimator, method)(X, TARGETS["natural"]())
    assert len(unchanged) >= 3 and all(unchanged)


def test_a_second_fit_does_not_depend_on_the_first():
    estimator = NoisyLabelClassifier(LogisticRegression(), noise_rates=0.1)
    estimator.fit(X, np.digitize(X[:, 0], [-1, 1])).set_params(model=LinearSVC())
    fresh = clone(estimator).fit(X, LABELS)
    assert_array_equal(estimator.fit(X, LABELS).predict_proba(X), fresh.predict_proba(X))
    assert vars(estimator).keys() == vars(fresh).keys()
