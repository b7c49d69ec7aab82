"""Noticing a stream whose bags arrive in the order of their outcome."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._storage import Stored
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import BagWarning

#: The running mean is as steady as a plain one of this many bags.
_WINDOW = 60
_FADING = (_WINDOW - 1) / (_WINDOW + 1)
_TIE = 1e-9


class StreamOrder(Stored):
    """The mean and spread of all bags' shares or means, beside a running mean of the latest."""

    #: Whether each class's share has only risen, and whether it has only fallen, (2, C).
    is_monotone: Array = False

    def __init__(self, bags: Bags, earlier: "StreamOrder | None", *, is_shuffled: bool) -> None:
        """Add a batch. Refuse it if it shows that a stream which should be shuffled is sorted."""
        shares = bags.observed.sums(bags.sizes) / bags.sizes[:, None]
        shares = np.random.default_rng(0).permutation(shares) if is_shuffled else shares
        batch = FeatureStats.of(shares, np.ones(len(shares)))
        self.all: FeatureStats = batch if earlier is None else batch + earlier.all
        self.total: Array = _FADING ** np.arange(len(shares))[::-1] @ shares
        self.has_warned: bool = earlier is not None and earlier.has_warned
        self.is_monotone = is_shuffled
        if earlier is not None:
            self.total += earlier.total * _FADING ** len(shares)
            steps = np.array([batch.low - earlier.all.high, earlier.all.low - batch.high])
            self.is_monotone = earlier.is_monotone & (steps > -_TIE) & is_shuffled
            self._refuse_if_sorted(batch, earlier.all)

    def _refuse_if_sorted(self, batch: FeatureStats, before: FeatureStats) -> None:
        """Steps that each see one outcome teach little but a rate that will not hold."""
        n_bags = batch.weight * before.weight / self.all.weight
        has_moved = (self._excess(batch.mean - before.mean, n_bags) > 0) | (self._drift > 0)
        # A class that appears beside the others may just be new.
        is_to_one_side = batch.extent < self.all.extent
        if np.any(self.is_monotone & has_moved & is_to_one_side):
            raise ValueError(
                "The stream is sorted by its outcome: each batch's labels, shares or means lie to "
                "one side of all earlier ones. The model would follow that order and learn little. "
                "Shuffle the bags over the batches and start again, or call fit. If the order is "
                "that of time, and the fit should follow it, use OnlineLinear(shuffle=False)."
            )

    def warn_of_drift(self) -> None:
        """Warn, once, if the latest bags differ from all by much more than chance."""
        if not self.has_warned and self._drift.max() > 0:
            self.has_warned, worst = True, self._drift.argmax()
            found = (
                f"a mean share of {self._latest[worst]:.2g} for a class, against "
                f"{self.all.mean[worst]:.2g} for all so far"
                if len(self.total) > 1
                else "a mean outcome far from that of all so far"
            )
            warn(
                f"The latest bags have {found}. The fit leans towards the latest, as suits a "
                "change over time. Shuffle the bags if it should describe them all.",
                BagWarning,
            )

    @property
    def _latest(self) -> Array:
        return self.total * (1 - _FADING) / (1 - _FADING**self.all.weight)

    @property
    def _drift(self) -> Array:
        return self._excess(self._latest - self.all.mean, _WINDOW)

    def _excess(self, gaps: Array, n_bags: float) -> Array:
        """Give how far the gaps of a mean over that many bags go beyond chance."""
        # The second term allows for a rare class, whose mean moves in jumps.
        by_chance = 5.5 * self.all.deviation / np.sqrt(n_bags) + 4 * self.all.extent / n_bags
        return np.abs(gaps) - by_chance - _TIE
