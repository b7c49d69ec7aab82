"""Batches of whole bags, for a training loop or a DataLoader."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import distributed

from sklearn_llp._arrays import Array
from sklearn_llp._parameters import check_flag, check_number
from sklearn_llp._targets.cut_bags import whole_bags
from sklearn_llp._targets.entries import is_bag_targets, read_targets
from sklearn_llp._targets.supervision import answers_by_row, from_rows, require_one_report


class BagBatchSampler(torch.utils.data.Sampler[list[int]]):
    """Go through the rows in batches that never cut a bag.

    Each batch is a list of positions in `y`. Loop over the sampler, or give it to a ``DataLoader``
    as its ``batch_sampler``. Each pass is a new epoch, and has ``len(sampler)`` batches.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The targets, as for :class:`BagLoss`. Rows that count for nothing, such as those of
        multiplicity zero, are left out.
    batch_size : int, default=256
        The most rows in a batch, on each process. A larger bag is a batch by itself.
    shuffle : bool, default=True
        Whether each epoch deals the bags anew. Otherwise they come in the order of their first
        rows.
    seed : int, default=None
        Seeds the shuffling, and must be the same on all processes. None draws one from PyTorch's
        generator, which ``torch.manual_seed`` sets. With several processes, None acts as 0.
    num_replicas, rank : int, default=None
        The number of processes that share the bags, and this one's number. None takes them from
        ``torch.distributed``, if that has been started. All processes get the same number of
        batches. A bag is given to two of them only if there are too few bags for that otherwise.

    Examples
    --------
    >>> from sklearn_llp import bag_targets
    >>> from sklearn_llp.torch import BagBatchSampler
    >>> y = bag_targets(["a", "b", "a", "c", "b", "c"], {"a": 0.5, "b": 1.0, "c": 0.0})
    >>> list(BagBatchSampler(y, batch_size=5, shuffle=False))
    [[0, 2, 1, 4], [3, 5]]
    """

    def __init__(
        self,
        y: Any,
        batch_size: int = 256,
        *,
        shuffle: bool = True,
        seed: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        check_number("batch_size", batch_size, at_least=1, whole=True)
        check_flag("shuffle", shuffle)
        check_number("seed", seed, at_least=0, whole=True, also=(None,))
        self.num_replicas, self.rank = _replicas_and_rank(num_replicas, rank)
        if seed is None:
            is_free = shuffle and self.num_replicas == 1
            seed = int(torch.randint(2**62, (), device="cpu")) if is_free else 0
        self.batch_size, self.shuffle, self.seed, self.epoch = batch_size, shuffle, seed, 0

        self._rows, self._edges = _rows_by_bag(y)
        self._lengths = np.diff(self._edges)
        # The batches are laid out once, so that every epoch has as many, and none is too large.
        # A slot then takes any bag of its own length.
        if shuffle:
            self._slots = np.random.default_rng(seed).permutation(len(self._lengths))
        else:
            self._slots = np.argsort(self._rows[self._edges[:-1]])
        self._batches = _pack(self._lengths[self._slots], batch_size, self.num_replicas)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's shuffling, as when resuming. Otherwise epochs count up from 0.

        Parameters
        ----------
        epoch : int
            The number of passes that came before.
        """
        check_number("epoch", epoch, at_least=0, whole=True)
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self._batches) // self.num_replicas)

    def __iter__(self) -> Iterator[list[int]]:
        # A generator, so that an iterator which a DataLoader makes and drops spends no epoch.
        rng, self.epoch = np.random.default_rng([self.seed, 1 + self.epoch]), self.epoch + 1
        bags, order = self._slots.copy(), np.arange(len(self._batches))
        if self.shuffle:
            by_length = np.lexsort((rng.random(len(bags)), self._lengths))
            bags[np.argsort(self._lengths[self._slots], kind="stable")] = by_length
            rng.shuffle(order)
        for batch in np.resize(order, (len(self), self.num_replicas))[:, self.rank]:
            own = bags[self._batches[batch]]
            runs = map(slice, self._edges[own], self._edges[own + 1])
            yield np.concatenate([self._rows[run] for run in runs]).tolist()


def _rows_by_bag(y: Any) -> tuple[Array, Array]:
    """Give the rows' positions, bag by bag, and the places where bags start and end."""
    if not is_bag_targets(y):
        return np.arange(len(y)), np.arange(len(y) + 1)
    entries = answers_by_row(read_targets(y))
    bags, _, rows = from_rows(entries, whole_bags(entries), None, "fit")
    require_one_report(bags, "BagBatchSampler")
    members, edges = bags.members
    return members if rows is None else rows[members], edges


def _pack(lengths: Array, batch_size: int, num_replicas: int) -> list[slice]:
    """Cut a sequence of bags into full batches. Then halve some, so that replicas get as many."""
    edges, cuts = np.append(0, np.cumsum(lengths)), [0]
    while cuts[-1] < len(lengths):
        last_that_fits = np.searchsorted(edges, edges[cuts[-1]] + batch_size, side="right") - 1
        cuts.append(max(int(last_that_fits), cuts[-1] + 1))
    while (len(cuts) - 1) % num_replicas and len(cuts) <= len(lengths):
        fullest = int(np.diff(cuts).argmax())
        cuts.insert(fullest + 1, (cuts[fullest] + cuts[fullest + 1]) // 2)
    return [slice(*ends) for ends in pairwise(cuts)]


def _replicas_and_rank(num_replicas: int | None, rank: int | None) -> tuple[int, int]:
    is_started = distributed.is_available() and distributed.is_initialized()
    if num_replicas is None:
        num_replicas = distributed.get_world_size() if is_started else 1
    check_number("num_replicas", num_replicas, at_least=1, whole=True)
    if rank is None and num_replicas > 1 and not is_started:
        raise ValueError("num_replicas needs a rank, or torch.distributed to have been started.")
    if rank is None:
        rank = distributed.get_rank() if num_replicas > 1 else 0
    check_number("rank", rank, at_least=0, below=num_replicas, whole=True)
    return num_replicas, rank
