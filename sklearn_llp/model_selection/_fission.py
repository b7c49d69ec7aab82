"""Cross-validation of crossed reports, which leave no rows to hold out.

A report that is held out still counts the very rows that the others did, and so favours a model
that has memorised them. Instead each count is split by data fission (Leiner et al. 2023). An error
like the counts' own is drawn, added to the training counts, and taken from the test counts. The two
are then uncorrelated, as if they were of different rows. The folds' draws sum to zero, which takes
most of their noise out of the mean score (Liu, Panigrahi and Soloff 2024).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.membership import Membership
from sklearn_llp._objectives.prop_match import LogPropMatch
from sklearn_llp._targets.entries import as_combined_targets
from sklearn_llp._targets.report import CombinedReports
from sklearn_llp._training.crossed import read_training_rows
from sklearn_llp._training.validation_loss import summed_loss
from sklearn_llp.metrics._predictions import as_logits


@dataclass(frozen=True, eq=False)
class SplitCounts:
    """Stands for both the targets and the splitter of a search.

    scikit-learn can split only by rows, so every part of every fold has all the rows. The row that
    it starts from tells these targets which counts to show.
    """

    targets: Array
    combined: CombinedReports
    #: Each fold's draw, (n_splits, B, C), and the variance of each cell's counts.
    errors: Array
    variances: Array

    @classmethod
    def of(cls, targets: Array, combined: CombinedReports, proba: Array, n_splits: int) -> Self:
        """Draw the errors, given some model's probabilities for the rows."""
        observed, rng = combined.report.observed, np.random.default_rng(0)
        (n_cells, n_classes), copies = observed.counts.shape, combined.copies
        members = Membership.of(combined.bags, None, n_cells, np.zeros(n_classes))
        copies = np.ones((len(proba), 1)) if copies is None else copies[:, None]
        noise = np.zeros(n_cells) if observed.noise is None else observed.noise
        # With two classes, the noise is that of one count. Otherwise each count has its own.
        deviations = np.sqrt(noise * (2 if n_classes == 2 else 1))[:, None]

        def draw() -> Array:
            own = np.sqrt(copies * proba) * rng.normal(size=proba.shape)
            added = deviations * rng.normal(size=observed.counts.shape)
            of_rows = members.cell_sums(own - proba * own.sum(axis=1, keepdims=True))
            return of_rows + added - added.mean(axis=1, keepdims=True)

        errors = np.stack([draw() for _ in range(n_splits)])
        errors = (errors - errors.mean(axis=0)) * np.sqrt(n_splits / (n_splits - 1))
        variances = members.cell_sums(copies * proba * (1 - proba)).mean(axis=1) + noise
        return cls(targets, combined, errors, variances)

    def splits(self) -> Iterator[tuple[Array, Array]]:
        rows = np.arange(len(self))
        for fold in range(len(self.errors)):
            yield np.roll(rows, -2 * fold), np.roll(rows, -2 * fold - 1)

    def __getitem__(self, key: Any) -> Any:
        rows = key[0] if isinstance(key, tuple) else key
        if np.ndim(rows) == 0 or len(rows) != len(self):
            return self.targets[key]
        # The training counts tell as much as all folds but one would, and the test counts as one.
        (fold, is_test), others = divmod(rows[0], 2), len(self.errors) - 1
        factor, report = -(others**0.5) if is_test else others**-0.5, self.combined.report
        observed = replace(
            report.observed, counts=report.observed.counts + factor * self.errors[fold]
        )
        report = replace(report, observed=observed.with_more_noise(factor**2 * self.variances))
        return as_combined_targets(replace(self.combined, report=report))[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.targets

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.targets.shape


def score_split_counts(estimator: Any, X: Any, y: Any) -> float:
    """Give a cell's mean log-likelihood, in the form that no noise on its counts can bias."""
    logits = as_logits(estimator.predict_proba(X).astype(float))
    data, _ = read_training_rows(logits, y, None, None, None, classes=estimator.classes_)
    return -float(data.sum(summed_loss, LogPropMatch(), 1.0)[0] / data.bags.total_bags)
