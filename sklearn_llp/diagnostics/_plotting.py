"""What the displays share."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._figures import plain_text
from sklearn_llp._optional import require
from sklearn_llp._parameters import check_flag, check_number
from sklearn_llp._storage import Stored
from sklearn_llp._validation.columns import show, show_some
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp.metrics._estimate import (
    at_effective_size,
    departure_from_random,
    warn_if_little_data,
)
from sklearn_llp.metrics._positive_class import in_stated_order, positive_last
from sklearn_llp.metrics._predictions import read_predictions


class Shown(NamedTuple):
    """The bags, the probabilities, any noise matrix, and the shown class's column and label."""

    bags: Bags
    table: Array
    matrix: Array | None
    column: int
    label: Any


class Display(Stored):
    """A plot that keeps its numbers, and can be drawn again."""

    name: str | None

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.
        name : str, default=None
            The name in the legend, in place of the display's own.
        **kwargs : dict
            Passed to Matplotlib's ``plot``, or by :class:`ProportionDisplay` to its ``scatter``.

        Returns
        -------
        display
            The display.
        """
        pyplot = require("matplotlib.pyplot", extra="plot", purpose="Plotting")
        self.ax_ = pyplot.subplots(**self._figure_options())[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        name = self.name if name is None else name
        # A legend leaves out a label that starts with an underscore, so an unseen space leads it.
        name = f"\u200b{name}" if str(name).startswith("_") else name
        with plain_text(self.ax_):
            self._draw(self.ax_, name, kwargs)
        return self

    def _figure_options(self) -> dict[str, Any]:
        return {}

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        raise NotImplementedError


class PredictionsDisplay(Display):
    """A display that is built from probabilities, which an estimator can supply."""

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, name: str | None = None, **kwargs: Any
    ) -> Self:
        """Plot a fitted classifier's predictions, best for bags that it was not trained on.

        Parameters
        ----------
        estimator : estimator
            Any fitted classifier or pipeline with ``predict_proba``. :class:`ProportionDisplay`
            also takes a :class:`~sklearn_llp.BagLikelihoodRegressor`, and shows the bags' means.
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
        if is_regressor(estimator):
            name = type(estimator).__name__ if name is None else name
            confidence = kwargs.pop("confidence", 0.95)
            check_number("confidence", confidence, above=0, below=1)
            return cls._of_regressor(estimator, X, y, confidence, name).plot(**kwargs)
        proba = estimator.predict_proba(X)
        if "classes" not in kwargs:
            proba, kwargs["classes"] = in_stated_order(estimator, y, proba)
        name = type(estimator).__name__ if name is None else name
        return cls.from_predictions(y, proba, name=name, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        proba: ArrayLike,
        *,
        pos_label: Any = None,
        confidence: float = 0.95,
        noise_rates: Any = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        assume_random_bags: bool = False,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot any model's probabilities.

        Parameters
        ----------
        y, proba
            As in :func:`~sklearn_llp.metrics.estimate_metrics`.
        pos_label : class, default=None
            The class to show. Of two it is by default the positive one. A 1-D `proba` is
            taken to be this class's.
        confidence, noise_rates, classes, sample_weight
            As in :func:`~sklearn_llp.metrics.estimate_metrics`.
        assume_random_bags : bool, default=False
            Whether to draw a curve of rows for bags that clearly are not random, and mark it as
            not valid. By default they are refused. :class:`ProportionDisplay` takes any bags.
        name, ax, **kwargs
            As in :meth:`plot`.

        Returns
        -------
        display
            The display, already drawn.
        """
        check_number("confidence", confidence, above=0, below=1)
        shown = read_shown(y, proba, pos_label, noise_rates, classes, sample_weight)
        return cls._measure(shown, confidence, name, assume_random_bags).plot(ax, **kwargs)

    @classmethod
    def _of_regressor(cls, regressor: Any, X: Any, y: Any, confidence: float, name: str) -> Self:
        raise ValueError(f"{cls.__name__} is for classifiers. ProportionDisplay takes a regressor.")

    @classmethod
    def _measure(
        cls, shown: Shown, confidence: float, name: str | None, assume_random_bags: bool
    ) -> Self:
        """Compute the numbers to draw."""
        raise NotImplementedError


def draw_diagonal(ax: Any, label: str) -> None:
    """Draw y = x, once for all the displays that share the axes, and leave their limits alone."""
    if all(line.get_label() != label for line in ax.lines):
        limits = ax.dataLim.frozen()
        ax.axline((0, 0), slope=1, color="0.3", linestyle=":", linewidth=1, label=label)
        ax.dataLim.set(limits)


def style(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Let the caller's keywords for a line override the defaults, under their short names too."""
    from matplotlib import cbook, lines

    return defaults | cbook.normalize_kwargs(given, lines.Line2D)


def read_shown(
    y: Any, proba: Any, pos_label: Any, noise_rates: Any, classes: Any, sample_weight: Any
) -> Shown:
    """Check the arguments that every ``from_predictions`` takes."""
    options = {"classes": classes, "sample_weight": sample_weight, "pos_label": pos_label}
    (bags, names, _), table = positive_last(y, *read_predictions(y, proba, **options))
    column = class_column(names, pos_label)
    matrix = None if noise_rates is None else noise_matrix(noise_rates, names)
    return Shown(at_effective_size(bags, table)[0], table, matrix, column, names[column])


def check_bags_of_curve(shown: Shown, assume_random_bags: bool) -> bool:
    """Refuse bags that clearly are not random, unless told not to. Say whether the curve holds."""
    check_flag("assume_random_bags", assume_random_bags)
    finding = departure_from_random(shown.table, shown.bags)
    if not assume_random_bags:
        finding.refuse("A curve of rows", "ProportionDisplay and bag_log_loss hold for any bags.")
    warn_if_little_data(shown.bags, "The curve's points")
    return not finding.is_clear


def class_column(classes: Array, pos_label: Any) -> int:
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
