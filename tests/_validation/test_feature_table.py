"""Categories keep their meaning whichever type holds them."""

from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

from sklearn_llp._validation.feature_table import read_rows

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

DAYS = pd.to_datetime(["2020-01-01", "2021-06-01"])
ZONED = DAYS.tz_localize("Europe/Berlin")


def table(values):
    library = pl if isinstance(values, pl.Series) else pd
    return read_rows(BaseEstimator(), library.DataFrame({"column": values}), reset=True)


@pytest.mark.parametrize(
    ("in_fit", "later"),
    [
        (DAYS, DAYS),
        (DAYS, pd.Categorical(DAYS.date)),
        (DAYS.date, pl.Series(DAYS).dt.date()),
        (ZONED, pd.Categorical(ZONED.tz_convert("UTC"))),
        (ZONED, pl.Series(ZONED)),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        (np.float32([0.1, 0.7]), pd.Categorical([0.1, 0.7])),
        ([Decimal("0.10"), Decimal("1.50")], pd.Categorical([0.1, 1.5])),
        (["01", "02"], pd.Categorical([1, 2])),
        ([(np.str_("a"), np.int64(1)), (np.str_("b"), np.int64(1))], [("a", 1), ("b", 1)]),
    ],
)
def test_categories_match_by_value(in_fit, later):
    levels = table(pd.Categorical(in_fit)).levels
    assert_array_equal(table(later).coded(levels)[:, 0], [0, 1])


def test_numbers_keep_their_meaning_as_a_categorical():
    for values in [DAYS, [0.5, 7]]:
        assert_array_equal(table(pd.Categorical(values)).coded({}), table(values).values)


def test_categories_of_durations_refuse_plain_ones():
    spans = pd.to_timedelta([1, 2], "D")
    with pytest.raises(ValueError, match="Give it the type that it had in fit"):
        table(spans).coded(table(pd.Categorical(spans)).levels)


def test_text_matches_only_itself():
    assert_array_equal(table(["7", "008"]).coded({0: ["007", "008"]})[:, 0], [np.nan, 1])


@pytest.mark.parametrize("levels", [["01", "1"], [str(2**60), str(2**60 + 1)]])
def test_numbers_that_could_be_two_categories_are_refused(levels):
    with pytest.raises(ValueError, match="cannot tell"):
        table([int(levels[1])]).coded({0: levels})


def test_equal_intervals_are_one_category():
    edges = np.array([0, 30, 100])
    levels = table(pd.cut([5, 5, 5, 50, 50], edges)).common_levels(np.ones(5))
    assert_array_equal(table(pd.cut([50, 5], edges.astype(float))).coded(levels)[:, 0], [1, 0])
