"""Sharing out the totals of several reports on the same rows."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr
from sklearn.exceptions import ConvergenceWarning

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.totals import noise_of
from sklearn_llp._warn import warn

_MOST_STEPS, _LONGEST_STEP = 50, 2.0


def joint_rates(likelihood: Any, raw: Array, bags: Bags, rows: Array, copies: Array) -> Array:
    """Give the rates, (n, 1), that meet all the totals with the least change to the predictions.

    Each bag shifts its rows' raw outputs, and Newton's method finds the shifts. This is the
    calibration of Deville and Särndal (1992): least squares for Gaussian rows, and raking for
    Poisson ones. A noisy total keeps a part of its residual. `rows` gives each entry's row.
    """
    members = sparse.csr_array((copies[rows], (bags.index, rows)), (bags.n_bags, len(copies)))
    raw, totals = raw[:, 0].copy(), bags.observed.totals
    # A random intercept lets the rows of a bag stray further together, and so counts against noise.
    slopes = members @ likelihood.slopes(NumPy, raw)
    deviations = np.sqrt(
        noise_of(bags) / (likelihood.dispersion + likelihood.deviation**2 * slopes)
    )
    scales = 1 / np.sqrt(slopes + deviations**2)
    tolerance = 1e-9 * np.linalg.norm(scales * (totals - members @ likelihood.mean(raw)))
    noise = np.zeros(bags.n_bags)
    for _ in range(_MOST_STEPS):
        residuals = scales * (totals - noise - members @ likelihood.mean(raw))
        roots = np.sqrt(copies * likelihood.slopes(NumPy, raw))
        matrix = sparse.diags_array(scales) @ sparse.hstack(
            [members @ sparse.diags_array(roots / copies), sparse.diags_array(deviations)]
        )
        solution = lsqr(matrix, residuals, atol=1e-10, btol=1e-10, iter_lim=1000)[0]
        step = solution[: len(raw)] / roots
        length = 1.0 if likelihood.reads_only_means else 1 / max(step.max() / _LONGEST_STEP, 1)
        raw += length * step
        noise += length * deviations * solution[len(raw) :]
        if np.linalg.norm(matrix @ solution) <= tolerance:
            break
    else:
        warn("The rows' values do not quite meet the reports' totals.", ConvergenceWarning)
    return likelihood.mean(raw)[:, None]
