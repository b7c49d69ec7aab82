"""The likelihood's metrics and the test of random bags, on targets that are not plain counts."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sklearn_llp import bag_targets, combine_targets, pool_targets
from sklearn_llp.diagnostics import check_random_bags
from sklearn_llp.metrics import bag_log_loss, bag_scorer, estimate_metrics

SIZE = 6


def draw(n_bags, seed=0):
    """Give rows, their true probabilities and their labels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(SIZE * n_bags, 2))
    truth = expit(X @ [1.5, -1.5] - 2)
    return X, truth, (rng.random(len(X)) < truth).astype(int)


def counted(ids, labels):
    return bag_targets(ids, counts=np.bincount(ids, labels))


def withheld(ids, labels):
    counts = np.bincount(ids, labels)
    return bag_targets(ids, counts=np.where(counts < 2, np.nan, counts), max_counts=1)


def pooled(ids, labels):
    return pool_targets(ids, np.bincount(ids, labels) > 0)


def sampled(ids, labels):
    unseen = np.bincount(ids, draw(len(ids) // SIZE, seed=[*labels[:60]])[2])
    return bag_targets(ids, counts=np.bincount(ids, labels) + unseen, population=2 * SIZE)


def crossed(ids, labels):
    across = np.arange(len(ids)) % (len(ids) // SIZE)
    return combine_targets(counted(across, labels), counted(ids, labels))


def crossed_kinds(ids, labels):
    across = np.arange(len(ids)) % (len(ids) // SIZE)
    return combine_targets(pooled(across, labels), withheld(ids, labels))


KINDS = [withheld, pooled, sampled, crossed, crossed_kinds]
X, TRUTH, LABELS = draw(600)
IDS = np.arange(len(X)) // SIZE


@pytest.mark.parametrize(
    ("kind", "seen"), [(withheld, [1, 1, 2, 3, 4, 5, 6]), (pooled, [0] + [1] * 6)]
)
def test_the_gain_is_that_of_enumeration_over_the_likeliest_constant(kind, seen):
    seen, counts = np.array(seen), np.bincount(IDS, LABELS).astype(int)
    is_possible = seen == seen[counts, None]

    def loss(chances):
        return -np.log(np.sum(chances * is_possible, axis=1)).mean()

    outcomes = (np.arange(2**SIZE)[:, None] >> np.arange(SIZE)) & 1
    proba = TRUTH.reshape(-1, 1, SIZE)
    chances = np.where(outcomes, proba, 1 - proba).prod(axis=2) @ np.eye(7)[outcomes.sum(axis=1)]
    constant = minimize_scalar(lambda p: loss(stats.binom.pmf(range(7), SIZE, p)), bounds=(0, 1))
    report = estimate_metrics(kind(IDS, LABELS), TRUTH)
    close = 1e-5 if kind is pooled else 1e-2  # a count's likelihood is a saddlepoint approximation
    assert report["bag_log_loss"].value == pytest.approx(loss(chances), abs=close)
    assert report["likelihood_gain"].value == pytest.approx(constant.fun - loss(chances), abs=close)
    at_best = bag_log_loss(kind(IDS, LABELS), np.full(len(X), constant.x))
    assert report["prior_bag_log_loss"].value == pytest.approx(at_best, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_only_useful_probabilities_gain(kind):
    y, model = kind(IDS, LABELS), LogisticRegression().fit(X, LABELS)
    proba = model.predict_proba(X)
    report = estimate_metrics(y, proba)
    assert report["likelihood_gain"].low > 0
    assert report["bag_log_loss"].value == pytest.approx(bag_log_loss(y, proba))
    assert bag_scorer("likelihood_gain")(model, X, y) == report["likelihood_gain"].value
    assert estimate_metrics(y, proba[::-1])["likelihood_gain"].high < 0

    assert f"From {len(X):,} rows" in repr(report)
    with pytest.raises(KeyError, match=r"need one report.*likelihood_gain"):
        report["accuracy"]


def test_no_constant_gains_on_withheld_counts_of_natural_bags():
    rng, ids = np.random.default_rng(0), np.arange(400) // 4
    labels = rng.random(400) < expit(2 * rng.normal(size=100)[ids] - 2)
    y, rates = withheld(ids, labels), labels.mean() * np.array([0.9, 1, 1.1])
    gains = [estimate_metrics(y, np.full(len(y), rate))["likelihood_gain"].value for rate in rates]
    assert -5e-3 < max(gains) < 1e-4


@pytest.mark.parametrize("kind", [withheld, pooled, sampled, crossed])
def test_intervals_cover_the_gain_and_random_bags_pass(kind):
    ids, gains, p_values = IDS[: 150 * SIZE], [], []
    for seed in range(60):
        rows, truth, labels = draw(150, seed)
        y = kind(ids, labels)
        gains.append(estimate_metrics(y, truth**0.8)["likelihood_gain"])
        p_values.append(check_random_bags(rows, y).p_value)
    values = [each.value for each in gains]
    assert np.mean([each.low < np.mean(values) < each.high for each in gains]) >= 0.88
    ratio = np.mean([each.standard_error for each in gains]) / np.std(values)
    assert 0.8 < ratio < (1.7 if kind is crossed else 1.25)
    assert np.mean(np.less(p_values, 0.05)) <= 0.12


def test_a_report_that_is_given_twice_tells_no_more():
    y = counted(IDS, LABELS)
    once, twice = (estimate_metrics(each, TRUTH) for each in (y, combine_targets(y, y)))
    assert list(twice) == list(once.count_metrics)
    for name, estimate in twice.items():
        assert estimate.value == pytest.approx(once[name].value)
        assert estimate.standard_error == pytest.approx(once[name].standard_error, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_bags_that_follow_a_feature_are_found(kind):
    order = np.argsort(X[:, 0] + 2 * np.random.default_rng(1).normal(size=len(X)))
    result = check_random_bags(X[order], kind(IDS, LABELS[order]))
    assert result.features_p_value < 1e-6
    assert ("in report 1" in result.message) == (kind in (crossed, crossed_kinds))


def test_the_counts_of_one_report_are_tested_beside_another_kind():
    by_label = np.argsort(np.argsort(LABELS, kind="stable")) // SIZE
    result = check_random_bags(
        None, combine_targets(pooled(IDS, LABELS), counted(by_label, LABELS))
    )
    assert result.counts_p_value < 1e-6
    with pytest.raises(ValueError, match="Pass an X"):
        check_random_bags(None, withheld(IDS, LABELS))


def test_collapsed_and_labelled_rows_are_tested_as_in_their_own_report():
    copies = np.random.default_rng(0).integers(1, 4, len(X))
    known = np.where(np.arange(len(X)) % 17 == 0, LABELS, None)
    counts = np.bincount(IDS, copies * LABELS)
    y = bag_targets(IDS, counts=counts, multiplicity=copies, labels=known)
    once, twice = (check_random_bags(X, each) for each in (y, combine_targets(y, y)))
    assert twice.message.endswith(once.message.partition("): ")[2])
    assert twice.counts_p_value == pytest.approx(min(1, 2 * once.counts_p_value), rel=1e-6, abs=0)
