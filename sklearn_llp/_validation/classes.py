"""Naming the columns of a table of counts, and matching them to other classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._storage import FORMAT_VERSION, Stored, restore
from sklearn_llp._validation import columns
from sklearn_llp._validation.columns import as_numbers, factorize, locate, plain, show, show_some
from sklearn_llp._validation.frames import is_pandas


class Aligned(NamedTuple):
    """A report's (B, width) table, and its columns' names if it has any.

    A single column's name is usually a mere heading, unless `names_are_classes`.
    """

    table: np.ndarray
    names: np.ndarray | None = None
    names_are_classes: bool = False
    are_booleans: bool = False


class NamedProportions(Stored, np.ndarray):
    """An array of proportions that remembers its `classes`."""

    classes: np.ndarray | None

    def __array_finalize__(self, source: Any) -> None:
        same_columns = source is not None and source.shape[1:] == self.shape[1:]
        self.classes = getattr(source, "classes", None) if same_columns else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape == self.shape and array.dtype.kind == "f":
            return super().__array_wrap__(array, context)
        return np.asarray(array)[()]

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        return name_proportions(np.asarray(self).round(decimals, out), self.classes)

    def __reduce__(self) -> tuple[Any, ...]:
        state = np.asarray(self).__reduce__()[2], self.classes
        return restore, (self._stored_as, FORMAT_VERSION, 0), state

    def __setstate__(self, state: Any) -> None:
        np.ndarray.__setstate__(self, state[0])
        self.classes = state[1]


def name_proportions(proportions: np.ndarray, classes: np.ndarray | None) -> NamedProportions:
    named = proportions.view(NamedProportions)
    named.classes = classes
    return named


def unless_sorted(classes: Any) -> np.ndarray | None:
    """Give classes in the order that they were stated in, or None if that is the sorted one."""
    values, codes, _ = factorize([] if classes is None else classes, "classes")
    return values[codes] if len(values) == len(codes) and (np.diff(codes) < 0).any() else None


def is_keyed(values: Any) -> bool:
    return isinstance(values, Mapping) or (is_pandas(values) and values.ndim == 1)


def class_positions(keys: Any, classes: np.ndarray) -> np.ndarray:
    """Find each key among the classes, or -1.

    A key may be a class written as a string, as are all column names in files and in polars.
    """
    return locate(keys, classes, by=lambda each: str(plain(each)))


def read_by_class(values: Any, classes: np.ndarray, name: str) -> np.ndarray:
    """Convert to floats, putting a dict, a Series or both axes of a DataFrame in class order.

    A class that is left out gets zeros.
    """
    if not (is_keyed(values) or is_pandas(values)):
        return as_numbers(values, name)
    axes = [list(axis) for axis in (values.axes if is_pandas(values) else [values])]
    places = [class_positions(keys, classes) for keys in axes]
    for keys, found in zip(axes, places, strict=True):
        if (found < 0).any() or len(set(found)) < len(keys):
            raise ValueError(
                f"{name} has the key {show(keys[found.argmin()])}, which is not a class, or names "
                f"a class twice. The classes are {show_some(classes, limit=20)}."
            )
    numbers = as_numbers(values if is_pandas(values) else list(values.values()), name)
    arranged = np.zeros((len(classes),) * len(axes) + numbers.shape[len(axes) :])
    arranged[np.ix_(*places)] = numbers
    return arranged


def name_columns(
    aligned: Aligned, classes: Any, known: np.ndarray | None, what: str
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the sorted classes, or None if nothing names them, and each column's place there.

    A single column is the second of two classes, unless it bears the name of the first.
    """
    width, names = aligned.table.shape[1], aligned.names
    if classes is None and names is not None and len(names) == 1:
        known = np.arange(2) if known is None else known
        if locate(names, known)[0] >= 0:
            classes = known
        elif aligned.names_are_classes:
            raise ValueError(
                f"{what} has a column for only one class, {show(names[0])}. Add a column for each "
                "other class, or name them all with bag_targets(..., classes=...)."
            )
    if classes is None and (names is None or len(names) == 1):
        return None, np.arange(max(width, 2))[-width:]
    given: Any = names if classes is None else classes
    classes, stated, is_sorted = factorize(given, "classes")
    if len(classes) < max(len(stated), 2) or not is_sorted:
        raise ValueError(
            f"The classes {show_some(list(given))} repeat, are too few, or cannot be sorted. Name "
            "two or more, each once and none missing, and all strings or all numbers."
        )
    if names is not None:
        positions = class_positions(names, classes)[-width:]
        if positions.min() >= 0 and (width > 1 or len(classes) == 2):
            return classes, positions
        if len(names) > 1:
            raise ValueError(
                f"The columns of {what}, {show_some(names)}, name its classes, but classes is "
                f"{show_some(classes)}. Rename the columns, or pass a plain array."
            )
    check_class_count(max(width, 2), classes, what)
    return classes, stated[-width:]


def check_class_count(n_columns: int, classes: np.ndarray, what: str) -> None:
    if n_columns != len(classes):
        raise ValueError(
            f"There are {len(classes)} classes, {show_some(classes)}, but the {what} are for "
            f"{n_columns}. Give one column for each class."
        )


def place_classes(
    own: np.ndarray, counted: np.ndarray, classes: np.ndarray, *, extend: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Find `own` among `classes`. Another gets -1 if uncounted, or else is appended or refused."""
    positions = locate(own, classes)
    unknown = (positions < 0) & counted
    if not unknown.any():
        return positions, classes
    if not extend:
        raise ValueError(
            f"The class {show(own[unknown][0])} is not among the known classes, "
            f"{show_some(classes)}. Name the classes in the same way in every call, with "
            "bag_targets(..., classes=...) if need be."
        )
    positions[unknown] = len(classes) + np.arange(unknown.sum())
    return positions, columns.narrow(np.concatenate([classes, own[unknown]], dtype=object))
