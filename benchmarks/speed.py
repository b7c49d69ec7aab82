"""Time and memory of fits from bags of 32, against LogisticRegression given every label."""

import time
import tracemalloc
import warnings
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
from sklearn_llp.datasets import flip_labels, make_bags

BAG_SIZE = 32
N_TEST = 50_000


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


#: A loader, the number of alternating runs, and the solver that suits the baseline.
DATA = {
    "adult": (adult, 5, "lbfgs"),
    "float64": (lambda _: gaussian(np.float64), 3, "lbfgs"),
    "float32": (lambda _: gaussian(np.float32), 3, "lbfgs"),
    "sparse": (lambda _: hashed(), 1, "newton-cg"),
    "mnist": (mnist, 1, "newton-cg"),
}


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(name, split, repeats, solver, clock):
    """Time each default fit in turn with the baseline's."""
    X, y, X_test, y_test = split
    bags = make_bags(y, BAG_SIZE, random_state=0)
    cases = {
        "BagLikelihood": (BagLikelihoodClassifier(), bags),
        "PropMatch": (PropMatchClassifier(), bags),
        "EasyLLP": (EasyLLPClassifier(), bags),
        "DA": (DAClassifier(), bags),
        "NoisyLabel": (NoisyLabelClassifier(), bags),
    }
    if name == "float64":
        flipped = make_bags(
            flip_labels(y, {1: 0.3, 0: 0.1}, random_state=0), BAG_SIZE, random_state=0
        )
        cases["NoisyLabel, flipped"] = NoisyLabelClassifier(), flipped
    baseline = LogisticRegression(max_iter=1000, solver=solver)
    fits = [partial(estimator.fit, X, *targets) for estimator, targets in cases.values()]
    base, *seconds = median_seconds(
        partial(baseline.fit, X, y), *fits, repeats=repeats, clock=clock
    )
    rows = [[f"Baseline, {base:.2f} s", "1", f"{baseline.score(X_test, y_test):.3f}", ""]]
    for (label, (estimator, _)), fit, took in zip(cases.items(), fits, seconds, strict=True):
        memory = f"{peak_bytes(fit) / X.nbytes:.2f}" if name == "float64" else ""
        rows.append([label, f"{took / base:.2f}", f"{estimator.score(X_test, y_test):.3f}", memory])
    print_table([name, "Time", "Accuracy", "Memory / X"], rows)


def main():
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=DATA, default=list(DATA))
    options.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    arguments = options.parse_args()
    warnings.simplefilter("ignore")
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    with threadpool_limits(1 if arguments.cpu_time else None):
        for name in arguments.sets:
            load, *settings = DATA[name]
            compare(name, load(arguments.data), *settings, clock)


if __name__ == "__main__":
    main()
