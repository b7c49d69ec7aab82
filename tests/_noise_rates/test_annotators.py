"""Rules, annotators who err together, and trusted labels, against simulated truths."""

import pickle

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from sklearn_llp import (
    BagLikelihoodClassifier,
    NoisyLabelClassifier,
    annotation_targets,
    infer_labels,
)
from sklearn_llp.datasets import flip_labels
from sklearn_llp.metrics import bag_scorer
from sklearn_llp.model_selection import BagGridSearchCV

X, LABELS = linear_data(1500, strength=6)
IS_TRUSTED = np.arange(1500) < 150
TRUSTED = np.where(IS_TRUSTED, LABELS, np.nan)


def flipped(rate, seed, labels=LABELS):
    return flip_labels(labels, rate, random_state=seed)


def rule(label, hits, misses, seed):
    fires = np.random.default_rng(100 + seed).random(1500) < np.where(label == LABELS, hits, misses)
    return np.where(fires, label, np.nan)


def targets(columns, **options):
    return annotation_targets(np.column_stack(columns), **options)


RULES = [rule(label, 0.4, 0.04, seed) for seed, label in enumerate([1, 1, 1, 1, 0, 0])]
CAREFUL, SHARED = [flipped(0.1, 1), flipped(0.1, 2)], flipped(0.3, 3)


def test_rules_that_name_one_class_do_as_well_as_a_vote():
    y, is_covered = targets(RULES), ~np.isnan(RULES).all(axis=0)
    vote = np.nanmean(np.array(RULES)[:, is_covered], axis=0)
    by_vote = 1 - np.abs(np.sign(vote - 0.5) / 2 + 0.5 - LABELS[is_covered]).mean()
    assert np.mean((infer_labels(y).labels == LABELS)[is_covered]) > by_vote
    assert NoisyLabelClassifier().fit(X, y).score(X, LABELS) > 0.87


def test_a_person_measures_the_rules():
    fitted = NoisyLabelClassifier().fit(X, targets([*RULES, CAREFUL[0]]))
    expected = [[0.04, 0.4]] * 4 + [[0.4, 0.04]] * 2 + [[1, 1]]
    assert_allclose(fitted.annotator_coverage_, expected, atol=0.08)
    assert_allclose(fitted.annotator_reliability_, 0.9, atol=0.05)


def test_silence_alone_shows_a_class_that_only_trusted_labels_name():
    y = targets(RULES[:4], trusted=TRUSTED)
    assert not infer_labels(y).labels[np.isnan(RULES[:4]).all(axis=0) & ~IS_TRUSTED].any()
    assert NoisyLabelClassifier().fit(X, y).score(X, LABELS) > 0.87


def test_a_person_who_skips_one_class_tells_by_skipping():
    skips = np.random.default_rng(0).random(1500) < np.where(LABELS, 0.7, 0.1)
    y = targets([*CAREFUL, np.where(skips, np.nan, SHARED)])
    assert_allclose(NoisyLabelClassifier().fit(X, y).annotator_coverage_[2], [0.9, 0.3], atol=0.06)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([SHARED] * 5, id="copies"),
        pytest.param([flipped(0.04, seed, SHARED) for seed in range(10, 15)], id="near copies"),
        pytest.param([0 * LABELS] * 5, id="one answer"),
        pytest.param(
            [flipped(0.02, seed, 0 * LABELS + (X[:, 3] > 2.5)) for seed in range(10, 15)],
            id="nearly one",
        ),
        pytest.param([rule(0, 0.6, 0.6, seed) for seed in range(5)], id="one answer or none"),
    ],
)
def test_careful_annotators_are_not_outvoted(others):
    y = targets([*CAREFUL, flipped(0.15, 4), *others])
    assert np.mean(infer_labels(y).labels == LABELS) > 0.94


def test_trusted_labels_stand_and_show_the_errors_that_all_share():
    y = targets([flipped(0.1, seed, SHARED) for seed in range(10, 16)], trusted=TRUSTED)
    consensus, fitted = infer_labels(y), NoisyLabelClassifier().fit(X, y)
    for proba in consensus.proba, fitted.posterior_proba(X, y):
        assert_array_equal(proba[IS_TRUSTED, 1], LABELS[IS_TRUSTED])
        right = np.mean((proba.argmax(axis=1) == LABELS)[~IS_TRUSTED])
        assert proba[~IS_TRUSTED].max(axis=1).mean() < right + 0.08


