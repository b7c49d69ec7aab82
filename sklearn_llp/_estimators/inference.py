"""What a fitted estimator can infer from bags: their rows' classes, and its own uncertainty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from sklearn_llp import _dask
from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._inference import coefficients
from sklearn_llp._inference.expected_counts import ExpectedCounts
from sklearn_llp._inference.likelihood_score import LikelihoodScore
from sklearn_llp._parameters import check_number
from sklearn_llp._progress import showing_progress
from sklearn_llp._statistics.count_errors import dispersion
from sklearn_llp._statistics.intervals import (
    FEW_BAGS,
    Estimate,
    warn_if_few,
    warn_of_survey_weights,
)
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._targets.supervision import read_supervision, require_counts, require_one_report
from sklearn_llp._training.overlapping import rows_in_bags
from sklearn_llp._validation.columns import show_some
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import UninformativeBagsWarning

_MOST_COEFFICIENTS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class CoefficientIntervals(Stored, PrintsAsTables):
    """The result of an estimator's ``coef_intervals``. It prints as a table.

    Attributes
    ----------
    coef, intercept : Estimate
        Their ``value``, ``low``, ``high`` and ``standard_error`` are shaped like the estimator's
        ``coef_`` and ``intercept_``.
    dispersion : float
        How many times as much the counts vary as those of independent rows would. It is NaN for
        targets that give no counts.
    confidence : float
        The intervals' level.
    feature_names : ndarray of shape (n_features,)
        The names of `coef`'s columns.
    classes : ndarray of shape (1,) or (n_classes,)
        The classes of `coef`'s rows.
    covariance : ndarray of shape (n_terms, n_terms)
        That of the values, in the order of ``np.column_stack([coef.value, intercept.value]).flat``:
        for each class, its features and then its intercept.
    """

    coef: Estimate
    intercept: Estimate
    dispersion: float
    confidence: float
    feature_names: Array
    classes: Array
    covariance: Array = None

    def _blocks(self) -> list[str | Table]:
        title = f"Unpenalised coefficients with {100 * self.confidence:g}% intervals."
        if np.isfinite(self.dispersion):
            title += (
                f" The counts vary {self.dispersion:.2f} times as much as independent rows' would."
            )
        blocks: list[str | Table] = [title]
        fields = ("value", "standard_error", "low", "high")
        for row, label in enumerate(self.classes):
            columns = [
                np.append(getattr(self.coef, field)[row], getattr(self.intercept, field)[row])
                for field in fields
            ]
            lines = zip([*self.feature_names, "intercept"], *columns, strict=True)
            body = [[str(name), *(f"{x:#.4g}" for x in numbers)] for name, *numbers in lines]
            blocks.append([[f"class {label}", "value", "standard error", "low", "high"], *body])
        return blocks


class InferenceMixin:
    """Methods of a fitted `BagClassifier` that are given bags again, so that it stores none."""

    @_dask.dispatch
    def posterior_proba(
        self: Any,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Give each row's probability of each class, given what was observed of its bags.

        Use it to label rows whose bags' counts are known, such as the training rows. It is
        sharper than :meth:`predict_proba`, most of all in small bags. The bags need not be random.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            As in :meth:`fit`. The bags may be new ones.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. Summed over a bag, with any multiplicity, they give its
            counts. If the counts or the labels behind them are noisy, they are the probabilities
            of the true classes, and give the expected true counts. A row that has a weight of
            zero, or is in a cut bag, keeps its :meth:`predict_proba`.

        Notes
        -----
        It is exact for two classes and whole counts, and a saddlepoint approximation otherwise.
        Given several reports, it is the least change to the probabilities that meets them all,
        after the finest exact one's own posterior.
        """
        logits = self._logits(X) * self._logit_scale
        bags, rows = self._bags_of(len(logits), y, proportions, bag_ids, sample_weight)
        if not self._takes_overlaps:
            require_one_report(bags, type(self).__name__)
        data, rows = rows_in_bags(logits, bags, rows)
        likelihood = self._likelihood(bags)
        result = likelihood.mean(logits)
        with showing_progress(self.verbose):
            result[rows] = data.posterior(likelihood)
        return result

    @_dask.dispatch
    def coef_intervals(
        self: Any,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> CoefficientIntervals:
        """Give standard errors and intervals for the coefficients of a linear likelihood fit.

        The values are the unpenalised coefficients that match the expected counts to the observed
        ones, or for other targets maximise the likelihood. The errors are the sandwich over bags,
        which allows for ``bag_effect_``, and holds even if that is wrong. Each interval is then
        stretched, if need be, to contain the penalised ``coef_``.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            The training data, as in :meth:`fit`.
        confidence : float, default=0.95
            The level of each interval.

        Returns
        -------
        CoefficientIntervals
            Its ``coef`` and ``intercept`` have ``value``, ``low``, ``high`` and
            ``standard_error``. With more than two classes, each feature's coefficients sum to
            zero. A coefficient that the bags do not determine has an infinite interval.
        """
        check_is_fitted(self)
        check_number("confidence", confidence, above=0, below=1)
        if not hasattr(self, "coef_"):
            raise ValueError("coef_intervals needs coefficients. Fit with model=Linear().")
        X = self._check_X(X, reset=False)
        bags, rows = self._bags_of(X.shape[0], y, proportions, bag_ids, sample_weight)
        require_one_report(bags, "coef_intervals")
        if not self._takes(bags):
            require_counts(bags, type(self).__name__)
        if not self._task(bags, self._likelihood(bags), self._learnt).objective.is_likelihood:
            raise ValueError(
                f"coef_intervals needs a likelihood fit, and this {type(self).__name__} is not "
                "one. Use BagLikelihoodClassifier, or for noisy labels method='forward'."
            )
        return _coef_intervals(self, self._terms.features(X[rows]), bags, confidence)

    def _estimates_rates(self) -> bool:
        """Tell whether the noise matrix is fitted, and so uncertain too."""
        return False

    def _bags_of(self: Any, n_rows: int, *supervision: Any, use: Any = "fit") -> tuple[Bags, Any]:
        """Read bags over the fitted classes. Also give an index of the rows that count."""
        known: Any = {"classes": self.classes_, "stated": self._stated_classes}
        bags, _, rows = read_supervision(
            *supervision, n_rows=n_rows, purpose=use, needs_counts=None, **known
        )
        return bags, slice(None) if rows is None else rows


def _coef_intervals(
    estimator: Any, X: Array, bags: Bags, confidence: float
) -> CoefficientIntervals:
    params = np.vstack([estimator.coef_.T, estimator.intercept_])
    if params.size > _MOST_COEFFICIENTS:
        raise ValueError(
            f"coef_intervals handles up to {_MOST_COEFFICIENTS} coefficients, but there are "
            f"{params.size}. Fit a model with only the features of interest."
        )
    if bags.observed.is_exact and bags.prior.min() <= 0:
        raise ValueError(
            f"The bags hold no rows of {show_some(estimator.classes_[bags.prior <= 0])}, so no "
            "finite coefficients fit them. Fit without that class, or use bags that have it."
        )
    X = X.astype(float) if sparse.issparse(X) else np.ascontiguousarray(X, dtype=float)
    basis = coefficients.Directions.of(X, bags)
    with_rates = estimator._estimates_rates()
    unknowns = basis.features.shape[1] + with_rates * bags.n_classes
    if bags.total_bags < unknowns + 1:
        raise ValueError(
            f"{bags.total_bags:g} bags cannot determine {unknowns} unknowns without a penalty. "
            "Use more bags, or fewer features."
        )
    likelihood, ratio = estimator._likelihood(bags), np.nan
    matrix = likelihood.noise_matrix(bags.n_classes)
    equations: Any = LikelihoodScore(X, bags, basis, likelihood.for_training())
    if bags.observed.gives_counts:
        equations = ExpectedCounts(X, bags, basis, matrix, estimator._effect, with_rates)
    point = coefficients.solve(equations, params)
    covariance, margin = coefficients.margins(equations, point, confidence)
    if bags.observed.gives_counts:
        ratio = dispersion(equations.proba(point) @ matrix, bags).value / (
            1 - unknowns / bags.total_bags
        )
    values = basis.matrix @ point
    ends = np.minimum(values - margin, params.ravel()), np.maximum(values + margin, params.ravel())
    tables = [x.reshape(params.shape) for x in (values, *ends, np.sqrt(np.diag(covariance)))]
    by_class = np.arange(params.size).reshape(params.shape).T.ravel()

    names = estimator.term_names_
    warn_of_survey_weights(bags, X)
    _warn_of_doubts(bags, unknowns, names, basis.is_dependent, np.isinf(tables[3][:-1]).any(1))
    return CoefficientIntervals(
        Estimate(*(table[:-1].T for table in tables)),
        Estimate(*(table[-1] for table in tables)),
        float(ratio),
        confidence,
        names,
        estimator.classes_[-bags.n_outputs :],
        covariance[np.ix_(by_class, by_class)],
    )


def _warn_of_doubts(
    bags: Bags, unknowns: int, names: Array, is_dependent: Array, is_undetermined: Array
) -> None:
    warn_if_few(bags.total_bags, "The coefficients rest")
    if FEW_BAGS <= bags.total_bags < 10 * unknowns:
        warn(
            f"There are only {bags.total_bags:g} bags for {unknowns} unknowns, so the intervals "
            "may be off centre. Use at least ten bags for each feature.",
            UninformativeBagsWarning,
        )
    if is_dependent.any():
        warn(
            f"The features {show_some(names[is_dependent])} are linearly dependent, so only "
            "contrasts of their coefficients mean anything. The intervals are for the smallest "
            "equivalent coefficients. Drop a column, as OneHotEncoder(drop='first') does.",
            UserWarning,
        )
    if is_undetermined.any():
        warn(
            f"The bags do not determine the coefficients of {show_some(names[is_undetermined])}, "
            "so their intervals are infinite. Drop or merge those features, or use more bags.",
            UninformativeBagsWarning,
        )
