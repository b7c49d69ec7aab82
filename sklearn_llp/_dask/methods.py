"""What the estimators' methods do when X is a Dask collection."""

import copy
import uuid
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._dask.blocks import Prepare
from sklearn_llp._dask.partitions import as_partitioned, in_whole_rows, meta, shuffles
from sklearn_llp._dask.reading import read_rows
from sklearn_llp._dask.totals import read_rows_with_totals
from sklearn_llp._fitting.crossed_accuracy import crossed_accuracy
from sklearn_llp._glm.solver import SOLVER_COPIES
from sklearn_llp._memory import check_coefficients
from sklearn_llp._statistics.count_errors import accuracy_from_counts
from sklearn_llp._statistics.leaked_shares import refuse_shares_among_features
from sklearn_llp._targets import totals
from sklearn_llp._training.data import Data
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp.models._base import Model


def read(estimator: Any, X: Any, *supervision: Any, reset: bool, **_: Any) -> tuple[Data, Array]:
    """Check the input and record its features. Give blocks of whole bags, and the classes."""
    X, prepare = _for_training(estimator, X, reset=reset)
    rows, classes = read_rows(X, *supervision, prepare=prepare)
    check_coefficients(X.shape[1], rows.bags.n_classes, SOLVER_COPIES)
    return _without_shares(rows, estimator), classes


def read_totals(estimator: Any, X: Any, *supervision: Any, reset: bool, reader: Any) -> Data:
    """Do the same for a regressor."""
    X, prepare = _for_training(estimator, X, reset=reset)
    options = {"prepare": prepare, "reader": reader, "family": reader.family}
    rows = read_rows_with_totals(X, *supervision, **options)
    return _without_shares(rows, estimator, reader.scale)


def _without_shares(rows: Data, estimator: Any, scale: Any = None) -> Data:
    """Refuse a report among the features, as far as each block of whole bags shows it."""
    if rows.has_disjoint_bags and not rows.bags.are_labels:
        rows.sum(_check_block, list(getattr(estimator, "feature_names_in_", ())), scale)
    return rows


def _check_block(X: Any, bags: Bags, names: list[str], scale: Any) -> tuple[()]:
    X = replace(FeatureTable.of(X), names=names) if names else X
    refuse_shares_among_features(X, bags, None, scale)
    return ()


def raw_in_bags(estimator: Any, X: Any, *supervision: Any) -> Data:
    """Give a regressor's raw outputs in blocks of whole bags. The features are not shuffled."""
    check_is_fitted(estimator)
    X, reader = _check_columns(estimator, X, reset=False), totals.read_totals
    options = {"reader": reader, "family": estimator._likelihood(None)}
    return read_rows_with_totals(X, *supervision, prepare=estimator._logits, **options)


def _for_training(estimator: Any, X: Any, *, reset: bool) -> tuple[Any, Prepare]:
    """Check the model and the columns. Give X, and what checks each of its partitions."""
    model = estimator._model({})
    if "dask" not in model._accepts:
        raise ValueError(
            f"Only Linear and Smooth train on a Dask X, and not {type(estimator.model).__name__}. "
            "Use one, or bring whole bags into memory with compute(). Any fitted model can "
            "predict on Dask."
        )
    X = _check_columns(estimator, X, reset=reset)
    check = Model._check_X if isinstance(X, da.Array) else type(model)._check_X
    prepare = partial(check, model, estimator, reset=False)
    check_coefficients(X.shape[1], 2, SOLVER_COPIES)  # before any reading, which tells the classes
    return X, prepare


def _predict_lazily(estimator: Any, X: Any, method: str) -> Any:
    """Give a Dask Array with a chunk of the method's answers for each partition."""
    check_is_fitted(estimator)
    X = _check_columns(estimator, X, reset=False)
    predict = _Prediction(estimator, method)
    if isinstance(X, da.Array):
        axes, new_axes = tuple(range(X.ndim)), dict(enumerate(predict.empty.shape[1:], X.ndim))
        options = {"new_axes": new_axes, "concatenate": True, "meta": predict.empty}
        return da.blockwise(predict, (0, *new_axes), X, axes, **options)
    with as_partitioned():
        answers = X.map_partitions(predict, meta=predict.empty, enforce_metadata=False)
    if shuffles(answers):
        raise ValueError(
            "X comes from a Dask shuffle, sort or join, whose row order can change each time it "
            "runs, so predictions might not line up with its rows. Call df = df.persist() "
            "first, or predict on each partition inside df.map_partitions."
        )
    return answers


decision_function = partial(_predict_lazily, method="decision_function")
predict = partial(_predict_lazily, method="predict")
predict_proba = partial(_predict_lazily, method="predict_proba")


def score(
    estimator: Any,
    X: Any,
    y: Any = None,
    proportions: Any = None,
    *,
    bag_ids: Any = None,
    sample_weight: Any = None,
) -> float:
    """Score as in memory. Only the logits are shuffled, not the features."""
    check_is_fitted(estimator)
    X = _check_columns(estimator, X, reset=False)
    known = {"classes": estimator.classes_, "stated": estimator._stated_classes}
    supervision = y, proportions, bag_ids, sample_weight
    rows, _ = read_rows(X, *supervision, prepare=estimator._log_odds, **known)
    return accuracy_from_counts(rows) if rows.has_disjoint_bags else crossed_accuracy(rows)


class _Prediction:
    """A method of the estimator as it is now, which a later fit does not change."""

    def __init__(self, estimator: Any, method: str) -> None:
        self._estimator, self.__name__, self._token = copy.copy(estimator), method, uuid.uuid4().hex
        classes = getattr(estimator, "classes_", np.empty(0))  # a regressor predicts floats
        n_classes = len(classes)
        self.empty = {
            "predict": classes[:0],
            "predict_proba": np.empty((0, n_classes)),
            "decision_function": np.empty(0 if n_classes == 2 else (0, n_classes)),
        }[method]

    def __call__(self, X: Any) -> Array:
        return getattr(self._estimator, self.__name__)(X) if X.shape[0] else self.empty

    def __dask_tokenize__(self) -> str:
        return self._token


def _check_columns(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record or check the features' number and names, without computing anything."""
    X = in_whole_rows(X, "X")
    if X.ndim < 2:
        raise ValueError(
            "Expected a 2D X, but got one Dask column. If there is a single feature, use "
            "X.to_frame() or X[:, None]."
        )
    validate_data(estimator, meta(X), reset=reset, skip_check_array=True)
    return X
