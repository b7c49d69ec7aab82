"""The interface at which objectives and models meet."""

from abc import ABC, abstractmethod
from functools import singledispatch
from typing import ClassVar, Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.observation import Counts, Observation
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives import link
from sklearn_llp._objectives.residuals import FitSoFar, ScoreResiduals
from sklearn_llp._threads import map_in_threads


class Objective(ABC):
    """A loss of logits, (n, K), given bags. K is one for two classes, and C otherwise.

    An objective is an immutable value. A new one needs only `evaluate`, written against
    ``bags.xp`` so that it runs on every backend. How to train on it is said by a `Task`.
    Losses are on the scale of a *sum* over rows: for plain labels, of the rows' log losses.
    """

    #: Whether it is a `Likelihood`, so that its curvature measures what the data tell.
    is_likelihood: ClassVar[bool] = False
    #: Whether it takes a bag for one measurement. EasyLLP takes each of a bag's rows for one.
    counts_bags_once: ClassVar[bool] = False
    #: Whether a bag's loss depends on its rows' raw outputs only through their mean.
    reads_only_means: ClassVar[bool] = False
    #: Whether it has `best_shift` in closed form.
    has_best_shift: ClassVar[bool] = False
    #: Whether steeper logits explain an observation's variance too, as they do a count's.
    rewards_steepness: ClassVar[bool] = True
    #: Whether a confident error costs only so much, since noise could have caused it.
    forgives_errors: ClassVar[bool] = False

    @abstractmethod
    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Give the loss of one copy of each bag, (B,), and the gradient for one copy of a row."""

    def curvature(self, logits: Array, bags: Bags) -> Array:
        """Give a positive stand-in for each logit's second derivative, for one copy of a row."""
        return link.slopes(bags.xp, logits)

    def best_shift(self, logits: Array, bags: Bags) -> Array:
        """Give the shift of all logits, (K,), that about minimises the loss."""
        raise NotImplementedError

    def scale(self, bags: Bags) -> float:
        """Give the loss's true curvature near the prior, as a share of `curvature`."""
        return 1.0

    @property
    def row_curvature(self) -> float:
        """About the most that `curvature` is for a typical row."""
        return 1 / 4

    @property
    def deviance_scale(self) -> float:
        """The factor from the loss to half the usual deviance, to which a given penalty adds."""
        return 1.0

    @property
    def shift_invariant(self) -> bool:
        """Whether adding one number to all of a row's class logits leaves the loss the same."""
        return True

    @property
    def separable(self) -> bool:
        """Whether a bag's loss is independent of the other bags that it is evaluated with."""
        return True

    def prepare(self, bags: Bags, *, minibatch: bool = False) -> Self:
        """Fix what is estimated from all the training bags, reading only arrays by bag.

        With `minibatch`, give the form that suits a few random bags at a time.
        """
        return self

    def carried_by(self, bags: Bags) -> Bags:
        """Add to a batch what this holds for its rows, or a compiled step would copy all rows'."""
        return bags

    @property
    def has_free_parameters(self) -> bool:
        """Whether some parameter of its own, such as a variance, is still to be fitted."""
        return False

    def soft_labels(self, bags: Bags) -> Array | None:
        """Give the weight of each class's loss in any row of each bag, (B, C), if it is fixed."""
        return None

    def __call__(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Give the summed loss and its gradient, (n, K), with all weights applied."""
        losses, gradient = self.by_bag(logits, bags)
        return bags.xp.sum(bags.by_weight(losses)), bags.by_row_weight(gradient)

    def by_bag(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Do `evaluate`, for large NumPy arrays in blocks, on all cores and in little memory."""
        if bags.xp is not NumPy or not self.separable or not bags.blocks:
            return self.evaluate(logits, bags)
        losses, gradient = np.empty(bags.n_bags), np.empty(logits.shape, order="F")

        def fill(block: tuple[slice, Subset]) -> None:
            positions, (rows, table) = block
            # A column at a time is several times faster than NumPy's indexing of rows.
            own = NumPy.columns([column[rows] for column in logits.T])
            losses[positions], own_gradient = self.evaluate(own, table)
            for column, values in zip(gradient.T, own_gradient.T, strict=True):
                column[rows] = values

        map_in_threads(fill, bags.blocks)
        return losses, gradient


class Likelihood(Objective):
    """An objective that is the negative log-probability of what was observed of each bag.

    It also says what a model's raw outputs mean. By default they are the logits of classes.
    """

    is_likelihood = counts_bags_once = True
    #: How many times as far out as a count an observation must be, to be taken for an error.
    tail_factor: ClassVar[float] = 1.0
    #: Whether `refit` also takes bags that overlap.
    refits_crossed_reports: ClassVar[bool] = False

    @property
    def bag_effect(self) -> float:
        """The standard deviation of the bags' random intercept, in raw outputs."""
        return 0.0

    @property
    def unit(self) -> float:
        """The size of a moderate change in a raw output, which is one for logits."""
        return 1.0

    @property
    def variance_factor(self) -> float:
        """The factor from the slope of a row's mean to its variance: a GLM's dispersion."""
        return 1.0

    def saturated(self, bags: Bags) -> Array:
        """Give each bag's log-likelihood where its loss is zero, (B,), which a deviance omits."""
        return np.zeros(bags.n_bags)

    @property
    def family(self) -> "Likelihood":
        """The likelihood of a row's own outcome, with no noise and no random intercept."""
        return likelihood_of(Counts(np.zeros((0, 2))))

    def labelled(self, means: Array, weights: Array | None) -> Bags:
        """Make bags of one whose outcomes are these means. It is asked of the `family` alone."""
        return Bags.from_soft_labels(means, weights)

    def fixed(self) -> "Likelihood":
        """Give the likelihood with any free parameters held at their present values."""
        return self

    def refit(self, fit: FitSoFar) -> tuple["Likelihood", float]:
        """Update the free parameters, given the present logits.

        They stay free. Also give the typical change in the logarithm of a residual's variance.
        """
        return self, 0.0

    def n_outputs(self, bags: Bags) -> int:
        """Give the number of raw outputs that a model has for each row, K."""
        return bags.n_outputs

    def start(self, bags: Bags) -> Array:
        """Give the raw outputs, (K,), of a constant model that has the bags' overall mean."""
        log_prior = np.log(bags.positive_prior)
        return link.logits_of(log_prior[None] - log_prior.mean())[0]

    def start_from_sums(self, sums: Array, size: float) -> Array:
        """Do `start` for a stream, from the sum of its rows' outcomes so far, (C,).

        One more row of each class is counted, so that no share is zero.
        """
        counts = 1 + np.maximum(sums[None], 0)
        return self.start(Bags(np.arange(1), Counts(counts), counts.sum(axis=1)))

    def mean(self, raw: Array) -> Array:
        """Apply the inverse link: for classes, from logits, (n, K), to probabilities, (n, C)."""
        return link.probabilities(NumPy, raw)

    def sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Describe the Fisher information, which by default is that of an exact count.

        Returns the derivative of a bag's expected observation by each row's logit, (n, K), and
        the observation's variance, (B, K).
        """
        slopes = link.slopes(bags.xp, logits)
        return slopes, bags.total(slopes)

    def shift_curvature(self, logits: Array, bags: Bags) -> Array:
        """Measure the loss's second derivative by a shift of all of a bag's logits, (B, K)."""
        nudges = 0.01 * np.eye(bags.n_outputs)
        changes = (
            self.by_bag(logits + each, bags)[1] - self.by_bag(logits - each, bags)[1]
            for each in nudges
        )
        return NumPy.columns([bags.total(each[:, j]) / 0.02 for j, each in enumerate(changes)])

    def residuals(self, logits: Array, bags: Bags) -> ScoreResiduals:
        """Compare what was observed of each bag with what the logits predict."""
        losses, gradient = self.by_bag(logits, bags)
        slopes, variances = self.sensitivity(logits, bags)
        information = bags.total(slopes) ** 2 / np.maximum(variances, 1e-300)
        return ScoreResiduals(losses, -bags.total(gradient), information)

    def information_shares(self, bags: Bags) -> Array:
        """Give about what each bag tells of one of its rows, as a share of what a label would."""
        return 1 / np.maximum(bags.sizes, 1)

    def posterior(self, logits: Array, bags: Bags) -> Array:
        """Give each row's probabilities given its bag's observation, (n, C).

        They are the probabilities minus the gradient.
        """
        gradient = link.with_both_classes(NumPy, self.by_bag(logits, bags)[1])
        rough = np.maximum(self.mean(logits) - gradient, 1e-12)
        return rough / rough.sum(axis=1, keepdims=True)

    def noise_matrix(self, n_classes: int) -> Array:
        """Give the chance that each true class (row) is recorded as each class (column)."""
        return np.eye(n_classes)

    def for_inference(self) -> "Likelihood":
        """Give the form whose scores measure what the data tell, if training tempers this one."""
        return self

    def for_training(self) -> "Likelihood":
        """Give the form to minimise, if another is more robust than the one to judge by."""
        return self


class SoftLabelObjective(Objective):
    """An objective that is a row loss, weighted over the classes by fixed soft labels."""

    @abstractmethod
    def soft_labels(self, bags: Bags) -> Array:
        """Give the weight of each class's loss in any row of each bag, (B, C)."""


@singledispatch
def likelihood_of(observed: Observation) -> Likelihood:
    """Give the likelihood of a kind of observation. Each kind registers its own."""
    raise TypeError(f"{type(observed).__name__} has no likelihood. Register it with likelihood_of.")
