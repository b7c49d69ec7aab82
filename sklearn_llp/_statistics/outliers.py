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


def swamped_columns(data: Data) -> tuple[Array, Array]:
    """List the columns in which a sentinel, an outlier or a heavy tail dwarfs the other values.

    Also give the deviation of those other values.
    """
    spreads, n_measured, n_rows = data.sum(_spreads)
    spreads = spreads / np.maximum(n_measured, 1)
    # The spread of a few rows can be small by chance.
    limit = _RATIO * (1 + (40 / n_rows) ** 2)
    columns = np.flatnonzero((spreads > 0) & (data.feature_stats.deviation > limit * spreads))
    return columns, spreads[columns]


def warn_of_outliers(data: Data, names: Any) -> None:
    """Name the `swamped_columns`."""
    if data.X is not None and (data.X.ndim != 2 or data.X.dtype.kind != "f"):
        return
    columns, spreads = swamped_columns(data)
    if len(columns):
        ratios = data.feature_stats.deviation[columns] / spreads
        columns = columns[np.argsort(-ratios)]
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
