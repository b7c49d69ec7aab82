"""What the displays share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._optional import require
from sklearn_llp._validation.columns import show, show_some
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp.metrics._predictions import read_predictions


class PredictionsDisplay:
    """A display that is built from probabilities, which an estimator can supply."""

    from_predictions: ClassVar[Callable[..., Any]]

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, name: str | None = None, **kwargs: Any
    ) -> Self:
        """Plot a fitted classifier's predictions, best for bags that it was not trained on.

        Parameters
        ----------
        estimator : estimator
            Any fitted classifier or pipeline with ``predict_proba``.
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        y : array-like of shape (n_rows,)
            The result of :func:`~sklearn_llp.bag_targets`, or labels.
        name : str, default=None
            The name in the legend. By default it is the estimator's.
        **kwargs : dict
            The other parameters of :meth:`from_predictions`, such as ``ax``.

        Returns
        -------
        display
            The display, already drawn.
        """
        proba = estimator.predict_proba(X)
        kwargs.setdefault("classes", getattr(estimator, "classes_", None))
        name = type(estimator).__name__ if name is None else name
        return cls.from_predictions(y, proba, name=name, **kwargs)


def axes(ax: Any) -> Any:
    """Give `ax`, or the axes of a new figure."""
    pyplot = require("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots()[1] if ax is None else ax


def draw_diagonal(ax: Any, label: str) -> None:
    """Draw y = x, once for all the displays that share the axes, and leave their limits alone."""
    if all(line.get_label() != label for line in ax.lines):
        limits = ax.dataLim.frozen()
        ax.axline((0, 0), slope=1, color="0.3", linestyle=":", linewidth=1, label=label)
        ax.dataLim.set(limits)


def style(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Let the caller's keywords override the defaults, under their short names too."""
    long_names = {"c": "color", "ls": "linestyle", "lw": "linewidth"}
    overridden = {long_names.get(key, key) for key in given}
    return {key: value for key, value in defaults.items() if key not in overridden} | given


def read_shown(
    y: Any, proba: Any, pos_label: Any, noise_rates: Any, classes: Any, sample_weight: Any
) -> tuple[Bags, Array, Array | None, int, Any]:
    """Give the bags, the probabilities, any noise matrix, and the shown class's column and name."""
    (bags, names, _), table = read_predictions(
        y, proba, classes=classes, sample_weight=sample_weight, pos_label=pos_label
    )
    column = _class_column(names, pos_label)
    matrix = None if noise_rates is None else noise_matrix(noise_rates, names)
    return bags, table, matrix, column, names[column]


def _class_column(classes: Array, pos_label: Any) -> int:
    """Find the class to show, which for two classes is by default the second."""
    if pos_label is None and len(classes) == 2:
        return 1
    if pos_label not in classes.tolist():
        raise ValueError(
            f"pos_label must name the class to show, one of {show_some(classes, limit=20)}; got "
            f"{show(pos_label)}."
        )
    return classes.tolist().index(pos_label)


def quantile_cuts(scores: Array, weights: Array, n_parts: int) -> Array:
    """Give the distinct highest scores of parts of equal weight, without the last part's."""
    levels, index = np.unique(scores, return_inverse=True)
    reached = np.cumsum(np.bincount(index, weights)) / weights.sum()
    cuts = np.unique(np.searchsorted(reached, np.arange(1, n_parts) / n_parts - 1e-9))
    return levels[cuts[cuts < len(levels) - 1]]
