"""The variances of a bag's counts."""

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags


def count_noise(bags: Bags) -> Array:
    """Give the variance of the noise that was added to each bag's counts, (B,)."""
    noise = bags.observed.noise
    return bags.xp.zeros_like(bags.sizes) if noise is None else noise


def class_noise(bags: Bags) -> Array:
    """Give what is left of that variance on one class's count, once the counts sum to the size."""
    return count_noise(bags) * (1 if bags.n_classes == 2 else 1 - 1 / bags.n_classes)


def count_variance(proba: Array, bags: Bags) -> Array:
    """Give the variance of each bag's count of each class, (B, C), with any noise."""
    return bags.total(proba * (1 - proba)) + class_noise(bags)[:, None]
