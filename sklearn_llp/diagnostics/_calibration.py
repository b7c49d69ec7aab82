"""The calibration curve, estimated from bags."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_llp._arrays import Array
from sklearn_llp._parameters import check_choice, check_number
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp.diagnostics._plotting import (
    PredictionsDisplay,
    check_bags_of_curve,
    draw_diagonal,
    quantile_cuts,
    read_shown,
    style,
)
from sklearn_llp.metrics._row_metrics import bounded


@dataclass(eq=False, repr=False)
class BagCalibrationDisplay(PredictionsDisplay):
    """The calibration curve of rows, estimated from random bags or noisy labels, with intervals.

    Build it with :meth:`from_estimator` or :meth:`from_predictions`. They refuse bags that
    clearly are not random. :class:`ProportionDisplay` suits any bags.

    Parameters
    ----------
    prob_true, prob_pred : ndarray of shape (n_bins,)
        Each bin's estimated share of the class, and its mean predicted probability.
    low, high : ndarray of shape (n_bins,)
        The ends of each share's interval.
    pos_label : class, default=1
        The class shown, against the rest.
    name : str, default=None
        The model's name.
    is_valid : bool, default=True
        False if the bags are clearly not random.

    Attributes
    ----------
    line_, bars_ : matplotlib Artist
        The curve and its intervals.
    ax_, figure_ : matplotlib Axes and Figure
        Where it is drawn.
    """

    prob_true: Array
    prob_pred: Array
    low: Array
    high: Array
    pos_label: Any = 1
    name: str | None = None
    is_valid: bool = True

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        label = (name or "Estimate") + ("" if self.is_valid else ", assuming random bags")
        look = style({"marker": "o", "label": label}, kwargs)
        (self.line_,) = ax.plot(self.prob_pred, self.prob_true, **look)
        self.bars_ = ax.vlines(self.prob_pred, self.low, self.high, color=self.line_.get_color())
        draw_diagonal(ax, "Perfectly calibrated")
        ax.set_xlabel(f"Mean predicted probability of class {self.pos_label}")
        ax.set_ylabel(f"Estimated share of class {self.pos_label}")
        ax.legend(loc="upper left", fontsize="small")

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        proba: ArrayLike,
        *,
        n_bins: int = 5,
        strategy: str = "quantile",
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
        y, proba, pos_label, confidence, noise_rates, classes, sample_weight, name, ax, **kwargs
            As in :meth:`BagRocCurveDisplay.from_predictions`.
        assume_random_bags : bool, default=False
            As there, too.
        n_bins : int, default=5
            The number of bins. Empty ones are left out. More bins have wider intervals.
        strategy : {"quantile", "uniform"}, default="quantile"
            Whether the bins have equally many rows, or equal widths.

        Returns
        -------
        BagCalibrationDisplay
            The display, already drawn.
        """
        check_number("confidence", confidence, above=0, below=1)
        shown = read_shown(y, proba, pos_label, noise_rates, classes, sample_weight)
        bags, table, matrix, column, label = shown
        check_number("n_bins", n_bins, at_least=1, whole=True)
        check_choice("strategy", strategy, ("quantile", "uniform"))
        means, scores = RowMeans(table, bags, matrix), table[:, column]
        is_valid = check_bags_of_curve(shown, assume_random_bags)
        cuts = np.linspace(0, 1, n_bins + 1)[1:-1]
        if strategy == "quantile":
            cuts = quantile_cuts(scores, bags.row_copies, n_bins)
        bins, points = np.searchsorted(cuts, scores), []
        for number in np.unique(bins):
            inside = (bins == number).astype(float)
            size = means.known(inside)
            ratio = means.of(inside[:, None])[column] / size
            share = bounded(means, ratio, confidence, means.n_rows * size.value)
            predicted = means.known(inside * scores).value / size.value
            points.append((share.value, predicted, share.low, share.high))
        prob_true, prob_pred, low, high = np.transpose(points)
        display = cls(prob_true, prob_pred, low, high, label, name, is_valid)
        return display.plot(ax, **kwargs)
