"""Each group's total of its rows' outcomes, given what was observed of the bags.

The total is the sum of the rows' posterior means. Its error has three parts: the coefficients, the
bags' random intercepts, and the rows' own outcomes. In an exponential family, the derivative of a
posterior mean by a logit is a posterior covariance, so all three come from finite differences.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._inference.covariance import NUISANCE_STEP, gram
from sklearn_llp._inference.groups import Groups, indicators
from sklearn_llp._inference.mode import Mode
from sklearn_llp._objectives import link
from sklearn_llp._objectives.residuals import shift_variance
from sklearn_llp._statistics.checked_totals import CheckedRows
from sklearn_llp._statistics.intervals import has_sampling_weights
from sklearn_llp._training.data import Data
from sklearn_llp.models._smooth.design import dense

#: The most groups that may share bags with each other. Each costs two posteriors for each class.
_MOST_MIXED = 500
#: In logits. Some posteriors are the result of a search, so the step is not a tiny one.
_STEP = 0.02
#: The share of an indicator's variance that the terms must explain, to stand for it.
_SPANNED = 0.999


class GroupTotals(NamedTuple):
    """The totals of one outcome."""

    values: Array
    #: Their derivatives by the parameters and the nuisance parameters, (G, P).
    gradients: Array
    #: Their covariance if those were known, (G, G), which is sparse.
    within: sparse.csr_array


def need_own_terms(mode: Mode, groups: Groups) -> bool:
    """Tell whether the groups may differ in ways that neither the terms nor the bags can show."""
    if groups.n_groups < 2:
        return False
    data, bags = mode.data, mode.data.bags
    # A group that is one bag has its random intercept, and exact totals need no model.
    is_nested = data.has_disjoint_bags and _meetings(data, groups).sum(axis=0).max() == 1
    if is_nested and (bags.observed.is_exact or 2 * groups.n_groups > bags.n_bags):
        return False
    # Regress each group's indicator on the terms.
    stats, sizes = data.feature_stats, groups.sizes
    scales = np.where(stats.is_varying, stats.deviation, np.inf)
    squares = gram(data.X, mode.copies, mode.mean) / np.outer(scales, scales)
    cross = (dense(groups.summing() @ data.X) - np.outer(sizes, mode.mean)) / scales
    explained = np.sum(cross @ np.linalg.pinv(squares, 1e-10, hermitian=True) * cross, axis=1)
    return bool(np.any(explained < _SPANNED * sizes * (1 - sizes / mode.copies.sum())))


def group_totals(mode: Mode, groups: Groups, outputs: list[int]) -> list[GroupTotals]:
    """Give the totals of the outcome of each of some logits."""
    posterior = _posterior(mode, mode.logits, mode.likelihood)
    values = groups.summing() @ posterior
    by_nuisance = np.zeros((len(mode.nuisance), *values.shape))
    for row, each in zip(by_nuisance, mode.nuisance, strict=True):
        moved = groups.summing() @ _posterior(mode, mode.logits, each.moved(NUISANCE_STEP))
        row[:] = (moved - values) / NUISANCE_STEP

    batches, totals = _apart(mode.data, groups), []
    for output in outputs:
        by_params = np.zeros((groups.n_groups, *mode.params.shape))
        within = sparse.csr_array((groups.n_groups, groups.n_groups))
        for is_moved, cause in batches:
            changes = _response(mode, is_moved, output)
            within += groups.summing(changes[:, output], cause) @ groups.indicators.T
            for logit, change in enumerate(changes.T):
                summing = groups.summing(change, cause)
                by_params[:, -1, logit] += summing.sum(axis=1)
                by_params[:, :-1, logit] += dense(summing @ mode.data.X)
        by_params[:, :-1] -= mode.mean[:, None] * by_params[:, -1:]
        gradients = (by_params @ mode.free_logits).reshape(groups.n_groups, -1)
        if mode.data.bags.observed.has_annotators:  # tempering damps the responses
            own = posterior[:, output] * (1 - posterior[:, output])
            within = groups.summing(own) @ groups.indicators.T
        within = within * mode.likelihood.variance_factor * _design_effect(mode.data, groups)
        within = within + _through_intercepts(mode, groups, output)
        totals.append(
            GroupTotals(
                values[:, output],
                np.column_stack([gradients, by_nuisance[:, :, output].T]),
                sparse.csr_array(within + within.T) / 2,
            )
        )
    return totals


def checked_totals(
    checked: CheckedRows, groups: Groups, outputs: list[int], n_parameters: int
) -> list[GroupTotals]:
    """Give the totals as checked rows correct them. The parameters' errors are corrected too."""
    values, variances = (link.outputs(each) for each in checked.totals(groups.summing()))
    gradients = np.zeros((groups.n_groups, n_parameters))
    return [
        GroupTotals(values[:, each], gradients, sparse.diags_array(variances[:, each]).tocsr())
        for each in outputs
    ]


