"""Network's test errors on images, and the cost of its epoch against supervised Keras.

The convnet cells take many minutes each. With --record, finished cells are kept in a file and
are not run again.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import Split, parser, print_table, standard_split
from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp.datasets import fetch_cifar10, fetch_mnist, make_bags
from sklearn_llp.models import Network
from sklearn_llp.models._network.runtime import load_tensorflow


class Cell(NamedTuple):
    """An experiment, with test errors in %. `published` is from Li et al. 2024, Tables 1 and 2."""

    data: str
    architecture: str
    bag_size: int
    published: float

    @property
    def name(self) -> str:
        return f"{self.data}-{self.architecture}-{self.bag_size}"


# In the order in which they are run.
CELLS = [
    Cell("mnist", "mlp", 10, 1.56),
    Cell("mnist", "mlp", 100, 3.77),
    Cell("mnist", "mlp", 1000, 20.1),
    Cell("mnist", "small_convnet", 100, 2.08),
    Cell("mnist", "small_convnet", 10, 1.02),
    Cell("cifar10", "small_convnet", 100, 12.9),
    Cell("mnist", "small_convnet", 1000, 14.1),
    Cell("cifar10", "small_convnet", 10, 8.09),
    Cell("cifar10", "small_convnet", 1000, 33.5),
]
# Architecture, rows, bag size, batch size (the default for all of MNIST) and epochs.
TIMINGS = [
    ("mlp", 60_000, 10, 300, 8),
    ("mlp", 60_000, 100, 400, 10),
    ("mlp", 60_000, 1000, 4000, 5),
    ("small_convnet", 2000, 100, 400, 4),
]


def images(folder: Path, name: str) -> Split:
    """Give even against odd digits, or animals against machines, as bytes."""
    if name == "mnist":
        bunch = fetch_mnist(data_home=folder, task="even_odd")
    else:
        bunch = fetch_cifar10(data_home=folder, task="animal_machine")
    return standard_split(bunch.images, bunch.target, bunch.is_train)


def run_cell(folder: Path, cell: Cell, seed: int, verbose: bool) -> dict[str, Any]:
    split, start = images(folder, cell.data), time.process_time()
    classifier = BagLikelihoodClassifier(
        Network(cell.architecture), random_state=seed, verbose=verbose
    )
    classifier.fit(split.X, *make_bags(split.y, cell.bag_size, random_state=seed))
    return {
        "cell": cell.name,
        "seed": seed,
        "error": 100 * (1 - classifier.score(split.X_test, split.y_test)),
        "epochs": classifier.n_iter_,
        "cpu_seconds": round(time.process_time() - start),
    }


def print_errors(folder: Path, only: str, seeds: int, record: Path | None, verbose: bool) -> None:
    lines = record.read_text().splitlines() if record and record.exists() else []
    results, rows = [json.loads(line) for line in lines], []
    for cell in (cell for cell in CELLS if only in cell.name):
        done = {result["seed"] for result in results if result["cell"] == cell.name}
        for seed in sorted(set(range(seeds if cell.architecture == "mlp" else 1)) - done):
            results.append(run_cell(folder, cell, seed, verbose))
            if record:
                with record.open("a") as file:
                    print(json.dumps(results[-1]), file=file)
        errors = [result["error"] for result in results if result["cell"] == cell.name]
        spread = f"{min(errors):.2f} to {max(errors):.2f}" if len(errors) > 1 else "one seed"
        rows.append((*cell[:3], f"{np.mean(errors):.2f}", spread, cell.published))
    header = ("Data", "Network", "k", "Error, %", "Range", "Published")
    print_table(header, sorted(rows))


def epoch_seconds(
    X: Any, y: Any, model: Network, bag_size: int, now: Callable[[], float]
) -> tuple[float, float]:
    """Time epochs on bags and of supervised Keras in turn, so that both meet the same load."""
    load_tensorflow()
    import keras

    twin = (
        BagLikelihoodClassifier(Network(model.architecture, epochs=1)).fit(X[:32], y[:32]).network_
    )
    twin.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    marks = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: marks.append(now()),
        on_epoch_end=lambda *_: marks.append(now()),
    )

    class Alternating(Network):
        def _on_epoch(self, rows: np.ndarray, logits: np.ndarray) -> None:
            marks.append(now())
            twin.fit(X, y, batch_size=self.batch_size, verbose=0, callbacks=[clock])
            marks.append(now())

    classifier = BagLikelihoodClassifier(Alternating(**model.get_params()))
    classifier.fit(X, *make_bags(y, bag_size, random_state=0))
    # The first epoch of each side, which traces and compiles, is left out.
    ours_end, keras_begin, keras_end, ours_begin = np.reshape(marks, (-1, 4)).T
    return np.median(ours_end[1:] - ours_begin[:-1]), np.median((keras_end - keras_begin)[1:])


def print_timing(folder: Path, only: str, now: Callable[[], float]) -> None:
    split, rows = images(folder, "mnist"), []
    for architecture, n_rows, bag_size, batch_size, epochs in TIMINGS:
        if only not in f"mnist-{architecture}-{bag_size}":
            continue
        X, y = split.X[:n_rows], split.y[:n_rows]
        model = Network(architecture, epochs=epochs, batch_size=batch_size, validation_fraction=0)
        ours, theirs = epoch_seconds(X, y, model, bag_size, now)
        seconds = (f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")
        rows.append((architecture, n_rows, bag_size, batch_size, *seconds))
    header = ("Network", "Rows", "k", "Batch", "Epoch, s", "Keras, s", "Ratio")
    print_table(header, rows)


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--part", choices=["errors", "timing"], help="run only this part")
    command.add_argument("--only", default="", help="run the cells whose names hold this, e.g. mlp")
    command.add_argument("--seeds", type=int, default=9, help="for the MLP; a convnet gets one")
    command.add_argument("--record", type=Path, help="a file of finished cells, to resume from")
    command.add_argument("--verbose", action="store_true", help="show progress")
    command.add_argument("--cpu-time", action="store_true", help="for a busy machine, one thread")
    options = command.parse_args()
    if options.part != "errors":
        clock = time.process_time if options.cpu_time else time.perf_counter
        print_timing(options.data, options.only, clock)
    if options.part != "timing":
        print_errors(options.data, options.only, options.seeds, options.record, options.verbose)


if __name__ == "__main__":
    main()
