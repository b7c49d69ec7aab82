"""Bounds, pools, samples and bag effects, against enumeration, quadrature and differences."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from bag_helpers import count_table, finite_differences, one_bag, random_bags
from numpy.testing import assert_allclose
from objectives import OF_OTHER_OBSERVATIONS
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.metrics import log_loss

from sklearn_llp import annotation_targets, bag_targets, pool_targets
from sklearn_llp._bags import table
from sklearn_llp._bags.observation import Counts
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.count_range import Ranges, in_range
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._objectives.noisy_range import GaussianRanges, LaplaceRanges
from sklearn_llp._objectives.retests import JointPools
from sklearn_llp._objectives.small_range import in_small_range
from sklearn_llp._targets.supervision import read_supervision

IDS = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [2, 3, 5, 8]))
LOW, HIGH = np.array([0, 1, 2, 0]), np.array([1, 3, 4, 2])
NOISY = np.array([np.nan, 4.3, np.nan, 2.6])
KINDS = {
    "answers": lambda: annotation_targets([[0, 1, None], [2, 2, 1], [None, 0, 0], [1, None, 1]]),
    "ranges": lambda **more: bag_targets(IDS, min_counts=LOW, max_counts=HIGH, **more),
    "noisy ranges": lambda **more: bag_targets(
        IDS, max_counts=HIGH, count_noise=1.5, noise_shape="gaussian", **more
    ),
    "thresholded": lambda **more: bag_targets(
        IDS, counts=NOISY, max_counts=2, count_noise=1.5, noise_shape="laplace", **more
    ),
    "withheld": lambda **more: bag_targets(
        IDS, counts=[1, np.nan, 4, np.nan], max_counts=2, **more
    ),
    "pools": lambda **more: pool_targets(IDS, [1, 0, 0, 1], 0.9, 0.95, **more),
    "sure pools": lambda **more: pool_targets(IDS, [1, 0, 0, 1], **more),
    "sample": lambda **more: bag_targets(IDS, [0.5, 0.1, 0.3, 0.9], population=100, **more),
    "sample of three classes": lambda **more: bag_targets(
        IDS, counts=[[20, 30, 50], [5, 5, 90], [40, 40, 20], [0, 50, 50]], population=100, **more
    ),
}


def bags_of(y):
    return read_supervision(y, n_rows=len(y), needs_counts=None).bags


def logits_for(bags, scale=1.5):
    return scale * np.random.default_rng(1).normal(size=(bags.n_rows, bags.n_outputs))


def test_every_such_likelihood_is_here():
    assert {type(likelihood_of(bags_of(make()).observed)) for make in KINDS.values()} == (
        OF_OTHER_OBSERVATIONS - {JointPools}  # see test_crossed.py
    )


@pytest.mark.parametrize("effect", [0, 0.4])
@pytest.mark.parametrize("kind", KINDS)
class TestEveryKind:
    def test_gradient_matches_finite_differences(self, kind, effect):
        bags = bags_of(KINDS[kind]())
        likelihood, logits = with_effect(likelihood_of(bags.observed), effect), logits_for(bags)
        expected = finite_differences(lambda z: likelihood(z, bags)[0], logits, step=1e-3)
        assert_allclose(likelihood(logits, bags)[1], expected, atol=2e-4)

    def test_finite_at_huge_logits(self, kind, effect):
        bags = bags_of(KINDS[kind]())
        likelihood = with_effect(likelihood_of(bags.observed), effect)
        for logits in (1000 * np.sign(logits_for(bags)), 1000 + 0 * logits_for(bags)):
            for sign in (1, -1):
                value, gradient = likelihood(sign * logits, bags)
                assert np.isfinite(value) and np.isfinite(gradient).all()
                assert_allclose(likelihood.posterior(sign * logits, bags).sum(axis=1), 1)

    def test_multiplicity_blocks_and_weights_are_copies(self, kind, effect, monkeypatch):
        if kind == "answers":
            pytest.skip("a row with answers has no multiplicity")
        copies = 1 + np.arange(len(IDS)) % 3
        bags = replace(bags_of(KINDS[kind](multiplicity=copies)), weights=np.full(4, 2.0))
        likelihood, logits = with_effect(likelihood_of(bags.observed), effect), logits_for(bags)
        expanded = replace(bags, index=IDS.repeat(copies), multiplicity=None, weights=None)
        value, gradient = likelihood(logits.repeat(copies, axis=0), expanded)
        monkeypatch.setattr(table, "_BLOCK_LOGITS", 4)
        assert len(bags.blocks) > 2
        collapsed = likelihood(logits, bags)
        assert collapsed[0] == pytest.approx(2 * value, abs=1e-4)
        assert_allclose(
            collapsed[1], 2 * np.add.reduceat(gradient, np.cumsum(copies) - copies), atol=1e-4
        )

    def test_tensorflow_agrees(self, kind, effect):
        tf = pytest.importorskip("tensorflow")
        from sklearn_llp.models._network.tensorflow_namespace import TensorFlow

        bags = bags_of(KINDS[kind]())
        likelihood, logits = with_effect(likelihood_of(bags.observed), effect), logits_for(bags)
        tensors = bags.with_arrays(
            {k: tf.constant(v) for k, v in bags.arrays().items()}, TensorFlow
        )
        for ours, theirs in zip(
            likelihood(logits, bags), likelihood(tf.constant(logits), tensors), strict=True
        ):
            assert_allclose(theirs, ours, atol=1e-5)


def enumerated(proba, chance_given_count):
    labels = np.array(list(itertools.product([0, 1], repeat=len(proba))))
    chances = np.prod(np.where(labels, proba, 1 - proba), axis=1) * chance_given_count(
        labels.sum(1)
    )
    return -np.log(chances.sum()), chances @ labels / chances.sum()


@pytest.mark.parametrize("scale", [0.1, 1.5, 6])
@pytest.mark.parametrize(
    ("kind", "chance", "tolerance"),
    [
        ("ranges", lambda bag, c: (LOW[bag] <= c) & (c <= HIGH[bag]), 1e-6),
        ("noisy ranges", lambda bag, c: stats.norm.cdf(HIGH[bag] + 0.5, c, 1.5), 0.1),
        (
            "pools",
            lambda bag, c: (
                np.abs(bag % 3 > 0) * 1.0 + (1 - 2 * (bag % 3 > 0)) * np.where(c, 0.9, 0.05)
            ),
            1e-9,
        ),
        ("sure pools", lambda bag, c: (c > 0) == (bag % 3 == 0), 1e-9),
    ],
)
def test_likelihood_and_posterior_match_enumeration(kind, chance, tolerance, scale):
    bags = bags_of(KINDS[kind]())
    likelihood, logits = likelihood_of(bags.observed), logits_for(bags, scale)
    losses, posterior = likelihood.evaluate(logits, bags)[0], likelihood.posterior(logits, bags)
    for bag in range(4):
        loss, expected = enumerated(expit(logits[bag == IDS, 0]), lambda c, bag=bag: chance(bag, c))
        assert losses[bag] == pytest.approx(loss, abs=tolerance)
        assert_allclose(posterior[bag == IDS, 1], expected, atol=tolerance)


@pytest.mark.parametrize(
    ("shape", "noise"), [("laplace", stats.laplace(0, 2)), ("gaussian", stats.norm(0, 8**0.5))]
)
@pytest.mark.parametrize(("size", "rate"), [(200, 0.005), (200, 0.3), (2000, 0.01), (5, 0.5)])
@pytest.mark.parametrize("published", [(10.25, 31.5), (11, 31)])
def test_noisy_counts_past_a_threshold_match_convolution(shape, noise, size, rate, published):
    options = {"max_counts": 10, "count_noise": 8**0.5, "multiplicity": np.full(3, size)}
    y = bag_targets(range(3), counts=[np.nan, *published], noise_shape=shape, **options)
    bags, counts = bags_of(y), np.arange(size + 1)
    threshold = 10 + 0.5 * (published[0] % 1 == 0)  # counts were rounded, or were not
    chances = [noise.cdf(threshold - counts)]
    for each in published:
        distances = np.abs(each - counts)
        chances.append(noise.sf(distances - 0.5) - noise.sf(distances + 0.5))
    expected = -np.log(chances @ stats.binom.pmf(counts, size, rate))
    logits = np.full((3, 1), np.log(rate / (1 - rate)))
    assert_allclose(likelihood_of(bags.observed).evaluate(logits, bags)[0], expected, atol=0.02)


def thresholded(noise, sizes, rng):
    """Publish the noisy counts above ten, of bags whose rates differ widely."""
    counts = rng.binomial(sizes, expit(rng.normal(-4.5, 1.5, len(sizes))))
    noisy = counts + noise.rvs(len(sizes), random_state=rng)
    options = {"max_counts": 10, "count_noise": 8**0.5, "multiplicity": sizes}
    return bag_targets(range(len(sizes)), counts=np.where(noisy > 10, noisy, np.nan), **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "noise"),
    [(LaplaceRanges, stats.laplace(0, 2)), (GaussianRanges, stats.norm(0, 8**0.5))],
)
def test_small_bags_show_the_shape_of_the_noise_and_large_ones_do_not(kind, noise, seed):
    rng = np.random.default_rng(seed)
    y = thresholded(noise, rng.geometric(0.1, 15_000), rng)
    assert type(bags_of(y).observed) is kind
    with pytest.raises(ValueError, match="noise_shape='laplace'"):
        thresholded(noise, np.full(2000, 200), rng)


def test_a_few_withheld_noisy_counts_need_the_shape_of_the_noise():
    with pytest.raises(ValueError, match="noise_shape='laplace'"):
        bag_targets(IDS, counts=NOISY, max_counts=2, count_noise=1.5)
    with pytest.raises(ValueError, match="noise_shape"):
        bag_targets(IDS, counts=LOW, count_noise=1.5, noise_shape="cauchy")


@pytest.mark.parametrize("scale", [0.5, 2, 8])
def test_power_sums_agree_with_fourier_inversion_wherever_they_claim_to(scale):
    rng = np.random.default_rng(0)
    ids, low = np.arange(300).repeat(rng.integers(30, 80, 300)), rng.integers(0, 20, 300)
    bags = bags_of(bag_targets(ids, min_counts=low, max_counts=low + rng.integers(1, 8, 300)))
    arguments = logits_for(bags, scale)[:, 0] - 2, bags.observed.low, bags.observed.high, bags
    (losses, posterior), expected = in_small_range(*arguments), in_range(*arguments)
    is_precise = ~np.isnan(losses)
    assert is_precise.mean() > 0.05 and is_precise.all() == (scale < 1)
    assert_allclose(losses[is_precise], expected[0][is_precise], atol=1e-5)
    assert_allclose(posterior[is_precise[ids]], expected[1][is_precise[ids]], atol=1e-5)


def by_convolution(logits, low, high):
    """Give −log P(low ≤ count ≤ high) from the count's whole distribution."""
    chances = functools.reduce(np.convolve, expit(np.column_stack([-logits, logits])))
    return -np.log(chances[low : high + 1].sum())


