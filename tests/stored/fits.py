"""Fits that keep more than those in `cases`: special terms, layers, or a likelihood's parameters.

Each one's input is a function of three numbers for each row, so that a few of those are all that
its expected outputs need. The files are compressed, since some hold a large network.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    NoisyLabelClassifier,
    PropMatchClassifier,
    annotation_targets,
    bag_targets,
    combine_targets,
    total_targets,
)
from sklearn_llp.datasets import flip_labels
from sklearn_llp.models import BoostedTrees, Linear, Network, OnlineLinear, Smooth

ARCHITECTURES = ["mlp", "adult_nn", "higgs_dnn", "small_convnet", "large_convnet", "resnet11"]
ATTRIBUTES = [
    "classes_",
    "bag_effect_",
    "dispersion_",
    "noise_matrix_",
    "annotators_",
    "annotator_matrices_",
    "annotator_reliability_",
]
UNSORTED = ["low", "mid", "high"]


def waves(rows, *shape):
    frequencies = np.sin(np.arange(3 * np.prod(shape)) ** 1.5).reshape(3, -1)
    return np.sin(rows @ frequencies).reshape(-1, *shape)


def words(rows):
    return sparse.csr_matrix(np.maximum(waves(rows, 300) - 0.8, 0))


def with_extremes(rows):
    """Give two heavy tails, and a code among ordinary numbers."""
    return np.column_stack([np.exp(3 * rows[:, :2]), np.where(rows[:, 0] > 1.2, -999, rows[:, 2])])


def table(rows):
    """Give numbers with gaps, a category, a date as text, and a sentence."""
    moods = np.where(rows[:, 2] > 0, "a fine day at", "a poor day at")
    columns = (
        np.where(rows[:, 0] > 1.5, None, rows[:, 0]),
        np.array(["north", "south", None])[np.digitize(rows[:, 1], [0, 1])],
        (np.datetime64("2024-01-01") + (50 * rows[:, 1]).astype(int)).astype(str),
        [f"{mood} {value:.2f}" for mood, value in zip(moods, rows[:, 0], strict=True)],
    )
    return np.array(columns, object).T


def scores(rows, effect=0.0):
    """Give the latent scores, in which each run of 20 rows may share an effect."""
    rng = np.random.default_rng(1)
    shared = effect * rng.normal(size=len(rows))[np.arange(len(rows)) // 20]
    return 2 * rows @ [1, -1, 1] + shared + rng.logistic(size=len(rows))


def counted(labels, size):
    ids = np.arange(len(labels)) // size
    return bag_targets(ids, counts=np.bincount(ids, labels))


def pairs(rows):
    return counted(scores(rows) > 0, 2)


def natural_bags(rows):
    return counted(scores(rows, effect=2.0) > 0, 20)


def noisy_natural_bags(rows):
    return counted(flip_labels(scores(rows, effect=2.0) > 0, 0.1, random_state=0), 20)


def two_reports(rows):
    ids, labels = np.arange(len(rows)) % (len(rows) // 10), scores(rows, effect=2.0) > 0
    return combine_targets(natural_bags(rows), bag_targets(ids, counts=np.bincount(ids, labels)))


def unsorted_classes(rows, effect=0.0, size=4):
    marks = np.eye(3)[np.digitize(scores(rows, effect), [-1.5, 1.5])]
    counts = marks.reshape(-1, size, 3).sum(axis=1)
    return bag_targets(np.arange(len(rows)) // size, counts=counts, classes=UNSORTED)


def noisy_labels(rows):
    return flip_labels((scores(rows) > 0).astype(int), {0: 0.1, 1: 0.3}, random_state=0)


def answers(rows):
    labels, rates = (scores(rows) > 0).astype(int), [0.05, 0.2, 0.35]
    columns = [flip_labels(labels, rate, random_state=seed) for seed, rate in enumerate(rates)]
    return annotation_targets(np.column_stack(columns))


def amounts(rows):
    ids, exposure = np.arange(len(rows)) // 20, 1 + np.arange(len(rows)) % 3
    values = exposure * np.exp(scores(rows, effect=2.0) / 4)
    return total_targets(ids, np.bincount(ids, values), exposure)


class Fit(NamedTuple):
    estimator: object
    targets: Callable = pairs
    inputs: Callable = np.asarray
    n_rows: int = 1000
    needs: tuple[str, ...] = ()


def network(architecture):
    model = Network(architecture, epochs=1, batch_size=40, start=None, validation_fraction=None)
    estimator = BagLikelihoodClassifier(model, bag_effect=0)
    return Fit(estimator, pairs, lambda rows: waves(rows, 12, 12, 2), 80, ("tensorflow",))


def smooth(inputs, terms=("linear", "graph")):
    return Fit(BagLikelihoodClassifier(Smooth(terms)), pairs, inputs, 200)


FITS = {
    "graph-table": smooth(np.asarray, ("linear", "curves", "graph")),
    "graph-sparse": smooth(words),
    "images-grey": smooth(lambda rows: waves(rows, 4, 9), "linear"),
    "images-large": smooth(lambda rows: waves(rows, 36, 40, 3)),
    **{f"network-{name}": network(name) for name in ARCHITECTURES},
    "effect-BagLikelihood": Fit(BagLikelihoodClassifier(Linear()), natural_bags),
    "clipped-Linear": Fit(BagLikelihoodClassifier(Linear()), natural_bags, with_extremes),
    "table-Linear": Fit(BagLikelihoodClassifier(Linear()), pairs, table, 200),
    "table-OnlineLinear": Fit(BagLikelihoodClassifier(OnlineLinear(epochs=3)), pairs, table, 200),
    "table-Smooth": smooth(table, ("linear", "curves")),
    "effect-given": Fit(BagLikelihoodClassifier(Linear(), bag_effect=0.7), natural_bags),
    "effect-Smooth": Fit(BagLikelihoodClassifier(Smooth(("linear", "curves"))), natural_bags),
    "effect-OnlineLinear": Fit(BagLikelihoodClassifier(OnlineLinear(epochs=3)), natural_bags),
    "effect-BoostedTrees": Fit(
        BagLikelihoodClassifier(BoostedTrees(3, num_leaves=3, validation_fraction=None)),
        natural_bags,
        needs=("lightgbm",),
    ),
    "effect-classifier": Fit(BagLikelihoodClassifier(LogisticRegression()), natural_bags),
    "effect-PropMatch": Fit(PropMatchClassifier(Linear()), natural_bags),
    "effect-NoisyLabel": Fit(NoisyLabelClassifier(Linear(), noise_rates=0.1), noisy_natural_bags),
    "effect-reports": Fit(BagLikelihoodClassifier(Linear()), two_reports),
    "effect-classes": Fit(
        BagLikelihoodClassifier(Linear()), lambda rows: unsorted_classes(rows, 2.0, 20)
    ),
    "unsorted-Linear": Fit(BagLikelihoodClassifier(Linear()), unsorted_classes),
    "unsorted-OnlineLinear": Fit(BagLikelihoodClassifier(OnlineLinear(epochs=3)), unsorted_classes),
    "rates-estimated": Fit(NoisyLabelClassifier(Linear()), noisy_labels),
    "rates-classifier": Fit(
        NoisyLabelClassifier(LogisticRegression(), noise_rates=0.2), noisy_labels
    ),
    "totals-Linear": Fit(BagLikelihoodRegressor(Linear()), amounts),
    "totals-Smooth": Fit(BagLikelihoodRegressor(Smooth(("linear", "curves")), "poisson"), amounts),
    "totals-regressor": Fit(BagLikelihoodRegressor(PoissonRegressor(alpha=0), "poisson"), amounts),
    "totals-OnlineLinear": Fit(BagLikelihoodRegressor(OnlineLinear(epochs=3)), amounts),
    "totals-BoostedTrees": Fit(
        BagLikelihoodRegressor(BoostedTrees(3, num_leaves=3, validation_fraction=None), "poisson"),
        amounts,
        needs=("lightgbm",),
    ),
    "annotators": Fit(NoisyLabelClassifier(Linear()), answers),
}


def fit(name):
    estimator, targets, inputs, n_rows, _ = FITS[name]
    rows = np.random.default_rng(0).normal(size=(n_rows, 3))
    estimator = clone(estimator).set_params(random_state=0).fit(inputs(rows), targets(rows))
    _make_compressible(estimator._fitted)
    return estimator


def _make_compressible(fitted):
    """Repeat a network's first weights, with a period that no layer's width shares. Round axes."""
    if hasattr(fitted, "weights"):
        fitted.weights = [np.resize(each.ravel()[:251], each.shape) for each in fitted.weights]
        vars(fitted).pop("network_", None)
    if graph := getattr(getattr(fitted, "basis", None), "graph", None):
        graph.axes = graph.axes.round(2)


def outputs(name, estimator, rows):
    """Give the predictions, and the attributes that the likelihood's parameters are read from."""
    rows = np.array(rows)
    X, y = FITS[name].inputs(rows), FITS[name].targets(rows)
    found = {"predict": estimator.predict(X)}
    if is_regressor(estimator):
        found["posterior_mean"] = estimator.posterior_mean(X, y)
    else:
        found["predict_proba"] = estimator.predict_proba(X)
        found["decision_function"] = estimator.decision_function(X)
        found["posterior_proba"] = estimator.posterior_proba(X, y)
    found |= {each: getattr(estimator, each) for each in ATTRIBUTES if hasattr(estimator, each)}
    return {key: np.asarray(value).tolist() for key, value in found.items()}
