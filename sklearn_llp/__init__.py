"""Estimators that learn from bags' shares or totals, and from noisy labels."""

from sklearn_llp._estimators.bag_likelihood import BagLikelihoodClassifier
from sklearn_llp._estimators.da import DAClassifier
from sklearn_llp._estimators.easy_llp import EasyLLPClassifier
from sklearn_llp._estimators.inference import CoefficientIntervals
from sklearn_llp._estimators.noisy_label import NoisyLabelClassifier
from sklearn_llp._estimators.prop_match import PropMatchClassifier
from sklearn_llp._estimators.regressor import BagLikelihoodRegressor
from sklearn_llp._inference.group_means import GroupMeans
from sklearn_llp._inference.summary import Summary
from sklearn_llp._noise_rates.consensus import Consensus, infer_labels
from sklearn_llp._statistics.bag_rates import BagRates
from sklearn_llp._storage_v1 import register_paths as _register_paths
from sklearn_llp._targets.annotations import annotation_targets
from sklearn_llp._targets.combined import combine_targets
from sklearn_llp._targets.counts import bag_targets
from sklearn_llp._targets.pools import pool_targets
from sklearn_llp._targets.totals import total_targets

_register_paths()

__version__ = "0.2.0"

__all__ = [
    "BagLikelihoodClassifier",
    "BagLikelihoodRegressor",
    "BagRates",
    "CoefficientIntervals",
    "Consensus",
    "DAClassifier",
    "EasyLLPClassifier",
    "GroupMeans",
    "NoisyLabelClassifier",
    "PropMatchClassifier",
    "Summary",
    "annotation_targets",
    "bag_targets",
    "combine_targets",
    "infer_labels",
    "pool_targets",
    "total_targets",
]
