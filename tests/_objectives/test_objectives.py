"""Properties that every objective has, then each one against an independent truth."""

import inspect
import itertools
from dataclasses import replace

import numpy as np
import pytest
from bag_helpers import (
    bag_table,
    count_table,
    draw_labels,
    finite_differences,
    one_bag,
    random_bags,
)
from numpy.testing import assert_allclose
from objectives import OBJECTIVES, OF_OTHER_OBSERVATIONS
from scipy.special import expit, log_softmax, logit, softmax, xlogy
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from sklearn_llp._arrays import NumPy
from sklearn_llp._bags import table
from sklearn_llp._bags.observation import Counts
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import da, link
from sklearn_llp._objectives.bag_effect import WithFreeEffect
from sklearn_llp._objectives.base import Objective
from sklearn_llp._objectives.da import DA
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.gaussian import GaussianTotals
from sklearn_llp._objectives.likelihood import CountLikelihood, UnbiasedCountLikelihood
from sklearn_llp._objectives.losses import LOSSES
from sklearn_llp._objectives.poisson import PoissonTotals
from sklearn_llp._objectives.prop_match import LogPropMatch, SquaredPropMatch
from sklearn_llp._objectives.range_effect import RangesWithEffect
from sklearn_llp._training.batches import pick_one


@pytest.fixture(params=[2, 4])
def n_classes(request):
    return request.param


@pytest.fixture(params=[*((name, False) for name in OBJECTIVES), ("easy-log", True)], ids=str)
def objective(request, n_classes):
    """The objective as a function of logits and bags, which it is first prepared for."""
    name, minibatch = request.param
    unprepared = OBJECTIVES[name](n_classes)
    return lambda logits, bags: unprepared.prepare(bags, minibatch=minibatch)(logits, bags)


def assert_gradient(objective, logits, bags):
    expected = finite_differences(lambda z: objective(z, bags)[0], logits)
    assert_allclose(objective(logits, bags)[1], expected, atol=2e-4)


def test_every_objective_of_the_package_is_listed():
    def subclasses(cls):
        return {cls}.union(*map(subclasses, cls.__subclasses__()))

    own = {cls for cls in subclasses(Objective) if cls.__module__.startswith("sklearn_llp.")}
    listed = {type(make(2)) for make in OBJECTIVES.values()} | OF_OTHER_OBSERVATIONS
    listed |= {GaussianTotals, PoissonTotals}  # the regressor's tests go through these
    listed.add(RangesWithEffect)  # the other observations are all tried with an effect too
    listed.add(WithFreeEffect)  # it evaluates as its `fixed` form, which is listed
    assert {cls for cls in own if not inspect.isabstract(cls)} <= listed


def test_gradient_matches_finite_differences(objective, n_classes):
    assert_gradient(objective, *random_bags(np.random.default_rng(0), n_classes, (1, 2, 5, 7)))


@pytest.mark.parametrize(
    "likelihood", [CountLikelihood(), UnbiasedCountLikelihood(), LogPropMatch()]
)
def test_gradient_with_noisy_counts(likelihood, n_classes):
    rng = np.random.default_rng(1)
    logits, bags = random_bags(rng, n_classes, (1, 2, 5, 7))
    noise = np.array([4.0, 0.0, 0.3, 9.0])
    errors = rng.normal(size=bags.observed.counts.shape) * np.sqrt(noise)[:, None]
    counts = bags.observed.counts + errors - errors.mean(axis=1, keepdims=True)
    assert_gradient(likelihood, logits, replace(bags, observed=Counts(counts, noise)))


@pytest.mark.parametrize("seed", range(3))
def test_finite_at_huge_logits(objective, n_classes, seed):
    rng = np.random.default_rng(seed)
    logits, bags = random_bags(rng, n_classes)
    with np.errstate(all="raise", under="ignore"):
        value, gradient = objective(1000 * np.sign(logits), bags)
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("scale", [1, 5, 12, 30, 1000])
def test_likelihood_posterior_sums_to_the_counts(n_classes, scale):
    sizes = np.tile(np.arange(1, 20), 200 if n_classes == 2 else 20)
    logits, bags = random_bags(np.random.default_rng(2), n_classes, sizes, scale)
    losses, gradient = CountLikelihood().evaluate(logits, bags)
    assert losses.min() > -0.01
    posterior = link.outputs(link.probabilities(NumPy, logits)) - gradient
    assert_allclose(bags.total(posterior), link.outputs(bags.observed.counts), atol=1e-5)


