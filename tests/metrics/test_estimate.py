"""estimate_metrics, against scikit-learn, enumeration and simulation."""

import itertools
import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from bag_helpers import draw_labels, shares
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk

from sklearn_llp import bag_targets
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.exceptions import NonRandomBagsWarning, UninformativeBagsWarning
from sklearn_llp.metrics import bag_log_loss, estimate_metrics

pytestmark = pytest.mark.filterwarnings("error")


def rows(rng, n_rows, n_classes=2):
    """Give an imperfect model's probabilities, and labels."""
    logits = 1.2 * rng.normal(size=(n_rows, n_classes)) + np.linspace(0.5, 0, n_classes)
    labels = draw_labels(rng, softmax(logits, axis=1))
    return softmax(0.8 * logits + 0.5 * rng.normal(size=logits.shape), axis=1), labels


def reference(labels, proba, weights=None):
    n_classes, called = proba.shape[1], proba.argmax(axis=1)
    average = "binary" if n_classes == 2 else "macro"
    scores = proba[:, 1] if n_classes == 2 else proba
    kw = {"sample_weight": weights}
    squares = np.sum((proba - np.eye(n_classes)[labels]) ** 2, axis=1)
    return {
        "accuracy": sk.accuracy_score(labels, called, **kw),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, called, **kw),
        "precision": sk.precision_score(labels, called, average=average, zero_division=0, **kw),
        "recall": sk.recall_score(labels, called, average=average, **kw),
        "f1": sk.f1_score(labels, called, average=average, **kw),
        "roc_auc": sk.roc_auc_score(labels, scores, multi_class="ovr", **kw),
        "log_loss": sk.log_loss(labels, proba, **kw),
        "brier_score": np.average(squares, weights=weights) / (2 if n_classes == 2 else 1),
        "confusion_matrix": sk.confusion_matrix(labels, called, **kw),
    }


def assert_same(first, second, fields=("value", "low", "high")):
    assert list(first) == list(second)
    for name, field in itertools.product(first, fields):
        actual, expected = getattr(first[name], field), getattr(second[name], field)
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", ["plain", "weighted", "tied", "hard", "constant"])
def test_plain_labels_give_scikit_learns_values(n_classes, kind):
    rng = np.random.default_rng(0)
    proba, labels = rows(rng, 300, n_classes)
    proba = {
        "tied": proba[np.arange(300) % 7],
        "hard": np.eye(n_classes)[proba.argmax(axis=1)],
        "constant": np.full_like(proba, 1 / n_classes),
    }.get(kind, proba)
    weights = 3 * rng.random(300) * (rng.random(300) > 0.1) if kind == "weighted" else None
    report = estimate_metrics(np.array(list("abcd"))[labels], proba, sample_weight=weights)
    for name, expected in reference(labels, proba, weights).items():
        assert_allclose(report[name].value, expected, atol=1e-10, err_msg=name)
        assert np.all(report[name].low <= report[name].value)
        assert np.all(report[name].value <= report[name].high)


@pytest.mark.parametrize("scale", [1e-4, 500])
def test_sampling_weights_give_the_error_of_the_sample(scale):
    def accuracy(seed):
        rng = np.random.default_rng(seed)
        proba, labels = rows(rng, 400)
        return estimate_metrics(labels, proba, sample_weight=scale * rng.random(400))["accuracy"]

    estimates = [accuracy(seed) for seed in range(30)]
    deviation = np.std([each.value for each in estimates], ddof=1)
    assert estimates[0].standard_error == pytest.approx(deviation, rel=0.3)


def test_a_perfect_score_on_labels_keeps_an_open_interval():
    labels = np.arange(40) % 2
    report = estimate_metrics(labels, 0.1 + 0.8 * labels)
    assert report["accuracy"].low == pytest.approx(40 / (40 + 1.959964**2))
    assert report["roc_auc"].value == pytest.approx(1) and report["roc_auc"].low < 0.95


