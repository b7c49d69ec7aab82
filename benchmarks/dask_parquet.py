"""Fit from Parquet files that are larger than the memory of a local Dask cluster.

The files are simulated in a temporary folder, so the data folder is not read. It needs about three
times their size on disk. The in-memory fit that it is compared with needs their size in memory.
"""

import argparse
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from scipy.special import expit

from benchmarks.common import print_table
from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp._dask.data import DaskData

N_WORKERS, BAG_SIZE, ROWS_IN_FILE = 2, 32, 32_000
FEATURES = [f"x{column}" for column in range(100)]
COEF = 2 * np.random.default_rng(0).normal(size=len(FEATURES)) / np.sqrt(len(FEATURES))
#: Dask's shuffle buffers are not sized by a worker's limit, and by default exceed a small one.
#: Arrow's own allocator holds on to freed memory, which a worker cannot spill.
SMALL_WORKERS = {
    "distributed.p2p.comm.buffer": "32MB",
    "distributed.p2p.storage.buffer": "32MB",
    "distributed.nanny.pre-spawn-environ.ARROW_DEFAULT_MEMORY_POOL": "system",
}

COUNTERS = {
    ("p2p-shards", "bytes"): "Shuffled",
    ("disk-write", "bytes"): "Spilled to disk",
    ("disk-read", "bytes"): "Read back from disk",
}


def simulate(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    X = rng.standard_normal((ROWS_IN_FILE, len(FEATURES)), dtype=np.float32)
    return X, rng.random(ROWS_IN_FILE) < expit(X @ COEF)


def write_files(folder: Path, n_files: int) -> np.ndarray:
    """Write rows whose bags are scattered over all the files, and give the proportions."""
    rng = np.random.default_rng(1)
    ids = rng.permutation(n_files * ROWS_IN_FILE).reshape(n_files, -1) // BAG_SIZE
    counts = np.zeros(ids.size // BAG_SIZE)
    for number, bags in enumerate(ids):
        X, labels = simulate(rng)
        np.add.at(counts, bags, labels)
        frame = pd.DataFrame(X, columns=FEATURES).assign(bag=bags)
        frame.to_parquet(folder / f"{number:05}.parquet", compression=None, use_dictionary=False)
    return counts / BAG_SIZE


@contextmanager
def peak_memory(pids: list[int]) -> Iterator[np.ndarray]:
    """Sample the processes' resident memory."""
    processes, peaks, done = list(map(psutil.Process, pids)), np.zeros(len(pids)), threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            np.maximum(peaks, [each.memory_info().rss for each in processes], out=peaks)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def bytes_moved(client: Client) -> Counter[str]:
    """Add up the workers' own counters."""

    def of_worker(dask_worker: Any) -> Counter[str]:
        totals = Counter(
            {"Fetched from the other worker": dask_worker.transfer_outgoing_bytes_total}
        )
        for key, value in dask_worker.digests_total.items():
            if key[-2:] in COUNTERS and key[0] != "p2p":
                totals[COUNTERS[key[-2:]]] += value
        return totals

    return sum(client.run(of_worker).values(), Counter())


def fit_on_cluster(folder: Path, proportions: np.ndarray, limit: int) -> tuple[Any, dict[str, Any]]:
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(SMALL_WORKERS),
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            scheduler_kwargs=options,
            local_directory=str(folder / "workers"),
        ) as cluster,
        Client(cluster) as client,
    ):
        df = dd.read_parquet(folder / "rows")
        pids = [psutil.Process().pid, *client.run(lambda: psutil.Process().pid).values()]
        starts, sizes, plain_sum = [], [], DaskData.sum

        def clocks() -> np.ndarray:
            """Give the time, and the processor time of the client and the workers together."""
            busy = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)
            return np.array([time.perf_counter(), busy])

        def timed_sum(rows: DaskData, *args: Any) -> Any:
            starts.append(clocks())
            sizes.append(rows.bags.total_size)
            return plain_sum(rows, *args)

        before = psutil.Process().memory_info().rss
        with peak_memory(pids) as peaks, mock.patch.object(DaskData, "sum", timed_sum):
            start = clocks()
            fitted = BagLikelihoodClassifier().fit(df[FEATURES], df["bag"], proportions)
            end = clocks()
        n_full = sizes.count(max(sizes))
        return fitted, {
            "shuffle": starts[0] - start,
            "descent": end - starts[0],
            "passes": f"{n_full} full and {len(sizes) - n_full} small",
            "client": peaks[0] - before,
            "worker": peaks[1:].max(),
            "bytes": bytes_moved(client),
        }


def fit_in_memory(folder: Path, proportions: np.ndarray) -> tuple[Any, float]:
    start, files = time.process_time(), sorted((folder / "rows").iterdir())
    X = np.empty((len(files), ROWS_IN_FILE, len(FEATURES)), np.float32)
    ids = np.empty(X.shape[:2], np.int64)
    for number, frame in enumerate(map(pd.read_parquet, files)):
        X[number], ids[number] = frame[FEATURES], frame["bag"]
    fitted = BagLikelihoodClassifier().fit(X.reshape(ids.size, -1), ids.ravel(), proportions)
    return fitted, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not read")
    parser.add_argument("--worker-mb", type=int, default=600, help="each worker's memory limit")
    parser.add_argument("--ratio", type=float, default=1.1, help="of the files to all the memory")
    args = parser.parse_args()
    limit = args.worker_mb * 10**6
    n_files = int(np.ceil(args.ratio * N_WORKERS * limit / (4 * ROWS_IN_FILE * len(FEATURES))))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rows").mkdir()
        proportions = write_files(folder / "rows", n_files)
        size = sum(path.stat().st_size for path in (folder / "rows").iterdir())
        fitted, run = fit_on_cluster(folder, proportions, limit)
        in_memory, seconds = fit_in_memory(folder, proportions)

    X, labels = simulate(np.random.default_rng(2))
    accuracy = fitted.score(pd.DataFrame(X, columns=FEATURES), labels)
    total, both = run["shuffle"] + run["descent"], "{:.0f} s, {:.0f} s of CPU"
    print(f"{n_files * ROWS_IN_FILE:,} rows in {n_files} files, {size / 1e9:.2f} GB\n")
    print_table(
        ["Measure", "Result"],
        [
            ["Files over the workers' memory", f"{size / N_WORKERS / limit:.2f}"],
            [
                "Largest gap to in-memory coefficients",
                f"{np.abs(fitted.coef_ - in_memory.coef_).max():.0e}",
            ],
            ["Accuracy on new rows", f"{accuracy:.4f}"],
            ["The same, fitted in memory", f"{in_memory.score(X, labels):.4f}"],
            ["Peak memory of a worker", f"{run['worker'] / 1e6:.0f} MB"],
            ["Growth of client and scheduler", f"{run['client'] / 1e6:.0f} MB"],
            ["Reading and shuffling", both.format(*run["shuffle"])],
            [f"{run['passes']} passes over the blocks", both.format(*run["descent"])],
            ["CPU over reading and fitting in memory", f"{total[1] / seconds:.1f}"],
        ],
    )
    moved = run["bytes"].items()
    print_table(
        ["Bytes", "GB", "Over the files"],
        [[name, f"{value / 1e9:.3f}", f"{value / size:.3f}"] for name, value in moved],
    )


if __name__ == "__main__":
    main()
