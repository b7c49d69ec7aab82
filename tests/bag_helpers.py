"""Seeded data and independent references that several test files share."""

import numpy as np
from scipy.special import softmax

from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags


def draw_labels(rng, proba):
    return (rng.random(len(proba))[:, None] > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)


def linear_data(n_rows=1200, n_features=4, n_classes=2, seed=0, strength=2.0):
    """Give rows and labels drawn from a true multinomial logistic model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    coef = np.linalg.qr(rng.normal(size=(max(n_features, n_classes),) * 2))[0]
    logits = strength * X @ coef[:n_features, :n_classes] + np.linspace(0.5, 0, n_classes)
    return X, draw_labels(rng, softmax(logits, axis=1))


def count_table(index, counts, sizes, multiplicity=None, weights=None, noise=None):
    return Bags(index, Counts(counts, noise), sizes, multiplicity, weights)


def one_bag(counts, **fields):
    size = round(sum(counts))
    return count_table(
        np.zeros(size, int), np.array([counts], float), np.full(1, 1.0 * size), **fields
    )


def bag_table(index, labels, n_classes, multiplicity=None, **fields):
    counts = np.zeros((index.max() + 1, n_classes))
    np.add.at(counts, (index, labels), 1 if multiplicity is None else multiplicity)
    return count_table(index, counts, counts.sum(axis=1), multiplicity=multiplicity, **fields)


def random_bags(rng, n_classes, sizes=(1, 2, 3, 5, 8, 13), scale=1.5):
    """Give logits, and a table of shuffled rows with labels that are unrelated to them."""
    index = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    logits = scale * rng.normal(size=(len(index), 1 if n_classes == 2 else n_classes))
    return logits, bag_table(index, rng.integers(n_classes, size=len(index)), n_classes)


def shares(ids, labels, n_classes=2):
    """Give per-bag proportions for ids 0..B−1: 1-D for two classes."""
    proportions = bag_table(ids, labels, n_classes).proportions
    return proportions[:, 1] if n_classes == 2 else proportions


def finite_differences(function, point, step=1e-5):
    gradient = np.empty_like(point)
    for position in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[position] = step
        gradient[position] = (function(point + nudge) - function(point - nudge)) / (2 * step)
    return gradient
