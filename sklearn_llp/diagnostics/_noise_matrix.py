"""A plot of a noise matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay

from sklearn_llp._arrays import Array
from sklearn_llp._nested import step_with
from sklearn_llp._validation.columns import show, show_some
from sklearn_llp.diagnostics._plotting import Display


@dataclass(eq=False, repr=False)
class NoiseMatrixDisplay(Display):
    """The chance of each label for each true class. Build it with :meth:`from_estimator`.

    Parameters
    ----------
    matrix : ndarray of shape (n_classes, n_classes)
        The true classes are in rows.
    classes : ndarray of shape (n_classes,)
        Their names.
    name : str, default=None
        The title.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    """

    matrix: Array
    classes: Array
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        annotator: Any = None,
        *,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted estimator's ``noise_matrix_``, or one annotator's matrix.

        Parameters
        ----------
        estimator : estimator
            A :class:`~sklearn_llp.NoisyLabelClassifier`, or a pipeline or a search around one.
        annotator : default=None
            One of its ``annotators_``.
        name : str, default=None
            The title.
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.
        **kwargs : dict
            Passed to :meth:`sklearn.metrics.ConfusionMatrixDisplay.plot`.

        Returns
        -------
        NoiseMatrixDisplay
            The display, already drawn.
        """
        estimator = step_with(estimator, "noise_matrix_", "Fit NoisyLabelClassifier.")
        matrix, known = estimator.noise_matrix_, list(getattr(estimator, "annotators_", ()))
        if annotator is not None:
            if annotator not in known:
                shown = show_some(np.array(known, object)) if known else "none"
                raise ValueError(f"{show(annotator)} is no annotator of this fit. It has {shown}.")
            matrix = estimator.annotator_matrices_[known.index(annotator)]
        return cls(matrix, estimator.classes_, name).plot(ax, **kwargs)

    def _figure_options(self) -> dict[str, Any]:
        return {"layout": "constrained"}

    def _draw(self, ax: Any, name: str | None, kwargs: dict[str, Any]) -> None:
        options = {
            "cmap": "Blues",
            "values_format": ".2f",
            "include_values": len(self.classes) <= 12,
            "xticks_rotation": "vertical" if len(self.classes) > 4 else "horizontal",
            "im_kw": {"vmin": 0, "vmax": 1},
        }
        table = ConfusionMatrixDisplay(self.matrix, display_labels=self.classes)
        table.plot(ax=ax, **options | kwargs)
        ax.set(xlabel="Recorded label", ylabel="True class", title=name)
