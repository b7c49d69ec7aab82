"""The study's plots."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from benchmarks.study.grid import METHODS
from benchmarks.study.scores import Scores

# Okabe and Ito's colours, with markers for print.
_STYLES = {
    "easyllp": {"color": "#E69F00", "marker": "s"},
    "easyllp_squared": {"color": "#CC79A7", "marker": "D"},
    "easyllp_double_hinge": {"color": "#D55E00", "marker": "v"},
    "propmatch": {"color": "#56B4E9", "marker": "^"},
    "da": {"color": "#009E73", "marker": "x"},
    "likelihood": {"color": "#0072B2", "marker": "o"},
}


def plot_all_panels(panels: Sequence[Scores], path: Path) -> None:
    n_columns = min(len(panels), 3)
    n_rows = math.ceil(len(panels) / n_columns)
    figure = Figure((max(3.3 * n_columns, 6.6), 2.9 * n_rows + 0.6), layout="constrained")
    for place, scores in enumerate(panels, 1):
        _draw_accuracy(figure.add_subplot(n_rows, n_columns, place), scores)
    handles = figure.axes[0].get_lines()
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    _save(figure, path)


def plot_tracking(experiments: dict[str, dict[str, Any]], path: Path) -> None:
    """Draw a row for each experiment, and in it a plot for each method's result."""
    figure = Figure((9, 2.7 * len(experiments) + 0.4), layout="constrained")
    parts = figure.subfigures(len(experiments), squeeze=False)[:, 0]
    for part, (title, runs) in zip(parts, experiments.items(), strict=True):
        part.suptitle(title, fontsize=11)
        axes = part.subplots(1, len(runs), squeeze=False)[0]
        for ax, (method, run) in zip(axes, runs.items(), strict=True):
            epochs = range(1, len(run["objective"]) + 1)
            ax.plot(epochs, run["objective"], "o-", ms=4, color="#D55E00", label="Loss minimised")
            ax.plot(epochs, run["true_loss"], "--", color="0.2", label="True log loss")
            ax.set_ylim(bottom=min(ax.get_ylim()[0], 0), top=1.05 * ax.get_ylim()[1])
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            _decorate(ax, method, "Epoch")
        axes[0].set_ylabel("Loss for each row")
        axes[0].legend(frameon=False, fontsize=9)
    _save(figure, path)


def _draw_accuracy(ax: Any, scores: Scores) -> None:
    sizes = sorted(scores.panel.bag_sizes)
    ax.axhline(scores.supervised, color="0.2", linestyle="--", linewidth=1, label="All labels")
    for method in scores.panel.methods:
        accuracies = [scores.accuracy(method, size) for size in sizes]
        ax.plot(sizes, accuracies, label=METHODS[method], markersize=5, **_STYLES[method])
    ax.set_xscale("log", base=2)
    ticks = sizes[:: math.ceil(len(sizes) / 6)]
    ax.set_xticks(ticks, map(str, ticks))
    ax.minorticks_off()
    ax.set_ylabel("Test accuracy, %")
    _decorate(ax, scores.panel.title, "Rows in a bag")


def _decorate(ax: Any, title: str, label: str) -> None:
    ax.set_title(title, fontsize=10)
    ax.set_xlabel(label)
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=100)
    with Image.open(path) as image:  # a palette makes the file a third of the size
        small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(path, optimize=True)
