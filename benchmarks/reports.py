"""Several reports on the same rows, withheld counts and pooled tests, with default settings."""

import time
import tracemalloc
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from benchmarks.common import Split, adult, median_seconds, print_table, run_parts, standard_split
from benchmarks.impressions import KEYS, NOISE_SCALE, impressions
from sklearn_llp import BagLikelihoodClassifier, bag_targets, combine_targets, pool_targets
from sklearn_llp.models import BoostedTrees, Smooth


def cells(column: pd.Series) -> np.ndarray:
    """Number a column's values, or its deciles if it has 20 or more numbers."""
    if column.dtype.kind in "if" and column.nunique() >= 20:
        is_mostly_zero = (column == 0).mean() > 0.5
        values = column[column > 0] if is_mostly_zero else column
        edges = np.unique([*values.quantile(np.arange(1, 10) / 10), *[0] * int(is_mostly_zero)])
        column = np.searchsorted(edges, column)
    return pd.factorize(column, use_na_sentinel=False)[0]


def report(ids: np.ndarray, labels: np.ndarray, noise: float = 0.0, seed: int = 0) -> np.ndarray:
    ids = pd.factorize(ids)[0]
    counts = np.bincount(ids, labels)
    counts += noise * np.random.default_rng(seed).normal(size=len(counts))
    return bag_targets(ids, counts=counts, count_noise=noise)


def auc_and_seconds(model: Any, data: Split, reports: list[np.ndarray]) -> list[str]:
    start = time.process_time()
    fitted = BagLikelihoodClassifier(model).fit(data.X, combine_targets(*reports))
    seconds = time.process_time() - start
    return [
        f"{roc_auc_score(data.y_test, fitted.decision_function(data.X_test)):.4f}",
        f"{seconds:.0f}",
    ]


def adult_tables(folder: Path) -> None:
    raw, encoded = adult(folder, encoded=False), adult(folder)
    columns = [cells(raw.X[name]) for name in raw.X]
    pairs = [1000 * first + second for first, second in combinations(columns, 2)]
    models = {
        "Linear": (None, encoded),
        "Smooth": (Smooth(), raw),
        "BoostedTrees": (BoostedTrees(), raw),
    }
    rows = []
    for name, groupings, noise in ("one-way", columns, 0), ("two-way", pairs, 10):
        reports = [report(ids, raw.y, noise, seed) for seed, ids in enumerate(groupings)]
        for model, arguments in models.items():
            rows.append(
                [f"{len(reports)} {name}", noise, model, *auc_and_seconds(*arguments, reports)]
            )
    print_table(["Adult's tables", "Noise", "Model", "Test AUC", "Processor seconds"], rows)


def criteo(folder: Path) -> None:
    table = pd.read_csv(folder / "criteo_10k.csv.gz")
    words, numbers = table.filter(regex="^C").astype(str), table.filter(regex="^I")
    blocks = [OneHotEncoder().fit_transform(words), np.log1p(numbers.fillna(0).clip(lower=0))]
    X, scores = sparse.hstack(blocks, format="csr"), []
    for seed in range(3):
        is_train = np.random.default_rng(seed).random(len(table)) < 0.7
        data, keys = standard_split(X, table["label"], is_train), words[is_train].fillna("")
        groupings = [
            *(keys[name] for name in ("C2", "C14", "C17", "C23")),
            keys.C6 + "/" + keys.C20,
        ]
        reports = [report(ids, data.y) for ids in groupings]
        found = [
            auc_and_seconds(None, data, each)[0] for each in (*([r] for r in reports), reports)
        ]
        labelled = BagLikelihoodClassifier().fit(data.X, data.y).decision_function(data.X_test)
        scores.append([*map(float, found), roc_auc_score(data.y_test, labelled)])
    *single, together, labels = np.mean(scores, axis=0)
    cells = [f"{each:.4f}" for each in (max(single), together, labels)]
    print_table(
        ["Criteo", "Best single report", "Five reports", "All labels"], [["Test AUC", *cells]]
    )


