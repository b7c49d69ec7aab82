"""A column of bag ids, read into bag numbers and sizes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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

    @property
    def names(self) -> list[Any]:
        return id_names(self.column)

    @property
    def n_rows(self) -> int:
        return len(self.index)

    @property
    def n_bags(self) -> int:
        return len(self.ids)

    def name_first(self, offending: Any) -> tuple[int, str]:
        """Return the first bag in a mask, and a phrase for it such as "bag 3 (and 2 more)"."""
        bag, n_others = int(offending.argmax()), int(offending.sum()) - 1
        others = f" (and {n_others} more)" if n_others else ""
        return bag, f"bag {show(self.ids[bag])}{others}"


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
