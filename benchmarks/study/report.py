"""Writing the study's tables and plots."""

import contextlib
import csv
import io
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.study import plots
from benchmarks.study.grid import DEFAULT, METHODS, Fit, Panel
from benchmarks.study.journal import Results
from benchmarks.study.scores import Scores

#: Appendix A.6's experiment, a model too small to learn counts by heart, and one that can.
TRACKED_PANELS = (("higgs", "higgs_dnn"), ("adult", "linear"), ("mnist", "mlp"))
TRACKED_METHODS, TRACKED_BAG_SIZE = ("easyllp", "propmatch", "da"), 32


def write(panels: Sequence[Panel], results: Results, folder: Path) -> None:
    every = [Scores(panel, results) for panel in panels]
    with contextlib.redirect_stdout(io.StringIO()) as tables:
        _print_accuracy(every)
        _report_tracking(every, folder)
    (folder / "tables.rst").write_text(tables.getvalue(), encoding="utf-8")
    print(tables.getvalue(), end="")
    _write_choices(every, folder / "chosen.csv")

    as_in_the_paper = [scores for scores in every if scores.panel.model != DEFAULT]
    if as_in_the_paper:
        plots.plot_all_panels(as_in_the_paper, folder / "study_accuracy.png")

    fits = [fit for panel in panels for fit in panel.fits()]
    warned = Counter(message for fit in fits for message in results[fit]["warnings"])
    for message, count in warned.most_common():
        print(f"{count} of the fits warned: {message}")
    minutes = sum(results[fit]["cpu_seconds"] for fit in fits) / 60
    print(f"{len(fits)} fits took {minutes:.1f} minutes of CPU time. The results are in {folder}.")


def _print_accuracy(every: Sequence[Scores]) -> None:
    methods, rows = every[0].panel.methods, []
    for scores in every:
        lead = (scores.panel.title, f"{scores.supervised:.1f}")
        for size in scores.panel.bag_sizes:
            rows.append((*lead, size, *(f"{scores.accuracy(each, size):.1f}" for each in methods)))
            lead = ("\\", "")  # in reStructuredText, an empty first cell would continue the row
    print("Test accuracy, %:\n")
    print_table(("Data and model", "All labels", "k", *map(METHODS.get, methods)), rows)


def _report_tracking(every: Sequence[Scores], folder: Path) -> None:
    methods = [method for method in TRACKED_METHODS if method in every[0].panel.methods]
    experiments, rows = {}, []
    for scores in every:
        if scores.panel[:2] in TRACKED_PANELS and methods:
            size = min(scores.panel.bag_sizes, key=lambda k: abs(math.log(k / TRACKED_BAG_SIZE)))
            runs = {METHODS[method]: scores.result(method, size) for method in methods}
            experiments[f"{scores.panel.title}, k={size}"] = runs
    for title, runs in experiments.items():
        for method, run in runs.items():
            own, true = np.array(run["objective"]), np.array(run["true_loss"])
            figures = (np.median(np.abs(own - true)), own[-1], true[-1])
            rows.append((title, method, *(f"{figure:.3f}" for figure in figures)))
    if rows:
        print("The loss minimised, against the true log loss of the same training rows:\n")
        print_table(("Experiment", "Method", "Median gap", "Last epoch: own", "true"), rows)
        plots.plot_tracking(experiments, folder / "study_loss_tracking.png")


def _write_choices(every: Sequence[Scores], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*Fit._fields, "accuracy", "auc"])
        for scores in every:
            for fit in scores.panel.fits():
                cell = fit.method, fit.bag_size, fit.seed
                if fit == scores.chosen(*cell):
                    result = scores.result(*cell)
                    writer.writerow([*fit, result["accuracy"], result["auc"]])
