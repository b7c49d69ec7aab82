"""The forest plot: a line for each name, with its estimate and interval."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._figures import axes_or_new, plain_text

#: On a logarithmic axis, intervals are cut off at a ratio of a million.
_LARGEST_LOG = np.log(1e6)


def draw_forest(
    ax: Any,
    names: Sequence[Any],
    fields: Array,
    classes: Sequence[Any] | None,
    what: str,
    confidence: float,
    *,
    null: float | None = None,
    ratios: bool = False,
) -> Any:
    """Draw the values, lows and highs in `fields`, (3, names, classes), or their exponentials."""
    n_names, n_classes = fields.shape[1:]
    ax = axes_or_new(ax, (6.4, min(1.3 + (0.15 + 0.15 * n_classes) * n_names, 40)))
    if ratios:
        fields = np.exp(fields.clip(-_LARGEST_LOG, _LARGEST_LOG))
        _use_log_axis(ax, np.log10(fields.max(initial=1) / fields.min(initial=1)))
    if null is not None:
        ax.axvline(np.exp(null) if ratios else null, color="0.3", linestyle=":", linewidth=1)
    offsets = 0.6 * (np.arange(n_classes) - (n_classes - 1) / 2) / n_classes
    with plain_text(ax):
        for column, (value, low, high) in enumerate(fields.transpose(2, 0, 1)):
            places, label = np.arange(n_names) + offsets[column], classes and classes[column]
            (points,) = ax.plot(value, places, "o", markersize=5, label=f"class {label}")
            ax.hlines(places, low, high, color=points.get_color())
        ax.set_yticks(range(n_names), map(str, names))
        ax.set(
            ylim=(n_names - 0.5, -0.5), xlabel=f"{what}, with its {100 * confidence:g}% interval"
        )
        if n_classes > 1:
            ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _use_log_axis(ax: Any, n_decades: float) -> None:
    """Label it with plain numbers, as many as its length has room for."""
    from matplotlib import ticker

    ax.set_xscale("log")
    steps = (1, 2, 5) if n_decades < 3 else (1,)
    locator = (
        ticker.MaxNLocator(6, steps=[1, 2, 5]) if n_decades < 0.8 else ticker.LogLocator(subs=steps)
    )
    ax.xaxis.set(major_locator=locator, minor_locator=ticker.NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
