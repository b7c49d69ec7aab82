"""Finding wrong labels."""

import numpy as np
import pandas as pd
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_llp import NoisyLabelClassifier, annotation_targets
from sklearn_llp.datasets import flip_labels
from sklearn_llp.diagnostics import find_label_issues, label_issues_from_predictions
from sklearn_llp.models import Smooth

X, LABELS = linear_data(1500, n_classes=3, strength=10)
FLIPPED = flip_labels(LABELS, [[0.7, 0.3, 0], [0, 1, 0], [0.1, 0, 0.9]], random_state=0)
IS_WRONG = FLIPPED != LABELS


@pytest.mark.parametrize(
    "estimator",
    [
        NoisyLabelClassifier(),
        NoisyLabelClassifier(noise_rates={0: 0.3, 2: 0.1}),
        NoisyLabelClassifier(Smooth(["linear", "curves"])),
        make_pipeline(StandardScaler(), NoisyLabelClassifier()),
        LogisticRegression(),
        RandomForestClassifier(30, random_state=0),
    ],
    ids=repr,
)
def test_flips_are_found_and_their_chances_add_up(estimator):
    issues = find_label_issues(estimator, X, FLIPPED)
    assert f1_score(IS_WRONG, issues.is_issue) > 0.7
    assert issues.error_proba.mean() == pytest.approx(IS_WRONG.mean(), abs=0.05)
    assert np.mean((issues.suggested_label == LABELS)[issues.is_issue & IS_WRONG]) > 0.9
    assert_array_equal(issues.suggested_label != FLIPPED, issues.is_issue)
    assert not hasattr(estimator, "classes_")


def test_errors_that_depend_on_the_row_are_found():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=3000)
    rows = 4 * np.eye(4)[labels] + rng.normal(size=(3000, 4))
    blur = 1.5 * np.exp(0.7 * rng.normal(size=(3000, 1)))
    recorded = (rows + blur * rng.normal(size=rows.shape)).argmax(axis=1)
    issues = find_label_issues(NoisyLabelClassifier(), rows, recorded)
    assert f1_score(recorded != labels, issues.is_issue) > 0.9


def test_predictions_give_the_same_as_the_model_that_made_them():
    proba = cross_val_predict(LogisticRegression(), X, FLIPPED, method="predict_proba")
    issues = label_issues_from_predictions(FLIPPED, proba)
    expected = find_label_issues(LogisticRegression(), X, FLIPPED)
    assert np.mean(issues.is_issue == expected.is_issue) > 0.98
    names = np.array(["a", "b", "c"])
    table = pd.DataFrame(proba, np.arange(1500)[::-1], names)[["c", "a", "b"]]
    named = label_issues_from_predictions(names[FLIPPED], table)
    assert_allclose(named.error_proba, issues.error_proba, atol=1e-3)
    assert named.is_issue.index.equals(table.index)
    with pytest.raises(ValueError, match="probabilities"):
        label_issues_from_predictions(FLIPPED, np.log(proba))


