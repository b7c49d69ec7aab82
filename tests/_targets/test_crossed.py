"""Sums by cell and pools with retests, against dense algebra, differences and enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from bag_helpers import bag_table, finite_differences, linear_data
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from sklearn_llp import BagLikelihoodClassifier, bag_targets, combine_targets, pool_targets
from sklearn_llp._bags import membership
from sklearn_llp._glm import information
from sklearn_llp._glm.free_parameters import EffectsByReport
from sklearn_llp._glm.problem import Problem
from sklearn_llp._objectives.bag_effect import WithFreeEffect
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.crossed import read_training_rows, rows_in_cells
from sklearn_llp.metrics import bag_log_loss


def only(rows, targets, n_rows):
    y = np.full(n_rows, None)
    y[rows] = targets
    return y


def problem_of(X, y):
    data, _ = read_training_rows(X, y, None, None, None)
    return Problem.of(data, likelihood_of(data.bags.observed).for_training())


def crossed(n_classes):
    """A noisy report, an exact one of small bags, and a noisy one of some rows."""
    (X, labels), rows = linear_data(240, 3, n_classes), np.arange(240)

    def report(ids, labels, noise):
        counts = bag_table(ids, labels, n_classes).observed.counts
        return bag_targets(ids, counts=2 * counts, count_noise=noise, multiplicity=2 + 0 * ids)

    some = only(rows[:100], report(rows[:100] % 3, labels[:100], 1), 240)
    return X, combine_targets(report(rows % 7, labels, 2), report(rows // 6, labels, 0), some)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sums_by_cell_give_the_loss_of_an_entry_for_each_row_and_report(n_classes, monkeypatch):
    monkeypatch.setattr(membership, "_CHUNK", 16)
    X, y = crossed(n_classes)
    problem = problem_of(X, y)
    assert len(problem.data.rows.bags.chunks) > 1 and len(problem.data.parts.listed) == 1
    params = np.random.default_rng(0).normal(size=(4, problem.data.bags.n_outputs))
    bags, _, rows = read_supervision(y, n_rows=len(y), needs_counts=None)
    logits = (X - problem.mean) @ params[:-1] + params[-1]
    loss, gradient = problem.evaluate(params)
    assert loss == pytest.approx(problem.objective(logits[rows], bags)[0])
    assert_allclose(rows_in_cells(X, bags, rows).bags.weights, problem.data.bags.weights)
    expected = finite_differences(lambda each: problem.evaluate(each).loss, params)
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_the_information_is_that_of_the_cells_expected_counts(convert):
    X, y = crossed(2)
    problem, params = problem_of(convert(X), y), np.array([[0.5], [-1], [0.2], [0.3]])
    cells, design = problem.data.bags, np.column_stack([X - problem.mean, np.ones(240)])
    members = 2 * (problem.data.rows.bags.codes()[:, :, None] == np.arange(cells.n_bags)).any(1).T
    proba = expit(design @ params)
    jacobian, expected = members @ (proba * (1 - proba) * design), members @ proba[:, 0]
    variances = expected * (1 - expected / cells.sizes) + cells.observed.noise
    fisher = jacobian.T @ ((cells.weights / variances)[:, None] * jacobian)
    exact = np.linalg.solve(fisher + np.diag([2, 2, 2, 0]), params)
    for form in information.InCoefficientSpace, information.InBagSpace:
        assert_allclose(form(problem, params).solve(params, np.full(3, 2.0)), exact, rtol=1e-6)
    free = information.MatrixFreeForCells(problem, params)
    assert_allclose(free.jacobian.times(problem.data, params), fisher @ params)


def test_probes_of_the_cells_give_the_degrees_of_freedom():
    rng = np.random.default_rng(0)
    codes = rng.integers([400, 300, 5], size=(8000, 3))
    reports = [bag_targets(each, counts=np.bincount(each) / 2, count_noise=1) for each in codes.T]
    problem = problem_of(OneHotEncoder().fit_transform(codes), combine_targets(*reports))
    exact, probed = (
        form(problem, np.zeros((706, 1))).degrees_of_freedom(np.full(705, 4.0))
        for form in (information.InCoefficientSpace, information.MatrixFreeForCells)
    )
    for family in slice(400), slice(400, None):
        assert probed[family].sum() == pytest.approx(exact[family].sum(), rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_reports_that_share_a_column_keep_their_cells(seed):
    rng, sizes = np.random.default_rng(seed), np.array([2, 3, 40, 4, 300, 2])
    codes = (rng.integers(sizes, size=(600, 6)) + np.cumsum(sizes) - sizes).T
    codes[rng.random(codes.shape) < [[0], [0.3], [0], [1], [0.1], [0]]] = -1
    members = membership.Membership.of(codes, None, 351, np.ones(2) / 2)
    matrix = (codes[:, None] == np.arange(351)[:, None]).any(axis=0)
    by_row, by_cell = rng.normal(size=(600, 2)), rng.normal(size=(351, 2))
    assert len(members.combinations) < 5
    assert_allclose(members.cell_sums(by_row), matrix @ by_row, atol=1e-12)
    assert_allclose(members.row_sums(by_cell), matrix.T @ by_cell, atol=1e-12)
    assert_allclose(members.pooled(by_row, np.full(600, 2)), 2 * matrix @ by_row, atol=1e-12)
    assert_allclose(np.sort(members.codes()), np.sort(codes.T % 352))


def test_an_effect_that_was_dropped_and_found_again_stays():
    rng, rows = np.random.default_rng(0), np.arange(6000)
    shifts, draws = 0.5 * rng.normal(size=60)[rows // 100], rng.random(6000)
    labels = draws < expit(shifts)
    y = combine_targets(
        *(bag_targets(ids, counts=np.bincount(ids, labels)) for ids in (rows // 100, rows % 50))
    )
    data = problem_of(shifts[:, None], y).data
    free = EffectsByReport(WithFreeEffect(likelihood_of(data.bags.observed), 0), data, np.zeros(1))
    found = []
    for share in 1, 0, 1:  # of the shifts that the logits explain
        free.update(data.transformed(lambda X, share=share: share * X), 0.0)
        found.append(free.fitted.bag_effect > 0)
    assert found == [False, True, True]


#: Each stage's pool for each row, and the pools' results.
NESTED = [
    ([0] * 6 + [1] * 3, [1, 0]),
    ([0, 0, 0, 1, 1, 1, -1, -1, -1], [1, 0]),
    ([0, 1] + [-1] * 7, [0, 1]),
]
CHAIN = [([0] * 5 + [1] * 4, [1, 1]), ([-1] * 3 + [0] * 4 + [-1] * 2, [1]), ([0] + [-1] * 8, [0])]
PLATE = [
    (np.arange(9) // 3, [1, 1, 0]),
    (np.arange(9) % 3, [1, 1, 0]),
    ([0, 1, -1, 2, 3, -1, -1, -1, -1], [1, 0, 0, 1]),
]


@pytest.mark.parametrize(
    ("stages", "rates", "tolerance"),
    [
        (NESTED, (1, 1), 1e-9),
        (NESTED, (0.9, 0.95), 1e-9),
        (CHAIN, (0.9, 0.95), 1e-9),
        (PLATE, (1, 1), 1e-9),
        (PLATE, (0.9, 0.95), 0.01),
        ([*PLATE, ([0] * 9, [1])], (0.9, 0.95), 0.01),
    ],
)
def test_three_stages_of_pools_match_enumeration(stages, rates, tolerance):
    X, every = np.linspace(-3, -1, 9)[:, None], np.array(list(product([0, 1], repeat=9)))
    chances, reports = np.prod(np.where(every, expit(X.T), expit(-X.T)), axis=1), []
    for ids, results in stages:
        ids = np.array(ids)
        reports.append(only(ids >= 0, pool_targets(ids[ids >= 0], results, *rates), 9))
        for pool, result in enumerate(results):
            positive = np.where(every[:, ids == pool].any(axis=1), rates[0], 1 - rates[1])
            chances *= positive if result else 1 - positive
    problem = problem_of(X, combine_targets(*reports[::-1]))
    loss, gradient = problem.evaluate(np.array([[1.0], problem.mean]))
    posterior = chances @ every / chances.sum()
    assert loss == pytest.approx(-np.log(chances.sum()), abs=tolerance)
    assert gradient[-1, 0] == pytest.approx(np.sum(expit(X[:, 0]) - posterior), abs=tolerance)
    assert_allclose(problem.data.posterior(problem.objective)[:, 1], posterior, atol=tolerance)


@pytest.mark.parametrize("retest", ["sure", "imperfect", "label"])
def test_retests_leave_the_prevalence_unbiased(retest):
    rng, n_rows = np.random.default_rng(0), 10_000
    X, pools = rng.normal(size=(n_rows, 1)), np.arange(n_rows) // 5
    ill = rng.random(n_rows) < expit(X[:, 0] - 3)
    rates = (0.9, 0.97) if retest == "imperfect" else (1, 1)

    def tested(truth):
        return rng.random(len(truth)) < np.where(truth, rates[0], 1 - rates[1])

    positive = tested(ill.reshape(-1, 5).any(axis=1))
    again = np.flatnonzero(positive[pools])
    second = pool_targets(again, tested(ill[again]), *rates)
    second = bag_targets(again, counts=ill[again]) if retest == "label" else second
    y = combine_targets(pool_targets(pools, positive, *rates), only(again, second, n_rows))
    fitted = BagLikelihoodClassifier().fit(X, y)
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(ill.mean(), abs=0.005)
    assert fitted.coef_[0, 0] == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("retest", ["none", "imperfect", "label"])
def test_array_testing_leaves_the_prevalence_and_the_slope_unbiased(retest):
    rng, rows, rates = np.random.default_rng(0), np.arange(6400), (0.95, 0.98)
    X, lines = rng.normal(size=(6400, 1)), (rows // 4, rows // 16 * 4 + rows % 4)
    ill = rng.random(6400) < expit(X[:, 0] - 2.5)

    def tested(truth):
        return rng.random(len(truth)) < np.where(truth, rates[0], 1 - rates[1])

    results = [tested(np.bincount(ids, ill) > 0) for ids in lines]
    again = results[0][lines[0]] & results[1][lines[1]]
    known = np.where(again, ill, np.nan) if retest == "label" else None
    stages = [
        pool_targets(*each, *rates, labels=known) for each in zip(lines, results, strict=True)
    ]
    if retest == "imperfect":
        stages.append(only(again, pool_targets(rows[again], tested(ill[again]), *rates), 6400))
    fitted, truth = (BagLikelihoodClassifier().fit(X, y) for y in (combine_targets(*stages), ill))
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(ill.mean(), rel=0.04)
    assert fitted.coef_ == pytest.approx(truth.coef_, rel=0.08)


def test_a_missing_value_in_a_key_of_several_columns_is_a_level():
    rows = pd.DataFrame({"a": ["x", None, "x", None, None], "b": [1, 1, np.nan, np.nan, 1]})
    totals = rows.assign(sold=[1, 1, 0, 1, 1]).groupby(["a", "b"], dropna=False).sold.sum()
    for counts in totals, totals.reset_index()[::-1], totals.to_dict(), totals.to_numpy():
        bags = read_supervision(bag_targets(rows, counts=counts), n_rows=5).bags
        assert bags.spread(bags.observed.counts[:, 1]).tolist() == [1, 2, 0, 1, 2]
    # A labelled row still needs no bag.
    y = bag_targets(rows, counts=totals.iloc[:3], labels=[None, None, None, 1, None])
    assert repr(y[3]) == "<a labelled row>"


def test_the_loss_of_sure_retests_is_that_of_the_labels():
    rng, pools = np.random.default_rng(0), np.arange(200) // 5
    proba = rng.uniform(0.02, 0.3, 200)
    ill = rng.random(200) < proba
    positive = ill.reshape(-1, 5).any(axis=1)
    again = np.flatnonzero(positive[pools])
    second = only(again, pool_targets(again, ill[again]), 200)
    y = combine_targets(pool_targets(pools, positive), second)
    ratio = bag_log_loss(y, proba) / bag_log_loss(y, proba / 2)
    assert ratio == pytest.approx(log_loss(ill, proba) / log_loss(ill, proba / 2))
