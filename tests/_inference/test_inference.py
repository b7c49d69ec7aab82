"""posterior_proba against enumeration, and coef_intervals on awkward data."""

import itertools

import numpy as np
import pytest
from bag_helpers import bag_table, count_table, draw_labels, linear_data, one_bag, shares
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    bag_targets,
)
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.exceptions import CutBagsWarning, UninformativeBagsWarning

pytestmark = pytest.mark.filterwarnings("error")


def enumerated(proba, likelihood_of_counts):
    n_rows, n_classes = proba.shape
    labels = np.eye(n_classes)[list(itertools.product(range(n_classes), repeat=n_rows))]
    chances = np.prod(np.sum(labels * proba, axis=2), axis=1)
    chances = chances * likelihood_of_counts(labels.sum(axis=1))
    return np.tensordot(chances / chances.sum(), labels, axes=1)


posterior = CountLikelihood().posterior


@pytest.mark.parametrize("scale", [0.0, 1.5, 8.0])
@pytest.mark.parametrize("counts", [(1, 1), (0, 3), (2, 1), (4, 4), (1, 9), (7, 3)])
def test_two_classes_are_exact(counts, scale):
    logits = scale * np.random.default_rng(0).normal(size=(sum(counts), 1))
    truth = enumerated(expit(logits * [-1, 1]), lambda c: (c == counts).all(axis=1))
    assert_allclose(posterior(logits, one_bag(counts)), truth, atol=1e-7)


@pytest.mark.parametrize("count", [1, 7, 12, 20, 150, 399])
def test_large_bags_of_collapsed_rows_are_exact(count):
    logits, copies = np.array([[-1.0], [1.5]]), np.array([250.0, 150.0])
    bags = count_table(
        np.zeros(2, int), np.array([[400.0 - count, count]]), np.array([400.0]), copies
    )
    first = stats.nchypergeom_fisher(400, 250, count, np.exp(-2.5)).mean()
    assert_allclose(posterior(logits, bags)[:, 1] * copies, [first, count - first], rtol=1e-6)


@pytest.mark.parametrize("counts", [(1, 1, 0), (1, 1, 1), (2, 3, 2), (0, 0, 4), (5, 1, 1)])
def test_more_classes_are_close_and_keep_their_counts(counts):
    logits = 1.5 * np.random.default_rng(1).normal(size=(sum(counts), 3))
    result = posterior(logits, one_bag(counts))
    truth = enumerated(softmax(logits, axis=1), lambda c: (c == counts).all(axis=1))
    assert_allclose(result, truth, atol=0.05)
    assert_allclose(result.sum(axis=0), counts, atol=1e-7)
    assert result.min() >= 0 and result.max() <= 1


@pytest.mark.parametrize("count", [-2.0, 3.3, 9.5])
def test_noisy_counts_are_believed_only_in_part(count):
    logits = np.random.default_rng(2).normal(size=(8, 1))
    truth = enumerated(expit(logits * [-1, 1]), lambda c: stats.norm.pdf(c[:, 1], count, 1.5))
    result = posterior(logits, one_bag((8 - count, count), noise=np.array([1.5**2])))
    assert_allclose(result, truth, atol=0.02)


