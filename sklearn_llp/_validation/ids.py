"""A column of bag ids, read into bag numbers and sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from sklearn_llp._validation.columns import show
from sklearn_llp._validation.frames import columns_of
from sklearn_llp._validation.images import are_images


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
    #: The number of rows of positive multiplicity in each bag, before any were merged for Dask.
    rows_in_bag: Any = None
    #: Each bag's size over Kish's effective number of its rows, which is Σw² / Σw.
    row_weights: Any = None
    #: Whether each bag was merged into one row, since the rows themselves are not at hand.
    is_merged: bool = False

    @property
    def n_rows(self) -> int:
        return int(self.rows_in_bag.sum()) if self.is_merged else len(self.index)

    @property
    def n_bags(self) -> int:
        return len(self.ids)

    def name_first(self, offending: Any) -> tuple[int, str]:
        """Return the first bag in a mask, and a phrase for it such as "bag 3 (and 2 more)"."""
        bag, n_others = int(offending.argmax()), int(offending.sum()) - 1
        return bag, f"bag {show(self.ids[bag])}" + (f" (and {n_others} more)" if n_others else "")


def id_names(ids: Any) -> list[Any]:
    """Name each column or index level that makes up the ids. A name may be None."""
    headers = [name for name, _ in columns_of(ids) or []]
    return headers or list(getattr(ids, "names", [getattr(ids, "name", None)]))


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


def explain_list_of_bags(X: Any, error: Exception) -> None:
    """Add to an error about X, if X holds a table for each bag."""
    entries = X.values() if isinstance(X, Mapping) else X
    is_listed = isinstance(X, list | tuple | Mapping) or getattr(X, "ndim", 0) in (1, 3)
    if is_listed and are_images([*islice(entries, 1)]):
        raise ValueError(
            "If X holds a table for each bag, stack them and give each row its bag id: "
            "X = np.vstack(bags), bag_ids = np.repeat(range(len(bags)), [len(bag) for bag in "
            f"bags]), and fit(X, bag_ids, proportions). X cannot be read as it is: {error}"
        ) from error
