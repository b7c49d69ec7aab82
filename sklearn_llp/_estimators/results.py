"""What any estimator reports of its posterior: a summary of the terms, and groups' means."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import or_constant
from sklearn_llp._inference.columns import columns_of, count_coefficients, linear_form
from sklearn_llp._inference.covariance import MOST_COEFFICIENTS, Covariance
from sklearn_llp._inference.doubts import warn_of_doubts
from sklearn_llp._inference.group_means import GroupMeans, Outputs
from sklearn_llp._inference.group_totals import need_own_terms
from sklearn_llp._inference.groups import read_groups
from sklearn_llp._inference.mode import Mode
from sklearn_llp._inference.nuisance import Nuisance
from sklearn_llp._inference.summary import Summary
from sklearn_llp._parameters import check_number
from sklearn_llp._statistics.checked_totals import CheckedRows
from sklearn_llp._training.overlapping import rows_in_bags


class ResultsMixin:
    """Methods that are given the training data again, so that the estimator stores none.

    An estimator that has them writes `_bags_of` and `_scale_names`, and gives `_summary` and
    `_group_means` their public signatures.
    """

    def _summary(
        self: Any, X: Any, supervision: tuple[Any, ...], feature_names: Any, confidence: float
    ) -> Summary:
        check_number("confidence", confidence, above=0, below=1)
        mode, checked, _ = self._mode("summary", X, *supervision)
        names = self._column_names(feature_names)
        columns = [] if X is None else columns_of(self._fitted, checked, names, mode)
        covariance = Covariance.of(mode)
        warn_of_doubts(mode, covariance, columns)
        regression, ratio_name = self._scale_names()
        return Summary._of(
            mode,
            covariance,
            columns,
            classes=getattr(self, "classes_", None),
            confidence=confidence,
            title=f"{regression}, {type(self._model(self._learnt)).__name__}",
            ratio_name=ratio_name,
        )

    def _group_means(
        self: Any,
        X: Any,
        supervision: tuple[Any, ...],
        by: Any,
        shown: Outputs,
        confidence: float,
        aggregation_bias: float,
    ) -> GroupMeans:
        check_number("confidence", confidence, above=0, below=1)
        check_number("aggregation_bias", aggregation_bias, at_least=0)
        mode, checked, rows = self._mode("group_means", X, *supervision)
        names, groups = read_groups(by, X, checked.shape[0], rows, mode.copies)
        if need_own_terms(mode, groups):
            n_coefficients = (len(mode.coef) + groups.n_groups) * mode.coef.shape[1]
            _check_size("group_means", n_coefficients, "Each group has one, so merge groups.")
            mode = mode.with_terms(groups.indicators.T, self._seed())
        covariance = Covariance.of(mode)
        warn_of_doubts(mode, covariance, [])
        options = {"confidence": confidence, "aggregation_bias": aggregation_bias}
        known = self._checked_rows(mode)
        return GroupMeans._of(mode, covariance, groups, names, shown, checked=known, **options)

    def _mode(self: Any, method: str, X: Any, *supervision: Any) -> tuple[Mode, Any, Any]:
        """Rebuild the fit. Also give the checked rows, and an index of those that count."""
        check_is_fitted(self)
        fitted, learnt, name = self._fitted, self._learnt, type(self).__name__
        if (n_coefficients := count_coefficients(fitted)) is None:
            raise ValueError(
                f"{method} needs the posterior of a model's coefficients, and this {name}'s model "
                "has none. Fit with model=Linear(), or for curves model=Smooth()."
            )
        _check_size(method, n_coefficients, "Fit fewer features, as after TruncatedSVD.")
        X = self._check_X(or_constant(X, supervision), reset=False)
        bags, rows = self._bags_of(X.shape[0], *supervision)
        self._check_targets(bags)
        likelihood = self._likelihood(bags)

        def objective_of(likelihood: Any) -> Any:
            return self._task(bags, likelihood.for_inference(), learnt).objective

        if not objective_of(likelihood).is_likelihood:
            raise ValueError(
                f"{method} needs a likelihood fit, and this {name} is not one. Use "
                "BagLikelihoodClassifier, or for noisy labels method='forward'."
            )
        # The penalties are those of the standard units that the model was trained in.
        features, coef, intercept, l2 = linear_form(fitted, X)
        data, rows = rows_in_bags(features, bags, rows)
        nuisance = tuple(self._nuisance(bags))
        mode = Mode(
            data,
            data.once.bags.row_copies,
            coef,
            intercept,
            l2 / likelihood.unit**2,
            likelihood,
            objective_of,
            nuisance,
        )
        if fitted.has_context:
            # The estimates stay the stored ones, from which the refit differs by its tolerance.
            mode = mode.with_context(self._seed())
            refitted = np.vstack([coef, mode.coef[len(coef) :]])
            mode = replace(mode, coef=refitted, intercept=intercept)
        return mode.without_outliers() if self._given_effect(bags) is None else mode, X, rows

    def _column_names(self: Any, given: Sequence[str] | None) -> list[str]:
        unnamed = [f"x{column}" for column in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", unnamed) if given is None else given
        if np.shape(names) != (len(unnamed),):
            raise ValueError(
                f"feature_names must be a list with a name for each of the {len(unnamed)} columns "
                f"of X; got {np.size(names)}."
            )
        return [str(each) for each in names]

    def _check_targets(self, bags: Bags) -> None:
        """Refuse targets that the estimator could not have been fitted to."""

    def _checked_rows(self, mode: Mode) -> CheckedRows | None:
        """Give the rows' checked classes, if the model alone cannot vouch for groups' shares."""
        return None

    def _nuisance(self, bags: Bags) -> list[Nuisance]:
        """List the likelihood's fitted parameters that bear on the coefficients."""
        return []


def _check_size(method: str, n_coefficients: int, remedy: str) -> None:
    if n_coefficients > MOST_COEFFICIENTS:
        raise ValueError(
            f"{method} handles up to {MOST_COEFFICIENTS:,} coefficients, but there are "
            f"{n_coefficients:,}. {remedy}"
        )
