"""Contextual effects, which separate what holds between bags from what holds within them.

Where a group's make-up sways its people, totals alone give the wrong slopes for single rows. With
some labelled rows the difference can be fitted: each bag's mean features become terms of their own
(Mundlak 1978), which are left out of predictions. Each term is only the part that a row's own
features do not foretell. So it is zero on average for a row of an unknown bag, whose slopes are
those of the survey, while the rows of a known bag differ by the slopes that hold within bags.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from sklearn_llp._arrays import Array
from sklearn_llp._glm.prior import Prior
from sklearn_llp._training import products
from sklearn_llp._training.data import Data

_MOST_TERMS = 32


def with_context(
    data: Data, prior: Prior, measure: Callable[[], Prior], seed: int
) -> tuple[Data, Prior]:
    """Add the principal components of the bags' means, if a survey lies beside the totals.

    The means are taken in the units that `measure` gives the features.
    """
    bags = data.bags
    if data.X is None or bags.ids is None or bags.ids.dtype != object or not data.has_disjoint_bags:
        return data, prior
    is_total = np.not_equal(bags.ids, np.array(None))
    if is_total.all() or is_total.sum() < 2:
        return data, prior
    sums = products.pooled(data.X, bags.multiplicities / bags.spread(bags.sizes), bags)
    units = 1 / np.sqrt(measure().l2)
    means = sums[is_total] @ sparse.diags_array(units)
    means = means if sparse.issparse(means) else means - means.mean(axis=0)
    axes = randomized_svd(means, min(_MOST_TERMS, *means.shape), random_state=seed)[2].T
    own = products.times(data.X, units[:, None] * axes)
    weights = bags.multiplicities * bags.spread(is_total)
    own -= np.average(own, axis=0, weights=weights)
    of_bags = bags.spread(bags.total(own) / bags.sizes[:, None])
    weighted = own.T * weights
    terms = of_bags - own @ np.linalg.lstsq(weighted @ own, weighted @ of_bags, rcond=1e-10)[0]
    terms *= bags.spread(is_total)[:, None]
    variances = np.average(terms**2, axis=0, weights=weights)
    # Nothing is left if the bags are alike, or if the rows of each are.
    if not variances.sum() > 1e-10 * np.trace(weighted @ own) / weights.sum():
        return data, prior
    return data.transformed(lambda X: _beside(X, terms)), prior.joined(variances)


def _beside(X: Array, more: Array) -> Array:
    more = more.astype(X.dtype)
    return sparse.hstack([X, more], format="csr") if sparse.issparse(X) else np.hstack([X, more])
