"""The likelihood's own fitted parameters, whose uncertainty widens every interval."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood

#: Prior deviations: of the random intercept's log deviation, of the log-odds of an error that all
#: annotators share, and of one annotator's departure from those.
LOG_EFFECT, _COMMON, _OWN = 1.0, 1.5, 0.7
#: Beyond this many rates, the annotators' own errors average out, and only the shared ones count.
_MOST_RATES = 300


class Nuisance(NamedTuple):
    """A parameter, measured in its prior's standard deviations from its fitted value."""

    moved: Callable[[float], Likelihood]
    is_noise_rate: bool = False


def of_random_intercept(plain: Likelihood, deviation: float) -> Nuisance:
    return Nuisance(lambda step: with_effect(plain, deviation * np.exp(LOG_EFFECT * step)))


def of_noise_rates(matrices: Array, likelihood_of: Callable[[Array], Likelihood]) -> list[Nuisance]:
    """Give the log-odds of each wrong answer, for the matrices of some annotators, (A, C, M)."""

    def moved(where: Any, deviation: float, step: float) -> Likelihood:
        odds = matrices.copy()
        odds[where] *= np.exp(deviation * step)
        return likelihood_of(odds / odds.sum(axis=2, keepdims=True))

    errors = np.argwhere((np.eye(*matrices.shape[1:]) == 0) & matrices.any(axis=0)).tolist()
    moves = [partial(moved, (slice(None), *each), _COMMON) for each in errors]
    if len(matrices) > 1 and len(matrices) * len(errors) <= _MOST_RATES:
        moves += [partial(moved, (a, *each), _OWN) for a in range(len(matrices)) for each in errors]
    return [Nuisance(each, is_noise_rate=True) for each in moves]
