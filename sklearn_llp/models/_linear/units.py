"""The automatic prior of a linear model, under which no column's unit matters."""

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._glm.prior import Prior
from sklearn_llp._training.data import Data
from sklearn_llp._training.features import FeatureStats

#: Over this many columns are taken for words or pixels, and no longer for a table.
WIDE = 256
#: In those, a column with zeros keeps its scale, within this factor of the typical one.
_LEEWAY = 3.0
#: And one whose deviation is under this share of the typical one is taken for a constant.
_DEAD = 1e-12
#: The share of rows under which a number, such as a capital gain, counts as seldom used.
_SELDOM = 0.1


def standardised_prior(data: Data, n_words: int = 0) -> Prior:
    """Expect each column to add to the logits' variance as much as the share of rows that use it.

    So measurements are standardised, while rare words, categories and pixels are not blown up.
    The last `n_words` columns are a table's words, which get a variance of their own.
    """
    mean, variance = data.feature_stats.mean, data.feature_stats.variance
    ranges, n_nonzero = (data.sample or data.once).sum(_ranges)
    nonzero = n_nonzero / ranges.weight
    # For an indicator this gives the share of its rarer value. It is near one for a column whose
    # mean lies well inside its range.
    gaps = np.minimum(np.abs(mean - ranges.low), np.abs(ranges.high - mean)) ** 2
    is_varying = data.feature_stats.is_varying
    if len(mean) > WIDE:  # an embedding's dead units hold only rounding errors
        is_varying = is_varying & (variance > _DEAD**2 * np.median(variance))
    shares = np.divide(gaps, gaps + variance, out=np.zeros(len(mean)), where=is_varying)
    shares = np.where(nonzero > 0, np.minimum(shares, nonzero), shares)

    families = np.zeros(len(mean), np.intp)
    if len(mean) <= WIDE:
        families[(shares < _SELDOM) & is_varying & ~ranges.is_two_valued] = 1
    elif (has_zeros := (nonzero < 0.9) & (shares > 0)).any():
        squared_units = variance[has_zeros] / shares[has_zeros]
        ratios = squared_units / np.median(squared_units)
        shares[has_zeros] *= np.clip(ratios, _LEEWAY**-2, _LEEWAY**2)
    if 0 < n_words < len(mean):
        families[-n_words:] = families[:-n_words].max() + 1
    return Prior.of_families(shares, variance, families, data.bags)


def _ranges(X: Array, bags: Bags) -> tuple[FeatureStats, Array]:
    copies, is_nonzero = bags.row_copies, X != 0
    counts = copies @ is_nonzero if sparse.issparse(X) else np.einsum("i,ij->j", copies, is_nonzero)
    return FeatureStats.of(X, copies), counts