def test_with_flipped_labels_it_is_of_the_true_class():
    X, labels = linear_data(600)
    y = bag_targets(*make_bags(flip_labels(labels, 0.2, random_state=0), 3, random_state=0))
    classifier = NoisyLabelClassifier(noise_rates={1: 0.3, 0: 0.1}).fit(X, y)

    def chance_of_two(true):
        kept = stats.binom.pmf(np.arange(3), true[:, 1:], 0.7)
        return np.sum(kept * stats.binom.pmf(2 - np.arange(3), true[:, :1], 0.1), axis=1)

    truth = enumerated(classifier.predict_proba(X[:5]), chance_of_two)
    assert_allclose(classifier.posterior_proba(X[:5], [0] * 5, {0: 0.4}), truth, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", [1, 300])
def test_it_sums_to_fractional_counts_whatever_the_logits(n_classes, scale):
    rng = np.random.default_rng(3)
    index, copies = rng.permutation(np.arange(300) % 40), rng.uniform(0.5, 3, 300)
    logits = scale * rng.normal(size=(300, 1 if n_classes == 2 else 3))
    for multiplicity in (None, copies):
        bags = bag_table(index, rng.integers(n_classes, size=300), n_classes, multiplicity)
        result = posterior(logits, bags)
        assert_allclose(bags.total(result), bags.observed.counts, atol=1e-6)
        assert_allclose(result.sum(axis=1), 1)
        assert result.min() >= 0


@pytest.mark.parametrize("estimator", [BagLikelihoodClassifier, DAClassifier])
def test_it_beats_predict_proba_in_every_call_form(estimator):
    X, codes = linear_data(800, strength=1.0)
    labels = np.array(["no", "yes"])[codes]
    ids, proportions = make_bags(labels, 4, random_state=0)
    classifier = estimator().fit(X, ids, proportions)
    result = classifier.posterior_proba(X, ids, proportions)
    assert np.mean(result.argmax(axis=1) == codes) > classifier.score(X, labels) + 0.05
    assert_allclose(classifier.posterior_proba(X, bag_targets(ids, proportions)), result)
    assert_allclose(classifier.posterior_proba(X, bag_ids=ids, proportions=proportions), result)
    assert_allclose(classifier.posterior_proba(X, labels), np.eye(2)[codes])


def test_labelled_weightless_and_cut_rows():
    X, labels = linear_data(400)
    ids = np.arange(400) // 8
    known = np.where(np.arange(400) % 50 == 9, labels, None)
    y = bag_targets(ids, shares(ids, labels), labels=known)
    classifier = BagLikelihoodClassifier().fit(X, y)
    result, prior = classifier.posterior_proba(X, y), classifier.predict_proba(X)
    assert_allclose(result[9::50, 1], labels[9::50])
    assert_allclose(np.bincount(ids, result[:, 1]), np.bincount(ids, labels), atol=1e-7)
    with pytest.warns(CutBagsWarning):
        cut = classifier.posterior_proba(X[3:], y[3:])
    assert_allclose(cut, np.vstack([prior[3:8], result[8:]]))
    weighted = classifier.posterior_proba(X[:3], [0] * 3, {0: 1.0}, sample_weight=[1, 0, 2])
    assert_allclose(weighted[:, 1], [1, prior[1, 1], 1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("count_noise", [0.0, 1.0])
def test_collapsed_rows_equal_the_expanded_table(n_classes, count_noise):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300, 2))
    ids, copies = np.arange(300) // 3, rng.integers(1, 5, size=300)
    rows = np.repeat(np.arange(300), copies)
    labels = draw_labels(rng, softmax(X[rows] @ np.eye(2, n_classes), axis=1))
    counts = bag_table(ids[rows], labels, n_classes).observed.counts
    given = {"counts": counts + count_noise * rng.normal(size=counts.shape)}
    collapsed = X, bag_targets(ids, **given, count_noise=count_noise, multiplicity=copies)
    expanded = X[rows], bag_targets(ids[rows], **given, count_noise=count_noise)
    classifier = BagLikelihoodClassifier().fit(*collapsed)
    result = classifier.posterior_proba(*collapsed)
    assert_allclose(result[rows], classifier.posterior_proba(*expanded), atol=1e-7)
    first, second = classifier.coef_intervals(*collapsed), classifier.coef_intervals(*expanded)
    assert_allclose(
        [first.coef.low, first.coef.high], [second.coef.low, second.coef.high], rtol=1e-3
    )


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.NoiseRatesWarning")
def test_fitted_noise_rates_widen_the_intervals():
    X, labels = linear_data(3000)
    noisy = flip_labels(labels, 0.2, random_state=0)
    fitted = NoisyLabelClassifier().fit(X, noisy)
    given = NoisyLabelClassifier(noise_rates=fitted.noise_matrix_).fit(X, noisy)
    wide, narrow = (each.coef_intervals(X, noisy).coef.standard_error for each in (fitted, given))
    assert np.max(wide / narrow) > 1.5


def test_features_that_cannot_be_told_apart_are_named():
    pd = pytest.importorskip("pandas")
    X, labels = linear_data(600, n_features=2)
    flag = (X[:, 1] > 0).astype(float)
    table = pd.DataFrame({"age": X[:, 0], "yes": flag, "no": 1 - flag, "one": 1.0})
    classifier = BagLikelihoodClassifier().fit(table, labels)
    with (
        pytest.warns(UserWarning, match=r"\['yes', 'no'\] are linearly dependent"),
        pytest.warns(UninformativeBagsWarning, match=r"\['one'\]"),
    ):
        result = classifier.coef_intervals(table, labels)
    fewer = table[["age", "yes"]]
    plain = BagLikelihoodClassifier().fit(fewer, labels).coef_intervals(fewer, labels).coef
    contrasts = np.array([[1, 0, 0], [0, 1, -1]])
    errors = np.sqrt(np.diag(contrasts @ result.covariance[:3, :3] @ contrasts.T))
    assert_allclose(errors, plain.standard_error[0], rtol=0.02)
    assert np.isinf(result.coef.high[0, 3])
    assert "age" in repr(result) and "<table>" in result._repr_html_()


def test_what_cannot_be_inferred_is_refused():
    X, labels = linear_data(200, n_features=2, strength=0.5)
    for method in ("posterior_proba", "coef_intervals", "summary", "group_means"):
        with pytest.raises(NotFittedError):
            getattr(BagLikelihoodClassifier(), method)(X, labels)
    with pytest.raises(ValueError, match="BagLikelihoodClassifier"):
        EasyLLPClassifier().fit(X, labels).coef_intervals(X, labels)
    classifier = BagLikelihoodClassifier().fit(X, labels)
    with pytest.warns(UninformativeBagsWarning, match="only 25 bags"):
        classifier.coef_intervals(X, *make_bags(labels, 8, random_state=0))
    with pytest.raises(ValueError, match="confidence"):
        classifier.coef_intervals(X, labels, confidence=1)


@pytest.mark.parametrize("method", ["posterior_proba", "coef_intervals", "summary", "group_means"])
def test_dask_rows_are_refused(method):
    X, labels = linear_data(100)
    lazy = pytest.importorskip("dask.array").from_array(X)
    with pytest.raises(ValueError, match=f"{method} needs rows in memory"):
        getattr(BagLikelihoodClassifier().fit(X, labels), method)(lazy, labels)
