"""Reading flips off probabilities that are calibrated to the recorded labels.

Those fit the labels as well without noise as with it, so no likelihood can show the flips. But
flips make each class's probabilities pile up at a level short of one, where overlap lets them thin
out. The levels are the rows of the noise matrix (Patrini et al. 2017).
"""

from dataclasses import replace

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._noise_rates.flips import Flips

#: The surest share of the rows that are predicted as a class, whose mean is its level.
_SUREST = 0.25
#: The share of a typical class that must be near its level, for two classes and at the least. Clean
#: labels with normal logits reach it only where they overlap so little that 1 to 2% are flagged.
_PILED, _LEAST_PILED = 0.4, 0.2
#: The highest odds of a wrong label. A level nearer to chance is that of a weak model.
_HIGHEST_ODDS = 0.6


def flips_at_plateaus(clean: Flips, copies: Array) -> Flips | None:
    """Give the flips that the probabilities of a fit without noise level off at, if they do."""
    likeliest, matrix = clean.proba.argmax(axis=0), np.eye(len(clean.proba))
    for label in np.unique(likeliest):
        own = clean.proba[:, likeliest == label]
        matrix[label] = own[:, own[label] >= np.quantile(own[label], 1 - _SUREST)].mean(axis=1)
    odds = matrix / np.diag(matrix)[:, None]
    proba = np.linalg.lstsq(matrix.T, clean.proba, rcond=None)[0].clip(min=1e-6)
    found = replace(clean, odds=odds, proba=proba / proba.sum(axis=0))
    # The lower median, so that both of two classes count, but not a stray one among more.
    piled = np.quantile(found.certain_shares(copies), 0.5, method="lower")
    worst = np.quantile((odds - np.eye(len(odds))).max(axis=1), 0.5, method="higher")
    needed = max(_PILED * np.sqrt(2 / len(odds)), _LEAST_PILED)
    return found if piled > needed and worst < _HIGHEST_ODDS else None
