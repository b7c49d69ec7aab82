"""Every tool, on every kind of target: it is right, or it refuses and names what to use."""

import re
import warnings
from functools import cache

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import sklearn_llp
from sklearn_llp import (
    BagLikelihoodClassifier,
    bag_targets,
    combine_targets,
    diagnostics,
    metrics,
    pool_targets,
)
from sklearn_llp.model_selection import BagGridSearchCV
from sklearn_llp.models import OnlineLinear, Smooth

RNG = np.random.default_rng(0)
X, ROWS = RNG.normal(size=(9000, 2)), np.arange(9000)
TRUTH = expit(X @ [1.5, -1.5] - 2.5)
LABELS = (RNG.random(9000) < TRUTH).astype(int)
IDS, COUNTS = ROWS // 6, np.bincount(ROWS // 6, LABELS)
WITHHELD = np.where(COUNTS < 2, np.nan, COUNTS)
KNOWN = np.where(ROWS % 97 == 0, LABELS, None)
OTHER_IDS = ROWS // 60 * 6 + ROWS % 6
NOISY = COUNTS + RNG.laplace(0, 0.3, 1500)
UNSEEN = RNG.binomial(1, RNG.permutation(TRUTH)).reshape(-1, 6).sum(axis=1)
ANSWERS = LABELS[:, None] ^ (RNG.random((9000, 3)) < [0.05, 0.1, 0.2])

