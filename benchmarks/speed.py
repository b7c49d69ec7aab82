"""Time and memory of fits from bags of 32, against LogisticRegression given every label."""

import tracemalloc
import warnings

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.common import Split, adult, median_seconds, mnist, parser, print_table
from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
)
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Linear

BAG_SIZE = 32
N_TEST = 50_000
OTHERS = [PropMatchClassifier(), EasyLLPClassifier(), DAClassifier(), NoisyLabelClassifier()]


def with_labels(X, coef, rng):
    y = (rng.random(X.shape[0]) < expit(X @ coef.astype(X.dtype))).astype(int)
    return Split(X[:-N_TEST], y[:-N_TEST], X[-N_TEST:], y[-N_TEST:])


def gaussian(dtype, n_rows=1_024_000):
    rng = np.random.default_rng(0)
    coef = rng.normal(0, 0.2, 100)
    X = rng.standard_normal((n_rows + N_TEST, 100), dtype=np.float32).astype(dtype, copy=False)
    return with_labels(X, coef, rng)


def hashed(n_rows=1_000_000, n_columns=2**18, per_row=30):
    """Give rows of ones, in columns whose frequency is inverse to their rank."""
    rng, n_rows = np.random.default_rng(0), n_rows + N_TEST
    ranks = (n_columns ** rng.random(n_rows * per_row) - 1).astype(np.int32)
    columns = rng.permutation(n_columns).astype(np.int32)[ranks]
    starts = np.arange(n_rows + 1, dtype=np.int32) * per_row
    X = sparse.csr_array((np.ones(len(columns)), columns, starts), (n_rows, n_columns))
    X.sum_duplicates()
    return with_labels(X, rng.normal(0, 0.3, n_columns), rng)


#: A loader, the number of alternating runs, and the likelihood's fits with their targets.
DATA = {
    "adult": (adult, 7, {"auto": 0.75}),
    "float64": (lambda _: gaussian(np.float64), 5, {"auto": 2}),
    "float32": (lambda _: gaussian(np.float32), 5, {"auto": 2}),
    "sparse": (lambda _: hashed(), 3, {10.0: 3, "auto": 10}),
    "mnist": (mnist, 3, {"auto": 3}),
}


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(name, split, estimators, repeats, memory):
    X, y, X_test, y_test = split
    ids, proportions = make_bags(y, BAG_SIZE, random_state=0)
    baseline = LogisticRegression(max_iter=1000)
    fits = [lambda e=e: e.fit(X, ids, proportions) for e, _ in estimators]
    base, *seconds = median_seconds(lambda: baseline.fit(X, y), *fits, repeats=repeats)
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    accuracy = f"{baseline.score(X_test, y_test):.3f}"
    rows = [[name, "LogisticRegression", f"{base:.2f}", "1", "", accuracy, "1", ""]]
    for (estimator, target), fit, time in zip(estimators, fits, seconds, strict=True):
        ours, theirs = median_seconds(
            lambda e=estimator: e.predict_proba(X), lambda: baseline.predict_proba(X), repeats=7
        )
        label = type(estimator).__name__.removesuffix("Classifier")
        if estimator.model is not None:
            label += f", l2={estimator.l2_:g}"
        rows.append(
            [
                *(name, label, f"{time:.2f}", f"{time / base:.2f}", target),
                f"{estimator.score(X_test, y_test):.3f}",
                f"{ours / theirs:.2f}",
                f"{peak_bytes(fit) / size:.2f}" if memory and target else "",
            ]
        )
    return rows


def main():
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=DATA, default=list(DATA))
    options.add_argument("--others", action="store_true", help="time the other four estimators")
    options.add_argument("--repeats", type=int, help="alternating runs; by default 3 to 7")
    options.add_argument("--no-memory", action="store_true", help="skip the run that traces it")
    arguments = options.parse_args()
    warnings.simplefilter("once")
    header = ["Data", "Fit", "Seconds", "Ratio", "Target", "Accuracy", "Predict", "Memory / X"]
    for name in arguments.sets:
        load, repeats, targets = DATA[name]
        estimators = [
            (BagLikelihoodClassifier(None if l2 == "auto" else Linear(l2)), target)
            for l2, target in targets.items()
        ]
        if arguments.others:
            estimators = [(clone(estimator), "") for estimator in OTHERS]
        repeats, memory = arguments.repeats or repeats, not arguments.no_memory
        print_table(header, compare(name, load(arguments.data), estimators, repeats, memory))


if __name__ == "__main__":
    main()
