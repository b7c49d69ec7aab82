"""The EasyLLP study: data sets x models x methods x bag sizes.

Each finished fit is written to fits.jsonl in the output folder, and is never run again. So the
same command resumes an interrupted study, and a wider grid runs only what is new. After a change
to the package or the data, use a new folder. The full grid is meant for a GPU.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import parser
from benchmarks.study import journal, report
from benchmarks.study.grid import DATA, METHODS, MODELS, PRESETS, Panel


def _command() -> argparse.ArgumentParser:
    command = parser(__doc__)
    add = command.add_argument
    add("--output", type=Path, default=Path(__file__).parents[1] / "results", help="a folder")
    add("--jobs", type=int, default=-1, help="fits at a time; by default one for each core")
    add("--preset", choices=PRESETS, default="full", help="the grid that other options change")
    add("--datasets", nargs="+", choices=DATA)
    add("--models", nargs="+", choices=sorted(set().union(*MODELS.values())))
    add("--methods", nargs="+", choices=METHODS)
    add("--bag-sizes", nargs="+", type=int)
    add("--learning-rates", nargs="+", type=float)
    add("--alphas", nargs="+", type=float, help="DA's")
    add("--epochs", type=int)
    add("--batch-size", type=int, help="in rows")
    add("--rows", type=int, help="train on a random sample of at most this many rows")
    add("--seeds", type=int, help="the number of repeats, each with other bags")
    return command


def _panels(options: argparse.Namespace) -> list[Panel]:
    changes = {
        name: tuple(value) if isinstance(value, list) else value
        for name in Panel._field_defaults
        if (value := getattr(options, name)) is not None
    }
    return [
        panel._replace(**changes)
        for panel in PRESETS[options.preset]
        if panel.data in (options.datasets or DATA)
        and (options.models is None or panel.model in options.models)
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    command = _command()
    options = command.parse_args(arguments)
    panels = _panels(options)
    if not panels:
        command.error(f"the {options.preset} preset pairs none of these data sets and models")
    options.output.mkdir(parents=True, exist_ok=True)
    fits = [fit for panel in panels for fit in panel.fits()]
    results = journal.complete(options.output / "fits.jsonl", fits, options.data, options.jobs)
    report.write(panels, results, options.output)


if __name__ == "__main__":
    main()
