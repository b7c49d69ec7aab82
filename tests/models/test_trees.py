import datetime
import pickle

import numpy as np
import pytest
from bag_helpers import draw_labels, shares
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
)
from sklearn_llp.models import BoostedTrees, Smooth

lightgbm = pytest.importorskip("lightgbm")
pd = pytest.importorskip("pandas")


def fixed(n_estimators=20, **params):
    """Give a classifier that grows all its rounds, which is quick."""
    model = BoostedTrees(n_estimators, learning_rate=0.3, validation_fraction=None)
    return BagLikelihoodClassifier(model=model.set_params(**params))


def rings(n_rows=2000, n_classes=2, seed=0):
    """Give rows and labels that no line separates. Only the first two columns matter."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n_rows, 3))
    logits = np.column_stack([np.zeros(n_rows), 10 * (np.abs(X[:, :2]) - 0.5)])
    return X, draw_labels(rng, softmax(logits[:, :n_classes] + [0, 0, 1][:n_classes], axis=1))


def stripes(n_rows):
    """Give rows and labels with a sharp interaction, which the smooth start leaves to the trees."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(n_rows, 6))
    is_high = (np.abs(X[:, 0]) > 0.7) ^ (X[:, 1] > 0.6)
    return X, (rng.random(n_rows) < np.where(is_high, 0.95, 0.05)).astype(int)


def in_bags(labels, size):
    ids = np.arange(len(labels)) // size
    return bag_targets(ids, shares(ids, labels, labels.max() + 1))


def people(n_rows=1500, seed=0):
    """Give a raw frame, and labels that depend on an interaction and on a missing value."""
    rng = np.random.default_rng(seed)
    town = rng.choice(["Ayr", "Bath", "Cork"], n_rows)
    member, unknown = rng.random(n_rows) < 0.5, rng.random(n_rows) < 0.2
    frame = pd.DataFrame(
        {
            "home town": town,
            "member": member,
            "income": np.where(unknown, np.nan, rng.lognormal(10, 1, n_rows)),
            "plan": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
            "id": [f"{seed}-{row}" for row in range(n_rows)],
        }
    )
    return frame, (((town == "Bath") ^ member) | unknown).astype(int)


@pytest.fixture(scope="module")
def on_people():
    frame, labels = people()
    return fixed(30).fit(frame, in_bags(labels, 4))


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (BagLikelihoodClassifier(), 2),
        (BagLikelihoodClassifier(), 3),
        (PropMatchClassifier(), 3),
        (PropMatchClassifier(loss="squared"), 2),
        (EasyLLPClassifier(), 3),
        (EasyLLPClassifier(loss="double_hinge"), 2),
        (EasyLLPClassifier(sampling="pick_one"), 2),
        (DAClassifier(alpha=0.3), 2),
        (NoisyLabelClassifier(noise_rates=0.05), 3),
        (NoisyLabelClassifier(noise_rates=0.05, method="unbiased"), 2),
    ],
    ids=repr,
)
def test_every_objective_learns_what_no_line_can(estimator, n_classes):
    is_thinned = getattr(estimator, "sampling", "") == "pick_one"  # it reads one row in four
    X, labels = rings(6000 if is_thinned else 1500, n_classes)
    X_new, new_labels = rings(1000, n_classes, seed=1)
    estimator = clone(estimator).set_params(model=fixed(25).model).fit(X, in_bags(labels, 4))
    best = 1 + np.abs(X_new[:, : n_classes - 1]).argmax(axis=1)
    best[np.abs(X_new[:, : n_classes - 1]).max(axis=1) < 0.5] = 0
    assert estimator.score(X_new, new_labels) > np.mean(best == new_labels) - 0.08
    # The smooth start could reach that alone, so the trees' own logits must rank the rows too.
    own = estimator.booster_.predict(X_new, raw_score=True)
    for number, logits in enumerate([own] if n_classes == 2 else own.T[1:], 1):
        assert roc_auc_score(best == number, logits) > 0.7


@pytest.mark.parametrize("size", [1, 16])
def test_rounds_are_chosen_on_held_out_bags_and_then_all_bags_are_used(size):
    X, labels = stripes(3000)
    y = in_bags(labels, size)
    stopped = fixed(200, validation_fraction=0.5).fit(X, y)
    held_out = stopped.history_["validation_loss"]
    assert 0 < stopped.n_estimators_ < 190
    assert held_out[stopped.n_estimators_] == pytest.approx(min(held_out), abs=1e-5)
    assert len(held_out) == stopped.n_estimators_ + 11
    assert len(stopped.history_["objective"]) == stopped.n_estimators_ + 1
    assert stopped.booster_.num_trees() == stopped.n_estimators_
    on_all = fixed(stopped.n_estimators_).fit(X, y)
    np.testing.assert_array_equal(stopped.decision_function(X), on_all.decision_function(X))


