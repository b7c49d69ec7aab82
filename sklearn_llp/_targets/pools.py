"""Targets from tests that tell only whether a bag holds a positive row."""

from typing import Any

import numpy as np

from sklearn_llp._objectives.pools import Pools
from sklearn_llp._targets.entries import as_targets
from sklearn_llp._targets.labelled import split_off_labelled
from sklearn_llp._targets.report import ReportRows, read_grouping
from sklearn_llp._validation.alignment import number_for_each_bag
from sklearn_llp._validation.checks import Given, check_report
from sklearn_llp._validation.columns import factorize


def pool_targets(
    pool_ids: Any,
    positive: Any,
    sensitivity: Any = 1.0,
    specificity: Any = 1.0,
    *,
    multiplicity: Any = None,
    labels: Any = None,
) -> np.ndarray:
    """Pack pooled tests into a ``y``. This is also multiple-instance learning.

    A pool is truly positive if any of its rows is. The classes of rows are 0 and 1.

    Parameters
    ----------
    pool_ids : array-like of shape (n_rows,), or DataFrame
        Each row's pool, as the `bag_ids` of :func:`bag_targets`.
    positive : array-like, dict, Series or DataFrame
        Whether each pool tested positive, as booleans or as 0 and 1: for each pool in the order
        of the sorted ids, for each row, or keyed by id.
    sensitivity : float, or one for each pool, default=1.0
        The chance that a pool with a positive row tests positive.
    specificity : float, or one for each pool, default=1.0
        The chance that a pool with none tests negative.
    multiplicity, labels : array-like of shape (n_rows,), default=None
        As in :func:`bag_targets`. A label is a row's true class, as from a sure retest.

    Returns
    -------
    y : ndarray of shape (n_rows,)
        Targets for :class:`BagLikelihoodClassifier`, like those of :func:`bag_targets`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_llp import BagLikelihoodClassifier, pool_targets
    >>> rng = np.random.default_rng(0)
    >>> X, pools = rng.normal(size=(20_000, 1)), np.arange(20_000) // 5
    >>> infected = X[:, 0] - 3 > rng.logistic(size=20_000)
    >>> y = pool_targets(pools, infected.reshape(-1, 5).any(axis=1))
    >>> BagLikelihoodClassifier().fit(X, y).coef_.round()
    array([[1.]])
    """
    known = None if labels is None else factorize(labels, "labels")
    grouping = read_grouping(pool_ids, multiplicity, labels=known)
    flags = number_for_each_bag(positive, grouping, "positive")
    if (wrong := ~np.isin(flags, (0, 1))).any():
        bag, words = grouping.name_first(wrong)
        raise ValueError(
            f"positive must be True or False, or 1 or 0, but {words} has {flags[bag]:g}. For "
            "counts or shares, use bag_targets."
        )
    if_some = number_for_each_bag(sensitivity, grouping, "sensitivity")
    if_none = 1 - number_for_each_bag(specificity, grouping, "specificity")
    if not np.all((grouping.sizes == 0) | (if_none >= 0) & (if_none < if_some) & (if_some <= 1)):
        raise ValueError(
            "sensitivity and specificity must be at most 1, and sum to more than 1, or the test "
            "would say nothing or be reversed. Divide percentages by 100."
        )
    check_report(Given(grouping, "positive", flags[:, None], np.zeros(grouping.n_bags)))
    rows = ReportRows.of(grouping, Pools(flags, if_some, if_none), np.arange(2))
    return as_targets(split_off_labelled(rows, grouping, known))