@pytest.mark.parametrize("size", [1, 8])
def test_two_rows_of_a_class_never_make_its_metrics_certain(size):
    labels, ids = np.isin(np.arange(1600), [5, 100]).astype(int), np.arange(1600) // size
    y, proba = bag_targets(ids, shares(ids, labels)), 0.001 + 0.9 * labels
    with pytest.warns(UninformativeBagsWarning, match="2 rows") if size > 1 else nullcontext():
        report = estimate_metrics(y, proba)
    lowest = stats.binomtest(2, 2).proportion_ci(method="wilson").low
    for name in ("precision", "recall", "roc_auc"):
        assert report[name].low == pytest.approx(lowest, abs=0.01)
    assert report["balanced_accuracy"].low == pytest.approx((1 + lowest) / 2, abs=0.01)
    assert 0.99 < report["accuracy"].low < 0.999 and report["prior_bag_log_loss"].low >= 0


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_named_after_classes_are_matched_by_name(library):
    frames = pytest.importorskip(library)
    for names, order in ((["a", "b", "c"], [2, 0, 1]), ([0, 1], [1, 0]), (["no", "yes"], [1, 0])):
        proba, codes = rows(np.random.default_rng(9), 200, len(names))
        labels = np.array(names)[codes]
        table = frames.DataFrame({str(names[j]): proba[:, j] for j in order})
        assert_same(estimate_metrics(labels, table), estimate_metrics(labels, proba))
    for column in ("no", "yes"):
        assert bag_log_loss(labels, table[column]) == pytest.approx(sk.log_loss(labels, proba))
    unnamed = frames.DataFrame(proba[:, ::-1])
    loss = bag_log_loss(codes, unnamed, classes=[1, 0])
    assert loss == pytest.approx(sk.log_loss(codes, proba))


