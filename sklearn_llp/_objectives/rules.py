"""Rules: annotators that never name some of the classes, and so speak by whether they fire.

Rules read the same features, so they overlap and exclude each other whatever the class. Their
agreement would then reveal clusters of rows, and not classes. So each counts as an ordinary vote,
until trusted labels or other annotators show how good it is.
"""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from sklearn_llp._arrays import Array

#: The prior: the odds that a rule is right if the classes are equally common, and the number of
#: firings that this belief is worth.
_TYPICAL_ODDS, _PRIOR_FIRINGS = 3.0, 5.0
#: The rows of each class that the prior on the classes' shares is worth.
_PRIOR_ROWS = 2.0
_EM_STEPS = 15


def are_rules(counts: Array, n_rows: float) -> Array:
    """Mark those who leave out classes beyond chance, from the counts of their answers, (A, C)."""
    is_named, totals, width = counts > 0, counts.sum(axis=1), counts.shape[1]
    n_named = is_named.sum(axis=1)
    # The chance of keeping to so few classes, for one who answers as all do together.
    choices = gammaln(width + 1) - gammaln(n_named + 1) - gammaln(width - n_named + 1)
    log_chance = choices + totals * np.log(is_named @ counts.sum(axis=0) / totals.sum() + 1e-300)
    is_clear = (log_chance < np.log(1e-3)) & ((n_named == 1) | (totals < 0.95 * n_rows))
    is_rule_set = totals @ is_clear > totals.sum() / 2 or counts.any(axis=0).sum() == 1
    return is_clear | (is_rule_set & (n_named == 1))


def class_shares(counts: Array, answers: Array) -> Array:
    """Estimate them from some rows' known classes, under a prior halfway from equal shares to the
    answers' own, which also reflect how many rules each class was given.
    """
    guess = np.sqrt(answers + 1)
    counts = counts + _PRIOR_ROWS * len(counts) * guess / guess.sum()
    return counts / counts.sum()


def firing_rates(
    marks: sparse.csr_array, copies: Array, known: Array, shares: Array
) -> tuple[Array, Array]:
    """Give each rule's chance of each answer for each class, (A, C, C), and its exponent.

    `known` holds each row's likelihood for each class by other evidence, (n, C), or zeros where
    there is none. `shares` are those of the classes.
    """
    width, rates = len(shares), copies @ marks / copies.sum()
    # A rule that fires less often than the others is more specific.
    logs = np.log(rates.clip(min=1e-3))
    rarity = np.exp(np.average(logs, weights=rates) - logs)
    odds = _TYPICAL_ODDS * (width - 1) * np.sqrt(rarity[:, None])
    is_named = np.tile(np.eye(width, dtype=bool), (len(rates) // width, 1))
    typical = shares * np.where(is_named, odds, 1.0)
    every_row = sparse.csr_array(np.ones((len(copies), 1)))
    lifts = _shares_among(marks, copies, known, typical)
    lifts /= _shares_among(every_row, copies, known, shares[None])
    lifts = (lifts / (lifts @ shares)[:, None]).reshape(-1, width, width).swapaxes(1, 2)
    overall = rates.reshape(-1, 1, width)
    # A rule that fires on most rows cannot do so much more often for one class.
    excess = (overall * (lifts - 1)).sum(axis=2).max(axis=1)
    room = 0.9 * (1 - overall.sum(axis=(1, 2)))
    kept = np.minimum(1, room / np.maximum(excess, 1e-12))[:, None, None]
    return overall * (1 + kept * (lifts - 1)), _exponents(marks, copies, rates, width)


def _shares_among(marks: sparse.csr_array, copies: Array, known: Array, typical: Array) -> Array:
    """Fit the classes' shares among each column's marked rows by EM, from `typical` odds."""
    judged = np.flatnonzero(known.any(axis=1))
    entries = marks[judged].tocoo()
    rows, columns = judged[entries.row], entries.col
    places = columns, np.arange(len(rows))
    adder = sparse.csr_array((copies[rows], places), (marks.shape[1], len(rows)))
    shares = typical = typical / typical.sum(axis=1, keepdims=True)
    for _ in range(_EM_STEPS):
        joint = known[rows] * shares[columns]
        found = adder @ (joint / joint.sum(axis=1, keepdims=True)) + _PRIOR_FIRINGS * typical
        shares = found / found.sum(axis=1, keepdims=True)
    return shares


def _exponents(marks: sparse.csr_array, copies: Array, rates: Array, width: int) -> Array:
    """Share a vote among rules that fire together for one class, by their squared correlation."""
    by_column, overlaps = marks.tocsc(), np.ones(len(rates))
    for label in range(width):
        columns = label + width * np.flatnonzero(rates[label::width])
        fires, own = by_column[:, columns], rates[columns]
        both = (fires.T @ (sparse.diags_array(copies / copies.sum()) @ fires)).tocoo()
        first, second = own[both.row], own[both.col]
        variances = first * (1 - first) * second * (1 - second) + 1e-18
        squares = np.maximum(both.data - first * second, 0) ** 2 / variances
        overlaps[columns] = np.maximum(np.bincount(both.row, squares, len(columns)), 1)
    return np.average(1 / overlaps.reshape(-1, width), axis=1, weights=rates.reshape(-1, width))
