"""Holding bags out, and judging epochs on them."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._objectives.base import Objective
from sklearn_llp._training.calibration import best_scale
from sklearn_llp.models._network import centring
from sklearn_llp.models._network.batches import Part, reordered

#: "auto" holds out this share of the bags, if they are enough to tell, and no more than needed.
_SHARE, _FEWEST_BAGS, _MOST_BAGS = 0.1, 30, 10_000
_FEWEST_OF_SECOND_CLASS = 10


def hold_out(part: Part, fraction: float | str | None) -> tuple[Part, Part | None]:
    """Split bags, sorted by their hashes, into those to train on and those to judge by."""
    n_bags = part.bags.n_bags
    if isinstance(fraction, str):
        n_held = min(int(_SHARE * n_bags), _MOST_BAGS)
        second_class = np.sort(part.bags.counts.sum(axis=0))[-2]
        if n_held < _FEWEST_BAGS or second_class * n_held / n_bags < _FEWEST_OF_SECOND_CLASS:
            return part, None
    elif not fraction:
        return part, None
    else:
        n_held = round(fraction * n_bags)
        if not 2 <= n_held <= n_bags - 2:
            raise ValueError(
                f"validation_fraction={fraction} holds out {n_held} of {n_bags} bags, but both "
                "sides need at least 2. Use validation_fraction='auto'."
            )
    # Evenly spaced, since identical rows are side by side, sorted by their counts.
    is_held = np.zeros(n_bags, bool)
    is_held[(2 * np.arange(n_held) + 1) * n_bags // (2 * n_held)] = True
    return reordered(part, np.flatnonzero(~is_held)), reordered(part, np.flatnonzero(is_held))


class Judge:
    """Follows the held-out bags' likelihood, which is fair to every objective.

    A few bags measure it noisily, and later epochs are usually better, as the learning rate
    falls. So an epoch is passed over only if it is worse than the best by more than chance.
    """

    def __init__(self, held_out: Part, objective: Objective, centres: bool) -> None:
        self.rows, self.bags = held_out
        self.objective, self.centres = objective, centres
        self.best: Array | None = None

    def losses(self, logits: Array) -> tuple[Array, float]:
        """Give each bag's share of the loss for a row, at the best scale, and that scale.

        A network grows overconfident long before it starts to rank rows worse.
        """
        bags, likelihood = self.bags, self.objective.likelihood
        totals = centring.class_totals(self.objective, bags)

        def losses_at(scale: float) -> Array:
            scaled = scale * logits
            if self.centres:
                scaled += centring.solve_offset(scaled, bags, totals)[1]
            return bags.by_weight(likelihood.evaluate(scaled, bags)[0])

        scale = best_scale(lambda scale: losses_at(scale).sum())[0]
        return losses_at(scale) / bags.total_size, scale

    def accepts(self, losses: Array) -> bool:
        """Tell whether these losses are within one standard error of the best so far."""
        if self.best is None or losses.sum() <= self.best.sum():
            self.best = losses
        excess = losses - self.best
        return bool(excess.sum() <= excess.std() * np.sqrt(len(excess)))
