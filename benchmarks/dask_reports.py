"""Fit twenty crossed, noisy reports on simulated ad impressions, from Parquet on a local cluster.

The fields are text. The files are simulated in a temporary folder, so the data folder is not read.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score

from benchmarks.common import print_table
from benchmarks.dask_parquet import N_WORKERS, SMALL_WORKERS, bytes_moved, peak_memory
from benchmarks.impressions import KEYS, LEVELS, NOISE_SCALE, impressions
from sklearn_llp import BagLikelihoodClassifier, bag_targets, combine_targets
from sklearn_llp._dask.data import DaskData

both = "{:.0f} s, {:.0f} s of CPU".format


def as_text(codes: pd.DataFrame) -> pd.DataFrame:
    names = {
        field: pd.array([f"{field}{code}" for code in range(LEVELS[field])]) for field in codes
    }
    return pd.DataFrame({field: names[field].take(codes[field].to_numpy()) for field in codes})


def write_files(folder: Path, n_rows: int, in_file: int) -> list[pd.DataFrame]:
    """Write the rows without their labels, and give the reports."""
    shapes = [[LEVELS[field] for field in key] for key in KEYS]
    sizes, counts = ([np.zeros(np.prod(shape)) for shape in shapes] for _ in range(2))
    for number, start in enumerate(range(0, n_rows, in_file)):
        codes, labels = impressions(min(in_file, n_rows - start), seed=number + 2)
        as_text(codes).to_parquet(folder / f"{number:05}.parquet")
        for key, shape, size, count in zip(KEYS, shapes, sizes, counts, strict=True):
            cells = np.ravel_multi_index([codes[field] for field in key], shape)
            size += np.bincount(cells, minlength=len(size))
            count += np.bincount(cells, labels, len(size))
    rng, reports = np.random.default_rng(0), []
    for key, shape, size, count in zip(KEYS, shapes, sizes, counts, strict=True):
        codes = pd.DataFrame(
            dict(zip(key, np.unravel_index(size.nonzero()[0], shape), strict=True))
        )
        noisy = count[size > 0] + rng.laplace(0, NOISE_SCALE, len(codes))
        reports.append(as_text(codes).assign(conversions=noisy))
    return reports


def fit(frame: Any, reports: list[pd.DataFrame]) -> BagLikelihoodClassifier:
    """Make the same calls on a pandas or a Dask frame."""
    targets = (
        bag_targets(frame[key], counts=report, count_noise=NOISE_SCALE * 2**0.5)
        for key, report in zip(KEYS, reports, strict=True)
    )
    return BagLikelihoodClassifier().fit(frame, combine_targets(*targets))


def fit_on_cluster(folder: Path, reports: list[pd.DataFrame], limit: float) -> tuple[Any, dict]:
    with (
        dask.config.set(SMALL_WORKERS),
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            memory_limit=int(limit),
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder / "workers"),
        ) as cluster,
        Client(cluster) as client,
    ):
        pids = [psutil.Process().pid, *client.run(lambda: psutil.Process().pid).values()]
        starts, plain_sum = [], DaskData.sum

        def clocks() -> np.ndarray:
            """Give the time, and the processor time of the client and the workers together."""
            busy = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)
            return np.array([time.perf_counter(), busy])

        def timed_sum(rows: DaskData, *args: Any) -> Any:
            starts.append(clocks())
            return plain_sum(rows, *args)

        with peak_memory(pids) as peaks, mock.patch.object(DaskData, "sum", timed_sum):
            start, fitted = clocks(), fit(dd.read_parquet(folder / "rows"), reports)
            end = clocks()
        moved = {name: f"{value / 1e9:.2f} GB" for name, value in bytes_moved(client).items()}
        return fitted, {
            "Targets, and reading the rows": both(*starts[0] - start),
            f"{len(starts)} passes over the blocks": both(*end - starts[0]),
            "In all": both(*end - start),
            "Peak memory of a worker": f"{peaks[1:].max() / 1e9:.2f} GB",
            "Peak memory of client and scheduler": f"{peaks[0] / 1e9:.2f} GB",
        } | moved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not read")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rows-in-file", type=int, default=500_000)
    parser.add_argument("--worker-gb", type=float, default=3, help="each worker's memory limit")
    parser.add_argument("--in-memory", action="store_true", help="also fit in memory, to compare")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        (rows := Path(name) / "rows").mkdir()
        reports = write_files(rows, args.rows, args.rows_in_file)
        size = sum(path.stat().st_size for path in rows.iterdir())
        fitted, results = fit_on_cluster(Path(name), reports, 1e9 * args.worker_gb)
        if args.in_memory:
            start = time.perf_counter(), time.process_time()
            in_memory = fit(pd.read_parquet(rows), reports)
            seconds = np.subtract((time.perf_counter(), time.process_time()), start)
            results["Reading and fitting in memory"] = both(*seconds)
            gap = np.abs(fitted.coef_ - in_memory.coef_).max()
            results["Largest gap to in-memory coefficients"] = f"{gap:.0e}"

    codes, labels = impressions(400_000, seed=1)
    proba = fitted.predict_proba(as_text(codes))[:, 1]
    results["AUC on new rows"] = f"{roc_auc_score(labels, proba):.4f}"
    print(f"{args.rows:,} rows, {size / 1e9:.2f} GB, {sum(map(len, reports)):,} cells\n")
    print_table(["Measure", "Result"], [list(pair) for pair in results.items()])


if __name__ == "__main__":
    main()
