"""Bags' observed proportions against their predicted ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.count_noise import count_variance
from sklearn_llp._objectives.totals import noise_of
from sklearn_llp.diagnostics._plotting import PredictionsDisplay, Shown, draw_diagonal
from sklearn_llp.diagnostics._totals import read_fitted_totals
from sklearn_llp.metrics._count_metrics import effect_of


@dataclass(eq=False, repr=False)
class ProportionDisplay(PredictionsDisplay):
    """Each bag's observed share of a class against its predicted share. Any bags will do.

    The band is where the model expects bags of the median size to fall. Larger bags have larger
    points. Those outside the range for their own size and rows are drawn as crosses: with a
    right model, and the default confidence, at most about one in twenty. On natural bags, both
    ranges allow for the bag effect that suits these predictions best.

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
        The class shown, or None for the means of a regressor's outcome.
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

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        from matplotlib import cbook, collections

        typical, outside = np.median(self.sizes), self.is_outside
        areas = np.clip(14 * np.sqrt(self.sizes / typical), 3, 150)

        def draw(chosen: Array, look: dict[str, Any]) -> Any:
            points = self.predicted[chosen], self.observed[chosen]
            return ax.scatter(*points, **{"s": areas[chosen], **look})

        opacity = float(np.clip(12 / np.sqrt(len(areas)), 0.1, 0.8))
        look = {"alpha": opacity, "linewidth": 0, "label": name or "Bags"}
        look |= cbook.normalize_kwargs(kwargs, collections.Collection)
        self.scatter_ = draw(~outside, look)
        colour = tuple(self.scatter_.get_facecolor()[0, :3]) if (~outside).any() else "C0"
        label = f"Outside their own range ({outside.mean():.0%})"
        self.outside_ = draw(
            outside, {"marker": "x", "color": "C3", "linewidth": 0.8, "label": label}
        )
        label = f"{100 * self.confidence:g}% range for bags of {typical:,.0f}"
        self.band_ = ax.fill_between(
            *self.band, color=colour, alpha=0.15, linewidth=0, zorder=0, label=label
        )
        draw_diagonal(ax, "Perfectly predicted")
        what = "mean" if self.pos_label is None else f"share of class {self.pos_label}"
        ax.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}")
        ax.legend(loc="upper left", fontsize="small")

    @classmethod
    def _of_regressor(cls, regressor: Any, X: Any, y: Any, confidence: float, name: str) -> Self:
        likelihood, raw = read_fitted_totals(regressor, X, y)
        sizes, totals = raw.bags.sizes, raw.bags.observed.totals
        expected, slopes = raw.for_each_bag(likelihood.moments).T
        factor, predicted = special.ndtri((1 + confidence) / 2), expected / sizes
        is_outside = (totals - expected) ** 2 > factor**2 * likelihood.variances(slopes, raw.bags)

        grid, typical = np.linspace(predicted.min(), predicted.max(), 100), np.median(sizes)
        of_typical = likelihood.noiseless_variances(typical * likelihood.slopes_at(grid))
        margin = factor * np.sqrt(of_typical + np.median(noise_of(raw.bags))) / typical
        band = np.stack([grid, grid - margin, grid + margin])
        band = likelihood.within_range(band) if raw.bags.observed.noise is None else band
        return cls(predicted, totals / sizes, sizes, is_outside, band, confidence, None, name)

    @classmethod
    def _measure(
        cls, shown: Shown, confidence: float, name: str | None, assume_random_bags: bool
    ) -> Self:
        bags, table, matrix, column, label = shown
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
        of_rows, effect = bags.total(scores * (1 - scores))[pooled], effect_of(table, bags)
        noise = max(np.median(variances - of_rows), 0)
        factor = special.ndtri((1 + confidence) / 2)
        # Half a row allows for counts being whole.
        margins = factor * np.sqrt(variances + (effect * of_rows) ** 2) + 0.5
        is_outside = np.abs(counts - expected) > margins

        predicted, typical = expected / sizes, np.median(sizes)
        # Rows that differ make a count vary less than a binomial one.
        narrowing = of_rows.sum() / max(expected @ (1 - predicted), 1e-300)
        grid = np.linspace(predicted.min(), predicted.max(), 100)
        of_typical = narrowing * typical * grid * (1 - grid)
        margin = factor * np.sqrt(of_typical + (effect * of_typical) ** 2 + noise) / typical
        band = np.stack([grid, grid - margin, grid + margin])
        band = band.clip(0, 1) if bags.observed.noise is None else band
        return cls(predicted, counts / sizes, sizes, is_outside, band, confidence, label, name)
