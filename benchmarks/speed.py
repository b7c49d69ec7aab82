"""Time and memory of fits from bags of 32, against LogisticRegression given every label."""

import time
import tracemalloc
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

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
HEADER = ["Data", "Fit", "Seconds", "Ratio", "Accuracy", "Predict", "Memory / X"]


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


#: A loader, the number of alternating runs, and the penalties of the likelihood's fits.
DATA = {
    "adult": (adult, 7, ["auto"]),
    "float64": (lambda _: gaussian(np.float64), 5, ["auto"]),
    "float32": (lambda _: gaussian(np.float32), 5, ["auto"]),
    "sparse": (lambda _: hashed(), 3, [10.0, "auto"]),
    "mnist": (mnist, 3, ["auto"]),
}


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def others(l2):
    """Give the other four estimators, with their searches for a penalty and rates unless `l2`."""
    model = None if l2 is None else Linear(l2)
    rates = "auto" if l2 is None else 0.05
    return [
        PropMatchClassifier(),
        EasyLLPClassifier(None if l2 is None else Linear(BAG_SIZE * l2)),
        DAClassifier(model),
        NoisyLabelClassifier(model, noise_rates=rates),
    ]


def label(estimator):
    name = type(estimator).__name__.removesuffix("Classifier")
    return name if estimator.model is None else f"{name}, l2={estimator.l2_:g}"


def compare(name, split, penalties, extras, repeats, clock):
    """Time the likelihood's fits in turn with the baseline's, and then each extra fit once."""
    X, y, X_test, y_test = split
    bags = make_bags(y, BAG_SIZE, random_state=0)
    baseline = LogisticRegression(max_iter=1000)
    estimators = [BagLikelihoodClassifier(None if l2 == "auto" else Linear(l2)) for l2 in penalties]
    fits = [partial(estimator.fit, X, *bags) for estimator in estimators]
    base, *seconds = median_seconds(
        partial(baseline.fit, X, y), *fits, repeats=repeats, clock=clock
    )

    def row(estimator, took, memory="", repeats=3):
        predictions = (partial(fitted.predict_proba, X) for fitted in (estimator, baseline))
        ours, theirs = median_seconds(*predictions, repeats=repeats, clock=clock)
        accuracy = f"{estimator.score(X_test, y_test):.3f}"
        times = f"{took:.2f}", f"{took / base:.2f}"
        return [name, label(estimator), *times, accuracy, f"{ours / theirs:.2f}", memory]

    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    memories = [f"{peak_bytes(fits[0]) / size:.2f}" if name != "mnist" else "", ""]
    accuracy = f"{baseline.score(X_test, y_test):.3f}"
    rows = [[name, "LogisticRegression", f"{base:.2f}", "1", accuracy, "1", ""]]
    rows += map(partial(row, repeats=15), estimators, seconds, memories)
    print_table(HEADER, rows)
    for estimator in extras:
        took = median_seconds(partial(estimator.fit, X, *bags), repeats=1, clock=clock)[0]
        print_table(HEADER, [row(estimator, took)])


def main():
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=DATA, default=list(DATA))
    options.add_argument("--others", action="store_true", help="time the other four estimators")
    options.add_argument("--l2", type=float, help="spare the others their searches")
    options.add_argument(
        "--cpu-time", action="store_true", help="on one thread, for a busy machine"
    )
    arguments = options.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    with threadpool_limits(1 if arguments.cpu_time else None):
        for name in arguments.sets:
            load, repeats, penalties = DATA[name]
            extras = others(arguments.l2) if arguments.others else []
            compare(name, load(arguments.data), penalties, extras, repeats, clock)


if __name__ == "__main__":
    main()
