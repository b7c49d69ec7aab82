"""`Smooth`, and a user's own classifier, with default settings. Means are over five bag draws."""

import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks.common import (
    Split,
    adult,
    chem97,
    mnist,
    print_table,
    run_parts,
    standard_split,
)
from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp.datasets import fetch_higgs, make_bags
from sklearn_llp.models import BoostedTrees, Smooth


def fits(model: Any, data: Split, size: int, n_draws: int = 5) -> Iterator[tuple[Any, float]]:
    """Give a fit to each draw of bags, and its processor time."""
    for seed in range(n_draws):
        start, bags = time.process_time(), make_bags(data.y, size, random_state=seed)
        yield BagLikelihoodClassifier(model).fit(data.X, *bags), time.process_time() - start


def aucs(model: Any, data: Split, size: int, n_draws: int = 5) -> list[float]:
    scores = (each.decision_function(data.X_test) for each, _ in fits(model, data, size, n_draws))
    return [roc_auc_score(data.y_test, each) for each in scores]


def split_at_random(X: Any, y: Any) -> Split:
    return standard_split(X, y, np.random.default_rng(0).random(len(y)) < 0.7)


def higgs(folder: Path) -> Split:
    bunch = fetch_higgs(data_home=folder)
    return split_at_random(StandardScaler().fit_transform(bunch.data), bunch.target)


def raw_adult(folder: Path) -> None:
    raw, rows = adult(folder, encoded=False), []
    for size in 32, 128:
        found = [aucs(model, raw, size) for model in (Smooth(), BoostedTrees())]
        found.append(aucs(None, adult(folder), size))
        rows.append([size, *(f"{np.mean(each):.4f} ({min(each):.4f})" for each in found)])
    print_table(["Adult's test AUC (worst): k", "Smooth", "BoostedTrees", "Linear"], rows)


def images(folder: Path) -> None:
    rows = []
    for task, size in ("even_odd", 100), ("even_odd", 1000), ("digits", 1000):
        flat = mnist(folder, task)
        shaped = flat._replace(X=flat.X.reshape(-1, 28, 28), X_test=flat.X_test.reshape(-1, 28, 28))
        row: list[Any] = [task, size]
        for data in shaped, flat:
            fitted, seconds = zip(*fits(Smooth(), data, size), strict=True)
            errors = [100 - 100 * each.score(data.X_test, data.y_test) for each in fitted]
            row += [f"{np.mean(errors):.2f} ({max(errors):.2f})", f"{np.mean(seconds):.0f}"]
        rows.append(row)
    header = [
        "MNIST's test error, % (worst)",
        "k",
        "As images",
        "Seconds",
        "As flat rows",
        "Seconds",
    ]
    print_table(header, rows)


def tables(folder: Path) -> Iterator[tuple[str, Split]]:
    yield "adult", adult(folder)
    yield "higgs", higgs(folder)
    yield "chem97", split_at_random(*chem97(folder)[:2])
    for name, label, dropped in (
        ("cces2016", "votetrump", ["state"]),
        ("hsb82", "y", ["school", "mAch"]),
        ("criteo_10k", "label", [f"C{number}" for number in range(1, 27)]),
    ):
        table = pd.read_csv(folder / f"{name}.csv.gz").drop(columns=dropped)
        X = pd.get_dummies(table.drop(columns=label)).astype(float)
        yield (
            name,
            split_at_random(StandardScaler().fit_transform(X.fillna(X.median())), table[label]),
        )
    with np.load(folder / "ida_benchmarks.npz") as arrays:
        for name in "banana", "image", "german", "diabetes":
            yield name, split_at_random(arrays[f"{name}_x"], arrays[f"{name}_y"].ravel() > 0)


def against_linear(folder: Path) -> None:
    sizes, rows = (1, 8, 64, 512), []
    for name, data in tables(folder):
        row = [name]
        for size in sizes:
            if len(data.y) < 10 * size:
                row.append("–")
                continue
            pairs = (aucs(model, data, size, 1 if size == 1 else 5) for model in (Smooth(), None))
            row.append(" / ".join(f"{np.mean(each):.3f}" for each in pairs))
        rows.append(row)
    print_table(["Test AUC, Smooth / Linear", *(f"k={size}" for size in sizes)], rows)


def own_classifier(folder: Path) -> None:
    rows, models = [], (HistGradientBoostingClassifier(), BoostedTrees(), Smooth())
    for name, data in ("adult", adult(folder, encoded=False)), ("higgs", higgs(folder)):
        rows.append([name, *(f"{aucs(model, data, 8, 1)[0]:.4f}" for model in models)])
    print_table(["Test AUC at k=8, one draw", *(type(each).__name__ for each in models)], rows)


def plot(folder: Path) -> None:
    """Draw the README's figure, into the working folder."""
    from matplotlib.figure import Figure

    raw, encoded, sizes = adult(folder, encoded=False), adult(folder), [2, 8, 32, 128, 512]
    ax = Figure((6.4, 3.6), layout="constrained").subplots()
    labelled = aucs(None, encoded, 1, 1)[0]
    ax.axhline(labelled, color="0.3", linestyle=":", label="Logistic regression, all labels")
    for name, model, data in ("Smooth", Smooth(), raw), ("Linear", None, encoded):
        ax.plot(sizes, [np.mean(aucs(model, data, size, 3)) for size in sizes], "o-", label=name)
    ax.set_xscale("log")
    ax.set_xticks(sizes, map(str, sizes))
    ax.set(xlabel="Rows in a bag", ylabel="Test AUC on Adult")
    ax.minorticks_off()
    ax.legend(frameon=False)
    ax.figure.savefig("accuracy_by_bag_size.png", dpi=110)


def scaling(_: Path) -> None:
    rows = []
    for n_rows in 10_000, 100_000, 1_000_000:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, 10))
        labels = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 - 1 > rng.logistic(size=n_rows)
        tracemalloc.start()
        _, seconds = next(fits(Smooth(), Split(X, labels, X, labels), 32))
        rows.append(
            [f"{n_rows:,}", f"{seconds:.1f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"]
        )
        tracemalloc.stop()
    print_table(["Rows of 10 columns, k=32", "Processor seconds", "Peak MB"], rows)


if __name__ == "__main__":
    run_parts(__doc__, raw_adult, images, against_linear, own_classifier, scaling, plot)
