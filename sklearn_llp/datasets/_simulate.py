"""Weakening true labels, for experiments."""

from typing import Any

import numpy as np

from sklearn_llp._parameters import private_random_state
from sklearn_llp._validation.classes import name_proportions
from sklearn_llp._validation.columns import show_some
from sklearn_llp._validation.labels import read_labels
from sklearn_llp._validation.noise_matrix import noise_matrix


def make_bags(y: Any, bag_size: Any, *, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Put labelled rows into random bags, and keep only each bag's proportions.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Labels of two or more classes.
    bag_size : int or sequence of int
        The number of rows in a bag. Several sizes, such as ``range(2, 50)``, are used in turn.
        The rows that remain at the end form a smaller bag.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    bag_ids : ndarray of shape (n_rows,)
        Each row's bag, numbered from 0.
    proportions : ndarray of shape (n_bags,) or (n_bags, n_classes)
        Each bag's share of the second of two sorted classes, or else of every class. Unless the
        classes are 0, 1, and so on, the array has them as its attribute ``classes``, so that a
        model fitted with it predicts the original labels.

    Examples
    --------
    >>> from sklearn_llp.datasets import make_bags
    >>> bag_ids, proportions = make_bags([0, 1, 1, 0, 1, 1], 3, random_state=0)
    >>> bag_ids
    array([1, 0, 0, 1, 1, 0])
    >>> proportions.round(2)
    array([1.  , 0.33])
    """
    classes, codes = _read_two_or_more_classes(y)
    n_rows, n_classes = len(codes), len(classes)
    sizes = _bag_sizes(bag_size, n_rows)
    bag_ids = np.repeat(np.arange(len(sizes)), sizes)
    # Bags of one stay in row order, so that their proportions read the same per bag and per row.
    if len(sizes) < n_rows:
        bag_ids[private_random_state(random_state).permutation(n_rows)] = bag_ids.copy()
    counts = np.bincount(bag_ids * n_classes + codes, minlength=len(sizes) * n_classes)
    counts = counts.reshape(-1, n_classes)
    proportions = counts[:, 1] / sizes if n_classes == 2 else counts / sizes[:, None]
    if classes.dtype.kind in "iu" and np.array_equal(classes, np.arange(n_classes)):
        return bag_ids, proportions
    return bag_ids, name_proportions(proportions, classes)


def flip_labels(y: Any, noise_rates: Any, *, random_state: Any = None) -> np.ndarray:
    """Flip labels at random, at rates that depend on the true class.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Labels of two or more classes.
    noise_rates : float, dict or array-like of shape (n_classes, n_classes)
        One rate for all classes, a dict ``{true class: chance that it is flipped}``, or a matrix
        with the sorted true classes in rows. A class's rate spreads evenly over the others.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    noisy : ndarray of shape (n_rows,)
        The labels after flipping.

    Examples
    --------
    >>> from sklearn_llp.datasets import flip_labels
    >>> flip_labels(["no", "yes", "yes", "yes"], {"yes": 0.5}, random_state=1).tolist()
    ['no', 'yes', 'no', 'no']
    """
    classes, codes = _read_two_or_more_classes(y)
    limits = np.cumsum(noise_matrix(noise_rates, classes), axis=1)
    draws = private_random_state(random_state).random_sample(len(codes))
    observed = np.zeros_like(codes)
    for limit in (limits / limits[:, -1:]).T[:-1]:
        observed += draws >= limit[codes]
    return classes[observed]


def _read_two_or_more_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = read_labels(y)
    if len(classes) < 2:
        raise ValueError(f"y must have at least two classes, but it has {show_some(classes)}.")
    return classes, codes


def _bag_sizes(bag_size: Any, n_rows: int) -> np.ndarray:
    sizes = np.atleast_1d(bag_size)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not sizes.size or sizes.min() < 1:
        raise ValueError(
            f"bag_size must be a positive whole number, or a sequence of them, not {bag_size!r}."
        )
    ends = np.cumsum(np.tile(sizes.astype(np.intp), n_rows // int(sizes.sum()) + 1))
    return np.diff(ends[ends < n_rows], prepend=0, append=n_rows)
