"""The one list of objectives, which feeds every property test, on every backend."""

import numpy as np
import pytest
from scipy.special import softmax

from sklearn_llp._objectives import noisy
from sklearn_llp._objectives.answers import AnswerLikelihood
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.count_range import RangeLikelihood
from sklearn_llp._objectives.da import DA
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.likelihood import CountLikelihood, UnbiasedCountLikelihood
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._objectives.mixed import MixedLikelihood
from sklearn_llp._objectives.noisy_range import NoisyRangeLikelihood
from sklearn_llp._objectives.pools import PoolLikelihood
from sklearn_llp._objectives.prop_match import LogPropMatch, SquaredPropMatch
from sklearn_llp._objectives.retests import JointPools
from sklearn_llp._objectives.sampled import SampleLikelihood


def flips(n_classes):
    return 0.7 * np.eye(n_classes) + 0.3 * softmax(np.arange(n_classes))


def weighted(n_classes):
    if n_classes > 2:
        pytest.skip("the weighted method has only two classes")
    return noisy.weighted(LOSSES["hinge"], flips(2))


#: Each takes the number of classes.
OBJECTIVES = {
    "likelihood": lambda _: CountLikelihood(),
    "likelihood-unbiased": lambda _: UnbiasedCountLikelihood(),
    "forward": lambda n_classes: noisy.Forward(flips(n_classes)),
    "forward-unbiased": lambda n_classes: noisy.Forward(flips(n_classes)).for_training(),
    "effect": lambda _: with_effect(CountLikelihood(), 0.5),
    "effect-forward": lambda n_classes: with_effect(noisy.Forward(flips(n_classes)), 0.5),
    "unbiased": lambda n_classes: noisy.unbiased(LOSSES["log"], flips(n_classes)),
    "weighted": weighted,
    "easy-smoothed": lambda _: EasyLLP(LOSSES["double_hinge"].smoothed()[0]),
    **{f"easy-{name}": lambda _, loss=loss: EasyLLP(loss) for name, loss in LOSSES.items()},
    "match-log": lambda _: LogPropMatch(),
    "match-squared": lambda _: SquaredPropMatch(),
    **{
        f"da-{name}-{alpha}": lambda _, name=name, alpha=alpha: DA(alpha, LOSSES[name])
        for name in ("log", "squared")
        for alpha in (0.01, 0.7)
    },
}


#: Those of other observations than counts, which `test_other_observations.py` goes through.
OF_OTHER_OBSERVATIONS = {
    AnswerLikelihood,
    MixedLikelihood,
    JointPools,
    NoisyRangeLikelihood,
    PoolLikelihood,
    RangeLikelihood,
    SampleLikelihood,
}
