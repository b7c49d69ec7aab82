"""Reading format 1, whose files name each class and function by the path that it had then."""

import importlib
import sys
from types import ModuleType
from typing import Any

# Importing these defines every stored class.
from sklearn_llp import diagnostics, metrics, model_selection, models  # noqa: F401
from sklearn_llp._bags.observation import Counts
from sklearn_llp._storage import CLASSES, MIGRATIONS, State, Stored
from sklearn_llp._targets.report import Report
from sklearn_llp._training.bag_summary import BagSummary
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._validation.classes import name_proportions
from sklearn_llp.models._online.model import FittedOnline
from sklearn_llp.models._smooth.basis import Basis
from sklearn_llp.models._smooth.model import FittedSmooth
from sklearn_llp.models._trees.fitted import FittedTrees

_PATHS = {
    "_bags.classes": "NamedProportions name_proportions",
    "_bags.ledger": "Ledger",
    "_bags.targets": "Bag _CollapsedRow _restore",
    "_estimators.bag_likelihood": "BagLikelihoodClassifier",
    "_estimators.da": "DAClassifier",
    "_estimators.easy_llp": "EasyLLPClassifier",
    "_estimators.inference": "CoefficientIntervals",
    "_estimators.noisy_label": "NoisyLabelClassifier",
    "_estimators.prop_match": "PropMatchClassifier",
    "_estimators.wrapped": "FittedClassifier",
    "diagnostics._calibration": "BagCalibrationDisplay",
    "diagnostics._history": "TrainingHistoryDisplay",
    "diagnostics._proportions": "ProportionDisplay",
    "diagnostics._randomness": "RandomBagsResult",
    "diagnostics._roc": "BagRocCurveDisplay",
    "metrics._intervals": "Estimate",
    "metrics._likelihood": "bag_log_loss",
    "metrics._noisy": "_NoisyAccuracy noisy_likelihood_scorer",
    "metrics._report": "MetricsReport",
    "metrics._scorer": "NegatedLossScorer",
    "model_selection._split": "BagKFold BagShuffleSplit",
    "models._linear.model": "FittedLinear Linear",
    "models._network.blueprint": "Blueprint",
    "models._network.fitted": "FittedNetwork",
    "models._network.model": "Network",
    "models._online.batches": "Seen",
    "models._online.descent": "Descent",
    "models._online.model": "FittedOnline OnlineLinear",
    "models._trees.fitted": "FittedTrees",
    "models._trees.model": "BoostedTrees",
    "models._trees.start": "Design",
}


class Seen(Stored):
    """An online model's summary of its stream, which its migration takes apart."""


def _split_stream_summary(state: State) -> None:
    seen = state.pop("seen")
    ranges = seen.lowest, seen.highest
    state["features"] = FeatureStats(seen.sizes @ seen.n_bags, seen.mean, seen.variance, *ranges)
    state["bag_summary"] = BagSummary(seen.sizes, seen.n_bags, seen.counts)


def _gather_counts(state: State) -> None:
    state["observed"] = Counts(state.pop("counts"), state.pop("noise"))


def _wrap_linear_start(state: State) -> None:
    basis, start = Basis(state.pop("levels"), state.pop("design")), state["start"]
    state["start"] = FittedSmooth(basis, start.coef_.T, start.intercept_)


MIGRATIONS[1, FittedTrees] = _wrap_linear_start
MIGRATIONS[1, FittedOnline] = _split_stream_summary
MIGRATIONS[1, Report] = _gather_counts


def _restore_bag(kind: Any, *state: Any) -> Any:
    bag = object.__new__(kind)
    bag.__setstate__(state)
    return bag


def register_paths() -> None:
    """Make each path importable, with an empty module standing in for one that is gone."""
    known = vars(metrics) | CLASSES
    known |= {"Ledger": Report, "_restore": _restore_bag, "name_proportions": name_proportions}
    for path, names in _PATHS.items():
        path = f"sklearn_llp.{path}"
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            module = sys.modules[path] = ModuleType(path)
        for name in names.split():
            vars(module).setdefault(name, known[name])
