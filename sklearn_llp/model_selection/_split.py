"""Splitters that keep bags whole."""

import heapq
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, check_consistent_length, indexable

from sklearn_llp._parameters import check_flag, check_number, private_random_state
from sklearn_llp._storage import Stored
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._validation.frames import indexable_rows
from sklearn_llp.model_selection._groups import bag_numbers, refuse_ids_as_y

Split = tuple[np.ndarray, np.ndarray]

# This many of the largest bags for each fold are placed one by one, and the others in bulk.
_PLACED_SINGLY = 50


class _BagSplitter(Stored, BaseCrossValidator):
    __metadata_request__split = {"groups": True}  # noqa: RUF012
    n_splits: int

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Generate the positions of training and test rows, grouped by bag.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Only its length is used.
        y : array-like of shape (n_rows,), default=None
            Bag targets, or plain labels, which are bags of one.
        groups : array-like of shape (n_rows,), default=None
            Bag ids. Beside bag targets, larger groups of whole bags to keep together.

        Yields
        ------
        train, test : ndarray
            Row positions.
        """
        check_consistent_length(X, y, groups)
        refuse_ids_as_y(y, groups)
        yield from self._split_bags(*bag_numbers(y, groups))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of splits, which does not depend on the arguments."""
        return self.n_splits

    def _split_bags(self, index: np.ndarray, sizes: np.ndarray) -> Iterator[Split]:
        raise NotImplementedError


class BagKFold(_BagSplitter):
    """K-fold cross-validation over whole bags, with about as many rows in each fold.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=False
        Whether to deal the bags out at random, and not in the order of their ids.
    random_state : int, RandomState instance or None, default=None
        The seed for `shuffle`.

    Examples
    --------
    >>> from sklearn_llp.model_selection import BagKFold
    >>> ids = ["a", "b", "a", "c", "a", "c"]
    >>> for train, test in BagKFold(2).split(ids, groups=ids):
    ...     print(train, test)
    [1 3 5] [0 2 4]
    [0 2 4] [1 3 5]
    """

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None):
        check_number("n_splits", n_splits, at_least=2, whole=True)
        _check_shuffle(shuffle, random_state)
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def _split_bags(self, index: np.ndarray, sizes: np.ndarray) -> Iterator[Split]:
        n_bags = np.count_nonzero(sizes)
        if self.n_splits > n_bags:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the number of bags, {n_bags}. Each fold "
                "needs a whole bag, so lower n_splits."
            )
        random = private_random_state(self.random_state) if self.shuffle else None
        index, sizes = _reorder(index, sizes, random)
        rows = _rows_by_bag(index)
        folds = _assign_folds(sizes, self.n_splits, random)[index[rows]]
        for fold in range(self.n_splits):
            yield rows[folds != fold], rows[folds == fold]