def test_a_loss_that_misses_the_overall_rate_does_not_stop_the_trees(monkeypatch):
    # On such large bags the smooth start leaves the trees too little to gain for a stop to show.
    monkeypatch.setattr(BoostedTrees, "_prepare", Smooth(["linear"])._prepare)
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(24000, 2))
    labels = (rng.random(24000) < np.where(np.abs(X[:, 0]) > 0.7, 0.7, 0.05)).astype(int)
    model = fixed(6, validation_fraction=0.5).model
    fitted = EasyLLPClassifier(model, loss="squared").fit(X, in_bags(labels, 80))
    held_out = fitted.history_["validation_loss"]
    assert fitted.n_estimators_ >= 3
    assert held_out[-1] < held_out[0] - 0.1


def test_pure_noise_is_not_learnt():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2400, 5)), in_bags(rng.integers(2, size=2400), 2)
    stopped = BagLikelihoodClassifier(model=BoostedTrees()).fit(X, y)
    spreads = [each.predict_proba(X)[:, 1].std() for each in (stopped, fixed(50).fit(X, y))]
    assert spreads[0] < spreads[1] / 3


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_stored_trees_give_the_logits_that_were_trained(n_classes):
    X, labels = rings(600, n_classes)
    estimator = fixed().fit(X, labels)
    history = estimator.history_["objective"]
    assert history[-1] == pytest.approx(log_loss(labels, estimator.predict_proba(X)), rel=1e-9)
    assert np.all(np.diff(history) < 0)
    start = estimator.decision_function(X) - estimator.booster_.predict(X, raw_score=True)
    smooth = BagLikelihoodClassifier(Smooth()).fit(X, labels)
    shifts = start - 0.7 * smooth.decision_function(X)
    np.testing.assert_allclose(shifts - shifts[0], 0, atol=1e-9)


def test_with_labels_it_is_as_good_as_lightgbm():
    X, labels = rings(3000)
    X_new, new_labels = rings(5000, seed=1)
    ours = fixed(40, num_leaves=6, learning_rate=0.1).fit(X, labels)
    theirs = lightgbm.LGBMClassifier(
        n_estimators=40, num_leaves=6, reg_lambda=5, n_jobs=1, verbosity=-1
    ).fit(X, labels)
    losses = [log_loss(new_labels, each.predict_proba(X_new)) for each in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.parametrize("natural", [False, True])
def test_large_bags_descend_steadily(natural):
    X, labels = rings(10240)
    if natural:
        order = np.argsort(X[:, 0] + np.random.default_rng(0).normal(0, 0.1, len(X)))
        X, labels = X[order], labels[order]
    estimator = fixed(learning_rate=1.0).fit(X, in_bags(labels, 256))
    history = np.array(estimator.history_["objective"])
    assert np.diff(history).max() < 0.02 * (history[0] - history[-1])
    assert estimator.predict_proba(X)[:, 1].mean() == pytest.approx(labels.mean(), abs=0.01)


@pytest.mark.parametrize("size", [1, 8, 500])
def test_single_precision_for_many_rows_changes_little(size, monkeypatch):
    X, labels = rings(5000)
    y = in_bags(labels, size)
    expected = fixed(3).fit(X, y).predict_proba(X)
    monkeypatch.setattr("sklearn_llp._bags.table._MANY_ROWS", 0)
    assert 0 < np.abs(fixed(3).fit(X, y).predict_proba(X) - expected).mean() < 0.005


def test_a_raw_frame(on_people):
    frame, labels = people(seed=1)
    assert on_people.score(frame, labels) > 0.99
    assert on_people.feature_names_in_.tolist() == list(frame)
    assert on_people.booster_.feature_name()[0] == "home_town"
    importances = on_people.feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:3].min() > 0.1
    assert importances[3:].sum() < 0.1
    kinds = [levels and sorted(levels) for levels in on_people.categories_]
    assert kinds == [["Ayr", "Bath", "Cork"], None, None, ["10", "20", "30"], None, []]


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.NoiseRatesWarning")
@pytest.mark.parametrize("estimator", [EasyLLPClassifier, NoisyLabelClassifier])
def test_estimators_that_inspect_the_rows_take_a_raw_frame(estimator):
    frame = people(600)[0]
    labels = (frame["home town"] == "Bath").to_numpy(int)
    fitted = estimator(model=fixed(2).model).fit(frame, in_bags(labels, 2))
    assert fitted.score(frame, labels) > 0.95


