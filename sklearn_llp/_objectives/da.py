"""The combinatorial loss of Dulac-Arnold et al. (2019): guess the labels, then fit them."""

from dataclasses import dataclass, replace
from typing import Self

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link, saddlepoint
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.losses import RowLoss
from sklearn_llp._objectives.present_classes import most_classes, narrowed

#: A count of zero is taken as this, since the divergence is infinite there.
SMALLEST_COUNT = 1e-4
#: The weight of the guesses' entropy, as a share of the loss of a row that is a toss-up.
SOFTNESS = 0.5


@dataclass(frozen=True)
class DA(Objective):
    """min over labels t of Σℓ(z_i, t_i) + k·(1 − α)/α · div(mean t, a).

    This is the paper's loss times k/α, which makes it a sum of row losses. For two classes div
    is the symmetrised KL divergence, and the minimum is exact. For more, div is the KL
    divergence, and t is relaxed to probabilities with an entropy term: unbalanced transport.
    """

    alpha: float
    loss: RowLoss
    #: From `prepare`: the `width` for `narrowed` in a traced step.
    width: int | None = None

    def prepare(self, bags: Bags, *, minibatch: bool = False) -> Self:
        return replace(self, width=most_classes(bags)) if minibatch else self

    def evaluate(self, logits: Array, bags: Bags) -> tuple[Array, Array]:
        costs = self.loss.by_class(bags.xp, logits)
        if link.is_binary(logits):
            losses, guesses = self._guess_by_sorting(costs, bags)
        else:
            losses, guesses = self._guess_by_transport(costs, bags)
        return losses, self.loss.gradient(bags.xp, logits, guesses)

    def curvature(self, logits: Array, bags: Bags) -> Array:
        return self.loss.curvature(bags.xp, logits)

    def scale(self, bags: Bags) -> float:
        return self.loss.scale(bags.prior)

    @property
    def _strictness(self) -> float:
        return (1 - self.alpha) / self.alpha

    def _guess_by_sorting(self, costs: Array, bags: Bags) -> tuple[Array, Array]:
        xp = bags.xp
        extra = costs[:, 1] - costs[:, 0]
        copies = bags.by_multiplicity(xp.ones_like(extra))
        order = xp.argsort(extra)
        order = xp.take(order, xp.argsort(xp.take(bags.index, order)))
        index, extra_sorted, copies = (xp.take(rows, order) for rows in (bags.index, extra, copies))
        ahead = xp.cumsum(copies) - copies - xp.take(xp.cumsum(bags.sizes) - bags.sizes, index)
        sizes, counts = xp.take(bags.sizes, index), xp.take(bags.observed.counts[:, 1], index)

        # The loss is convex in the number of positives. So a row, taken in order of its extra
        # cost, makes copies positive for as long as one more lowers the loss.
        def unfinished(low: Array, high: Array) -> Array:
            return xp.any(low < high)

        def bisect(low: Array, high: Array) -> tuple[Array, Array]:
            middle = xp.floor((low + high) / 2)
            following = xp.minimum(middle + 1, high)
            before = self._mismatch(ahead + middle, counts, sizes, bags)
            after = self._mismatch(ahead + following, counts, sizes, bags)
            lowers = extra_sorted * (following - middle) + after - before < 0
            return xp.where(lowers, following, low), xp.where(lowers, high, xp.maximum(middle, low))

        positives, _ = xp.while_loop(unfinished, bisect, (xp.zeros_like(copies), copies), 64)
        shares = xp.segment_sum(positives / xp.maximum(copies, 1e-30), order, xp.length(extra))
        mismatch = self._mismatch(bags.total(shares), bags.observed.counts[:, 1], bags.sizes, bags)
        return bags.total(costs[:, 0] + shares * extra) + mismatch, xp.columns([1 - shares, shares])

    def _mismatch(self, guessed: Array, counts: Array, sizes: Array, bags: Bags) -> Array:
        xp = bags.xp

        def log_odds(count: Array) -> Array:
            positives = xp.maximum(count, SMALLEST_COUNT)
            return xp.log(positives / xp.maximum(sizes - count, SMALLEST_COUNT))

        return self._strictness * (guessed - counts) * (log_odds(guessed) - log_odds(counts))

    def _guess_by_transport(self, costs: Array, bags: Bags) -> tuple[Array, Array]:
        """Solve the dual by Newton's method. Sinkhorn's iterations crawl to the same point."""
        xp = bags.xp
        toss_up = self.loss.by_class(xp, xp.cast([[0.0]], costs))[0, 0]
        temperature = SOFTNESS * toss_up
        slack = temperature / self._strictness
        costs, bags, widen = narrowed(
            costs, bags, most_classes(bags) if xp is NumPy else self.width
        )

        def count_terms(offsets: Array) -> tuple[Array, Array, Array]:
            wanted = bags.observed.counts * xp.exp(xp.minimum(-slack * offsets, 50.0))
            return xp.sum(wanted - bags.observed.counts, axis=1) / slack, -wanted, slack * wanted

        solution, minima = saddlepoint.tilt_multiclass(-costs / temperature, bags, count_terms)
        return -temperature * minima, widen(solution.proba)
