"""Reading the rates at which labels were flipped."""

from typing import Any

import numpy as np

from sklearn_llp._validation.classes import is_keyed, read_by_class
from sklearn_llp._validation.columns import as_numbers, factorize, locate, narrow, show, show_some
from sklearn_llp._validation.counts import rounding_slack
from sklearn_llp._validation.frames import as_objects, is_pandas

_FORMS = (
    "Give one rate for all classes, a dict {true class: chance that it was flipped}, or a matrix "
    "with a row for each true class and a column for each observed one."
)


def noise_matrix(noise_rates: Any, classes: Any) -> np.ndarray:
    """Return the (C, C) chances that a true class (row) is observed as each class (column).

    One rate holds for every class. In a dict, a class that is left out has a rate of zero.
    A class's rate spreads evenly over the other classes.
    """
    classes = np.asarray(classes)
    if is_keyed(noise_rates) or is_pandas(noise_rates):
        named = narrow(as_objects(noise_rates.keys()))
        places = locate(classes, named)
        if len(named) > len(classes) and places.min() >= 0:  # a fold may lack a class
            matrix = noise_matrix(noise_rates, named)[np.ix_(places, places)]
            return matrix / matrix.sum(axis=1, keepdims=True)
        matrix = _read_matrix(noise_rates, classes)
    else:
        # A plain matrix is in sorted order, but a label that a model never saw comes last.
        ranks = factorize(classes, "classes").codes
        matrix = _read_matrix(noise_rates, classes[np.argsort(ranks)])[np.ix_(ranks, ranks)]
    _check_invertible(matrix)
    return matrix


def _read_matrix(noise_rates: Any, classes: np.ndarray) -> np.ndarray:
    n_classes = len(classes)
    if noise_rates is None or isinstance(noise_rates, str | bool):
        raise ValueError(f"noise_rates={noise_rates!r} gives no rates. {_FORMS}")
    rates = _read_rates(noise_rates, classes)
    if not ((rates >= 0) & (rates <= 1)).all():
        raise ValueError(
            f"noise_rates must be between 0 and 1, but got {noise_rates!r}. Divide percentages "
            "by 100."
        )
    if rates.ndim == 1:
        matrix = np.repeat(rates[:, None] / max(n_classes - 1, 1), n_classes, axis=1)
        np.fill_diagonal(matrix, 1 - rates)
    else:
        totals = rates.sum(axis=1)
        # Rounding misses by its whole slack only in ties, but a transposed matrix often does.
        misses = np.abs(totals - 1) - np.maximum(0.99 * rounding_slack(rates), 1e-6)
        if misses[worst := misses.argmax()] > 0:
            raise ValueError(
                f"Each row of a noise_rates matrix must sum to 1, but that of the true class "
                f"{show(classes[worst])} sums to {totals[worst]:.6g}. True classes go in rows, so "
                "transpose the matrix if its columns sum to 1. If it was rounded, divide each row "
                "by its sum."
            )
        matrix = rates / totals[:, None]
    return matrix


def check_rates(noise_rates: Any) -> None:
    """Refuse rates that would be wrong whatever the classes turn out to be."""
    if is_keyed(noise_rates) or is_pandas(noise_rates):
        classes = narrow(as_objects(noise_rates.keys()))
    else:
        classes = np.arange(max((2, *as_numbers(noise_rates, "noise_rates").shape[:1])))
    _read_matrix(noise_rates, classes)


def _read_rates(noise_rates: Any, classes: np.ndarray) -> np.ndarray:
    """Return a rate for each class, or a square matrix."""
    n_classes, rates = len(classes), read_by_class(noise_rates, classes, "noise_rates")
    if is_keyed(noise_rates):
        if rates.ndim != 1:
            raise ValueError(f"noise_rates must map each class to one number. {_FORMS}")
        return rates
    if rates.ndim == 0:
        return np.full(n_classes, rates)
    if rates.ndim == 1:
        example = ", ".join(f"{show(label)}: ..." for label in classes[:3])
        raise ValueError(
            f"noise_rates={noise_rates!r} does not say which rate belongs to which class, and the "
            f"order would be a guess. Pass a dict keyed by true class, such as {{{example}}}."
        )
    if np.shape(noise_rates) != (n_classes, n_classes):
        raise ValueError(
            f"noise_rates has shape {np.shape(noise_rates)}, but there are {n_classes} classes, "
            f"{show_some(classes)}. {_FORMS}"
        )
    return rates


def _check_invertible(matrix: np.ndarray) -> None:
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
