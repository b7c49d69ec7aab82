"""Lazy targets, crossed reports and raw frames on Dask. The truth is the same call in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    PropMatchClassifier,
    bag_targets,
    combine_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp.models import Smooth

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

RNG, N_ROWS = np.random.default_rng(0), 1500
FRAME = pd.DataFrame(
    {
        "site": [f"site {each}" for each in RNG.zipf(1.6, N_ROWS).clip(max=200)],
        "device": RNG.choice(np.array(["phone", "desk", None]), N_ROWS),
        "price": np.where(np.arange(N_ROWS) % 700 == 3, np.nan, RNG.normal(size=N_ROWS)),
        "hour": RNG.integers(24, size=N_ROWS),
        "batch": RNG.integers(100, size=N_ROWS),
        "copies": RNG.integers(3, size=N_ROWS),
        "years": RNG.uniform(1, 5, size=N_ROWS),
    }
)
LOGITS = FRAME.price.fillna(0) + (FRAME.device == "phone") - (FRAME.site == "site 1")
FRAME["sold"] = (RNG.random(N_ROWS) < expit(LOGITS)).astype(int)
FRAME["claims"] = RNG.poisson(FRAME.years * np.exp(LOGITS / 2))
FEATURES, KEYS = ["site", "device", "price", "hour"], ["site", ["device", "hour"], "batch"]


@pytest.fixture(autouse=True)
def one_thread(tmp_path):
    with dask.config.set(scheduler="sync", temporary_directory=str(tmp_path)):
        yield


@pytest.fixture(scope="module")
def lazy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for number, rows in enumerate([slice(500), slice(0), slice(500, 501), slice(501, None)]):
        FRAME[rows].astype({"site": "string", "device": "string"}).to_parquet(
            folder / f"{number}.parquet"
        )
    return dd.read_parquet(folder)


def counted(frame, keys=KEYS, copies=False):
    sold = FRAME.assign(sold=FRAME.sold * (FRAME.copies if copies else 1))
    options = {"count_noise": 1.0, "multiplicity": frame["copies"] if copies else None}
    return combine_targets(
        *(
            bag_targets(frame[key], counts=sold.groupby(key, dropna=False).sold.sum(), **options)
            for key in keys
        )
    )


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (BagLikelihoodClassifier(), {}),
        (BagLikelihoodClassifier(Smooth()), {}),
        (BagLikelihoodClassifier(bag_effect=0), {"keys": ["batch"], "copies": True}),
        (PropMatchClassifier(loss="squared"), {"copies": True}),
    ],
)
def test_a_raw_frame_with_lazy_reports_fits_as_in_memory(lazy, estimator, options, monkeypatch):
    expected = estimator.fit(FRAME[FEATURES], counted(FRAME, **options)).predict_proba(
        FRAME[FEATURES]
    )
    y = counted(lazy, **options)
    if "keys" not in options:
        monkeypatch.delattr("sklearn_llp._dask.reading.shuffle")
    found = estimator.fit(lazy[FEATURES], y).predict_proba(lazy[FEATURES]).compute()
    assert np.ptp(expected[:, 1]) > 0.3
    assert_allclose(found, expected, atol=2e-3)


def test_the_terms_are_those_of_all_rows_though_the_client_sees_few(lazy, monkeypatch):
    monkeypatch.setattr("sklearn_llp._dask.data._MOST_EXAMPLES", 20)
    y = counted(FRAME)  # in memory, which serves too
    expected, found = (BagLikelihoodClassifier().fit(each[FEATURES], y) for each in (FRAME, lazy))
    assert list(found.term_names_) == list(expected.term_names_)
    assert_allclose(found.coef_, expected.coef_, atol=0.01)
    accuracy = found.score(lazy[FEATURES], counted(lazy))
    assert accuracy == pytest.approx(found.score(FRAME[FEATURES], FRAME.sold), abs=0.05)


@pytest.mark.parametrize("keys", [["batch"], KEYS])
def test_lazy_totals_with_exposure_fit_as_in_memory(lazy, keys):
    def fit(frame):
        totals = (FRAME.groupby(key, dropna=False).claims.sum().reset_index() for key in keys)
        y = combine_targets(
            *(
                total_targets(frame[key], each, frame["years"])
                for key, each in zip(keys, totals, strict=True)
            )
        )
        fitted = BagLikelihoodRegressor(family="poisson", bag_effect=0).fit(frame[FEATURES], y)
        return *fitted.coef_, fitted.intercept_, fitted.score(frame[FEATURES], y)

    assert_allclose(fit(lazy), fit(FRAME), atol=5e-3)


def test_lazy_ids_take_a_report_in_any_form_by_bag(lazy):
    sold = FRAME.groupby("batch").sold.sum()
    for counts in sold.to_numpy(), sold[::-1].to_dict(), lazy.groupby("batch").sold.sum():
        (found,) = bag_targets(lazy["batch"], counts=counts).reports
        assert_allclose(found.report.observed.counts[:, 1], sold)


def test_what_lazy_targets_cannot_do_is_refused(lazy):
    fit, some = BagLikelihoodClassifier().fit, lazy[lazy["hour"] > 3]
    pools = combine_targets(pool_targets(FRAME.batch, np.ones(100)), counted(FRAME))
    for message, call in [
        ("compute the ids", lambda: fit(FRAME[FEATURES], counted(lazy))),
        ("inconsistent numbers", lambda: fit(some[FEATURES], counted(lazy))),
        ("Report 1 is in memory", lambda: combine_targets(counted(lazy), counted(FRAME))),
        ("entry for each row", lambda: bag_targets(lazy["batch"], lazy["sold"])),
        ("bag_ids is missing", lambda: bag_targets(lazy["device"], [0.5, 0.5])),
        ("labels needs", lambda: bag_targets(lazy["batch"], [0], labels=lazy["sold"])),
        ("Pools and sampled", lambda: fit(lazy[FEATURES], pools)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
