"""Finding columns whose variance comes from a few extreme values."""

from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._training.data import Data
from sklearn_llp._training.features import bulk_spread
from sklearn_llp._validation.columns import show_some
from sklearn_llp._warn import warn

#: Below this ratio of the deviation to the bulk's, every model still learns from the column.
_RATIO = 5


def warn_of_outliers(data: Data, names: Any) -> None:
    """Name the columns in which a sentinel, an outlier or a heavy tail dwarfs the other values."""
    if data.X is not None and (data.X.ndim != 2 or data.X.dtype.kind != "f"):
        return
    spreads, n_measured, n_rows = data.sum(_spreads)
    # The spread of a few rows can be small by chance.
    limit = _RATIO * (1 + (40 / n_rows) ** 2)
    ratios = data.feature_stats.deviation * n_measured / np.where(spreads > 0, spreads, np.inf)
    columns = np.flatnonzero(ratios > limit)
    if len(columns):
        columns = columns[np.argsort(-ratios[columns])]
        warn(
            f"The column(s) {show_some(columns if names is None else names[columns])} of X have "
            f"extreme values, which make the deviation up to {ratios.max():.2g} times that of the "
            "rest. The model may learn little from them, or be misled. Replace a code such as "
            "-9999 by an imputed value, take the logarithm of a heavy tail, or use model=Smooth().",
            UserWarning,
        )


def _spreads(X: Array, bags: Bags) -> tuple[Array, Array, int]:
    spreads = bulk_spread(X)
    return spreads, (spreads > 0).astype(float), X.shape[0]
