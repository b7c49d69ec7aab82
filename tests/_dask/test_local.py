"""Dask input on the local schedulers. The truth is the same call in memory."""

import gc
import pickle
import warnings

import numpy as np
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
)
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.models import Linear, OnlineLinear

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

N_ROWS, N_BAGS = 600, 75
FEATURES = ["a", "b", "c", "d"]


@pytest.fixture(autouse=True)
def one_thread(tmp_path):
    with dask.config.set(scheduler="sync", temporary_directory=str(tmp_path)):
        yield


def make_data(n_classes=2):
    """Give rows, labels, ids of bags that span all partitions, and proportions."""
    X, labels = linear_data(N_ROWS, 4, n_classes)
    ids = np.random.default_rng(1).permutation(N_ROWS) % N_BAGS
    return X, labels, ids, shares(ids, labels, n_classes)


X, LABELS, IDS, SHARES = make_data()
FRAME = pd.DataFrame(X, columns=FEATURES).assign(
    bag=IDS, name=[f"bag {bag:02}" for bag in IDS], label=LABELS, share=SHARES[IDS]
)


def chunked(array, rows=200):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


def partitioned(frame=FRAME, n=3):
    return dd.from_pandas(frame, npartitions=n)


def fit(*args, **kwargs):
    """Fit with a given penalty, which takes fewer passes, where the input's form is the point."""
    return BagLikelihoodClassifier(Linear(l2=1.0)).fit(*args, **kwargs)


def assert_same_fit(actual, expected, atol=1e-6):
    assert_array_equal(actual.classes_, expected.classes_)
    assert_allclose(actual.coef_, expected.coef_, atol=atol, rtol=0)
    assert_allclose(actual.intercept_, expected.intercept_, atol=atol, rtol=0)


@pytest.fixture(scope="module")
def reference():
    return fit(X, IDS, SHARES)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (BagLikelihoodClassifier(), 2),
        (BagLikelihoodClassifier(), 3),
        (PropMatchClassifier(), 3),
        (EasyLLPClassifier(), 2),
        (EasyLLPClassifier(Linear(l2=30.0), sampling="pick_one"), 2),
        (EasyLLPClassifier(Linear(l2=30.0), loss="double_hinge"), 2),
        (DAClassifier(Linear(l2=3.0)), 2),
        (NoisyLabelClassifier(noise_rates=0.1), 2),
    ],
    ids=str,
)
def test_estimators_match_memory(estimator, n_classes):
    X, _, ids, proportions = make_data(n_classes)
    expected = clone(estimator).fit(X, ids, proportions)
    actual = clone(estimator).fit(chunked(X, 300), chunked(ids, 300), proportions)
    assert_same_fit(actual, expected, atol=1e-4)
    assert actual.l2_ == pytest.approx(expected.l2_, rel=1e-3)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        BagLikelihoodClassifier(),
        NoisyLabelClassifier(noise_rates={"no": 0.1, "yes": 0.2}),
        NoisyLabelClassifier(noise_rates=0.1, method="unbiased"),
    ],
    ids=str,
)
def test_labels_match_memory(estimator):
    labels, weights = np.array(["no", "yes"])[LABELS], np.arange(N_ROWS) % 3
    expected = clone(estimator).fit(X, labels, sample_weight=weights)
    lazy = chunked(X, 300), chunked(labels, 300)
    actual = clone(estimator).fit(*lazy, sample_weight=chunked(weights, 300))
    assert_same_fit(actual, expected)
    assert actual.l2_ == pytest.approx(expected.l2_)


def test_estimating_noise_rates_is_refused():
    with pytest.raises(ValueError, match="in memory"):
        NoisyLabelClassifier().fit(chunked(X), chunked(LABELS))


