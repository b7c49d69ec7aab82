"""Warnings of intervals that mean less than they seem to."""

import numpy as np

from sklearn_llp._inference.columns import Column
from sklearn_llp._inference.covariance import Covariance, gram
from sklearn_llp._inference.mode import Mode
from sklearn_llp._statistics.intervals import warn_if_few
from sklearn_llp._validation.columns import show_some
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import UninformativeBagsWarning


def warn_of_doubts(mode: Mode, covariance: Covariance, columns: list[Column]) -> None:
    """Warn of few bags, and of those of the `columns` that the data cannot tell apart."""
    stats = mode.data.feature_stats
    warn_if_few(covariance.n_bags, "The estimates rest")

    plain = [each for each in columns if len(each.terms) == 1]
    names = np.array([each.name for each in plain], object)
    terms = np.array([each.terms[0] for each in plain], np.intp)
    is_varying = stats.is_varying[terms]
    if not is_varying.all():
        warn(
            f"The features {show_some(names[~is_varying])} are constant, so the bags do not "
            "determine their coefficients, whose intervals are infinite. Drop them.",
            UninformativeBagsWarning,
        )
    names, terms = names[is_varying], terms[is_varying]
    if len(terms) < 2:
        return
    squares = gram(mode.data.X[:, terms], mode.data.once.bags.row_copies, mode.mean[terms])
    strengths, axes = np.linalg.eigh(squares / np.sqrt(np.outer(*[np.diag(squares)] * 2)))
    if (is_dependent := np.sum(axes[:, strengths < 1e-10] ** 2, axis=1) > 1e-8).any():
        warn(
            f"The features {show_some(names[is_dependent])} are linearly dependent, so only "
            "contrasts of their coefficients mean anything, and each one's interval is mostly the "
            "prior's. Pass the raw column of categories, or use OneHotEncoder(drop='first').",
            UserWarning,
        )
