"""Bags' observed means and rates beside a regressor's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.totals import TotalLikelihood
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._training.data import Data

_COLUMNS = ("size", "observed", "predicted", "shrunk", "standard_error")


@dataclass(frozen=True, eq=False, repr=False)
class BagRates(Stored, PrintsAsTables):
    """The result of a regressor's ``bag_rates``. It prints its first bags.

    Attributes
    ----------
    bag_ids : ndarray of shape (n_bags,)
        The bags' ids. A row whose value is known is a bag of its own, with the id None.
        For combined targets, an id is the report's number and the bag's own id.
    size : ndarray of shape (n_bags,)
        Each bag's number of rows, or its exposure.
    observed, predicted : ndarray of shape (n_bags,)
        Its total and its predicted total, each divided by its size.
    shrunk : ndarray of shape (n_bags,)
        Its underlying rate: the predicted one, with the posterior mean of its random intercept.
    standard_error : ndarray of shape (n_bags,)
        That of `shrunk`. It takes the predictions as known.
    """

    bag_ids: Array
    size: Array
    observed: Array
    predicted: Array
    shrunk: Array
    standard_error: Array

    def to_frame(self) -> Any:
        """Give a pandas DataFrame with a row for each bag, indexed by its id.

        Returns
        -------
        DataFrame
            Its columns are the other attributes.
        """
        import pandas as pd

        columns = {name: getattr(self, name) for name in _COLUMNS}
        return pd.DataFrame(columns, index=pd.Index(self.bag_ids.tolist()))

    def _blocks(self) -> list[str | Table]:
        lines = zip(self.bag_ids[:10], *(getattr(self, name) for name in _COLUMNS), strict=False)
        body = [[str(bag), *(f"{x:.4g}" for x in numbers)] for bag, *numbers in lines]
        return [
            f"The rates of {len(body)} of {len(self.size):,} bags.",
            [["bag", *_COLUMNS], *body],
        ]


def shrink_rates(likelihood: TotalLikelihood, raw: Data) -> BagRates:
    """Give the best linear predictor, as in Fay and Herriot (1979).

    For counts it is the posterior mean under a gamma factor (Clayton and Kaldor 1987).
    """
    bags, sizes = raw.bags, raw.bags.sizes
    expected, slopes = raw.for_each_bag(likelihood.moments).T
    of_effect = (likelihood.deviation * slopes) ** 2
    trust = of_effect / likelihood.variances(slopes, bags)
    shrunk = likelihood.within_range(expected + trust * (bags.observed.totals - expected))
    # A gamma factor's posterior variance is in proportion to its mean.
    growth = sizes * likelihood.slopes_at(shrunk / sizes) / slopes
    error = np.sqrt(of_effect * (1 - trust) * growth)
    ids = bags.ids_or_none
    return BagRates(
        ids, sizes, *(x / sizes for x in (bags.observed.totals, expected, shrunk, error))
    )


def r2_of_means(expected: Array, bags: Bags, usual: float) -> float:
    """Give the R² of the bags' means, from their expected totals. A bag weighs as its size.

    One bag has no variance, and a search would rank NaN, so its baseline is the `usual` mean.
    """
    means, predicted = bags.observed.totals / bags.sizes, expected / bags.sizes
    if bags.n_bags == 1 and not bags.are_labels:
        error, of_usual = (means[0] - predicted[0]) ** 2, (means[0] - usual) ** 2
        return float(1 - error / of_usual if of_usual else error == 0)
    return float(r2_score(means, predicted, sample_weight=bags.by_weight(bags.sizes)))
