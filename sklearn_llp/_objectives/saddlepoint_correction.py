"""What the saddlepoint's last term misses because a count is a whole number.

½·log(1 + 2πV) stands for −log P(count = its mean), knowing only the count's variance V. Where V
is below about 3, it overstates that for confident rows, which shrinks fitted coefficients by up to
a fifth. The correction also uses the third and fourth cumulants. It is

    x(1 − x)·[P₀(x) + u·P₁(x) + u²·P₂(x) + s²·P₃(x)],

where x = V/(V + ½), v = q(1 − q), u = Σv²/V and s = Σv(1 − 2q)/V. The polynomials meet the exact
limit as V → 0 and Edgeworth's as V → ∞. Between those they are fitted to the exact recursion on
simulated bags, by ``benchmarks.saddlepoint``.
"""

from collections.abc import Sequence

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

HALF_WAY = 0.5
#: The coefficients of P₀ to P₃, from the constant term up.
POLYNOMIALS = (
    (-1.0708, 1.2311, -3.0515, 1.1651, 1.317),
    (0.0, -8.0563, 18.442, 23.9885, -32.8741),
    (0.0, 2.6924, 183.417, -443.8028, 257.6934),
    (0.0, -29.1923, 126.4561, -166.893, 70.0459),
)


def lattice_correction(proba: Array, noise: Array, bags: Bags) -> tuple[Array, Array]:
    """Give the correction for each bag, and its derivative by each row's tilted probability.

    `proba` is (n,) and `noise`, the variance of the noise on a count, (B,). Or they have a column
    for each class, and so has the result.
    """
    slopes, skews = proba * (1 - proba), 1 - 2 * proba
    variance = bags.xp.maximum(bags.total(slopes) + noise, 1e-30)
    # Gaussian noise has no fourth cumulant, like rows with v = 1/6. Slight noise is phased in,
    # since no rows have that v and so small a V.
    u = (bags.total(slopes * slopes) + noise * noise / (6 * noise + 1)) / variance
    s = bags.total(slopes * skews) / variance
    rest = HALF_WAY / (variance + HALF_WAY)
    x, x_slope = 1 - rest, rest * rest / HALF_WAY

    (p0, d0), (p1, d1), (p2, d2), (p3, d3) = (_horner(row, x) for row in POLYNOMIALS)
    bracket = p0 + u * (p1 + u * p2) + s * s * p3
    by_x = (rest - x) * bracket + x * rest * (d0 + u * (d1 + u * d2) + s * s * d3)
    by_squares, by_third = x_slope * (p1 + 2 * u * p2), x_slope * 2 * s * p3
    by_variance = x_slope * by_x - u * by_squares - s * by_third
    by_proba = skews * (bags.spread(by_variance) + slopes * bags.spread(2 * by_squares))
    return x * rest * bracket, by_proba + bags.spread(by_third) * (1 - 6 * slopes)


def _horner(coefficients: Sequence[float], x: Array) -> tuple[Array, Array]:
    """Give a polynomial's value and slope."""
    value, slope = coefficients[-1], 0.0
    for coefficient in coefficients[-2::-1]:
        value, slope = value * x + coefficient, slope * x + value
    return value, slope
