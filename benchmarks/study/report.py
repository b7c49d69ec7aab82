"""Writing the study's tables and plots."""

import contextlib
import csv
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import print_table
from benchmarks.study import plots
from benchmarks.study.grid import DEFAULT, METHODS, Fit, Panel
from benchmarks.study.journal import Results
from benchmarks.study.scores import Scores

#: Appendix A.6's experiment, and the methods whose loss is compared there with the true one.
TRACKED_MODEL, TRACKED_BAG_SIZE = "higgs_dnn", 32
TRACKED_METHODS = ("easyllp", "propmatch", "da", "likelihood")


def write(panels: Sequence[Panel], results: Results, folder: Path) -> None:
    every = [Scores(panel, results) for panel in panels]
    with contextlib.redirect_stdout(io.StringIO()) as tables:
        _print_accuracy(every)
        for scores in every:
            _report_tracking(scores, folder)
    (folder / "tables.rst").write_text(tables.getvalue(), encoding="utf-8")
    print(tables.getvalue(), end="")
    _write_choices(every, folder / "chosen.csv")

    as_in_the_paper = [scores for scores in every if scores.panel.model != DEFAULT]
    if as_in_the_paper:
        plots.plot_all_panels(as_in_the_paper, folder / "study_accuracy.png")
    for scores in every:
        if scores.panel[:2] == ("adult", DEFAULT):
            plots.plot_one_panel(scores, folder / "accuracy_by_bag_size.png")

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


def _report_tracking(scores: Scores, folder: Path) -> None:
    panel, size = scores.panel, TRACKED_BAG_SIZE
    methods = [method for method in TRACKED_METHODS if method in panel.methods]
    if panel.model != TRACKED_MODEL or size not in panel.bag_sizes or not methods:
        return
    rows = []
    for method in methods:
        result = scores.result(method, size)
        ends = (result[name][epoch] for epoch in (0, -1) for name in ("objective", "true_loss"))
        rows.append((METHODS[method], *(f"{value:.3f}" for value in ends)))
    print(f"The loss minimised and the true log loss ({panel.title}, bags of {size}):\n")
    print_table(("Method", "First epoch: own", "true", "Last epoch: own", "true"), rows)
    plots.plot_tracking(scores, methods, size, folder / "study_loss_tracking.png")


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
