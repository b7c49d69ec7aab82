"""Choosing a score that is sound for an estimator, its targets and what is searched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone, is_regressor
from sklearn.metrics import get_scorer, get_scorer_names

from sklearn_llp._estimators.noisy_label import NoisyLabelClassifier
from sklearn_llp._nested import final_step
from sklearn_llp._storage import Stored
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp.metrics import (
    bag_likelihood_scorer,
    bag_scorer,
    noisy_accuracy_scorer,
    noisy_likelihood_scorer,
)
from sklearn_llp.metrics._of_means import MeansScorer
from sklearn_llp.metrics._scorer import AsksForWeights
from sklearn_llp.model_selection._groups import count_bags

#: The log-likelihood that each free noise rate must gain.
_PRICE = 2.0


@dataclass(frozen=True, repr=False)
class _PricedLikelihood(AsksForWeights, Stored):
    """The likelihood of noisy labels, less a price for each distinct noise rate."""

    price: float

    def __call__(
        self, estimator: Any, X: Any, y_true: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        matrix = getattr(final_step(estimator)[0], "noise_matrix_", np.eye(2))
        rates = matrix[~np.eye(len(matrix), dtype=bool)].round(9)
        n_free = len(np.unique(rates)) if rates.any() else 0
        return noisy_likelihood_scorer(estimator, X, y_true, sample_weight) - self.price * n_free

    def __repr__(self) -> str:
        return f"noisy_likelihood_scorer, less {self.price:.2g} for each noise rate"


def stand_in(scoring: Any, estimator: Any) -> Any:
    """Give scorers that ask for the same metadata as those that `scoring` will resolve to."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: stand_in(each, estimator) for name, each in scoring.items()}
    is_ours = isinstance(scoring, str) or (scoring is None and hasattr(estimator, "predict_proba"))
    return bag_likelihood_scorer if is_ours else scoring


@dataclass(eq=False)
class SearchScoring:
    """Turns the `scoring` of one search into scorers."""

    estimator: Any
    #: Copies of the estimator, each with some of the parameters that are searched.
    candidates: Sequence[Any]
    X: Any
    y: Any
    sample_weight: Any

    def __post_init__(self) -> None:
        steps = (final_step(each)[0] for each in self.candidates)
        self._noisy = [step for step in steps if isinstance(step, NoisyLabelClassifier)]

    def resolve(self, scoring: Any) -> Any:
        if scoring is None:
            return self._default()
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        if isinstance(scoring, Mapping):
            return {name: self.resolve(each) for name, each in scoring.items()}
        if not isinstance(scoring, str):
            return scoring
        if self._noisy:
            return bag_scorer(scoring, noise_rates=self._common_rates)
        is_stock = not is_bag_targets(self.y) and scoring in get_scorer_names()
        if not is_stock:
            return MeansScorer(scoring) if is_regressor(self.estimator) else bag_scorer(scoring)
        if get_config()["enable_metadata_routing"]:
            return get_scorer(scoring).set_score_request(sample_weight=True)
        return scoring

    def _default(self) -> Any:
        if not all(hasattr(each, "predict_proba") for each in self.candidates):
            return None
        if not self._noisy:
            return bag_likelihood_scorer
        if any(step.alpha is not None for step in self._noisy):
            # A weight stands for no one noise matrix, so it has no likelihood of its own.
            return noisy_accuracy_scorer(self._common_rates)
        if self._given_rates is None and not all(step._has_auto_rates() for step in self._noisy):
            return _PricedLikelihood(_PRICE / count_bags(self.y, self.sample_weight))
        return noisy_likelihood_scorer

    @property
    def _given_rates(self) -> Any:
        """The rates that all candidates were given, if they are the same."""
        first = self._noisy[0]
        is_shared = all(repr(step.noise_rates) == repr(first.noise_rates) for step in self._noisy)
        return first.noise_rates if is_shared and not first._has_auto_rates() else None

    @cached_property
    def _common_rates(self) -> Any:
        """One set of rates to judge all by, as each candidate's own would flatter the highest."""
        if self._given_rates is not None:
            return self._given_rates
        pairs = ((each, final_step(each)[0]) for each in map(clone, self.candidates))
        whole, step = next(pair for pair in pairs if isinstance(pair[1], NoisyLabelClassifier))
        step.set_params(noise_rates="auto", alpha=None)
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        whole.fit(self.X, self.y, **weights if whole is step else {})
        # Answers are scored by their consensus, which has allowed for their noise.
        return None if hasattr(step, "annotators_") else step.noise_matrix_
