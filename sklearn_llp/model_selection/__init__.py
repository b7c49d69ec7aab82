"""Splitting data, and searching parameters, without cutting bags."""

from sklearn_llp.model_selection._noise_grid import noise_rate_grid
from sklearn_llp.model_selection._search import BagGridSearchCV, BagRandomizedSearchCV
from sklearn_llp.model_selection._split import BagKFold, BagShuffleSplit, bag_train_test_split

__all__ = [
    "BagGridSearchCV",
    "BagKFold",
    "BagRandomizedSearchCV",
    "BagShuffleSplit",
    "bag_train_test_split",
    "noise_rate_grid",
]
