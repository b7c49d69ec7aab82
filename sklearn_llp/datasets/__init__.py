"""Real data sets, and ways to turn labelled data into bags or noisy labels."""

from sklearn_llp.datasets._simulate import flip_labels, make_bags

__all__ = ["flip_labels", "make_bags"]
