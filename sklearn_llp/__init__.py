"""Classifiers that learn from label proportions and from noisy labels."""

__version__ = "0.1.0"
