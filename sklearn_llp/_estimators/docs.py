"""The parts of the estimators' docstrings that they all share."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARTS = {
    "model": """model : model from :mod:`sklearn_llp.models`, default=None
        The function to fit, and how. None means ``Linear()``.""",
    "bag_effect": """bag_effect : float or "auto", default="auto"
        The standard deviation of an unseen shift that each bag adds to its rows' logits, as real
        groups do. "auto" estimates it, and finds none on random bags. Predictions are for a row
        of a new bag. See :doc:`/natural_bags`.""",
    "bag_effect_": """bag_effect_ : float
        The deviation that was used.""",
    "assume_random_bags": """assume_random_bags : bool, default=False
        Whether to run a method that needs random bags on bags that clearly are not, where its
        result is biased. By default they are refused.""",
    "common": """random_state : int, RandomState or Generator, default=None
        Seeds whatever the model draws, such as held-out bags. None acts as 0, so that a fit
        repeats. On a GPU that takes a further setting, which :doc:`/networks` gives. A generator
        is not advanced.
    verbose : int, default=0
        Whether to show progress bars on standard error. Some models also print a last line.""",
    "attributes": """Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted. They are 0, 1, ... unless the proportions name them.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    coef_, intercept_, term_names_, l2_, feature_l2_, n_iter_
        With a linear model. Each model lists the attributes that it adds.""",
    "example": """Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn_llp import {name}
    >>> from sklearn_llp.datasets import make_bags
    >>> X, labels = make_classification(2000, class_sep=2, random_state=0)
    >>> bag_ids, proportions = make_bags(labels, 8, random_state=0)
    >>> {name}().fit(X, bag_ids, proportions).score(X, labels) > 0.9
    True""",
}


def with_shared_docs(cls: _Class) -> _Class:
    """Fill in the parts such as {model} and {example} in a class's docstring."""
    for name, text in _PARTS.items():
        text = text.replace("{name}", cls.__name__)
        # Python 3.13 strips a docstring's indentation, and -OO strips all of it.
        if cls.__doc__ and f"\n{{{name}}}" in cls.__doc__:
            text = text.replace("\n    ", "\n")
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace(f"{{{name}}}", text)
    return cls
