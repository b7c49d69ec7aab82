"""The table between two tables of margins."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from sklearn_llp.ecological import infer_table

RATES = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]])


def election(seed=0, n_units=60, effect=0.3, rates=RATES, shifts=0.0):
    """Give each unit's true table."""
    rng = np.random.default_rng(seed)
    people = rng.multinomial(
        rng.integers(100, 900, n_units), rng.dirichlet([2] * len(rates), n_units)
    )
    logits = np.log(rates) + shifts + effect * rng.normal(size=(n_units, *rates.shape))
    return rng.multinomial(people, softmax(logits, axis=2))


def margins(tables):
    return tables.sum(axis=2), tables.sum(axis=1)


def rates_of(tables):
    return tables / np.maximum(tables.sum(axis=-1, keepdims=True), 1e-9)


TABLES, UNITS = election(), [f"ward {number}" for number in range(60)]
GROUPS = pd.DataFrame(margins(TABLES)[0], UNITS, ["red", "green", "blue"])
OUTCOMES = pd.DataFrame(margins(TABLES)[1], UNITS, ["Ann", "Bo", "Cy"])


@pytest.fixture(scope="module")
def result():
    return infer_table(GROUPS, OUTCOMES)


def assert_consistent(result, groups, outcomes):
    assert_allclose(result.unit_counts.sum(axis=2), groups, 1e-6, 1e-3)
    assert_allclose(result.unit_counts.sum(axis=1), outcomes, 1e-6, 1e-3)
    assert_allclose(result.counts, result.unit_counts.sum(axis=0))
    for rates, (least, most) in (
        (result.rates, result.bounds),
        (result.unit_rates, result.unit_bounds),
    ):
        rising = np.nan_to_num([0 * least, least, rates.low, rates.value, rates.high, most])
        assert np.diff(rising, axis=0).min() > -1e-12
        assert rising.max() < 1 + 1e-12


def test_it_finds_the_table_and_keeps_the_names(result):
    assert_allclose(result.rates.value, rates_of(TABLES.sum(axis=0)), atol=0.06)
    assert_consistent(result, GROUPS, OUTCOMES)
    assert result.counts.loc["green"].idxmax() == "Bo"
    assert result.to_frame().loc[("ward 7", "blue", "Ann"), "count"] == result.unit_counts[7, 2, 0]
    assert repr(result).splitlines()[2].split() == ["Ann", "Bo", "Cy"]


def test_units_are_matched_by_index_or_else_by_position(result):
    assert_allclose(infer_table(GROUPS, OUTCOMES[::-1]).unit_counts, result.unit_counts)
    assert_allclose(infer_table(*margins(TABLES)).counts, result.counts)
    polars = pytest.importorskip("polars")
    assert_array_equal(infer_table(polars.from_pandas(GROUPS), OUTCOMES).groups, GROUPS.columns)


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.UninformativeBagsWarning")
def test_the_bounds_are_those_of_enumeration():
    people, votes = [3, 1, 4], [6, 2]
    firsts = np.array([each for each in product(*(range(n + 1) for n in people)) if sum(each) == 6])
    least, most = infer_table([people], [votes]).unit_bounds
    assert_allclose(
        [least[0, :, 0], most[0, :, 0]], [firsts.min(0), firsts.max(0)] / np.array(people)
    )


@pytest.mark.parametrize("effect", [0, 0.5])
@pytest.mark.parametrize("rates", [RATES, np.array([[0.3, 0.7], [0.8, 0.2]])], ids=["3x3", "2x2"])
def test_intervals_cover_and_are_much_narrower_than_the_bounds(rates, effect):
    overall, by_unit = [], []
    for seed in range(8):
        tables = election(seed, effect=effect, rates=rates)
        found = infer_table(*margins(tables))
        for record, estimate, truth in (
            (overall, found.rates, tables.sum(0)),
            (by_unit, found.unit_rates, tables),
        ):
            record.append(
                ~(
                    (estimate.low > rates_of(truth) + 1e-9)
                    | (estimate.high < rates_of(truth) - 1e-9)
                )
            )
        assert (
            np.mean(found.rates.high - found.rates.low) < np.mean(np.diff(found.bounds, axis=0)) / 2
        )
    assert np.mean(overall) > 0.9
    assert 0.9 < np.mean(by_unit) < 0.999


