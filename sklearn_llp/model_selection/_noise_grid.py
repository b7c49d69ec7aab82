"""Candidate noise rates for a search."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from typing import Any

from sklearn_llp._parameters import check_number
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._validation.labels import read_labels
from sklearn_llp._validation.noise_matrix import noise_matrix

_MOST_CANDIDATES = 10_000


def noise_rate_grid(classes: Iterable[Any], rates: Iterable[float]) -> list[dict[Any, float]]:
    """List every valid way to give each class one of the rates.

    Search them with :func:`~sklearn_llp.metrics.noisy_likelihood_scorer`.

    Parameters
    ----------
    classes : iterable
        The classes. Repeats are ignored, so the labels themselves will do.
    rates : iterable of float
        The chances of a flip to try, each at least 0 and below 1.

    Returns
    -------
    list of dict
        Values for ``noise_rates``, from the least noise to the most, so that a tie goes to the
        least. Those under which labels cannot tell the classes apart are left out.

    Examples
    --------
    >>> from sklearn_llp.model_selection import noise_rate_grid
    >>> noise_rate_grid(["no", "yes"], [0, 0.6])
    [{'no': 0.0, 'yes': 0.0}, {'no': 0.0, 'yes': 0.6}, {'no': 0.6, 'yes': 0.0}]
    """
    if not isinstance(rates, Iterable) or not isinstance(classes, Iterable):
        raise ValueError(
            "classes and rates must be lists, as in noise_rate_grid([0, 1], [0, 0.1])."
        )
    if is_bag_targets(classes):
        raise ValueError("classes must name the classes, as in [0, 1]; got bag targets.")
    names = read_labels(classes if hasattr(classes, "shape") else list(classes))[0]
    rates = list(rates)
    if len(names) < 2:
        raise ValueError(f"classes must hold at least two classes; got {names.tolist()}.")
    for rate in rates:
        check_number("Each of rates", rate, at_least=0, below=1)
    values = sorted(set(map(float, rates)))
    if len(values) ** len(names) > _MOST_CANDIDATES:
        raise ValueError(
            f"{len(values)} rates for each of {len(names)} classes are too many candidates. Search "
            "one rate for all classes, as {'noise_rates': rates}, or use noise_rates='auto'."
        )
    grid = []
    for combination in sorted(product(values, repeat=len(names)), key=sum):
        candidate = dict(zip(names.tolist(), combination, strict=True))
        with suppress(ValueError):
            noise_matrix(candidate, names)
            grid.append(candidate)
    if not grid:
        raise ValueError(f"rates={rates!r} gives no valid candidate. Include a lower rate.")
    return grid