def test_the_type_of_a_column_may_change(on_people):
    frame = people(50, seed=1)[0]
    changed = frame.assign(
        member=frame["member"].astype("boolean"),
        income=frame["income"].astype("Float64"),
        plan=frame["plan"].astype(float),
        joined=frame["joined"].dt.date,
        **{"home town": pd.Categorical(frame["home town"], ["Zug", "Cork", "Bath", "Ayr"])},
    )
    expected = on_people.decision_function(frame)
    for other in (
        changed,
        frame.astype(object),
        frame.assign(joined=frame["joined"].dt.as_unit("s")),
    ):
        np.testing.assert_array_equal(on_people.decision_function(other), expected)
    np.testing.assert_allclose(on_people.decision_function(frame[7:8]), expected[7:8])


def test_an_unseen_category_is_a_missing_one(on_people):
    frame = people(50, seed=1)[0]
    unseen, *missing = (
        on_people.decision_function(frame.assign(**{"home town": town}))
        for town in ("Oslo", None, np.nan, pd.NA)
    )
    assert np.isfinite(unseen).all()
    np.testing.assert_array_equal(missing, [unseen] * 3)


def alternating(first, second):
    return pd.DataFrame({"column": [first, second] * 50})


def fitted_on(frame):
    return fixed(2).fit(frame, np.arange(100) % 2)


@pytest.mark.parametrize(
    ("in_fit", "later"),
    [
        (("01", "02"), (1, 2)),
        (("0.50", "1.0"), (0.5, 1)),
        (("True", "False"), (True, False)),
        ((True, False), ("true", "false")),
        ((str(2**60 + 1), str(2**61 + 1)), (2**60 + 1, 2**61 + 1)),
        ((b"a", b"b"), ("a", "b")),
        (pd.PeriodIndex(["2020-01", "2021-01"], freq="M"), pd.to_datetime(["2019", "2022"])),
        ((datetime.time(1), datetime.time(9)), (datetime.time(0), datetime.time(10))),
    ],
    ids=lambda values: repr(values[0]),
)
def test_values_keep_their_meaning_in_another_form(in_fit, later):
    assert fitted_on(alternating(*in_fit)).predict(alternating(*later))[:2].tolist() == [0, 1]


@pytest.mark.parametrize("later", [(0, 1), pd.to_datetime(["2020-01-01", "2021-01-01"])])
def test_numbers_that_no_category_can_spell_are_refused(later):
    fitted = fitted_on(alternating("spring", "summer"))
    with pytest.raises(ValueError, match="'column' held categories such as 'spring'"):
        fitted.predict(alternating(*later))


@pytest.mark.parametrize("nothing", [None, np.nan, pd.NaT])
def test_a_column_that_was_empty_may_later_hold_anything(nothing):
    frame = alternating(0, 1).assign(note=nothing)
    fitted = fitted_on(frame)
    for note in ("late", 3.5):
        np.testing.assert_array_equal(
            fitted.decision_function(frame.assign(note=note)), fitted.decision_function(frame)
        )


def test_a_gap_that_training_never_saw_is_a_typical_value_and_not_zero():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(20, 80, 500), rng.random(500) < 0.8])
    fitted = fixed(10).fit(X, (np.abs(X[:, 0] - 50) < 15) & (X[:, 1] == 1))
    gaps = np.array([[np.nan, 1], [50, np.nan]])
    assert fitted.predict(gaps).all() and fitted.predict(sparse.csr_matrix(gaps)).all()


def test_polars_frames_that_cannot_be_read_are_explained():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"place": [{"x": 1, "y": 2}] * 100})
    with pytest.raises(TypeError, match="'place' holds an unhashable"):
        fitted_on(frame)
    with pytest.raises(TypeError, match="collect"):
        fitted_on(frame.lazy())


def test_polars_equals_pandas():
    polars = pytest.importorskip("polars")
    columns = {
        "text": ["a", "b", None, "a"] * 50,
        "kind": ["x", None, "y", "y", "x"] * 40,
        "flag": [True, None, False, True, True] * 40,
        "count": [*range(199), None],
        "day": [datetime.date(2024, 1, 1 + row % 28) for row in range(199)] + [None],
        "wait": [datetime.timedelta(hours=row % 7) for row in range(200)],
    }
    labels = np.arange(200) % 4 == 0
    frame = polars.DataFrame(columns).with_columns(polars.col("kind").cast(polars.Categorical))
    ours, theirs = fixed(5).fit(frame, labels), fixed(5).fit(pd.DataFrame(columns), labels)
    assert ours.feature_names_in_.tolist() == list(columns)
    assert ours.categories_ == [["a", "b"], ["x", "y"], None, None, None, None]
    np.testing.assert_array_equal(
        ours.decision_function(frame), theirs.decision_function(pd.DataFrame(columns))
    )


def test_many_categories():
    rng = np.random.default_rng(0)
    shop, effects = rng.integers(600, size=12000), rng.normal(0, 2, 600)
    frame = pd.DataFrame({"shop": pd.Categorical(shop)})
    labels = (rng.random(len(shop)) < expit(effects[shop])).astype(int)
    estimator = fixed(5).fit(frame, in_bags(labels, 2))
    assert np.corrcoef(estimator.decision_function(frame), effects[shop])[0, 1] > 0.8