def test_a_lower_confidence_narrows_the_intervals(result):
    half = infer_table(GROUPS, OUTCOMES, 0.5).rates
    assert np.all((half.low > result.rates.low) & (half.high < result.rates.high))


def test_a_covariate_helps_the_units():
    is_urban = np.arange(100) % 2
    shifts = is_urban[:, None, None] * np.array([[-1.5, 1.5, 0], [1.5, -1.5, 0], [0, 0, 0]])
    tables = election(n_units=100, effect=0.1, shifts=shifts)
    errors = [
        np.abs(infer_table(*margins(tables), covariates=each).unit_counts - tables).mean()
        for each in (is_urban[:, None], None)
    ]
    assert errors[0] < errors[1] / 2


def test_covariates_may_be_categories_and_follow_the_index():
    kinds = pd.Series(["urban", "rural", "rural"] * 20, UNITS)
    expected = infer_table(GROUPS, OUTCOMES, covariates=(kinds == "urban").to_numpy())
    found = infer_table(GROUPS.to_numpy(), OUTCOMES, covariates=kinds[::-1])
    assert_allclose(found.unit_counts, expected.unit_counts)


def test_empty_units_groups_and_outcomes_change_nothing(result):
    groups, outcomes = (
        each.assign(none=0).reindex([*UNITS, "moor"], fill_value=0) for each in (GROUPS, OUTCOMES)
    )
    found = infer_table(groups, outcomes)
    assert_consistent(found, groups, outcomes)
    assert_allclose(found.rates.high.iloc[:3, :3], result.rates.high)
    assert found.rates.value.loc["none"].isna().all()
    assert np.isnan(found.unit_rates.value[-1]).all()
    assert (found.rates.high["none"].iloc[:3] == 0).all()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.UninformativeBagsWarning")
def test_any_margins_are_met(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 30), *rng.integers(2, 5, size=2)
    tables = rng.lognormal(3 + 3 * seed, 2, shape) * (rng.random(shape) < 0.5)
    groups, outcomes = margins(tables if seed % 2 else tables.round())
    assert_consistent(infer_table(groups, outcomes), groups, outcomes)


def test_rounded_populations_are_rescaled(result):
    shares = GROUPS.div(GROUPS.sum(axis=1), axis=0).round(3)
    found = infer_table(shares.mul(GROUPS.sum(axis=1), axis=0), OUTCOMES)
    assert_allclose(found.rates.value, result.rates.value, atol=0.005)
    assert_allclose(found.counts.sum(), OUTCOMES.sum(), atol=1e-2)


def test_margins_that_are_rounded_to_five(result):
    found = infer_table(*(5 * np.round(each / 5) for each in (GROUPS, OUTCOMES)))
    assert_allclose(found.rates.value, result.rates.value, atol=0.01)


def test_percentages_with_their_population(result):
    sizes = GROUPS.sum(axis=1)
    percentages = (100 * each.div(sizes, axis=0) for each in (GROUPS, OUTCOMES))
    assert_allclose(infer_table(*percentages, population=sizes[::-1]).counts, result.counts, 1e-4)


@pytest.mark.parametrize("ids", [UNITS, np.arange(60) + 101, 7 * np.arange(60)], ids=list("abc"))
def test_an_id_among_the_covariates_is_refused(ids):
    with pytest.raises(ValueError, match="'ward_id' of covariates names the units"):
        infer_table(GROUPS, OUTCOMES, covariates=pd.DataFrame({"ward_id": ids}, UNITS))


def two_groups(seed, deviations, drift=0.0, gap=1.2):
    """Give the true tables, where the first group's logit drifts with its share."""
    rng = np.random.default_rng(seed)
    people = rng.multinomial(1500, rng.dirichlet([2, 2], 200))
    logits = np.array([-0.2, gap - 0.2]) + rng.normal(0, deviations, size=(200, 2))
    share = people[:, 0] - np.average(people[:, 0], weights=people[:, 0])
    logits[:, 0] += drift * share / np.sqrt(np.average(share**2, weights=people[:, 0]))
    voted = rng.binomial(people, expit(logits))
    return np.dstack([voted, people - voted])


