"""Inferring the table, with the bag likelihood."""

from typing import Any

import numpy as np
from scipy.special import ndtri, softmax
from sklearn.preprocessing import scale

from sklearn_llp._arrays import Array
from sklearn_llp._estimators.bag_likelihood import BagLikelihoodClassifier
from sklearn_llp._memory import MOST_TABLE_CELLS, check_at_most, check_memory
from sklearn_llp._objectives import link
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._parameters import check_number
from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp._targets.counts import bag_targets
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._validation.columns import comes_from
from sklearn_llp.ecological._effects import fit_deviations, with_unit_effects
from sklearn_llp.ecological._errors import CellErrors, cell_errors
from sklearn_llp.ecological._margins import read_covariates, read_margins
from sklearn_llp.ecological._result import InferredTable
from sklearn_llp.models import Linear

#: The prior precision of a group's logits. The evidence would trust real counts far too much.
_L2 = 2.0


def infer_table(
    groups: Any,
    outcomes: Any,
    confidence: float = 0.95,
    *,
    covariates: Any = None,
    population: Any = None,
) -> InferredTable:
    """Estimate how each group's people are spread over the outcomes, from totals by unit.

    For vote transfers the units are precincts, the groups are the options of one vote and the
    outcomes are those of another. See :doc:`/ecological` for what margins cannot tell.

    Parameters
    ----------
    groups : array-like or DataFrame of shape (n_units, n_groups)
        The number of people in each group. They need not be whole, but must not be in thousands.
    outcomes : array-like or DataFrame of shape (n_units, n_outcomes)
        The number of the same people with each outcome. Two pandas DataFrames are matched by
        index, and anything else by position. Where a unit's totals differ only by rounding, also
        to multiples such as five, its groups are rescaled.
    confidence : float, default=0.95
        The level of the intervals.
    covariates : array-like or DataFrame of shape (n_units, n_covariates), default=None
        What describes the units, and each group's rates may depend on. A pandas DataFrame may hold
        categories.
    population : float or array-like of shape (n_units,), default=None
        Each unit's number of people. Give it if the tables hold shares or percentages.

    Returns
    -------
    InferredTable
        It has ``counts``, ``rates`` and ``bounds``, each also by unit, and ``difference``,
        ``sensitivity`` and ``plot``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_llp.ecological import infer_table
    >>> rng = np.random.default_rng(0)
    >>> groups = rng.integers(1000, size=(80, 2))
    >>> voted = rng.binomial(groups, [0.3, 0.8]).sum(axis=1)
    >>> result = infer_table(groups, np.column_stack([voted, groups.sum(axis=1) - voted]))
    >>> result.rates.value.round(1)
    array([[0.3, 0.7],
           [0.8, 0.2]])
    """
    check_number("confidence", confidence, above=0, below=1)
    first, second = read_margins(groups, outcomes, population)
    people, votes, terms = first.values, second.values, np.ones((len(first.units), 1))
    if covariates is not None:
        values = read_covariates(
            covariates, (groups if comes_from(groups, "pandas") else outcomes, first)
        )
        terms = np.column_stack([terms, scale(values) / 2])

    units, rows, columns = people.any(axis=1), people.any(axis=0), votes.any(axis=0)
    counts, deviations = np.zeros((*people.shape, votes.shape[1])), np.zeros(len(rows))
    counts[np.ix_(units, rows, columns)], deviations[rows], own_errors = _infer(
        people[units][:, rows], votes[units][:, columns], terms[units]
    )
    errors = own_errors.among(units, rows, columns)

    sizes, totals = people[:, :, None], people.sum(axis=1)[:, None, None]
    high = np.minimum(sizes, votes[:, None])
    bounds = np.stack([np.clip(sizes + votes[:, None] - totals, 0, high), high])
    counts, z = counts.clip(*bounds), ndtri((1 + confidence) / 2)
    overall_errors = np.sqrt(np.einsum("crr->rc", errors.overall).clip(min=0))
    return InferredTable._of(
        (first.units, first.columns, second.columns),
        counts,
        _as_rates(counts.sum(0), overall_errors, bounds.sum(1), sizes.sum(0), z),
        _as_rates(counts, errors.by_unit, bounds, sizes, z),
        confidence,
        deviations,
        errors,
        as_frames=comes_from(groups, "pandas") or comes_from(outcomes, "pandas"),
    )


def _infer(people: Array, votes: Array, terms: Array) -> tuple[Array, Array, CellErrors]:
    """Give the units' tables, the groups' deviations and the errors. No line may be empty."""
    (n_units, n_groups), width = people.shape, votes.shape[1]
    if min(n_groups, width) == 1:  # the margins are the table
        counts = np.minimum(people[:, :, None], votes[:, None])
        return counts, np.zeros(n_groups), CellErrors.zeros(*counts.shape)
    remedy = "Merge the small groups and outcomes."
    check_at_most(n_groups * width, MOST_TABLE_CELLS, "cells in the table", remedy)
    size = 5 * (n_groups * width * (terms.shape[1] + 1)) ** 2 + 8 * people.size * width**2
    check_memory(size, f"A table of {n_groups} by {width}", remedy)
    # Each unit is a bag, with a row for each group that stands for all of its people.
    X = np.einsum("ut,rs->urts", terms, np.eye(n_groups)).reshape(people.size, -1)
    y = bag_targets(np.arange(n_units).repeat(n_groups), counts=votes, multiplicity=people.ravel())
    # A bag effect would hide the spread of the counts, which tells much about the rates.
    fitted = BagLikelihoodClassifier(Linear(_L2), bag_effect=0).fit(X, y)
    common = fitted.predict_proba(X).reshape(n_units, n_groups, width)
    deviations = fit_deviations(people, votes, common, X.shape[1])

    # Given the effects, the posterior of the people's outcomes meets both margins exactly.
    scores = with_unit_effects(people, votes, common, deviations).reshape(-1, width)
    bags, _, kept = read_supervision(y, n_rows=len(X))
    rates, rows = softmax(scores, axis=1), slice(None) if kept is None else kept
    rates[rows] = CountLikelihood().posterior(link.logits_of(scores[rows]), bags)
    rates = rates.reshape(common.shape)
    errors = cell_errors(people, (common + rates) / 2, deviations, terms)
    return people[:, :, None] * rates, deviations, errors


def _as_rates(
    counts: Array, errors: Array, bounds: Array, sizes: Array, z: float
) -> tuple[Estimate, Array]:
    """Give the rates and their bounds. Between those, intervals are symmetric in the arcsine."""
    low, high = bounds
    # Half a person is added at each end, so that a count at its bound still has an interval.
    above, below = np.sqrt(counts - low + 0.5), np.sqrt(high - counts + 0.5)
    centre, margin = np.arctan2(above, below), z * errors / (2 * above * below)
    angles = (np.clip(centre + sign * margin, 0, np.pi / 2) for sign in (-1, 1))
    lower, upper = (
        (low - 0.5 + (high - low + 1) * np.sin(each) ** 2).clip(low, high) for each in angles
    )
    sizes = np.where(sizes > 0, sizes, np.nan)
    values = counts, np.minimum(lower, counts), np.maximum(upper, counts), errors
    return Estimate(*(each / sizes for each in values)), bounds / sizes
