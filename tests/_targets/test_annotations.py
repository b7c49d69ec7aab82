"""Several annotators: reading their answers, and fitting them with a model."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from bag_helpers import draw_labels, finite_differences, linear_data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    cross_val_score,
    train_test_split,
)

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    annotation_targets,
    infer_labels,
)
from sklearn_llp._bags.table import Bags
from sklearn_llp._noise_rates.flips import FlipsProblem
from sklearn_llp._objectives import calibration
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._objectives.confusions import Confusions
from sklearn_llp._objectives.difficulty import WithDifficulty
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp.diagnostics import NoiseMatrixDisplay
from sklearn_llp.metrics import bag_scorer
from sklearn_llp.model_selection import BagGridSearchCV, BagKFold
from sklearn_llp.models import BoostedTrees, Network, OnlineLinear, Smooth

X, LABELS = linear_data(1500, n_classes=3, strength=4)
MATRICES = {
    "careful": 0.9 * np.eye(3) + 0.1 / 3,
    "hasty": 0.5 * np.eye(3) + 0.5 / 3,
    "muddled": np.array([[0.9, 0.05, 0.05], [0.45, 0.5, 0.05], [0.05, 0.05, 0.9]]),
}


def answer(matrices, labels=LABELS, share=0.6, seed=0):
    rng = np.random.default_rng(seed)
    wide = pd.DataFrame({name: draw_labels(rng, each[labels]) for name, each in matrices.items()})
    return wide.where(rng.random(wide.shape) < share)


WIDE = answer(MATRICES)
Y = annotation_targets(WIDE)


@pytest.fixture(scope="module")
def fitted():
    return NoisyLabelClassifier().fit(X, Y)


def right_consensus(estimator, y):
    return np.mean(estimator.posterior_proba(X, y).argmax(axis=1) == LABELS)


def test_the_matrices_and_the_classifier_are_recovered(fitted):
    assert_array_equal(fitted.annotators_, list(MATRICES))
    assert_array_equal(fitted.classes_, [0, 1, 2])
    assert_allclose(fitted.annotator_matrices_, list(MATRICES.values()), atol=0.08)
    assert_allclose(fitted.annotator_reliability_, [0.93, 0.67, 0.77], atol=0.04)
    assert fitted.score(X, LABELS) > LogisticRegression().fit(X, LABELS).score(X, LABELS) - 0.01
    assert right_consensus(fitted, Y) > np.mean(WIDE.mode(axis=1)[0] == LABELS) + 0.1


def test_the_consensus_is_bayes_rule(fitted):
    joint = fitted.predict_proba(X)
    for matrix, name in zip(fitted.annotator_matrices_, WIDE, strict=True):
        given = WIDE[name].notna()
        joint[given] *= matrix.T[WIDE[name][given].astype(int)]
    expected = joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(fitted.posterior_proba(X, Y), expected, atol=1e-9)
    reordered = annotation_targets(WIDE.iloc[:, ::-1])
    assert_allclose(fitted.posterior_proba(X[::-1], reordered[::-1])[::-1], expected, atol=1e-9)


def test_the_gradient_of_the_noise_and_its_calibration(monkeypatch):
    def check(function, start, **_):
        point = start + np.random.default_rng(0).normal(size=len(start))
        expected = finite_differences(lambda at: function(at)[0], point)
        assert_allclose(function(point)[1], expected, atol=1e-5)
        raise StopIteration

    monkeypatch.setattr(calibration, "minimize", check)
    marks, copies, scores = Y[0]._report.observed.marks[:200], 1 + LABELS[:200] / 2, [X[:200, :3]]
    trusted = np.where(np.arange(200) < 20, LABELS[:200], -1)
    confusions = Confusions(marks, 3, trusted, copies, np.array([1, 0.5, 0.3]))
    plain = confusions.noise(None)
    for noise in plain, WithDifficulty(confusions).noise(plain.start):
        with pytest.raises(StopIteration):
            calibration.fit_with_scores(noise, scores, copies, np.ones(3))
    labels = Bags.from_labels(LABELS[:200], 3, copies)
    counts = read_supervision(np.arange(200) // 4, [[0.5, 0.25, 0.25]] * 50, n_rows=200).bags
    for bags, resemblance in (labels, 0.0), (labels, 0.2), (counts, 0.0):
        with pytest.raises(StopIteration):
            FlipsProblem(scores, bags).with_noise(resemblance)


def test_random_and_rare_annotators_do_no_harm(fitted):
    idle = {"random": np.full((3, 3), 1 / 3), "lazy": softmax([[5, 0, 0]] * 3, axis=1)}
    spam = answer({f"{n}{k}": idle[n] for n, k in product(idle, range(3))}, share=1, seed=1)
    rare = answer({f"rare{k}": MATRICES["hasty"] for k in range(30)}, share=0.003, seed=2)
    y = annotation_targets(pd.concat([WIDE, spam, rare], axis=1))
    crowded = NoisyLabelClassifier().fit(X, y)
    assert right_consensus(crowded, y) > right_consensus(fitted, Y) - 0.01
    assert crowded.score(X, LABELS) > fitted.score(X, LABELS) - 0.01
    assert_allclose(crowded.annotator_reliability_[3:9], 1 / 3, atol=0.04)


def test_one_answer_a_row_is_enough():
    wide = answer(MATRICES, share=1).where(np.arange(1500)[:, None] % 3 == np.arange(3))
    fitted = NoisyLabelClassifier().fit(X, annotation_targets(wide))
    assert_allclose(fitted.annotator_reliability_, [0.93, 0.67, 0.77], atol=0.06)


@pytest.mark.parametrize(
    ("package", "model"),
    [
        ("numpy", Smooth(["linear", "curves"])),
        ("numpy", OnlineLinear(epochs=10)),
        ("numpy", LogisticRegression()),
        ("lightgbm", BoostedTrees(5, validation_fraction=None)),
        ("tensorflow", Network(hidden=8, epochs=10, learning_rate=0.03)),
    ],
)
def test_every_model_with_two_named_classes(package, model):
    pytest.importorskip(package)
    rows, labels = linear_data(800, strength=4)
    wide = answer({"a": np.eye(2) * 0.8 + 0.1, "b": np.array([[1, 0], [0.5, 0.5]])}, labels, 0.8)
    fitted = NoisyLabelClassifier(model).fit(
        rows, annotation_targets(wide.replace({0: "n", 1: "y"}))
    )
    assert fitted.score(rows, np.array(["n", "y"])[labels]) > 0.86
    assert fitted.annotator_matrices_[1, 1, 0] == pytest.approx(0.5, abs=0.1)


def test_a_batch_carries_its_own_evidence():
    bags = read_supervision(Y, n_rows=len(Y), needs_counts=None).bags
    likelihood, batch = likelihood_of(bags.observed), bags.select(np.arange(bags.n_bags) < 9).bags
    carried = replace(likelihood, table=None)(X[:9, :3], likelihood.carried_by(batch))
    assert_array_equal(carried[1], likelihood(X[:9, :3], batch)[1])


def test_every_form_gives_the_same_consensus(fitted):
    long = WIDE.set_axis([f"r{row}" for row in WIDE.index]).melt(ignore_index=False).dropna()
    long, ids = long.sample(frac=1, random_state=0), [f"r{row}" for row in WIDE.index]
    forms = [
        annotation_targets(long["value"], rows=long.index, annotators=long["variable"], index=ids),
        annotation_targets(WIDE.astype("Int64")),
        annotation_targets(pytest.importorskip("polars").from_pandas(WIDE)),
        np.concatenate([annotation_targets(WIDE[:700]), annotation_targets(WIDE.iloc[700:, ::-1])]),
    ]
    for y in forms:
        assert_allclose(fitted.posterior_proba(X, y), fitted.posterior_proba(X, Y), atol=1e-9)


def test_a_mask_is_a_gap_and_a_unanimous_batch_has_a_consensus(fitted):
    masked = annotation_targets(np.ma.masked_equal([[2, 2, 0]], 0))
    expected = fitted.posterior_proba(X[:1], annotation_targets([[2, 2, None]]))
    assert_allclose(fitted.posterior_proba(X[:1], masked), expected)
    assert expected[0, 2] > fitted.predict_proba(X[:1])[0, 2]


def test_splitters_searches_and_the_plain_likelihood():
    grid = {"model__l2": [1e4, 1]}
    for search in GridSearchCV, BagGridSearchCV:
        best = search(NoisyLabelClassifier(), grid, cv=2, error_score="raise").fit(X[:250], Y[:250])
        assert best.best_params_ == {"model__l2": 1}
    for cv in KFold(2, shuffle=True, random_state=0), BagKFold(2):
        assert cross_val_score(BagLikelihoodClassifier(), X, Y, cv=cv).min() > 0.65


@pytest.mark.parametrize("names", [np.arange(3), np.array(["a", "b", "c"])])
def test_stock_splitters_and_metrics_see_the_vote(names):
    y = annotation_targets(np.column_stack([names[LABELS]] * 2 + [names[LABELS[::-1]]]))
    found, expected = (StratifiedKFold(3).split(X, each) for each in (y, names[LABELS]))
    assert_array_equal(next(found)[1], next(expected)[1])
    assert_array_equal(*(train_test_split(X, stratify=x, random_state=0)[0] for x in (y, LABELS)))
    model = LogisticRegression().fit(X, names[LABELS])
    for scorer in map(get_scorer, ["accuracy", "f1_macro", "balanced_accuracy", "neg_log_loss"]):
        assert scorer(model, X, y) == pytest.approx(scorer(model, X, names[LABELS]))
    column = pd.DataFrame({"y": y})["y"]
    assert_array_equal(infer_labels(column).proba, infer_labels(y).proba)


def test_our_named_metrics_see_the_consensus(fitted):
    rows = WIDE.notna().any(axis=1).to_numpy()
    expected = f1_score(infer_labels(Y).labels[rows], fitted.predict(X)[rows], average="macro")
    assert bag_scorer("f1_macro")(fitted, X, Y) == pytest.approx(expected)
    grid, model = {"model__l2": [1e4, 1]}, NoisyLabelClassifier()
    search = BagGridSearchCV(model, grid, scoring="accuracy", cv=2, refit=False)
    assert search.fit(X[:200], Y[:200]).best_params_ == {"model__l2": 1}


def test_spellings_are_merged():
    y = annotation_targets([["spam", "Spam ", "spam"], ["ham", "HAM", "ham"], [None, None, " ham"]])
    assert infer_labels(y).labels.tolist() == ["spam", "ham", "ham"]


def test_rows_are_matched_by_id_or_refused():
    ids = [f"r{row}" for row in range(len(X))]
    frame, wide = pd.DataFrame(X, ids), WIDE.set_axis(ids).sort_index()
    with pytest.raises(ValueError, match=r"index=X\.index"):
        NoisyLabelClassifier().fit(frame, annotation_targets(wide))
    in_order = np.where(np.arange(len(X)) % 50, np.nan, LABELS)
    expected = infer_labels(annotation_targets(WIDE, trusted=in_order))
    by_id = pd.Series(in_order, ids).dropna()[::-1]
    for trusted in in_order, by_id, by_id.to_dict():
        found = infer_labels(annotation_targets(wide, index=frame.index, trusted=trusted))
        assert_allclose(found.proba, expected.proba, atol=1e-6)
        assert found.to_frame().index.equals(frame.index)


def test_the_display(fitted):
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    display = NoiseMatrixDisplay.from_estimator(fitted, "muddled", ax=ax)
    assert_array_equal(display.ax_.images[0].get_array(), fitted.annotator_matrices_[2])
    with pytest.raises(ValueError, match="'careful'"):
        NoiseMatrixDisplay.from_estimator(fitted, "nobody")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: annotation_targets(np.zeros((2, 2, 2))), "a column for each annotator"),
        (
            lambda: annotation_targets(np.random.default_rng(0).multinomial(5, [0.5] * 2, 40)),
            "votes",
        ),
        (lambda: annotation_targets(["spam", "Spam", "ham"]), "both 'Spam' and 'spam'"),
        (lambda: annotation_targets(np.tile(np.arange(2000), (3, 1)).T), "too many"),
        (lambda: annotation_targets(WIDE, trusted=LABELS[:9]), "None or NaN for each row"),
        (lambda: annotation_targets(WIDE, trusted={-5: 1}), "not among the rows"),
        (lambda: annotation_targets(WIDE, trusted=LABELS + 3), "same names"),
        (lambda: NoisyLabelClassifier().fit(X, Y[:-1]), "index=range"),
        (lambda: infer_labels(LABELS), "takes annotation targets"),
        (lambda: annotation_targets(WIDE.reset_index()), "'index'.*ids"),
        (lambda: annotation_targets(WIDE.fillna(-1)), "marks a gap"),
        (lambda: annotation_targets([["a", ""], ["b", "a"]]), "marks a gap"),
        (lambda: annotation_targets([0, 0], rows=[1, 1], annotators=["a", "a"]), "more than once"),
        (lambda: NoisyLabelClassifier().fit(X, annotation_targets(WIDE * 0)), "only one class"),
        (lambda: annotation_targets(WIDE / 3), "continuous"),
        (lambda: annotation_targets([0, 1], rows=["a", "b"], annotators=[1, 1]), "as index"),
        (lambda: annotation_targets([0, 1], rows=[0, 1]), "both rows and annotators"),
        (lambda: NoisyLabelClassifier(noise_rates=0.1).fit(X, Y), "their defaults"),
        (lambda: EasyLLPClassifier().fit(X, Y), "NoisyLabelClassifier"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
