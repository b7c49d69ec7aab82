"""Warnings about noise rates, given or estimated."""

from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._noise_rates.search import NoiseEstimate
from sklearn_llp._validation.columns import show
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import NoiseRatesWarning


def warn_of_doubts(estimate: NoiseEstimate, note: str = "") -> None:
    """Say so if the data do not settle the estimated rates."""
    if estimate.row_dependent_rate is not None:
        warn(
            f"About {estimate.row_dependent_rate:.0%} of the labels may be wrong, which is more "
            f"than the noise rates explain.{note} The errors seem to depend on the row, as "
            "people's do, or else the model is too simple for the classes. "
            "sklearn_llp.diagnostics.find_label_issues ranks the rows to check. If you know the "
            "rates, even roughly, pass noise_rates.",
            NoiseRatesWarning,
        )
    elif not estimate.is_reliable:
        rates = 1 - np.diag(estimate.matrix)
        taken = f"rates of up to {rates.max():.2f}" if rates.any() else "no noise"
        warn(
            "The data cannot tell the noise rates: too few rows are clearly of one class, or "
            f"the bags hide them.{note} The fit assumes {taken}. If you know the rates, even "
            "roughly, pass noise_rates={class: rate}, or noise_rates=0 for clean labels.",
            NoiseRatesWarning,
        )


def warn_if_rates_contradict(matrix: Array, bags: Bags, classes: Array, alpha: Any) -> None:
    """Say so if some label is rarer than the given noise alone would make it."""
    shares = np.maximum(bags.prior, 0) @ np.linalg.pinv(matrix)
    if shares.min() < -1e-9:
        worst = shares.argmin()
        what, fix = (
            "noise_rates",
            "Lower the rates, and check that each is keyed by the true class.",
        )
        if alpha is not None:
            what = f"The noise rates that alpha={alpha:g} implies"
            fix = "alpha weighs the labels, and 0.5 is neutral. For a penalty, set model__l2."
        warn(
            f"{what} contradict the labels: {bags.prior[worst]:.1%} of them are "
            f"{show(classes[worst])}, fewer than noise alone would give. {fix}",
            NoiseRatesWarning,
        )
