"""A column of bag ids, read into bag numbers and sizes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_llp._validation.classes import is_keyed
from sklearn_llp._validation.columns import comes_from, show
from sklearn_llp._validation.frames import columns_of


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which of B bags each of n rows is in. Unlike in `Bags`, a bag's size may be zero."""

    #: The ids as they were given, whose name, index and levels help to read other columns.
    column: Any
    ids: np.ndarray
    is_sorted: bool
    #: Each row's position among the distinct `ids`, or -1 for a labelled row with no bag.
    index: np.ndarray
    multiplicity: np.ndarray | None
    sizes: np.ndarray
    #: How many rows each bag had, if each was merged into one, as for Dask.
    merged_rows: np.ndarray | None = None

    @property
    def names(self) -> list[Any]:
        return id_names(self.column)

    @property
    def n_rows(self) -> int:
        return len(self.index)

    @property
    def n_bags(self) -> int:
        return len(self.ids)

    @property
    def rows_in_bag(self) -> np.ndarray:
        """The number of rows of positive multiplicity in each bag."""
        if self.merged_rows is not None:
            return self.merged_rows
        counted = None if self.multiplicity is None else self.multiplicity > 0
        return total_by_bag(self.index, counted, self.n_bags)

    def name_first(self, offending: Any) -> tuple[int, str]:
        """Return the first bag in a mask, and a phrase for it such as "bag 3 (and 2 more)"."""
        bag, n_others = int(offending.argmax()), int(offending.sum()) - 1
        others = f" (and {n_others} more)" if n_others else ""
        return bag, f"bag {show(self.ids[bag])}{others}"


class MergedGrouping(Grouping):
    """Bags that were each merged into one row, where the rows themselves are not at hand."""

    @property
    def n_rows(self) -> int:
        return int(self.rows_in_bag.sum())


def id_names(ids: Any) -> list[Any]:
    """Name each column or index level that makes up the ids. A name may be None."""
    if comes_from(ids, "dask") and ids.ndim == 2 and hasattr(ids, "columns"):
        return list(ids.columns)
    if columns := columns_of(ids):
        return [name for name, _ in columns]
    return list(getattr(ids, "names", [getattr(ids, "name", None)]))


def refuse_missing_ids(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} is missing (None or NaN) in {missing.sum()} of {len(missing)} rows, first at "
            f"position {missing.argmax()}. Give these rows a bag id, or drop them. If their labels "
            "are known, pass bag_targets(..., labels=...). For a report of only some rows, see "
            "combine_targets."
        )


def total_by_bag(index: np.ndarray, weights: np.ndarray | None, n_bags: int) -> np.ndarray:
    """Sum the weights of each bag's rows, skipping rows with no bag."""
    return np.bincount(index + 1, weights, n_bags + 1)[1:].astype(np.float64)


@contextmanager
def explaining_lists_of_bags(X: Any) -> Iterator[None]:
    """Add to an error about X, if X holds a table for each bag."""
    try:
        yield
    except (TypeError, ValueError) as error:
        entries = list(X.values()) if isinstance(X, Mapping) else X
        is_listed = isinstance(entries, list | tuple | np.ndarray) or is_keyed(entries)
        first = next(iter(entries), None) if is_listed and getattr(X, "ndim", 1) > 0 else None
        is_nested = isinstance(first, list) and isinstance(next(iter(first), 0), list | np.ndarray)
        if not is_nested and len(getattr(first, "shape", ())) != 2:
            raise
        raise ValueError(
            "If X holds a table for each bag, stack them and give each row its bag id: "
            "X = np.vstack(bags), bag_ids = np.repeat(range(len(bags)), [len(bag) for bag in "
            f"bags]), and fit(X, bag_ids, proportions). X cannot be read as it is: {error}"
        ) from error