@pytest.mark.parametrize(
    ("centre", "scale", "low", "high", "tolerance"),
    [
        (0, 1, 30, 34, 1e-8),
        (-2, 1, 26, 60, 1e-8),
        (1, 2, 0, 30, 1e-6),
        (0, 8, 30, 34, 1e-3),  # these two counts have a variance of under 3
        (-4, 1, 1, 60, 3e-3),
    ],
)
def test_moments_give_the_chance_of_a_range_of_larger_counts(centre, scale, low, high, tolerance):
    bags = bags_of(bag_targets([0] * 60, min_counts=low, max_counts=high))
    likelihood, logits = likelihood_of(bags.observed), centre + logits_for(bags, scale)
    loss, gradient = likelihood(logits, bags)
    assert loss == pytest.approx(by_convolution(logits[:, 0], low, high), abs=tolerance)
    expected = finite_differences(lambda z: by_convolution(z[:, 0], low, high), logits)
    assert_allclose(gradient, expected, atol=tolerance)

    likelihood = with_effect(likelihood, 0.5)
    inside = likelihood._inside_bag(logits, bags)[0][:, 0]
    losses = np.array([by_convolution(inside + 0.5 * node, low, high) for node in NODES])
    assert likelihood(logits, bags)[0] == pytest.approx(-logsumexp(-losses, b=WEIGHTS), abs=0.005)