def test_each_group_has_its_own_variance():
    tables = two_groups(0, [0.1, 0.8])
    found, truth = infer_table(*margins(tables)), rates_of(tables)
    assert found.deviations[1] > 3 * found.deviations[0]
    is_covered = (found.unit_rates.low <= truth) & (truth <= found.unit_rates.high)
    assert is_covered.mean(axis=0).min() > 0.85


def test_differences_cover_and_keep_the_names(result):
    covered = []
    for seed in range(10):
        tables = election(seed)
        found, truth = infer_table(*margins(tables)).difference(0, 2), rates_of(tables.sum(axis=0))
        covered.append((found.low <= truth[0] - truth[2]) & (truth[0] - truth[2] <= found.high))
    assert np.mean(covered) > 0.9
    rates, difference = result.rates.value, result.difference("red", "blue")
    pd.testing.assert_series_equal(difference.value, rates.loc["red"] - rates.loc["blue"])
    assert difference.low["Ann"] > 0
    with pytest.raises(ValueError, match="'pink' is not among"):
        result.difference("red", "pink")


def test_the_sensitivity_is_the_bias_that_made_a_false_difference():
    found = infer_table(*margins(two_groups(0, 0.2, drift=0.3, gap=0.0)))
    assert found.difference(0, 1).value[0] > 0.1
    # The least bias is spread over both groups' two logits, which halves it twice in the square.
    assert found.sensitivity(0, 1)[0] == pytest.approx(0.3 / 2, rel=0.3)
    certain = infer_table([[90, 10], [10, 190]] * 10, [[90, 10], [10, 190]] * 10)
    assert np.isinf(certain.sensitivity(0, 1)).all()


def with_subtotals(table, suffix):
    return pd.concat([table, table.groupby(np.arange(60) // 6).sum().add_suffix(suffix, axis=0)])


@pytest.mark.parametrize(
    ("groups", "outcomes", "message"),
    [
        (GROUPS.assign(all=GROUPS.sum(axis=1)), OUTCOMES, "column 'all' of groups is a total"),
        (GROUPS, OUTCOMES.assign(Total=1), "column 'Total' of outcomes is a total"),
        (*(np.vstack([each, each.sum()]) for each in (GROUPS, OUTCOMES)), "row 60 of groups"),
        (GROUPS, OUTCOMES * 0.9, "differ in 60 of 60 units.*did not vote"),
        (GROUPS, OUTCOMES[1:], "only one has .'ward 0'"),
        (GROUPS, pd.concat([OUTCOMES, OUTCOMES[:1]]), "some repeat"),
        (GROUPS.to_numpy(), OUTCOMES[1:], "60 rows, but outcomes has 59"),
        (GROUPS.reset_index(), OUTCOMES, "make it the index"),
        (GROUPS.where(GROUPS > 50), OUTCOMES, r"fillna\(0\)"),
        (-GROUPS, OUTCOMES, "zero or more"),
        (rates_of(GROUPS.to_numpy()), OUTCOMES, "holds shares"),
        (*(np.round(100 * rates_of(t.to_numpy())) for t in (GROUPS, OUTCOMES)), "population="),
        (*(with_subtotals(t, " Total") for t in (GROUPS, OUTCOMES)), "'0 Total' of groups is a"),
        (*(with_subtotals(t, "") for t in (GROUPS, OUTCOMES)), "are totals of other rows"),
        (*(t.assign(ward=np.arange(60) + 7) for t in (GROUPS, OUTCOMES)), "names the units"),
        (GROUPS / 1000, OUTCOMES / 1000, "in thousands"),
        (GROUPS[["red"]], OUTCOMES, "two columns"),
        (GROUPS["red"], OUTCOMES, "a row for each unit"),
    ],
)
def test_refusals(groups, outcomes, message):
    with pytest.raises(ValueError, match=message):
        infer_table(groups, outcomes)


def test_the_plots_show_the_estimates(result):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots(2)
    assert_array_equal(result.plot(axes[0]).images[0].get_array(), result.rates.value)
    with pytest.raises(ValueError, match="two groups"):
        result.plot_units()
    two = infer_table(np.column_stack([GROUPS["red"], GROUPS.iloc[:, 1:].sum(axis=1)]), OUTCOMES)
    first, *_ = two.plot_units("Bo", axes[1]).lines
    people = two.unit_counts[0].sum(axis=1)
    assert_allclose(first.get_xydata() @ people, OUTCOMES["Bo"].iloc[0])
