"""scikit-learn's searches, with a splitter and a score that suit bags and noisy labels."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn import get_config
from sklearn.base import clone, is_regressor
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
)
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from sklearn_llp._storage import Stored
from sklearn_llp._targets.counts import bag_targets
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._targets.supervision import check_arguments, refuse_extras
from sklearn_llp._targets.totals import check_total_arguments, total_targets
from sklearn_llp._validation.columns import as_column
from sklearn_llp._validation.frames import indexable_rows
from sklearn_llp._warn import silencing
from sklearn_llp.exceptions import NoiseRatesWarning
from sklearn_llp.model_selection._fission import SplitCounts, can_split_counts, on_split_counts
from sklearn_llp.model_selection._numbers import with_numbers_parsed
from sklearn_llp.model_selection._search_scoring import SearchScoring, stand_in
from sklearn_llp.model_selection._split import BagKFold


class _BagSearch(Stored):
    """What the two searches add to scikit-learn's."""

    # As for the estimators, so that a search around this one cannot score it without the shares.
    __metadata_request__fit: ClassVar = {"proportions": True, "bag_ids": True}
    __metadata_request__score: ClassVar = {"means": None}

    estimator: Any
    cv: Any
    scoring: Any
    refit: Any
    scorer_: Any
    best_estimator_: Any

    def fit(
        self, X: Any, y: Any = None, proportions: Any = None, *, bag_ids: Any = None, **params: Any
    ) -> Self:
        """Run the search.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        y, proportions, bag_ids
            As in an estimator's ``fit``: bag ids and proportions, any targets, or labels. A
            regressor's means take the place of the proportions.
        **params : dict
            As in scikit-learn's search, such as ``groups``. Beside proportions,
            ``sample_weight`` is the rows' multiplicity.

        Returns
        -------
        self
            The fitted search. After an error, it is as it was before.
        """
        X, y = indexable_rows(X), _as_targets(self.estimator, y, proportions, bag_ids, params)
        keeps_groups = is_bag_targets(y) or params.get("groups") is not None
        candidates = [
            clone(self.estimator).set_params(**clone(dict(each), safe=False))
            for each in self._candidates()
        ]
        X = with_numbers_parsed(X, candidates)
        context = self.estimator, candidates, X, y, params.get("sample_weight")
        search = self._copy_with(SearchScoring(*context).resolve(self.scoring), keeps_groups)
        scoring, is_open = search.scoring, self.cv is None or isinstance(self.cv, Integral)
        if is_open and params.get("groups") is None and can_split_counts(y):
            search.scoring = on_split_counts(scoring)
            pilot = clone(self.estimator).fit(X, y, **params)
            y = SplitCounts.of(as_column(y, "y"), pilot, X, search.cv.n_splits)
            search.cv = list(y.splits())
        super(_BagSearch, search).fit(X, y, **params)  # type: ignore[misc]
        if isinstance(y, SplitCounts) and scoring is not None:
            search.scorer_ = scoring
        # Only now does this search change, so an error or an interruption leaves it as it was.
        self.__dict__ = vars(search) | {"cv": self.cv, "scoring": self.scoring}
        return self

    def score(
        self, X: Any, y: Any = None, proportions: Any = None, *, bag_ids: Any = None, **params: Any
    ) -> float:
        """Score the best estimator as the search scored its candidates.

        Parameters
        ----------
        X, y, proportions, bag_ids, **params
            As in :meth:`fit`.

        Returns
        -------
        float
            Higher is better. By default it is a log-likelihood. For the accuracy, call
            ``best_estimator_.score``.
        """
        y = _as_targets(self.estimator, y, proportions, bag_ids, params)
        if "sample_weight" not in params or get_config()["enable_metadata_routing"]:
            return super().score(X, y, **params)  # type: ignore[misc]
        # Without routing, scikit-learn passes the weights to the scorer only in `fit`.
        check_is_fitted(self, "best_estimator_", msg="score needs a fit with refit on.")
        scorer = self.scorer_[self.refit] if isinstance(self.scorer_, dict) else self.scorer_
        score = scorer(self.best_estimator_, X, y, **params)
        return score[self.refit] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Say what the search's estimator, scorer and splitter ask for.

        Returns
        -------
        MetadataRouter
            By default, the folds ask for ``groups``, and the score for ``sample_weight``.
        """
        search = self._copy_with(stand_in(self.scoring, self.estimator), keeps_groups=True)
        router = super(_BagSearch, search).get_metadata_routing()  # type: ignore[misc]
        return router.add_self_request(self)

    def _copy_with(self, scoring: Any, keeps_groups: bool) -> Self:
        """Make an unfitted copy that has settled what scikit-learn reads from the parameters."""
        search = object.__new__(type(self))
        vars(search).update({k: v for k, v in vars(self).items() if not k.endswith("_")})
        search.scoring = scoring
        if keeps_groups and (self.cv is None or isinstance(self.cv, Integral)):
            search.cv = BagKFold(5 if self.cv is None else int(self.cv))
        return search

    def _run_search(self, evaluate_candidates: Any, *, callback_ctx: Any = None) -> None:
        options = {} if callback_ctx is None else {"callback_ctx": callback_ctx}  # new in 1.9
        # Only the best candidate need say, at its refit, that the data cannot tell the rates.
        with silencing(NoiseRatesWarning):
            super()._run_search(evaluate_candidates, **options)  # type: ignore[misc]

    def _candidates(self) -> Iterable[Mapping[str, Any]]:
        raise NotImplementedError


def _as_targets(
    estimator: Any, y: Any, proportions: Any, bag_ids: Any, params: dict[str, Any]
) -> Any:
    """Pack a direct call, taking its weights, and any `means`, out of `params`."""
    given = y if bag_ids is None else bag_ids
    if is_regressor(estimator):
        means = params.pop("means", None) if proportions is None else proportions
        check_total_arguments(y, means, bag_ids, params.get("sample_weight"))
        if means is None:
            return given
        return total_targets(given, means=means, multiplicity=params.pop("sample_weight", None))
    check_arguments(y, proportions, bag_ids)
    if is_bag_targets(given):
        refuse_extras(given, proportions, params.get("sample_weight"))
    elif proportions is not None:
        return bag_targets(given, proportions, multiplicity=params.pop("sample_weight", None))
    return given


class BagGridSearchCV(_BagSearch, GridSearchCV):
    """Search a grid of parameters, without any row's true label.

    It is scikit-learn's ``GridSearchCV``, with the same attributes. It also takes
    ``fit(X, bag_ids, proportions)``, keeps bags whole, and raises errors.

    Parameters
    ----------
    estimator : estimator or Pipeline
        What to tune.
    param_grid : dict or list of dict
        The values to try.
    scoring : str, callable, list or dict, default=None
        A name such as "accuracy", "roc_auc" or "f1" means its estimate from the bags, as in
        :func:`~sklearn_llp.metrics.bag_scorer`, and for noisy labels that of the true classes.
        None is the held-out likelihood, or a regressor's ``score``.
        Where noise rates are searched, each distinct rate must
        gain 2 in log-likelihood over all the data. Where ``alpha`` of ``NoisyLabelClassifier`` is
        set, None is the accuracy, under rates that are estimated once.
    n_jobs, refit
        As in scikit-learn.
    cv : int or splitter, default=None
        A number of folds, five by default, which keep bags and ``groups`` whole. Of crossed
        reports, the folds split the counts, as :doc:`/reports` explains.
    verbose, pre_dispatch
        As in scikit-learn.
    error_score : "raise" or float, default="raise"
        The score of a candidate that fails.
    return_train_score : bool, default=False
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn_llp import EasyLLPClassifier
    >>> from sklearn_llp.datasets import make_bags
    >>> from sklearn_llp.model_selection import BagGridSearchCV
    >>> X, labels = make_classification(2000, random_state=0)
    >>> search = BagGridSearchCV(EasyLLPClassifier(), {"model__l2": [1e6, 100]})
    >>> search.fit(X, *make_bags(labels, 8, random_state=0)).best_params_
    {'model__l2': 100}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: Any = "raise",
        return_train_score: bool = False,
    ) -> None:
        super().__init__(**_arguments(locals()))

    def _candidates(self) -> Iterable[Mapping[str, Any]]:
        return ParameterGrid(self.param_grid)


class BagRandomizedSearchCV(_BagSearch, RandomizedSearchCV):
    """Search random draws of parameters, without any row's true label.

    It is to scikit-learn's ``RandomizedSearchCV`` what :class:`BagGridSearchCV` is to its grid.

    Parameters
    ----------
    estimator : estimator or Pipeline
        What to tune.
    param_distributions : dict or list of dict
        Lists or distributions to draw from.
    n_iter : int, default=10
        The number of draws.
    scoring, n_jobs, refit, cv, verbose, pre_dispatch
        As in :class:`BagGridSearchCV`.
    random_state : int, RandomState instance or None, default=None
        The seed of the draws.
    error_score, return_train_score
        As in :class:`BagGridSearchCV`.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = "raise",
        return_train_score: bool = False,
    ) -> None:
        super().__init__(**_arguments(locals()))

    def _candidates(self) -> Iterable[Mapping[str, Any]]:
        # Other draws than the search's own, which show just as well what is searched.
        n_draws = len(ParameterSampler(self.param_distributions, 50))  # a small grid has fewer
        return list(ParameterSampler(self.param_distributions, n_draws, random_state=0))


def _arguments(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if name not in ("self", "__class__")}
