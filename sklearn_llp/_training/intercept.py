"""Refitting the intercepts of fixed logits."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.data import Data

#: The most that one step may move a logit, beyond which the curvature says little.
LONGEST_STEP = 1.0


def loss_and_derivatives(
    logits: Array, bags: Bags, objective: Objective, scale: float, offset: Array
) -> tuple[float, Array, Array]:
    """Give the loss at ``scale * logits + offset``, and its two derivatives by the offset, (K,)."""
    logits = scale * logits + offset
    loss, gradient = objective(logits, bags)
    return loss, gradient.sum(axis=0), bags.by_row_weight(objective.curvature(logits, bags)).sum(0)


def best_offset(
    objective: Objective, logits: Data, start: Array, *, scale: float = 1.0, tolerance: float = 0.05
) -> tuple[Array, float]:
    """Find the offset to scaled logits that minimises an objective, and give that minimum.

    It takes Newton steps until less than `tolerance` is left to gain. The objective's curvature is
    only a stand-in, so the change in the gradient corrects it by a factor.
    """
    offset, factor = start, 1.0
    loss, gradient, hessian = logits.sum(loss_and_derivatives, objective, scale, offset)
    for _ in range(30):
        step = np.clip(-gradient / (factor * hessian + 1e-12), -LONGEST_STEP, LONGEST_STEP)
        gain = -step @ gradient / 2
        if not gain > tolerance:
            return offset + step, loss - gain
        there = logits.sum(loss_and_derivatives, objective, scale, offset + step)
        measured = step @ (there[1] - gradient) / (step**2 @ hessian + 1e-30)
        if there[0] <= loss:
            offset, (loss, gradient, hessian), factor = (
                offset + step,
                there,
                max(measured, factor / 4),
            )
        else:
            factor = max(measured, 2 * factor)
    return offset, loss