def test_one_column_of_answers():
    recorded = flipped({1: 0.3, 0: 0.1}, 0)
    by_labels = NoisyLabelClassifier().fit(X, recorded)
    by_answers = NoisyLabelClassifier().fit(X, annotation_targets(recorded))
    assert_allclose(by_answers.noise_matrix_, by_labels.noise_matrix_, atol=1e-6)
    y = annotation_targets(recorded, trusted=TRUSTED)
    expected = [[0.9, 0.1], [0.3, 0.7]]
    assert_allclose(NoisyLabelClassifier().fit(X, y).noise_matrix_, expected, atol=0.05)


@pytest.mark.parametrize("trusted", [None, TRUSTED], ids=["alone", "trusted"])
def test_one_column_of_answers_stays_with_its_rows_when_they_are_shuffled(trusted):
    recorded = np.where(np.arange(1500) % 10, flipped({1: 0.3, 0: 0.1}, 0), np.nan)
    y, order = (
        annotation_targets(recorded, trusted=trusted),
        np.random.default_rng(0).permutation(1500),
    )
    shuffled = NoisyLabelClassifier().fit(X[order], y[order])
    assert_allclose(shuffled.noise_matrix_, [[0.9, 0.1], [0.3, 0.7]], atol=0.05)
    assert_allclose(shuffled.coef_, NoisyLabelClassifier().fit(X, y).coef_, atol=0.01)


def test_an_item_that_everyone_answers_pads_no_other_row():
    rows, who = np.r_[np.arange(1, 1000), np.zeros(500, int)], np.r_[np.arange(999) % 500, :500]
    y = annotation_targets(rows % 2, rows=rows, annotators=who)
    assert len(pickle.dumps(y)) < 100 * len(rows)


def test_shares_from_rules_are_corrected_by_the_trusted_rows():
    rules = [np.where(X[:, 0] > 0, 1, np.nan), np.where(X[:, 1] < -1, 0, np.nan)]
    y = targets(rules, trusted=TRUSTED)
    means = NoisyLabelClassifier().fit(X, y).group_means(X, y)
    assert means.low[0] < LABELS.mean() < means.high[0]  # of all rows, answered or not
    assert 0.01 < means.standard_error[0] < 0.5 / np.sqrt(IS_TRUSTED.sum())


def test_shares_are_corrected_for_errors_that_all_annotators_make():
    shared = flipped({0: 0.3}, 0)
    y = targets([flipped(0.03, seed, shared) for seed in range(1, 5)], trusted=TRUSTED)
    means = NoisyLabelClassifier().fit(X, y).group_means(X, y, by=X[:, 1] > 0)
    truth = [LABELS[is_above == (X[:, 1] > 0)].mean() for is_above in (False, True)]
    assert np.all(np.abs(means.value - truth) < 3 * means.standard_error)
    assert abs(np.mean(means.value - truth)) < (shared.mean() - LABELS.mean()) / 3
    assert np.all(means.standard_error < 0.06)


PEOPLE = [flipped(0.2, 1), flipped(0.3, 2)]
TRUE_COEF = LogisticRegression(C=1e3).fit(X, LABELS).coef_


def slope(estimator):
    return np.vdot(estimator.coef_, TRUE_COEF) / np.vdot(TRUE_COEF, TRUE_COEF)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([], id="none"),
        pytest.param([rule(1, 0.3, 0.02, 0)], id="a rule"),
        pytest.param([np.where(X[:, 0] > 0.5, 1, np.nan)], id="a rule on a feature"),
        pytest.param([SHARED] * 4, id="copies"),
    ],
)
def test_coefficients_keep_their_size_and_narrow_intervals_beside_other_annotators(others):
    y = targets([*PEOPLE, *others])
    fitted = NoisyLabelClassifier().fit(X, y)
    found = fitted.coef_intervals(X, y).coef
    assert slope(fitted) == pytest.approx(1, abs=0.2)
    assert np.all((found.low < TRUE_COEF) & (found.high > TRUE_COEF))
    assert np.all(found.standard_error < np.abs(TRUE_COEF).max() / 5)


def test_a_rule_does_not_flatten_the_plain_likelihood():
    people = [*CAREFUL, flipped(0.2, 4)]
    alone, with_rule = (
        BagLikelihoodClassifier().fit(X, targets(columns))
        for columns in (people, [*people, RULES[0]])
    )
    assert slope(with_rule) == pytest.approx(slope(alone), abs=0.1)


