"""Boosted trees, grown by LightGBM on the gradients of any objective."""
