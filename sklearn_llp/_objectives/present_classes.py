"""Narrowing each bag to the classes that it holds, since an exact count rules out the rest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags


def most_classes(bags: Bags) -> int:
    """Give the most classes that any bag may hold. A traced step needs it beforehand."""
    if bags.observed.noise is not None:
        return bags.n_classes
    return int(np.count_nonzero(bags.observed.counts, axis=1).max())


def narrowed(
    logits: Array, bags: Bags, width: int | None
) -> tuple[Array, Bags, Callable[[Array], Array]]:
    """Keep `width` classes for each bag, which include all of its own. None keeps every class.

    Give their logits, the table of their counts, and a function that puts values for them,
    (n, width), back among all the classes, with zeros for the others.
    """
    # Two columns would be taken for the two classes that share one logit.
    if width is None or (width := max(width, 3)) >= bags.n_classes:
        return logits, bags, lambda values: values
    xp, counts = bags.xp, bags.observed.counts
    classes = xp.largest_columns(counts, width)
    by_row = bags.spread(classes)
    table = replace(bags, observed=Counts(xp.take_columns(counts, classes)))
    return (
        xp.take_columns(logits, by_row),
        table,
        lambda values: xp.put_columns(values, by_row, bags.n_classes),
    )
