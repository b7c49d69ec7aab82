"""Real data sets, and ways to turn labelled data into bags or noisy labels."""

from sklearn_llp.datasets._adult import fetch_adult
from sklearn_llp.datasets._higgs import fetch_higgs
from sklearn_llp.datasets._images import fetch_cifar10, fetch_mnist
from sklearn_llp.datasets._simulate import flip_labels, make_bags

__all__ = ["fetch_adult", "fetch_cifar10", "fetch_higgs", "fetch_mnist", "flip_labels", "make_bags"]