@pytest.mark.parametrize("size", [60, 5000, 1_000_000])
@pytest.mark.parametrize(
    "ends", [(0, 0.0001), (0.1, 0.19), (0.19, 0.21), (0.2, 1), (0.7, 1), (0, 1)]
)
def test_a_range_of_a_large_bag_matches_the_binomial(size, ends):
    low, high = np.floor(size * np.array(ends))
    bags = count_table(np.zeros(1, int), None, np.full(1, 1.0 * size), np.full(1, 1.0 * size))
    bags = replace(bags, observed=Ranges(np.array([low]), np.array([high])))
    expected = -logsumexp(stats.binom.logpmf(np.arange(low, high + 1), size, 0.2))
    loss = likelihood_of(bags.observed)(np.log([[0.25]]), bags)[0]
    assert loss == pytest.approx(expected, abs=1e-5, rel=1e-8)


@pytest.mark.parametrize(("size", "population", "least_gain"), [(6, 7, 0.05), (4, 100, -0.002)])
def test_the_posterior_of_a_sample_is_unbiased_and_no_worse_than_its_prior(
    size, population, least_gain
):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, population)) + rng.normal(size=(4000, 1)) - 2.5
    labels = rng.logistic(size=logits.shape) < logits
    ids = np.arange(4000).repeat(size)
    bags = bags_of(bag_targets(ids, counts=labels.sum(axis=1), population=population))
    logits, labels = logits[:, :size].ravel(), labels[:, :size].ravel()
    posterior = likelihood_of(bags.observed).posterior(logits[:, None], bags)[:, 1]
    assert posterior.mean() == pytest.approx(labels.mean(), abs=0.005)
    assert log_loss(labels, posterior) < log_loss(labels, expit(logits)) - least_gain


