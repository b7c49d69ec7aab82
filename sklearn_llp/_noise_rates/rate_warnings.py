"""Warnings about noise rates, given or estimated."""

from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._validation.columns import show
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import NoiseRatesWarning


def warn_that_no_noise_is_assumed(note: str = "") -> None:
    warn(
        "The data cannot tell noise from overlap: too few rows are clearly of one class, or the "
        f"bags hide them.{note} So the fit is that of the labels as recorded. If you know the "
        "rates, even roughly, pass noise_rates={class: rate}, or noise_rates=0 for clean labels.",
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
