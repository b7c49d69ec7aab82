"""Taking the overall rate out of a minibatch's loss, on any backend.

With bags of k rows, an error in the overall rate moves the loss k times as much as an error in
telling rows apart, so its gradient swamps the rest.
"""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Likelihood, Objective

#: The precision of a prior that holds the offset near zero. It hardly affects a large batch, and
#: keeps the offset finite and mild in a batch that has few rows of some class, or none.
_PRECISION = 1.0


def class_totals(likelihood: Likelihood, bags: Bags) -> Array:
    """Estimate how many rows of each true class the bags hold together, (C,)."""
    totals = np.maximum(bags.prior @ np.linalg.pinv(likelihood.noise_matrix(bags.n_classes)), 0)
    return totals * (bags.total_size / totals.sum())


def solve_offset(logits: Array, bags: Bags, totals: Array) -> tuple[saddlepoint.Tilt, Array]:
    """Tilt all rows as one bag, to the given totals. Also give the offset, (K,)."""
    xp = bags.xp
    sizes = xp.sum(totals)[None]
    whole = Bags(
        xp.zeros_like(bags.index),
        Counts(totals[None, :], noise=_PRECISION * xp.ones_like(sizes)),
        sizes,
        multiplicity=bags.by_row_weight(xp.ones_like(logits[:, 0])),
        xp=xp,
    )
    if link.is_binary(logits):
        solution = saddlepoint.tilt_binary(logits[:, 0], totals[1:], whole)
        return solution, solution.offsets
    solution = saddlepoint.tilt_multiclass(logits, whole, saddlepoint.observed_terms(whole))[0]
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
