"""The task of the estimators that fit a row loss to soft labels."""

from dataclasses import replace

from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._training.task import Task


def soft_label_task(objective: EasyLLP, judge: Likelihood) -> Task:
    return Task(
        objective,
        judge,
        smoothed=tuple(replace(objective, loss=loss) for loss in objective.loss.smoothed()),
        calibrate=not objective.loss.probabilistic,
        centre=False,  # the soft labels deal with a batch's overall rate themselves
    )
