"""Input past a stated limit is refused, also under a cap on the process's memory."""

import sys

import numpy as np
import pytest

from sklearn_llp import (
    BagLikelihoodClassifier,
    PropMatchClassifier,
    _memory,
    annotation_targets,
    bag_targets,
    infer_labels,
)
from sklearn_llp.ecological import infer_table
from sklearn_llp.models import OnlineLinear, Smooth

X = np.random.default_rng(0).normal(size=(40_000, 2))


def bags_of(n_classes, n_bags):
    counts = np.random.default_rng(0).multinomial(
        len(X) // n_bags, np.full(n_classes, 1 / n_classes), n_bags
    )
    return bag_targets(np.arange(len(X)) % n_bags, counts=counts)


def test_too_many_classes():
    with pytest.raises(ValueError, match="10,001 classes, but the limit is 10,000"):
        PropMatchClassifier().fit(X, bags_of(10_001, 100))


def test_too_many_classes_in_a_bag():
    with pytest.raises(ValueError, match=r"a bag may hold, but the limit is 1,000.*PropMatch"):
        BagLikelihoodClassifier().fit(X, bags_of(1200, 10))


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
@pytest.mark.parametrize("model", [None, OnlineLinear(), Smooth()], ids=repr)
def test_labels_that_would_not_fit_in_memory(monkeypatch, model):
    monkeypatch.setattr(_memory, "_memory_limit", lambda: 4 * 2**30)
    with pytest.raises(ValueError, match="Merge rare classes"):
        BagLikelihoodClassifier(model).fit(X, np.arange(len(X)) % 2 * (np.arange(len(X)) % 9001))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is read only on Linux")
def test_a_cap_on_the_address_space_counts(monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (2**28, 2**28))
    with pytest.raises(ValueError, match="this process may use"):
        _memory.check_memory(2**26, "This", "")


def test_annotators_who_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(_memory, "_memory_limit", lambda: 2**28)
    answers = np.random.default_rng(0).integers(100, size=(20, 100))
    with pytest.raises(ValueError, match=r"noise of 100 classes would need.*fewest answers"):
        infer_labels(annotation_targets(answers))


def test_too_many_cells_in_a_table():
    groups, outcomes = np.random.default_rng(0).multinomial(900, np.full(51, 1 / 51), (2, 100))
    with pytest.raises(ValueError, match="2,601 cells in the table, but the limit is 2,500"):
        infer_table(groups, outcomes)
