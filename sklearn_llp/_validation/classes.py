"""Naming the columns of a table of counts, and matching them to other classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sklearn_llp._storage import FORMAT_VERSION, Stored, restore
from sklearn_llp._validation.columns import (
    as_column,
    as_numbers,
    factorize,
    locate,
    narrow,
    show,
    show_some,
)
from sklearn_llp._validation.frames import as_objects, is_pandas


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


def read_classes(classes: Any) -> np.ndarray:
    """Check a list of classes, and keep its order."""
    column = narrow(as_column(classes, "classes"))
    if len(factorize(column, "classes").values) < max(len(column), 2):
        raise ValueError(
            f"classes must name two or more classes, each once and none missing, but it is "
            f"{show_some(column)}."
        )
    return column


def unless_sorted(classes: Any) -> np.ndarray | None:
    """Give classes in the order that they were stated in, or None if that is the sorted one."""
    if classes is None:
        return None
    column = narrow(as_column(classes, "classes"))
    values, codes, _ = factorize(column, "classes")
    return column if len(values) == len(codes) and (np.diff(codes) < 0).any() else None


def is_keyed(values: Any) -> bool:
    return isinstance(values, Mapping) or (is_pandas(values) and values.ndim == 1)


def class_positions(keys: Any, classes: np.ndarray) -> np.ndarray:
    """Find each key among the classes, or -1.

    A key may be a class written as a string, as are all column names in files and in polars.
    """
    keys = narrow(as_objects(keys))
    positions = locate(keys, classes)
    return np.where(positions >= 0, positions, locate(keys, classes.astype(str)))


def in_class_order(keys: Any, values: Any, classes: np.ndarray, name: str) -> np.ndarray:
    """Arrange numbers, or rows of them, that are keyed by class. A class left out gets zeros."""
    keys, values = list(keys), as_numbers(values, name)
    positions = class_positions(keys, classes)
    if (positions < 0).any():
        raise ValueError(
            f"{name} has the key {show(keys[positions.argmin()])}, which is not a class. "
            f"The classes are {show_some(classes, limit=20)}."
        )
    if len(set(positions)) < len(keys):
        raise ValueError(f"{name} names a class twice: its keys are {show_some(keys, limit=20)}.")
    arranged = np.zeros((len(classes), *values.shape[1:]))
    arranged[positions] = values
    return arranged


def read_by_class(values: Any, classes: np.ndarray, name: str) -> np.ndarray:
    """Convert to floats, putting a dict, a Series or both axes of a DataFrame in class order."""
    if is_keyed(values):
        return in_class_order(values.keys(), [value for _, value in values.items()], classes, name)
    if is_pandas(values):
        rows = in_class_order(values.index, values, classes, name)
        return in_class_order(values.columns, rows.T, classes, name).T
    return as_numbers(values, name)


def classes_around(
    name: np.ndarray, known: np.ndarray | None, is_class: bool, what: str
) -> np.ndarray | None:
    """Return the classes of a single column that is named for a class, as when one is absent."""
    classes = np.arange(2) if known is None else known
    if locate(name, classes)[0] >= 0:
        return classes
    if is_class:
        raise ValueError(
            f"{what} has a column for only one class, {show(name[0])}. Add a column for each other "
            "class, or name them all with bag_targets(..., classes=...)."
        )
    return None


def name_columns(
    table: np.ndarray, names: np.ndarray | None, classes: Any, what: str
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the classes, or None if nothing names them, and each table column's class number.

    A single column is the second of two classes, unless it bears the name of the first.
    """
    width = table.shape[1]
    if classes is None:
        named = names is not None and len(names) > 1
        return read_classes(names) if named else None, np.arange(max(width, 2))[-width:]
    classes = read_classes(classes)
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
    return classes, np.arange(len(classes))[-width:]


def check_class_count(n_columns: int, classes: np.ndarray, what: str) -> None:
    if n_columns != len(classes):
        raise ValueError(
            f"There are {len(classes)} classes, {show_some(classes)}, but the {what} are for "
            f"{n_columns}. Give one column for each class."
        )


def sort_classes(counts: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, codes, is_sorted = factorize(classes, "classes")
    if not is_sorted:
        raise ValueError(
            f"The classes {show_some(classes)} cannot be sorted. Make them all strings or all "
            "numbers."
        )
    return counts[:, np.argsort(codes)], values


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
    return positions, narrow(np.concatenate([classes.astype(object), own[unknown].astype(object)]))
