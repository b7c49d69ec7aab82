"""The regressor on real tables' totals, on crossed reports of spend, and against the clock."""

import time
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor, Ridge, RidgeCV
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.common import median_seconds, print_table, run_parts
from sklearn_llp import BagLikelihoodRegressor, combine_targets, total_targets
from sklearn_llp.models import BoostedTrees, Linear, Smooth

BAG_SIZE = 32
FIELDS = [
    "recency",
    "history_segment",
    "mens",
    "womens",
    "zip_code",
    "newbie",
    "channel",
    "segment",
]


def ridge_on_means(X, ids, values, exposure):
    """Predict the rows by a ridge regression of the bags' means on their mean features."""
    numbers = pd.get_dummies(X).astype(float)
    numbers, sizes = scale(numbers.fillna(numbers.median())), np.bincount(ids, exposure)
    means = np.column_stack([np.bincount(ids, exposure * each) / sizes for each in numbers.T])
    ridge = RidgeCV(np.logspace(-2, 7, 19)).fit(means, np.bincount(ids, values) / sizes, sizes)
    return ridge.predict(numbers).clip(min=np.mean(values / exposure) / 10)


def tables(folder):
    """Score predictions of the rows' hidden values: by R², or for counts by Poisson D²."""
    models = {"Linear": Linear(), "Smooth": Smooth(), "BoostedTrees": BoostedTrees()}
    rows = []
    for path in sorted(folder.glob("totals/*.csv.gz")):
        X = pd.read_csv(path)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        values, natural = X.pop("y").to_numpy(float), pd.factorize(X.pop("bag"))[0]
        family, exposure, score = "gaussian", np.ones(len(X)), r2_score
        if "exposure" in X:
            family, exposure = "poisson", X.pop("exposure").to_numpy()
            score = partial(d2_tweedie_score, power=1, sample_weight=exposure)
        at_random = np.random.default_rng(0).permutation(len(X)) // BAG_SIZE
        for kind, ids in {"natural": natural, "random": at_random}.items():
            y = total_targets(ids, np.bincount(ids, values), exposure)
            predictions = [ridge_on_means(X, ids, values, exposure)]
            for model in models.values():
                predictions.append(BagLikelihoodRegressor(model, family).fit(X, y).predict(X))
            scores = (f"{score(values / exposure, each):.3f}" for each in predictions)
            rows.append([path.name.split(".")[0], kind, *scores])
    print_table(["Table", "Bags", "Ridge on means", *models], rows)


def spend(folder):
    """Learn Hillstrom's spend from its totals by each field, or by each pair of fields."""
    table = pd.read_csv(folder / "hillstrom.csv.gz")
    X, values = table[FIELDS], table["spend"].to_numpy()
    rng = np.random.default_rng(0)

    def reports(rows, n_fields, noise=0.0):
        parts = []
        for fields in combinations(FIELDS, n_fields):
            ids = X.iloc[rows].groupby(list(fields)).ngroup().to_numpy()
            totals = rng.normal(np.bincount(ids, values[rows]), noise)
            parts.append(total_targets(ids, totals, noise=noise))
        return combine_targets(*parts)

    cases = {
        "All the values": lambda rows: values[rows],
        "8 one-way reports": partial(reports, n_fields=1),
        "28 two-way reports": partial(reports, n_fields=2),
        "The same, noise of $500": partial(reports, n_fields=2, noise=500.0),
    }
    folds, lines, of_values = rng.permutation(len(X)) % 2, [], None
    for name, targets in cases.items():
        predicted, gain = np.empty(len(X)), np.empty(len(X))
        for fold in (0, 1):
            rows, held_out = np.flatnonzero(folds != fold), X[folds == fold]
            fitted = BagLikelihoodRegressor(family="poisson").fit(X.iloc[rows], targets(rows))
            predicted[folds == fold] = fitted.predict(held_out)
            mailed, left = (held_out.assign(segment=each) for each in ("Mens E-Mail", "No E-Mail"))
            gain[folds == fold] = fitted.predict(mailed) - fitted.predict(left)
        of_values = predicted if of_values is None else of_values
        best = values[predicted > np.quantile(predicted, 0.8)].mean()
        figures = f"{d2_tweedie_score(values, predicted, power=1):.4f}", f"{best:.2f}"
        lines.append(
            [name, *figures, f"{gain.mean():.2f}", f"{np.corrcoef(predicted, of_values)[0, 1]:.2f}"]
        )
    print_table(
        ["Fitted to", "Held-out D²", "Best fifth, $", "E-mail's gain, $", "Correlation"], lines
    )
    print(f"Mean spend: {values.mean():.2f}", table.groupby("segment")["spend"].mean(), sep="\n")


def speed(_):
    """Time Linear on a million rows in bags, against scikit-learn given all the values."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 100))
    raw, ids = X @ rng.normal(0, 0.05, 100), rng.permutation(len(X)) // BAG_SIZE
    cases = {
        "gaussian": (Ridge(), rng.normal(raw)),
        "poisson": (PoissonRegressor(alpha=1e-6), rng.poisson(np.exp(raw))),
    }
    rows = []
    for family, (baseline, values) in cases.items():
        ours, means = BagLikelihoodRegressor(family=family), np.bincount(ids, values) / BAG_SIZE
        fits = partial(baseline.fit, X, values), partial(ours.fit, X, ids, means)
        with threadpool_limits(1):
            theirs, seconds = median_seconds(*fits, repeats=3, clock=time.process_time)
        rows.append([family, type(baseline).__name__, f"{theirs:.2f}", f"{seconds / theirs:.2f}"])
    print_table(["Family", "Baseline", "Its processor seconds", "Ratio"], rows)


if __name__ == "__main__":
    run_parts(__doc__, tables, spend, speed)
