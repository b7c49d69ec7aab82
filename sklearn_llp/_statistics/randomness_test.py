"""Testing whether a column, or a class, is spread over the bags as chance would spread it.

The moments are those over all ways to deal these very rows into bags of these sizes, so nothing
is assumed about a column's distribution.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.count_noise import count_noise
from sklearn_llp._training import products

# A refusal needs a departure that is both beyond doubt and large enough to bias an estimate.
_BEYOND_DOUBT = 1e-6
_LARGE_ENOUGH = 0.1
#: The p-value below which bags no longer look random.
DOUBTFUL = 0.01
#: The share of the test's level that is spent on bags that are too alike.
_ALIKE_SHARE = 0.1
WHAT_HOLDS = (
    "Train with BagLikelihoodClassifier or PropMatchClassifier, or for noisy labels with "
    "method='forward', and compare models by bag_log_loss. These do not need random bags."
)

#: Sums a function of the rows' values over each bag, (B, d).
_Total = Callable[[Callable[[Array], Array]], Array]


@dataclass(frozen=True)
class Finding:
    """The outcome of one test, or the most significant of several."""

    p_value: float = 1.0
    is_large: bool = False
    words: str = ""

    @property
    def is_clear(self) -> bool:
        return self.is_large and self.p_value < _BEYOND_DOUBT

    @property
    def is_probable(self) -> bool:
        """Whether to prefer a method that does not need random bags, where there is one."""
        return self.is_large and self.p_value < DOUBTFUL

    def refuse(self, method: str, remedy: str = WHAT_HOLDS) -> None:
        """Raise if the bags clearly are not random, since `method` needs that."""
        if self.is_clear:
            raise ValueError(
                f"{method} needs bags that were formed at random, and these were not: "
                f"{self.words}. {remedy} To see its biased result all the same, pass "
                "assume_random_bags=True."
            )


def strongest(findings: Iterable[Finding]) -> Finding:
    """Combine tests by Bonferroni's rule."""
    findings = [each for each in findings if each.words]
    if not findings:
        return Finding()
    best = min(findings, key=lambda each: (not each.is_clear, each.p_value))
    p_value = min(1.0, len(findings) * min(each.p_value for each in findings))
    return Finding(p_value, best.is_large, best.words)


def counts_between_bags(bags: Bags) -> Finding:
    """Test the classes' counts, allowing for any noise on them."""
    counts = bags.observed.counts[:, 1:] if bags.n_classes == 2 else bags.observed.counts
    others = bags.sizes[:, None] - counts
    ones = np.ones(counts.shape[1])
    return _test(
        lambda function: function(ones) * counts + function(0 * ones) * others,
        bags,
        count_noise(bags),
        ["the share of a class"] * len(ones),
    )


def columns_between_bags(columns: Array, bags: Bags, names: Sequence[str]) -> Finding:
    """Test finite numbers, (n, d)."""
    weights = bags.row_copies
    weights = weights / weights.sum()
    columns = columns - columns[0]  # a constant column becomes exactly zero
    columns = columns / np.maximum(np.abs(columns).max(axis=0), 1e-300)
    columns -= weights @ columns
    reach = 3 * np.sqrt(weights @ columns**2)
    columns = np.clip(columns, -reach, reach)  # outliers would hide the rest
    pooled = partial(products.pooled, weights=bags.multiplicities, bags=bags)
    return _test(lambda function: pooled(function(columns)), bags, 0 * bags.sizes, names)


def _test(total: _Total, bags: Bags, noise: Array, names: Sequence[str]) -> Finding:
    copies = bags.bag_copies
    pooled = bags.sizes >= 2
    alone = ~pooled
    findings = []
    if copies @ pooled >= 2:
        findings.append(_between_bags(total, bags.sizes, copies * pooled, noise, names))
    if alone.any() and pooled.any():
        findings.append(_lone_rows(total, bags.sizes, copies, alone, noise, names))
    return strongest(findings)


def _standard_moments(total: _Total, sizes: Array, copies: Array) -> tuple[Array, ...]:
    """Standardise each column, and measure it.

    Returns each bag's sum and sum of squares, (B, d), then each column's variance, absolute third
    moment, fourth moment, and whether it varies, (d,).
    """
    n_rows = copies @ sizes
    sums = total(lambda values: values)
    mean = copies @ sums / n_rows
    squares = total(lambda values: (values - mean) ** 2)
    variance = copies @ squares / n_rows
    varies = variance > 1e-12 * mean**2 + 1e-60
    variance = np.where(varies, variance, 1.0)
    third = copies @ total(lambda values: (values - mean) ** 2 * np.abs(values - mean))
    fourth = copies @ total(lambda values: np.square((values - mean) ** 2))
    return (
        (sums - np.outer(sizes, mean)) / np.sqrt(variance),
        squares / variance,
        variance,
        third / n_rows / variance**1.5,
        fourth / n_rows / variance**2,
        varies,
    )


