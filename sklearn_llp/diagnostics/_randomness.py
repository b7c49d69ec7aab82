"""Whether bags look as if they were formed at random."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_llp._bags.table import Bags
from sklearn_llp._statistics.numeric_columns import as_table
from sklearn_llp._statistics.random_bags import THOROUGH, find_departures
from sklearn_llp._statistics.randomness_test import DOUBTFUL, WHAT_HOLDS, Finding, strongest
from sklearn_llp._storage import Stored
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._validation.columns import factorize


@dataclass(frozen=True, repr=False)
class RandomBagsResult(Stored):
    """The outcome of :func:`check_random_bags`. Printing it says what follows.

    Attributes
    ----------
    p_value : float
        The chance that random bags would look at least this far from random.
    features_p_value, counts_p_value : float
        The same from the features alone, and from the counts alone. Without a test, it is 1.
    looks_random : bool
        Whether `p_value` is at least 0.01.
    message : str
        The finding and its consequences, in plain words.
    """

    p_value: float
    features_p_value: float
    counts_p_value: float
    looks_random: bool
    message: str

    def __repr__(self) -> str:
        return textwrap.fill(self.message, 88)


def check_random_bags(
    X: Any,
    y: Any = None,
    proportions: Any = None,
    *,
    bag_ids: Any = None,
    sample_weight: ArrayLike | None = None,
) -> RandomBagsResult:
    """Test whether bags look randomly formed, from their features and their counts.

    Each feature, and each class's share, should vary between bags as much as it would if the
    rows were dealt out at random: no more, and no less. Labelled rows should resemble the rest.

    It takes any targets. Of withheld, sampled or pooled ones only the features are tested, and
    each of several reports is tested on its own.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n_rows, ...), or None
        The rows. Strings, categories, missing values and images are fine. More than 128 columns
        are blended into 128, and of very many rows a fixed sample is read. With None, only the
        counts are tested.
    y, proportions, bag_ids, sample_weight
        As in an estimator's ``fit``: bag targets, or bag ids and proportions. With `bag_ids`
        alone, only the features are tested.

    Returns
    -------
    RandomBagsResult
        It has a ``p_value``, and prints its conclusion. If nothing could be tested, that is 1, and
        there is an :class:`~sklearn_llp.exceptions.UninformativeBagsWarning`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_llp.diagnostics import check_random_bags
    >>> age = np.random.default_rng(0).uniform(20, 70, size=(1000, 1))
    >>> by_age = age[:, 0].astype(int)
    >>> result = check_random_bags(age, bag_ids=by_age)
    >>> result.looks_random
    False
    """
    given = y if bag_ids is None else bag_ids
    if given is None:
        raise ValueError(
            "check_random_bags needs the bags, as in check_random_bags(X, bag_ids, proportions) "
            "or check_random_bags(X, y). To test the counts alone, pass None for X."
        )
    X = None if X is None else as_table(X)
    if y is None and proportions is None and bag_ids is not None and not is_bag_targets(bag_ids):
        # Counts that never vary give no evidence, which leaves that of the features.
        proportions = dict.fromkeys(factorize(bag_ids, "bag_ids").values, 0.0)
    n_rows = len(given) if X is None else X.shape[0]
    supervision = y, proportions, bag_ids, sample_weight
    bags, _, rows = read_supervision(
        *supervision, n_rows=n_rows, purpose="score", needs_counts=None
    )
    features, counts = find_departures(X, bags, THOROUGH, rows)
    overall = strongest([features, counts])
    message = _explain(overall, bags)
    if not overall.words:  # a caller who reads only the p-value of 1 would be reassured
        raise ValueError(message)
    return RandomBagsResult(
        overall.p_value, features.p_value, counts.p_value, overall.p_value >= DOUBTFUL, message
    )


def _explain(finding: Finding, bags: Bags) -> str:
    p_value = "p < 1e-12" if finding.p_value < 1e-12 else f"p = {finding.p_value:.2g}"
    if bags.sizes.max() < 2:
        return (
            "Every bag is a single row, as labels are, so there is nothing to test. If y holds bag "
            "ids, pass their proportions too, or pass them as bag_ids= to test the features alone."
        )
    if not finding.words and not bags.observed.gives_counts:
        return (
            "These targets do not give each bag's counts of its own rows, so only features can be "
            "tested. Pass an X whose columns vary, with at least two bags."
        )
    if not finding.words:
        return f"There are too few bags, or too little varies, to test them. {WHAT_HOLDS}"
    if finding.p_value >= DOUBTFUL:
        caveat = "No test can prove it: bags may still differ in something that was not recorded."
        if np.count_nonzero(bags.sizes >= 2) < 10:
            caveat = "But with so few bags, only a large departure would show."
        scope = ", so every estimator and metric applies" if bags.has_disjoint_counts else ""
        return f"The bags look random ({p_value}){scope}. {caveat}"
    verdict = "are not" if finding.is_clear else "may not be"
    return (
        f"The bags {verdict} random ({p_value}): {finding.words}. That biases EasyLLPClassifier, "
        "the unbiased and weighted noise corrections, and the ROC and calibration curves. "
        f"{WHAT_HOLDS}"
    )
