"""Bag targets: a `y` with one entry a row, which scikit-learn can slice."""

from collections import deque
from itertools import repeat
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from sklearn_llp._targets.report import Ledger, Rows, read_bags
from sklearn_llp._validation.classes import match_classes
from sklearn_llp._validation.columns import as_column, factorize


class Bag:
    """A row's entry in bag targets. It is opaque, so that no step can take it for a label."""

    __slots__ = ("_ledger", "_number")
    _ledger: Ledger
    _number: int
    _multiplicity = 1.0

    def __repr__(self) -> str:
        return f"<{self._ledger.describe(self._number)}>"

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A Bag cannot be changed. Call bag_targets again.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), *(getattr(self, slot) for slot in _slots(type(self))))

    def __lt__(self, other: Any) -> NoReturn:
        raise ValueError(
            "This step needs a label for each row, but y holds bag targets, which have none. Use "
            "a step that does not look at y, such as OneHotEncoder or PCA. To split, use BagKFold "
            "or bag_train_test_split, and to score, the estimator's score or sklearn_llp.metrics."
        )

    __le__ = __gt__ = __ge__ = __lt__


class _CollapsedRow(Bag):
    """The entry of a row with a multiplicity of its own. It equals its bag's other entries."""

    __slots__ = ("_multiplicity",)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Bag) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(_identity(self))


_identity = attrgetter("_ledger", "_number")


def _slots(kind: type[Bag]) -> tuple[str, ...]:
    return Bag.__slots__ if kind is Bag else Bag.__slots__ + kind.__slots__


def _restore(kind: type[Bag], *values: Any) -> Bag:
    bag = object.__new__(kind)
    for slot, value in zip(_slots(kind), values, strict=True):
        object.__setattr__(bag, slot, value)
    return bag


def _make_many(kind: type[Bag], count: int, *columns: Any) -> np.ndarray:
    """Build entries without running Python code for each, as there may be millions."""
    bags = np.fromiter(map(object.__new__, repeat(kind, count)), object, count)
    for slot, column in zip(_slots(kind), columns, strict=True):
        deque(map(getattr(kind, slot).__set__, bags, column), maxlen=0)
    return bags


def bag_targets(
    bag_ids: Any,
    proportions: Any = None,
    *,
    counts: Any = None,
    classes: Any = None,
    count_noise: Any = 0.0,
    multiplicity: Any = None,
    labels: Any = None,
) -> np.ndarray:
    """Pack bag ids and proportions into a ``y`` for pipelines, searches and cross-validation.

    Parameters
    ----------
    bag_ids : array-like of shape (n_rows,)
        Each row's bag, as any hashable value. The rows may be in any order.
    proportions : array-like, dict, Series or DataFrame, default=None
        Each bag's share of the positive class, or a share for each class. Give an entry for each
        bag in the order of the sorted ids, an entry for each row, or entries keyed by bag id.
        A DataFrame's columns name the classes.
    counts : array-like, dict, Series or DataFrame, default=None
        Numbers of rows instead of `proportions`, in the same forms.
    classes : array-like of shape (n_classes,), default=None
        The class of each column. With a single column, the negative class and then the positive
        one. By default they are 0, 1, and so on.
    count_noise : float, or one for each bag in the forms of `proportions`, default=0.0
        The standard deviation of noise that was added to each count, which may then be
        fractional, negative or above the bag's size. For Laplace noise it is √2 times the scale.
    multiplicity : array-like of shape (n_rows,), default=None
        How many identical rows each row stands for. They all count towards the bag's size.
    labels : array-like of shape (n_rows,), default=None
        The labels that are known, with None or NaN elsewhere. A labelled row becomes a bag of
        one. If it has a bag id, that bag's count must include it. Its bag id may be missing.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Opaque objects that tie each row to its bag. Slice them together with the rows, keeping
        bags whole. Targets from separate calls can be concatenated, and their bags stay distinct.

    See Also
    --------
    sklearn_llp.model_selection.BagKFold : Cross-validation that keeps bags whole.

    Examples
    --------
    >>> from sklearn_llp import bag_targets
    >>> bag_targets(["north", "south", "north"], {"north": 0.5, "south": 1.0})
    array([<bag 'north'>, <bag 'south'>, <bag 'north'>], dtype=object)
    >>> bag_targets(["a", "a", "a", None], counts={"a": 2}, labels=[None, None, 1, 0])
    array([<bag 'a'>, <bag 'a'>, <a labelled row>, <a labelled row>], dtype=object)
    """
    if is_bag_targets(bag_ids):
        raise ValueError("bag_ids already holds bag targets. Use them as y, or pass plain ids.")
    rows = read_bags(
        bag_ids,
        proportions,
        counts=counts,
        classes=classes,
        count_noise=count_noise,
        multiplicity=multiplicity,
        labels=labels,
    )
    ledgers = repeat(rows.ledger)
    if rows.multiplicity is None:
        n_bags = len(rows.ledger.sizes)
        return _make_many(Bag, n_bags, ledgers, range(n_bags))[rows.index]
    values, codes, _ = factorize(rows.multiplicity, "multiplicity")
    first, entry_of_row = _first_of_each(rows.index * len(values) + codes)
    columns = rows.index[first].tolist(), rows.multiplicity[first].tolist()
    return _make_many(_CollapsedRow, len(first), ledgers, *columns)[entry_of_row]