def test_the_loss_of_a_sample_is_on_average_that_of_its_population():
    logits, losses = np.random.default_rng(0).normal(size=(7, 1)), []
    y = bag_targets([0] * 3, counts=[5], population=7)
    bags = bags_of(y)
    likelihood = likelihood_of(bags.observed)
    for shift in (0, 1):
        samples = itertools.combinations(logits + shift, 3)
        losses.append(np.mean([likelihood(np.array(each), bags)[0] for each in samples]))
    whole = [(5 / 7 - expit(logits + shift).mean()) ** 2 for shift in (0, 1)]
    variance = likelihood.sensitivity(logits[:3], bags)[1][0, 0] / 9
    assert np.diff(losses) == pytest.approx(np.diff(whole) / (2 * variance))


NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS /= WEIGHTS.sum()


@pytest.mark.parametrize("effect", [0.3, 1.0])
@pytest.mark.parametrize("logit", [-8, -3, 0, 1.5])
def test_logits_are_those_of_a_row_in_a_new_bag(effect, logit):
    likelihood = with_effect(CountLikelihood(), effect)
    inside = likelihood._inside_bag(np.full((2, 1), 1.0 * logit), one_bag([1, 1]))[0][0, 0]
    assert WEIGHTS @ expit(inside + effect * NODES) == pytest.approx(expit(logit), rel=0.03)


@pytest.mark.parametrize("effect", [0.2, 1.0])
@pytest.mark.parametrize("counts", [(8, 0), (5, 3), (1, 7), (20, 10)])
@pytest.mark.parametrize("noise", [None, np.array([1.0])])
def test_an_effect_on_two_classes_matches_dense_quadrature(effect, counts, noise):
    bags = one_bag(counts, noise=noise)
    logits, likelihood = logits_for(bags), with_effect(CountLikelihood(), effect)
    inside = likelihood._inside_bag(logits, bags)[0]
    chances = np.exp([-CountLikelihood()(inside + effect * node, bags)[0] for node in NODES])
    assert likelihood(logits, bags)[0] == pytest.approx(-np.log(WEIGHTS @ chances), abs=2e-3)
    each = [CountLikelihood().posterior(inside + effect * node, bags) for node in NODES]
    expected = np.average(each, axis=0, weights=WEIGHTS * chances)
    assert_allclose(likelihood.posterior(logits, bags), expected, atol=2e-3)


@pytest.mark.parametrize("counts", [(10, 10, 10), (25, 5, 0)])
def test_an_effect_on_three_classes_matches_simulation(counts):
    bags, likelihood = one_bag(counts), with_effect(CountLikelihood(), 0.7)
    logits, rng = logits_for(bags, 1), np.random.default_rng(0)
    inside = likelihood._inside_bag(logits, bags)[0]
    shifted = inside + 0.7 / np.sqrt(2) * rng.normal(size=(3000, 1, 3))
    assert_allclose(softmax(shifted, axis=2).mean(axis=0), softmax(logits, axis=1), atol=0.015)
    many = count_table(
        np.arange(3000).repeat(30), np.tile(1.0 * np.array(counts), (3000, 1)), np.full(3000, 30.0)
    )
    losses = CountLikelihood().by_bag(shifted.reshape(-1, 3), many)[0]
    assert likelihood(logits, bags)[0] == pytest.approx(np.log(3000) - logsumexp(-losses), abs=0.2)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_gradient_with_an_effect_and_noisy_counts(n_classes):
    logits, bags = random_bags(np.random.default_rng(0), n_classes, (1, 4, 6))
    bags = replace(bags, observed=Counts(bags.observed.counts, np.array([0, 2.0, 0])))
    likelihood = with_effect(CountLikelihood(), 0.5).for_training()
    expected = finite_differences(lambda z: likelihood(z, bags)[0], logits)
    assert_allclose(likelihood(logits, bags)[1], expected, atol=2e-4)
