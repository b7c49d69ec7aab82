"""Warnings about data that can be fitted, but whose result needs care."""

__all__ = [
    "BagWarning",
    "CutBagsWarning",
    "NoiseRatesWarning",
    "NonRandomBagsWarning",
    "UninformativeBagsWarning",
]


class BagWarning(UserWarning):
    """Something about the bags puts the result in doubt. The base of all bag warnings."""


class CutBagsWarning(BagWarning):
    """A slice cut through a bag or two, whose rows were left out."""


class NonRandomBagsWarning(BagWarning):
    """The bags clearly are not random, so metrics of rows rest on a model, and lack intervals."""


class UninformativeBagsWarning(BagWarning):
    """There are too few bags, or too little variation among them, to rely on the result."""


class NoiseRatesWarning(UserWarning):
    """The data cannot tell the noise rates."""
