"""How often the intervals of summary and group_means hold the truth."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import sklearn_llp as llp
from benchmarks.common import print_table, run_parts
from benchmarks.natural_bags import DEMOGRAPHICS, shares_of

#: The intercept, and the coefficients of a number and of belonging to group b.
TRUTH = np.array([-0.5, 1.0, -0.8])
N_BAGS = 150


class Draw(NamedTuple):
    """One simulated data set, with the rows' hidden outcomes and the true terms."""

    estimator: Any
    X: np.ndarray
    y: Any
    outcomes: np.ndarray
    truth: np.ndarray = TRUTH
    options: dict[str, Any] | None = None


def rows(rng: Any, size: int, *, n_bags: int = N_BAGS, mixed: bool = True) -> tuple[Any, Any]:
    """Give the features and bag ids. Unless they are `mixed`, bags differ in their make-up."""
    ids, spread = np.arange(n_bags * size) // size, 0 if mixed else 1
    numbers = rng.normal(size=len(ids)) + 0.5 * spread * rng.normal(size=n_bags)[ids]
    in_b = rng.random(len(ids)) < expit(spread * rng.normal(size=n_bags))[ids]
    return np.column_stack([numbers, in_b]), ids


def labels_of(rng: Any, X: np.ndarray, truth: np.ndarray = TRUTH, shifts: Any = 0) -> np.ndarray:
    return 1 * (rng.random(len(X)) < expit(truth[0] + X @ truth[1:] + shifts))


def random_bags(rng: Any) -> Draw:
    X, ids = rows(rng, 8, n_bags=300)
    labels = labels_of(rng, X)
    y = llp.bag_targets(ids, counts=np.bincount(ids, labels))
    return Draw(llp.BagLikelihoodClassifier(), X, y, labels)


def three_classes(rng: Any) -> Draw:
    (X, ids), truth = rows(rng, 6, n_bags=250), np.stack([-TRUTH / 2, TRUTH])
    logits = np.column_stack([np.zeros(len(X)), truth[:, 0] + X @ truth[:, 1:].T])
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    y = llp.bag_targets(ids, counts=np.eye(3)[labels].reshape(-1, 6, 3).sum(axis=1))
    return Draw(llp.BagLikelihoodClassifier(), X, y, labels == 2, truth.ravel(), {"pos_label": 2})


def few_natural_bags(rng: Any) -> Draw:
    return natural_bags(rng, n_bags=30)


def natural_bags(rng: Any, n_bags: int = N_BAGS) -> Draw:
    X, ids = rows(rng, 20, n_bags=n_bags, mixed=False)
    labels = labels_of(rng, X, shifts=0.5 * rng.normal(size=n_bags)[ids])
    y = llp.bag_targets(ids, counts=np.bincount(ids, labels))
    # The terms are those of a row in a new bag, whose intercept is averaged out.
    return Draw(llp.BagLikelihoodClassifier(), X, y, labels, TRUTH / np.sqrt(1 + 0.346 * 0.5**2))


def pooled_tests(rng: Any) -> Draw:
    (X, ids), truth = rows(rng, 5, n_bags=600), TRUTH - [2, 0, 0]
    labels = labels_of(rng, X, truth)
    positive = rng.random(600) < np.where(np.bincount(ids, labels) > 0, 0.95, 0.02)
    y = llp.pool_targets(ids, positive, sensitivity=0.95, specificity=0.98)
    return Draw(llp.BagLikelihoodClassifier(), X, y, labels, truth)


def withheld_counts(rng: Any) -> Draw:
    X, ids = rows(rng, 12, mixed=False)
    labels = labels_of(rng, X)
    counts = np.bincount(ids, labels)
    y = llp.bag_targets(ids, counts=np.where(counts < 4, np.nan, counts), max_counts=3)
    return Draw(llp.BagLikelihoodClassifier(), X, y, labels)


def noisy_counts(rng: Any) -> Draw:
    X, ids = rows(rng, 20, mixed=False)
    labels = labels_of(rng, X)
    counts = np.bincount(ids, labels) + rng.laplace(scale=2 / np.sqrt(2), size=N_BAGS)
    y = llp.bag_targets(ids, counts=counts, count_noise=2.0)
    return Draw(llp.BagLikelihoodClassifier(), X, y, labels)


def noisy_labels(rng: Any) -> Draw:
    X, _ = rows(rng, 10)
    labels = labels_of(rng, X)
    noisy = labels ^ (rng.random(len(X)) < 0.15)
    return Draw(llp.NoisyLabelClassifier(noise_rates=0.15), X, noisy, labels)


def fitted_noise_rates(rng: Any) -> Draw:
    (X, _), truth = rows(rng, 20), 3 * TRUTH
    labels = labels_of(rng, X, truth)
    noisy = labels ^ (rng.random(len(X)) < np.where(labels, 0.2, 0.1))
    return Draw(llp.NoisyLabelClassifier(), X, noisy, labels, truth)


def trusted_labels(rng: Any) -> Draw:
    X, _ = rows(rng, 10)
    labels = labels_of(rng, X)
    answers = labels ^ (rng.random(len(X)) < np.where(labels, 0.3, 0.1))
    trusted = np.where(np.arange(len(X)) < 100, labels, np.nan)
    y = llp.annotation_targets(answers[:, None], trusted=trusted)
    return Draw(llp.NoisyLabelClassifier(), X, y, labels)


def annotators(rng: Any) -> Draw:
    X, _ = rows(rng, 7)
    labels = labels_of(rng, X)
    answers = labels[:, None] ^ (rng.random((len(X), 3)) < [0.1, 0.2, 0.3])
    return Draw(llp.NoisyLabelClassifier(), X, llp.annotation_targets(answers), labels)


