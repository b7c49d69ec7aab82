"""Network's test errors on images.

The convnet cells take many minutes each. With --record, finished cells are kept in a file and
are not run again.
"""

import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import Split, parser, print_table, standard_split
from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp.datasets import fetch_cifar10, fetch_mnist, make_bags
from sklearn_llp.models import Network


class Cell(NamedTuple):
    """An experiment, with test errors in %. `published` is from Li et al. 2024, Tables 1 and 2."""

    data: str
    architecture: str
    bag_size: int
    published: float

    @property
    def name(self) -> str:
        return f"{self.data}-{self.architecture}-{self.bag_size}"


CELLS = [
    Cell("mnist", "mlp", 100, 3.77),
    Cell("mnist", "mlp", 1000, 20.1),
    Cell("cifar10", "small_convnet", 100, 12.9),
    Cell("cifar10", "small_convnet", 1000, 33.5),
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
        Network(cell.architecture, augment="images"), random_state=seed, verbose=verbose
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
    print_table(header, rows)


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--only", default="", help="run the cells whose names hold this, e.g. mlp")
    command.add_argument("--seeds", type=int, default=5, help="for the MLP; a convnet gets one")
    command.add_argument("--record", type=Path, help="a file of finished cells, to resume from")
    command.add_argument("--verbose", action="store_true", help="show progress")
    options = command.parse_args()
    print_errors(options.data, options.only, options.seeds, options.record, options.verbose)


if __name__ == "__main__":
    main()
