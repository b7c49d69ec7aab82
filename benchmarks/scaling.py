"""How the costs grow with the number of rows and with the sizes of the bags. It needs no data."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.common import median_seconds, print_table
from benchmarks.speed import gaussian, peak_bytes
from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp._glm.problem import Problem
from sklearn_llp._objectives.da import DA
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._objectives.losses import LogLoss
from sklearn_llp._objectives.prop_match import LogPropMatch
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.datasets import make_bags
from sklearn_llp.model_selection import BagKFold

OBJECTIVES = {
    "BagLikelihood": CountLikelihood(),
    "PropMatch": LogPropMatch(),
    "EasyLLP": EasyLLP(LogLoss()),
    "DA": DA(0.01, LogLoss()),
}


def by_rows(X, y):
    sizes = (len(y) // 10, len(y))
    inputs = [(X[:n], *make_bags(y[:n], 32, random_state=0)) for n in sizes]
    fits = [lambda given=given: BagLikelihoodClassifier().fit(*given) for given in inputs]
    seconds, memory = median_seconds(*fits, repeats=3), [peak_bytes(fit) / 2**20 for fit in fits]
    rows = [
        [name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"]
        for name, (small, large) in (("Seconds", seconds), ("Extra MiB", memory))
    ]
    print_table(["Fit", *(f"{n:,} rows" for n in sizes), "Ratio"], rows)


def by_bag_size(X, y):
    """Time a pass, which is the loss and its gradient, relative to that with bags of 100,000."""
    shapes = {
        "100,000": 100_000,
        "32": 32,
        "8": 8,
        "Half in one, then 8": [len(y) // 2] + [8] * len(y),
    }
    tables = [
        read_supervision(*make_bags(y, shape, random_state=0), n_rows=len(y)).bags
        for shape in shapes.values()
    ]
    supervised = LogisticRegression().fit(X[:20_000], y[:20_000])
    params = np.append(supervised.coef_, supervised.intercept_)[:, None]
    base, rows = Problem.of(InMemoryData(X, tables[0]), CountLikelihood()), []
    for name, objective in OBJECTIVES.items():
        problems = [
            base.changed(data=InMemoryData(X, bags), objective=objective) for bags in tables
        ]
        seconds = median_seconds(*(lambda p=p: p.evaluate(params) for p in problems), repeats=3)
        rows.append([name, f"{seconds[0]:.3f}", *(f"{time / seconds[0]:.2f}" for time in seconds)])
    print_table(["Pass, by bag size", "Seconds", *shapes], rows)


def ten_million_rows():
    ids, proportions = make_bags(np.arange(10_000_000) % 3 == 0, 32, random_state=0)
    y = bag_targets(ids, proportions)
    steps = {
        "np.unique(ids, return_inverse=True)": lambda: np.unique(ids, return_inverse=True),
        "bag_targets": lambda: bag_targets(ids, proportions),
        "BagKFold(5), all splits": lambda: list(BagKFold(5).split(ids, y)),
    }
    seconds = median_seconds(*steps.values(), repeats=1)
    rows = zip(steps, seconds, strict=True)
    rows = [[name, f"{time:.1f}", f"{time / seconds[0]:.1f}"] for name, time in rows]
    print_table(["Ten million rows", "Seconds", "Ratio"], rows)


def main():
    X, y, _, _ = gaussian(np.float64)
    by_rows(X, y)
    by_bag_size(X, y)
    ten_million_rows()


if __name__ == "__main__":
    main()
