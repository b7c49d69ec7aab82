"""Lining up the partitions of X with those of the columns that describe its rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.optimization import cull
from dask.utils import key_split

from sklearn_llp._dask import is_dask
from sklearn_llp._validation.columns import check_length
from sklearn_llp._validation.frames import as_array

#: How many parts one task merges.
_FAN_IN = 16
_NO_FIXED_ORDER = (
    "X is matched by position with its ids, labels or weights, but they do not come from the same "
    "run of a Dask shuffle, sort or join, whose row order can change each time. "
    "Pass them all as columns of one Dask DataFrame, or call df = df.persist() before "
    "you take them from it."
)


def task(function: Callable[..., Any], *args: Any) -> Delayed:
    """Delay a call. Dask would otherwise take dataclasses apart to look for collections."""
    opaque = (a if isinstance(a, Delayed | int) else dask.delayed(a, traverse=False) for a in args)
    return dask.delayed(function, pure=False)(*opaque)


def reduced(function: Callable[..., Any], parts: list[Delayed]) -> Delayed:
    """Merge parts in a fixed tree, which rounds alike in every run and sends on only the total."""
    while len(parts) > 1:
        parts = [task(function, *parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0]


def meta(collection: Any) -> Any:
    """Return an in-memory object with no rows, but with the collection's columns and names."""
    if isinstance(collection, da.Array):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    return dd.utils.make_meta(collection)


def in_whole_rows(collection: Any, name: str) -> Any:
    """Check a collection's kind, and join an array's chunks along all but its first axis."""
    if isinstance(collection, dd.DataFrame | dd.Series):
        return collection
    if not isinstance(collection, da.Array) or collection.ndim == 0:
        raise ValueError(
            f"{name} must be a Dask DataFrame, Series or Array with an entry for each row, but it "
            f"is {collection!r}. Compute it, or use from_delayed or to_dataframe."
        )
    if np.isnan(collection.shape[1:]).any():
        raise ValueError(f"The width of {name} is unknown. Call its compute_chunk_sizes method.")
    return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))


def lengths(*collections: Any) -> list[tuple[int, ...]]:
    """Count the rows in each partition of each collection, reading those that must be."""
    sizes = (
        _known_lengths(each) or [task(_length, p) for p in _parts(each)] for each in collections
    )
    return list(map(tuple, dask.compute(*sizes)))


def side_by_side(X: Any, columns: dict[str, Any]) -> list[Delayed]:
    """Return each partition as a dict of "X" and the named columns, which may be in memory.

    Rows are matched by position, as scikit-learn does. None and scalars go to every partition.
    """
    constants = {name: value for name, value in columns.items() if _is_constant(value)}
    given = {"X": X} | {
        name: in_whole_rows(value, name) if is_dask(value) else as_array(value, name)
        for name, value in columns.items()
        if name not in constants
    }
    collections, pair = list(given.values()), _Pairing(list(given), constants)
    alike = _look_alike(collections)
    if alike and not any(isinstance(each, da.Array) for each in collections):
        return _as_one_query(pair, given)
    if len(set(map(shuffles, collections))) > 1:
        raise ValueError(_NO_FIXED_ORDER)
    if alike:
        parts = list(map(_parts, collections))
    else:
        own, *others = lengths(*collections)
        parts = [_parts(X)]
        for name, other in zip(list(given)[1:], others, strict=True):
            check_length(name, sum(other), sum(own))
            parts.append(_recut(given[name], other, own))
    return [task(pair, *same_rows) for same_rows in zip(*parts, strict=True)]


def as_partitioned() -> Any:
    """Keep Dask from joining partitions, as it does when few of a file's columns are read.

    It would join those of each column differently, and they would no longer match. The setting
    is part of Dask's documented configuration.
    """
    return dask.config.set({"optimization.tune.active": False})


def shuffles(collection: Any) -> frozenset[str]:
    """Name the shuffles and joins that are still to run, after which rows have no fixed order."""
    steps = set(map(_step, collection.__dask_graph__())) if is_dask(collection) else ()
    return frozenset(step for step in steps if key_split(step) in _shuffle_steps())


def _step(key: Any) -> str:
    return key[0] if isinstance(key, tuple) else key


