"""One of each thing, other than a fitted estimator, that users store. A new case is one line."""

import dataclasses
from collections.abc import Mapping
from functools import cache

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    annotation_targets,
    bag_targets,
    combine_targets,
    diagnostics,
    infer_labels,
    metrics,
    models,
    pool_targets,
    total_targets,
)
from sklearn_llp.datasets import make_bags
from sklearn_llp.ecological import infer_table
from sklearn_llp.model_selection import (
    BagGridSearchCV,
    BagKFold,
    BagRandomizedSearchCV,
    BagShuffleSplit,
)

X = np.random.default_rng(0).normal(size=(400, 3))
LABELS = (X @ [2, -2, 2] + np.random.default_rng(1).logistic(size=400) > 0).astype(int)
PROBA = 1 / (1 + np.exp(X @ [-2, 2, -2]))
IDS = np.array(list("abcabcaab"), dtype=object)
SOME_LABELS = [None, None, 1, None, 0, None, None, None, 1]
COPIES = [1, 2, 1, 3, 2, 1, 1, 2, 1]
MARGINS = [[10 + unit, 30 - unit, 8 + unit // 2, 32 - unit // 2] for unit in range(0, 24, 2)]
GRID = {"model__l2": [1.0, 100.0]}

OBJECTS = {
    "targets-plain": lambda: bag_targets(IDS, counts=[1, 2, 2]),
    "targets-multiplicity": lambda: bag_targets(IDS, counts=[3, 2, 1], multiplicity=COPIES),
    "targets-noise": lambda: bag_targets(IDS, counts=[-0.4, 2.2, 1.5], count_noise=[1, 0.5, 2]),
    "targets-labels": lambda: bag_targets(IDS, counts=[1, 2, 2], labels=SOME_LABELS),
    "targets-weighted-labels": lambda: bag_targets(
        IDS, counts=[3, 2, 1], labels=SOME_LABELS, multiplicity=COPIES
    ),
    "targets-classes": lambda: bag_targets(
        IDS, counts=[[1, 2, 1], [0, 0, 3], [1, 1, 0]], classes=["z", "x", "y"]
    ),
    "targets-concatenated": lambda: np.concatenate(
        [OBJECTS[f"targets-{kind}"]() for kind in ("plain", "noise", "multiplicity")]
    ),
    "targets-withheld": lambda: bag_targets(IDS, counts=[np.nan, 2, 2], max_counts=1),
    **{
        f"targets-{shape}": lambda shape=shape: bag_targets(
            IDS, counts=[np.nan, 2.3, 1.8], max_counts=1, count_noise=1, noise_shape=shape
        )
        for shape in ("laplace", "gaussian")
    },
    "targets-sampled": lambda: bag_targets(IDS, counts=[10, 20, 20], population=40),
    "targets-pools": lambda: pool_targets(IDS, [False, True, True], sensitivity=0.9),
    "targets-combined": lambda: combine_targets(
        OBJECTS["targets-labels"](), bag_targets(np.arange(9) // 3, counts=[2, 1, 2], count_noise=1)
    ),
    "targets-annotations": lambda: annotation_targets(np.column_stack([SOME_LABELS, LABELS[:9]])),
    "targets-trusted": lambda: annotation_targets(LABELS[:9], trusted=SOME_LABELS),
    "Consensus": lambda: infer_labels(OBJECTS["targets-trusted"]()),
    "totals": lambda: total_targets(
        IDS, [4.5, 2, 7], np.arange(1, 10) / 4, noise=0.5, multiplicity=COPIES, values=SOME_LABELS
    ),
    "BagRates": lambda: (
        BagLikelihoodRegressor(bag_effect=0.5).fit(X, PROBA).bag_rates(X[:9], IDS, [1, 0, 2])
    ),
    "make_bags": lambda: make_bags(np.array(["ham", "spam"])[LABELS[:20]], 4, random_state=0),
    "search-BagKFold": lambda: search(
        BagKFold(2, shuffle=True, random_state=1), metrics.bag_likelihood_scorer
    ),
    "search-BagShuffleSplit": lambda: search(
        BagShuffleSplit(2, test_size=0.3, random_state=1), metrics.noisy_accuracy_scorer(0.1)
    ),
    "search-noisy": lambda: search(
        BagKFold(2), metrics.noisy_likelihood_scorer, NoisyLabelClassifier(noise_rates=0.1)
    ),
    "search-BagGridSearchCV": lambda: BagGridSearchCV(BagLikelihoodClassifier(), GRID, cv=2).fit(
        X, targets()
    ),
    "search-BagRandomizedSearchCV": lambda: BagRandomizedSearchCV(
        NoisyLabelClassifier(models.Linear(l2=1.0)),
        {"noise_rates": [0.05, 0.2]},
        n_iter=2,
        cv=2,
        random_state=0,
    ).fit(X, LABELS),
    "bag_scorer": lambda: metrics.bag_scorer("accuracy"),
    "bag_scorer-r2": lambda: metrics.bag_scorer("r2"),
    "BagResiduals": lambda: diagnostics.bag_residuals(linear(), X[:20], targets()[:20]),
    "LabelIssues": lambda: diagnostics.find_label_issues(linear(), X[:20], LABELS[:20]),
    "InferredTable": lambda: infer_table(*np.split(np.array(MARGINS), 2, axis=1)),
    "bare-Smooth": lambda: models.Smooth(("linear", "curves")),
    "make_scorer": lambda: make_scorer(metrics.bag_log_loss, response_method="predict_proba"),
    "unfitted-estimator": lambda: EasyLLPClassifier(models.OnlineLinear(), class_prior=0.3),
    "bare-Linear": lambda: models.Linear(l2=2.0),
    "bare-OnlineLinear": lambda: models.OnlineLinear(epochs=3),
    "bare-Network": lambda: models.Network(hidden=4, epochs=3),
    "bare-BoostedTrees": lambda: models.BoostedTrees(3, num_leaves=3),
    "MetricsReport": lambda: metrics.estimate_metrics(targets(), PROBA),
    "CoefficientIntervals": lambda: linear().coef_intervals(X, targets()),
    "Summary": lambda: linear().summary(X, targets()),
    "GroupMeans": lambda: linear().group_means(X, targets(), by=X[:, 0] > 0),
    "RandomBagsResult": lambda: diagnostics.check_random_bags(X, targets()),
    "BagRocCurveDisplay": lambda: undrawn(diagnostics.BagRocCurveDisplay, n_rows=200),
    "BagCalibrationDisplay": lambda: undrawn(diagnostics.BagCalibrationDisplay),
    "ProportionDisplay": lambda: undrawn(diagnostics.ProportionDisplay, n_rows=200),
    "EffectsDisplay": lambda: effects_display(),
    "NoiseMatrixDisplay": lambda: diagnostics.NoiseMatrixDisplay(
        np.array([[0.9, 0.1], [0.3, 0.7]]), np.array(["ham", "spam"])
    ),
    "TrainingHistoryDisplay": lambda: diagnostics.TrainingHistoryDisplay({"loss": [0.7, 0.5]}),
}
#: What a case needs, beyond the core.
NEEDS = {name: ["matplotlib"] for name in OBJECTS if name.endswith("Display")}


def targets():
    return bag_targets(np.arange(len(X)) // 2, counts=LABELS.reshape(-1, 2).sum(axis=1))


@cache
def linear():
    return BagLikelihoodClassifier(models.Linear(l2=1.0)).fit(X, targets())


def search(cv, scoring, estimator=None):
    estimator = (estimator or BagLikelihoodClassifier()).set_params(model=models.Linear())
    return GridSearchCV(estimator, GRID, cv=cv, scoring=scoring).fit(X, targets())


def undrawn(display, n_rows=None):
    """A display without its figure, whose format is Matplotlib's."""
    from matplotlib.figure import Figure

    ax = Figure().subplots()
    return dataclasses.replace(display.from_predictions(targets()[:n_rows], PROBA[:n_rows], ax=ax))


def effects_display():
    smooth = BagLikelihoodClassifier(models.Smooth("linear")).fit(X[:, :1], targets())
    return diagnostics.EffectsDisplay(smooth.effects_, smooth.term_shares_)


def outputs(value):
    """What a user can read from a value, as JSON data."""
    if isinstance(value, GridSearchCV | BagGridSearchCV | BagRandomizedSearchCV):
        names = ("best_params_", "estimator", "cv", "scoring", "scorer_")
        proba = value.predict_proba(X[:3])
        return outputs({"proba": proba} | {name: getattr(value, name) for name in names})
    if hasattr(value, "get_params"):
        return outputs({"class": type(value).__name__} | value.get_params(deep=False))
    if repr(value) == "bag_scorer('r2')":
        return float(value(DummyRegressor().fit(X, PROBA), X, PROBA))
    if callable(value):
        return float(value(DummyClassifier().fit(X, LABELS), X, LABELS))
    if dataclasses.is_dataclass(value) or hasattr(value, "get_n_splits"):
        return outputs({"class": type(value).__name__} | vars(value))
    if sparse.issparse(value):
        return outputs(value.toarray())
    if isinstance(value, Mapping):
        return {str(key): outputs(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and hasattr(value, "classes"):
        return outputs({"classes": value.classes, "values": np.asarray(value)})
    if isinstance(value, np.ndarray | np.generic):
        return outputs(value.tolist())
    if isinstance(value, list | tuple):
        return [outputs(item) for item in value]
    return value if issubclass(type(value), str | int | float | None) else repr(value)