TARGETS = {
    "counts": lambda: bag_targets(IDS, counts=COUNTS),
    "noisy counts": lambda: bag_targets(IDS, counts=NOISY, count_noise=0.3 * 2**0.5),
    "sampled": lambda: bag_targets(IDS, counts=COUNTS + UNSEEN, population=12),
    "annotators": lambda: sklearn_llp.annotation_targets(ANSWERS),
    "withheld": lambda: bag_targets(IDS, counts=WITHHELD, max_counts=1),
    "withheld and labels": lambda: bag_targets(IDS, counts=WITHHELD, max_counts=1, labels=KNOWN),
    "ranges": lambda: bag_targets(IDS, min_counts=COUNTS // 2 * 2, max_counts=COUNTS // 2 * 2 + 1),
    "pools": lambda: pool_targets(IDS, (COUNTS > 0) & (ROWS[:1500] % 10 > 0), sensitivity=0.9),
    "combined": lambda: combine_targets(
        TARGETS["counts"](), bag_targets(OTHER_IDS, counts=np.bincount(OTHER_IDS, LABELS))
    ),
    "combined kinds": lambda: combine_targets(
        TARGETS["withheld and labels"](),
        pool_targets(OTHER_IDS, np.bincount(OTHER_IDS, LABELS) > 0),
    ),
}
SUPERVISED = LogisticRegression().fit(X, LABELS)
ACCURACY = SUPERVISED.score(X, LABELS)


def is_right(estimator, tolerance=0.03):
    return np.abs(estimator.predict_proba(X)[:, 1] - TRUTH).mean() < tolerance


def fits(name, *arguments, **options):
    return lambda y, _: is_right(getattr(sklearn_llp, name)(*arguments, **options).fit(X, y))


def streams(y, fitted):
    estimator = BagLikelihoodClassifier(OnlineLinear())
    for _ in range(10):
        estimator.partial_fit(X, y)
    return is_right(estimator)


def fits_on_dask(y, _):
    array = pytest.importorskip("dask.array")
    return is_right(BagLikelihoodClassifier().fit(array.from_array(X, (3000, 2)), y))


def searches(y, _):
    search = BagGridSearchCV(BagLikelihoodClassifier(), {"model__l2": [1e4, 1]}, cv=2)
    return is_right(search.fit(X, y))


def has_a_posterior(y, fitted):
    errors = (fitted.posterior_proba(X, y)[:, 1] - LABELS, TRUTH - LABELS)
    return abs(errors[0].mean()) < 0.01 and errors[0].var() < errors[1].var()


def has_intervals(y, fitted):
    coef = fitted.coef_intervals(X, y, confidence=0.999).coef
    return np.all(
        (coef.low < [1.5, -1.5]) & (coef.high > [1.5, -1.5]) & (coef.standard_error < 0.3)
    )


def prefers_the_truth(y, _):
    rivals = (TRUTH / 1.3, TRUTH**0.8, TRUTH[::-1])
    return metrics.bag_log_loss(y, TRUTH) < min(metrics.bag_log_loss(y, each) for each in rivals)


def has_residuals(y, fitted):
    z = diagnostics.bag_residuals(fitted, X, y).z
    return abs(z.mean()) < 0.1 and 0.7 < z.std() < 1.2


def gains(y, _):
    useful, useless = (metrics.estimate_metrics(y, each) for each in (TRUTH, TRUTH[::-1]))
    return useless["likelihood_gain"].high < 0 < useful["likelihood_gain"].low


def draws(name):
    def draw(y, fitted):
        ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
        return getattr(diagnostics, name).from_estimator(fitted, X, y, ax=ax).ax_.has_data()

    return draw


def is_accuracy(value):
    return abs(value - ACCURACY) < 0.02


ALL, ONE_REPORT = set(TARGETS), {name for name in TARGETS if "combined" not in name}
COUNTED = {"counts", "noisy counts"}
#: Each tool's check of its result, and the targets that it must take.
TOOLS = {
    "likelihood": (lambda _, fitted: is_right(fitted), ALL),
    "likelihood, effect": (fits("BagLikelihoodClassifier", bag_effect=0.1), ALL),
    "likelihood, smooth": (fits("BagLikelihoodClassifier", Smooth(["linear", "curves"])), ALL),
    "likelihood, classifier": (fits("BagLikelihoodClassifier", LogisticRegression()), ALL),
    "prop match": (fits("PropMatchClassifier"), {*COUNTED, "sampled", "combined"}),
    "easy": (fits("EasyLLPClassifier"), COUNTED),
    "da": (fits("DAClassifier"), {"counts"}),
    "forward": (fits("NoisyLabelClassifier", noise_rates=0.001), ONE_REPORT - {"annotators"}),
    "unbiased": (fits("NoisyLabelClassifier", noise_rates=0.001, method="unbiased"), COUNTED),
    "auto rates": (fits("NoisyLabelClassifier"), {*COUNTED, "annotators"}),
    "stream": (streams, ONE_REPORT),
    "dask": (fits_on_dask, ONE_REPORT),
    "search": (searches, ALL),
    "posterior": (has_a_posterior, ALL),
    "intervals": (has_intervals, ONE_REPORT),
    "log loss": (prefers_the_truth, ALL),
    "residuals": (has_residuals, ALL),
    "score": (lambda y, fitted: is_accuracy(fitted.score(X, y)), ALL),
    "scorer": (
        lambda y, f: is_accuracy(metrics.bag_scorer("accuracy")(f, X, y)),
        ALL - {"annotators"},
    ),
    "report": (
        lambda y, _: is_accuracy(metrics.estimate_metrics(y, TRUTH)["accuracy"].value),
        COUNTED,
    ),
    "gain": (gains, ALL),
    "randomness": (
        lambda y, _: diagnostics.check_random_bags(X, y).p_value > 1e-3,
        ALL - {"annotators"},
    ),
    "proportions": (draws("ProportionDisplay"), COUNTED),
    "roc": (draws("BagRocCurveDisplay"), COUNTED),
    "calibration": (draws("BagCalibrationDisplay"), COUNTED),
}


#: The tools that make many fits meet counts, pools, and these of the targets that are slow to fit.
SHARED_OUT = {
    "likelihood, effect": {"withheld", "combined"},
    "likelihood, smooth": {"sampled", "annotators", "ranges", "combined kinds"},
    "likelihood, classifier": {"noisy counts", "withheld and labels", "combined"},
    "stream": {"sampled", "withheld and labels", "combined", "combined kinds"},
    "dask": ALL - {"withheld", "ranges"},
    "scorer": {"noisy counts", "annotators", "sampled", "combined"},
    "search": {"sampled", "withheld", "combined"},
}
CASES = [
    (kind, tool)
    for kind in TARGETS
    for tool in TOOLS
    if kind in {"counts", "pools", *SHARED_OUT.get(tool, ALL)}
    and (kind, tool) != ("annotators", "score")  # that is the agreement with the answers
]


@cache
def targets_and_fit(kind):
    y = TARGETS[kind]()
    return y, BagLikelihoodClassifier().fit(X, y)


@pytest.mark.parametrize(("kind", "tool"), CASES)
def test_it_is_right_or_names_what_to_use(kind, tool):
    (y, fitted), (check, required), refusal = targets_and_fit(kind), TOOLS[tool], None
    with warnings.catch_warnings(
        action="ignore", category=sklearn_llp.exceptions.NoiseRatesWarning
    ):
        try:
            assert check(y, fitted)
        except (ValueError, KeyError) as error:
            refusal = str(error)
    if refusal is not None:
        assert kind not in required, refusal
        assert re.search(
            "BagLikelihoodClassifier|in memory|likelihood_gain|Leave noise_rates|as bag_ids=",
            refusal,
        )
