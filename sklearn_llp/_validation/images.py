"""Reading rows that have more than one dimension."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from sklearn_llp._arrays import Array

_MOST_COLOURS = 4


def are_images(X: Any) -> bool:
    """Tell whether this is an array, or a list, of rows with two dimensions or more."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.asarray(X[0], dtype=object).ndim > 1
    return getattr(X, "ndim", 2) > 2


def read_images(estimator: BaseEstimator, X: Any, *, reset: bool) -> Array:
    """Validate images, (n, h, w) or (n, h, w, c), which may have NaN. Bytes stay bytes."""
    options = {"ensure_all_finite": "allow-nan", "input_name": "X", "estimator": estimator}
    X = check_array(X, allow_nd=True, dtype=[np.float64, np.float32, np.uint8], **options)
    has_channels_first = X.ndim == 4 and X.shape[1] <= _MOST_COLOURS < min(X.shape[2:])
    if X.ndim > 4 or not X.size or has_channels_first:
        raise ValueError(
            f"X has shape {X.shape}, but images must be (n, h, w) or (n, h, w, c). If its channels "
            "come first, put them last, with numpy.moveaxis(X, 1, -1)."
        )
    count_values(estimator, X, reset=reset)
    return X


def count_values(estimator: BaseEstimator, X: Array, *, reset: bool) -> None:
    """Record or check the number of features: an image's values, however they are laid out."""
    flat = np.broadcast_to(0, (len(X), X[0].size))
    validate_data(estimator, flat, reset=reset, skip_check_array=True)


def check_rows(X: Any, shape: tuple[int, ...], whose: str) -> None:
    """Require rows of this shape, or flat ones. Any other reshaping would scramble an image."""
    given, size = tuple(X.shape[1:]), int(np.prod(shape))
    lengths, wanted = ([each for each in sizes if each != 1] for sizes in (given, shape))
    if lengths != wanted and given != (size,):
        raise ValueError(
            f"X has rows of shape {given}, but {whose} is {shape}. Give rows of that shape, or "
            f"flat rows of {size} features."
        )
