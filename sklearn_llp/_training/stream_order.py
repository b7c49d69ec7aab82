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


class StreamOrder(Stored):
    """The mean and spread of all bags' shares or means, beside a running mean of the latest."""

    def __init__(self, bags: Bags, earlier: "StreamOrder | None", *, is_shuffled: bool) -> None:
        shares = bags.observed.sums(bags.sizes) / bags.sizes[:, None]
        shares = np.random.default_rng(0).permutation(shares) if is_shuffled else shares
        self.all: FeatureStats = FeatureStats.of(shares, np.ones(len(shares)))
        weights = _FADING ** np.arange(len(shares))[::-1]
        self.total: Array = weights @ shares
        self.has_warned: bool = earlier is not None and earlier.has_warned
        if earlier is not None:
            self.all += earlier.all
            self.total += earlier.total * _FADING ** len(shares)

    def warn_if_sorted(self) -> None:
        """Warn, once, if the latest bags differ from all by much more than chance."""
        latest = self.total * (1 - _FADING) / (1 - _FADING**self.all.weight)
        gaps = np.abs(latest - self.all.mean)
        # The second term allows for a rare class, whose mean moves in jumps.
        by_chance = 5.5 * self.all.deviation / np.sqrt(_WINDOW) + 4 * self.all.extent / _WINDOW
        if not self.has_warned and (gaps > by_chance + 1e-9).any():
            self.has_warned, worst = True, np.argmax(gaps - by_chance)
            found = (
                f"a mean share of {latest[worst]:.2g} for a class, against "
                f"{self.all.mean[worst]:.2g} for all so far"
                if len(latest) > 1
                else "a mean outcome far from that of all so far"
            )
            warn(
                f"The latest bags have {found}. If they arrive sorted by their outcome, the "
                "intercept follows that order and the model learns little. Shuffle the bags.",
                BagWarning,
            )
