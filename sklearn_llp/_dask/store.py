"""Keeping blocks between the steps of a fit, so that no step reads or shuffles the input again."""

import dataclasses
import shutil
import tempfile
import uuid
import weakref
from functools import lru_cache
from pathlib import Path
from typing import Any

import dask
import joblib
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.sizeof import sizeof
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Observation
from sklearn_llp._bags.table import Bags
from sklearn_llp._dask.partitions import task
from sklearn_llp._validation.columns import comes_from
from sklearn_llp._validation.feature_table import FeatureTable


class Store:
    """The cluster's workers, which spill what does not fit, or else a temporary folder.

    Workers keep each block's recipe with the scheduler, so a lost block is made again. The local
    schedulers cannot spill, so there the blocks are files, mapped into memory for each pass. The
    `folder` lasts as long as this object, and is None on a cluster.
    """

    def __init__(self) -> None:
        self.folder: Path | None = None
        if not comes_from(getattr(get_scheduler(), "__self__", None), "distributed"):
            parent = dask.config.get("temporary-directory", None)
            if parent is not None:
                Path(parent).mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix="sklearn_llp-", dir=parent))
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def keep(self, parts: list[Delayed]) -> list[Delayed]:
        """Compute the parts, and give stand-ins that cost no more than loading them."""
        if self.folder is None:
            return list(dask.persist(*parts))
        paths = [self.folder / uuid.uuid4().hex for _ in parts]
        dask.compute(*(task(joblib.dump, *pair) for pair in zip(parts, paths, strict=True)))
        return [task(_load, path) for path in paths]


def _load(path: Path) -> Any:
    return joblib.load(path, mmap_mode="r")


@dataclasses.dataclass(frozen=True, eq=False)
class _Indicators:
    """A CSR matrix without its entries, which are all ones and would take two thirds of it."""

    indices: Array
    indptr: Array
    shape: tuple[int, int]


def packed(X: Any) -> Any:
    """Give features in the form to keep. A block that is spilled is so again in every pass."""
    is_ones = sparse.issparse(X) and X.dtype == float and np.all(X.data == 1)
    return _Indicators(X.indices, X.indptr, X.shape) if is_ones else X


def unpacked(X: Any) -> Any:
    if not isinstance(X, _Indicators):
        return X
    ones = _ones(len(X.indices).bit_length())[: len(X.indices)]
    return sparse.csr_matrix((ones, X.indices, X.indptr), X.shape)


@lru_cache(maxsize=2)
def _ones(n_bits: int) -> Array:
    """Give ones for all blocks to share. SciPy would copy a view of under half of them."""
    ones = np.ones(2**n_bits)
    ones.flags.writeable = False
    return ones


@sizeof.register((Bags, FeatureTable, Observation, _Indicators))
def size_of_fields(value: Any) -> int:
    """Tell workers what a dataclass holds, or they would never spill it."""
    return sum(sizeof(getattr(value, field.name)) for field in dataclasses.fields(value))
