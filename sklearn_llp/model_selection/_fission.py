"""Cross-validation of crossed reports, which leave no rows to hold out.

A report that is held out still counts the very rows that the others did, and so favours a model
that has memorised them. Instead each count or total is split by data fission (Leiner et al. 2023).
An error like the counts' own is drawn, added to the training counts, and taken from the test
counts. The two are then uncorrelated, as if they were of different rows. The folds' draws sum to
zero, which takes most of their noise out of the mean score (Liu, Panigrahi and Soloff 2024).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.membership import Membership
from sklearn_llp._estimators.regressor import FAMILIES
from sklearn_llp._nested import final_step
from sklearn_llp._objectives.prop_match import LogPropMatch
from sklearn_llp._targets.entries import as_combined_targets, is_bag_targets, read_one_combination
from sklearn_llp._targets.report import CombinedReports
from sklearn_llp._training.crossed import read_training_rows
from sklearn_llp._training.validation_loss import summed_loss
from sklearn_llp.metrics._predictions import as_logits
from sklearn_llp.model_selection._groups import are_crossed

_OF_LIKELIHOOD = ("bag_likelihood_scorer", "bag_log_loss", "neg_bag_log_loss")
#: The scores of means that the added errors leave in the same order.
_OF_SQUARES = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")


@dataclass(frozen=True, eq=False)
class SplitCounts:
    """Stands for both the targets and the splitter of a search.

    scikit-learn can split only by rows, so every part of every fold has all the rows. The row that
    it starts from tells these targets which counts to show.
    """

    targets: Array
    combined: CombinedReports
    #: Each fold's draw, in the shape of the counts or totals, and the variance of each cell's.
    errors: Array
    variances: Array

    @classmethod
    def of(cls, targets: Array, pilot: Any, X: Any, n_splits: int) -> Self:
        """Draw the errors, given some model that was fitted to the rows."""
        combined: Any = read_one_combination(targets)
        observed, rng = combined.report.observed, np.random.default_rng(0)
        members = Membership.of(combined.bags, None, len(combined.report.sizes), np.zeros(1))
        copies = np.ones((len(targets), 1)) if combined.copies is None else combined.copies[:, None]
        noise = np.zeros(members.n_cells) if observed.noise is None else observed.noise
        of_rows = (_errors_of_values if observed.gives_totals else _errors_of_labels)(pilot, X)
        width = of_rows.variances.shape[1]
        # With two classes, the noise is that of one count. Otherwise each count has its own.
        deviations = np.sqrt(noise * (2 if width == 2 else 1))[:, None]

        def draw() -> Array:
            added = deviations * rng.normal(size=(members.n_cells, width))
            own = members.cell_sums(np.sqrt(copies) * of_rows.draw(rng))
            return (own + added)[:, 0] if width == 1 else own + added - added.mean(1, keepdims=True)

        errors = np.stack([draw() for _ in range(n_splits)])
        errors = (errors - errors.mean(axis=0)) * np.sqrt(n_splits / (n_splits - 1))
        variances = members.cell_sums(copies * of_rows.variances).mean(axis=1) + noise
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
        name = "totals" if report.observed.gives_totals else "counts"
        moved = report.observed.arrays()[name] + factor * self.errors[fold]
        observed = report.observed.with_arrays({name: moved})
        report = replace(report, observed=observed.with_more_noise(factor**2 * self.variances))
        return as_combined_targets(replace(self.combined, report=report))[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.targets

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.targets.shape


class _RowErrors(NamedTuple):
    """The variance of each row's outcomes, (n, C), and a draw of their errors."""

    variances: Array
    draw: Callable[[np.random.Generator], Array]


def _errors_of_labels(pilot: Any, X: Any) -> _RowErrors:
    proba = pilot.predict_proba(X)

    def draw(rng: np.random.Generator) -> Array:
        own = np.sqrt(proba) * rng.normal(size=proba.shape)
        return own - proba * own.sum(axis=1, keepdims=True)

    return _RowErrors(proba * (1 - proba), draw)


def _errors_of_values(pilot: Any, X: Any) -> _RowErrors:
    regressor, rates = final_step(pilot)[0], pilot.predict(X)[:, None]
    variances = regressor.dispersion_ * FAMILIES[regressor.family]().slopes_at(rates)
    return _RowErrors(variances, lambda rng: np.sqrt(variances) * rng.normal(size=rates.shape))


def can_split_counts(y: Any) -> bool:
    """Tell whether targets are crossed reports of counts or totals."""
    combined = read_one_combination(y) if is_bag_targets(y) else None
    if combined is None:
        return False
    observed = combined.report.observed
    return (observed.gives_counts or observed.gives_totals) and are_crossed(y)


def on_split_counts(scoring: Any) -> Any:
    """Give the scorers that do for split counts what these do for held-out rows."""
    if isinstance(scoring, dict):
        return {name: on_split_counts(each) for name, each in scoring.items()}
    name = getattr(scoring, "name", None)
    if scoring is None or name in _OF_SQUARES or getattr(scoring, "is_of_rows", False):
        return scoring
    if name in _OF_LIKELIHOOD:
        return score_split_counts
    raise ValueError(
        f"These reports are crossed, so the search splits their counts, which {scoring!r} cannot "
        "score. Leave scoring at None, or name a metric of rows, such as 'roc_auc', or 'r2'."
    )


def score_split_counts(estimator: Any, X: Any, y: Any) -> float:
    """Give a cell's mean log-likelihood, in the form that no noise on its counts can bias."""
    logits = as_logits(estimator.predict_proba(X).astype(float))
    data, _ = read_training_rows(logits, y, None, None, None, classes=estimator.classes_)
    return -float(data.sum(summed_loss, LogPropMatch(), 1.0)[0] / data.bags.total_bags)
