"""The losses recorded during training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_llp.diagnostics._plotting import axes, style

_LABELS = {
    "objective": "training objective",
    "row_loss": "row loss",
    "validation_loss": "held-out loss",
}


@dataclass(eq=False, repr=False)
class TrainingHistoryDisplay:
    """A network's losses by epoch, or boosted trees' by round.

    Build it with :meth:`from_estimator`, or from a stored ``history_``.

    Parameters
    ----------
    history : dict of lists
        An estimator's ``history_``. A point marks the lowest "validation_loss".
    step : str, default="Epoch"
        What the horizontal axis counts.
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

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.
        name : str, default=None
            The name in the legend, in place of the display's own.
        **kwargs : dict
            Passed to Matplotlib's ``plot``.

        Returns
        -------
        TrainingHistoryDisplay
            The display.
        """
        ax = axes(ax)
        self.ax_, self.figure_ = ax, ax.figure
        name = self.name if name is None else name
        self.lines_ = {}
        for key, losses in self.history.items():
            if not np.isfinite(losses).any():
                continue
            label = _LABELS.get(key, key)
            look: dict[str, Any] = {"label": f"{name}: {label}" if name else label.capitalize()}
            if key == "validation_loss" or len(losses) == 1:
                look |= {"marker": "o", "markevery": [int(np.nanargmin(losses))]}
            steps = np.arange(1, len(losses) + 1)
            (self.lines_[key],) = ax.plot(steps, losses, **style(look, kwargs))
        ax.set(xlabel=self.step, ylabel="Loss")
        ax.locator_params(axis="x", integer=True)
        if self.lines_:
            ax.legend(fontsize="small")
        return self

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
        while isinstance(estimator, Pipeline) or hasattr(estimator, "best_estimator_"):
            estimator = (
                estimator[-1] if isinstance(estimator, Pipeline) else estimator.best_estimator_
            )
        check_is_fitted(estimator)
        if not hasattr(estimator, "history_"):
            raise ValueError(
                f"This {type(estimator).__name__} has no history_. Only model=Network(...) and "
                "model=BoostedTrees(...) record one."
            )
        step = "Epoch" if "row_loss" in estimator.history_ else "Round"
        return cls(estimator.history_, step, name).plot(ax, **kwargs)