def test_row_order_and_bag_numbers_do_not_matter(objective, n_classes):
    rng = np.random.default_rng(3)
    logits, bags = random_bags(rng, n_classes)
    rows, names = rng.permutation(bags.n_rows), rng.permutation(bags.n_bags)
    shuffled = count_table(
        np.argsort(names)[bags.index][rows], bags.observed.counts[names], bags.sizes[names]
    )
    value, gradient = objective(logits, bags)
    other_value, other_gradient = objective(logits[rows], shuffled)
    assert_allclose(other_value, value)
    assert_allclose(other_gradient, gradient[rows], atol=1e-8)


def test_multiplicity_equals_repeated_rows(objective, n_classes):
    rng = np.random.default_rng(4)
    logits, bags = random_bags(rng, n_classes, (3, 4, 6))
    multiplicity = rng.integers(1, 9, size=bags.n_rows)
    multiplicity[0] = 0
    source = np.repeat(np.arange(bags.n_rows), multiplicity)
    expanded = bag_table(bags.index[source], rng.integers(n_classes, size=len(source)), n_classes)
    collapsed = replace(expanded, index=bags.index, multiplicity=multiplicity.astype(float))
    value, gradient = objective(logits[source], expanded)
    collapsed_value, collapsed_gradient = objective(logits, collapsed)
    assert_allclose(collapsed_value, value)
    assert_allclose(collapsed_gradient, NumPy.segment_sum(gradient, source, len(logits)), atol=1e-6)


def test_weight_equals_repeated_bags(objective, n_classes):
    logits, bags = random_bags(np.random.default_rng(5), n_classes, (3, 4, 6))
    rows, first = bags.select(np.array([True, False, False]))
    repeated = count_table(
        np.concatenate([bags.index, first.index + 3]),
        np.concatenate([bags.observed.counts, first.observed.counts]),
        np.concatenate([bags.sizes, first.sizes]),
    )
    assert_allclose(
        objective(logits, replace(bags, weights=np.array([2.0, 1, 1])))[0],
        objective(np.concatenate([logits, logits[rows]]), repeated)[0],
    )


def test_blocks_and_threads_change_nothing(objective, n_classes, monkeypatch):
    rng = np.random.default_rng(7)
    logits, bags = random_bags(rng, n_classes, [1, 2, 1, 90, 3, 20, 30, 1, 1])
    bags = replace(bags, weights=rng.random(bags.n_bags))
    expected = objective(logits, replace(bags))
    monkeypatch.setattr(table, "_BLOCK_LOGITS", 16)
    assert len(bags.blocks) > 2
    with threadpool_limits(2):
        value, gradient = objective(logits, bags)
    assert_allclose(value, expected[0])
    assert_allclose(gradient, expected[1], atol=1e-7)


def test_shortcut_for_labels_changes_nothing(objective, n_classes):
    logits, bags = random_bags(np.random.default_rng(6), n_classes, np.ones(200, int))
    labels = Bags.from_labels(bags.observed.counts.argmax(axis=1)[bags.index], n_classes)
    for general, short in zip(objective(logits, bags), objective(logits, labels), strict=True):
        assert_allclose(short, general, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("log", lambda m: np.logaddexp(0, -m)),
        ("squared", lambda m: (expit(m) - 1) ** 2),
        ("squared_margin", lambda m: (1 - m) ** 2),
        ("hinge", lambda m: max(0, 1 - m)),
        ("huber", lambda m: -4 * m if m < -1 else max(0, 1 - m) ** 2),
        ("double_hinge", lambda m: max(0, 1 - m, m - 2)),
    ],
)
def test_row_losses_follow_their_definitions(name, formula):
    logits = np.linspace(-4, 4, 33)
    expected = [[formula(-z), formula(z)] for z in logits]
    assert_allclose(LOSSES[name].by_class(NumPy, logits[:, None]), expected, atol=1e-12)


def count_distribution(proba):
    """Give the exact distribution of a bag's positive count, by the O(k²) recursion."""
    distribution = np.ones(1)
    for chance in proba:
        distribution = np.convolve(distribution, [1 - chance, chance])
    return distribution


