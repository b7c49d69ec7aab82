"""The likelihood's time and memory with many classes, beside proportion matching. Needs no data."""

import argparse
import time
import tracemalloc
from functools import partial

import numpy as np

from benchmarks.common import median_seconds, print_table
from sklearn_llp import BagLikelihoodClassifier, PropMatchClassifier
from sklearn_llp.datasets import make_bags

N_ROWS, N_FEATURES, BAG_SIZE = 10_000, 10, 10


def measure(n_classes: int, repeats: int) -> list[object]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * N_ROWS, N_FEATURES))
    logits = 0.47 * X @ rng.normal(size=(N_FEATURES, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    data = X[:N_ROWS], *make_bags(y[:N_ROWS], BAG_SIZE, random_state=0)

    estimators = BagLikelihoodClassifier(), PropMatchClassifier()
    fits = (partial(each.fit, *data) for each in estimators)
    own, matching = median_seconds(*fits, repeats=repeats, clock=time.process_time)
    accuracies = (f"{each.score(X[N_ROWS:], y[N_ROWS:]):.3f}" for each in estimators)
    tracemalloc.start()
    posterior = estimators[0].posterior_proba(*data)
    memory = tracemalloc.get_traced_memory()[1] / posterior.nbytes
    tracemalloc.stop()
    return [n_classes, f"{matching:.2f}", f"{own / matching:.1f}", *accuracies, f"{memory:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="+", default=[10, 100, 300])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_table(
        ["Classes", "PropMatch, s", "Fit", "Accuracy", "PropMatch's", "Posterior's memory"],
        [measure(n_classes, options.repeats) for n_classes in options.classes],
    )


if __name__ == "__main__":
    main()
