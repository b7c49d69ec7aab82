"""People's wrong labels, and simulations of them, beside cleanlab. All settings are defaults."""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from benchmarks.common import Split, print_table, run_parts, standard_split
from sklearn_llp import NoisyLabelClassifier, annotation_targets, infer_labels
from sklearn_llp.diagnostics import find_label_issues


class Labelled(NamedTuple):
    """Rows with their true labels, and the training rows' labels as they were recorded."""

    data: Split
    recorded: np.ndarray


def songs(folder: Path) -> tuple[Split, pd.DataFrame]:
    """Give the songs, and the answers with a row for each training song."""
    table = pd.read_csv(folder / "music.csv.gz", index_col="id")
    is_train = (table["split"] == "train").to_numpy()
    features = table.drop(columns=["truth", "split"])
    X = StandardScaler().fit(features[is_train]).transform(features)
    numbers = {name: number for number, name in enumerate(sorted(set(table["truth"])))}
    answers = pd.read_csv(folder / "music_answers.csv.gz")
    answers["label"] = answers["label"].map(numbers)
    wide = answers.pivot_table("label", "id", "worker", "first").reindex(table.index[is_train])
    return standard_split(X, table["truth"].map(numbers), is_train), wide


def music(folder: Path) -> Iterator[Labelled]:
    data, wide = songs(folder)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        yield Labelled(data, np.array([rng.choice(row[row >= 0]) for row in wide.to_numpy()], int))


def news(folder: Path) -> Iterator[Labelled]:
    table = pd.read_csv(folder / "noisy_agnews.csv.gz")
    is_train = (table["split"] == "train").to_numpy()
    words = TfidfVectorizer(min_df=3, sublinear_tf=True, stop_words="english")
    X = words.fit(table["text"][is_train]).transform(table["text"])
    classes, truth = np.unique(table["truth"], return_inverse=True)
    recorded = np.searchsorted(classes, table["label"][is_train])
    yield Labelled(standard_split(X, truth, is_train), recorded)


def misread(X: np.ndarray, y: np.ndarray, blur: float, seed: int) -> Labelled:
    """Simulate a labeller who sees each row through noise, and so errs most on hard rows."""
    rng = np.random.default_rng(seed)
    data = standard_split(StandardScaler().fit_transform(X), y, rng.random(len(y)) < 0.6)
    reader = LogisticRegression(max_iter=1000).fit(data.X, data.y)
    spread = blur * np.exp(0.7 * rng.normal(size=(len(data.y), 1)))
    return Labelled(data, reader.predict(data.X + spread * rng.normal(size=data.X.shape)))


def misread_digits(_: Path) -> Iterator[Labelled]:
    for seed in range(3):
        yield misread(*load_digits(return_X_y=True), 1.2, seed)


def misread_clusters(_: Path) -> Iterator[Labelled]:
    for seed, n_classes in enumerate((2, 3, 5)):
        options = {"n_classes": n_classes, "n_clusters_per_class": 1, "flip_y": 0, "class_sep": 2}
        yield misread(
            *make_classification(4000, 30, n_informative=10, random_state=seed, **options),
            1.0,
            seed,
        )


def by_us(data: Split, labels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, float]:
    """Give the test accuracy, each label's suspicion and flag, and the seconds that those took."""
    accuracy = NoisyLabelClassifier().fit(data.X, labels).score(data.X_test, data.y_test)
    start = time.perf_counter()
    issues = find_label_issues(NoisyLabelClassifier(), data.X, labels)
    return accuracy, issues.error_proba, issues.is_issue, time.perf_counter() - start


def by_cleanlab(data: Split, labels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, float]:
    from cleanlab import classification, filter, rank

    model, start = LogisticRegression(max_iter=1000), time.perf_counter()
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    proba = cross_val_predict(model, data.X, labels, cv=folds, method="predict_proba")
    flags = filter.find_label_issues(labels, proba)
    suspicion = -rank.get_label_quality_scores(labels, proba)
    seconds = time.perf_counter() - start
    fitted = classification.CleanLearning(model, seed=0).fit(data.X, labels)
    return fitted.score(data.X_test, data.y_test), suspicion, flags, seconds


