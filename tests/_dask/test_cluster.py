"""A real cluster of two worker processes on loopback, which this file starts and stops."""

import os
from collections import Counter

import joblib
import numpy as np
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    bag_targets,
    combine_targets,
)
from sklearn_llp.model_selection import BagKFold
from sklearn_llp.models import Linear

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
psutil = pytest.importorskip("psutil")

X, LABELS = linear_data(8000, 20)
IDS = np.random.default_rng(1).permutation(len(X)) % 500
SHARES = shares(IDS, LABELS)
FEATURES = [f"x{column}" for column in range(X.shape[1])]
FRAME = pd.DataFrame(X, columns=FEATURES).assign(bag=IDS, label=LABELS)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("workers")),
    )
    # The cluster would give up on a worker that two tests kill in quick succession.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "600s"})
    with patience, cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def df(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for number in range(4):
        FRAME[2000 * number : 2000 * (number + 1)].to_parquet(folder / f"{number}.parquet")
    return dd.read_parquet(folder)


def assert_fits_as_in_memory(estimator, df):
    expected = clone(estimator).fit(FRAME[FEATURES], IDS, SHARES)
    estimator.fit(df[FEATURES], df.bag, SHARES)
    assert_allclose(estimator.coef_, expected.coef_, atol=1e-3, rtol=0)
    assert_allclose(estimator.intercept_, expected.intercept_, atol=1e-3, rtol=0)
    return expected


@pytest.mark.parametrize(
    "estimator",
    [
        BagLikelihoodClassifier(),
        EasyLLPClassifier(Linear(l2=100.0), sampling="pick_one"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_cluster_matches_memory(client, df, estimator):
    expected = assert_fits_as_in_memory(estimator, df)
    lazy = estimator.predict_proba(df[FEATURES])
    assert_allclose(lazy.compute(), expected.predict_proba(FRAME[FEATURES]), atol=1e-3)


def test_labels_and_scores(client, df):
    fitted = BagLikelihoodClassifier().fit(df[FEATURES], df.label)
    assert_allclose(fitted.coef_, BagLikelihoodClassifier().fit(X, LABELS).coef_, atol=1e-3)
    expected = fitted.score(FRAME[FEATURES], IDS, SHARES)
    assert fitted.score(df[FEATURES], df.bag, SHARES) == pytest.approx(expected)


def test_one_shuffle_and_no_rows_on_the_client(client, df, monkeypatch):
    gathered, gather = [], client.gather

    def measured_gather(*args, **kwargs):
        gathered.append(len(distributed.protocol.pickle.dumps(result := gather(*args, **kwargs))))
        return result

    monkeypatch.setattr(client, "gather", measured_gather)
    with distributed.get_task_stream(client) as stream:
        BagLikelihoodClassifier().fit(df[FEATURES], df.bag, SHARES)
    ran = Counter(distributed.utils.key_split(record["key"]) for record in stream.data)
    assert (ran["shuffle-barrier"], ran["block_of_bags"]) == (1, 4), ran
    assert 0 < max(gathered) < X.nbytes / 40


@pytest.mark.parametrize("broadcast", [False, True])
def test_merged_frame(client, df, broadcast):
    by_bag = dd.from_pandas(pd.DataFrame({"bag": range(500), "share": SHARES}), npartitions=2)
    df = df.merge(by_bag, on="bag", broadcast=broadcast)
    assert_fits_as_in_memory(BagLikelihoodClassifier(Linear(l2=10.0)), df)
    with pytest.raises(ValueError, match="persist"):
        BagLikelihoodClassifier(Linear(l2=1e5)).fit(df[FEATURES], IDS, SHARES)


def test_large_fit_starts_on_some_bags(client, df, monkeypatch):
    monkeypatch.setattr("sklearn_llp._training.data.LARGE", 0)
    estimator = BagLikelihoodClassifier(Linear(tol=1e-2))
    expected = clone(estimator).fit(X[:, :1], IDS, SHARES)
    assert_allclose(estimator.fit(df[FEATURES[:1]], df.bag, SHARES).coef_, expected.coef_, 1e-7)


def test_a_workers_error_reaches_the_caller(client, df):
    spoilt = df[FEATURES].assign(x3=df.x3.mask(df.bag == 7, np.inf))
    with pytest.raises(ValueError, match="contains infinity"):
        BagLikelihoodClassifier().fit(spoilt, df.bag, SHARES)


def test_grid_search_on_the_cluster(client):
    def score_and_process(estimator, X, y):
        return {"score": estimator.score(X, y), "process": os.getpid()}

    search = GridSearchCV(
        BagLikelihoodClassifier(),
        {"model__l2": [1.0, 1e5]},
        scoring=score_and_process,
        refit="score",
        cv=BagKFold(3),
        error_score="raise",
    )
    y = bag_targets(IDS, SHARES)
    expected = clone(search).fit(X, y).cv_results_
    with joblib.parallel_config(backend="dask"):
        actual = search.set_params(n_jobs=-1).fit(X, y).cv_results_
    assert_allclose(actual["mean_test_score"], expected["mean_test_score"])
    assert set(actual["split0_test_process"]) <= set(client.run(os.getpid).values())
    assert search.best_params_ == {"model__l2": 1.0}


def fit_crossed(frame):
    reports = (
        bag_targets(ids(frame), counts=FRAME.groupby(ids(FRAME)).label.sum(), count_noise=1)
        for ids in (lambda rows: rows["bag"] % 97, lambda rows: rows["bag"] // 5)
    )
    raw = frame[FEATURES].assign(shop=(frame["bag"] % 7).astype(str) + " street")
    return BagLikelihoodClassifier().fit(raw, combine_targets(*reports))


@pytest.mark.parametrize("is_crossed", [False, True])
def test_worker_killed_between_steps(client, df, is_crossed, monkeypatch):
    from sklearn_llp._dask.data import DaskData

    passes, killed, plain_sum = [], [], DaskData.sum

    def sum_after_a_loss(rows, *args):
        passes.append(args[0])
        if len(passes) == (12 if is_crossed else 5):
            (holder, *_), *_ = client.who_has(distributed.futures_of(rows.features[0])).values()
            killed.append(client.run(os.getpid)[holder])
            psutil.Process(killed[0]).kill()
        return plain_sum(rows, *args)

    monkeypatch.setattr(DaskData, "sum", sum_after_a_loss)
    if is_crossed:
        assert_allclose(fit_crossed(df).coef_, fit_crossed(FRAME).coef_, atol=1e-6)
    else:
        assert_fits_as_in_memory(BagLikelihoodClassifier(), df)
    client.wait_for_workers(2, timeout=60)
    assert killed[0] not in client.run(os.getpid).values()


def test_worker_killed_during_the_shuffle(client, df, tmp_path):
    def die_once(part, partition_info):
        if partition_info["number"] == 0 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            distributed.get_worker()  # raises anywhere but in one of this cluster's workers
            psutil.Process().kill()
        return part

    df = df.map_partitions(die_once, meta=FRAME[:0])
    assert_fits_as_in_memory(BagLikelihoodClassifier(Linear(l2=10.0)), df)
    assert (tmp_path / "died").exists()
