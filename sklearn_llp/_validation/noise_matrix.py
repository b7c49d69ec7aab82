"""Reading the rates at which labels were flipped."""

from typing import Any

import numpy as np

from sklearn_llp._validation.classes import is_keyed, read_by_class
from sklearn_llp._validation.columns import factorize, locate, narrow, show, show_some
from sklearn_llp._validation.counts import rounding_slack
from sklearn_llp._validation.frames import as_objects

_FORMS = (
    "Give one rate for all classes, a dict {true class: chance that it was flipped}, or a matrix "
    "with a row for each true class and a column for each observed one."
)


def noise_matrix(noise_rates: Any, classes: Any) -> np.ndarray:
    """Return the (C, C) chances that a true class (row) is observed as each class (column).

    One rate holds for every class. In a dict, a class that is left out has a rate of zero.
    A class's rate spreads evenly over the other classes.
    """
    # A plain matrix is in sorted order, but a label that a model never saw comes last.
    every = factorize(np.asarray(classes), "classes").values
    named = _named_classes(noise_rates)
    if len(named) > len(every) and locate(every, named).min() >= 0:  # a fold may lack a class
        every = named
    places = locate(np.asarray(classes), every)
    matrix = _read_matrix(noise_rates, every)[np.ix_(places, places)]
    matrix /= matrix.sum(axis=1, keepdims=True)
    if len(matrix) == 2 and matrix[0, 1] + matrix[1, 0] >= 1 - 1e-9:
        raise ValueError(
            f"The two noise rates, {matrix[0, 1]:g} and {matrix[1, 0]:g}, must sum to less than 1. "
            "At 1 the labels say nothing about the true class, and above it they are reversed."
        )
    if np.linalg.svd(matrix, compute_uv=False).min() < 1e-9:
        raise ValueError(
            "noise_rates gives a singular matrix, so the noisy labels cannot tell some true "
            "classes apart. Lower the rates, or merge those classes."
        )
    return matrix


def check_rates(noise_rates: Any) -> None:
    """Refuse rates that would be wrong whatever the classes turn out to be."""
    if not len(classes := _named_classes(noise_rates)):
        classes = np.arange(max((2, *np.shape(noise_rates)[:1])))
    _read_matrix(noise_rates, classes)


def _named_classes(noise_rates: Any) -> np.ndarray:
    return narrow(as_objects(noise_rates.keys() if hasattr(noise_rates, "keys") else []))


def _read_matrix(noise_rates: Any, classes: np.ndarray) -> np.ndarray:
    if noise_rates is None or isinstance(noise_rates, str | bool):
        raise ValueError(f"noise_rates={noise_rates!r} gives no rates. {_FORMS}")
    n_classes, rates = len(classes), read_by_class(noise_rates, classes, "noise_rates")
    if not ((rates >= 0) & (rates <= 1)).all():
        raise ValueError(f"noise_rates={noise_rates!r} must be between 0 and 1, not percentages.")
    if rates.ndim == (1 if is_keyed(noise_rates) else 0):
        is_kept, rates = np.eye(n_classes, dtype=bool), rates.reshape(-1, 1)
        return np.where(is_kept, 1 - rates, rates / max(n_classes - 1, 1))
    if is_keyed(noise_rates) or np.shape(noise_rates) != (n_classes, n_classes):
        raise ValueError(
            f"noise_rates has shape {rates.shape}, for {n_classes} classes, {show_some(classes)}, "
            f"so their order would be a guess. {_FORMS}"
        )
    # Rounding misses by its whole slack only in ties, but a transposed matrix often does.
    misses = np.abs(rates.sum(axis=1) - 1) - np.maximum(0.99 * rounding_slack(rates), 1e-6)
    if misses[worst := misses.argmax()] > 0:
        raise ValueError(
            f"Each row of a noise_rates matrix must sum to 1, but that of the true class "
            f"{show(classes[worst])} sums to {rates[worst].sum():.6g}. True classes go in rows, so "
            "transpose the matrix if its columns sum to 1. If it was rounded, divide each row by "
            "its sum."
        )
    return rates
