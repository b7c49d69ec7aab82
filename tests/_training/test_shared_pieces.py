"""Holding out, batching, judging and measuring, each against an independent truth."""

from dataclasses import replace

import numpy as np
import pytest
from bag_helpers import bag_table, random_bags
from numpy.testing import assert_allclose, assert_array_equal
from objectives import OBJECTIVES
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._training import batches
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._training.holdout import hold_out
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import validation_loss


def test_folds_deal_a_weight_as_repeated_bags():
    X, weights = np.random.default_rng(0).normal(size=(9, 2)), np.arange(1.0, 10)
    source = np.repeat(np.arange(9), np.arange(1, 10))

    def held_out(rows, bags):
        order = InMemoryData(rows, bags).content_order(0)
        return np.array([fold.held_out for fold in hold_out(bags, order, 1 / 5)])

    weighted = held_out(sparse.csr_array(X), Bags.from_labels(np.arange(9) % 2, 2, weights))
    repeated = held_out(X[source], Bags.from_labels(source % 2, 2))
    assert_allclose(weighted, [np.bincount(source, fold) for fold in repeated])
    assert_allclose(weighted.sum(axis=1), 9)


@pytest.mark.parametrize(("n_bags", "n_folds"), [(1, 0), (3, 3), (100, 5), (4000, 2), (9000, 1)])
def test_folds_are_disjoint_and_no_more_than_needed(n_bags, n_folds):
    bags = Bags.from_labels(np.arange(n_bags) % 2, 2)
    folds = hold_out(bags, np.random.default_rng(0).permutation(n_bags), 1 / 5)
    assert len(folds) == n_folds
    assert np.max(sum(fold.held_out for fold in folds)) <= 1
    for training, held_out in folds:
        assert_array_equal(training + held_out, 1)
        assert held_out.sum() == max(1, n_bags // 5)


def test_batches_hold_every_bag_whole():
    rng = np.random.default_rng(0)
    X, bags = random_bags(rng, 3, rng.integers(1, 30, 23))
    parts = list(batches.in_batches(batches.one_pass(batches.in_content_order(X, bags, 0), rng), 5))
    assert_array_equal(np.sort(np.concatenate([each.rows for each in parts])), range(bags.n_rows))
    for rows, table in parts:
        assert table.n_bags in (4, 5)
        assert_array_equal(table.spread(table.proportions), bags.spread(bags.proportions)[rows])
        assert_array_equal(np.bincount(table.index), table.sizes)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["likelihood", "forward", "match-squared", "easy-huber"])
def test_the_best_offset_is_scipys(name, n_classes):
    logits, bags = random_bags(np.random.default_rng(0), n_classes, [20] * 10)
    logits[:, 0] += 3
    objective, start = OBJECTIVES[name](n_classes).prepare(bags), np.zeros(bags.n_outputs)
    expected = minimize(lambda offset: objective(logits + offset, bags)[0], start).fun
    offset, loss = best_offset(objective, InMemoryData(logits, bags), start, tolerance=1e-6)
    assert [loss, objective(logits + offset, bags)[0]] == pytest.approx([expected] * 2, abs=1e-3)


def test_the_judge_finds_the_true_scale_and_offset():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, (40_000, 1))
    labels = (rng.random(40_000) < expit(truth[:, 0])).astype(int)
    logits = InMemoryData(3 * truth + 1.5, bag_table(np.arange(40_000) // 4, labels, 2))
    task = Task(CountLikelihood(), CountLikelihood(), calibrate=True)
    _, scale, (offset,) = validation_loss(task, [logits])
    assert [scale, offset[0]] == pytest.approx([1 / 3, -0.5], abs=0.04)
    plain = validation_loss(replace(task, calibrate=False, free_intercept=False), [logits])
    assert plain.loss == pytest.approx(CountLikelihood()(logits.X, logits.bags)[0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_feature_statistics_add_up(container):
    rng = np.random.default_rng(0)
    X, weights = np.c_[rng.normal(3, 2, 50), 5 * (rng.random(50) < 0.3)], rng.random(50)
    first, second = (FeatureStats.of(container(X[r]), weights[r]) for r in np.s_[:20, 20:])
    stats, mean = first + second, np.average(X, 0, weights)
    assert_allclose(stats.mean, mean)
    assert_allclose(stats.variance, np.average((X - mean) ** 2, 0, weights))
    assert_allclose([stats.low, stats.high], [X.min(axis=0), X.max(axis=0)])
    assert_allclose(stats.unit, [stats.deviation[0], 5])
