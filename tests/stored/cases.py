"""Estimators with each model, fitted to a little synthetic data. A new case is one line."""

from functools import cache
from itertools import product

import numpy as np
from sklearn.naive_bayes import GaussianNB

import sklearn_llp
from sklearn_llp import models
from sklearn_llp.datasets import flip_labels, make_bags

ESTIMATORS = [
    "BagLikelihoodClassifier",
    "DAClassifier",
    "EasyLLPClassifier",
    "NoisyLabelClassifier",
    "PropMatchClassifier",
]
MODELS = {
    "Linear": lambda: models.Linear(l2=1.0),
    "OnlineLinear": lambda: models.OnlineLinear(epochs=3),
    "Network": lambda: models.Network(
        hidden=4, epochs=3, batch_size=200, learning_rate=0.1, start=None
    ),
    "BoostedTrees": lambda: models.BoostedTrees(3, num_leaves=3, validation_fraction=None),
    "Smooth": models.Smooth,
    "GaussianNB": GaussianNB,
}
#: What a model needs, beyond the core.
NEEDS = {"Network": ["tensorflow"], "BoostedTrees": ["lightgbm", "pandas"], "Smooth": ["pandas"]}
CASES = [
    *map("-".join, product(ESTIMATORS, ["Linear", "OnlineLinear", "Network", "BoostedTrees"])),
    "BagLikelihoodClassifier-Smooth",
    "PropMatchClassifier-Smooth",
    "BagLikelihoodClassifier-GaussianNB",
    "NoisyLabelClassifier-GaussianNB",
]
N_ROWS, BAG_SIZE = 412, 4


def model_of(case):
    return case.partition("-")[2]


def training_rows():
    return np.random.default_rng(0).normal(size=(N_ROWS, 3))


def as_input(case, rows):
    """Give trees and Smooth a table with names, text and gaps, and the other models the array."""
    rows = np.array(rows)
    if model_of(case) not in ("BoostedTrees", "Smooth"):
        return rows
    import pandas as pd

    gappy = np.where(rows[:, 1] > 1, np.nan, rows[:, 1])
    side = np.where(rows[:, 2] > 0, "east", "west")
    return pd.DataFrame({"plain": rows[:, 0], "gappy": gappy, "side": side})


@cache
def fit(case):
    name, rows = case.partition("-")[0], training_rows()
    estimator = getattr(sklearn_llp, name)(MODELS[model_of(case)](), random_state=0)
    scores = 2 * rows @ [1, -1, 1] + np.random.default_rng(1).logistic(size=N_ROWS)
    labels = np.where(scores > 0, "yes", "no")
    if name == "PropMatchClassifier":
        labels = np.digitize(scores, [-1.5, 1.5])
    if name == "NoisyLabelClassifier":
        rates = {"no": 0.1, "yes": 0.2}
        estimator.set_params(noise_rates=rates)
        return estimator.fit(as_input(case, rows), flip_labels(labels, rates, random_state=0))
    bag_ids, proportions = make_bags(labels, BAG_SIZE, random_state=0)
    return estimator.fit(as_input(case, rows), bag_ids, proportions)


def outputs(case, estimator, rows):
    X = as_input(case, rows)
    methods = ("predict", "predict_proba", "decision_function")
    return {method: getattr(estimator, method)(X).tolist() for method in methods}
