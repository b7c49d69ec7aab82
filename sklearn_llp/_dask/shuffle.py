"""The one shuffle, which brings each bag's rows into one block.

Each partition is cut by a hash of the bag id into a group for each block. The groups travel as
bytes. So it costs the same for any number of columns, sparse rows stay sparse, and ids keep their
type. On a cluster, Dask's own shuffle carries them. Without one they go through files, since Dask's
would hold gigabytes in memory, and leave the rest on disk until Python exits.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from sklearn_llp._arrays import Array
from sklearn_llp._dask.partitions import task
from sklearn_llp._dask.tables import join_rows
from sklearn_llp._memory import check_memory
from sklearn_llp._validation.columns import narrow

_TOO_LARGE = "Use more partitions, or if one bag is that large, a random sample of its rows."


class RowGroup(NamedTuple):
    """Some rows, with an entry for each in the columns that are not None."""

    X: Array
    ids: Array
    weights: Array | None
    proportions: Array | None

    def take(self, rows: Array) -> "RowGroup":
        return RowGroup(*(None if field is None else field[rows] for field in self))


def shuffle(
    partitions: list[Delayed], read: Callable[..., RowGroup | None], folder: Path | None
) -> list[Delayed]:
    """Give as many groups of whole bags, or None where a block gets no rows.

    ``read(partition, number)`` makes a partition's group. Rows keep the order of the input, so a
    block that is made again after the loss of a worker is the same.
    """
    n_blocks = len(partitions)
    if n_blocks == 1:
        return [task(read, partitions[0], 0)]
    frames = [task(_split, read, part, number, n_blocks) for number, part in enumerate(partitions)]
    if folder is not None:
        dask.compute(*(task(_write, each, folder, at, n_blocks) for at, each in enumerate(frames)))
        return [task(_collect, folder, block, n_blocks) for block in range(n_blocks)]
    frame = dd.from_delayed(frames, meta=_frame([], 0, []), verify_meta=False)
    frame = frame.set_index("block", divisions=list(range(n_blocks + 1)))
    return [task(_receive, part) for part in frame.to_delayed()]


def join_ids(pieces: list[Array]) -> Array:
    """Concatenate ids or labels, where NumPy would turn numbers into strings or floats."""
    if len({piece.dtype.kind for piece in pieces}) == 1:
        return np.concatenate(pieces)
    return narrow(np.concatenate([piece.astype(object) for piece in pieces]))


def _split(read: Callable[..., Any], partition: Any, number: int, n_blocks: int) -> pd.DataFrame:
    group = read(partition, number)
    if group is None:
        return _frame([], number, [])
    blocks = (_hash(group.ids) % np.uint64(n_blocks)).astype(np.int64)
    order = np.argsort(blocks, kind="stable")
    blocks, starts = np.unique(blocks[order], return_index=True)
    packed = [pickle.dumps(tuple(group.take(rows))) for rows in np.split(order, starts[1:])]
    return _frame(blocks, number, packed)


def _hash(ids: Array) -> Array:
    """Hash ids alike in every partition, even if one holds as floats what others hold as ints."""
    if ids.dtype.kind in "biuf":
        return pd.util.hash_array(ids.astype(np.float64) + 0.0)
    if ids.dtype.kind in "mM":
        return pd.util.hash_array(ids.astype(f"{ids.dtype.kind}8[us]"))
    codes, distinct = pd.factorize(ids.astype(object, copy=False))
    words = np.fromiter(map(str, distinct), object, len(distinct))
    return pd.util.hash_array(words, categorize=False)[codes]


def _frame(blocks: Any, source: int, packed: list[bytes]) -> pd.DataFrame:
    groups = pd.arrays.ArrowExtensionArray(pa.array(packed, pa.large_binary()))
    columns = {"block": np.asarray(blocks, np.int64), "source": source, "group": groups}
    return pd.DataFrame(columns, copy=False)


def _write(frame: pd.DataFrame, folder: Path, source: int, n_blocks: int) -> None:
    """Write a partition's groups in turn, after a table of where each block's starts and ends."""
    packed, lengths = list(frame["group"]), np.zeros(n_blocks + 1, np.int64)
    lengths[0] = lengths.nbytes
    lengths[frame["block"].to_numpy() + 1] = list(map(len, packed))
    with (folder / f"groups-{source}").open("wb") as file:
        file.writelines([lengths.cumsum().tobytes(), *packed])


def _collect(folder: Path, block: int, n_sources: int) -> RowGroup | None:
    groups, n_bytes = [], 0
    for source in range(n_sources):
        with (folder / f"groups-{source}").open("rb") as file:
            file.seek(8 * block)
            start, end = np.frombuffer(file.read(16), np.int64).tolist()
            n_bytes += end - start
            # A block is held as groups, joined, and sorted.
            check_memory(3 * n_bytes / 8, "A block of whole bags", _TOO_LARGE)
            if end > start:
                file.seek(start)
                groups.append(pickle.loads(file.read(end - start)))
    return _join(groups)


def _receive(frame: pd.DataFrame) -> RowGroup | None:
    groups = list(map(pickle.loads, frame["group"]))
    return _join([groups[position] for position in np.argsort(frame["source"].to_numpy())])


def _join(groups: list[tuple[Any, ...]]) -> RowGroup | None:
    if not groups:
        return None
    X, ids, *others = zip(*groups, strict=True)
    return RowGroup(
        join_rows(list(X)),
        join_ids(list(ids)),
        *(None if pieces[0] is None else np.concatenate(pieces) for pieces in others),
    )
