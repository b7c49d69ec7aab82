"""Turning what bags tell of their rows into soft labels."""

import numpy as np

from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.data import Data


def posterior_labels(logits: Data, likelihood: Likelihood) -> Bags:
    """Label each row with its posterior, given its logits and its bags: the E step of EM."""
    copies = logits.once.bags.row_copies
    weights = None if np.all(copies == 1) else copies
    return likelihood.family.labelled(logits.posterior(likelihood), weights)