def drawn_labels(n_classes, spread):
    """Give true labels, and the probabilities that they were drawn from."""
    rng = np.random.default_rng(0)
    logits = spread * rng.normal(size=(2000, n_classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)


@pytest.mark.parametrize(("n_classes", "spread"), [(2, 5), (4, 3), (10, 5)])
def test_probabilities_calibrated_to_noisy_labels_flag_as_the_true_model_does(n_classes, spread):
    labels, proba = drawn_labels(n_classes, spread)
    matrix = 0.75 * np.eye(n_classes) + 0.25 / n_classes
    recorded = flip_labels(labels, matrix, random_state=1)
    joint = proba * matrix[:, recorded].T
    expected = joint[np.arange(2000), recorded] < joint.sum(axis=1) / 2
    issues = label_issues_from_predictions(recorded, proba @ matrix)
    assert f1_score(expected, issues.is_issue) > 0.85


@pytest.mark.parametrize("spread", [0.3, 1, 3])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_calibrated_to_clean_labels_flag_few(n_classes, spread):
    assert label_issues_from_predictions(*drawn_labels(n_classes, spread)).is_issue.mean() < 0.01


@pytest.mark.parametrize("seed", [0, 1])
def test_flips_between_separate_clusters_are_found(seed):
    rows, labels = make_blobs(300, centers=[[-8, 0], [8, 0]], random_state=seed)
    is_wrong = np.random.default_rng(seed).random(300) < 0.15
    recorded = labels ^ is_wrong
    proba = cross_val_predict(LogisticRegression(), rows, recorded, cv=3, method="predict_proba")
    assert f1_score(is_wrong, label_issues_from_predictions(recorded, proba).is_issue) > 0.9
    issues = find_label_issues(NoisyLabelClassifier(), rows, recorded)
    assert f1_score(is_wrong, issues.is_issue) > 0.9


def test_predictions_that_cannot_judge_a_label_are_refused():
    hard = np.eye(3)[LABELS]
    assert not label_issues_from_predictions(LABELS, hard).is_issue.any()
    with pytest.raises(ValueError, match=f"all 0 or 1.* {IS_WRONG.sum()} of 1,500.*predict_proba"):
        label_issues_from_predictions(FLIPPED, hard)
    with pytest.raises(ValueError, match="same for every row"):
        label_issues_from_predictions(FLIPPED, np.full((1500, 3), 1 / 3))


@pytest.mark.parametrize("strays", [[9], [9, 9], [7, 8, 9]])
def test_stray_labels_leave_the_other_flags(strays):
    before = find_label_issues(NoisyLabelClassifier(), X, FLIPPED).is_issue
    labels = np.append(strays, FLIPPED[len(strays) :])
    assert np.mean(find_label_issues(NoisyLabelClassifier(), X, labels).is_issue == before) > 0.98


def test_copies_do_not_vouch_for_a_row():
    forest = RandomForestClassifier(20, random_state=0)
    issues = find_label_issues(forest, X[:400].repeat(3, axis=0), FLIPPED[:400].repeat(3), cv=3)
    assert f1_score(IS_WRONG[:400].repeat(3), issues.is_issue) > 0.6


@pytest.mark.parametrize("strength", [1, 3, 10])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_clean_labels_get_few_flags_and_still_a_ranking(n_classes, strength):
    rows, labels = linear_data(1000, n_classes=n_classes, strength=strength)
    issues = find_label_issues(NoisyLabelClassifier(), rows, labels)
    assert issues.is_issue.mean() < 0.01
    assert len(np.unique(issues.error_proba)) > 950


def test_rates_of_zero_leave_a_ranking():
    issues = find_label_issues(NoisyLabelClassifier(noise_rates=0), X, FLIPPED)
    assert average_precision_score(IS_WRONG, issues.error_proba) > 0.6


def test_a_frame_keeps_its_index_and_the_summary_names_the_confusion():
    frame, names = pd.DataFrame(X, index=np.arange(1500)[::-1]), np.array(["cat", "dog", "eel"])
    issues = find_label_issues(NoisyLabelClassifier(), frame, names[FLIPPED])
    table = issues.to_frame()
    assert table.index.equals(frame.index)
    assert_allclose(
        table["error_proba"], find_label_issues(NoisyLabelClassifier(), X, FLIPPED).error_proba
    )
    lines = repr(issues).splitlines()
    assert lines[0].startswith(f"{table['is_issue'].sum()} of 1,500")
    assert lines[3].split()[:2] == ["dog", "cat"]


def test_labels_in_another_order_are_refused():
    with pytest.raises(ValueError, match=r"labels.loc\[X.index\]"):
        find_label_issues(LogisticRegression(), pd.DataFrame(X), pd.Series(LABELS)[::-1])


def test_texts_and_a_class_of_one_row():
    texts = [f"word{label} other{row % 5}" for row, label in enumerate(LABELS)]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    issues = find_label_issues(
        model, texts, np.append(7, flip_labels(LABELS, 0.1, random_state=0)[1:])
    )
    assert np.mean(issues.suggested_label == LABELS) > 0.995


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (LinearSVC(), LABELS, "no predict_proba"),
        (DecisionTreeClassifier(), LABELS, "all 0 or 1.*forest"),
        (LogisticRegression(), LABELS[1:], "inconsistent numbers"),
        (LogisticRegression(), 0 * LABELS, "two classes"),
        (LogisticRegression(), annotation_targets(LABELS[:, None]), "posterior_proba"),
    ],
)
def test_refusals(estimator, labels, message):
    with pytest.raises(ValueError, match=message):
        find_label_issues(estimator, X, labels)
