"""Telling the shape of the noise on withheld counts, by a likelihood ratio.

Bags' own rates can mimic any tail, so each shape gets the distribution of rates that suits it best
(Kiefer and Wolfowitz 1956). Only small bags then tell the shapes apart: their counts cannot be
large, so a large published count is noise.
"""

import numpy as np
from scipy.special import logit, logsumexp

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.count_range import Ranges
from sklearn_llp._objectives.noisy_range import NOISY_RANGES

#: The size of a small bag, in standard deviations of the noise. Its counts under neighbouring
#: `_RATES` then differ by less than half of one.
_SMALL = 8
_RATES = np.sin(np.linspace(0.005, np.pi / 2 - 0.005, 27)) ** 2
#: The most small bags that are read, and the odds that settle the matter.
_MOST_BAGS, _DECISIVE_ODDS = 20_000, 1000
_EM_STEPS = 300


def evident_shape(low: Array, high: Array, deviation: Array, sizes: Array) -> str | None:
    """Name the shape under which these ranges of noisy counts are far likelier, if there is one."""
    is_small = (sizes > 0) & (sizes <= _SMALL * deviation)
    table = np.column_stack([low, high, deviation**2, sizes])[is_small]
    if not len(table):
        return None
    table, copies = np.unique(table[:: 1 + len(table) // _MOST_BAGS], axis=0, return_counts=True)
    low, high, noise, sizes = table.T
    evidence = {
        shape: _best_log_likelihood(kind(low, high, noise), sizes, copies)
        for shape, kind in NOISY_RANGES.items()
    }
    worse, better = sorted(evidence, key=evidence.__getitem__)
    return better if evidence[better] - evidence[worse] > np.log(_DECISIVE_ODDS) else None


def _best_log_likelihood(ranges: Ranges, sizes: Array, copies: Array) -> float:
    """Fit the chances of the `_RATES` by EM."""
    bags, likelihood = Bags(np.arange(len(sizes)), ranges, sizes, sizes), likelihood_of(ranges)
    logs = -np.column_stack(
        [likelihood.evaluate(np.full((len(sizes), 1), each), bags)[0] for each in logit(_RATES)]
    )
    scaled, chances = np.exp(logs - logs.max(axis=1, keepdims=True)), np.ones(len(_RATES))
    for _ in range(_EM_STEPS):
        chances = chances * (copies / (scaled @ chances) @ scaled) / copies.sum()
    return float(copies @ logsumexp(logs, axis=1, b=chances))
