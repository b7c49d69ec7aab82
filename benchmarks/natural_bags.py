"""Real groups: the likelihood beside all labels, and beside each bag's share as a soft label."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks.common import chem97, print_table, run_parts
from sklearn_llp import BagLikelihoodClassifier, PropMatchClassifier, bag_targets
from sklearn_llp.metrics import bag_log_loss, bag_scorer

DEMOGRAPHICS = ["age", "female", "collegeed", "racef", "famincr", "bornagain"]


def standardised(table: pd.DataFrame) -> np.ndarray:
    """Give numbers standardised, with gaps at the median, and categories as indicators."""
    numbers = table.select_dtypes("number")
    scaled = StandardScaler().fit_transform(numbers.fillna(numbers.median()))
    text = table.drop(columns=numbers.columns)
    return np.column_stack([scaled, pd.get_dummies(text, dtype=float)]) if text.size else scaled


def cces2016(folder: Path, extra: tuple[str, ...] = ()) -> tuple[np.ndarray, ...]:
    table = pd.read_csv(folder / "cces2016.csv.gz")
    table["racef"] = table["racef"].where(table["racef"].isin(["White", "Black", "Hispanic"]), "-")
    X = standardised(table[[*DEMOGRAPHICS, *extra]])
    return X, table["votetrump"].to_numpy(int), table["state"].to_numpy()


def settings(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    X, y, table = chem97(folder)
    school = table["school"].to_numpy()
    yield "chem97 by school", X, y, school
    means = table.groupby("school")[["gcsescore"]].transform("mean")
    yield "with the school's mean", np.column_stack([X, standardised(means)]), y, school
    yield "chem97 by lea", X, y, table["lea"].to_numpy()
    table = pd.read_csv(folder / "hsb82.csv.gz")
    yield (
        "hsb82",
        standardised(table[["minrty", "sx", "ses", "sector"]]),
        table["y"],
        table["school"],
    )
    yield "cces2016, demographics", *cces2016(folder)
    yield "with ideology and party", *cces2016(folder, ("ideo", "pid7na"))


def shares_of(y: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return pd.Series(np.asarray(y)).groupby(np.asarray(ids)).transform("mean").to_numpy()


def measures(y: np.ndarray, proba: np.ndarray) -> str:
    slope = LogisticRegression(C=1e6).fit(logit(proba)[:, None], y).coef_[0, 0]
    return f"{roc_auc_score(y, proba):.3f} / {log_loss(y, proba):.4f} / {slope:.2f}"


def accuracy(folder: Path) -> None:
    rows = []
    for name, X, y, ids in settings(folder):
        shares = shares_of(y, ids)
        targets = bag_targets(ids, shares)
        soft = LogisticRegression(max_iter=1000).fit(
            np.vstack([X, X]), np.repeat([1, 0], len(X)), np.append(shares, 1 - shares)
        )
        ours = BagLikelihoodClassifier().fit(X, targets)
        flat = BagLikelihoodClassifier(bag_effect=0).fit(X, targets)
        fits = [LogisticRegression(max_iter=1000).fit(X, y), soft, ours, flat]
        fits.append(PropMatchClassifier().fit(X, targets))
        cells = [measures(y, each.predict_proba(X)[:, 1]) for each in fits]
        gain = np.subtract(*(bag_log_loss(targets, each.predict_proba(X)) for each in (flat, ours)))
        rows.append([name, *cells, f"{ours.bag_effect_:.2f}", f"{gain:+.3f}"])
    header = ["All labels", "Soft labels", "BagLikelihood", "bag_effect=0", "PropMatch"]
    print_table(["Data", *header, "Effect", "Scorer's gain"], rows)


def scores(folder: Path, n_labels: int = 400, n_draws: int = 5) -> None:
    """Train on every other bag, and estimate the metrics of the rest from their counts alone."""
    rows = []
    for name, X, y, ids in settings(folder):
        y, ids = np.asarray(y), pd.factorize(np.asarray(ids))[0]
        targets, held_out = bag_targets(ids, counts=np.bincount(ids, y)), ids % 2 == 1
        fitted = BagLikelihoodClassifier().fit(X[~held_out], targets[~held_out])
        X, y, ids, targets = X[held_out], y[held_out], ids[held_out], targets[held_out]
        logits, surveyed = fitted.decision_function(X), []
        for seed in range(n_draws):
            labels = np.where(np.random.default_rng(seed).permutation(len(y)) < n_labels, y, np.nan)
            surveyed.append(fitted.score(X, bag_targets(ids, shares_of(y, ids), labels=labels)))
        means = shares_of(logits, ids)
        slopes = LogisticRegression(C=1e6).fit(np.column_stack([logits - means, means]), y).coef_[0]
        values = [
            fitted.score(X, y),
            fitted.score(X, targets),
            np.mean(surveyed),
            bag_scorer("accuracy", assume_random_bags=True)(fitted, X, targets),
            roc_auc_score(y, logits),
            bag_scorer("roc_auc")(fitted, X, targets),
        ]
        rows.append(
            [name, *(f"{value:.3f}" for value in values), "{:.2f} / {:.2f}".format(*slopes)]
        )
    header = ["Accuracy", "score", "With labels", "As if random", "AUC", "Its estimate", "Slopes"]
    print_table(["Data", *header], rows)


def surveys(folder: Path, n_draws: int = 10) -> None:
    X, y, ids = cces2016(folder)
    rows = []
    for n_labels in (200, 1000):
        scores = []
        for seed in range(n_draws):
            asked = np.random.default_rng(seed).permutation(len(y)) < n_labels
            targets = bag_targets(ids, shares_of(y, ids), labels=np.where(asked, y, np.nan))
            fits = [
                BagLikelihoodClassifier().fit(*each)
                for each in [(X[asked], y[asked]), (X, targets)]
            ]
            scores.append([roc_auc_score(y[~asked], f.decision_function(X[~asked])) for f in fits])
        alone, joint = np.mean(scores, axis=0)
        rows.append(
            [n_labels, f"{alone:.3f}", f"{joint - alone:+.4f}", f"{np.diff(scores).min():+.3f}"]
        )
    print_table(["cces2016, labels", "AUC alone", "Gain from totals", "Worst draw"], rows)


def samples(folder: Path, n_draws: int = 20) -> None:
    X, y, table = chem97(folder)
    table = table.assign(share=shares_of(y, table["school"]))
    table["size"] = table.groupby("school")["y"].transform("size")
    table, rows = table[table["size"] >= 20], []
    truth = LogisticRegression().fit(X[table.index], table["y"]).coef_[0, 1]
    for n_pupils in (5, 10):
        slopes = []
        for seed in range(n_draws):
            part = table.groupby("school").sample(n_pupils, random_state=seed)
            ids, shares = part["school"].to_numpy(), part["share"].to_numpy()
            targets = bag_targets(ids, shares, population=part["size"].to_numpy())
            slopes.append(BagLikelihoodClassifier().fit(X[part.index], targets).coef_[0, 1])
        rows.append([n_pupils, f"{truth:.2f}", f"{np.mean(slopes):.2f} ± {np.std(slopes):.2f}"])
    print_table(["chem97, pupils a school", "All labels", "population="], rows)


if __name__ == "__main__":
    run_parts(__doc__, accuracy, scores, surveys, samples)
