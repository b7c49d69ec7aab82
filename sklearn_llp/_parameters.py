"""Checks of parameter values, with errors that say what is allowed."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np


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
        number = float(value)
        if (
            math.isfinite(number)
            and (at_least is None or number >= at_least)
            and (above is None or number > above)
            and (at_most is None or number <= at_most)
            and (below is None or number < below)
        ):
            return
    bounds = {"of at least": at_least, "above": above, "at most": at_most, "below": below}
    limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
    allowed = [*map(repr, also), f"{'a whole number' if whole else 'a number'} {limits}".strip()]
    raise ValueError(f"{name} must be {' or '.join(allowed)}; got {value!r}.")
