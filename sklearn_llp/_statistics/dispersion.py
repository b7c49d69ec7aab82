"""How much more the counts vary than a model expects."""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.count_noise import count_variance
from sklearn_llp._statistics.intervals import Linearised


def dispersion(proba: Array, bags: Bags) -> Linearised:
    """Give the counts' squared errors over those that the probabilities lead one to expect."""
    squares = np.sum((bags.observed.counts - bags.total(proba)) ** 2, axis=1)
    variances = count_variance(proba, bags).sum(axis=1)
    return Linearised.ratio_of_sums(squares / bags.sizes, variances / bags.sizes, bags)