def _first_of_each(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows where a key first occurs, in order, and each row's place among those."""
    values, codes, _ = factorize(keys, "keys")
    first = np.full(len(values), len(keys))
    np.minimum.at(first, codes, np.arange(len(keys)))
    order = np.argsort(first)
    return first[order], np.argsort(order)[codes]


def is_bag_targets(y: Any) -> bool:
    """Tell whether `y` came from `bag_targets`, in whichever container it is now."""
    if not isinstance(y, list | tuple):
        shape = getattr(y, "shape", ())
        if not shape or shape[1:] not in [(), (1,)] or not hasattr(y, "__array__"):
            return False
        if str(getattr(y, "dtype", "object")).lower() != "object":
            return False
        y = np.asarray(y).ravel()
    return len(y) > 0 and (isinstance(y[0], Bag) or isinstance(y[-1], Bag))


def read_targets(y: Any, name: str = "y") -> Rows:
    """Unpack bag targets. They may be a slice, or come from several calls."""
    column = as_column(y, name)
    # Rows share their entries, so grouping them by address saves visiting an object for each.
    addresses = np.frombuffer(column.tobytes(), np.uintp)
    first, entry_of_row = _first_of_each((addresses - addresses.min()) // column.itemsize)
    entries = column[first]
    try:
        ledgers = dict.fromkeys(map(attrgetter("_ledger"), entries), 0)
    except AttributeError:
        row = next(row for row in first if not isinstance(column[row], Bag))
        raise ValueError(
            f"{name} mixes bag targets with other values, such as {column[row]!r} at position "
            f"{row}. To add labelled rows, use bag_targets(..., labels=...)."
        ) from None
    index = np.fromiter(map(attrgetter("_number"), entries), np.intp, len(entries))
    multiplicity = None
    if _CollapsedRow in set(map(type, entries)):
        multiplicity = np.fromiter(map(attrgetter("_multiplicity"), entries), float, len(entries))
        multiplicity = multiplicity[entry_of_row]
    if len(ledgers) == 1:
        return Rows(next(iter(ledgers)), index[entry_of_row], multiplicity)
    starts = np.cumsum([0, *(len(ledger.sizes) for ledger in ledgers)]).tolist()
    ledgers.update(zip(list(ledgers), starts, strict=False))
    offsets = map(ledgers.__getitem__, map(attrgetter("_ledger"), entries))
    index += np.fromiter(offsets, np.intp, len(entries))
    return Rows(_join(list(ledgers)), index[entry_of_row], multiplicity)


def _join(ledgers: list[Ledger]) -> Ledger:
    """Put the bags of several calls one after another, over the classes of them all."""
    named = [ledger.classes for ledger in ledgers if ledger.classes is not None]
    classes = np.arange(ledgers[0].counts.shape[1])
    if named:
        classes, _, is_sorted = factorize([label for each in named for label in each], "classes")
        clash = len(named) < len(ledgers) and classes.tolist() != list(range(len(classes)))
        if clash or not is_sorted:
            raise ValueError(
                "These bag targets come from calls that name their classes in different ways. "
                "Pass the same classes=... to each call of bag_targets."
            )
    counts = [match_classes(ledger.counts, ledger.classes, classes)[0] for ledger in ledgers]
    ids = np.full(sum(map(len, counts)), None)
    start = 0
    for ledger in ledgers:
        ids[start : start + len(ledger.ids)] = np.fromiter(ledger.ids, object)
        start += len(ledger.sizes)
    return Ledger(
        ids,
        classes if named else None,
        np.vstack(counts),
        *(
            np.concatenate([getattr(ledger, field) for ledger in ledgers])
            for field in ("sizes", "noise", "weights", "n_rows")
        ),
    )
