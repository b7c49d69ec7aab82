"""Bags' observed proportions against their predicted ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.count_noise import count_variance
from sklearn_llp._parameters import check_number
from sklearn_llp.diagnostics._plotting import (
    PredictionsDisplay,
    axes,
    draw_diagonal,
    read_shown,
    style,
)


@dataclass(eq=False, repr=False)
class ProportionDisplay(PredictionsDisplay):
    """Each bag's observed share of a class against its predicted share. Any bags will do.

    The band is where the model expects bags of the median size to fall. Larger bags have larger
    points. Those outside the range for their own size and rows are drawn as crosses: with a
    right model, and the default confidence, at most about one in twenty.

    Build it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    predicted, observed, sizes : ndarray of shape (n_bags,)
        Each bag's two shares, and its size.
    is_outside : ndarray of shape (n_bags,)
        Whether the observed share is outside the bag's expected range.
    band : ndarray of shape (3, n_points)
        Predicted shares, and the band's lower and upper edge at each.
    confidence : float, default=0.95
        The band's level.
    pos_label : class, default=1
        The class shown.
    name : str, default=None
        The model's name.

    Attributes
    ----------
    scatter_, outside_, band_ : matplotlib Artist
        The points, the crosses and the band.
    ax_, figure_ : matplotlib Axes and Figure
        Where it is drawn.
    """

    predicted: Array
    observed: Array
    sizes: Array
    is_outside: Array
    band: Array
    confidence: float = 0.95
    pos_label: Any = 1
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
            Passed to Matplotlib's ``scatter``.

        Returns
        -------
        ProportionDisplay
            The display.
        """
        ax = axes(ax)
        self.ax_, self.figure_ = ax, ax.figure
        name = self.name if name is None else name
        typical, outside = np.median(self.sizes), self.is_outside
        areas = np.clip(14 * np.sqrt(self.sizes / typical), 3, 150)

        def draw(chosen: Array, defaults: dict[str, Any], given: dict[str, Any]) -> Any:
            look = style({"s": areas[chosen], **defaults}, given)
            return ax.scatter(self.predicted[chosen], self.observed[chosen], **look)

        opacity = float(np.clip(12 / np.sqrt(len(areas)), 0.1, 0.8))
        self.scatter_ = draw(
            ~outside, {"alpha": opacity, "linewidth": 0, "label": name or "Bags"}, kwargs
        )
        colour = tuple(self.scatter_.get_facecolor()[0, :3]) if (~outside).any() else "C0"
        label = f"Outside their own range ({outside.mean():.0%})"
        self.outside_ = draw(
            outside, {"marker": "x", "color": "C3", "linewidth": 0.8, "label": label}, {}
        )
        label = f"{100 * self.confidence:g}% range for bags of {typical:,.0f}"
        self.band_ = ax.fill_between(
            *self.band, color=colour, alpha=0.15, linewidth=0, zorder=0, label=label
        )
        draw_diagonal(ax, "Perfectly predicted")
        ax.set_xlabel(f"Predicted share of class {self.pos_label}")
        ax.set_ylabel(f"Observed share of class {self.pos_label}")
        ax.legend(loc="upper left", fontsize="small")
        return self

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
            The class to show. With two classes it is by default the second. A 1-D `proba` is
            taken to be this class's.
        confidence, noise_rates, classes, sample_weight
            As in :func:`~sklearn_llp.metrics.estimate_metrics`.
        name, ax, **kwargs
            As in :meth:`plot`.

        Returns
        -------
        ProportionDisplay
            The display, already drawn.
        """
        check_number("confidence", confidence, above=0, below=1)
        bags, table, matrix, column, shown = read_shown(
            y, proba, pos_label, noise_rates, classes, sample_weight
        )
        if bags.are_labels:
            raise ValueError(
                "ProportionDisplay needs bags, but y holds labels. Pass y = bag_targets(bag_ids, "
                "proportions), or use BagCalibrationDisplay."
            )
        table = table if matrix is None else table @ matrix
        pooled = bags.sizes > 1 if (bags.sizes > 1).any() else slice(None)
        sizes, scores = bags.sizes[pooled], table[:, column]
        expected, counts = bags.total(scores)[pooled], bags.observed.counts[pooled, column]
        variances = count_variance(table, bags)[pooled, column]
        factor = special.ndtri((1 + confidence) / 2)
        # Half a row allows for counts being whole.
        is_outside = np.abs(counts - expected) > factor * np.sqrt(variances) + 0.5

        predicted, typical = expected / sizes, np.median(sizes)
        of_rows = bags.total(scores * (1 - scores))[pooled]
        # Rows that differ make a count vary less than a binomial one.
        narrowing = of_rows.sum() / max(expected @ (1 - predicted), 1e-300)
        noise = max(np.median(variances - of_rows), 0)
        grid = np.linspace(predicted.min(), predicted.max(), 100)
        reach = factor * np.sqrt(narrowing * typical * grid * (1 - grid) + noise) / typical
        band = np.stack([grid, grid - reach, grid + reach])
        band = band.clip(0, 1) if bags.observed.noise is None else band
        display = cls(predicted, counts / sizes, sizes, is_outside, band, confidence, shown, name)
        return display.plot(ax, **kwargs)
