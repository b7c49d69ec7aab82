"""Noisy labels: the experiments of Natarajan et al. (2013), and Adult with unknown rates."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.classification import CleanLearning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import Split, adult, median_seconds, parser, print_table, standard_split
from sklearn_llp import NoisyLabelClassifier
from sklearn_llp.datasets import flip_labels
from sklearn_llp.exceptions import NoiseRatesWarning
from sklearn_llp.metrics import noisy_accuracy_scorer, noisy_likelihood_scorer
from sklearn_llp.model_selection import BagGridSearchCV, noise_rate_grid
from sklearn_llp.models import OnlineLinear

TRAINING_ROWS = {
    "breast_cancer": 200,
    "diabetes": 468,
    "thyroid": 140,
    "german": 700,
    "heart": 170,
    "image": 1300,
    "banana": 400,
}
TABLE_SETS = list(TRAINING_ROWS)[:-1]
TABLE_RATES = [{1: 0.2, 0: 0.2}, {1: 0.3, 0: 0.1}, {1: 0.4, 0: 0.4}]
ADULT_RATES = {1: 0.3, 0: 0.1}


def noisy_splits(
    folder: Path, name: str, rates: Any, n_splits: int, n_rows: int | None = None
) -> Iterator[Split]:
    """Give random standardised splits, with noisy training labels and clean test labels."""
    with np.load(folder / "ida_benchmarks.npz") as data:
        X, y = data[f"{name}_x"], (data[f"{name}_y"].ravel() > 0).astype(int)
    for seed in range(n_splits):
        is_train = np.random.default_rng(seed).permutation(len(y)) < (n_rows or TRAINING_ROWS[name])
        split = standard_split(StandardScaler().fit(X[is_train]).transform(X), y, is_train)
        yield split._replace(y=flip_labels(split.y, rates, random_state=seed))


def accuracy(estimator: Any, split: Split) -> float:
    predictions = estimator.fit(split.X, split.y).predict(split.X_test)
    return 100 * float(np.mean(predictions == split.y_test))


def search(estimator: Any, grid: Any, scoring: Any) -> GridSearchCV:
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return GridSearchCV(estimator, grid, scoring=scoring, cv=folds, error_score="raise")


def logistic() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)


def clean_learning() -> CleanLearning:
    # One process, as for the others. It is also its fastest setting at these sizes.
    return CleanLearning(logistic(), seed=0, find_label_issues_kwargs={"n_jobs": 1})


def linear_or_kernel(rates: Any, split: Split) -> GridSearchCV:
    n_rows, n_features = split.X.shape
    kernels = [
        Nystroem(gamma=width / n_features, n_components=min(200, n_rows // 2), random_state=0)
        for width in (0.25, 1, 4)
    ]
    steps = [("features", "passthrough"), ("noisy", NoisyLabelClassifier(noise_rates=rates))]
    grid = {"features": ["passthrough", *kernels]}
    return search(Pipeline(steps), grid, noisy_likelihood_scorer)


RATE_GRID = {"noise_rates": noise_rate_grid([0, 1], [0, 0.2, 0.4])}
#: Each column's estimator, from the true rates and the split.
COLUMNS: dict[str, Callable[[Any, Split], Any]] = {
    "logistic": lambda *_: logistic(),
    "CleanLearning": lambda *_: clean_learning(),
    "forward": lambda rates, _: NoisyLabelClassifier(noise_rates=rates),
    "unbiased": lambda rates, _: NoisyLabelClassifier(noise_rates=rates, method="unbiased"),
    "kernel": linear_or_kernel,
    "auto": lambda *_: NoisyLabelClassifier(),
    "searched": lambda *_: BagGridSearchCV(NoisyLabelClassifier(), RATE_GRID, cv=3),
}


def table_column(folder: Path, n_splits: int, column: str) -> list[str]:
    """Give the 18 cells, then their mean."""
    cells = []
    for name, rates in product(TABLE_SETS, TABLE_RATES):
        splits = noisy_splits(folder, name, rates, n_splits)
        cells.append(np.mean([accuracy(COLUMNS[column](rates, split), split) for split in splits]))
    return [*(f"{cell:.1f}" for cell in cells), f"{np.mean(cells):.2f}"]


def table_1(folder: Path, n_splits: int) -> None:
    names = [f"{name} {r[1]}, {r[0]}" for name, r in product(TABLE_SETS, TABLE_RATES)]
    columns = [table_column(folder, n_splits, column) for column in COLUMNS]
    print_table(["Data, ρ₊, ρ₋", *COLUMNS], list(zip([*names, "mean"], *columns, strict=True)))


def banana(folder: Path, n_splits: int) -> None:
    grid = {"model__C": [0.3, 1, 3, 10], "model__gamma": [0.5, 1, 2]}
    rows = []
    published = {0.0: 90.8, 0.2: 90.6, 0.4: 88.5}
    for (n_rows, repeats), rate in product(
        [(400, n_splits), (4000, n_splits // 3 or 1)], published
    ):
        svm = NoisyLabelClassifier(SVC(), method="weighted", noise_rates=rate)
        tuned = search(svm, grid, noisy_accuracy_scorer(rate))
        scores = [
            [accuracy(each, split) for each in (logistic(), clean_learning(), tuned)]
            for split in noisy_splits(folder, "banana", rate, repeats, n_rows)
        ]
        means = np.mean(scores, axis=0)
        rows.append([n_rows, rate, *(f"{mean:.1f}" for mean in means), published[rate]])
    print_table(["Rows", "ρ", "logistic", "CleanLearning", "C-SVM", "published C-SVM"], rows)


def sensitivity_cell(given: tuple[float, float], split: Split) -> dict[str, float]:
    rates = dict(enumerate(given))
    batch = NoisyLabelClassifier(noise_rates=rates, method="unbiased")
    cell = {"batch log": accuracy(batch, split)}
    X, X_test = (np.column_stack([rows, np.ones(len(rows))]) for rows in (split.X, split.X_test))
    order = np.random.default_rng(0).permutation(len(X))
    stream = Split(X[order], split.y[order], X_test, split.y_test)
    for loss, lipschitz in {"log": 1, "hinge": 1, "huber": 4}.items():
        model = OnlineLinear.with_regret_bound(
            radius=3,
            row_norm=np.linalg.norm(X, axis=1).max(),
            n_rows=len(X),
            noise_rates=given,
            lipschitz=lipschitz,
        )
        online = NoisyLabelClassifier(model, noise_rates=rates, method="unbiased", loss=loss)
        cell[f"online {loss}"] = accuracy(online, stream)
    return cell


def figure_3(folder: Path, n_splits: int) -> None:
    """Give accuracy with rates that are off by ±ε over that with the true ones."""
    rows, errors = [], (0, 0.1, 0.2, 0.3, 0.4)
    for rate in (0.1, 0.2, 0.3, 0.4):
        scores = defaultdict(list)
        for name, error in product(TABLE_SETS, errors):
            wrong = {round(max(rate + sign * error, 0), 2) for sign in (-1, 1)}
            pairs = [pair for pair in product(wrong, wrong) if sum(pair) < 0.99]
            splits = noisy_splits(folder, name, rate, max(1, n_splits // 9))
            cells = [sensitivity_cell(pair, split) for split, pair in product(splits, pairs)]
            for method in cells[0]:
                scores[method].append(np.mean([cell[method] for cell in cells]))
        for method, values in scores.items():
            table = np.reshape(values, (len(TABLE_SETS), len(errors)))
            ratios = (table[:, 1:] / table[:, :1]).T
            rows.append([rate, method, *(f"{r.mean():.2f} ± {r.std():.2f}" for r in ratios)])
    print_table(["ρ", "Method", *(f"ε = {error}" for error in errors[1:])], rows)


def noisy_adult(folder: Path, seed: int = 0) -> Split:
    split = adult(folder)
    return split._replace(y=flip_labels(split.y, ADULT_RATES, random_state=seed))


def adult_unknown_rates(folder: Path, n_splits: int) -> None:
    splits = [noisy_adult(folder, seed) for seed in range(max(1, n_splits // 3))]
    makers = {"logistic": logistic, "CleanLearning": clean_learning, "auto": NoisyLabelClassifier}
    rows = []
    for name, make in makers.items():
        results = []
        for split in splits:
            estimator = make()  # CleanLearning would keep the noise matrix of an earlier fit
            score = accuracy(estimator, split)
            loss = log_loss(split.y_test, estimator.predict_proba(split.X_test))
            matrix = getattr(estimator, "noise_matrix_", getattr(estimator, "noise_matrix", None))
            results.append([score, loss, *(np.ones(2) if matrix is None else np.diag(matrix))])
        score, loss = np.mean(results, axis=0)[:2]
        rates = "; ".join(f"{1 - kept[3]:.3f}, {1 - kept[2]:.3f}" for kept in results)
        rows.append([name, f"{score:.2f}", f"{loss:.3f}", "" if matrix is None else rates])
    print_table(["Adult", "Accuracy", "Log loss", "ρ₊, ρ₋ found in each draw"], rows)

    clean = adult(folder)
    scores = (accuracy(each, clean) for each in (logistic(), NoisyLabelClassifier()))
    print("Clean labels: logistic {:.2f}, auto {:.2f}\n".format(*scores))


def adult_searches(folder: Path, _: int) -> None:
    split = noisy_adult(folder)
    grid = {"noise_rates": noise_rate_grid([0, 1], [0, 0.1, 0.3])}
    by_rates = BagGridSearchCV(NoisyLabelClassifier(), grid, cv=3)
    grid_of_alphas = {"alpha": [0.3, 0.35, 0.4, 0.45, 0.5, 0.6]}
    by_alpha = BagGridSearchCV(NoisyLabelClassifier(), grid_of_alphas, cv=3)
    best = accuracy(NoisyLabelClassifier(method="weighted", noise_rates=ADULT_RATES), split)
    rows = [
        [name, f"{accuracy(each, split):.2f}", *each.best_params_.values()]
        for name, each in [("rates", by_rates), ("α", by_alpha)]
    ]
    print_table(["Search", "Accuracy", "Chosen"], rows)
    print(f"The true rates' α* = 0.4: {best:.2f}\n")


def timing(folder: Path, _: int) -> None:
    X, y = noisy_adult(folder)[:2]
    plain, cleanlab, own = median_seconds(
        lambda: logistic().fit(X, y),
        lambda: clean_learning().fit(X, y),
        lambda: NoisyLabelClassifier().fit(X, y),
        repeats=3,
    )
    rows = [["CleanLearning", f"{cleanlab / plain:.1f}"], ["auto", f"{own / plain:.1f}"]]
    print_table(["Adult", "Fit time over logistic regression's"], rows)


PARTS = {
    "table1": table_1,
    "banana": banana,
    "figure3": figure_3,
    "adult": adult_unknown_rates,
    "searches": adult_searches,
    "timing": timing,
}

if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    command.add_argument("--splits", type=int, default=9)
    arguments = command.parse_args()
    warnings.simplefilter("ignore", NoiseRatesWarning)  # the small sets rarely can tell the rates
    for part in arguments.only:
        PARTS[part](arguments.data, arguments.splits)