def one_label(folder: Path) -> None:
    rows = []
    for draws in music, news, misread_digits, misread_clusters:
        for name, method in ("ours", by_us), ("cleanlab", by_cleanlab):
            found, cases = [], list(draws(folder))
            for data, labels in cases:
                (accuracy, suspicion, flags, seconds), is_wrong = (
                    method(data, labels),
                    labels != data.y,
                )
                ranking = average_precision_score(is_wrong, suspicion)
                found.append(
                    [is_wrong.mean(), accuracy, ranking, f1_score(is_wrong, flags), seconds]
                )
            on_clean = method(data, data.y)[2].mean()
            rows.append(
                [draws.__name__, name, *(f"{x:.3f}" for x in (*np.mean(found, 0), on_clean))]
            )
    header = ["Data", "Method", "Wrong", "Accuracy", "Ranking", "F1", "Seconds", "Flagged if clean"]
    print_table(header, rows)


def all_answers(folder: Path) -> None:
    data, wide = songs(folder)
    y, majority = annotation_targets(wide), wide.mode(axis=1)[0].to_numpy(int)
    together = NoisyLabelClassifier().fit(data.X, y)
    consensus = together.posterior_proba(data.X, y).argmax(axis=1)
    rows = [
        [name, f"{fitted.score(data.X_test, data.y_test):.3f}", f"{np.mean(labels == data.y):.3f}"]
        for name, fitted, labels in (
            ("annotation_targets", together, consensus),
            ("Majority vote", NoisyLabelClassifier(noise_rates=0).fit(data.X, majority), majority),
        )
    ]
    print_table(["Music, all answers", "Test accuracy", "Right consensus"], rows)


def crowds(folder: Path) -> None:
    rows = []
    for name, lines in pd.read_csv(folder / "crowd_answers.csv.gz").groupby("set"):
        truth = lines.groupby("question")["truth"].first()
        y = annotation_targets(
            lines["answer"], rows=lines["question"], annotators=lines["worker"], index=truth.index
        )
        votes = pd.crosstab(lines["question"], lines["answer"]).idxmax(axis=1)
        rows.append(
            [name, *(f"{np.mean(x == truth):.3f}" for x in (infer_labels(y).labels, votes))]
        )
    print_table(["Crowd", "infer_labels", "Majority vote"], rows)


def rules_and_models(folder: Path) -> None:
    rows = []
    for path, n_trusted in product(sorted(folder.glob("answers/*.csv.gz")), (0, 100)):
        table = pd.read_csv(path)
        train, test = (table[table["split"] == each] for each in ("train", "test"))
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(train["text"])
        X, X_test = (words.transform(each["text"]) for each in (train, test))
        answers, truth = train.filter(like="by_"), train["truth"].to_numpy()
        is_trusted = np.random.default_rng(0).permutation(len(truth)) < n_trusted
        y = annotation_targets(answers, trusted=np.where(is_trusted, truth, np.nan))
        fitted = NoisyLabelClassifier().fit(X, y)
        is_judged = answers.notna().any(axis=1).to_numpy() & ~is_trusted
        proba = fitted.posterior_proba(X, y)[is_judged]
        is_right = fitted.classes_[proba.argmax(axis=1)] == truth[is_judged]
        figures = fitted.score(X_test, test["truth"]), is_right.mean(), proba.max(axis=1).mean()
        rows.append([path.name.split(".")[0], n_trusted, *(f"{x:.3f}" for x in figures)])
    print_table(["Data", "Trusted", "Test accuracy", "Right consensus", "Confidence"], rows)


if __name__ == "__main__":
    run_parts(__doc__, one_label, all_answers, crowds, rules_and_models)
