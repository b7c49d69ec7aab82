"""Checks of parameter values, with errors that say what is allowed."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from operator import ge, gt, le, lt
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_number(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    whole: bool = False,
    also: tuple[str | None, ...] = (),
) -> None:
    """Require a finite number within the given bounds, or one of the values in `also`."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    if isinstance(value, Integral if whole else Real) and not isinstance(value, bool):
        inside = (ge, at_least), (gt, above), (le, at_most), (lt, below)
        if math.isfinite(value) and all(bound is None or op(value, bound) for op, bound in inside):
            return
    bounds = {"of at least": at_least, "above": above, "at most": at_most, "below": below}
    limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
    allowed = [*map(repr, also), f"{'a whole number' if whole else 'a number'} {limits}".strip()]
    raise ValueError(f"{name} must be {' or '.join(allowed)}; got {value!r}.")


def private_random_state(random_state: Any) -> np.random.RandomState:
    """Do as `check_random_state`, but give a fresh generator for None, and take a Generator."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return np.random.RandomState() if random_state is None else check_random_state(random_state)