def criteo_raw(folder: Path) -> None:
    table = pd.read_csv(folder / "criteo_10k.csv.gz")
    is_train = np.random.default_rng(0).random(len(table)) < 0.7
    data = standard_split(table.drop(columns="label"), table["label"], is_train)
    columns = enumerate(data.X)
    reports = [report(cells(data.X[name]), data.y, 8**0.5, seed) for seed, name in columns]
    row = [f"{len(reports)} one-way", 2.8, "Smooth", *auc_and_seconds(Smooth(), data, reports)]
    print_table(["Criteo's raw table", "Noise", "Model", "Test AUC", "Processor seconds"], [row])


def withheld_and_pooled(_: Path) -> None:
    truth, ratios, withheld, errors, covered = np.array([1.0, -0.5, 0.0]), [], [], [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, ids = rng.normal(size=(20_000, 3)), np.arange(20_000) // 50
        labels = rng.random(20_000) < expit(X @ truth - 2.9)
        pools = np.arange(20_000) // 5
        flags = (np.bincount(pools, labels) > 0) & (rng.random(4000) < 0.9)
        y = pool_targets(pools, flags, sensitivity=0.9)
        fitted = BagLikelihoodClassifier().fit(X, y)
        intervals = fitted.coef_intervals(X, y).coef
        errors.append(fitted.coef_[0] - truth)
        covered.append((intervals.low < truth) & (truth < intervals.high))
        if seed < 10:
            counts = np.bincount(ids, labels)
            y = bag_targets(ids, counts=np.where(counts < 5, np.nan, counts), max_counts=4)
            rate = BagLikelihoodClassifier().fit(X, y).predict_proba(X)[:, 1].mean()
            ratios.append(rate / labels.mean())
            withheld.append(np.mean(counts < 5))
    rows = [
        [
            f"{np.mean(withheld):.0%} of counts withheld: fitted over true rate",
            f"{min(ratios):.3f} to {max(ratios):.3f}",
        ],
        ["Pools of five: largest bias of a coefficient", f"{np.abs(np.mean(errors, 0)).max():.3f}"],
        ["Pools of five: coverage of 95% intervals", f"{np.mean(covered):.1%}"],
    ]
    print_table(["Simulation", "Result"], rows)


def plates(seed: int, side: int, intercept: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Test the rows and columns of square plates, and then each sample where both are positive."""
    rng, rows, rates = np.random.default_rng(seed), np.arange(4800), (0.9, 0.97)
    X, lines = rng.normal(size=(4800, 1)), (rows // side, rows // side**2 * side + rows % side)
    labels = rng.random(4800) < expit(X[:, 0] + intercept)

    def tested(truth: np.ndarray) -> np.ndarray:
        return rng.random(len(truth)) < np.where(truth, rates[0], 1 - rates[1])

    results, retests = [tested(np.bincount(ids, labels) > 0) for ids in lines], np.full(4800, None)
    again = results[0][lines[0]] & results[1][lines[1]]
    retests[again] = pool_targets(rows[again], tested(labels[again]), *rates)
    pools = (pool_targets(*each, *rates) for each in zip(lines, results, strict=True))
    return X, labels, combine_targets(*pools, retests)


def array_testing(_: Path) -> None:
    rows = []
    for side, intercept in (4, -2.5), (10, -4):
        found = []
        for seed in range(50):
            X, labels, y = plates(seed, side, intercept)
            fitted = BagLikelihoodClassifier().fit(X, y)
            interval, rate = fitted.coef_intervals(X, y).coef, fitted.predict_proba(X)[:, 1].mean()
            is_covered = np.all((interval.low < 1) & (interval.high > 1))
            found.append([labels.mean(), rate, fitted.coef_[0, 0], is_covered])
        truth, rate, slope, coverage = np.mean(found, axis=0)
        rows.append(
            [f"{side} by {side}", f"{truth:.2%}", f"{rate:.2%}", f"{slope:.3f}", f"{coverage:.0%}"]
        )
    print_table(["Plates", "Prevalence", "Fitted", "Slope", "Its coverage"], rows)


def bounds(kind: str, counts: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """Publish counts in one of the ways that statistical offices and ad platforms do."""
    middle = np.ceil(np.median(counts))
    if kind == "Lower half withheld":
        return {"counts": np.where(counts < middle, np.nan, counts), "max_counts": middle - 1}
    if kind == "Upper half withheld":
        return {"counts": np.where(counts < middle, counts, np.nan), "min_counts": middle}
    if kind == "Bands of 5":
        return {"min_counts": counts // 5 * 5, "max_counts": counts // 5 * 5 + 4}
    noisy = counts + rng.laplace(0, 2, len(counts))
    noise = {"count_noise": 8**0.5, "noise_shape": "laplace"}
    return {"counts": np.where(noisy > middle, noisy, np.nan), "max_counts": middle} | noise


def bags_to_bound(
    size: int, intercept: float, steepness: float, effect: float, n_rows: int = 50_000
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng, ids = np.random.default_rng(0), np.arange(n_rows) // size
    X = rng.normal(size=(n_rows, 10))
    logits = steepness * X.sum(axis=1) / 10**0.5 + intercept + effect * rng.normal(size=n_rows)[ids]
    return X, ids, np.bincount(ids, rng.logistic(size=n_rows) < logits)


BOUNDS = "Lower half withheld", "Upper half withheld", "Bands of 5", "Noisy, thresholded"
#: Rows in a bag, and the logits' mean, deviation and random intercept.
BOUNDED_BAGS = [(16, -1, 1, 0), (100, -3.5, 1, 0), (100, 0, 1, 0), (60, 0, 8, 0), (1000, -3, 1, 0)]
BOUNDED_BAGS += [(100, -3.5, 1, 0.5), (100, 0, 1, 0.5)]


def cost_of_bounds(_: Path) -> None:
    def fit(X: np.ndarray, ids: np.ndarray, given: dict[str, Any]) -> None:
        BagLikelihoodClassifier().fit(X, bag_targets(ids, **given))

    rows = []
    for setting in BOUNDED_BAGS:
        X, ids, counts = bags_to_bound(*setting)
        forms = [{"counts": counts}, *(bounds(k, counts, np.random.default_rng(1)) for k in BOUNDS)]
        calls = (partial(fit, X, ids, each) for each in forms)
        exact, *others = median_seconds(*calls, repeats=3, clock=time.process_time)
        ratios = (f"{each / exact:.1f}" for each in others)
        rows.append([setting[0], f"{counts.mean():.0f}", *setting[2:], *ratios])
    print_table(["Size", "Mean count", "Steepness", "Effect", *BOUNDS], rows)


def million_rows(_: Path) -> None:
    def fit(X: Any, reports: list[tuple[np.ndarray, np.ndarray]]) -> BagLikelihoodClassifier:
        each = (bag_targets(ids, counts=counts, count_noise=8**0.5) for ids, counts in reports)
        return BagLikelihoodClassifier().fit(X, combine_targets(*each))

    rows, rng = [], np.random.default_rng(0)
    for n_rows in 100_000, 1_000_000:
        codes, labels = impressions(n_rows + 200_000, seed=2)
        data = standard_split(OneHotEncoder().fit_transform(codes), labels, codes.index < n_rows)
        groupings = (codes[:n_rows].groupby(key).ngroup().to_numpy(np.int32) for key in KEYS)
        exact = ((ids, np.bincount(ids, data.y)) for ids in groupings)
        reports = [(ids, each + rng.laplace(0, NOISE_SCALE, len(each))) for ids, each in exact]
        supervised = LogisticRegression(C=0.1, max_iter=1000)
        calls = partial(fit, data.X, reports), partial(supervised.fit, data.X, data.y)
        ours, theirs = median_seconds(*calls, repeats=1, clock=time.process_time)
        tracemalloc.start()
        fitted, peak = fit(data.X, reports), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        scores = (each.decision_function(data.X_test) for each in (fitted, supervised))
        aucs = (f"{roc_auc_score(data.y_test, each):.3f}" for each in scores)
        rows.append(
            [f"{n_rows:,}", f"{ours:.1f}", f"{ours / theirs:.1f}", f"{peak / 1e6:.0f}", *aucs]
        )
    print_table(["Rows", "Seconds", "Ratio", "Peak MB", "AUC", "With labels"], rows)


if __name__ == "__main__":
    run_parts(
        __doc__,
        adult_tables,
        criteo,
        criteo_raw,
        withheld_and_pooled,
        array_testing,
        cost_of_bounds,
        million_rows,
    )