@cache
def _shuffle_steps() -> set[str]:
    """Learn what Dask calls the step that sends rows to other partitions, by planning tiny ones.

    In such a plan, it is the only step of which one task reads several.
    """
    frame = dd.from_pandas(pd.DataFrame({"key": range(4)}), npartitions=2)
    join, found = partial(frame.merge, frame + 1, on="key"), set()
    for method in ["disk", "tasks", *(["p2p"] if find_spec("distributed") else [])]:
        joins = [join(broadcast=broadcast, shuffle_method=method) for broadcast in (False, True)]
        for plan in [frame.shuffle("key", shuffle_method=method), *joins]:
            graph = dict(plan.__dask_graph__())
            for inputs in cull(graph, list(graph))[1].values():
                found |= {step for step, n in Counter(map(_step, inputs)).items() if n > 1}
    return set(map(key_split, found))


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """Tell where an error in the data lies, since its message counts from the partition's start."""
    try:
        yield
    except ValueError as error:
        error.add_note(f"This is about partition {number} of the Dask input.")
        raise


class _Pairing:
    """Names the pieces of one partition, and checks that they can be the same rows."""

    def __init__(self, names: list[str], constants: dict[str, Any]) -> None:
        self._names, self._constants = names, constants

    def __call__(self, *pieces: Any) -> dict[str, Any]:
        X = pieces[0]
        for name, piece in zip(self._names[1:], pieces[1:], strict=True):
            if _length(piece) != _length(X):
                raise ValueError(
                    f"Found inconsistent numbers of samples: a partition of X has {_length(X)} "
                    f"rows, but that of {name} has {_length(piece)}. Take both from one Dask "
                    f"DataFrame. If they are the same rows cut differently, pass {name} as a Dask "
                    "Array of known chunks, from to_dask_array(lengths=True) or "
                    "compute_chunk_sizes()."
                )
            if _is_reordered(piece, X):
                raise ValueError(
                    f"The index of {name} holds the same rows as that of X, in another order. Take "
                    "both from one Dask DataFrame, and persist it first if it comes from a shuffle."
                )
        return dict(zip(self._names, pieces, strict=True)) | self._constants


def _as_one_query(pair: _Pairing, given: dict[str, Any]) -> list[Delayed]:
    """Pair columns so that those of one frame share its reads, and the order of its shuffles."""
    options = {"meta": meta(given["X"]), "enforce_metadata": False, "align_dataframes": False}
    query = dd.map_partitions(pair, *given.values(), **options)
    parts = _parts(query)
    n_planned = len(shuffles(parts[0]))
    if n_planned < 2:
        return parts
    n_written = len(shuffles(query))
    if n_written > max(len(shuffles(each)) for each in given.values()):
        raise ValueError(_NO_FIXED_ORDER)
    # Dask's optimiser gives a frame's index a shuffle of its own, and so another order.
    return query.to_delayed(optimize_graph=False) if n_planned > n_written else parts


def _is_reordered(piece: Any, X: Any) -> bool:
    if not isinstance(X, pd.DataFrame) or not isinstance(piece, pd.DataFrame | pd.Series):
        return False
    return not piece.index.equals(X.index) and bool(
        piece.index.isin(X.index).all() and X.index.isin(piece.index).all()
    )


def _is_constant(value: Any) -> bool:
    return value is None or np.isscalar(value)


def _length(piece: Any) -> int:
    return piece.shape[0]


def _parts(collection: Any) -> list[Delayed]:
    with as_partitioned():
        parts = collection.to_delayed()
    return list(parts.ravel() if isinstance(parts, np.ndarray) else parts)


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    if not is_dask(collection):
        return (len(collection),)
    known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _look_alike(collections: list[Any]) -> bool:
    """Tell whether to pair partitions on trust, where measuring them would cost a pass."""
    if any(map(_known_lengths, collections)):
        return False
    divisions = {each.divisions for each in collections if getattr(each, "known_divisions", False)}
    return len(divisions) <= 1 and len({each.npartitions for each in collections}) == 1


def _recut(column: Any, own: tuple[int, ...], wanted: tuple[int, ...]) -> list[Any]:
    """Cut a column into partitions of other lengths, keeping pandas' own types."""
    if not is_dask(column):
        return np.split(column, np.cumsum(wanted)[:-1])
    parts = _parts(column)
    if own == wanted:
        return parts
    starts, edges = np.cumsum([0, *own]), np.cumsum([0, *wanted])
    firsts = np.searchsorted(starts[1:-1], edges[:-1], side="right")
    lasts = np.maximum(np.searchsorted(starts[1:-1], edges[1:]), firsts)
    return [
        task(_span, slice(low - starts[first], high - starts[first]), *parts[first : last + 1])
        for low, high, first, last in zip(edges, edges[1:], firsts, lasts, strict=False)
    ]


def _span(rows: slice, *pieces: Any) -> Any:
    if isinstance(pieces[0], np.ndarray | pd.Index):
        return np.concatenate(pieces)[rows]
    return pd.concat(pieces).iloc[rows]