@pytest.mark.parametrize("size", [1, 2, 8, 32, 128])
def test_likelihood_matches_the_exact_recursion(size):
    logits = np.random.default_rng(size).normal(-1, 1.5, size)
    proba = expit(logits)
    exact = count_distribution(proba)
    without = np.array([count_distribution(np.delete(proba, row)) for row in range(size)])
    for count in range(size + 1):
        value, gradient = CountLikelihood()(logits[:, None], one_bag([size - count, count]))
        posterior = proba * without[:, count - 1] / exact[count] if count else 0
        pure = count in (0, size)
        assert value == pytest.approx(-np.log(exact[count]), abs=1e-9 if pure else 0.04)
        assert_allclose(gradient[:, 0], proba - posterior, atol=1e-9 if pure else 0.03)


def test_likelihood_of_a_noisy_count_matches_the_exact_convolution():
    logits = np.random.default_rng(0).normal(-2, 1, 30)
    exact = count_distribution(expit(logits))
    for count in (-4.2, 0.0, 3.7, 12.5, 33.0):
        bags = one_bag([30 - count, count], noise=np.array([4.0]))
        expected = -np.log(exact @ norm.pdf(count, np.arange(31), 2))
        assert CountLikelihood()(logits[:, None], bags)[0] == pytest.approx(expected, abs=0.05)


def test_multiclass_likelihood_matches_enumeration():
    logits = np.random.default_rng(0).normal(size=(8, 3))
    labellings = np.array(list(itertools.product(range(3), repeat=8)))
    chances = softmax(logits, axis=1)[np.arange(8), labellings].prod(axis=1)
    one_hot = np.eye(3)[labellings]
    for counts in ([8, 0, 0], [5, 3, 0], [3, 3, 2], [1, 1, 6]):
        match = (one_hot.sum(axis=1) == counts).all(axis=1)
        value, gradient = CountLikelihood()(logits, one_bag(counts))
        posterior = np.average(one_hot[match], axis=0, weights=chances[match])
        assert value == pytest.approx(-np.log(chances[match].sum()), abs=0.08)
        assert_allclose(gradient, softmax(logits, axis=1) - posterior, atol=0.03)


def test_prop_match_is_the_loss_of_the_mean():
    logits, bags = random_bags(np.random.default_rng(0), 2)
    mean, share = bags.total(expit(logits[:, 0])) / bags.sizes, bags.proportions[:, 1]
    cross_entropy = -share * np.log(mean) - (1 - share) * np.log(1 - mean)
    assert_allclose(LogPropMatch()(logits, bags)[0], bags.sizes @ cross_entropy)
    assert_allclose(SquaredPropMatch()(logits, bags)[0], bags.sizes @ (mean - share) ** 2)


@pytest.mark.parametrize("alpha", [0.01, 0.5, 0.95])
@pytest.mark.parametrize("loss", ["log", "squared"])
def test_da_matches_enumeration(alpha, loss):
    rng = np.random.default_rng(0)
    for size in (1, 2, 5, 8):
        logits = rng.normal(0, 3, (size, 1))
        costs = LOSSES[loss].by_class(NumPy, logits)
        guesses = np.array(list(itertools.product([0, 1], repeat=size)))
        mean_loss = costs[np.arange(size), guesses].mean(axis=1)
        edge = da.SMALLEST_COUNT / (size + da.SMALLEST_COUNT)
        for count in [*range(size + 1), 0.4 * size]:
            p, q = guesses.mean(axis=1), count / size
            div = (p - q) * (logit(np.clip(p, edge, 1 - edge)) - logit(np.clip(q, edge, 1 - edge)))
            best = np.min(alpha * mean_loss + (1 - alpha) * div)
            value = DA(alpha, LOSSES[loss])(logits, one_bag([size - count, count]))[0]
            assert value * alpha / size == pytest.approx(best)


@pytest.mark.parametrize("alpha", [0.1, 0.7])
def test_multiclass_da_matches_sinkhorn_iterations(alpha):
    logits, counts = np.random.default_rng(0).normal(size=(7, 3)), np.array([1.0, 2, 4])
    costs = -log_softmax(logits, axis=1)
    strictness, temperature = (1 - alpha) / alpha, da.SOFTNESS * np.log(2)
    kernel, columns = np.exp(-costs / temperature), np.ones(3)
    for _ in range(2000):
        rows = 1 / (kernel @ columns)
        columns = (counts / (rows @ kernel)) ** (strictness / (strictness + temperature))
    plan = rows[:, None] * kernel * columns
    mismatch = xlogy(plan.sum(axis=0), plan.sum(axis=0) / counts).sum()
    primal = np.sum(plan * costs + temperature * xlogy(plan, plan)) + strictness * mismatch
    value, gradient = DA(alpha, LOSSES["log"])(logits, one_bag(counts))
    assert value == pytest.approx(primal)
    assert_allclose(gradient, softmax(logits, axis=1) - plan, atol=1e-6)


