"""What any estimator reports of its posterior: a summary of the terms, and groups' means."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sklearn_llp import _dask
from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._inference.columns import columns_of, count_coefficients, linear_form
from sklearn_llp._inference.covariance import MOST_COEFFICIENTS, Covariance
from sklearn_llp._inference.doubts import warn_of_doubts, warn_of_weights
from sklearn_llp._inference.group_means import GroupMeans
from sklearn_llp._inference.group_totals import need_own_terms
from sklearn_llp._inference.groups import read_groups
from sklearn_llp._inference.mode import Mode
from sklearn_llp._inference.nuisance import Nuisance
from sklearn_llp._inference.summary import Summary
from sklearn_llp._parameters import check_number
from sklearn_llp._training.overlapping import rows_in_bags


class ResultsMixin:
    """Methods that are given the training data again, so that the estimator stores none.

    An estimator that has them writes `_bags_of` and `_scale_names`.
    """

    @_dask.dispatch
    def summary(
        self: Any,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        confidence: float = 0.95,
    ) -> Summary:
        """Give the table of a ``Linear`` or ``Smooth`` fit: its terms, intervals and tests.

        The estimates are the fitted, penalised coefficients. See :doc:`/summaries`.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            The training data, as in :meth:`fit`. Fractional weights are sampling weights.
        feature_names : list of str, default=None
            The names of the columns of X, in place of any that it had in :meth:`fit`. For the last
            step of a pipeline, pass ``pipeline[:-1].get_feature_names_out()``.
        confidence : float, default=0.95
            The level of each interval.

        Returns
        -------
        Summary
            It prints as a table, and has ``to_frame()``.
        """
        check_number("confidence", confidence, above=0, below=1)
        mode, X, _ = self._mode("summary", X, y, proportions, bag_ids, sample_weight)
        columns = columns_of(self._fitted, X, self._column_names(feature_names), mode)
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

    @_dask.dispatch
    def group_means(
        self: Any,
        X: Any,
        y: Any = None,
        proportions: Any = None,
        *,
        by: Any = None,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        confidence: float = 0.95,
        aggregation_bias: float = 0.25,
    ) -> GroupMeans:
        """Estimate these rows' share of a class, or their mean, in each group.

        It is the mean of the rows' posteriors given their bags, and needs a ``Linear`` or
        ``Smooth`` fit. Groups that the features do not determine first get an effect of their own.
        See :doc:`/summaries`.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            The training data, as in :meth:`fit`.
        by : str, list of str, array-like of shape (n_rows,) or data frame, default=None
            Each row's group: the name of a column of X or several, or the values themselves. With
            None, all rows are one group. A row with a missing value is in no group.
        pos_label : class, default=None
            For a classifier, the class whose share to give. By default it is the second of two
            classes, or each of more.
        confidence : float, default=0.95
            The level of each interval.
        aggregation_bias : float, default=0.25
            How far the bags' random intercept may follow their make-up, as a correlation. It
            widens the intervals to allow for the :term:`ecological fallacy`. Zero trusts the model.

        Returns
        -------
        GroupMeans
            It prints as a table, and has ``to_frame()`` and ``difference(first, second)``.
        """
        check_number("confidence", confidence, above=0, below=1)
        check_number("aggregation_bias", aggregation_bias, at_least=0)
        mode, checked, rows = self._mode("group_means", X, y, proportions, bag_ids, sample_weight)
        shown = self._shown_outputs(pos_label)
        names, groups = read_groups(by, X, checked.shape[0], rows, mode.copies)
        if need_own_terms(mode.data, groups):
            _check_size("group_means", mode.params.size + groups.n_groups * mode.coef.shape[1])
            mode = mode.with_terms(groups.indicators.T, self._seed())
        covariance = Covariance.of(mode)
        warn_of_doubts(mode, covariance, [])
        options = {"confidence": confidence, "aggregation_bias": aggregation_bias}
        return GroupMeans._of(mode, covariance, groups, names, **shown, **options)

    def _mode(self: Any, method: str, X: Any, *supervision: Any) -> tuple[Mode, Any, Any]:
        """Rebuild the fit. Also give the checked rows, and an index of those that count."""
        check_is_fitted(self)
        fitted, learnt, name = self._fitted, self._learnt, type(self).__name__
        if (n_coefficients := count_coefficients(fitted)) is None:
            raise ValueError(
                f"{method} needs the posterior of a model's coefficients, and this {name}'s model "
                "has none. Fit with model=Linear(), or for curves model=Smooth()."
            )
        _check_size(method, n_coefficients)
        X = self._check_X(X, reset=False)
        bags, rows = self._bags_of(X.shape[0], *supervision)
        self._check_targets(bags)
        likelihood = self._likelihood(bags)

        def objective_of(likelihood: Any) -> Any:
            return self._task(bags, likelihood, learnt).objective

        if not objective_of(likelihood).is_likelihood:
            raise ValueError(
                f"{method} needs a likelihood fit, and this {name} is not one. Use "
                "BagLikelihoodClassifier, or for noisy labels method='forward'."
            )
        features, coef, intercept, l2 = linear_form(fitted, X)
        data, rows = rows_in_bags(features, bags, rows)
        warn_of_weights(bags, data.X)
        nuisance = tuple(self._nuisance(bags))
        mode = Mode(
            data, data.once.bags.row_copies, coef, intercept, l2, likelihood, objective_of, nuisance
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

    def _nuisance(self, bags: Bags) -> list[Nuisance]:
        """List the likelihood's fitted parameters that bear on the coefficients."""
        return []

    def _shown_outputs(self, pos_label: Any) -> dict[str, Any]:
        """Say which outputs `group_means` reports, and what they are."""
        if pos_label is not None:
            raise ValueError("pos_label names a class, and a regressor has none. Leave it out.")
        limits: Array = (-np.inf, np.inf)
        return {"outputs": [0], "classes": None, "is_complement": False, "limits": limits}


def _check_size(method: str, n_coefficients: int) -> None:
    if n_coefficients > MOST_COEFFICIENTS:
        raise ValueError(
            f"{method} handles up to {MOST_COEFFICIENTS:,} coefficients, but there are "
            f"{n_coefficients:,}. Fit a model with fewer features, as after TruncatedSVD."
        )
