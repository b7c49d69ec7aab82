"""The regressor, which learns single rows' values from bags' totals or means."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from sklearn_llp import _dask
from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import (
    BagEstimator,
    HasBagEffect,
    Learnt,
    attributes_of,
    learns_in_batches,
)
from sklearn_llp._estimators.docs import with_shared_docs
from sklearn_llp._estimators.results import ResultsMixin
from sklearn_llp._fitting.recipe import Trained, train, train_further
from sklearn_llp._fitting.stream import variances_in_stream
from sklearn_llp._inference.group_means import GroupMeans, Outputs
from sklearn_llp._inference.summary import Summary
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.gaussian import GaussianTotals
from sklearn_llp._objectives.poisson import PoissonTotals
from sklearn_llp._objectives.totals import OutcomeScale, TotalLikelihood
from sklearn_llp._parameters import check_choice
from sklearn_llp._statistics.bag_rates import BagRates, r2_of_means, shrink_rates
from sklearn_llp._statistics.fit_warnings import warn_if_uninformative
from sklearn_llp._statistics.ids_as_values import moments_of_ids, refuse_ids_as_values
from sklearn_llp._statistics.leaked_shares import refuse_shares_among_features
from sklearn_llp._targets.entries import exposures_of
from sklearn_llp._targets.supervision import Supervision
from sklearn_llp._targets.totals import read_totals
from sklearn_llp._training.crossed import rows_in_cells
from sklearn_llp._training.data import Data
from sklearn_llp._training.overlapping import rows_in_bags
from sklearn_llp._training.task import Task
from sklearn_llp.models._base import Model
from sklearn_llp.models._regressor import WrappedRegressor

FAMILIES: dict[str, type[TotalLikelihood]] = {"gaussian": GaussianTotals, "poisson": PoissonTotals}


@with_shared_docs
class BagLikelihoodRegressor(HasBagEffect, ResultsMixin, RegressorMixin, BagEstimator):
    """Learn a number for single rows from each bag's total or mean.

    It fits a generalised linear mixed model, or any other model with the same likelihood, to
    aggregated outcomes. With plain values and a linear model it is ridge or Poisson regression.
    See :doc:`/regression`.

    Parameters
    ----------
    {model}
        It may also be any regressor that takes ``sample_weight``, or a pipeline that ends in one.
        Its fitted clone is ``estimator_``.
    family : {"gaussian", "poisson"}, default="gaussian"
        "gaussian" is for any number. "poisson" has a log link, and a variance in proportion to
        the mean. It is for counts, and for amounts that cannot be negative.
    bag_effect : float or "auto", default="auto"
        The standard deviation of the bags' random intercept: in the outcome's unit for
        "gaussian", and as a share of the rate for "poisson". "auto" estimates it.
    {common}

    Attributes
    ----------
    bag_effect_ : float
        The deviation that was used.
    dispersion_ : float
        For "gaussian", the variance of a row about its prediction within a bag. For "poisson",
        that variance over the mean, which is one for independent events.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    l2_, feature_l2_, n_iter_
        With a linear model. Each model lists the attributes that it adds.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_llp import BagLikelihoodRegressor
    >>> rng = np.random.default_rng(0)
    >>> X, bag_ids = rng.normal(size=(4000, 2)), np.arange(4000) // 10
    >>> values = 50 + X @ [3, -2] + rng.normal(size=4000)
    >>> means = values.reshape(-1, 10).mean(axis=1)
    >>> BagLikelihoodRegressor().fit(X, bag_ids, means).coef_.round()
    array([ 3., -2.])
    """

    __metadata_request__fit: ClassVar = {"means": True, "bag_ids": True}
    __metadata_request__partial_fit: ClassVar = {"means": True, "bag_ids": True}

    _takes_overlaps = True

    #: The family at the fit, and the standard units that the model was trained in.
    _family: str
    _scale: OutcomeScale
    #: The mean and deviation of the bag ids, if `fit` was given numeric ones beside means.
    _id_moments: tuple[float, float] | None = None
    dispersion_: float

    def __init__(
        self,
        model: Any = None,
        family: str = "gaussian",
        bag_effect: float | str = "auto",
        *,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.family = family
        self.bag_effect = bag_effect
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from bags, or from plain values, which are bags of one.

        Call it as ``fit(X, bag_ids, means)``, ``fit(X, total_targets(...))`` or
        ``fit(X, values)``. Cross-validation needs the second form.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows, in any order. With a linear model, a Dask DataFrame or Array also serves.
        y : array-like of shape (n_rows,), default=None
            Bag ids if `means` is given. Otherwise total targets, or each row's value.
        means : array-like, dict, Series or DataFrame, default=None
            Each bag's mean: for each bag in the order of the sorted ids, for each row, or keyed
            by id. For totals, use :func:`total_targets`.
        bag_ids : array-like of shape (n_rows,), default=None
            Bag ids or total targets, in place of `y`.
        sample_weight : array-like of shape (n_rows,), default=None
            The number of identical rows that each row stands for. Total targets carry this
            themselves, as their multiplicity.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before.
        """
        return self._fit(X, y, means, bag_ids, sample_weight)

    @available_if(learns_in_batches)
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over a batch of whole bags, going on from what was learnt before.

        Only an estimator whose model is :class:`~sklearn_llp.models.OnlineLinear` has this. The
        first batch sets the scale of the steps, so it should hold some tens of bags.

        Parameters
        ----------
        X, y, means, bag_ids, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(X, y, means, bag_ids, sample_weight)

    @_dask.dispatch
    def predict(self, X: Any) -> Array:
        """Give each row's expected value in a new bag, for one unit of exposure.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows. No bags are needed.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        raw = self._logits(X)
        return FAMILIES[self._family]().mean(raw[:, 0])

    @_dask.dispatch
    def posterior_mean(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Share each bag's total out among its rows.

        Gaussian rows share what the predictions miss equally, or by their exposure, and Poisson
        rows in proportion to their predictions.

        Parameters
        ----------
        X, y, means, bag_ids, sample_weight
            As in :meth:`fit`. The bags may be new ones.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's own amount, for all its exposure. Summed over a bag, with any multiplicity,
            they give an exact total, and go part of the way to a noisy one. A row that has a
            weight of zero, or is in a cut bag, keeps its prediction.
        """
        raw = self._logits(X)
        bags, rows = self._bags_of(len(raw), y, means, bag_ids, sample_weight)
        data, rows = rows_in_bags(raw, bags, rows)
        likelihood = self._likelihood(bags)
        rates = likelihood.mean(raw)
        rates[rows] = data.posterior(likelihood)
        exposure = exposures_of(y if bag_ids is None else bag_ids)
        return rates[:, 0] * (1 if exposure is None else exposure)

    def bag_rates(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> BagRates:
        """Shrink each bag's observed mean or rate towards the model's, as for a map.

        A small bag's own rate is mostly chance, so it is shrunk far, and a large one's hardly.

        Parameters
        ----------
        X, y, means, bag_ids, sample_weight
            As in :meth:`fit`. The bags may be new ones.

        Returns
        -------
        BagRates
            It has ``bag_ids``, ``observed``, ``predicted``, ``shrunk`` and ``to_frame()``.
        """
        data = self._raw_in_bags(X, y, means, bag_ids, sample_weight)
        likelihood = self._likelihood(data.bags)
        likelihood.check(data.bags)
        return shrink_rates(likelihood, data)

    @_dask.dispatch
    def summary(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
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
        X, y, means, bag_ids, sample_weight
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
        return self._summary(X, (y, means, bag_ids, sample_weight), feature_names, confidence)

    @_dask.dispatch
    def group_means(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
        *,
        by: Any = None,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
        confidence: float = 0.95,
        aggregation_bias: float = 0.25,
    ) -> GroupMeans:
        """Estimate these rows' mean in each group, which with an exposure is a rate.

        It is the mean of the rows' posteriors given their bags, and needs a ``Linear`` or
        ``Smooth`` fit. Groups that are not among the features first get effects of their own.
        See :doc:`/summaries`.

        Parameters
        ----------
        X, y, means, bag_ids, sample_weight
            The training data, as in :meth:`fit`.
        by : str, list of str, array-like of shape (n_rows,) or data frame, default=None
            Each row's group: the name of a column of X or several, or the values themselves. With
            None, all rows are one group. A row with a missing value is in no group.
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
        supervision = y, means, bag_ids, sample_weight
        return self._group_means(X, supervision, by, Outputs([0]), confidence, aggregation_bias)

    def score(
        self,
        X: Any,
        y: Any = None,
        means: Any = None,
        *,
        bag_ids: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Give R² on plain values, or on bags the R² of their means, weighted by their sizes.

        On random bags that estimates the rows' own R². On any bags, the true expected values
        have the best expected score. A single bag is compared with the mean in training.

        Parameters
        ----------
        X, y, means, bag_ids, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
            At most one. Higher is better.
        """
        data = self._raw_in_bags(X, y, means, bag_ids, sample_weight)
        bags, likelihood = data.bags, self._likelihood(data.bags)
        usual = float(likelihood.mean(np.array(self._scale.origin)))
        score = r2_of_means(data.for_each_bag(likelihood.moments)[:, 0], bags, usual)
        if score < 0 and bags.are_labels and self._id_moments is not None:
            refuse_ids_as_values(bags.observed.totals, *self._id_moments)
        return score

    @property
    def coef_(self) -> Array:
        """A linear model's coefficients, of shape (n_features,). For "poisson", on the log rate."""
        return self._fitted.coef_[0]  # type: ignore[attr-defined]

    @property
    def intercept_(self) -> float:
        """A linear model's intercept."""
        return float(self._fitted.intercept_[0])  # type: ignore[attr-defined]

    def _read_training_data(
        self, X: Any, supervision: tuple[Any, ...], earlier: Learnt
    ) -> tuple[Data, Learnt]:
        check_choice("family", self.family, tuple(FAMILIES))
        if earlier.get("_family", self.family) != self.family:
            raise ValueError("family has changed since the first batch. Call fit to start again.")
        reader = _Standardiser(
            FAMILIES[self.family](), self._model({})._has_intercept, earlier.get("_scale")
        )
        data = self._read_totals(X, *supervision, reset=not earlier, reader=reader)
        moments = None if supervision[1] is None else moments_of_ids(data.bags)
        return data, {"_family": self.family, "_scale": reader.scale, "_id_moments": moments}

    @_dask.dispatch
    def _read_totals(self, X: Any, *supervision: Any, reset: bool, reader: Any) -> Data:
        given, X = X, self._check_X(X, reset=reset)
        bags, _, rows = reader(*supervision, n_rows=X.shape[0])
        refuse_shares_among_features(given, bags, rows, reader.scale)
        return rows_in_cells(X, bags, rows, FAMILIES[self.family]())

    @_dask.dispatch
    def _raw_in_bags(self, X: Any, *supervision: Any) -> Data:
        """Give the fitted function's raw outputs beside the bags, in their own units."""
        raw = self._logits(X)
        bags, _, rows = read_totals(*supervision, n_rows=len(raw))
        return rows_in_bags(raw, bags, rows)[0]

    def _foreign_model(self, learnt: Learnt) -> Model:
        return WrappedRegressor(self.model, learnt.get("_scale"))

    def _warn_if_uninformative(self, bags: Bags) -> None:
        warn_if_uninformative(bags)

    def _task(self, bags: Bags, likelihood: Likelihood, learnt: Learnt) -> Task:
        return Task.of_likelihood(likelihood, likelihood, may_start=True)

    def _train(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        task = self._task(data.bags, self._free_likelihood(data.bags, learnt), learnt)
        trained = train(model, task, data, seed=self._seed(), verbose=self.verbose)
        return _in_given_units(trained, learnt["_scale"])

    def _train_further(self, model: Model, data: Data, learnt: Learnt) -> Learnt:
        scale, n_seen = learnt["_scale"], learnt.get("_bags_seen", 0.0)
        likelihood, previous = self._free_likelihood(data.bags, learnt), None
        if "_fitted" in learnt:
            previous = learnt["_fitted"].rescaled(1 / scale.unit, -scale.origin / scale.unit)
            so_far = learnt["dispersion_"] / scale.dispersion_unit, learnt["_effect"] / scale.unit
            likelihood = variances_in_stream(likelihood, data, previous, *so_far, n_seen)
        task = self._task(data.bags, likelihood.fixed(), learnt)
        earlier = None if previous is None else Trained(previous, task)
        options: Any = {"seed": self._seed(), "verbose": self.verbose}
        return _in_given_units(train_further(model, task, data, earlier, n_seen, **options), scale)

    def _fixed_task(self, y: Any) -> tuple[Task, Supervision]:
        """Read targets without features. Give their task, under the fitted or given variances."""
        read = read_totals(y, n_rows=len(y))
        if self.__sklearn_is_fitted__():
            likelihood = self._likelihood(read.bags)
        else:
            check_choice("family", self.family, tuple(FAMILIES))
            likelihood = FAMILIES[self.family](deviation=self._given_effect(read.bags) or 0.0)
        likelihood.check(read.bags)
        return self._task(read.bags, likelihood, self._learnt), read

    def _free_likelihood(self, bags: Bags, learnt: Learnt) -> TotalLikelihood:
        """Give the likelihood in standard units, with its variances still to be fitted."""
        scale, effect = learnt["_scale"], self._given_effect(bags)
        family = FAMILIES[learnt["_family"]](penalty_unit=scale.total_unit / scale.unit)
        return family.freed(bags, effect and effect / scale.unit)

    def _likelihood(self, bags: Bags) -> TotalLikelihood:
        return FAMILIES[self._family](self.dispersion_, self._effect, raw_unit=self._scale.unit)

    def _scale_names(self) -> tuple[str, str | None]:
        is_poisson = self._family == "poisson"
        return ("Poisson regression", "rate ratio") if is_poisson else ("Linear regression", None)

    def _bags_of(self, n_rows: int, *supervision: Any) -> tuple[Bags, Any]:
        """Read bags in their own units. Also give an index of the rows that count."""
        bags, _, rows = read_totals(*supervision, n_rows=n_rows)
        self._likelihood(bags).check(bags)
        return bags, slice(None) if rows is None else rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family == "poisson"
        return tags


class _Standardiser:
    """Reads totals into standard units, which the first totals that it reads determine."""

    def __init__(
        self, family: TotalLikelihood, has_intercept: bool, scale: OutcomeScale | None
    ) -> None:
        self.family, self._has_intercept, self.scale = family, has_intercept, scale

    def __call__(self, y: Any, means: Any, bag_ids: Any, weights: Any, n_rows: int) -> Supervision:
        read = read_totals(y, means, bag_ids, weights, n_rows=n_rows, to_fit=True)
        bags, exposure, typical = read.bags, exposures_of(y if bag_ids is None else bag_ids), 1.0
        if exposure is not None:
            exposure = exposure if read.rows is None else exposure[read.rows]
            typical = float(bags.multiplicities.sum() / np.sum(bags.multiplicities / exposure))
        return read._replace(bags=self.standardised(bags, typical))

    def standardised(self, bags: Bags, mean_exposure: float) -> Bags:
        self.family.check(bags)
        if self.scale is None:
            self.scale = self.family.scale_of(
                bags, mean_exposure, has_intercept=self._has_intercept
            )
        return self.scale.standardised(bags)


def _in_given_units(trained: Trained, scale: OutcomeScale) -> Learnt:
    """Turn the result of training in standard units into the estimator's attributes."""
    likelihood: Any = trained.task.likelihood
    return attributes_of(trained) | {
        "_fitted": trained.fitted.rescaled(scale.unit, scale.origin),
        "_effect": likelihood.deviation * scale.unit,
        "dispersion_": likelihood.dispersion * scale.dispersion_unit,
    }
