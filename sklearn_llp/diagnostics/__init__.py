"""Checks of bags and labels, and plots of a model, that need no row's true label."""

from sklearn_llp.diagnostics._calibration import BagCalibrationDisplay
from sklearn_llp.diagnostics._effects import EffectsDisplay
from sklearn_llp.diagnostics._history import TrainingHistoryDisplay
from sklearn_llp.diagnostics._label_issues import (
    LabelIssues,
    find_label_issues,
    label_issues_from_predictions,
)
from sklearn_llp.diagnostics._noise_matrix import NoiseMatrixDisplay
from sklearn_llp.diagnostics._proportions import ProportionDisplay
from sklearn_llp.diagnostics._randomness import RandomBagsResult, check_random_bags
from sklearn_llp.diagnostics._residuals import BagResiduals, bag_residuals
from sklearn_llp.diagnostics._roc import BagRocCurveDisplay

__all__ = [
    "BagCalibrationDisplay",
    "BagResiduals",
    "BagRocCurveDisplay",
    "EffectsDisplay",
    "LabelIssues",
    "NoiseMatrixDisplay",
    "ProportionDisplay",
    "RandomBagsResult",
    "TrainingHistoryDisplay",
    "bag_residuals",
    "check_random_bags",
    "find_label_issues",
    "label_issues_from_predictions",
]
