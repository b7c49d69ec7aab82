"""Reports on the same rows: how much each adds to the others, and what they tell together.

`cells` is the table of all the reports' bags, each as one row whose multiplicity is its size.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.membership import Membership
from sklearn_llp._bags.mixed import counted_part
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._objectives.retests import JointPools
from sklearn_llp._progress import progress

_N_PROBES = 8
_MOST_STEPS = 300
#: Exact reports are linearly dependent, and may be rounded, so their counts get this variance.
_LEAST_NOISE = 1e-3
_LOG_OF_NEVER = -30.0


def copies_of_rows(bags: Bags, rows: Array, n_rows: int = 0) -> Array:
    """Give the number of rows that each row stands for, given the row of each of the entries."""
    copies = np.zeros(max(n_rows, rows.max() + 1))
    copies[rows] = bags.multiplicities
    return copies


def shared_rows(members: Membership, values: Array) -> Array:
    """Multiply by the matrix of the number of rows that any two cells share: (B, K) to (B, K)."""
    return members.cell_sums(members.row_sums(values))


def discounts(
    cells: Bags, is_one_row: Array, total_size: float, times_shared: Callable[[Array], Array]
) -> Array:
    """Weigh each report by one over the number of times that the reports tell what it does.

    With C the correlations of the cells' errors, and v such errors, the weight is the w for which
    w·Cv is nearest to v. So a report that is given twice counts half. The traces that this takes
    are estimated by random probes (Hutchinson 1990).
    """
    shares = likelihood_of(cells.observed).information_shares(cells)
    precisions = np.minimum(shares, 1 / cells.sizes)
    scales, of_noise = np.sqrt(precisions)[:, None], (1 - precisions * cells.sizes)[:, None]
    # All reports tell the overall rate, which says nothing of whether they overlap otherwise.
    overall = scales[:, 0] * cells.sizes / np.sqrt(total_size)

    def of_rows(errors: Array) -> Array:
        return scales * times_shared(scales * errors) - np.outer(overall, overall @ errors)

    probes = np.random.default_rng(0).choice([-1.0, 1.0], (cells.n_bags, _N_PROBES))
    errors = of_rows(probes)
    noisy = errors + of_noise * probes
    # Labelled rows tend to recur in several reports, whatever the reports' other bags do.
    reports = np.asarray(cells.reports)
    own, total = (
        np.bincount(2 * reports + is_one_row, np.sum(noisy * each, axis=1))
        for each in (errors, of_rows(noisy))
    )
    weights = (own + 1e-12) / (np.maximum(total, 0) + 1e-12)
    return np.clip(weights, 1 / len(np.unique(reports)), 1)[2 * reports + is_one_row]


def discounted(bags: Bags, rows: Array) -> Bags:
    """Apply `discounts` to a table that has an entry for each row and report, given their rows."""
    cells, members, _ = Membership.of_entries(bags, rows)
    is_one_row = np.bincount(bags.index) == 1
    weights = discounts(cells, is_one_row, members.total_size, lambda v: shared_rows(members, v))
    return replace(bags, weights=weights)


def joint_posterior(logits: Array, cells: Bags, members: Membership) -> Array:
    """Give each row's probabilities given all its cells, (n, C).

    Counts are met by the least change to the probabilities, which is near the truth in large bags.
    The finest exact report, and whatever is no count, also pass their own posteriors' messages.
    """
    is_counted, counts = counted_part(cells.observed)
    blocks = _blocks_with_messages(cells, members)
    tilt = None
    if counts is not None:
        tilt = _JointShifts(replace(cells, observed=counts), is_counted, members)

    scores = link.log_probabilities(NumPy, logits)
    messages = [np.zeros((len(rows), cells.n_classes)) for rows, _, _ in blocks]
    for _ in range(1 if is_counted.all() else 4):
        for (rows, block, likelihood), message in zip(blocks, messages, strict=True):
            others = scores[rows] - message
            others -= link.softmax(NumPy, others)[1][:, None]
            given = likelihood.posterior(link.logits_of(others), block)
            scores[rows] = np.log(given.clip(min=np.exp(_LOG_OF_NEVER)))
            message[:] = scores[rows] - others
        scores = scores if tilt is None else tilt.applied(scores)
    return link.softmax(NumPy, scores)[0]


def _blocks_with_messages(cells: Bags, members: Membership) -> list[tuple[Array, Bags, Likelihood]]:
    """Give the rows, the table and the likelihood of each set of cells that has a posterior."""
    (is_counted, counts), reports = counted_part(cells.observed), np.asarray(cells.reports)
    is_exact = is_counted & (
        counts is not None and count_noise(replace(cells, observed=counts)) == 0
    )
    blocks: list[tuple[Array, Bags, Likelihood]] = []
    is_left = np.ones(cells.n_bags, bool)
    if retests := JointPools.among(cells, members):
        is_left = ~retests[0]
        blocks.append((*retests[1], retests[2]))
    finest = np.bincount(reports, is_exact).argmax()
    masks = [~is_counted & (reports == number) for number in np.unique(reports)]
    for mask in (*masks, is_exact & (reports == finest)):
        if (mask & is_left).any():
            rows, table = members.rows_of(cells, mask & is_left)
            table = replace(table, observed=table.observed.simplified())
            blocks.append((rows, table, likelihood_of(table.observed)))
    return blocks


class _JointShifts:
    """A shift λ of each cell's logits that minimises Σ logsumexp(z + Aᵀλ) − λ·c + ½·noise·λ²."""

    def __init__(self, cells: Bags, is_counted: Array, members: Membership) -> None:
        self._members, self._is_counted = members, is_counted[:, None]
        self._counts, noise = link.outputs(cells.observed.counts), count_noise(cells)
        self._noise = noise[:, None] + _LEAST_NOISE
        is_absent = (cells.observed.counts == 0) & (is_counted & (noise == 0))[:, None]
        self._ruled_out = _LOG_OF_NEVER * (members.row_sums(is_absent) > 0)
        self._shifts = np.zeros_like(self._counts)

    def applied(self, scores: Array) -> Array:
        """Shift the classes' scores, (n, C), in place of any earlier shift."""
        members = self._members
        start = link.logits_of(scores + self._ruled_out) - members.row_sums(self._shifts)
        deviations = np.sqrt(members.cell_sums(link.slopes(NumPy, start)) + self._noise + 0.1)

        def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
            shifts = scaled.reshape(deviations.shape) / deviations
            logits = start + members.row_sums(shifts)
            log_proba = link.log_probabilities(NumPy, logits)
            normalisers = (0 if link.is_binary(logits) else logits[:, 0]) - log_proba[:, 0]
            expected = members.cell_sums(np.exp(link.outputs(log_proba)))
            pulls = self._noise * shifts / 2 - self._counts
            loss = np.sum(members.by_multiplicity(normalisers)) + np.sum(shifts * pulls)
            gradient = self._is_counted * (expected + pulls + self._noise * shifts / 2)
            return loss, (gradient / deviations).ravel()

        with progress("Joint posterior", _MOST_STEPS, "step") as advance:
            best = minimize(
                loss_and_gradient,
                (self._shifts * deviations).ravel(),
                jac=True,
                method="L-BFGS-B",
                callback=lambda _: advance(),
                options={"maxiter": _MOST_STEPS, "gtol": 1e-4, "ftol": 1e-14},
            )
        self._shifts = best.x.reshape(deviations.shape) / deviations
        return link.log_probabilities(NumPy, start + members.row_sums(self._shifts))