class BagShuffleSplit(_BagSplitter):
    """Independent random splits into training and test bags.

    Parameters
    ----------
    n_splits : int, default=5
        The number of splits.
    test_size : float or int, default=None
        A share of the rows, met as closely as whole bags allow, or a number of bags. By default
        it is what `train_size` leaves, or 0.2 without that.
    train_size : float or int, default=None
        Likewise. By default it is what `test_size` leaves.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Examples
    --------
    >>> from sklearn_llp.model_selection import BagShuffleSplit
    >>> ids = [0, 0, 1, 1, 2, 2, 3, 3]
    >>> splitter = BagShuffleSplit(2, test_size=0.25, random_state=0)
    >>> [(len(train), len(test)) for train, test in splitter.split(ids, groups=ids)]
    [(6, 2), (6, 2)]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: Any = None,
    ):
        check_number("n_splits", n_splits, at_least=1, whole=True)
        self.n_splits = n_splits
        self.test_size = test_size
        self.train_size = train_size
        self.random_state = random_state

    def _split_bags(self, index: np.ndarray, sizes: np.ndarray) -> Iterator[Split]:
        random = private_random_state(self.random_state)
        test_size = 0.2 if self.test_size is None and self.train_size is None else self.test_size
        for _ in range(self.n_splits):
            yield _split_in_order(*_reorder(index, sizes, random), self.train_size, test_size)


def bag_train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: Any = None,
    shuffle: bool = True,
    groups: Any = None,
) -> list[Any]:
    """Split arrays into training and test parts, keeping bags whole.

    Parameters
    ----------
    *arrays : arrays, lists, sparse matrices or data frames
        Each has an entry for each row. Bag targets among them give the bags. With neither those
        nor `groups`, the last array must be labels, which are bags of one.
    test_size : float or int, default=None
        A share of the rows, met as closely as whole bags allow, or a number of bags. By default
        it is what `train_size` leaves, or 0.25 without that.
    train_size : float or int, default=None
        Likewise. By default it is what `test_size` leaves.
    random_state : int, RandomState instance or None, default=None
        The seed for `shuffle`.
    shuffle : bool, default=True
        If False, the bags with the last ids are the test part.
    groups : array-like of shape (n_rows,), default=None
        Bag ids. Beside bag targets, larger groups of whole bags to keep together.

    Returns
    -------
    parts : list
        The training part and then the test part of each array, with rows grouped by bag.

    Examples
    --------
    >>> from sklearn_llp.model_selection import bag_train_test_split
    >>> ids = ["a", "b", "a", "b", "c", "d", "c", "d"]
    >>> bag_train_test_split(ids, groups=ids, shuffle=False)
    [['a', 'a', 'b', 'b', 'c', 'c'], ['d', 'd']]
    """
    if not arrays:
        raise ValueError("Pass at least one array to split.")
    _check_shuffle(shuffle, random_state)
    *parts, groups = indexable(*arrays, groups)
    y = next(filter(is_bag_targets, parts), parts[-1] if len(parts) > 1 else None)
    index, sizes = _reorder(
        *bag_numbers(y, groups), private_random_state(random_state) if shuffle else None
    )
    test_size = 0.25 if test_size is None and train_size is None else test_size
    split = _split_in_order(index, sizes, train_size, test_size)
    return [_safe_indexing(part, rows) for part in map(indexable_rows, parts) for rows in split]


def _check_shuffle(shuffle: Any, random_state: Any) -> None:
    check_flag("shuffle", shuffle)
    if not shuffle and random_state is not None:
        raise ValueError(
            "random_state has no effect while shuffle is False. Leave it out, or set shuffle=True."
        )


def _reorder(
    index: np.ndarray, sizes: np.ndarray, random: np.random.RandomState | None
) -> tuple[np.ndarray, np.ndarray]:
    """Renumber the bags, at random if there is a generator, with the empty ones last."""
    order = np.flatnonzero(sizes)
    if random is not None:
        random.shuffle(order)
    order = np.append(order, np.flatnonzero(sizes == 0))
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(order))
    return numbers[index], sizes[order]


def _rows_by_bag(index: np.ndarray) -> np.ndarray:
    """Do a stable argsort, as a plain sort of packed integers, which is much faster."""
    n_rows = len(index)
    return np.sort(index.astype(np.int64) * n_rows + np.arange(n_rows)) % n_rows


def _assign_folds(
    sizes: np.ndarray, n_splits: int, random: np.random.RandomState | None
) -> np.ndarray:
    """Give each bag a fold: the largest go to the lightest fold, and the rest level them up."""
    largest = np.argsort(-sizes, kind="stable")[: _PLACED_SINGLY * n_splits]
    largest = largest[sizes[largest] > 0]
    if random is not None:
        # Bags of distinct sizes would otherwise be dealt alike under every seed.
        largest = largest[np.argsort(-sizes[largest] * random.uniform(1, 1.5, len(largest)))]
    folds = np.full(len(sizes), -1, dtype=np.int32)
    lightest = [(0.0, fold) for fold in range(n_splits)]
    for bag in largest:
        load, folds[bag] = lightest[0]
        heapq.heapreplace(lightest, (load + sizes[bag], lightest[0][1]))

    loads = np.bincount(folds[largest], sizes[largest], n_splits)
    rest = np.flatnonzero(folds < 0)
    # Neighbouring ids go to different folds, in case the ids follow the classes.
    rest = np.concatenate([rest[start::n_splits] for start in range(n_splits)])
    level = ((sizes[rest].sum() + np.cumsum(np.sort(loads))) / np.arange(1, n_splits + 1)).min()
    limits = np.cumsum((level - loads).clip(min=0))
    folds[rest] = np.searchsorted(limits[:-1], np.cumsum(sizes[rest]) - sizes[rest] / 2)

    # A bag that outweighs a fold would be alone in it, and one bag tells no accuracy.
    for fold in range(n_splits if np.count_nonzero(sizes) >= 2 * n_splits else 0):
        n_bags = np.bincount(folds, sizes > 0, n_splits)
        if n_bags[fold] < 2:
            spare = np.flatnonzero((n_bags[folds] > 2) & (sizes > 0))
            folds[spare[sizes[spare].argmin()]] = fold
    return folds


def _split_in_order(index: np.ndarray, sizes: np.ndarray, train_size: Any, test_size: Any) -> Split:
    """Take the first bags for training, and the last ones for testing."""
    sizes = sizes[sizes > 0]
    n_bags = len(sizes)
    n_train = _count_bags(train_size, sizes, "train_size")
    n_test = _count_bags(test_size, sizes[::-1], "test_size")
    if train_size is None or (_is_share(train_size) and _is_share(test_size)):
        if train_size is not None and train_size + test_size > 1 + 1e-9:
            raise ValueError(
                f"train_size={train_size} and test_size={test_size} sum to more than 1."
            )
        n_train = min(n_train, n_bags - n_test)
    elif test_size is None:
        n_test = n_bags - n_train
    if min(n_train, n_test) < 1 or n_train + n_test > n_bags:
        raise ValueError(
            f"{n_bags} bags cannot be split with train_size={train_size} and "
            f"test_size={test_size}, since each part needs whole bags of its own. A whole number "
            "counts bags, and a fraction is a share of the rows."
        )
    rows = _rows_by_bag(index)
    bags = index[rows]
    return rows[bags < n_train], rows[bags >= n_bags - n_test]


def _is_share(size: Any) -> bool:
    return isinstance(size, Real) and not isinstance(size, Integral)


def _count_bags(size: Any, sizes: np.ndarray, name: str) -> int:
    """Tell how many of the first bags make up a part."""
    if size is None:
        return len(sizes)
    if isinstance(size, Integral) and int(size) > 0:
        return int(size)
    if not _is_share(size) or not 0 < size < 1:
        raise ValueError(
            f"{name} must be a share of the rows between 0 and 1, or a positive number of bags, "
            f"not {size!r}."
        )
    totals = np.cumsum(sizes)
    nearest = int(np.abs(totals - size * totals[-1]).argmin()) + 1
    return min(nearest, len(sizes) - 1)
