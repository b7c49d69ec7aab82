"""The losses recorded during training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_llp._nested import step_with
from sklearn_llp.diagnostics._plotting import Display, style
from sklearn_llp.models._base import Fitted

_LABELS = {
    "objective": "training objective",
    "row_loss": "row loss",
    "validation_loss": "held-out loss",
}


@dataclass(eq=False, repr=False)
class TrainingHistoryDisplay(Display):
    """A network's losses by epoch, or boosted trees' by round.

    Build it with :meth:`from_estimator`, or from a stored ``history_``.

    Parameters
    ----------
    history : dict of lists
        An estimator's ``history_``. The "validation_loss" has the right-hand scale, and a point
        at its lowest.
    step : str, default="Epoch"
        What the horizontal axis counts. With "Round", the first entry is that before any round.
    name : str, default=None
        The model's name.

    Attributes
    ----------
    lines_ : dict of matplotlib Artist
        The curves, under the keys of `history`.
    ax_, figure_ : matplotlib Axes and Figure
        Where it is drawn.
    """

    history: Mapping[str, Sequence[float]]
    step: str = "Epoch"
    name: str | None = None

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        self.lines_ = {}
        for key, losses in self.history.items():
            if not np.isfinite(losses).any():
                continue
            label = _LABELS.get(key, key)
            look: dict[str, Any] = {
                "color": f"C{len(_lines(ax))}",
                "label": f"{name}: {label}" if name else label.capitalize(),
            }
            is_held_out = key == "validation_loss"
            if is_held_out or len(losses) == 1:
                look |= {"marker": "o", "markevery": [int(np.nanargmin(losses))]}
            if is_held_out:
                look["linestyle"] = "--"
            side = (_right_side(ax) or _add_right_side(ax)) if is_held_out else ax
            steps = np.arange(len(losses)) + (0 if self.step == "Round" else 1)
            (self.lines_[key],) = side.plot(steps, losses, **style(look, kwargs))
        ax.set(xlabel=self.step, ylabel="Training loss")
        ax.locator_params(axis="x", integer=True)
        if self.lines_:
            ax.legend(handles=_lines(ax), loc="upper center", fontsize="small")

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Plot the history of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            One whose model is a ``Network`` or ``BoostedTrees``, or a pipeline or a search
            around one.
        name, ax, **kwargs
            As in :meth:`plot`.

        Returns
        -------
        TrainingHistoryDisplay
            The display, already drawn.
        """
        estimator = step_with(
            estimator, "history_", "Only model=Network(...) and model=BoostedTrees(...) record one."
        )
        step = getattr(estimator, "_fitted", Fitted).history_step
        return cls(estimator.history_, step, name).plot(ax, **kwargs)


def _right_side(ax: Any) -> Any:
    """Find the axes of the held-out loss, which is on a scale of its own, or give None."""
    siblings = ax.get_shared_x_axes().get_siblings(ax)
    return next((each for each in siblings if each.get_label() == f"right of {id(ax)}"), None)


def _add_right_side(ax: Any) -> Any:
    twin = ax.twinx()
    twin.set(label=f"right of {id(ax)}", ylabel="Held-out loss (dashed)")
    return twin


def _lines(ax: Any) -> list[Any]:
    twin = _right_side(ax)
    return [*ax.lines, *(twin.lines if twin else [])]
