"""Boosted trees from bags, noisy counts, rare events and collapsed rows."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from benchmarks.common import adult, parser, print_table
from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp.models import BoostedTrees, Linear, Smooth
from sklearn_llp.models._pilot import Pilot
from sklearn_llp.models._trees.training import BinnedData


def random_bags(labels: np.ndarray, size: int, seed: int, laplace: float = 0.0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    ids = rng.permutation(len(labels)) // size
    counts = np.bincount(ids, labels)
    noisy = counts + rng.laplace(0, laplace, len(counts))
    return bag_targets(ids, counts=noisy, count_noise=laplace * 2**0.5)


def accuracy(folder: Path, n_seeds: int) -> None:
    split, scores = adult(folder), []
    for seed in range(n_seeds):
        fitted = BagLikelihoodClassifier().fit(split.X, random_bags(split.y, 32, seed, 2))
        scores.append(roc_auc_score(split.y_test, fitted.decision_function(split.X_test)))
    row = [
        "Adult, linear, Laplace noise of scale 2",
        32,
        f"{np.mean(scores):.4f}",
        f"{min(scores):.4f}",
    ]
    print_table(["Data and model", "Bag size", "Mean AUC", "Lowest"], [row])


def hashed_clicks(
    n_rows: int, rate: float, size: int, *, natural: bool, seed: int
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Give five long-tailed fields hashed to 2¹⁶ columns, bag ids, and each row's true chance."""
    rng = np.random.default_rng(seed)
    ids, logits, columns = np.arange(n_rows) // size, np.zeros(n_rows), []
    for n_values in (5, 20, 100, 1000, 20000):
        values = rng.zipf(1.3, n_rows) % n_values
        if natural and n_values <= 100:  # a campaign favours some values
            favourites = rng.integers(n_values, size=ids[-1] + 1)
            values = np.where(rng.random(n_rows) < 0.7, favourites[ids], values)
        logits += rng.normal(0, 0.7, n_values)[values]
        columns.append(rng.integers(2**16, size=n_values)[values])
    logits += brentq(lambda shift: expit(logits + shift).mean() - rate, -20, 5)
    entries = np.ones(5 * n_rows), np.column_stack(columns).ravel(), 5 * np.arange(n_rows + 1)
    return sparse.csr_matrix(entries, (n_rows, 2**16)), ids, expit(logits)


def rare_events() -> None:
    n_rows, n_new, rows = 400_000, 200_000, []
    for name, model, rate, natural, laplace in [
        ("Linear", Linear(), 0.001, False, 0),
        ("Linear", Linear(), 0.001, True, 0),
        ("Linear", Linear(), 0.005, True, 2),
        ("Trees", BoostedTrees(), 0.001, True, 0),
    ]:
        X, ids, chances = hashed_clicks(n_rows + n_new, rate, 1000, natural=natural, seed=0)
        rng = np.random.default_rng(1)
        labels = rng.random(len(chances)) < chances
        counts = np.bincount(ids[:n_rows], labels[:n_rows])
        noisy = counts + rng.laplace(0, laplace, len(counts))
        y = bag_targets(ids[:n_rows], counts=noisy, count_noise=laplace * 2**0.5)
        fitted = BagLikelihoodClassifier(model=model).fit(X[:n_rows], y)
        predicted = fitted.predict_proba(X[n_rows:])[:, 1]
        rows.append(
            [
                name,
                f"{rate:.1%}",
                "campaigns" if natural else "random",
                laplace,
                f"{np.mean(counts == 0):.0%}",
                f"{roc_auc_score(labels[n_rows:], predicted):.2f}",
                f"{predicted.mean() / chances[n_rows:].mean():.3f}",
            ]
        )
    header = ["Model", "Rate", "Bags", "Noise", "Zero counts", "AUC", "Predicted/true"]
    print_table(header, rows)


def census() -> None:
    """Fit 100 districts of 20 groups each, whose rates also differ for unseen reasons."""
    rng = np.random.default_rng(0)
    district, age, education = np.indices((100, 5, 4)).reshape(3, -1)
    mix = rng.normal(0, 0.6, (100, 5))[district, age]
    mix += rng.normal(0, 0.8, (100, 4))[district, education]
    people = rng.multinomial(20_000_000, np.exp(mix) / np.exp(mix).sum())
    logits = 0.35 * (age - 2) - 0.5 * (education - 1.5) + 0.8 * (age > 2) * (education > 1)
    table = pd.DataFrame({"age": age, "education": education})
    rows = []
    for spread in (0, 0.3):
        chances = expit(logits + rng.normal(0, spread, 100)[district])
        counts = np.bincount(district, rng.binomial(people, chances))
        y = bag_targets(district, counts=counts, multiplicity=people)
        group = 4 * age + education
        truth = (np.bincount(group, people * chances) / np.bincount(group, people))[group]
        for name, model, X in [
            ("Linear", Linear(), OneHotEncoder().fit_transform(table)),
            ("Trees", BoostedTrees(), table),
        ]:
            start = time.process_time()
            fitted = BagLikelihoodClassifier(model=model).fit(X, y)
            seconds = time.process_time() - start
            error = np.average(np.abs(fitted.predict_proba(X)[:, 1] - truth), weights=people)
            rows.append([name, spread, f"{100 * error:.1f}", f"{seconds:.2f}"])
    print_table(["Model", "District effects", "Error in points", "CPU seconds"], rows)


def round_cost(n_rows: int = 1_000_000, n_rounds: int = 9) -> None:
    """Time single rounds in turn with LightGBM's, which is given every label."""
    import lightgbm

    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 28), dtype=np.float32)
    logits = X[:, :7].sum(axis=1) / 2 + X[:, 7] * X[:, 8] + np.abs(X[:, 9:13]).sum(axis=1) - 4
    labels = (rng.random(n_rows) < expit(logits)).astype(int)
    dataset = lightgbm.Dataset(X, labels, params={"verbosity": -1})
    rows = []
    for size, num_leaves in [(8, 63), (32, 44), (512, 11)]:  # as "auto" gives
        bags = read_supervision(random_bags(labels, size, 0), None, n_rows=n_rows)[0]
        model = BoostedTrees(num_leaves=num_leaves)
        terms = Smooth(["linear"])._prepare(InMemoryData(X, bags), seed=0)
        task = Task.of_likelihood(CountLikelihood(), CountLikelihood())
        ours = BinnedData(model, Pilot(model, terms, task, 0), bags, task, 0).whole()
        params = {"objective": "binary", "num_leaves": num_leaves, "verbosity": -1}
        theirs = lightgbm.Booster(params, dataset)
        times = np.array([[_time(ours.grow), _time(theirs.update)] for _ in range(n_rounds)])
        (wall, cpu), (base_wall, base_cpu) = np.median(times, axis=0)
        ratios = f"{wall / base_wall:.2f}", f"{cpu / base_cpu:.2f}"
        rows.append([size, num_leaves, f"{1000 * base_cpu:.0f}", *ratios])
    header = ["Bag size", "Leaves", "LightGBM, CPU ms", "Wall ratio", "CPU ratio"]
    print_table(header, rows)


def _time(call: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3, help="draws of the bags")
    arguments.add_argument("--only", choices=["accuracy", "rare", "census", "timing"])
    options = arguments.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "accuracy": lambda: accuracy(options.data, options.seeds),
        "rare": rare_events,
        "census": census,
        "timing": round_cost,
    }
    for name, part in parts.items():
        if options.only in (None, name):
            part()


if __name__ == "__main__":
    main()
