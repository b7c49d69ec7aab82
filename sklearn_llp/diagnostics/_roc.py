"""The ROC curve, estimated from bags."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.isotonic import isotonic_regression

from sklearn_llp._arrays import Array
from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp.diagnostics._plotting import (
    PredictionsDisplay,
    Shown,
    check_bags_of_curve,
    draw_diagonal,
    quantile_cuts,
    style,
)
from sklearn_llp.metrics._row_metrics import bounded, roc_auc

_N_PARTS = 60


@dataclass(eq=False, repr=False)
class BagRocCurveDisplay(PredictionsDisplay):
    """The ROC curve of rows, estimated from random bags or noisy labels, with a pointwise band.

    Build it with :meth:`from_estimator` or :meth:`from_predictions`. They refuse bags that
    clearly are not random.

    Parameters
    ----------
    fpr, tpr : ndarray of shape (n_points,)
        The false and true positive rates, made monotone.
    thresholds : ndarray of shape (n_points,)
        A row is called positive if its probability is above the threshold.
    band : ndarray of shape (2, 2, n_points)
        The false and true positive rates of the band's lower edge, and of its upper edge.
    roc_auc : Estimate
        The area under the curve.
    pos_label : class, default=1
        The class shown, against the rest.
    name : str, default=None
        The model's name.
    is_valid : bool, default=True
        False if the bags are clearly not random.

    Attributes
    ----------
    line_, band_ : matplotlib Artist
        The curve and its band.
    ax_, figure_ : matplotlib Axes and Figure
        Where it is drawn.
    """

    fpr: Array
    tpr: Array
    thresholds: Array
    band: Array
    roc_auc: Estimate
    pos_label: Any = 1
    name: str | None = None
    is_valid: bool = True

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        area = self.roc_auc
        label = f"AUC {area.value:.3f} ({area.low:.3f} to {area.high:.3f})"
        label += "" if self.is_valid else ", assuming random bags"
        look = style({"label": f"{name}\n{label}" if name else label}, kwargs)
        (self.line_,) = ax.plot(self.fpr, self.tpr, **look)
        outline = np.hstack([self.band[0], self.band[1, :, ::-1]])
        (self.band_,) = ax.fill(*outline, color=self.line_.get_color(), alpha=0.2, linewidth=0)
        draw_diagonal(ax, "Chance")
        ax.set_xlabel(f"False positive rate (class {self.pos_label})")
        ax.set_ylabel(f"True positive rate (class {self.pos_label})")
        ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
        ax.legend(loc="lower right", fontsize="small")

    @classmethod
    def _measure(
        cls, shown: Shown, confidence: float, name: str | None, assume_random_bags: bool
    ) -> Self:
        bags, table, matrix, column, label = shown
        means, scores = RowMeans(table, bags, matrix), table[:, column]
        actual = means.shares()[column]
        if not 1e-12 < actual.value < 1 - 1e-12:
            raise ValueError(
                f"An ROC curve needs rows both in and outside class {label}, but its "
                f"share is {actual.value:.3g}. Use more bags."
            )
        is_valid = check_bags_of_curve(shown, assume_random_bags)
        weights = bags.row_copies
        cuts = quantile_cuts(scores, weights, _N_PARTS)[::-1]
        others = means.known(np.ones(bags.n_rows)) - actual

        points = [np.zeros((2, 3))]
        for cut in cuts:
            called = (scores > cut).astype(float)
            hits = means.of(called[:, None])[column]
            rates = [
                bounded(means, found / among, confidence, means.n_rows * among.value)
                for found, among in ((means.known(called) - hits, others), (hits, actual))
            ]
            points.append(np.array([[rate.value, rate.low, rate.high] for rate in rates]))
        (fpr, fpr_low, fpr_high), (tpr, tpr_low, tpr_high) = np.apply_along_axis(
            isotonic_regression, 2, np.stack([*points, np.ones((2, 3))], axis=2)
        )
        # A row that is wrongly taken for a positive raises one rate and lowers the other.
        band = np.array([[fpr_high, tpr_low], [fpr_low, tpr_high]])
        rarer = means.n_rows * min(actual.value, others.value)
        area = bounded(means, roc_auc(means)[column], confidence, rarer)
        thresholds = np.concatenate([[np.inf], cuts, [-np.inf]])
        return cls(fpr, tpr, thresholds, band, area, label, name, is_valid)