def simulate(rng, n_classes, sizes):
    """Give random bags of rows whose logits tell something of their labels."""
    index = np.repeat(np.arange(len(sizes)), sizes)
    prior = softmax(np.arange(n_classes) / 2)
    labels = draw_labels(rng, np.tile(prior, (len(index), 1)))
    logits = link.outputs(2 * np.eye(n_classes)[labels] + rng.normal(size=(len(index), n_classes)))
    return logits, labels, prior, bag_table(index, labels, n_classes)


@pytest.mark.parametrize("loss", ["log", "squared", "double_hinge"])
@pytest.mark.parametrize("form", ["paper", "reduced", "pick_one"])
def test_easy_llp_is_unbiased(n_classes, loss, form):
    rng = np.random.default_rng(0)
    logits, labels, prior, bags = simulate(rng, n_classes, rng.integers(1, 8, 60000))
    truth = LOSSES[loss].by_class(NumPy, logits)[np.arange(len(labels)), labels].sum()
    if form == "pick_one":
        bags = pick_one(bags, rng.random(bags.n_rows))
    objective = EasyLLP(LOSSES[loss], prior, variance_reduction=form == "reduced")
    losses = objective.prepare(bags).evaluate(logits, bags)[0]
    standard_error = np.std(losses - bags.sizes * truth / bags.n_rows) * np.sqrt(bags.n_bags)
    assert abs(losses.sum() - truth) < 3.5 * standard_error < 0.1 * truth


def test_minibatch_easy_llp_is_unbiased_with_less_variance():
    rng = np.random.default_rng(0)
    errors = {True: [], False: []}
    for _ in range(1500):
        logits, labels, prior, bags = simulate(rng, 2, [12, 16, 20])
        truth = LOSSES["log"].by_class(NumPy, logits)[np.arange(48), labels].mean()
        for reduce, found in errors.items():
            objective = EasyLLP(LOSSES["log"], variance_reduction=reduce, centre=prior)
            found.append(replace(objective, minibatch=True)(logits, bags)[0] / 48 - truth)
    assert abs(np.mean(errors[True])) < 3 * np.std(errors[True]) / np.sqrt(1500)
    assert np.var(errors[True]) < np.var(errors[False])


@pytest.mark.parametrize("size", [2, 8])
def test_easy_llp_second_moment_follows_theorem_4_3(size):
    logits, labels, prior, bags = simulate(np.random.default_rng(0), 2, np.full(40000, size))
    g = LOSSES["log"].by_class(NumPy, logits)
    objective = EasyLLP(LOSSES["log"], prior, variance_reduction=False).prepare(bags)
    corrected = (bags.spread(objective.soft_labels(bags)) * g).sum(axis=1)
    supervised = np.mean(g[np.arange(len(g)), labels] ** 2)
    extra = (size - 1) * prior.prod() * np.mean((g[:, 1] - g[:, 0]) ** 2)
    assert np.mean(corrected**2) == pytest.approx(supervised + extra, rel=0.03)


def test_easy_llp_on_equal_bags_has_the_papers_soft_labels():
    _, _, _, bags = simulate(np.random.default_rng(0), 2, np.full(30, 16))
    share, prior = bags.proportions[:, 1], bags.prior[1]
    targets = EasyLLP(LOSSES["log"]).prepare(bags).soft_labels(bags)
    assert_allclose(targets[:, 1], 16 * (share - prior) + prior)


def test_pick_one_draws_rows_in_proportion_to_multiplicity():
    index, multiplicity = np.repeat(np.arange(20000), 3), np.tile([1.0, 0, 3], 20000)
    bags = bag_table(index, np.zeros_like(index), 2, multiplicity)
    picked = pick_one(bags, np.random.default_rng(0).random(60000)).multiplicity.reshape(-1, 3)
    assert_allclose(np.sort(picked, axis=1), np.tile([0, 0, 4], (20000, 1)))
    assert_allclose(picked.mean(axis=0), [1, 0, 3], atol=0.05)
