"""The result of `estimate_metrics`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored

_NO_ROW_METRICS = (
    "The accuracy and other metrics of rows need one report of each bag's counts of its own rows, "
    "which these targets are not."
)


@dataclass(frozen=True, eq=False, repr=False)
class MetricsReport(Stored, PrintsAsTables, Mapping[str, Estimate]):
    """A mapping from the names of metrics to their estimates. It prints as a table.

    Attributes
    ----------
    row_metrics : dict of Estimate
        The metrics of rows, whose intervals need random bags. It is empty unless the targets are
        one report of counts.
    count_metrics : dict of Estimate
        The metrics of counts, which do not.
    classes : ndarray of shape (n_classes,)
        The classes, in the order of the confusion matrix.
    n_rows, n_bags : float
        How much data there was, counting multiplicities and weights.
    confidence : float
        The intervals' level.
    not_random : str or None
        What shows that the bags were not formed at random, if anything clearly does.
    """

    row_metrics: dict[str, Estimate]
    count_metrics: dict[str, Estimate]
    classes: Array
    n_rows: float
    n_bags: float
    confidence: float
    not_random: str | None

    def __getitem__(self, name: str) -> Estimate:
        estimates = self.row_metrics | self.count_metrics
        if name not in estimates:
            why = "" if self.row_metrics else f" {_NO_ROW_METRICS}"
            raise KeyError(f"There is no metric {name!r}.{why} Choose from {', '.join(estimates)}.")
        return estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.row_metrics | self.count_metrics)

    def __len__(self) -> int:
        return len(self.row_metrics) + len(self.count_metrics)

    def _blocks(self) -> list[str | Table]:
        source = "" if self.n_bags == self.n_rows else f" in {self.n_bags:,.0f} bags"
        title = f"From {self.n_rows:,.0f} rows{source}, with {100 * self.confidence:g}% intervals."
        counts = self._table("of counts", self.count_metrics)
        if not self.row_metrics:
            return [f"{title} {_NO_ROW_METRICS}", counts]
        if self.not_random:
            return [
                f"{title} The bags are not random: {self.not_random}. So the metrics of rows "
                "are expected values given the counts, and have no intervals.",
                [line[:2] for line in self._table("of rows", self.row_metrics)],
                counts,
            ]
        scope = f"for class {self.classes[1]}" if len(self.classes) == 2 else "macro averages"
        title += f" Precision, recall and F1 are {scope}."
        return [title, self._table("of rows", self.row_metrics), self._confusion(), counts]

    def _table(self, heading: str, estimates: dict[str, Estimate]) -> Table:
        lines = [[f"metrics {heading}", "value", "low", "high"]]
        for name, estimate in estimates.items():
            numbers = np.array([estimate.value, estimate.low, estimate.high])
            if numbers.ndim == 1:
                lines.append([name, *map(_number, numbers)])
            elif numbers.ndim == 2:
                by_class = zip(self.classes, numbers.T, strict=True)
                lines += [[f"{name} of {label}", *map(_number, each)] for label, each in by_class]
        return lines

    def _confusion(self) -> Table:
        matrix = self["confusion_matrix"]
        cells = np.stack([matrix.value, matrix.low, matrix.high], axis=2)
        form = "{:,.0f} ({:,.0f} to {:,.0f})" if len(cells) <= 3 else "{:,.0f}"
        lines = [["confusion_matrix", *(f"predicted {label}" for label in self.classes)]]
        for label, row in zip(self.classes, cells, strict=True):
            lines.append([f"true {label}", *(form.format(*cell) for cell in row)])
        return lines


def _number(value: float) -> str:
    return f"{value:.1e}" if 1e-12 < abs(value) < 1e-3 else f"{value:z.3f}"