def test_sparse_rows_with_an_interaction():
    rng = np.random.default_rng(0)
    common = rng.random((2000, 2)) < 0.5
    tail = sparse.random(2000, 600, density=0.0025, random_state=0)
    X, labels = sparse.hstack([tail, common], format="csr"), (common[:, 0] ^ common[:, 1]) * 1
    before = X.copy()
    estimator = fixed(10).fit(X, in_bags(labels, 4))
    assert estimator.score(X, labels) > 0.99
    assert estimator.feature_importances_[-2:].sum() > 0.8
    assert before.nnz == X.nnz and (before != X).nnz == 0
    np.testing.assert_allclose(
        estimator.decision_function(X[:50].toarray()), estimator.decision_function(X[:50].tocsc())
    )


def test_importances_include_the_linear_start():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    labels = rng.random(3000) < expit(X @ [2, 1, 0])
    importances = fixed(1).fit(X, labels).feature_importances_
    np.testing.assert_allclose(importances, [2 / 3, 1 / 3, 0], atol=0.05)


def test_units_and_outliers_do_no_harm():
    X, labels = rings(1000)
    X[0, 0] = np.nan
    scales = np.array([1e12, 1e-9, 1])
    plain, scaled = fixed().fit(X, labels), fixed().fit(X * scales, labels)
    np.testing.assert_allclose(plain.predict_proba(X), scaled.predict_proba(X * scales), atol=1e-4)
    far = plain.decision_function([[0, 0, 1e30], [0, 0, 2]])
    assert far[0] == far[1]


@pytest.mark.parametrize(
    "X", [np.zeros((40, 2)), np.full((40, 1), np.nan), np.arange(40.0)[:, None]]
)
def test_nothing_to_split_leaves_the_linear_start(X, capfd):
    estimator = fixed(min_child_samples=100).fit(X, np.arange(40) % 4 == 0)
    assert estimator.n_estimators_ == 0
    assert estimator.predict_proba(X)[:, 1].mean() == pytest.approx(0.25, abs=1e-3)
    assert estimator.booster_.num_feature() == X.shape[1]
    assert capfd.readouterr() == ("", "")


def test_a_fit_is_quiet_and_repeatable_in_any_row_order(capfd):
    frame, labels = people(600)
    y, order = in_bags(labels, 4), np.random.default_rng(0).permutation(600)
    estimator = fixed(8, validation_fraction=0.5, colsample_bynode=0.5)
    first = clone(estimator).fit(frame, y).decision_function(frame)
    np.testing.assert_array_equal(clone(estimator).fit(frame, y).decision_function(frame), first)
    shuffled = clone(estimator).fit(frame.iloc[order], y[order])
    np.testing.assert_allclose(shuffled.decision_function(frame), first, atol=1e-4)
    reseeded = estimator.set_params(random_state=1).fit(frame, y)
    assert not np.allclose(reseeded.decision_function(frame), first)
    assert capfd.readouterr() == ("", "")


def test_a_pickle_holds_plain_data(on_people):
    frame = people(50, seed=1)[0]
    expected = on_people.decision_function(frame)
    saved = pickle.dumps(on_people)
    assert b"lightgbm" not in saved and b"pandas." not in saved
    np.testing.assert_array_equal(pickle.loads(saved).decision_function(frame), expected)


@pytest.mark.parametrize(
    "params",
    [
        {"num_leaves": 2},
        {"max_depth": 1},
        {"min_child_samples": 200},
        {"l2": 100},
        {"extra_trees": True},
        {"max_bin": 3},
        {"learning_rate": 0.05},
    ],
    ids=str,
)
def test_restraints_restrain(params):
    X, labels = rings(500)
    free, restrained = (fixed(5, **each).fit(X, labels) for each in ({}, params))
    assert restrained.history_["objective"][-1] > free.history_["objective"][-1]


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 0},
        {"learning_rate": 2},
        {"num_leaves": 1},
        {"max_depth": -1},
        {"validation_fraction": 0.9},
        {"n_iter_no_change": 5},
        {"extra_trees": "yes"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        fixed(**params).fit(*rings(50))


@pytest.mark.parametrize(
    ("income", "error", "message"),
    [
        ("high", ValueError, "'income' held numbers or dates in fit"),
        (np.inf, ValueError, "'income' contains infinity"),
        ([[1], [2]], TypeError, "'income' holds an unhashable"),
    ],
)
def test_bad_columns_are_named(on_people, income, error, message):
    with pytest.raises(error, match=message):
        on_people.predict(people(2)[0].assign(income=income))
