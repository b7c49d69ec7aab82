"""How much a fit flatters itself, measured by leaving bags out.

In a normal linear model, MacKay's update stops where the fit's logits, tried on new bags, need no
scaling. For counts it may stop far from there: a count's variance rewards steep logits, and the
Fisher information does not see that. So the degrees of freedom are replaced by their out-of-sample
counterpart, the *optimism* (Efron 2004): how much the loss's slope along a scaling of the logits
rises when each bag is predicted without itself. Under the normal model, the two agree.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.information import CompleteInformation
from sklearn_llp._glm.jacobian import dense_rows
from sklearn_llp._glm.logits import logits_at
from sklearn_llp._glm.solver import Solver, penalty
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.holdout import hold_out

#: The most entries of J that are formed at a time.
_ENTRIES = 2**21


class Optimism(NamedTuple):
    total: float
    #: The leverage of each bag's observations, (B, K), if known.
    leverages: Array | None = None


def by_leaving_one_out(solver: Solver, l2: Array) -> Optimism:
    """Approximate the fit without each bag by one Newton step (Rad and Maleki 2020)."""
    table = solver.problem.data.for_each_bag(_leave_one_out, solver.information, solver.params, l2)
    return Optimism(float(table[:, 0].sum()), table[:, 1:])


class HeldOutFits:
    """Fits to parts of the bags, for problems too large to invert. They follow the main fit."""

    def __init__(self, solver: Solver, seed: int) -> None:
        data = solver.problem.data.itemised()
        folds = hold_out(data.bags, data.content_order(seed), 1 / 5, enough=500)
        self._folds = [tuple(map(data.reweighted, fold)) for fold in folds]
        self._params = [solver.params] * len(folds)

    def optimism(self, solver: Solver, l2: Array) -> Optimism:
        problem, slope, n_bags = solver.problem, 0.0, 0.0
        for number, (training, held_out) in enumerate(self._folds):
            own = problem.changed(data=training)
            fit = Solver(own, self._params[number], max_iter=50, tol=solver.tol)
            fit.minimise(l2, slack=3e-3)
            self._params[number], direction = fit.params, fit.params.copy()
            direction[-1] -= fit.information.logits_at_centres(fit.params)
            slope += np.vdot(
                problem.changed(data=held_out).evaluate(fit.params).gradient, direction
            )
            n_bags += held_out.bags.total_bags
        # On its own bags, the slope balances that of the penalty.
        own_slope = -2 * penalty(solver.params, l2)
        return Optimism(slope * problem.data.bags.total_bags / n_bags - own_slope)


def _leave_one_out(
    X: Array, bags: Bags, information: CompleteInformation, params: Array, l2: Array
) -> Array:
    """Give each bag's optimism, and then its leverages."""
    jacobian = information.jacobian
    logits = logits_at(X, params, jacobian.mean)
    gradient = bags.by_multiplicity(jacobian.objective.by_bag(logits, bags)[1])
    factors, leverages = jacobian.factors(X, bags), np.empty((bags.n_bags, params.shape[1]))
    moved, offsets = logits.copy(order="F"), np.empty_like(leverages)
    for batch in gen_batches(bags.n_bags, max(64, _ENTRIES // X.shape[1])):
        rows, part = (
            (slice(None), bags) if batch.stop - batch.start == bags.n_bags else bags.take(batch)
        )
        own = X if part is bags else X[rows]
        for logit in range(params.shape[1]):
            change, offsets[batch, logit], leverages[batch, logit] = _without_own_bag(
                own, part, factors[rows, logit], gradient[rows, logit], information, logit, l2
            )
            moved[rows, logit] += change
    centre = information.logits_at_centres(params)
    left_out = _slope(jacobian.objective, moved + bags.spread(offsets), moved - centre, bags)
    own_slope = np.bincount(bags.index, np.sum(gradient * (logits - centre), axis=1), bags.n_bags)
    return np.column_stack([bags.by_weight(left_out - own_slope), leverages])


def _without_own_bag(
    X: Array,
    bags: Bags,
    factors: Array,
    gradient: Array,
    information: CompleteInformation,
    logit: int,
    l2: Array,
) -> tuple[Array, Array, Array]:
    """Give the change in each row's logit through the coefficients, each bag's change through the
    intercept, and its leverage. The Hessian loses the bag by the Sherman-Morrison formula.
    """
    origin, mass = (
        information.jacobian.mean + information.centres[:, logit],
        information.mass[logit],
    )
    # Of a bag with copies, one copy is left out.
    copies = np.maximum(bags.bag_copies, 1)
    factors = factors / bags.spread(np.sqrt(copies))
    gradient = gradient * bags.spread(bags.bag_copies / copies)
    rows, lead = dense_rows(X, bags, factors, origin, not bags.are_labels)
    gradients, total = dense_rows(X, bags, gradient, origin, not bags.are_labels)

    solved = information.times_covariance(rows, logit, l2)
    leverages = np.clip(np.einsum("bj,bj->b", solved, rows) + lead**2 / mass, 0, 1 - 1e-6)
    boost = (np.einsum("bj,bj->b", solved, gradients) + lead * total / mass) / (1 - leverages)
    steps = information.times_covariance(gradients, logit, l2) + boost[:, None] * solved
    change = _times_own_step(X, steps, bags.index) - bags.spread(steps @ origin)
    return change, (total + boost * lead) / mass, leverages


def _times_own_step(X: Array, steps: Array, index: Array) -> Array:
    """Give the product of each row with its own bag's row of `steps`."""
    if sparse.issparse(X):
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        return np.bincount(rows, X.data * steps[index[rows], X.indices], X.shape[0])
    steps, batches = steps.astype(X.dtype), gen_batches(len(X), max(1, 2**16 // X.shape[1]))
    return np.concatenate([np.einsum("ij,ij->i", X[each], steps[index[each]]) for each in batches])


def _slope(objective: Objective, logits: Array, direction: Array, bags: Bags) -> Array:
    """Give the derivative of each bag's loss along a direction in the logits."""
    return bags.total(np.sum(objective.by_bag(logits, bags)[1] * direction, axis=1))
