"""The bag likelihood against the exact recursion, and the fit of its lattice correction."""

import itertools
from unittest import mock

import numpy as np
from scipy.special import expit

from benchmarks.common import print_table
from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import saddlepoint_correction as correction
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Linear

SIZES = (2, 3, 4, 6, 8, 12, 16, 32, 64)
RIDGE = 1e-5
NO_CORRECTION = np.zeros((4, 5))


def exact(logits, counts):
    """Give −log P(count) for each row of logits, by the O(k²) recursion."""
    distribution = np.ones((len(logits), 1))
    for chance in expit(logits).T[:, :, None]:
        stay, rise = distribution * (1 - chance), distribution * chance
        distribution = np.pad(stay, ((0, 0), (0, 1))) + np.pad(rise, ((0, 0), (1, 0)))
    return -np.log(distribution[np.arange(len(logits)), counts])


def simulate(seed):
    """Give bags, with the exact loss and its derivative by the scale of the logits.

    The counts say least about that scale, so it is where an error biases a fit most.
    """
    rng, samples = np.random.default_rng(seed), []
    for size, spread, centre in itertools.product(SIZES, (0.7, 1.5, 3, 5), (0, -1.5, -3)):
        logits = rng.normal(centre, spread, (600, size))
        counts = (rng.random(logits.shape) < expit(logits)).sum(axis=1)
        score = (exact(1.0001 * logits, counts) - exact(0.9999 * logits, counts)) / 0.0002
        samples.append((logits, counts, exact(logits, counts), score))
    return samples


def errors(samples, polynomials):
    """Give the errors of the losses, and of the derivatives in their standard deviations."""
    found = []
    with mock.patch.object(correction, "POLYNOMIALS", polynomials):
        for logits, counts, losses, score in samples:
            n_bags, size = logits.shape
            table = np.column_stack([size - counts, counts]).astype(float)
            bags = Bags(np.repeat(np.arange(n_bags), size), Counts(table), table.sum(axis=1))
            values, gradient = CountLikelihood().evaluate(logits.reshape(-1, 1), bags)
            by_scale = np.sum(logits * gradient.reshape(logits.shape), axis=1)
            found.append([values - losses, (by_scale - score) / score.std()])
    return np.concatenate(found, axis=1)


def fit_polynomials(samples):
    """Fit by least squares, holding the limits at x = 0 and x = 1."""
    start = np.array([1 - np.pi, 0, 0, 0]) * correction.HALF_WAY
    end = np.array([-1 / 8 - 1 / (4 * np.pi), 3 / 4, 0, 5 / 24]) / correction.HALF_WAY
    line = np.column_stack([start, end - start, np.zeros((4, 3))])
    shapes = np.eye(3, 5, 1) - np.eye(3, 5, 2)
    bumps = [np.outer(row, shape) for row in np.eye(4) for shape in shapes]
    base = errors(samples, line).ravel()
    effects = np.transpose([errors(samples, line + bump).ravel() - base for bump in bumps])
    # A little ridge keeps the polynomials tame where only fractional or noisy counts reach.
    weights = np.linalg.solve(effects.T @ effects + RIDGE * np.eye(len(bumps)), -effects.T @ base)
    return line + np.tensordot(weights, bumps, 1)


def fitted_slope(size, polynomials):
    """Fit a true slope of 1.5, without a penalty, from a million rows."""
    rng = np.random.default_rng(size)
    X = rng.normal(size=(1_000_000, 1))
    labels = (rng.random(len(X)) < expit(1.5 * X[:, 0] - 0.5)).astype(int)
    with mock.patch.object(correction, "POLYNOMIALS", polynomials):
        estimator = BagLikelihoodClassifier(Linear(l2=0))
        return estimator.fit(X, *make_bags(labels, size, random_state=0)).coef_[0, 0]


def main():
    print("Fitted polynomials:", fit_polynomials(simulate(seed=0)).round(4).tolist(), end="\n\n")
    fresh, sizes, rows = simulate(seed=1), (2, 4, 8, 16), []
    for name, polynomials in (("without", NO_CORRECTION), ("with", correction.POLYNOMIALS)):
        spread = np.sqrt(np.mean(errors(fresh, polynomials) ** 2, axis=1))
        slopes = [f"{fitted_slope(size, polynomials):.2f}" for size in sizes]
        rows.append([name, *(f"{error:.4f}" for error in spread), *slopes])
    header = ["Correction", "Loss error", "Score error", *(f"Slope, k={k}" for k in sizes)]
    print_table(header, rows)


if __name__ == "__main__":
    main()
