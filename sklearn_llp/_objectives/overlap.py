"""Reports on the same rows: how much each adds to the others, and what they tell together.

`rows` gives the row of each entry of the bags, so a row occurs in it once for each of its bags.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.mixed import counted_part
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._progress import progress

_N_PROBES = 8
_MOST_STEPS = 300
#: Exact reports are linearly dependent, and may be rounded, so their counts get this variance.
_LEAST_NOISE = 1e-3
_LOG_OF_NEVER = -30.0


def copies_of_rows(bags: Bags, rows: Array, n_rows: int = 0) -> Array:
    """Give the number of rows that each row stands for."""
    copies = np.zeros(max(n_rows, rows.max() + 1))
    copies[rows] = bags.multiplicities
    return copies


def discounted(bags: Bags, rows: Array) -> Bags:
    """Weigh each report by one over the number of times that the reports tell what it does.

    With C the correlations of the bags' errors, and v the errors that random rows cause, the
    weight is the w for which w·Cv is nearest to v. So a report that is given twice counts half.
    """
    copies = copies_of_rows(bags, rows)
    precisions = np.minimum(likelihood_of(bags.observed).information_shares(bags), 1 / bags.sizes)
    entries = np.sqrt(bags.multiplicities * bags.spread(precisions))
    matrix = sparse.coo_array((entries, (bags.index, rows)), (bags.n_bags, len(copies)))
    # All reports tell the overall rate, which says nothing of whether they overlap otherwise.
    overall = np.sqrt(copies / copies.sum())

    def of_rows(errors: Array) -> Array:
        return matrix @ (errors - np.outer(overall, overall @ errors))

    errors = of_rows(np.random.default_rng(0).normal(size=(len(copies), _N_PROBES)))
    echoes = of_rows(matrix.T @ errors) + (1 - precisions * bags.sizes)[:, None] * errors
    # Labelled rows tend to recur in several reports, whatever the reports' other bags do.
    groups = 2 * np.asarray(bags.reports) + (np.bincount(bags.index) == 1)
    own, total = (np.bincount(groups, np.sum(each * echoes, axis=1)) for each in (errors, echoes))
    weights = np.clip((own + 1e-12) / (total + 1e-12), 1 / np.bincount(rows).max(), 1)
    return replace(bags, weights=weights[groups])


def joint_posterior(logits: Array, bags: Bags, rows: Array, copies: Array) -> Array:
    """Give each row's probabilities given all its bags, (n, C).

    Counts are met by the least change to the probabilities, which is near the truth in large bags.
    The finest exact report, and whatever is no count, also pass their own posteriors' messages.
    """
    is_counted, counts = counted_part(bags.observed)
    is_exact = is_counted & (
        counts is not None and count_noise(replace(bags, observed=counts)) == 0
    )
    reports = np.asarray(bags.reports)
    finest = np.bincount(reports, is_exact).argmax()
    masks = [~is_counted & (reports == number) for number in np.unique(reports)]
    blocks = [bags.select(mask) for mask in (*masks, is_exact & (reports == finest)) if mask.any()]
    tilt = (
        None
        if counts is None
        else _JointShifts(replace(bags, observed=counts), is_counted, rows, copies)
    )

    scores = link.log_probabilities(NumPy, logits)
    messages = [np.zeros((len(block.rows), bags.n_classes)) for block in blocks]
    for _ in range(1 if is_counted.all() else 4):
        for (entries, block), message in zip(blocks, messages, strict=True):
            block = replace(block, observed=block.observed.simplified())
            others = scores[rows[entries]] - message
            others -= link.softmax(NumPy, others)[1][:, None]
            given = likelihood_of(block.observed).posterior(link.logits_of(others), block)
            scores[rows[entries]] = np.log(given.clip(min=np.exp(_LOG_OF_NEVER)))
            message[:] = scores[rows[entries]] - others
        scores = scores if tilt is None else tilt.applied(scores)
    return link.softmax(NumPy, scores)[0]


class _JointShifts:
    """A shift λ of each bag's logits that minimises Σ logsumexp(z + Aᵀλ) − λ·c + ½·noise·λ²."""

    def __init__(self, bags: Bags, is_counted: Array, rows: Array, copies: Array) -> None:
        entries, bags = bags.select(is_counted)
        self._members = sparse.csr_array(
            (np.ones(bags.n_rows), (rows[entries], bags.index)), (len(copies), bags.n_bags)
        )
        self._copies = copies[:, None]
        self._counts, noise = link.outputs(bags.observed.counts), count_noise(bags)
        self._noise = noise[:, None] + _LEAST_NOISE
        is_absent = (bags.observed.counts == 0) & (noise == 0)[:, None]
        self._ruled_out = _LOG_OF_NEVER * (self._members @ is_absent > 0)
        self._shifts = np.zeros_like(self._counts)

    def applied(self, scores: Array) -> Array:
        """Shift the classes' scores, (n, C), in place of any earlier shift."""
        start = link.logits_of(scores + self._ruled_out) - self._members @ self._shifts
        slopes = self._members.T @ (self._copies * link.slopes(NumPy, start))
        deviations = np.sqrt(slopes + self._noise + 0.1)

        def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
            shifts = scaled.reshape(deviations.shape) / deviations
            logits = start + self._members @ shifts
            log_proba = link.log_probabilities(NumPy, logits)
            normalisers = (0 if link.is_binary(logits) else logits[:, 0]) - log_proba[:, 0]
            expected = self._members.T @ (self._copies * np.exp(link.outputs(log_proba)))
            pulls = self._noise * shifts / 2 - self._counts
            loss = np.sum(self._copies[:, 0] * normalisers) + np.sum(shifts * pulls)
            return loss, ((expected + pulls + self._noise * shifts / 2) / deviations).ravel()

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
        return link.log_probabilities(NumPy, start + self._members @ self._shifts)
