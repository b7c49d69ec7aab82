"""The interface at which objectives and models meet."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags, Block
from sklearn_llp._objectives import link
from sklearn_llp._threads import map_in_threads


class Objective(ABC):
    """A loss of logits, (n, K), given bags. K is one for two classes, and C otherwise.

    An objective is an immutable value. A new one needs only `evaluate`, written against
    ``bags.xp`` so that it runs on every backend. The rest are hints with safe defaults.
    Losses are on the scale of a *sum* over rows: for plain labels, of the rows' log losses.
    """

    #: Whether the loss is a negative log-likelihood of the counts, with `count_sensitivity`.
    is_likelihood: ClassVar[bool] = False

    def __call__(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Give the summed loss and its gradient, (n, K), with all weights applied."""
        losses, gradient = self.by_bag(logits, bags)
        return bags.xp.sum(bags.by_weight(losses)), bags.by_row_weight(gradient)

    def by_bag(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Do `evaluate`, for large NumPy arrays in blocks, on all cores and in little memory."""
        if bags.xp is not NumPy or self.couples_bags or not bags.blocks:
            return self.evaluate(logits, bags)
        losses, gradient = np.empty(bags.n_bags), np.empty(logits.shape, order="F")

        def fill(block: Block) -> None:
            # A column at a time is several times faster than NumPy's indexing of rows.
            own = NumPy.columns([column[block.rows] for column in logits.T])
            losses[block.bags], own_gradient = self.evaluate(own, block.table)
            for column, values in zip(gradient.T, own_gradient.T, strict=True):
                column[block.rows] = values

        map_in_threads(fill, bags.blocks)
        return losses, gradient

    @abstractmethod
    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Give the loss of one copy of each bag, (B,), and the gradient for one copy of a row."""

    def curvature(self, logits: Array, bags: Bags) -> Array:
        """Give a positive stand-in for each logit's second derivative, for one copy of a row."""
        return link.slopes(bags.xp, logits)

    def scale(self, bags: Bags) -> float:
        """Say how much flatter the loss is than `curvature` claims, near the prior.

        The squared loss fades with a rare class's share, and penalties and tolerances must follow.
        """
        return 1.0

    def count_sensitivity(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        """Describe the counts. Only a likelihood has this.

        Returns the derivative of a bag's expected count by each row's logit, (n, K), and the
        count's variance, (B, K). Together they give the Fisher information.
        """
        raise NotImplementedError(f"{type(self).__name__} is not a likelihood.")

    def true_counts(self, counts: Array) -> Array:
        """Of a likelihood: estimate the true classes' counts from recorded ones, without bias."""
        return counts

    @property
    def shift_invariant(self) -> bool:
        """Whether adding one number to all of a row's class logits leaves the loss the same."""
        return True

    @property
    def starter(self) -> "Objective | None":
        """An objective to fit first, if this one must not start from zero."""
        return None

    @property
    def likelihood(self) -> "Objective":
        """The negative log-likelihood of the counts: the fair judge of held-out logits."""
        from sklearn_llp._objectives.likelihood import BagLikelihood  # it subclasses this one

        return BagLikelihood()

    def gives_probabilities(self, bags: Bags) -> bool:
        """Whether the trained logits are log-odds as they stand, or need calibration."""
        return True

    def adapted(self, bags: Bags) -> Self:
        """Fix whatever is estimated from the training bags as a whole, such as the prior.

        A model calls this, with NumPy arrays, on the bags that it trains on. The result is a
        plain sum over bags. Only per-bag arrays are read.
        """
        return self

    def for_minibatches(self) -> Self:
        """Give the form for a few random bags at a time, whose terms may depend on each other."""
        return self

    @property
    def couples_bags(self) -> bool:
        """Whether a bag's loss depends on the other bags that it is evaluated with."""
        return False

    def smoothed(self, width: float) -> Self:
        """Round any kinks over `width` in the logit. Without kinks, return this very object."""
        return self

    @property
    def picks_one(self) -> bool:
        """Whether a model must train on `pick_one` of the bags, drawn afresh each epoch."""
        return False


def pick_one(bags: Bags, uniforms: Array) -> Bags:
    """Let one random row stand for each whole bag, given a number in (0, 1) for each row."""
    # The winner of a race of exponentials is drawn in proportion to its multiplicity.
    speeds = bags.by_multiplicity(-1 / np.log(uniforms))
    order = np.lexsort((speeds, bags.index))
    winners = order[np.cumsum(np.bincount(bags.index)) - 1]
    multiplicity = np.zeros(bags.n_rows)
    multiplicity[winners] = bags.sizes
    return replace(bags, multiplicity=multiplicity)