FORMS = {
    "sorted order": lambda df: (df.bag, SHARES),
    "dict": lambda df: (df.bag, dict(enumerate(SHARES))),
    "series by string": lambda df: (df["name"], FRAME.groupby("name").label.mean()[::-1]),
    "table with ids": lambda df: (df.bag, FRAME[["bag", "share"]].drop_duplicates()),
    "lazy groupby": lambda df: (df["name"], df.groupby("name").label.mean()),
    "lazy array by bag": lambda df: (df.bag, chunked(SHARES, 25)),
    "lazy by row": lambda df: (df["name"], df.share),
    "lazy by row, with ids": lambda df: (df.bag, df[["bag", "share"]]),
    "in memory by row": lambda df: (df.bag, SHARES[IDS]),
    "categorical ids": lambda df: (
        df["name"].astype(FRAME["name"].astype("category").dtype),
        SHARES,
    ),
    "dates": lambda df: (dd.to_datetime(df.bag, unit="D"), SHARES),
    "ids in memory": lambda df: (IDS, SHARES),
    "ids in memory, lazy by row": lambda df: (IDS, df.share),
    "bag targets": lambda df: (bag_targets(IDS, SHARES), None),
    "ids cut differently": lambda df: (partitioned(n=7)["name"], SHARES),
    "ids as an array": lambda df: (chunked(IDS, (0, 250, 0, 350)), chunked(SHARES[IDS], 77)),
    "ids of unknown chunks": lambda df: (df.bag.values, SHARES),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_bags(form, reference):
    df = partitioned()
    assert_same_fit(fit(df[FEATURES], *FORMS[form](df)), reference)


def test_ids_of_several_columns(reference):
    frame, keys = FRAME.assign(day=IDS // 10, region=FRAME["name"].str[-1]), ["day", "region"]
    rows = partitioned(frame)
    report = frame.groupby(keys[::-1], as_index=False, sort=False)["label"].mean()
    for proportions in [report, rows.groupby(keys)["label"].mean(), rows[[*keys, "share"]]]:
        assert_same_fit(fit(rows[FEATURES], rows[keys], proportions), reference)


def test_scores_know_the_order_and_the_names_of_classes():
    y = bag_targets(IDS, SHARES, classes=["stay", "churn"])
    fitted, rows = fit(FRAME[FEATURES], y), partitioned()
    expected = fitted.score(FRAME[FEATURES], y)
    named = rows["share"].rename("churn")
    assert fitted.score(rows[FEATURES], rows["bag"], named) == pytest.approx(expected)
    assert fitted.score(rows[FEATURES], rows["bag"], rows["share"]) == pytest.approx(expected)


def test_reports_are_checked_as_in_memory():
    rows = partitioned()
    with pytest.raises(ValueError, match="not whole counts"):
        fit(rows[FEATURES], rows["bag"], 0.013 + 0.9 * SHARES)
    with pytest.raises(ValueError, match="pool_targets"):
        fit(rows[FEATURES], rows["bag"], SHARES > 0.5)


def test_ids_in_the_index(reference):
    df = partitioned().set_index("bag")
    assert_same_fit(fit(df[FEATURES], bag_ids=df.index, proportions=df.share), reference)


def test_ids_stored_differently_in_each_partition(reference):
    pieces = [FRAME[:300], FRAME[300:].astype({"bag": float})]
    df = dd.from_map(lambda at: pieces[at], [0, 1], meta=FRAME[:0], enforce_metadata=False)
    assert_same_fit(fit(df[FEATURES], df.bag, SHARES), reference)


def test_columns_by_row_name_the_classes():
    X, _, ids, proportions = make_data(3)
    table = pd.DataFrame(proportions[ids], columns=["pear", "apple", "fig"])
    assert_same_fit(fit(chunked(X), chunked(ids), partitioned(table)), fit(X, ids, table))


def test_bags_of_one_by_id():
    ids = np.random.default_rng(0).permutation(N_ROWS)
    keyed = dict(zip(ids, LABELS, strict=True))
    assert_same_fit(fit(chunked(X), chunked(ids), keyed), fit(X, LABELS))
    with pytest.raises(ValueError, match="ambiguous"):
        fit(chunked(X), chunked(ids), chunked(LABELS))


def test_noisy_counts_and_known_labels_in_bag_targets():
    counts = 8 * SHARES + np.random.default_rng(0).normal(size=N_BAGS)
    known = np.where(np.arange(N_ROWS) % 20, np.nan, LABELS)
    y = bag_targets(IDS, counts=counts, count_noise=1.0, labels=known, multiplicity=1 + 0 * IDS)
    assert_same_fit(fit(chunked(X), y), fit(X, y))
    assert fit(X, y).score(chunked(X), y) == pytest.approx(fit(X, y).score(X, y))


def test_labels_in_memory():
    assert_same_fit(fit(chunked(X), LABELS, sample_weight=2), fit(X, LABELS, sample_weight=2))


@pytest.mark.parametrize("lazy", [chunked, np.asarray])
def test_weights_with_a_partition_and_a_bag_of_zeros(lazy):
    weights = np.random.default_rng(0).integers(1, 4, N_ROWS).astype(float)
    weights[:200] = weights[IDS == 5] = 0
    expected = fit(X, IDS, SHARES, sample_weight=weights)
    assert_same_fit(fit(chunked(X), chunked(IDS), SHARES, sample_weight=lazy(weights)), expected)


def test_empty_partitions_and_unknown_lengths():
    df, frame = partitioned(n=4), FRAME[FRAME.index >= 170]
    df = df[df.index.to_series() >= 170]
    expected = fit(frame[FEATURES].to_numpy(), frame.bag, frame.share, sample_weight=2)
    actual = fit(df[FEATURES].values, df.bag, df.share, sample_weight=2)
    assert_same_fit(actual, expected)
    assert_array_equal(actual.predict(df[FEATURES].values).compute(), expected.predict(X[170:]))
    assert actual.score(df[FEATURES].values, df.label) == expected.score(X[170:], frame.label)


def test_more_partitions_than_bags():
    ids = IDS % 12
    proportions = shares(ids, LABELS)
    assert_same_fit(fit(chunked(X, 30), chunked(ids, 30), proportions), fit(X, ids, proportions))


def test_columns_of_a_shuffled_frame_stay_together(reference):
    df = partitioned().shuffle("label")
    with dask.config.set(scheduler="threads"):
        assert_same_fit(fit(df[FEATURES], df.bag, df.share), reference)


def merged(df):
    other = partitioned(pd.DataFrame({"label": [0, 1], "extra": 1.0}), 2)
    return df.merge(other, on="label", broadcast=False)


REORDERINGS = {
    "merge": merged,
    "shuffle": lambda df: df.shuffle("label"),
    "shuffle by tasks": lambda df: df.shuffle("label", shuffle_method="tasks"),
    "sort": lambda df: df.sort_values("share"),
}


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_rows_in_no_fixed_order(reordering, reference):
    df = REORDERINGS[reordering](partitioned())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for args in [(df[FEATURES], IDS), (df[FEATURES].values, df.bag.values)]:
            with pytest.raises(ValueError, match="persist"):
                fit(*args, SHARES)
        fitted = fit(df[FEATURES], df.bag, SHARES)
        with pytest.raises(ValueError, match="might not line up"):
            fitted.predict(df[FEATURES])

        df = df.persist()
        assert_same_fit(fit(df[FEATURES].values, df.bag.compute(), SHARES), reference)
        fitted.predict(df[FEATURES])
    assert_same_fit(fitted, reference)


def test_the_index_of_a_shuffled_frame_stays_with_its_rows(tmp_path, reference):
    folder = write_parquet(FRAME.set_index("bag"), tmp_path)
    df = dd.read_parquet(folder).sort_values("share")
    assert_same_fit(fit(df[FEATURES], df.index, SHARES), reference)


def write_parquet(frame, folder):
    for number in range(6):
        frame[100 * number : 100 * (number + 1)].to_parquet(folder / f"{number}.parquet")
    return folder


def test_few_columns_of_parquet_files(tmp_path, reference):
    """Dask joins the partitions of a narrow read, and not those of a wide one."""
    wide = FRAME.assign(**{f"spare{number}": 0.5 for number in range(12)})
    df = dd.read_parquet(write_parquet(wide, tmp_path))
    narrow = dd.read_parquet(tmp_path, columns=["bag"])
    rows = df.map_partitions(lambda part: part[FEATURES])
    assert_same_fit(fit(rows.values, df.bag, SHARES), reference)
    fitted = fit(rows, narrow.bag, SHARES)
    assert_same_fit(fitted, reference)

    expected = reference.predict_proba(X)[:, 1]
    assert fitted.predict_proba(df[FEATURES]).numblocks[0] == df.npartitions
    scored = df.map_partitions(
        lambda part: part.assign(chance=fitted.predict_proba(part[FEATURES])[:, 1])
    )
    assert_allclose(scored.chance.compute(), expected, atol=1e-6)


@pytest.mark.parametrize("lazy", [chunked, np.asarray])
def test_large_fits_start_on_the_same_bags_as_in_memory(lazy, monkeypatch):
    X, labels = linear_data(4000, 2)
    ids = np.random.default_rng(0).permutation(4000) // 4
    estimator, proportions = BagLikelihoodClassifier(Linear(tol=1e-2)), shares(ids, labels)
    plain = clone(estimator).fit(X, ids, proportions)
    monkeypatch.setattr("sklearn_llp._training.data.LARGE", X.size)
    expected = clone(estimator).fit(X, ids, proportions)
    assert np.abs(expected.coef_ - plain.coef_).max() > 1e-5
    assert_same_fit(estimator.fit(chunked(X, 1000), lazy(ids), proportions), expected, atol=1e-7)


def test_partitions_do_not_hold_files_open():
    resource, psutil = map(pytest.importorskip, ["resource", "psutil"])
    estimator, limits = BagLikelihoodClassifier(Linear(l2=1.0)), resource.RLIMIT_NOFILE
    expected, before = clone(estimator).fit(X, IDS, SHARES), resource.getrlimit(limits)
    resource.setrlimit(limits, (psutil.Process().num_fds() + 50, before[1]))
    try:
        estimator.fit(chunked(X, 20), chunked(IDS, 20), SHARES)
    finally:
        resource.setrlimit(limits, before)
    assert_same_fit(estimator, expected)


def test_too_many_features_are_refused_before_reading():
    rows = da.from_delayed(dask.delayed(pytest.fail)("It was read."), (N_ROWS, 2**40), float)
    with pytest.raises(ValueError, match="would need about"):
        fit(rows, chunked(IDS), SHARES)


@pytest.mark.parametrize(
    "rows",
    [
        chunked(X, N_ROWS),
        da.from_array(X, chunks=(200, 3)),
        chunked(X).map_blocks(sparse.csr_matrix),
        chunked(X.astype(np.float32)),
    ],
    ids=["one chunk", "chunked columns", "sparse", "float32"],
)
def test_forms_of_rows(rows, reference):
    assert_same_fit(fit(rows, chunked(IDS), SHARES), reference, atol=1e-3)
    assert_allclose(reference.predict_proba(rows).compute(), reference.predict_proba(X), atol=1e-6)


def test_input_is_read_once_and_no_files_remain(tmp_path):
    reads = []

    def read(number):
        reads.append(number)
        return FRAME[200 * number : 200 * (number + 1)]

    df = dd.from_map(read, range(3), meta=FRAME[:0])
    gc.disable()
    try:
        fitted = fit(df[FEATURES], df.bag, SHARES)
        assert not list(tmp_path.iterdir())
    finally:
        gc.enable()
    assert sorted(reads) == [0, 1, 2]
    assert b"dask" not in pickle.dumps(fitted)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
@pytest.mark.parametrize("as_frame", [False, True])
def test_predictions_are_lazy(method, n_classes, as_frame):
    X, labels, _, _ = make_data(n_classes)
    X = pd.DataFrame(X, columns=FEATURES) if as_frame else X
    fitted = fit(X, np.array(["x", "y", "z"])[labels])
    rows, expected = partitioned(X) if as_frame else chunked(X), getattr(fitted, method)(X)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It computed.")):
        lazy = getattr(fitted, method)(rows)
    assert isinstance(lazy, da.Array)
    assert (lazy.numblocks[0], lazy.shape[1:], lazy.dtype) == (
        3,
        expected.shape[1:],
        expected.dtype,
    )
    fitted.fit(X, labels == 0)  # must not reach back into the lazy answer
    (assert_array_equal if method == "predict" else assert_allclose)(lazy.compute(), expected)


def test_any_model_predicts_into_a_column():
    fitted = PropMatchClassifier(OnlineLinear()).fit(FRAME[FEATURES], IDS, SHARES)
    df = partitioned()
    df["chance"] = fitted.predict_proba(df[FEATURES])[:, 1]
    assert_allclose(df.chance.compute(), fitted.predict_proba(FRAME[FEATURES])[:, 1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_score(n_classes):
    X, labels, ids, proportions = make_data(n_classes)
    fitted, weights = fit(X, ids, proportions), np.arange(N_ROWS) % 3
    strangers = np.where(np.arange(N_ROWS) % 50, labels, 9)
    for y, rest in [(ids, [proportions]), (labels, []), (strangers, [])]:
        expected = fitted.score(X, y, *rest, sample_weight=weights)
        actual = fitted.score(chunked(X), chunked(y), *rest, sample_weight=chunked(weights))
        assert actual == pytest.approx(expected)


def test_feature_names():
    df = partitioned()
    with pytest.raises(NotFittedError):
        BagLikelihoodClassifier().predict(df[FEATURES])
    fitted = fit(df[FEATURES], df.label)
    assert (list(fitted.feature_names_in_), fitted.n_features_in_) == (FEATURES, 4)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(df[FEATURES[::-1]])
    with pytest.raises(ValueError, match="expecting 4 features"):
        fit(X, LABELS).predict(chunked(X[:, :3]))


def spoilt(array, value, at=450):
    array = array.astype(float)
    array[at] = value
    return array


@pytest.mark.parametrize(
    ("rows", "y", "proportions", "weights"),
    [
        (spoilt(X, np.inf), IDS, SHARES, None),
        (X, IDS[:-1], SHARES, None),
        (X, IDS, SHARES[:-1], None),
        (X, IDS, 100 * SHARES, None),
        (X, IDS, spoilt(SHARES, np.nan, 7), None),
        (X, IDS, dict(enumerate(SHARES[:-1])), None),
        (X, IDS, SHARES, np.zeros(N_ROWS)),
        (X, 0 * LABELS, None, None),
        (X, X[:, 0], None, None),
        (X, None, None, None),
    ],
)
def test_errors_are_those_of_memory(rows, y, proportions, weights):
    with pytest.raises(ValueError, match=r".") as expected:
        fit(rows, y, proportions, sample_weight=weights)
    estimator = BagLikelihoodClassifier()
    with pytest.raises(ValueError, match=r".") as actual:
        estimator.fit(
            chunked(rows), None if y is None else chunked(y), proportions, sample_weight=weights
        )
    assert str(actual.value) == str(expected.value)
    assert not hasattr(estimator, "n_features_in_")


def unknown_lengths(frame, cut):
    return dd.from_map(lambda rows: frame[rows], [slice(cut), slice(cut, None)], meta=frame[:0])


BAD_CALLS = {
    "(?s)bag_ids is missing.*partition 2": lambda: (
        chunked(X),
        chunked(spoilt(IDS, np.nan)),
        SHARES,
    ),
    "not constant within bag": lambda: (
        chunked(X),
        chunked(IDS),
        chunked(spoilt(SHARES[IDS], 0.3)),
    ),
    "cut differently": lambda: (
        unknown_lengths(FRAME[FEATURES], 300),
        unknown_lengths(FRAME.bag, 200),
        SHARES,
    ),
    "in another order": lambda: (
        partitioned()[FEATURES],
        partitioned().bag.map_partitions(lambda part: part[::-1]),
        SHARES,
    ),
    "Expected a 2D X": lambda: (partitioned().a, partitioned().label),
    "Bag targets cannot be spread": lambda: (chunked(X), chunked(bag_targets(IDS, SHARES))),
    "0 rows": lambda: (chunked(X)[:0], chunked(IDS)[:0], SHARES),
    "must be a Dask DataFrame": lambda: (dask.delayed(X), LABELS),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_dask_input(message):
    with pytest.raises(ValueError, match=message):
        fit(*BAD_CALLS[message]())


def test_forgotten_proportions(reference):
    with pytest.raises(ValueError, match="without proportions"):
        fit(chunked(X), bag_ids=chunked(IDS))
    with pytest.raises(ValueError, match="looks like bag ids"):
        reference.score(chunked(X), chunked(IDS))
    with pytest.warns(BagWarning, match="looks like bag ids"):
        BagLikelihoodClassifier(Linear(l2=1e3)).fit(chunked(X), chunked(np.arange(N_ROWS) % 30))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_other_models_are_refused(method):
    with pytest.raises(ValueError, match="Only Linear and Smooth"):
        getattr(PropMatchClassifier(OnlineLinear()), method)(chunked(X), chunked(IDS), SHARES)
