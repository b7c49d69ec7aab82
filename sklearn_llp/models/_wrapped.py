"""What it takes to give the role of a model to an estimator from another library."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from sklearn_llp._arrays import Array
from sklearn_llp._validation.columns import comes_from
from sklearn_llp._validation.feature_table import read_rows
from sklearn_llp._validation.frames import columns_of
from sklearn_llp.models._base import Model


class Wrapped(Model):
    """Trains a clone of the `wrapped` estimator, on single rows with a `sample_weight`."""

    _accepts = frozenset()

    wrapped: Any

    @property
    def _name(self) -> str:
        return type(self.wrapped).__name__

    def _trained(self, X: Any, labels: Array, weights: Array, seed: int, verbose: int) -> Any:
        # CatBoost copies its lists, such as cat_features, which `clone` takes for a fault.
        last = last_step(self.wrapped)[1]
        needs_copy = comes_from(last, "catboost") and not last.is_fitted()
        estimator = copy.deepcopy(self.wrapped) if needs_copy else clone(self.wrapped)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**{name: seed ^ place for place, name in enumerate(unseeded)})
        with config_context(enable_metadata_routing=False):
            estimator.fit(X, labels, **{f"{last_step(estimator)[0]}sample_weight": weights})
        if verbose:
            print(f"[{self._name}] fitted to {len(labels)} weighted rows")
        return estimator

    def _rows_for_pilot(self, X: Any) -> Any:
        for _, step in self.wrapped.steps[:-1] if self._is_pipeline else ():
            if hasattr(step, "fit"):
                if _needs_labels(step):
                    break
                X = clone(step).fit_transform(X)
        return read_rows(BaseEstimator(), X, reset=True)

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        # A data frame goes through as it is, since the estimator may read its dtypes.
        is_raw = bool(columns_of(X)) and (
            comes_from(X, "pandas") or comes_from(X, "polars") or self._is_pipeline
        )
        if (
            self._is_pipeline
            and not (is_raw or sparse.issparse(X))
            and isinstance(next(iter(X), None), str)
        ):
            return np.asarray(X, dtype=object)  # texts, for a vectoriser
        return validate_data(
            estimator,
            X,
            reset=reset,
            skip_check_array=is_raw,
            accept_sparse="csr",
            ensure_all_finite=False,
            dtype=None if self._is_pipeline else "numeric",
        )

    @property
    def _is_pipeline(self) -> bool:
        return isinstance(self.wrapped, Pipeline)

    def _update_tags(self, tags: Tags) -> None:
        own = get_tags(self.wrapped).input_tags
        for name in ("sparse", "allow_nan", "positive_only"):
            setattr(tags.input_tags, name, getattr(own, name))


def last_step(estimator: Any) -> tuple[str, Any]:
    """Give the prefix of the parameters of a pipeline's last step, and that step."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    prefix, inner = last_step(estimator[-1])
    return f"{estimator.steps[-1][0]}__{prefix}", inner


def _needs_labels(step: Any) -> bool:
    parts = (
        each for each in (step, *step.get_params().values()) if isinstance(each, BaseEstimator)
    )
    return any(get_tags(each).target_tags.required or hasattr(each, "score_func") for each in parts)