def _between_bags(
    total: _Total, sizes: Array, copies: Array, noise: Array, names: Sequence[str]
) -> Finding:
    """Test the sum over pairs of rows in one bag of z_i·z_j / (k − 1), with Mantel's variance.

    The variance is that over all permutations of the rows (Mantel 1967, Cancer Research 27): it
    counts pairs of pairs that share two rows, one, or none. The third cumulant is that of a sum of
    chi-squared terms, to which Laplace noise of variance v adds 66v³ beyond a normal one's 8v³.
    """
    sums, squares, variance, tails, kurtosis, varies = _standard_moments(total, sizes, copies)
    n, n_bags, partners = copies @ sizes, copies.sum(), np.maximum(sizes - 1, 1)
    relative_noise = noise[:, None] / variance if noise.any() else np.zeros((len(sizes), 1))
    excess = copies / partners @ (sums**2 - squares - relative_noise) + n / (n - 1)

    pairs, products = copies @ (sizes / partners), n * (n - kurtosis)
    triples, chains = n - pairs, n * kurtosis - products
    disjoint = (n**2 - 4 * triples - 2 * pairs) * (n**2 - 4 * chains - 2 * products)
    second = 2 * pairs * products + (4 * triples * chains + disjoint / (n - 3)) / (n - 2)
    second = second / (n * (n - 1)) - (n / (n - 1)) ** 2
    coincidences = 4 * tails**2 * (copies @ (sizes / partners**2))
    third = 8 * (copies @ (sizes * (sizes - 2) / partners**2)) * (1 - 1 / n_bags)
    if noise.any():  # with the tails of Laplace noise
        k = sizes[:, None]
        second = second + copies / partners**2 @ (
            relative_noise * (4 * k + 5 * relative_noise + tails**2)
        )
        third = third + copies / partners**3 @ (
            8 * ((k + relative_noise) ** 3 - k**3) + 66 * relative_noise**3
        )

    varies = varies & (second > 1e-6)
    deviation = np.sqrt(np.where(varies, second, 1.0))
    z, jump = excess / deviation, coincidences / deviation**3
    apart = _upper_tail(z, third / deviation**3, jump) / (1 - _ALIKE_SHARE)
    alike = _upper_tail(-z, 0.0, jump) / _ALIKE_SHARE
    ratios = np.maximum(1 + excess * (n - n_bags) / (n * (n_bags - 1)), 0)
    return strongest(
        Finding(
            float(min(apart[column], alike[column])),
            bool(abs(ratios[column] - 1) > _LARGE_ENOUGH),
            f"{names[column]} varies {ratios[column]:.2f} times as much between bags as it "
            "would by chance",
        )
        for column in np.flatnonzero(varies).tolist()
    )


def _lone_rows(
    total: _Total, sizes: Array, copies: Array, alone: Array, noise: Array, names: Sequence[str]
) -> Finding:
    """Test whether the bags of one, which labelled rows are, resemble the other rows."""
    sums, _, variance, tails, _, varies = _standard_moments(total, sizes, copies)
    n, share = copies @ sizes, (copies * alone) @ sizes / (copies @ sizes)
    spread = n * share * (1 - share)
    relative_noise = copies @ (noise * (alone - share) ** 2) / variance
    surplus = (copies * alone) @ sums
    z = surplus / np.sqrt(spread * n / (n - 1) + relative_noise)
    p_values = 2 * _upper_tail(np.abs(z), 0.0, tails / np.sqrt(spread))
    return strongest(
        Finding(
            float(p_values[column]),
            bool(abs(surplus[column]) > _LARGE_ENOUGH * spread),
            f"{names[column]} differs by {abs(surplus[column]) / spread:.2f} standard "
            "deviations between the bags of one, such as labelled rows, and the other bags",
        )
        for column in np.flatnonzero(varies).tolist()
    )


def _upper_tail(z: Array, skew: Array, jump: Array) -> Array:
    """Give the tail of the gamma distribution with a statistic's first three moments.

    A statistic that hangs on a few extreme rows moves in jumps. They add their size to its
    skewness, and half of one is the continuity correction.
    """
    shape = 4 / np.maximum(skew + jump, 1e-3) ** 2
    return special.gammaincc(shape, np.maximum(shape + (z - jump / 2) * np.sqrt(shape), 0))
