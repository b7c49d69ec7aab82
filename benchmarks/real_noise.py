"""People's wrong labels, and simulations of them, beside cleanlab. All settings are defaults."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import Split, standard_split


class Labelled(NamedTuple):
    """Rows with their true labels, and the training rows' labels as they were recorded."""

    data: Split
    recorded: np.ndarray


def songs(folder: Path) -> tuple[Split, pd.DataFrame]:
    """Give the songs, and the answers with a row for each training song."""
    table = pd.read_csv(folder / "music.csv.gz", index_col="id")
    is_train = (table["split"] == "train").to_numpy()
    features, numbers = table.drop(columns=["truth", "split"]), {}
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
