"""How close the metrics from bags come to those from labels, and whether intervals hold."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from benchmarks import common
from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.diagnostics import check_random_bags
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.metrics import Estimate, estimate_metrics

N_BAGS = 200
COEF = {
    2: np.array([[0.0, 0.0, 0.0], [1.5, -0.7, 0.0]]),
    3: np.array([[1.0, 0.0, 0.3], [-0.5, 0.8, -0.3], [-0.5, -0.8, 0.0]]),
}
INTERCEPT = {2: np.array([0.0, -0.7]), 3: np.array([0.3, 0.0, -0.3])}
SETTINGS: dict[str, dict[str, Any]] = {
    "k=8": {"sizes": [8]},
    "k=64": {"sizes": [64]},
    "k=1..40": {"sizes": range(1, 41)},
    "3 classes": {"sizes": [8], "n_classes": 3},
    "count noise": {"sizes": [16], "count_noise": 1.5},
    "flips": {"sizes": [4], "noise_rates": 0.15},
    "labels": {"sizes": [1]},
}


def covers(estimate: Estimate, truth: Any) -> Any:
    return (estimate.low <= truth) & (truth <= estimate.high)


def adult_metrics(data: common.Split) -> None:
    proba = LogisticRegression(max_iter=1000).fit(data.X, data.y).predict_proba(data.X_test)
    truth, called = estimate_metrics(data.y_test, proba), proba.argmax(axis=1)
    reports, easy = [], []
    for seed in range(200):
        ids, shares = make_bags(data.y_test, 32, random_state=seed)
        reports.append(estimate_metrics(bag_targets(ids, shares), proba))
        prior = data.y_test.mean()
        soft = (np.bincount(ids) * (shares - prior) + prior)[ids]
        easy.append(np.mean(np.where(called == 1, soft, 1 - soft)) - truth["accuracy"].value)
    rows = []
    for name in list(truth.row_metrics)[:-1]:
        estimates, true = [report[name] for report in reports], truth[name].value
        error = np.sqrt(np.mean([(each.value - true) ** 2 for each in estimates]))
        coverage = np.mean([covers(each, true) for each in estimates])
        width = np.mean([each.high - each.low for each in estimates])
        cells = f"{true:.3f}", f"{error:.4f}", f"{coverage:.1%}", f"{width:.3f}"
        rows.append([name, *cells])
    rows.append(["EasyLLP's accuracy", "", f"{np.sqrt(np.mean(np.square(easy))):.4f}", "", ""])
    common.print_table(["Metric", "Truth", "RMSE", "Coverage", "Width"], rows)


def simulate(
    rng: np.random.Generator,
    sizes: Any,
    n_classes: int = 2,
    count_noise: float = 0.0,
    noise_rates: Any = None,
    bag_effect: float = 0.0,
    n_bags: int = N_BAGS,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give fresh rows of a logistic model, their true labels, and their bag targets."""
    ids = np.repeat(np.arange(n_bags), rng.choice(sizes, n_bags))
    X = rng.normal(size=(len(ids), 3))
    logits = X @ COEF[n_classes].T + INTERCEPT[n_classes]
    logits[:, -1] += bag_effect * rng.normal(size=n_bags)[ids]
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    seen = labels if noise_rates is None else flip_labels(labels, noise_rates, random_state=rng)
    counts = np.bincount(ids * n_classes + seen, minlength=n_bags * n_classes)
    counts = counts.reshape(n_bags, n_classes) if n_classes > 2 else counts[1::2]
    counts = counts + rng.laplace(0, count_noise / np.sqrt(2), counts.shape)
    return X, labels, bag_targets(ids, counts=counts, count_noise=count_noise)


def imperfect_model(X: np.ndarray, n_classes: int) -> np.ndarray:
    return softmax(X @ (COEF[n_classes] + 0.4 * np.eye(n_classes, 3)).T, axis=1)


def metric_coverage(repeats: int) -> None:
    columns = []
    for seed, setting in enumerate(SETTINGS.values()):
        rng, n_classes = np.random.default_rng(seed), setting.get("n_classes", 2)
        rates = setting.get("noise_rates")
        X, labels, y = simulate(rng, **setting, n_bags=int(6e5 / np.mean(setting["sizes"])))
        proba = imperfect_model(X, n_classes)
        truth = estimate_metrics(labels, proba).row_metrics
        truth |= estimate_metrics(y, proba, noise_rates=rates).count_metrics
        hits: dict[str, list[Any]] = {name: [] for name in truth}
        for _ in range(repeats):
            X, _, y = simulate(rng, **setting)
            report = estimate_metrics(y, imperfect_model(X, n_classes), noise_rates=rates)
            for name, record in hits.items():
                scale = len(X) / len(labels) if name == "confusion_matrix" else 1
                record.append(covers(report[name], scale * truth[name].value))
        columns.append([f"{100 * np.mean(record):.1f}" for record in hits.values()])
    common.print_table(["Coverage, %", *SETTINGS], list(zip(hits, *columns, strict=True)))


def randomness(folder: Path, repeats: int) -> Iterator[list[str]]:
    features, labels, table = common.chem97(folder)
    rng = np.random.default_rng(0)

    def p_value(ids: np.ndarray) -> float:
        return check_random_bags(features, ids, np.bincount(ids, labels) / np.bincount(ids)).p_value

    for column in ("school", "lea"):
        ids = np.unique(table[column], return_inverse=True)[1]
        shuffled = np.array([p_value(rng.permutation(ids)) for _ in range(repeats)])
        rates = (f"{np.mean(shuffled < level):.1%}" for level in (0.05, 0.01))
        yield [f"chem97 by {column}", f"{p_value(ids):.1g}", *rates]


def posterior_accuracy(data: common.Split) -> Iterator[list[str]]:
    for size in (2, 8, 32):
        y = bag_targets(*make_bags(data.y, size, random_state=0))
        classifier = BagLikelihoodClassifier().fit(data.X, y)
        both = classifier.predict_proba(data.X), classifier.posterior_proba(data.X, y)
        yield [str(size), *(f"{np.mean(proba.argmax(axis=1) == data.y):.3f}" for proba in both)]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=2000, help="samples for each simulation")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", BagWarning)
    adult = common.adult(arguments.data)
    adult_metrics(adult)
    metric_coverage(arguments.repeats)
    header = ["Bags", "p-value", "Shuffled, p < 0.05", "Shuffled, p < 0.01"]
    common.print_table(header, list(randomness(arguments.data, arguments.repeats)))
    header = ["Bag size", "predict_proba", "posterior_proba"]
    common.print_table(header, list(posterior_accuracy(adult)))


if __name__ == "__main__":
    main()