def _posterior(mode: Mode, logits: Array, likelihood: Any) -> Array:
    """Give the rows' posterior means, with a column for each logit."""
    means = mode.with_logits(logits).posterior(likelihood)
    return means.reshape(len(logits), -1)[:, -logits.shape[1] :]


def _response(mode: Mode, is_moved: Array, output: int) -> Array:
    """Give the derivative of every row's posterior by a shift of some rows' logit."""
    step, change = _STEP * mode.likelihood.unit, np.zeros_like(mode.logits)
    change[is_moved, output] = step
    above, below = (
        _posterior(mode, mode.logits + each, mode.likelihood) for each in (change, -change)
    )
    return (above - below) / (2 * step)


def _through_intercepts(mode: Mode, groups: Groups, output: int) -> sparse.csr_array:
    """Give the covariance that comes from what the bags leave unknown of their intercepts."""
    bags, likelihood, logits = mode.data.bags, mode.likelihood, mode.logits
    if not likelihood.bag_effect or bags.observed.is_exact or not mode.data.has_disjoint_bags:
        return sparse.csr_array((groups.n_groups, groups.n_groups))
    step = _STEP * likelihood.unit * np.eye(logits.shape[1])[output]
    change = likelihood.mean(logits + step) - likelihood.mean(logits - step)
    before = change.reshape(len(logits), -1)[:, output - logits.shape[1]] / (2 * step[output])
    after = _response(mode, np.ones(len(logits), bool), output)[:, output]
    by_bag = indicators(bags.index, bags.n_bags, bags.spread(bags.sizes > 1) * 1.0).T
    variance = shift_variance(likelihood.bag_effect, max(logits.shape[1], 2))
    return variance * (groups.summing(after) @ by_bag) @ (groups.summing(before) @ by_bag).T


def _design_effect(data: Data, groups: Groups) -> float:
    """Give Kish's factor for sampling weights. A whole weight stands for independent copies."""
    is_sampled = data.has_disjoint_bags and has_sampling_weights(data.bags, data.X)
    return float(np.average(groups.weights, weights=groups.weights)) if is_sampled else 1.0


def _apart(data: Data, groups: Groups) -> list[tuple[Array, Array]]:
    """Sort the groups into batches whose members share no bag, and so can be moved at once.

    For each batch, mark its rows, and give the group whose move each row would feel, or -1.
    """
    if not data.has_disjoint_bags:
        _check_mixed(groups.n_groups)
        every = range(groups.n_groups)
        return [(groups.codes == each, np.broadcast_to(each, len(groups.codes))) for each in every]
    meetings = _meetings(data, groups)
    _check_mixed(meetings.sum(axis=0).max())
    causes: list[Array] = []
    for group, own in enumerate(np.split(meetings.indices, meetings.indptr[1:-1])):
        free = next((each for each in causes if (each[own] < 0).all()), None)
        if free is None:
            causes.append(free := np.full(data.bags.n_bags, -1, np.int16))
            _check_mixed(len(causes))
        free[own] = group
    by_row = (each[data.bags.index] for each in causes)
    return [((cause == groups.codes) & (cause >= 0), cause) for cause in by_row]


def _check_mixed(n_groups: int) -> None:
    if n_groups > _MOST_MIXED:
        raise ValueError(
            f"group_means handles up to {_MOST_MIXED} groups that share bags with each other, and "
            "by has more. Merge groups, or cut a number into bands, as pandas.cut does."
        )


def _meetings(data: Data, groups: Groups) -> sparse.csr_array:
    """Mark the bags that hold rows of each group, (G, B)."""
    bags = data.bags
    return groups.indicators @ indicators(bags.index, bags.n_bags, np.ones(bags.n_rows)).T > 0
