"""The array namespace of `sklearn_llp._arrays`, on PyTorch."""

from collections.abc import Sequence

import numpy as np
import torch

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags


class Torch:
    """PyTorch operations. Each result is on its arguments' device."""

    abs = staticmethod(torch.abs)
    any = staticmethod(torch.any)
    arctan2 = staticmethod(torch.arctan2)
    cos = staticmethod(torch.cos)
    sin = staticmethod(torch.sin)
    exp = staticmethod(torch.exp)
    floor = staticmethod(torch.floor)
    log = staticmethod(torch.log)
    matmul = staticmethod(torch.matmul)
    maximum = staticmethod(torch.clamp_min)  # torch.maximum takes no plain number
    minimum = staticmethod(torch.clamp_max)
    ones_like = staticmethod(torch.ones_like)
    sigmoid = staticmethod(torch.sigmoid)
    sqrt = staticmethod(torch.sqrt)
    sum = staticmethod(torch.sum)
    where = staticmethod(torch.where)
    zeros_like = staticmethod(torch.zeros_like)
    logdet = staticmethod(torch.logdet)
    length = staticmethod(len)
    while_loop = staticmethod(NumPy.while_loop)

    @staticmethod
    def cast(values: Array, like: Array) -> Array:
        if isinstance(values, torch.Tensor):
            return values.to(like.dtype)
        return torch.as_tensor(np.array(values), dtype=like.dtype, device=like.device)

    @staticmethod
    def eps(like: Array) -> float:
        return torch.finfo(like.dtype).eps

    @staticmethod
    def max(values: Array, axis: int | tuple[()] = ()) -> Array:
        return values.amax(axis)

    @staticmethod
    def min(values: Array, axis: int | tuple[()] = ()) -> Array:
        return values.amin(axis)

    @staticmethod
    def clip(values: Array, low: Array, high: Array) -> Array:
        return values.clamp_min(low).clamp_max(high)

    @staticmethod
    def cumsum(values: Array) -> Array:
        return values.cumsum(0)

    @staticmethod
    def columns(vectors: Sequence[Array]) -> Array:
        return torch.stack(list(vectors), dim=1)

    @staticmethod
    def softplus(values: Array) -> Array:
        return -torch.nn.functional.logsigmoid(-values)

    # The _ex forms do not check for errors, which would wait for the device, and would raise on
    # the overflowed logits that a GradScaler is there to skip.
    @staticmethod
    def inv(matrices: Array) -> Array:
        return torch.linalg.inv_ex(matrices)[0]

    @staticmethod
    def solve(matrices: Array, vectors: Array) -> Array:
        return torch.linalg.solve_ex(matrices, vectors[:, :, None])[0][:, :, 0]

    @staticmethod
    def take(values: Array, index: Array) -> Array:
        if isinstance(values, np.ndarray):  # a table of all rows, too large to copy for each batch
            return torch.as_tensor(values[index.tolist()], device=index.device)
        return values.index_select(0, index)

    @staticmethod
    def largest_columns(values: Array, width: int) -> Array:
        return values.topk(width, dim=1).indices

    @staticmethod
    def take_columns(values: Array, columns: Array) -> Array:
        return values.gather(1, columns)

    @staticmethod
    def put_columns(values: Array, columns: Array, width: int) -> Array:
        return values.new_zeros(len(values), width).scatter_(1, columns, values)

    @staticmethod
    def argsort(values: Array) -> Array:
        return values.argsort(stable=True)

    @staticmethod
    def segment_sum(values: Array, index: Array, n_segments: int) -> Array:
        return values.new_zeros(n_segments, *values.shape[1:]).index_add_(0, index, values)

    @staticmethod
    def segment_max(values: Array, index: Array, n_segments: int) -> Array:
        lowest = values.new_full((n_segments, values.shape[1]), -np.inf)
        return lowest.scatter_reduce_(0, index[:, None].expand_as(values), values, "amax")

    @staticmethod
    def segment_outer(left: Array, right: Array, index: Array, n_segments: int) -> Array:
        return Torch.segment_sum(left[:, :, None] * right[:, None, :], index, n_segments)

    @staticmethod
    def segment_matmul(rows: Array, matrices: Array, index: Array) -> Array:
        return torch.bmm(rows[:, None, :], matrices[index])[:, 0]


def on_host(values: Array) -> Array:
    """Turn a tensor into a NumPy array, and leave anything else as it is."""
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else values


def on_device(bags: Bags, device: torch.device) -> Bags:
    """Copy a table's arrays to a device."""

    def tensor(values: Array) -> Array:
        # PyTorch indexes only by wide integers.
        dtype = np.int64 if values.dtype.kind in "iu" else values.dtype
        return torch.as_tensor(np.array(values, dtype, order="C"), device=device)

    return bags.with_arrays({name: tensor(each) for name, each in bags.arrays().items()}, Torch)
