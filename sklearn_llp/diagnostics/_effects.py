"""What each column adds to the logits of a smooth model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import is_regressor

from sklearn_llp._arrays import Array
from sklearn_llp._nested import step_with
from sklearn_llp._parameters import check_number
from sklearn_llp._validation.columns import show, show_some
from sklearn_llp.diagnostics._plotting import Display, class_column, style
from sklearn_llp.metrics._positive_class import stated_order
from sklearn_llp.models._smooth.effects import ColumnEffect

_PANELS_ACROSS, _DEFAULT_COLUMNS = 3, 8


@dataclass(eq=False, repr=False)
class EffectsDisplay(Display):
    """The curves of a :class:`~sklearn_llp.models.Smooth` fit, and the shares of its families.

    Build it with :meth:`from_estimator`. A panel shows what one column adds to the logit, beyond
    its average. The bands are pointwise, and take the penalties as known. Only a likelihood has
    them. What the graph terms explain belongs to no column.

    Parameters
    ----------
    effects : dict
        Entries of an estimator's ``effects_``, one for each panel.
    shares : dict
        Its ``term_shares_``.
    output : int, default=0
        The logit to show.
    confidence : float, default=0.95
        The level of the bands.
    name : str, default=None
        The title.
    scale : str, default="logit"
        What the effects add to. For a regressor it is the outcome, or the log rate.

    Attributes
    ----------
    axes_ : list of matplotlib Axes
        The panel of the shares, and then those of the columns.
    ax_, figure_ : matplotlib Axes and Figure
        The place that the panels fill, and its figure.
    """

    effects: Mapping[str | int, ColumnEffect]
    shares: Mapping[str, float]
    output: int = 0
    confidence: float = 0.95
    name: str | None = None
    scale: str = "logit"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        columns: Sequence[str | int] | None = None,
        *,
        pos_label: Any = None,
        confidence: float = 0.95,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted estimator's curves.

        Parameters
        ----------
        estimator : estimator
            One whose model is ``Smooth``, or a pipeline or a search around one.
        columns : list of str or int, default=None
            The columns to show, by name if they had names. By default, the eight that matter most.
        pos_label : class, default=None
            The class whose logit to show. Of two it is by default the positive one.
        confidence : float, default=0.95
            The level of the bands.
        name, ax, **kwargs
            As in :meth:`plot`. The panels take the place of `ax`.

        Returns
        -------
        EffectsDisplay
            The display, already drawn.
        """
        check_number("confidence", confidence, above=0, below=1)
        estimator = step_with(estimator, "effects_", "Fit it with model=Smooth().")
        effects = estimator.effects_
        if columns is None:
            columns = sorted(effects, key=lambda each: -effects[each].spread)[:_DEFAULT_COLUMNS]
        columns = [columns] if isinstance(columns, str | int) else columns
        if unknown := [each for each in columns if each not in effects]:
            known = show_some(np.array(list(effects), object), limit=20) if effects else "none"
            raise ValueError(f"Column {show(unknown[0])} has no curve. Those that do: {known}.")
        shown = {each: effects[each] for each in columns}
        if is_regressor(estimator):
            if pos_label is not None:
                raise ValueError("pos_label names a class, and a regressor has none. Leave it out.")
            scale = "log rate" if estimator._scale.has_log_link else "outcome"
            return cls(shown, estimator.term_shares_, 0, confidence, name, scale).plot(ax, **kwargs)
        classes = estimator.classes_
        if pos_label is None and len(classes) == 2:
            pos_label = classes[stated_order(estimator, None)[1]]
        # Wide rows have no curves, and so no class to choose.
        output = class_column(classes, pos_label) if columns or pos_label is not None else 0
        if len(classes) == 2:
            shown = shown if output else {key: each.negated() for key, each in shown.items()}
            output = 0
        return cls(shown, estimator.term_shares_, output, confidence, name).plot(ax, **kwargs)

    @property
    def _shape(self) -> tuple[int, int]:
        n_panels = len(self.effects) + 1
        return -(-n_panels // _PANELS_ACROSS), min(n_panels, _PANELS_ACROSS)

    def _figure_options(self) -> dict[str, Any]:
        return {"figsize": (3.4 * self._shape[1], 2.6 * self._shape[0]), "layout": "constrained"}

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        ax.set_axis_off()
        ax.set_title(name)
        cells = ax.get_subplotspec().subgridspec(*self._shape)
        self.axes_ = [ax.figure.add_subplot(cells[each]) for each in range(len(self.effects) + 1)]
        first, *panels = self.axes_
        look = style({"color": "C0"}, kwargs)
        first.bar(list(self.shares), list(self.shares.values()), color=look["color"])
        first.set(xlabel="Family of terms", ylabel="Share of the variance", ylim=(0, 1))
        for number, (column, each) in enumerate(self.effects.items()):
            panel = panels[number]
            margin = ndtri((1 + self.confidence) / 2) * each.standard_error[:, self.output]
            _draw_column(panel, each, each.effect[:, self.output], margin, look)
            panel.set_xlabel(column if isinstance(column, str) else f"Column {column}")
            if number == 0 or (number + 1) % _PANELS_ACROSS == 0:
                panel.set_ylabel(f"Effect on the {self.scale}")
            if number:
                panel.sharey(panels[0])
        for panel in panels:
            panel.autoscale(axis="y")


def _draw_column(
    ax: Any, column: ColumnEffect, effect: Array, margin: Array, look: dict[str, Any]
) -> None:
    ax.axhline(0, color="0.3", linestyle=":", linewidth=1)
    values = column.values
    is_number = np.isfinite(values) if values.dtype.kind == "f" else np.zeros(len(values), bool)
    if column.are_dates:
        values = (1000 * values).astype("datetime64[ms]")
    if is_number.sum() > 2:
        low, high = (effect - margin)[is_number], (effect + margin)[is_number]
        ax.plot(values[is_number], effect[is_number], **look)
        ax.fill_between(values[is_number], low, high, color=look["color"], alpha=0.2, linewidth=0)
        if column.are_dates:
            _use_date_axis(ax)
        if not is_number.all():
            ax.axhline(effect[-1], color=look["color"], linestyle="--", label="missing")
            ax.legend(fontsize="small")
        return
    if column.values.dtype.kind == "f":
        dated = column.are_dates
        texts = np.datetime_as_string(values, "auto") if dated else np.char.mod("%g", values)
        values = np.where(is_number, texts, "missing")
    places = np.arange(len(values))
    ax.errorbar(places, effect, margin, **{"marker": "o", "linestyle": ""} | look)
    slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if len(values) > 3 else {}
    ax.set_xticks(places, [each[:16] for each in values], fontsize="x-small", **slant)
    ax.set_xlim(-0.5, len(values) - 0.5)


def _use_date_axis(ax: Any) -> None:
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=2, maxticks=6)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
