"""A table as people save it gives what a clean one gives, and a fit keeps no single row's value."""

import io
import pickle
import re
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    bag_targets,
)
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.model_selection import BagGridSearchCV, bag_train_test_split
from sklearn_llp.models import BoostedTrees, Linear, Network, OnlineLinear, Smooth

N = 600
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "age": np.where(RNG.random(N) < 0.1, np.nan, RNG.integers(18, 80, N)),
        "dose": RNG.normal(size=N).round(2),
        "town": RNG.choice(["north", "south", "far east", None], N, p=[0.4, 0.3, 0.2, 0.1]),
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(365, size=N), "D"),
        "member": RNG.random(N) < 0.5,
    }
)
LOGITS = CLEAN["dose"] + 2 * (CLEAN["town"] == "north") + CLEAN["seen"].dt.day_of_year / 100 - 2.5
LABELS = (RNG.logistic(size=N) < LOGITS).to_numpy()
BAGS = make_bags(LABELS, 4, random_state=0)
MODELS = [Linear(), OnlineLinear(epochs=3, shuffle=False), Smooth(("linear", "curves"))]
TREES = [BoostedTrees(3, validation_fraction=None)] if find_spec("lightgbm") else []


def each_model(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def fit(X, model=None):
    return BagLikelihoodClassifier(model, bag_effect=0).fit(X, *BAGS)


def as_read(library=pd, **options):
    return library.read_csv(io.BytesIO(CLEAN.to_csv(index=False, **options).encode()))


def in_some_rows(column, change):
    return CLEAN.assign(**{column: CLEAN[column].mask(np.arange(N) % 3 == 0, change)})


SAVED = {
    "plain": as_read,
    "question marks": lambda: as_read(na_rep="?"),
    "zoned times": lambda: as_read(date_format="%Y-%m-%dT02:00:00+02:00"),
    "polars": lambda: as_read(pytest.importorskip("polars"), na_rep="?"),
    "arrow": lambda: as_read(pytest.importorskip("pyarrow.csv"), na_rep="?"),
    "typographic": lambda: CLEAN.assign(dose=CLEAN["dose"].astype(str).str.replace("-", "\u2212")),
    "all text": lambda: CLEAN.astype(str),
    "objects": lambda: CLEAN.astype(object).fillna({"age": "n/a"}),
    "upper case": lambda: in_some_rows("town", lambda town: town.str.upper()),
    "padded": lambda: in_some_rows("town", lambda town: " " + town.str.replace(" ", "\xa0 ")),
}


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def on_clean(request):
    return fit(CLEAN, request.param)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAVED)
def test_a_saved_table_equals_the_clean_one(on_clean, form):
    saved, expected = SAVED[form](), on_clean.predict_proba(CLEAN)
    if form == "all text":  # pandas 2 writes a missing category as a word
        saved["town"] = CLEAN["town"]
    assert_allclose(on_clean.predict_proba(saved), expected, atol=1e-9)
    assert_allclose(fit(saved, on_clean.model).predict_proba(CLEAN), expected, atol=1e-6)


def test_no_unit_matters(on_clean):
    scaled = CLEAN.assign(age=CLEAN["age"] * 365.25, dose=CLEAN["dose"] / 7000)
    actual = fit(scaled, on_clean.model).predict_proba(scaled)
    assert_allclose(actual, on_clean.predict_proba(CLEAN), atol=0.01)


def test_named_terms_are_those_of_logistic_regression_on_dummies():
    X = CLEAN.drop(columns="seen")
    ours = BagLikelihoodClassifier(Linear(2.0, tol=1e-8)).fit(X, LABELS)
    dummies = pd.get_dummies(X["town"].fillna("missing or rare")).add_prefix("town[")
    by_hand = X.fillna({"age": X["age"].mean()}).join(dummies.add_suffix("]"))
    by_hand = by_hand.drop(columns="town").assign(**{"age[missing]": X["age"].isna()})
    theirs = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10).fit(by_hand, LABELS)
    assert sorted(ours.term_names_) == sorted(by_hand)
    expected = pd.Series(theirs.coef_[0], by_hand.columns)[ours.term_names_]
    assert_allclose(ours.coef_[0], expected, atol=1e-3)


