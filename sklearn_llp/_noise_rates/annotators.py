"""A fitted model of the annotators, as an estimator's attributes."""

from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.annotators import Annotators
from sklearn_llp._objectives.answer_table import AnswerTable


def as_attributes(model: Annotators, names: Array) -> dict[str, Any]:
    return {
        "annotators_": names,
        "annotator_matrices_": model.matrices,
        "annotator_coverage_": model.coverage,
        "annotator_weights_": model.weights,
        "answer_correlation_": model.correlation,
        "model_weight_": model.model_weight,
        "annotator_reliability_": model.reliability,
        "class_prior_": model.prior,
        "noise_matrix_": model.typical_matrix,
    }


def from_attributes(learnt: dict[str, Any], table: AnswerTable) -> Annotators:
    """Give the model of a table's annotators. A new one is taken to be a typical one."""
    matrices, places = learnt["annotator_matrices_"], table.places_among(learnt["annotators_"])
    count, width = matrices.shape[:2]
    # Release 0.1 had neither silence nor exponents.
    coverage = learnt.get("annotator_coverage_", np.full((count, width), 0.5))
    weights = learnt.get("annotator_weights_", np.ones(count))
    return Annotators(
        np.concatenate([matrices, learnt["noise_matrix_"][None]])[places],
        np.vstack([coverage, np.full(width, 0.5)])[places],
        np.append(weights, weights.mean())[places],
        learnt.get("class_prior_", np.full(width, 1 / width)),
        learnt.get("answer_correlation_", 0.0),
        learnt.get("model_weight_", 1.0),
    )
