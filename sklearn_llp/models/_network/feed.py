"""Putting rows and an epoch's batches on the device, so that no step waits for the host."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp.models._network.backend import Backend
from sklearn_llp.models._network.inputs import dense_rows

#: The most bytes of rows to keep for a CPU, which gains little by it.
_CPU_BYTES = 2**30


class Batch(NamedTuple):
    """A batch on the device."""

    #: The flat rows, in chunks.
    chunks: list[Array]
    #: The bags' arrays, and whatever else the step needs, by name.
    table: dict[str, Array]


class Feed:
    """Holds X on the device, if it is dense and takes under a quarter of the memory."""

    def __init__(self, X: Any, backend: Backend, input_type: str, chunk_size: int) -> None:
        self._X, self._backend, self._type, self._chunk_size = X, backend, input_type, chunk_size
        # TensorFlow cannot gather bytes or short integers on a GPU. Half precision holds bytes.
        kept = "float16" if X.dtype == np.uint8 else "int64" if "int" in input_type else input_type
        memory, self._resident = backend.memory(), None
        limit = _CPU_BYTES if memory is None else memory // 4
        if not sparse.issparse(X) and X.size * np.dtype(kept).itemsize <= limit:
            (self._resident,) = backend.upload(
                [dense_rows(X, slice(None), kept).astype(kept, copy=False)]
            )

    def batches(self, rows: Sequence[Array], tables: Sequence[dict[str, Array]]) -> Iterator[Batch]:
        """Upload an epoch, with one copy for each name in the tables."""
        upload = self._backend.upload
        columns = {name: upload([table[name] for table in tables]) for name in tables[0]}
        # Equal chunks, since batch normalisation would suffer from a small remainder.
        chunks = [np.array_split(each, math.ceil(len(each) / self._chunk_size)) for each in rows]
        positions = [chunk.astype(np.int64) for own in chunks for chunk in own]
        if self._resident is None:
            pieces = (upload([dense_rows(self._X, each, self._type)])[0] for each in positions)
        else:
            # Outside the step, since JAX would copy all of X into each program that it compiles.
            pieces = (self._backend.xp.take(self._resident, each) for each in upload(positions))
        for number, own in enumerate(chunks):
            table = {name: column[number] for name, column in columns.items()}
            yield Batch(list(islice(pieces, len(own))), table)


def padded(batches: Sequence[Subset], *, rows_too: bool) -> list[Subset]:
    """Give the batches very few shapes, since XLA compiles for each anew.

    Spare rows repeat real ones, which suits batch normalisation, and have no weight.
    """
    n_bags = max(batch.bags.n_bags for batch in batches)
    lengths = np.concatenate([np.bincount(batch.bags.index) for batch in batches])
    usual = math.ceil(n_bags * lengths.mean() + 2 * math.sqrt(n_bags) * lengths.std())

    def pad(rows: Array, bags: Bags) -> Subset:
        n_rows = usual
        while n_rows < bags.n_rows + n_bags - bags.n_bags:
            n_rows = math.ceil(1.5 * n_rows)
        return Subset(np.resize(rows, n_rows) if rows_too else rows, bags.padded(n_rows, n_bags))

    return [pad(*batch) for batch in batches]
