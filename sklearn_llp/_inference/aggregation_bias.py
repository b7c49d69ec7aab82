"""An allowance for the ecological fallacy.

A bag's random intercept may follow its make-up, as when children of any background do better in
schools with well-off classmates. Totals cannot tell that from an effect within bags, so the fit
takes the one for the other. Such contextual effects are given a prior in proportion to the random
intercept, and are carried through to the coefficients.
"""

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._inference.covariance import Covariance, gram
from sklearn_llp._inference.mode import Mode
from sklearn_llp._training import products
from sklearn_llp.models._smooth.design import dense


def bias_root(mode: Mode, covariance: Covariance, strength: float) -> Array:
    """Give a root of the covariance of the parameters' bias.

    One standard deviation of a bag's make-up shifts its logits by about `strength` times the
    random intercept's deviation.
    """
    bags, n_free = mode.data.bags, mode.free_logits.shape[1]
    # With several logits, each has half the variance of the log-odds between two.
    deviation = strength * mode.likelihood.bag_effect / np.sqrt(min(n_free, 2))
    if not deviation or not (bags.sizes > 1).any():
        return np.zeros((len(covariance.root), 0))
    responses = bags.by_weight(mode.shift_responses().reshape(bags.n_bags, -1))
    gradients = (_make_up(mode).T @ responses).reshape(-1, (len(mode.l2) + 1) * n_free)
    return deviation * covariance.inverse_hessian[:, : gradients.shape[1]] @ gradients.T


def _make_up(mode: Mode) -> Array:
    """Give the bags' mean terms, whitened, less what they would vary by in random bags."""
    bags, stats = mode.data.bags, mode.data.feature_stats
    is_pooled, scales = bags.sizes > 1, np.where(stats.is_varying, stats.deviation, np.inf)
    means = mode.data.for_each_bag(_means)
    means = (means - means[is_pooled].mean(axis=0)) / scales * is_pooled[:, None]
    variances, axes = np.linalg.eigh(means.T @ means / is_pooled.sum())
    axes = axes[:, variances > 1e-9] / np.sqrt(variances[variances > 1e-9])

    among_rows = gram(mode.data.X, mode.data.once.bags.row_copies, mode.mean) / stats.weight
    by_chance = among_rows / np.outer(scales, scales) * np.mean(1 / bags.sizes[is_pooled])
    shares, rotation = np.linalg.eigh(axes.T @ by_chance @ axes)
    return means @ axes @ rotation * np.sqrt(np.clip(1 - shares, 0, 1))


def _means(X: Array, bags: Bags) -> Array:
    return dense(products.pooled(X, bags.multiplicities, bags)) / bags.sizes[:, None]
