"""Taking the overall rate out of training, and putting it back afterwards.

With bags of k rows, an error in the overall rate moves the loss k times as much as an error in
telling rows apart, so its gradient swamps the rest.
"""

import numpy as np
from scipy.optimize import minimize

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Objective

#: The precision of a prior that holds the offset near zero. It hardly affects a large batch, and
#: keeps the offset finite and mild in a batch that has few rows of some class, or none.
_FIRMNESS = 1.0


def class_totals(objective: Objective, bags: Bags) -> Array:
    """Estimate how many rows of each true class the bags hold together, (C,)."""
    recorded = bags.by_weight(bags.counts).sum(axis=0)
    totals = np.maximum(objective.likelihood.true_counts(recorded), 0)
    return totals * (bags.total_size / totals.sum())


def solve_offset(logits: Array, bags: Bags, totals: Array) -> tuple[saddlepoint.Tilt, Array]:
    """Tilt all rows as one bag, to the given totals. Also give the offset, (K,)."""
    xp = bags.xp
    sizes = xp.sum(totals)[None]
    whole = Bags(
        xp.zeros_like(bags.index),
        totals[None, :],
        sizes,
        multiplicity=bags.by_row_weight(xp.ones_like(logits[:, 0])),
        noise=_FIRMNESS * xp.ones_like(sizes),
        xp=xp,
    )
    if link.is_binary(logits):
        solution = saddlepoint.tilt_binary(logits[:, 0], totals[1:], whole)
        return solution, solution.offsets
    solution = saddlepoint.tilt_multiclass(logits, whole, saddlepoint.count_pull(whole))[0]
    return solution, solution.offsets[0]


def centred(
    objective: Objective, logits: Array, bags: Bags, totals: Array
) -> tuple[Array, Array, Array]:
    """Give the loss at logits shifted to match the totals, its exact gradient, and the shift."""
    xp = bags.xp
    (_, proba, hessian), offset = solve_offset(logits, bags, totals)
    loss, gradient = objective(logits + offset, bags)
    by_offset = xp.sum(gradient, axis=0)
    if link.is_binary(logits):
        through_offset = (proba * (1 - proba))[:, None] * (by_offset / hessian)
    else:
        through_offset = link.pull_back(xp, proba, proba * xp.solve(hessian, by_offset[None, :]))
    return loss, gradient - bags.by_row_weight(through_offset), offset


def best_offset(objective: Objective, logits: Array, bags: Bags, start: Array) -> Array:
    """Find the output bias that minimises the objective itself, whatever its logits mean."""

    def loss_at(offset: Array) -> tuple[float, Array]:
        loss, gradient = objective(logits + offset, bags)
        return loss / bags.total_size, gradient.sum(axis=0) / bags.total_size

    bounds = np.column_stack([start - 10, start + 10])
    options = {"gtol": 1e-7, "ftol": 1e-12, "maxfun": 50}
    return minimize(loss_at, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
