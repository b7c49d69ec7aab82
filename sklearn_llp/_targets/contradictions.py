"""Finding exact reports that cannot both be true."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sklearn_llp._arrays import Array
from sklearn_llp._bags.mixed import counted_part
from sklearn_llp._targets.report import CombinedReports
from sklearn_llp._validation.columns import show

#: Each report is compared with this many before it, so that the cost grows only with the reports.
_MOST_COMPARED = 8
#: How far off a share that gives no whole count may be, as when it has two decimals.
_ROUNDING = 0.005


def check_agreement(combined: CombinedReports, numbers: Array) -> None:
    """Refuse a pair of which one has more of a class, somewhere, than the other leaves room for."""
    if combined.report.observed.gives_totals:
        return _check_grand_totals(combined, numbers)
    report, (is_exact, observed) = combined.report, counted_part(combined.report.observed)
    if observed is None:
        return
    is_exact = np.append(is_exact & (observed.noise is None or observed.noise == 0), False)
    if not is_exact.any():
        return
    counts, is_rounded = observed.counts, (observed.counts % 1).any(axis=1)
    copies = np.ones(combined.bags.shape[1]) if combined.copies is None else combined.copies
    earlier: list[tuple[int, Array, Array]] = []
    for number, bags in zip(numbers, combined.bags, strict=True):
        if not (is_counted := is_exact[bags]).any():
            continue
        # Position 0 stands for the rows of which nothing exact is known.
        own = np.flatnonzero(np.bincount(bags[is_counted], minlength=len(counts)))
        slack = report.sizes[own, None] * (_ROUNDING * is_rounded[own].any() + 1e-9)
        index = np.where(is_counted, np.searchsorted(own, bags) + 1, 0)
        here = number, index, np.stack([counts[own] - slack, counts[own] + slack])
        for there in earlier[-_MOST_COMPARED:]:
            overlaps = sparse.coo_array((copies, (index, there[1]))).tocsr()
            for first, second, table in (here, there, overlaps), (there, here, overlaps.T.tocsr()):
                if found := _excess(first[2][0], second[2][1], table):
                    bag = combined.bags[numbers == first[0]][:, first[1] == found[0] + 1].max()
                    raise ValueError(_message(combined, first[0], second[0], bag, *found[1:]))
        earlier.append(here)


def _check_grand_totals(combined: CombinedReports, numbers: Array) -> None:
    """Refuse exact reports that cover every row, and whose totals add up to different sums."""
    observed, earlier = combined.report.observed, None
    for number, bags in zip(numbers, combined.bags, strict=True):
        own = np.flatnonzero(np.bincount(bags + 1)[1:])
        if bags.min() < 0 or observed.noise[own].any():
            continue
        total, slack = observed.totals[own].sum(), _ROUNDING * np.abs(observed.totals[own]).sum()
        if earlier is not None and abs(total - earlier[1]) > slack + earlier[2]:
            raise ValueError(
                f"Reports {earlier[0]} and {number} contradict each other: their totals add up to "
                f"{earlier[1]:.6g} and {total:.6g}. Check that they are of the same rows, time and "
                "unit, and that no means were given as totals. If they are rounded, pass noise."
            )
        earlier = number, total, slack


def _excess(least: Array, most: Array, overlaps: Array) -> tuple[int, int, int, float] | None:
    """Compare each bag, and each set of bags that share rows, with the room that the others leave.

    Give a bag, how many are in its set, the class and the excess.
    """
    unknown, shared = overlaps[1:, :1].toarray(), overlaps[1:, 1:].tocoo()
    n_own = shared.shape[0]
    rooms = np.minimum(shared.data[:, None], most[shared.col])
    by_bag = np.column_stack([np.bincount(shared.row, each, n_own) for each in rooms.T])
    graph = sparse.block_array([[None, shared], [shared.T, None]])
    sets = connected_components(graph, directed=False)[1]
    totals = np.vstack([least - unknown, -most])
    by_set = np.column_stack([np.bincount(sets, each) for each in totals.T])[sets[:n_own]]
    for excess, sizes in (
        (least - unknown - by_bag, np.ones(n_own, int)),
        (by_set, np.bincount(sets[:n_own])[sets[:n_own]]),
    ):
        if excess.max() > 1e-6:
            bag, column = np.unravel_index(excess.argmax(), excess.shape)
            return int(bag), int(sizes[bag]), int(column), float(excess.max())
    return None


def _message(
    combined: CombinedReports, one: int, other: int, bag: int, n_bags: int, column: int, by: float
) -> str:
    report = combined.report
    label = column if report.classes is None else report.classes[column]
    where = "a labelled row" if report.ids[bag] is None else f"bag {show(report.ids[bag][1])}"
    where += f" and the {n_bags - 1} linked to it" * (n_bags > 1)
    return (
        f"Reports {min(one, other)} and {max(one, other)} contradict each other: in {where}, "
        f"report {one} has {by:.4g} more rows of class {show(label)} than report {other} allows. "
        "Check that they are of the same rows and time. If they are rounded or noisy, pass "
        "count_noise."
    )
