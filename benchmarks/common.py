"""Data, timing and tables that the benchmarks share."""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_llp.datasets import fetch_adult, fetch_mnist


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def parser(description: str | None) -> argparse.ArgumentParser:
    """Give a command line that takes the data folder."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder that holds the data sets")
    return result


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Run the parts of a benchmark that the command line names, or all."""
    named, command = {part.__name__: part for part in parts}, parser(description)
    command.add_argument("--only", nargs="+", choices=named, default=list(named))
    options = command.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        named[name](options.data)


def standard_split(X: Any, y: Any, is_train: np.ndarray) -> Split:
    y = np.asarray(y)
    return Split(X[is_train], y[is_train], X[~is_train], y[~is_train])


def adult(folder: Path, *, encoded: bool = True) -> Split:
    """Give Adult's standard split: 108 standardised and one-hot columns, or the raw table."""
    bunch = fetch_adult(data_home=folder)
    split = standard_split(bunch.data, bunch.target, bunch.is_train)
    if not encoded:
        return split
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(split.X)
    X, X_test = (np.ascontiguousarray(encoder.transform(rows)) for rows in (split.X, split.X_test))
    return split._replace(X=X, X_test=X_test)


def mnist(folder: Path, task: str = "digits") -> Split:
    """Give MNIST's standard split, as flat float32 rows between 0 and 1."""
    bunch = fetch_mnist(data_home=folder, task=task)
    return standard_split(bunch.data / np.float32(255), bunch.target, bunch.is_train)


def chem97(folder: Path) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Give standardised features, whether the score is 8 or more, and the table with bag ids."""
    table = pd.read_csv(folder / "chem97.csv.gz")
    features = pd.get_dummies(table[["gender", "age", "gcsescore"]], drop_first=True)
    return StandardScaler().fit_transform(features), table["y"].to_numpy(), table


def median_seconds(
    *calls: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Time the calls in turn, several times over, so that they meet the same load."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats):
        for call, record in zip(calls, seconds, strict=True):
            start = clock()
            call()
            record.append(clock() - start)
    return [statistics.median(record) for record in seconds]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a reStructuredText table, ready for the manual."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["=" * width for width in widths]
    for row in (rule, cells[0], rule, *cells[1:], rule):
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
    print()
