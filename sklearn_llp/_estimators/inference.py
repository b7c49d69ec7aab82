"""What a fitted estimator can infer from bags: their rows' classes, and its own uncertainty."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sklearn_llp import _dask
from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.results import ResultsMixin
from sklearn_llp._inference.columns import columns_of
from sklearn_llp._inference.covariance import Covariance, student_interval
from sklearn_llp._inference.doubts import warn_of_doubts
from sklearn_llp._inference.group_means import GroupMeans, Outputs
from sklearn_llp._inference.nuisance import Nuisance, of_random_intercept
from sklearn_llp._inference.summary import Summary
from sklearn_llp._parameters import check_number
from sklearn_llp._progress import showing_progress
from sklearn_llp._statistics.count_errors import dispersion
from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._targets.answer_entries import check_answers_match
from sklearn_llp._targets.supervision import read_supervision, require_counts, require_one_report
from sklearn_llp._training.overlapping import rows_in_bags
from sklearn_llp._validation.columns import show, show_some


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
        title = f"Coefficients with {100 * self.confidence:g}% intervals."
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


class InferenceMixin(ResultsMixin):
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
        check_answers_match(X, len(logits), y)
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
        return self._summary(X, (y, proportions, bag_ids, sample_weight), feature_names, confidence)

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
        """Estimate these rows' share of a class in each group.

        It is the mean of the rows' posteriors given their bags, and needs a ``Linear`` or
        ``Smooth`` fit. Groups that are not among the features first get effects of their own.
        See :doc:`/summaries`.

        Parameters
        ----------
        X, y, proportions, bag_ids, sample_weight
            The training data, as in :meth:`fit`.
        by : str, list of str, array-like of shape (n_rows,) or data frame, default=None
            Each row's group: the name of a column of X or several, or the values themselves. With
            None, all rows are one group. A row with a missing value is in no group.
        pos_label : class, default=None
            The class whose share to give. By default it is the second of two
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
        supervision, shown = (y, proportions, bag_ids, sample_weight), self._shown(pos_label)
        return self._group_means(X, supervision, by, shown, confidence, aggregation_bias)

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

        The values are ``coef_`` and ``intercept_``, and the covariance is that of :meth:`summary`,
        which is easier to read. Use this one for arrays in the shape of ``coef_``.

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
            zero. A constant feature's coefficient has an infinite interval.
        """
        check_number("confidence", confidence, above=0, below=1)
        check_is_fitted(self)
        if not hasattr(self, "coef_"):
            raise ValueError(
                "coef_intervals needs coefficients. Fit with model=Linear(), or for Smooth call "
                "summary."
            )
        mode, X, _ = self._mode("coef_intervals", X, y, proportions, bag_ids, sample_weight)
        covariance, bags = Covariance.of(mode), mode.data.bags
        warn_of_doubts(
            mode, covariance, columns_of(self._fitted, X, self._column_names(None), mode)
        )

        n_outputs, n_terms = self.coef_.shape
        terms = np.eye(len(mode.params))[[*range(n_terms), -1]]
        terms[-1, :-1] = -mode.mean * mode.data.feature_stats.is_varying
        values = np.column_stack([self.coef_, self.intercept_])
        errors = covariance.errors(mode, terms, np.eye(n_outputs)).T
        tables = astuple(student_interval(values, errors, confidence, covariance.residual_freedom))
        root = (
            covariance.loadings(terms, mode.free_logits.T).swapaxes(0, 1).reshape(values.size, -1)
        )
        matrix = root @ root.T
        np.fill_diagonal(matrix, errors.ravel() ** 2)

        ratio = np.nan
        if bags.has_disjoint_counts:
            recorded = mode.likelihood.mean(mode.logits) @ mode.likelihood.noise_matrix(
                bags.n_classes
            )
            spent = covariance.effective_freedom.sum() / (bags.n_classes - 1) / bags.total_bags
            ratio = dispersion(recorded, bags).value / max(1 - spent, 1e-3)
        return CoefficientIntervals(
            Estimate(*(table[:, :-1] for table in tables)),
            Estimate(*(table[:, -1] for table in tables)),
            float(ratio),
            confidence,
            self.term_names_,
            self.classes_[-n_outputs:],
            matrix,
        )

    def _scale_names(self: Any) -> tuple[str, str]:
        """Name the regression, and the exponential of a coefficient."""
        kind = "Logistic" if len(self.classes_) == 2 else "Multinomial logistic"
        return f"{kind} regression", "odds ratio"

    def _check_targets(self: Any, bags: Bags) -> None:
        if not self._takes_overlaps:
            require_one_report(bags, type(self).__name__)
        if not self._takes(bags):
            require_counts(bags, type(self).__name__)

    def _nuisance(self: Any, bags: Bags) -> list[Nuisance]:
        # A steeper model and a larger random intercept give the counts the same variance.
        is_fitted = self._effect and self._given_effect(bags) is None and bags.reports is None
        plain = self._plain_likelihood(bags, self._learnt)
        return [of_random_intercept(plain, self._effect)] if is_fitted else []

    def _shown(self: Any, pos_label: Any) -> Outputs:
        check_is_fitted(self)
        classes = self.classes_.tolist()
        if pos_label is not None and pos_label not in classes:
            raise ValueError(
                f"pos_label must be one of the classes, {show_some(self.classes_, limit=20)}; got "
                f"{show(pos_label)}."
            )
        is_binary = len(classes) == 2
        if pos_label is None and is_binary:
            pos_label = (self.classes_ if self._stated_classes is None else self._stated_classes)[1]
        shown = classes if pos_label is None else [classes[classes.index(pos_label)]]
        outputs = [0] if is_binary else [classes.index(each) for each in shown]
        return Outputs(outputs, shown, is_binary and shown == classes[:1])

    def _bags_of(self: Any, n_rows: int, *supervision: Any, use: Any = "fit") -> tuple[Bags, Any]:
        """Read bags over the fitted classes. Also give an index of the rows that count."""
        known: Any = {"classes": self.classes_, "stated": self._stated_classes}
        bags, _, rows = read_supervision(
            *supervision, n_rows=n_rows, purpose=use, needs_counts=None, **known
        )
        return bags, slice(None) if rows is None else rows
