"""Targets whose bag ids are Dask columns. They hold nothing for each row."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from sklearn_llp._targets.report import Report
from sklearn_llp._validation.columns import comes_from

_Function = TypeVar("_Function", bound=Callable[..., Any])


class LazyReport(NamedTuple):
    """A Dask collection of ids, and the facts about its bags."""

    ids: Any
    report: Report


@dataclass(frozen=True, eq=False, repr=False)
class LazyTargets:
    """One report or several on the rows of a Dask collection."""

    reports: tuple[LazyReport, ...]
    #: Each row's multiplicity times its exposure, as a Dask column, a number or None.
    weights: Any = None
    mean_exposure: float = 1.0

    def __repr__(self) -> str:
        n_reports, n_bags = len(self.reports), sum(len(each.report.sizes) for each in self.reports)
        return f"<lazy targets: {n_bags:,} bags in {n_reports} report{'s' * (n_reports != 1)}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise ValueError(
            "These targets were made from Dask ids, so they serve only fit and score with a Dask "
            "X. For rows in memory, compute the ids before you make the targets."
        )


def takes_lazy_ids(function: _Function) -> _Function:
    """Let a function that makes targets take a Dask collection of ids."""

    @functools.wraps(function)
    def dispatcher(bag_ids: Any, *args: Any, **kwargs: Any) -> Any:
        if not comes_from(bag_ids, "dask"):
            return function(bag_ids, *args, **kwargs)
        # Dask is optional, so its code is imported only when a collection is met.
        on_dask = importlib.import_module("sklearn_llp._dask.targets")
        return on_dask.lazy_targets(function, bag_ids, *args, **kwargs)

    return cast(_Function, dispatcher)


def combine_lazily(targets: tuple[Any, ...]) -> LazyTargets:
    """Do `combine_targets` for lazy ones."""
    for number, each in enumerate(targets):
        if not isinstance(each, LazyTargets):
            raise ValueError(
                f"Report {number} is in memory, but others were made from Dask ids. Make them all "
                "from columns of one Dask DataFrame."
            )
        first, own = (one.reports[0].report.sizes.sum() for one in (targets[0], each))
        if not np.isclose(first, own) or (each.weights is None) != (targets[0].weights is None):
            raise ValueError(
                f"Report {number} stands for {own:g} rows, and report 0 for {first:g}. All must be "
                "on the same rows, with the same multiplicity."
            )
    return replace(targets[0], reports=tuple(one for each in targets for one in each.reports))
