"""Accuracy of the linear estimators with default settings, beside LogisticRegression and llp-learn.

llp-learn is left out unless it is installed: pip install --no-deps llp-learn==1.6.0
"""

import warnings
from importlib.util import find_spec

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.common import Split, adult, chem97, median_seconds, mnist, parser, print_table
from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    PropMatchClassifier,
)
from sklearn_llp.datasets import make_bags

SEEDS = (0, 1, 2)
ESTIMATORS = [BagLikelihoodClassifier, PropMatchClassifier, EasyLLPClassifier, DAClassifier]


class LLPLearn:
    """llp-learn's EM, from each bag's majority, or from random labels if that is one class."""

    def fit(self, X, ids, proportions):
        from llp_learn.em import EM

        start = "majority" if proportions.min() < 0.5 < proportions.max() else "random"
        self.classifier = LogisticRegression(max_iter=1000, warm_start=True)
        with warnings.catch_warnings(action="ignore"):
            EM(self.classifier, init_y=start, max_iter=20, random_state=0).fit(X, ids, proportions)
        return self

    def predict_proba(self, X):
        return self.classifier.predict_proba(X)


def measure(estimator, split):
    """Give the test accuracy and, for two classes, the AUC."""
    proba = estimator.predict_proba(split.X_test)
    auc = roc_auc_score(split.y_test, proba[:, 1]) if proba.shape[1] == 2 else np.nan
    return np.mean(proba.argmax(axis=1) == split.y_test), auc


def row(data, bags, make, split, supervisions):
    estimators = [make().fit(split.X, *supervision) for supervision in supervisions]
    results = [measure(estimator, split) for estimator in estimators]
    figures = [f"{mean:.4f}".replace("nan", "") for mean in np.mean(results, axis=0)]
    return [data, bags, type(estimators[0]).__name__.removesuffix("Classifier"), *figures]


def supervised(data, split):
    return row(data, "labels", lambda: LogisticRegression(max_iter=1000), split, [[split.y]])


def random_bags(split, size):
    return [make_bags(split.y, size, random_state=seed) for seed in SEEDS]


def rivals():
    return [LLPLearn] if find_spec("llp_learn") else []


def on_adult(folder):
    split = adult(folder)
    yield supervised("Adult", split)
    for size in (8, 32, 128):
        for make in [*ESTIMATORS, *rivals()]:
            yield row("Adult", f"k={size}", make, split, random_bags(split, size))


def on_chem97(folder):
    X, y, table = chem97(folder)
    split = Split(X, y, X, y)
    yield supervised("chem97", split)
    for column in ("school", "lea"):
        ids = np.unique(table[column], return_inverse=True)[1]
        bags = [(ids, np.bincount(ids, y) / np.bincount(ids))]
        yield row("chem97", column, BagLikelihoodClassifier, split, bags)
        for make in rivals():
            yield row("chem97", column, make, split, bags)


def on_mnist(folder):
    split = mnist(folder)
    yield supervised("MNIST", split)
    bags = random_bags(split, 32)
    yield row("MNIST", "k=32", BagLikelihoodClassifier, split, bags)


def time_on_adult(folder):
    X, y, _, _ = adult(folder)
    bags = make_bags(y, 32, random_state=0)
    fits = {
        "LogisticRegression": lambda: LogisticRegression(max_iter=1000).fit(X, y),
        "BagLikelihood": lambda: BagLikelihoodClassifier().fit(X, *bags),
    }
    if rivals():
        fits["LLPLearn"] = lambda: LLPLearn().fit(X, *bags)
    seconds = median_seconds(*fits.values(), repeats=3)
    rows = zip(fits, seconds, strict=True)
    rows = [[name, f"{time:.2f}", f"{time / seconds[0]:.2f}"] for name, time in rows]
    print_table(["Fit on Adult, k=32", "Seconds", "Ratio"], rows)


def main():
    parts = {"adult": on_adult, "chem97": on_chem97, "mnist": on_mnist}
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=[*parts, "time"], default=[*parts, "time"])
    arguments = options.parse_args()
    rows = [row for name in parts if name in arguments.parts for row in parts[name](arguments.data)]
    if rows:
        print_table(["Data", "Bags", "Estimator", "Accuracy", "AUC"], rows)
    if "time" in arguments.parts:
        time_on_adult(arguments.data)


if __name__ == "__main__":
    main()
