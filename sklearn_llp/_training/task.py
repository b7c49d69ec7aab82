"""What an estimator asks of a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

from sklearn_llp._objectives.base import Likelihood, Objective
from sklearn_llp._objectives.easy_llp import EasyLLP


@dataclass(frozen=True, eq=False)
class Task:
    """An objective, and how to train on it."""

    objective: Objective
    #: What held-out bags are scored by, and logits are calibrated on. Only a mixed model takes
    #: one that has free parameters.
    likelihood: Likelihood
    #: What to minimise first, if the objective must not start from zero.
    warm_up: Likelihood | None = None
    #: Ever closer differentiable stand-ins for an objective with kinks, for solvers that need one.
    smoothed: tuple[Objective, ...] = ()
    #: Whether the trained logits need a scale to become log-odds.
    calibrate: bool = False
    #: Whether held-out bags refit the intercept first. Some losses miss the overall
    #: rate a little, which large bags punish more than they reward any slope.
    free_intercept: bool = True
    #: Whether a minibatch's logits may be shifted to match its total count.
    centre: bool = True
    #: Whether one random row stands for each bag, drawn afresh for each pass.
    one_row_a_bag: bool = False
    #: Whether a model may begin from another's posterior, which a paper's method does not.
    may_start: bool = False
    #: The least gain in held-out log-likelihood that is worth more training. Expected outcomes need
    #: one, since they have no noise that would make the held-out loss rise again.
    least_gain: float = 0.0

    @classmethod
    def of_likelihood(cls, objective: Likelihood, likelihood: Likelihood, **options: Any) -> Self:
        """Give the task of maximising a likelihood."""
        return cls(objective, likelihood, free_intercept=False, **options)

    @classmethod
    def supervised(cls, likelihood: Likelihood) -> Self:
        """Give the task of fitting single rows' outcomes: for classes, by their log loss."""
        return cls.of_likelihood(likelihood.family, likelihood.family)

    @classmethod
    def of_soft_labels(cls, objective: EasyLLP, likelihood: Likelihood) -> Self:
        """Give the task of fitting soft labels, which see to a batch's overall rate themselves."""
        smoothed = tuple(replace(objective, loss=loss) for loss in objective.loss.smoothed())
        calibrate = not objective.loss.probabilistic
        return cls(objective, likelihood, smoothed=smoothed, calibrate=calibrate, centre=False)

    @property
    def stages(self) -> list[Objective]:
        """The objectives to minimise in turn."""
        return [self.objective] if self.warm_up is None else [self.warm_up, self.objective]

    def with_likelihood(self, fitted: Likelihood) -> Self:
        """Put a likelihood whose parameters have been fitted wherever they were free."""
        objective = fitted.for_training() if self.objective.has_free_parameters else self.objective
        return replace(self, objective=objective, likelihood=fitted)
