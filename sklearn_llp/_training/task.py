"""What an estimator asks of a model."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, Self

from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._training.data import Data


@dataclass(frozen=True, eq=False)
class Task:
    """An objective, and how to train on it.

    Attributes
    ----------
    objective : Objective
        What to minimise.
    judge : Likelihood
        What held-out bags are judged by, and logits are calibrated on.
    warm_up : Objective or None
        What to minimise first, if the objective must not start from zero.
    smoothed : tuple of Objective
        Ever closer differentiable stand-ins for an objective with kinks, for solvers that need one.
    penalty : {"path", "restarts", "evidence"}
        How to choose a penalty: on held-out bags, with each fit going on from the last; likewise,
        but starting afresh, for an objective with local minima; or by a likelihood's evidence.
    calibrate : bool
        Whether the trained logits need a scale to become log-odds.
    free_intercept : bool
        Whether held-out bags refit the intercept before they judge. Some losses miss the overall
        rate a little, which large bags punish more than they reward any slope.
    centre : bool
        Whether a minibatch's logits may be shifted to match its total count.
    one_row_a_bag : bool
        Whether one random row stands for each bag, drawn afresh for each pass.
    """

    objective: Objective
    judge: Likelihood
    warm_up: Objective | None = None
    smoothed: tuple[Objective, ...] = ()
    penalty: Literal["path", "restarts", "evidence"] = "path"
    calibrate: bool = False
    free_intercept: bool = True
    centre: bool = True
    one_row_a_bag: bool = False

    @classmethod
    def of_likelihood(cls, objective: Likelihood, judge: Likelihood, **options: Any) -> Self:
        """Give the task of maximising a likelihood."""
        return cls(objective, judge, penalty="evidence", free_intercept=False, **options)

    @property
    def stages(self) -> list[Objective]:
        """The objectives to minimise in turn."""
        return [self.objective] if self.warm_up is None else [self.warm_up, self.objective]

    def refit(self, data: Data, logits_of: Any) -> Self | None:
        """Fit the objective's own parameters to a function. Give None if they need no change."""
        # Most objectives have none, and so cost no pass over the rows.
        logits = cache(lambda: data.transformed(logits_of))
        objective = self.objective.refit(lambda *arguments: logits().sum(*arguments))
        return None if objective is None else replace(self, objective=objective)
