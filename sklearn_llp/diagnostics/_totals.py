"""Reading a regressor's fit to some totals, for its diagnostics."""

from typing import Any

from sklearn_llp._nested import final_step, step_with
from sklearn_llp._objectives.totals import TotalLikelihood
from sklearn_llp._training.data import Data


def read_fitted_totals(
    estimator: Any, X: Any, y: Any, means: Any = None
) -> tuple[TotalLikelihood, Data]:
    """Give the likelihood of a regressor, or of one in a pipeline, and its raw outputs in bags."""
    regressor = step_with(estimator, "dispersion_", "Wrap it in a BagLikelihoodRegressor.")
    raw = regressor._raw_in_bags(final_step(estimator, X)[1], y, means, None, None)
    return regressor._likelihood(raw.bags), raw
