"""Leaving out a bag's absent classes changes no result, and keeps memory in proportion."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from bag_helpers import bag_table, count_table, random_bags
from numpy.testing import assert_allclose
from objectives import OBJECTIVES

from sklearn_llp import _memory
from sklearn_llp._objectives import da, likelihood, posterior, present_classes
from sklearn_llp._objectives.likelihood import CountLikelihood

NAMES = ["likelihood", "likelihood-unbiased", "forward", "da-log-0.01"]


def collapsed_bags(sizes, n_classes=12):
    rng = np.random.default_rng(0)
    logits, bags = random_bags(rng, n_classes, sizes)
    labels, copies = rng.integers(n_classes, size=len(logits)), rng.integers(1, 4, len(logits))
    return logits, bag_table(bags.index, labels, n_classes, 1.0 * copies)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2, 2), (1, 2, 3, 7, 9)])
@pytest.mark.parametrize("name", NAMES)
def test_results_are_those_over_all_classes(name, sizes, monkeypatch):
    logits, bags = collapsed_bags(sizes)
    assert present_classes.most_classes(bags) < 10
    objective = OBJECTIVES[name](12)

    def results():
        return *objective.evaluate(logits, bags), CountLikelihood().posterior(logits, bags)

    narrow = results()
    for module in (da, likelihood, posterior):
        monkeypatch.setattr(module, "most_classes", lambda bags: bags.n_classes)
    for found, expected in zip(narrow, results(), strict=True):
        assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("name", ["likelihood-unbiased", "forward", "da-log-0.01"])
def test_a_compiled_step_narrows_too(name):
    tf = pytest.importorskip("tensorflow")
    from sklearn_llp.models._network.tensorflow_namespace import TensorFlow

    logits, bags = collapsed_bags((1, 2, 5))
    objective = OBJECTIVES[name](12).prepare(bags, minibatch=True)
    table = bags.padded(len(logits) + 2, bags.n_bags + 1)

    @tf.function(jit_compile=name != "forward", autograph=False)
    def step(logits, arrays):
        return objective(logits, table.with_arrays(arrays, TensorFlow))

    arguments = tf.pad(logits, [[0, 2], [0, 0]]), table.arrays()
    graph = step.get_concrete_function(*arguments).graph
    assert "TopKV2" in {operation.type for operation in graph.get_operations()}
    value, gradient = step(*arguments)
    expected = objective(logits, bags)
    assert_allclose(value, expected[0], rtol=1e-7)
    assert_allclose(gradient[:-2], expected[1], atol=1e-6)


@pytest.mark.parametrize("noise", [None, 1.0])
def test_the_posterior_needs_a_few_times_its_own_memory(noise):
    logits, bags = random_bags(np.random.default_rng(0), 40, [4] * 1000)
    if noise:
        bags = replace(bags, observed=replace(bags.observed, noise=np.full(1000, noise)))
    tracemalloc.start()
    result = CountLikelihood().posterior(logits, bags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * result.nbytes
    assert_allclose(result.sum(axis=1), 1)


def test_a_bag_of_too_many_classes_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "_memory_limit", lambda: 2**30)
    bags = count_table(np.zeros(2, int), np.full((1, 5000), 2 / 5000), np.full(1, 2.0))
    with pytest.raises(ValueError, match=r"5,000 classes .* the limit is 1,000"):
        CountLikelihood().posterior(np.zeros((2, 5000)), bags)
