"""How much a fit flatters itself, measured by leaving bags out.

In a normal linear model, MacKay's update stops where the fit's logits, tried on new bags, need no
scaling. For counts it may stop far from there: a count's variance rewards steep logits, and the
Fisher information does not see that. So the degrees of freedom are replaced by their out-of-sample
counterpart, the *optimism* (Efron 2004): how much the loss's slope along a scaling of the logits
rises when each bag is predicted without itself. Under the normal model, the two agree. Each family
of terms has its own, along its part of the logits, since one may flatter where another does not.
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
from sklearn_llp._glm.prior import Prior
from sklearn_llp._glm.solver import Solver
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.holdout import hold_out

#: The most entries of J that are formed at a time.
_ENTRIES = 2**22


class Optimism(NamedTuple):
    by_family: Array
    #: The leverage of each bag's observations, (B, K), if known.
    leverages: Array | None = None


def by_leaving_one_out(solver: Solver, prior: Prior) -> Optimism:
    """Approximate the fit without each bag by one Newton step (Rad and Maleki 2020)."""
    data, n_families = solver.problem.data, len(prior.variances)
    # A large bag's gradient is large, and would magnify any error in the information's centres.
    information = solver.information if data.bags.are_labels else solver.information_here()
    table = data.for_each_bag(_leave_one_out, information, solver.params, prior)
    return Optimism(table[:, :n_families].sum(axis=0), table[:, n_families:])


class HeldOutFits:
    """Fits to parts of the bags, for problems too large to invert. They follow the main fit."""

    def __init__(self, solver: Solver, seed: int) -> None:
        data = solver.problem.data.itemised()
        folds = hold_out(data.bags, data.content_order(seed), 1 / 5, enough=500)
        self._folds = [tuple(map(data.reweighted, fold)) for fold in folds]
        self._params = [solver.params] * len(folds)

    def optimism(self, solver: Solver, prior: Prior) -> Optimism:
        problem, slopes, n_bags = solver.problem, 0.0, 0.0
        for number, (training, held_out) in enumerate(self._folds):
            own = problem.changed(data=training)
            fit = Solver(own, self._params[number], max_iter=50, tol=solver.tol)
            fit.minimise(prior.l2, slack=3e-3)
            self._params[number] = fit.params
            gradient = problem.changed(data=held_out).evaluate(fit.params).gradient
            centred = gradient[:-1] - fit.information.centres * gradient[-1]
            slopes += np.sum(centred * fit.params[:-1], axis=1)
            n_bags += held_out.bags.total_bags
        # On its own bags, the slope balances that of the penalty.
        own_slopes = -prior.l2 * np.sum(solver.params[:-1] ** 2, axis=1)
        return Optimism(
            prior.by_family(slopes * problem.data.bags.total_bags / n_bags - own_slopes)
        )


class _WithoutOwnBag(NamedTuple):
    """For one logit, what leaving out each bag does."""

    #: Each bag's gradient by the coefficients, and their change, (B, d).
    gradients: Array
    steps: Array
    #: The change in each row's logit.
    changes: Array
    leverages: Array


def _leave_one_out(
    X: Array, bags: Bags, information: CompleteInformation, params: Array, prior: Prior
) -> Array:
    """Give each bag's optimism for each family, and then its leverages."""
    jacobian, l2, parts = information.jacobian, prior.l2, []
    logits, factors = logits_at(X, params, jacobian.mean), jacobian.factors(X, bags)
    origins = jacobian.mean + information.centres.T
    members = np.eye(len(prior.variances))[prior.families]
    for batch in gen_batches(bags.n_bags, max(64, _ENTRIES // params.size)):
        is_whole = batch.stop - batch.start == bags.n_bags
        rows, part = (slice(None), bags) if is_whole else bags.take(batch)
        own = X if is_whole else X[rows]
        before = _gradient(jacobian.objective, logits[rows], part)
        without = [
            _without_own_bag(own, part, factors[rows, logit], each, information, logit, l2)
            for logit, each in enumerate(before.T)
        ]
        moved = logits[rows] + np.column_stack([each.changes for each in without])
        after, rises = _gradient(jacobian.objective, moved, part), 0.0
        for each, gradient, origin, coef in zip(
            without, after.T, origins, params[:-1].T, strict=True
        ):
            left_out = dense_rows(own, part, gradient, origin, not part.are_labels)[0]
            rises += (left_out * (coef + each.steps) - each.gradients * coef) @ members
        leverages = [each.leverages for each in without]
        parts.append(np.column_stack([rises * part.bag_copies[:, None], *leverages]))
    return np.vstack(parts)


def _without_own_bag(
    X: Array,
    bags: Bags,
    factors: Array,
    gradient: Array,
    information: CompleteInformation,
    logit: int,
    l2: Array,
) -> _WithoutOwnBag:
    """Take the Newton step, whose Hessian loses the bag by the Sherman-Morrison formula."""
    origin = information.jacobian.mean + information.centres[:, logit]
    mass = information.mass[logit]
    # Of a bag with copies, one copy is left out.
    copies = np.maximum(bags.bag_copies, 1)
    factors, share = factors / bags.spread(np.sqrt(copies)), bags.bag_copies / copies
    rows, lead = dense_rows(X, bags, factors, origin, not bags.are_labels)
    gradients, total = dense_rows(X, bags, gradient, origin, not bags.are_labels)

    solved = information.times_covariance(rows, logit, l2)
    leverages = np.clip(np.einsum("bj,bj->b", solved, rows) + lead**2 / mass, 0, 1 - 1e-6)
    boost = (np.einsum("bj,bj->b", solved, gradients) + lead * total / mass) / (1 - leverages)
    steps = information.times_covariance(gradients, logit, l2) + boost[:, None] * solved
    steps *= share[:, None]
    offsets = share * (total + boost * lead) / mass - steps @ origin
    changes = _times_own_step(X, steps, bags.index) + bags.spread(offsets)
    return _WithoutOwnBag(gradients, steps, changes, leverages)


def _times_own_step(X: Array, steps: Array, index: Array) -> Array:
    """Give the product of each row with its own bag's row of `steps`."""
    if sparse.issparse(X):
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        return np.bincount(rows, X.data * steps[index[rows], X.indices], X.shape[0])
    steps, batches = steps.astype(X.dtype), gen_batches(len(X), max(1, 2**16 // X.shape[1]))
    return np.concatenate([np.einsum("ij,ij->i", X[each], steps[index[each]]) for each in batches])


def _gradient(objective: Objective, logits: Array, bags: Bags) -> Array:
    return bags.by_multiplicity(objective.by_bag(logits, bags)[1])