@each_model(MODELS[:2])
def test_gaps_are_alike_in_arrays_and_sparse_rows_and_a_new_gap_is_typical(model):
    X = CLEAN[["age", "dose"]].to_numpy()
    fitted = fit(X, model)
    assert fitted.term_names_.tolist() == ["x0", "x1", "x0[missing]"]
    assert_allclose(fit(sparse.csr_array(X), model).coef_, fitted.coef_, atol=1e-3)
    assert_allclose(*fitted.decision_function([[30, np.nan], [30, X[:, 1].mean()]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
def test_numbers_are_not_copied(wrap, dtype):
    X = RNG.normal(size=(N, 3)).astype(dtype)
    fitted = fit(wrap(X))
    assert np.shares_memory(fitted._terms.features(fitted._check_X(wrap(X), reset=False)), X)


@pytest.mark.parametrize(
    "cells",
    [
        CLEAN["seen"].dt.strftime("%d/%m/%Y"),
        CLEAN["seen"].dt.strftime("%b %d, %Y"),
        CLEAN["seen"].dt.strftime("01.%m.%Y").mask(CLEAN["seen"].dt.month > 3, "01.04.2024"),
        CLEAN["dose"].astype(str).str.replace(".", ","),
        (CLEAN["dose"].abs() * 1000).map("${:,.2f}".format),
        CLEAN["dose"].astype(str).mask(CLEAN["dose"] < -2, "too low"),
        (CLEAN["seen"] - CLEAN["seen"].min()).astype(str),
        *(
            (CLEAN["dose"].abs() * 1000).map(form.format)
            for form in ["USD {:.2f}", "R$ {:,.2f}", "₹{:.0f}", "{:.1f}kg", "{:.2f} km/h"]
        ),
        *(
            CLEAN["seen"].dt.strftime(form)
            for form in ["%A, %B %d, %Y", "%a %b %d %H:%M:%S %Y", "%d%b%Y", "%m/%d/%Y, %I:%M %p"]
        ),
    ],
    ids=lambda cells: cells[0],
)
def test_text_that_can_be_read_two_ways_is_refused_unless_it_is_declared(cells):
    with pytest.raises(ValueError, match=r"Column 'odd' seems to hold numbers.*'category'"):
        fit(CLEAN.assign(odd=cells))
    assert "odd[" in fit(CLEAN.assign(odd=cells.astype("category"))).term_names_[-1]


@pytest.mark.parametrize(
    "levels",
    [
        ["01", "02", "10"],
        ["1", "2", "3"],
        [str(10_001 + 7 * each) for each in range(12)],
        ["1", "2", "3+"],
        ["1", "2", ">2"],
        ["64 GB", "128 GB", "256 GB"],
        ["AA", "Aa", "aa"],
        ["NA", "EU"],
        ["0", "+", "++"],
        ['5.5"', '6.1"', '6.7"'],
        *(
            [form.format(each) for each in range(12)]
            for form in ["E11.{}", "iOS 1{}.1", "1.{}.0", "10.0.0.{}", "{}A", "{} years"]
        ),
    ],
)
def test_codes_stay_categories(levels):
    names = fit(pd.DataFrame({"code": np.resize(levels, N)})).term_names_
    assert sorted(names) == sorted(f"code[{level}]" for level in levels)


def test_digits_alone_may_be_numbers_or_codes():
    text = CLEAN.assign(age=as_read(na_rep="?", float_format="%g")["age"])
    with pytest.raises(ValueError, match=r"Column 'age' holds digits.*to_numeric.*'category'"):
        fit(text.replace({"age": {"?": None}}))
    assert "age[18]" in fit(text.astype({"age": "category"})).term_names_
    flags = CLEAN.assign(member=CLEAN["member"].astype(int).astype(str))
    assert_allclose(fit(flags).coef_, fit(CLEAN).coef_)


@pytest.mark.parametrize(
    ("library", "n_values"), [("pandas", 40), ("polars", 4), ("pyarrow", 40), ("numpy", 4)]
)
def test_a_search_reads_digits_beside_one_gap_as_numbers(library, n_values):
    module, numbers = pytest.importorskip(library), np.arange(N) % n_values + 5 * LABELS
    text = np.where(np.arange(N) == 7, "?", numbers.astype(str))
    tables = [{"age": np.where(text == "?", np.nan, numbers)}, {"age": text}]
    make = {"numpy": lambda table: table["age"][:, None], "pyarrow": getattr(module, "table", None)}
    clean, raw = map(make.get(library) or module.DataFrame, tables)
    search = BagGridSearchCV(BagLikelihoodClassifier(bag_effect=0), {"model__l2": [1]}, cv=2)
    expected = search.fit(clean, *BAGS).best_score_, search.predict_proba(clean)
    assert search.fit(raw, *BAGS).best_score_ == pytest.approx(expected[0])
    assert_allclose(search.predict_proba(raw), expected[1])
    assert np.asarray(raw)[7, 0] == "?"


def test_large_integers_are_numbers_in_arrow():
    arrow = pytest.importorskip("pyarrow")
    ticks = [None, *(CLEAN["seen"].dt.as_unit("ns").astype("int64") + 1)[1:]]
    X = pd.DataFrame({"ticks": np.array(ticks, float)})
    fitted = fit(X)
    assert_allclose(fitted.predict_proba(arrow.table({"ticks": ticks})), fitted.predict_proba(X))


def test_arrow_text_may_be_views():
    arrow = pytest.importorskip("pyarrow")
    towns = np.resize(["north", "south", "east"], N).tolist()
    plain = arrow.table({"dose": CLEAN["dose"], "town": towns})
    views = plain.set_column(1, "town", arrow.array(towns, arrow.string_view()))
    y = bag_targets(*BAGS)
    search = BagGridSearchCV(BagLikelihoodClassifier(), {"model__l2": [1]}, cv=2)
    for each in BagLikelihoodClassifier(), EasyLLPClassifier(), search:
        assert_allclose(*(each.fit(X, y).predict_proba(X) for X in (plain, views)))
    parts = (bag_train_test_split(X, y, random_state=0)[0].to_pydict() for X in (plain, views))
    assert next(parts) == next(parts)


def reviews(words, join=" ".join):
    """Give sentences whose last word tells the label, and whose first is the row's own."""
    filler = RNG.choice(words[2:], (N, 4))
    return [join([f"unique{row}x", *filler[row], words[int(LABELS[row])]]) for row in range(N)]


@each_model(MODELS + TREES)
def test_sentences_are_learnt_from(model):
    X = CLEAN[["age"]].assign(review=reviews([f"word{number}" for number in range(40)]))
    X.loc[::50, "review"] = None
    y = bag_targets(*make_bags(LABELS[:400], 4, random_state=0))
    fitted = BagLikelihoodClassifier(model).fit(X[:400], y)
    assert roc_auc_score(LABELS[400:], fitted.decision_function(X[400:])) > 0.97
    assert b"unique" not in pickle.dumps(fitted)
    assert fitted.decision_function(X[:1].assign(review=np.nan)) == fitted.decision_function(X[:1])
    if isinstance(model, BoostedTrees):
        assert fitted.feature_importances_[1] > 0.9
    elif not isinstance(model, Smooth):
        assert fitted.term_names_[fitted.coef_.argmax()] == "review[has word1]"


def test_sentences_without_spaces_are_learnt_from():
    X = pd.DataFrame({"review": reviews([chr(0x4E00 + code) for code in range(40)], "".join)})
    assert fit(X).score(X, LABELS) > 0.97


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_a_file_that_was_not_split_into_columns_is_refused(separator):
    with pytest.raises(ValueError, match="check the separator"):
        fit(pd.read_csv(io.StringIO(CLEAN.to_csv(index=False, sep=separator))))


@each_model([Smooth(), *TREES])
def test_rare_categories_do_not_hide_an_interaction(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)) / 2, columns=["a", "b"])
    X["shop"], labels = pd.Categorical(np.arange(1500) % 300), X["a"] * X["b"] > 0
    assert BagLikelihoodClassifier(model).fit(X, labels).score(X.assign(shop="new"), labels) > 0.93


def test_a_table_of_nothing_but_ids_is_refused():
    with pytest.raises(ValueError, match="nothing to learn from"):
        fit(pd.DataFrame({"id": [f"p{row}" for row in range(N)]}))


PLANTED = 48213.7719
WAGES = RNG.lognormal(10, 0.5, N) + 1e4 * LABELS
WEIGHTS = {
    "none": None,
    "survey": RNG.uniform(0.5, 3, N),
    "one heavy": np.append(1e5, np.ones(N - 1)),
}


def beside_planted(others):
    return np.append(PLANTED, np.resize(others, N - 1))


NUMBERS = pd.DataFrame(
    {
        "wage": beside_planted(WAGES),
        "gain": np.where(np.arange(N) < 6, beside_planted(RNG.lognormal(8, 1, N)), 0),
        "above zeros": beside_planted(0),
        "below a constant": beside_planted(6e4),
        "beside flags": beside_planted([0, 1]),
        "between two": beside_planted(np.where(LABELS[1:], 1e5, 0)),
    }
)


def stored_numbers(fitted):
    """Read the pickle's floats at every offset, in both byte orders, and as text."""
    data = pickle.dumps(fitted)
    found = [np.array(re.findall(rb"\d+\.\d+", data), float)]
    for dtype in map(np.dtype, ["<f8", ">f8"]):
        found += [np.frombuffer(data, dtype, len(data) // 8 - 1, start) for start in range(8)]
    return np.concatenate(found)


def assert_not_stored(fitted):
    # The value itself, halfway to another of its column, as a range, a share of one, or in a mean.
    ways = np.array([1, 1 / 2, 1 / 16, 10, 1 / N]) * PLANTED
    ways = [*ways, *((PLANTED + other) / 2 for other in (1, 6e4, 1e5)), 6e4 - PLANTED]
    stored = stored_numbers(fitted)
    with np.errstate(all="ignore"):
        assert [way for way in ways if (np.abs(stored / way - 1) < 2e-5).any()] == []
    assert not np.isin(WAGES[: N - 1], stored).any()


@pytest.mark.parametrize("weights", WEIGHTS)
@each_model([*MODELS[:2], Smooth(), *TREES])
def test_no_single_rows_value_is_stored(model, weights):
    X = NUMBERS.assign(
        mail=[f"secret{row}@example.org" for row in range(N)],
        kind=pd.Categorical(["secret", *np.resize(["a", "b"], N - 1)]),
        note=[f"seen by secret{row} today" for row in range(N)],
        alone=beside_planted(np.nan),
    )
    fitted = BagLikelihoodClassifier(model).fit(X, LABELS, sample_weight=WEIGHTS[weights])
    assert b"secret" not in pickle.dumps(fitted)
    assert_not_stored(fitted)


@each_model([*MODELS[:2], Smooth("linear")])
def test_no_single_rows_value_is_stored_from_wide_sparse_rows(model):
    X = sparse.hstack([sparse.csr_array(NUMBERS), sparse.eye_array(N, 300)])
    assert_not_stored(BagLikelihoodClassifier(model).fit(X, LABELS))


def test_no_single_rows_value_is_stored_from_a_stream():
    fitted = BagLikelihoodClassifier(OnlineLinear())
    for rows in np.split(np.arange(N)[::-1], 3):
        fitted.partial_fit(NUMBERS.iloc[rows], LABELS[rows], classes=[False, True])
    assert_not_stored(fitted)


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")
@pytest.mark.parametrize("weights", ["none", "one heavy"])
def test_no_single_rows_value_is_stored_by_a_network(weights):
    model = Network(hidden=2, epochs=1, start=None)
    assert_not_stored(
        BagLikelihoodClassifier(model).fit(NUMBERS, LABELS, sample_weight=WEIGHTS[weights])
    )


def test_a_stream_learns_what_only_later_batches_bring():
    rng, n_rows = np.random.default_rng(1), 4000
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["late", "x"])
    X["town"] = np.where(rng.random(n_rows) < 0.5, "old", "new")
    X.loc[:399, ["late", "town"]] = np.nan, "old"
    X.loc[1000::10, "x"] = np.nan
    logits = X["late"].fillna(0) - X["x"].fillna(-2) + 2 * (X["town"] == "new") - 1
    labels = (logits > rng.logistic(size=n_rows)).to_numpy()
    by_hand = X[["late", "x"]].fillna(0).assign(gap=X["x"].isna()).join(pd.get_dummies(X["town"]))
    X.loc[2001, "x"] = -9999
    X["late"] += 1e6
    raw, encoded = (BagLikelihoodClassifier(OnlineLinear()) for _ in range(2))
    for rows in np.split(np.arange(n_rows), 20):
        raw.partial_fit(X.iloc[rows], labels[rows], classes=[False, True])
        encoded.partial_fit(by_hand.iloc[rows], labels[rows], classes=[False, True])
    assert raw.term_names_.tolist() == ["late", "x", "x[missing]", "town[old]", "town[new]"]
    assert_allclose(raw.coef_[0], encoded.coef_[0, [0, 1, 2, 4, 3]], atol=0.1)
    assert_allclose(raw.predict_proba(X[2002:]), encoded.predict_proba(by_hand[2002:]), atol=0.05)


def test_the_noise_is_estimated_from_a_raw_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "town": rng.choice(["a", "b"], 1500)})
    labels = ((X["x"] > 0.5 - (X["town"] == "a")) * 1).to_numpy()
    fitted = NoisyLabelClassifier().fit(X, flip_labels(labels, 0.2, random_state=0))
    assert_allclose(np.diag(fitted.noise_matrix_), 0.8, atol=0.05)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_lone_column_of_text_is_told_to_be_a_table(container):
    with pytest.raises(ValueError, match="single column, but must be a table"):
        BagLikelihoodClassifier().fit(container(["it came late", "all was well"] * 5), [0, 1] * 5)