def crossed_reports(rng: Any) -> Draw:
    X, places = rows(rng, 20, n_bags=80, mixed=False)
    labels, days = labels_of(rng, X), rng.integers(60, size=len(X))
    reports = (llp.bag_targets(ids, counts=np.bincount(ids, labels)) for ids in (places, days))
    return Draw(llp.BagLikelihoodClassifier(), X, llp.combine_targets(*reports), labels)


def gaussian_means(rng: Any) -> Draw:
    X, ids = rows(rng, 20, mixed=False)
    kept = rng.random(len(ids)) < rng.uniform(0.3, 1, N_BAGS)[ids]
    X, ids, truth = X[kept], ids[kept], 1000 * TRUTH
    values = truth[0] + X @ truth[1:] + 300 * rng.normal(size=N_BAGS)[ids]
    values += 1000 * rng.normal(size=len(ids))
    y = llp.total_targets(ids, np.bincount(ids, values)[np.unique(ids)])
    return Draw(llp.BagLikelihoodRegressor(), X, y, values, truth)


def poisson_totals(rng: Any) -> Draw:
    (X, ids), truth = rows(rng, 20, mixed=False), TRUTH * [1, 0.5, 1]
    counts = rng.poisson(np.exp(truth[0] + X @ truth[1:]) * rng.gamma(16, 1 / 16, N_BAGS)[ids])
    y = llp.total_targets(ids, np.bincount(ids, counts))
    return Draw(llp.BagLikelihoodRegressor(family="poisson"), X, y, counts, truth)


SETTINGS: dict[str, Callable[[Any], Draw]] = {
    each.__name__.replace("_", " ").capitalize(): each
    for each in (
        random_bags,
        three_classes,
        natural_bags,
        few_natural_bags,
        pooled_tests,
        withheld_counts,
        noisy_counts,
        crossed_reports,
        gaussian_means,
        poisson_totals,
        noisy_labels,
        fitted_noise_rates,
        annotators,
        trusted_labels,
    )
}


def holds(estimate: Any, truth: Any) -> np.ndarray:
    return np.asarray((estimate.low <= truth + 1e-9) & (truth - 1e-9 <= estimate.high))


def one_draw(draw: Draw) -> list[float]:
    """Score each term, and then the means and their difference without and with the allowance."""
    estimator, X, y, outcomes, truth, options = draw
    hits = holds(estimator.fit(X, y).summary(X, y).estimates, truth).tolist()
    true = pd.Series(outcomes).groupby(X[:, 1]).mean().to_numpy()
    group_means = partial(estimator.group_means, X, y, by=X[:, 1], **options or {})
    means = group_means()
    for each in group_means(aggregation_bias=0) if means.aggregation_bias else means, means:
        hits += [holds(each, true).mean(), float(holds(each.difference(1, 0), true[1] - true[0]))]
    return hits


def coverage(name: str, n_draws: int = 200) -> list[str]:
    seeds = ([list(SETTINGS).index(name), seed] for seed in range(n_draws))
    hits = [one_draw(SETTINGS[name](np.random.default_rng(seed))) for seed in seeds]
    terms, means = np.split(100 * np.mean(hits, axis=0), [-4])
    return [name, *(f"{each:.1f}" for each in (terms.mean(), terms.min(), *means))]


def simulations(_: Path) -> None:
    header = ["Terms", "Worst term", "Means", "Difference", "Means*", "Difference*"]
    print_table(["Coverage, %", *header], [coverage(name) for name in SETTINGS])


def real_settings(folder: Path) -> Any:
    """Give each data set's features, labels and bags, and the groupings to report."""

    def thirds(column: pd.Series) -> pd.Series:
        return pd.qcut(column, 3, labels=False, duplicates="drop")

    table = pd.read_csv(folder / "chem97.csv.gz")
    X = table[["gender", "age", "gcsescore"]]
    groupings = [table["gender"], thirds(table["age"]), thirds(table["gcsescore"])]
    yield "chem97 by school", X, table["y"], table["school"], groupings
    yield "chem97 by lea", X, table["y"], table["lea"], groupings
    table = pd.read_csv(folder / "hsb82.csv.gz")
    groupings = [table["minrty"], table["sx"], thirds(table["ses"])]
    yield "hsb82", table[["minrty", "sx", "ses", "sector"]], table["y"], table["school"], groupings
    table = pd.read_csv(folder / "cces2016.csv.gz")
    table["racef"] = table["racef"].where(table["racef"].isin(["White", "Black", "Hispanic"]), "-")
    groupings = [table[each] for each in ("female", "collegeed", "racef", "bornagain")]
    groupings += [thirds(table["age"]), thirds(table["famincr"])]
    yield "cces2016", table[DEMOGRAPHICS], table["votetrump"], table["state"], groupings


def real(folder: Path) -> None:
    table = []
    for name, X, labels, ids, groupings in real_settings(folder):
        y = llp.bag_targets(ids, shares_of(labels, ids))
        fitted, cells = llp.BagLikelihoodClassifier().fit(X, y), []
        for options in ({"aggregation_bias": 0}, {}):
            results = [fitted.group_means(X, y, by=by, **options).to_frame() for by in groupings]
            means = pd.concat(results)
            true = pd.concat([labels.groupby(by).mean() for by in groupings]).to_numpy()
            width = 100 * np.mean(means.high - means.low)
            cells += [f"{holds(means, true).sum()} of {len(true)}", f"{width:.1f}"]
        table.append([name, f"{100 * np.mean(np.abs(means.value - true)):.1f}", *cells])
    header = ["Mean error", "Held, no allowance", "Width", "Held, default", "Width"]
    print_table(["Shares, in points", *header], table)


if __name__ == "__main__":
    run_parts(__doc__, simulations, real)
