"""Scoring and calibrating logits by the likelihood of their bags, which is fair to any loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.data import Data
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.task import Task


class ValidationLoss(NamedTuple):
    """The negative log-likelihood of ``scale * logits + offset``, with an offset for each part."""

    loss: float
    scale: float
    offsets: list[Array]


def validation_loss(
    task: Task,
    parts: Sequence[Data],
    *,
    scale: float | None = None,
    prior: tuple[float, float] = (1.0, 1.0),
) -> ValidationLoss:
    """Score logits, after whatever scale and intercepts the task allows.

    A scale that is not given leaves the decision boundary where it is. Its logarithm has a normal
    prior, of the given centre and precision, which keeps it finite for separable data.
    """
    offsets = [np.zeros(task.likelihood.n_outputs(part.bags)) for part in parts]

    def loss_at(scale: float) -> float:
        total = 0.0
        for number, part in enumerate(parts):
            if task.free_intercept and not part.bags.are_labels:
                offsets[number], loss = best_offset(
                    task.likelihood, part, offsets[number], scale=scale
                )
            else:
                (loss,) = part.sum(summed_loss, task.likelihood, scale)
            total += float(loss)
        return total

    if scale is not None or not task.calibrate:
        return ValidationLoss(loss_at(scale or 1.0), scale or 1.0, offsets)
    centre, precision = prior
    best = minimize_scalar(
        lambda log: loss_at(np.exp(log)) + precision * (log - np.log(centre)) ** 2 / 2,
        bounds=(-7, 7),
        method="bounded",
        options={"xatol": 1e-2 / precision},
    )
    return ValidationLoss(float(best.fun), float(np.exp(best.x)), offsets)


def summed_loss(logits: Array, bags: Bags, objective: Objective, scale: float) -> tuple[float]:
    return (objective(scale * logits, bags)[0],)
