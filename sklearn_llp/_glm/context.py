"""Contextual effects, which separate what holds between bags from what holds within them.

Where a group's make-up sways its people, totals alone give the wrong slopes for single rows. With
some labelled rows the difference can be fitted: each bag's mean features become terms of their own
(Mundlak 1978), which are left out of predictions.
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
    means = sums[is_total] @ sparse.diags_array(1 / np.sqrt(measure().l2))
    means = means if sparse.issparse(means) else means - means.mean(axis=0)
    left, values, _ = randomized_svd(means, min(_MOST_TERMS, *means.shape), random_state=seed)
    components = np.zeros((bags.n_bags, len(values)))
    components[is_total] = (left - np.average(left, axis=0, weights=bags.sizes[is_total])) * values
    variances = components[is_total].var(axis=0)
    if not variances.sum() > 0:
        return data, prior
    return data.transformed(lambda X: _beside(X, components[bags.index])), prior.joined(variances)


def _beside(X: Array, more: Array) -> Array:
    more = more.astype(X.dtype)
    return sparse.hstack([X, more], format="csr") if sparse.issparse(X) else np.hstack([X, more])
