"""The uncertainty of a fitted model."""
