"""Ids of several columns, reports with gaps, and ids that match by value."""

import datetime
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_llp import bag_targets
from sklearn_llp._targets.report import read_grouping
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._validation.alignment import align

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error")

KEYS = ["day", "region"]
RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(RANDOM.integers(4, size=300), "D"),
        "region": RANDOM.choice(["north", "south", "west"], 300),
        "sold": RANDOM.integers(2, size=300),
    }
)
TOTALS = ROWS.groupby(KEYS)["sold"].sum().sample(frac=1, random_state=0)
REPORT = TOTALS.reset_index()
EXPECTED = ROWS.groupby(KEYS)["sold"].transform("sum")


def counts_by_row(*supervision):
    bags = read_supervision(*supervision, n_rows=len(supervision[0])).bags
    return bags.spread(bags.observed.counts[:, 1])


ID_FORMS = {
    "pandas": ROWS[KEYS],
    "swapped": ROWS[KEYS[::-1]],
    "categorical": ROWS[KEYS].astype("category"),
    "index": pd.MultiIndex.from_frame(ROWS[KEYS]),
    "polars": pl.from_pandas(ROWS[KEYS]).with_columns(pl.col("day").dt.date()),
    "arrow": pa.table(ROWS[KEYS]),
    "batch": pa.RecordBatch.from_pandas(ROWS[KEYS]),
}


@pytest.mark.parametrize("form", ID_FORMS)
def test_columns_of_ids_match_by_name(form):
    for report in [
        REPORT,
        REPORT[["sold", "region", "day"]],
        REPORT.set_index("region"),
        pl.from_pandas(REPORT),
        TOTALS,
        TOTALS.swaplevel(),
        pd.crosstab([ROWS["day"], ROWS["region"]], ROWS["sold"]),
        EXPECTED,
    ]:
        assert_array_equal(counts_by_row(bag_targets(ID_FORMS[form], counts=report)), EXPECTED)
    shares = ROWS.groupby(KEYS, as_index=False, sort=False).mean()
    assert_array_equal(counts_by_row(ID_FORMS[form], shares), EXPECTED)


@pytest.mark.parametrize("form", ["pandas", "index", "polars"])
def test_keys_without_names_are_in_the_order_of_the_columns(form):
    unnamed = TOTALS.rename_axis([None, None])
    for report in [TOTALS.to_dict(), unnamed, TOTALS.sort_index().to_numpy()]:
        assert_array_equal(counts_by_row(bag_targets(ID_FORMS[form], counts=report)), EXPECTED)


@pytest.mark.parametrize(
    ("ids", "report", "message"),
    [
        (
            ROWS[KEYS],
            REPORT.rename(columns={"day": "date"}),
            "no column or index level named 'day'",
        ),
        (ROWS[KEYS], TOTALS.unstack(), r"\.stack\(\)"),
        (ROWS[KEYS], ROWS.value_counts(), "holds the classes, call .unstack"),
        (ROWS[KEYS], REPORT[1:], "no entry for bag.*max_counts"),
        (ROWS[KEYS], REPORT.astype({"day": str}), "differ only in how they are written"),
        (ROWS[KEYS], pd.concat([REPORT, REPORT.assign(sold=0)]), "one entry"),
        (ROWS[KEYS].shift(), REPORT, r"no entry for bag \(None, None\)"),
        (ROWS[KEYS].to_numpy(), REPORT, "pass a DataFrame or tuples"),
    ],
)
def test_refusals(ids, report, message):
    with pytest.raises(ValueError, match=message):
        bag_targets(ids, counts=report)


def test_levels_in_another_order_make_an_array_ambiguous():
    ids = ROWS[KEYS].astype({"region": pd.CategoricalDtype(["west", "south", "north"])})
    with pytest.raises(ValueError, match="order of their values"):
        bag_targets(ids, counts=TOTALS.sort_index().to_numpy())


def test_withheld_cells_are_nan():
    grouping = read_grouping(pd.Series(list("aabbccddee"), name="shop"))
    expected = [np.nan, 2, np.nan, np.nan, 0]
    for report in [
        {"e": 0, "b": 2, "c": None},
        expected,
        np.repeat(expected, 2),
        pd.Series({"e": 0, "b": 2, "a": pd.NA}, dtype="Int64"),
        pl.DataFrame({"shop": ["e", "b"], "sold": [0, 2]}),
        pd.DataFrame({"store": ["e", "b"], "sold": [0, 2]}),
    ]:
        table = align(report, grouping, "counts", allow_missing=True).table
        assert_array_equal(table[:, 0], expected)
    for report, message in [
        ({"x": 1}, "no entry"),
        ({"a": 1, "B ": 2}, "how they are written"),
        ({"a": np.inf}, "infinite"),
        ({"a": "<5"}, "withheld count as NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            align(report, grouping, "counts", allow_missing=True)


HOURS = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin")  # 02:00 comes twice
SUMMER = HOURS - pd.Timedelta(days=30)
NANOS = np.datetime64("2024-01-01", "ns") + np.arange(5)
DAYS = np.datetime64("2024-01-01") + np.arange(5)
LONG = [2**100 + bag for bag in range(5)]
TENTHS = [0.1, 0.2, 0.3, 0.4, 0.7]


@pytest.mark.parametrize(
    ("ids", "keys"),
    [
        (np.float32(TENTHS), TENTHS),
        (np.array(TENTHS), [Decimal(str(each)) for each in TENTHS]),
        (np.array(list("abcde"), "S"), list("abcde")),
        (NANOS, list(pd.DatetimeIndex(NANOS))),
        (pl.Series(HOURS), list(HOURS.tz_convert("UTC"))),
        (pd.cut(np.arange(5), np.arange(-1, 5)), pd.interval_range(-1.0, 4.0)),
        (pl.Series(LONG, dtype=pl.Int128), LONG),
        (pa.array(np.arange(2**63, 2**63 + 5, dtype="u8")), range(2**63, 2**63 + 5)),
        ([(day, 1) for day in DAYS], [(day, 1.0) for day in DAYS.tolist()]),
        (pd.to_timedelta(range(5), "D"), [datetime.timedelta(day) for day in range(5)]),
    ],
)
def test_ids_match_by_value(ids, keys):
    report = {keys[bag]: bag for bag in [3, 0, 4, 2, 1]}
    assert_array_equal(align(report, read_grouping(ids), "counts").table[:, 0], range(5))


def test_long_ids_in_a_report_stay_distinct():
    ids = pl.Series("key", np.repeat(LONG, 4).tolist(), dtype=pl.Int128)
    report = pl.DataFrame({"key": ids[::-4], "sold": pl.Series([4, 3, 2, 1, 0], dtype=pl.Int128)})
    assert_array_equal(counts_by_row(bag_targets(ids, counts=report)), np.arange(20) // 4)


def test_times_that_could_be_local_or_in_utc_are_refused():
    report = pd.Series(range(48), pd.date_range("2024-09-26", periods=48, freq="h"))
    with pytest.raises(ValueError, match="Give both a time zone"):
        align(report, read_grouping(pd.Series(SUMMER)), "counts")