def test_a_missing_class_leaves_only_its_own_metrics_undefined():
    report = estimate_metrics(np.zeros(50, int), np.linspace(0, 0.4, 50), classes=[0, 1])
    assert report["accuracy"].value == pytest.approx(1) and np.isnan(report["roc_auc"].value)
    assert (report["recall"].value, report["recall"].low, report["recall"].high) == (0, 0, 1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_estimate_is_exactly_unbiased_over_all_dealings(n_classes):
    rng = np.random.default_rng(1)
    proba, _ = rows(rng, 6, n_classes)
    labels, delta = np.arange(6) % n_classes, rng.normal(size=proba.shape)
    estimates = []
    for ids in map(np.array, set(itertools.permutations([0, 1, 1, 2, 2, 2]))):
        means = RowMeans(proba, read_supervision(ids, shares(ids, labels, n_classes), n_rows=6)[0])
        estimates.append(means.of(delta).value)
        assert_allclose(np.mean(means.soft_labels() * delta, axis=0), estimates[-1])
    assert_allclose(np.mean(estimates, axis=0), np.mean(np.eye(n_classes)[labels] * delta, axis=0))


@pytest.mark.parametrize(
    ("n_classes", "sizes", "count_noise", "rates"),
    [(2, range(1, 12), 1.0, None), (3, [4], 0.0, None), (2, [1], 0.0, {1: 0.25, 0: 0.1})],
    ids=["unequal noisy bags", "three classes", "flipped labels"],
)
def test_intervals_cover_the_population_values(n_classes, sizes, count_noise, rates):
    rng = np.random.default_rng(2)
    ids = np.repeat(np.arange(200), np.resize(sizes, 200))
    repeats, pool = 250, 150_000
    all_proba, all_labels = rows(rng, pool, n_classes)
    truth = {name: each.value for name, each in estimate_metrics(all_labels, all_proba).items()}
    truth["confusion_matrix"] = truth["confusion_matrix"] * len(ids) / pool
    covered = {name: 0.0 for name in list(truth)[:9]}
    for _ in range(repeats):
        drawn = rng.integers(pool, size=len(ids))
        if rates:
            y = flip_labels(all_labels[drawn], rates, random_state=rng)
        else:
            counts = (shares(ids, all_labels[drawn], n_classes).T * np.bincount(ids)).T
            counts = counts + count_noise * rng.normal(size=counts.shape)
            y = bag_targets(ids, counts=counts, count_noise=count_noise)
        report = estimate_metrics(y, all_proba[drawn], noise_rates=rates, confidence=0.8)
        for name in covered:
            covered[name] += np.mean(
                (report[name].low <= truth[name]) & (truth[name] <= report[name].high)
            )
    # At 80%, too wide an interval shows as plainly as too narrow a one.
    assert all(0.73 < hits / repeats < 0.88 for hits in covered.values()), covered


def test_flipped_labels_in_bags_are_corrected():
    proba, labels = rows(np.random.default_rng(3), 60_000, 3)
    matrix = [[0.7, 0.3, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]]
    y = bag_targets(*make_bags(flip_labels(labels, matrix, random_state=0), 3, random_state=0))
    true = np.mean(proba.argmax(axis=1) == labels)
    corrected = estimate_metrics(y, proba, noise_rates=matrix)["accuracy"]
    assert abs(corrected.value - true) < 0.02
    assert estimate_metrics(y, proba)["accuracy"].high < true - 0.05


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("count_noise", [0.0, 1.5])
def test_collapsed_and_labelled_rows_equal_the_expanded_table(n_classes, count_noise):
    rng = np.random.default_rng(4)
    patterns, _ = rows(rng, 5, n_classes)
    ids, pattern = np.repeat(np.arange(61), 20), rng.integers(5, size=1220)
    labels = draw_labels(rng, patterns[pattern])
    known = np.where(ids == 60, labels, -1)
    counts = 20 * shares(ids, labels, n_classes)[:60]
    counts = counts + count_noise * rng.normal(size=counts.shape)

    def report(ids, pattern, known, multiplicity=None):
        y = bag_targets(
            np.where(ids == 60, None, ids),
            counts=counts,
            count_noise=count_noise,
            multiplicity=multiplicity,
            labels=np.where(known < 0, None, known),
        )
        return estimate_metrics(y, patterns[pattern]), bag_log_loss(y, patterns[pattern])

    distinct, copies = np.unique([ids, pattern, known], axis=1, return_counts=True)
    (expanded, loss), (collapsed, same) = report(ids, pattern, known), report(*distinct, copies)
    assert_same(expanded, collapsed)
    assert loss == pytest.approx(same) == expanded["bag_log_loss"].value


def test_labelled_rows_narrow_the_interval_and_must_resemble_the_rest():
    proba, labels = rows(np.random.default_rng(5), 4000)
    ids, proportions = make_bags(labels, 40, random_state=0)

    def accuracy(is_known):
        y = bag_targets(ids, proportions, labels=np.where(is_known, labels, None))
        return estimate_metrics(y, proba)["accuracy"]

    some, none = accuracy(np.arange(4000) < 500), accuracy(np.zeros(4000, bool))
    assert some.standard_error < 0.6 * none.standard_error
    assert some.low < np.mean(proba.argmax(axis=1) == labels) < some.high
    with pytest.warns(NonRandomBagsWarning, match="labelled rows"):
        accuracy((np.arange(4000) < 1000) & (labels == 1))


def test_natural_bags_get_a_warning_and_the_metrics_that_hold():
    rng = np.random.default_rng(6)
    ids = np.repeat(np.arange(400), 20)
    logits = rng.normal(size=400)[ids] + rng.normal(size=8000)
    labels = (logits > rng.logistic(size=8000)).astype(int)
    y = bag_targets(ids, shares(ids, labels))
    with pytest.warns(NonRandomBagsWarning, match="bag_log_loss"):
        right, timid = (estimate_metrics(y, 1 / (1 + np.exp(-s * logits))) for s in (1, 0.4))
    assert (right["accuracy"].low, right["accuracy"].high) == (0, 1)
    for report in (right, timid):
        assert report["accuracy"].value == pytest.approx(np.mean((logits > 0) == labels), abs=0.02)
    assert "not random" in repr(right)
    assert right["likelihood_gain"].low > timid["likelihood_gain"].value > 0
    for name, ideal in {"count_bias": 0, "count_slope": 1, "count_dispersion": 1}.items():
        assert abs(right[name].value - ideal) < 3 * right[name].standard_error
    assert timid["count_slope"].low > 1.5 and timid["count_dispersion"].low > 1
    prior = bag_log_loss(y, np.full(8000, labels.mean()))
    assert right["prior_bag_log_loss"].value == pytest.approx(prior)


def test_few_bags_warn_and_widen_enough_to_cover():
    proba, labels = rows(np.random.default_rng(7), 600)

    def accuracy(size, seed):
        y = bag_targets(*make_bags(labels, size, random_state=seed))
        return estimate_metrics(y, proba)["accuracy"]

    with pytest.warns(UninformativeBagsWarning, match="only"):
        of_two, of_ten = accuracy(300, 0), [accuracy(60, seed) for seed in range(150)]
    assert (of_two.low, of_two.high) == (0, 1)
    true = np.mean(proba.argmax(axis=1) == labels)
    assert np.mean([each.low <= true <= each.high for each in of_ten]) > 0.9
    with pytest.raises(ValueError, match="single bag"):
        accuracy(600, 0)


def test_the_report_prints_pickles_and_takes_one_column():
    proba, labels = rows(np.random.default_rng(8), 400)
    y = bag_targets(*make_bags(np.array(["<no>", "yes"])[labels], 4, random_state=0))
    before = proba.copy()
    report = estimate_metrics(y, proba)
    assert np.array_equal(proba, before)
    assert_same(report, pickle.loads(pickle.dumps(estimate_metrics(y, proba[:, 1]))))
    for text in (repr(report), report._repr_html_()):
        assert all(name in text for name in report)
        assert "F1 are for class yes" in " ".join(text.split())
        assert f"{report['accuracy'].low:.3f}" in text
    assert "&lt;no&gt;" in report._repr_html_()
    with pytest.raises(KeyError, match="roc_auc"):
        report["auc"]


@pytest.mark.parametrize(
    ("proba", "options", "words"),
    [
        ([0.2, 1.7, 0.1, 0.5], {}, "predict_proba"),
        (["no", "yes"] * 2, {}, "predict_proba"),
        ([0.2, np.nan, 0.1, 0.5], {}, "NaN"),
        ([0.2, 0.1, 0.5], {}, "inconsistent"),
        (np.full((4, 3), 1 / 3), {}, "classes="),
        (np.full((4, 3), 1 / 3), {"classes": [0, 2]}, "classes="),
        ([0.5] * 4, {"confidence": 95}, "confidence"),
        ([0.5] * 4, {"noise_rates": (0.1, 0.2)}, "dict"),
    ],
)
def test_bad_input_is_refused(proba, options, words):
    with pytest.raises(ValueError, match=words):
        estimate_metrics([0, 1, 0, 1], proba, **options)


def test_a_survey_s_whole_weights_are_not_copies():
    rng = np.random.default_rng(0)
    proba, weights = rng.random(500), rng.uniform(100, 900, 500)
    labels = rng.random(500) < proba
    errors = [
        estimate_metrics(labels, proba, sample_weight=each)["accuracy"].standard_error
        for each in (weights, weights.round())
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_weighted_labelled_rows_beside_bags_are_single_draws():
    rng, ids = np.random.default_rng(0), np.arange(500) // 4
    is_known, estimates = np.arange(500) >= 400, []
    for _ in range(60):
        proba, weights = rng.random(500), np.where(is_known, rng.uniform(5, 15, 500), 1)
        labels = (rng.random(500) < proba).astype(float)
        y = bag_targets(
            np.where(is_known, None, ids),
            counts=np.bincount(ids, labels)[:100],
            labels=np.where(is_known, labels, np.nan),
            multiplicity=weights,
        )
        estimates.append(estimate_metrics(y, proba, assume_random_bags=True)["accuracy"])
    spread = np.std([each.value for each in estimates])
    assert np.mean([each.standard_error for each in estimates]) == pytest.approx(spread, rel=0.25)
