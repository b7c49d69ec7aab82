"""The characteristic function φ(t) = Π(1 − q + q·e^(it)) of each bag's count, at a few angles t."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

_N_MOMENTS = 12
_NODES = chebyshev.chebpts1(_N_MOMENTS)
#: From a function's values at the nodes to the coefficients of the polynomial through them.
_INTERPOLATION = np.linalg.inv(polynomial.polyvander(_NODES, _N_MOMENTS - 1))
#: From the coefficients of A(u) to those of d(vA)/dq, where u = 2q − 1 and v = (1 − u²)/4.
_DERIVATIVE = polynomial.polyder(
    np.eye(_N_MOMENTS + 2, _N_MOMENTS) - np.eye(_N_MOMENTS + 2, _N_MOMENTS, -2), scl=1 / 2
)


class Characteristic(NamedTuple):
    """log φ, (B, F), and the way back to the rows."""

    log_modulus: Array
    phase: Array
    #: From the parts of a complex T, (B, F), to the derivative of Σ Re(T·log φ) by each row's q.
    pull_back: Callable[[Array, Array], Array]


def by_rows(proba: Array, angles: Array, bags: Bags) -> Characteristic:
    """Take a logarithm for each row and angle, which is exact."""
    xp, positive = bags.xp, proba[:, None]
    cos, sin = bags.spread(xp.cos(angles)), bags.spread(xp.sin(angles))
    real, imaginary = 1 - positive + positive * cos, positive * sin
    squares = real * real + imaginary * imaginary

    def pull_back(of_real: Array, of_imaginary: Array) -> Array:
        terms = (
            bags.spread(of_real) * (cos - 1) * (1 - 2 * positive) - bags.spread(of_imaginary) * sin
        )
        return xp.sum(terms / squares, axis=1)

    phase = bags.total(xp.arctan2(imaginary, real))
    return Characteristic(bags.total(xp.log(squares)) / 2, phase, pull_back)


def by_moments(proba: Array, angles: Array, bags: Bags) -> Characteristic:
    """Take a row's logarithm for itq + q(1 − q)·A(q), with a polynomial A, in NumPy.

    A few moments of a bag's rows then serve all angles. A is interpolated at Chebyshev's nodes. It
    is poor only for angles near π, where φ is below e^(−2V) for a count of variance V.
    """
    _, examples, kinds = np.unique(angles[:, 1], return_index=True, return_inverse=True)
    turns, nodes = 1j * angles[examples, :, None], (_NODES + 1) / 2
    values = (np.log(1 + nodes * np.expm1(turns)) - nodes * turns) / (nodes * (1 - nodes))
    coefficients = values @ _INTERPOLATION.T
    table = np.hstack([coefficients.real, coefficients.imag])[kinds]

    centred, power = 2 * proba - 1, proba * (1 - proba)
    moments = np.empty((bags.n_bags, _N_MOMENTS, 1))
    for order in range(_N_MOMENTS):
        moments[:, order, 0] = bags.total(power)
        power *= centred
    log_modulus, phase = np.hsplit((table @ moments)[:, :, 0], 2)

    def pull_back(of_real: Array, of_imaginary: Array) -> Array:
        factors = _DERIVATIVE @ (np.hstack([of_real, -of_imaginary])[:, None] @ table)[:, 0].T
        factors[0] -= np.sum(of_imaginary * angles, axis=1)
        slopes = np.zeros_like(centred)
        for factor in factors[::-1]:
            slopes *= centred
            slopes += bags.spread(factor)
        return slopes

    return Characteristic(log_modulus, phase + angles * bags.total(proba)[:, None], pull_back)