@pytest.mark.parametrize("n_careless", range(3))
def test_good_annotators_are_not_taken_for_copies(n_careless):
    good, careless = [flipped(0.05, seed) for seed in range(4, 8)], [PEOPLE[1], SHARED]
    consensus = infer_labels(targets([*good, *careless[:n_careless]]))
    assert np.mean(consensus.labels == LABELS) > 0.985
    assert consensus.proba.max(axis=1).mean() > 0.98


def test_rows_that_are_hard_for_everyone_leave_the_consensus_unsure_and_the_slope_whole():
    rng = np.random.default_rng(0)
    ease = 2 + 2 * rng.normal(size=1500)
    y = targets([LABELS ^ (rng.logistic(size=1500) > ease) for _ in range(6)])
    fitted = NoisyLabelClassifier().fit(X, y)
    assert slope(fitted) == pytest.approx(1, abs=0.3)
    for proba, excess in (infer_labels(y).proba, 0.08), (fitted.posterior_proba(X, y), 0.03):
        right = np.mean(proba.argmax(axis=1) == LABELS)
        assert proba.max(axis=1).mean() == pytest.approx(right, abs=excess)


def test_a_descent_that_stopped_early_is_not_taken_for_hard_rows():
    # Independent, careless answers about a rare class have a very flat likelihood.
    rng, n_rows = np.random.default_rng(5), 12_000
    labels, rates = rng.choice(2, n_rows, p=[1 / 51, 50 / 51]), rng.uniform(0.1, 0.5, 30)
    steps = np.column_stack([np.arange(n_rows), rng.integers(1, 10, (n_rows, 2))])
    rows, who = np.repeat(np.arange(n_rows), 3), steps.cumsum(axis=1).ravel() % 30
    answers = labels[rows] ^ (rng.random(len(rows)) < rates[who])
    consensus = infer_labels(annotation_targets(answers, rows=rows, annotators=who))
    assert consensus.proba.max(axis=1).mean() > 0.88


@pytest.mark.parametrize(("n_annotators", "share", "seed"), [(30, 0.02, 0), (300, 0.05, 0)])
def test_a_rare_class_keeps_its_share_among_careless_annotators(n_annotators, share, seed):
    rng = np.random.default_rng(seed)
    labels, rows = rng.random(12_000) < share, np.arange(12_000).repeat(3)
    steps = rng.integers(1, n_annotators // 3, (12_000, 3))
    who = (rows + steps.cumsum(axis=1).ravel()) % n_annotators
    answers = labels[rows] ^ (rng.random(len(rows)) < rng.uniform(0.1, 0.5, n_annotators)[who])
    found = infer_labels(annotation_targets(1 * answers, rows=rows, annotators=who))
    assert share / 2 < found.proba[:, 1].mean() < 2 * share
    assert np.mean(found.labels == labels) > 1 - share - 0.01


@pytest.mark.parametrize("columns", [[*CAREFUL, SHARED], CAREFUL[:1]], ids=["crowd", "column"])
def test_weights_of_answered_rows_are_copies(columns):
    table = np.column_stack(columns)[:600]
    y, weights = annotation_targets(table), np.where(table[:, 0] == 1, 3, np.arange(600) % 2)
    rows = np.random.default_rng(0).permutation(np.arange(600).repeat(weights))
    copies = annotation_targets(table[rows])
    expected = NoisyLabelClassifier().fit(X[rows], copies)
    resampled = NoisyLabelClassifier().fit(X[rows], y[rows])
    assert_allclose(resampled.coef_, expected.coef_, atol=1e-6)
    assert_allclose(
        resampled.posterior_proba(X[rows], y[rows]), expected.posterior_proba(X[rows], copies), 1e-5
    )
    weighted = NoisyLabelClassifier().fit(X[:600], y, sample_weight=weights)
    assert_allclose(weighted.annotator_matrices_, expected.annotator_matrices_, atol=0.03)
    assert np.abs(weighted.predict_proba(X) - expected.predict_proba(X)).mean() < 0.02
    for scorer in NoisyLabelClassifier.score, bag_scorer("accuracy"):
        score = scorer(expected, X[:600], y, sample_weight=weights)
        assert score == pytest.approx(scorer(expected, X[rows], copies), abs=0.005)


def test_a_search_passes_on_the_weights_of_answered_rows():
    y, weights = targets(CAREFUL)[:200], 1 + 2 * LABELS[:200]
    search = BagGridSearchCV(BagLikelihoodClassifier(), {"random_state": [0]}, cv=2)
    search.fit(X[:200], y, sample_weight=weights)
    expected = BagLikelihoodClassifier(random_state=0).fit(X[:200], y, sample_weight=weights)
    assert_allclose(search.best_estimator_.coef_, expected.coef_)
