"""Reports that cannot mean what they say are refused, and honest ones like them are not."""

import copy

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    bag_targets,
    combine_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Linear, OnlineLinear

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("error")

X, LABELS = linear_data(1200, n_features=2)
IDS = np.arange(1200) // 10
COUNTS = np.bincount(IDS, LABELS)
SHARES = COUNTS / 10


def fit(*arguments, **options):
    return BagLikelihoodClassifier(Linear(1.0)).fit(*arguments, **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shares_of_other_rows(n_classes):
    random = np.random.default_rng(0)
    ids, shares = make_bags(random.integers(n_classes, size=5000), range(8, 25), random_state=0)
    shares = shares.round(3)
    bag_targets(ids[2:], shares)
    for rows, given in [
        (ids[random.random(len(ids)) > 0.05], shares),
        (np.append(ids, ids[:50]), shares),
        (ids, random.permutation(shares)),
    ]:
        with pytest.raises(ValueError, match=r"population=.*dropped or repeated"):
            bag_targets(rows, given)


@pytest.mark.parametrize("size", [5, 10, 50, 100])
def test_shares_of_three_classes_show_that_a_fifth_of_the_rows_is_missing(size):
    shares = np.random.default_rng(0).multinomial(size, [0.2, 0.3, 0.5], 200) / size
    with pytest.raises(ValueError, match="cut the bags"):
        bag_targets(np.arange(200).repeat(size * 4 // 5), shares)


@pytest.mark.parametrize("sizes", [[8], [64], range(2, 30), range(60, 130), range(100, 400, 7)])
def test_shares_may_be_rounded_in_any_way(sizes):
    random = np.random.default_rng(0)
    sizes = np.resize(sizes, 600)
    ids, exact = np.repeat(np.arange(600), sizes), random.binomial(sizes, 0.3) / sizes
    cut_off, two_digits = np.floor(100 * exact) / 100, [float(f"{each:.2g}") for each in exact]
    mixed = np.where(np.arange(600) % 2, exact.round(2), exact.round(4))
    for shares in [
        *(exact.round(decimals) for decimals in range(1, 8)),
        *(cut_off, 1 - cut_off, two_digits, mixed, exact.round(3).round(2)),
        *((100 * exact).round(1) / 100, np.floor(100 * exact + 0.5) / 100, np.float32(exact)),
    ]:
        bag_targets(ids, shares)
    three = (random.multinomial(sizes, [0.2, 0.3, 0.5]) / sizes[:, None]).round(2)
    bag_targets(ids, three)
    bag_targets(ids, np.column_stack([1 - three[:, 1:].sum(axis=1), three[:, 1:]]))
    bag_targets(ids, three / three.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("margin", [1e-6, 1e-4, 1e-3])
def test_shares_may_be_clipped_to_keep_off_zero_and_one(margin):
    ids = np.arange(1200) // 4
    shares = np.bincount(ids, LABELS) / 4
    clipped = fit(X, ids, shares.clip(margin, 1 - margin))
    assert_allclose(clipped.coef_, fit(X, ids, shares).coef_, rtol=0.05)


def test_soft_labels_and_estimated_sizes_need_no_whole_counts():
    random = np.random.default_rng(0)
    soft = random.random(120)
    for weights in [None, random.integers(1, 9, 120), random.random(120)]:
        bag_targets(np.arange(120), soft, multiplicity=weights)
    bag_targets(IDS, soft, multiplicity=random.uniform(0.5, 2, 1200))
    bag_targets(IDS, soft, count_noise=0.5)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("size", [5, 10, 16, 50, 100, 200])
def test_a_stock_search_with_ids_raises(size):
    rows, labels = linear_data(60 * size, n_features=2)
    ids, shares = make_bags(labels, size, random_state=0)
    search = GridSearchCV(BagLikelihoodClassifier(), {"model__l2": [1e6, 1]})
    with pytest.raises(ValueError, match=r"(?s)All the 10 fits failed.*BagGridSearchCV"):
        search.fit(rows, ids, proportions=dict(enumerate(shares)))


def test_an_infinite_population_keeps_the_slope():
    random = np.random.default_rng(0)
    everyone = random.normal(size=(600, 200)) + 0.7 * random.normal(size=(600, 1))
    rates, ids = expit(1.5 * everyone[:, 10:]).mean(axis=1), np.arange(6000) // 10
    for population in [np.inf, np.resize([np.inf, 5000], 600)]:
        y = bag_targets(ids, rates, population=population)
        assert fit(everyone[:, :10].reshape(-1, 1), y).coef_[0, 0] == pytest.approx(1.5, abs=0.15)


@pytest.mark.parametrize("total", [None, 1, 100])
def test_normalised_weights_of_bags(total):
    weights = np.random.default_rng(0).uniform(1, 2, 1200)
    weights /= np.bincount(IDS, weights)[IDS] if total is None else weights.sum() / total
    with pytest.raises(ValueError, match="normalised weights"):
        fit(X, IDS, SHARES, sample_weight=weights)
    with pytest.raises(ValueError, match="normalised weights"):
        pool_targets(IDS, COUNTS > 5, multiplicity=weights)


def test_mildly_normalised_weights_of_bags():
    varied = np.random.default_rng(0).lognormal(0, 0.3, 1200)
    for weights in [0.3, 0.5, 0.9, varied / varied.max(), np.where(IDS % 2, 0.3, 1.7)]:
        weights = weights * np.ones(1200)
        counts = np.bincount(IDS, weights * LABELS)
        shares = counts / np.bincount(IDS, weights)
        for given in [
            {"proportions": shares},
            {"proportions": shares.round(2)},
            {"counts": counts},
        ]:
            with pytest.raises(ValueError, match="normalised weights"):
                bag_targets(IDS, **given, multiplicity=weights)
        with pytest.raises(ValueError, match="normalised weights"):
            pool_targets(IDS, COUNTS > 5, multiplicity=weights)


def test_rows_may_be_split_into_light_copies():
    ids = np.arange(1200) // 12
    shares, twice = (np.bincount(ids, LABELS) / 12).round(2), np.tile(np.arange(1200), 2)
    split = fit(X[twice], ids[twice], shares, sample_weight=0.5)
    assert_allclose(split.coef_, fit(X, ids, shares).coef_, rtol=0.01)


def test_light_weights_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "bag": IDS, "w": 0.5}), npartitions=2)
    with pytest.raises(ValueError, match="normalised weights"):
        fit(frame[["a"]], frame["bag"], SHARES, sample_weight=frame["w"])
    with pytest.raises(ValueError, match="normalised weights"):
        bag_targets(frame["bag"], SHARES, multiplicity=frame["w"])


@pytest.mark.parametrize("total", [1, 2, 100])
def test_normalised_weights_of_labels_are_relative(total):
    weights = np.random.default_rng(0).uniform(1, 2, 1200)
    fits = [fit(X, LABELS, sample_weight=weights * to / weights.sum()) for to in (total, 1200)]
    assert_allclose(fits[0].coef_, fits[1].coef_)


def test_flags_are_neither_shares_nor_counts():
    random = np.random.default_rng(0)
    ids, flags = np.arange(3000) // 10, random.random(300) < 0.5
    table = {"pool": np.arange(300), "result": flags}
    forms = flags, flags[ids], flags * 1, flags * 1.0, dict(enumerate(flags)), pl.DataFrame(table)
    for form in forms:
        for what in ["proportions", "counts"]:
            with pytest.raises(ValueError, match="pool_targets"):
                bag_targets(ids, **{what: form})
    for few in [flags[:18] * 1.0, 1.0 * (np.arange(300) == 7), flags[:3]]:
        with pytest.raises(ValueError, match="pool_targets"):
            bag_targets(ids[: 10 * len(few)], few)
    pure = read_supervision(ids, np.column_stack([~flags, flags]), n_rows=3000).bags
    assert_allclose(pure.observed.counts[:, 1], 10 * flags)
    bag_targets(np.arange(20) // 2, flags[:10] * 1.0)  # small bags may be pure by chance
    bag_targets(ids, counts=(random.random(300) < 0.1) * 1)  # a rare class
    bag_targets(np.arange(300), flags)  # labels


def test_nearly_pure_bags_are_not_flags():
    random = np.random.default_rng(0)
    for _ in range(40):
        for sizes in [np.full(8, 10), random.integers(1, 4, 30)]:
            counts = random.binomial(sizes, random.beta(0.1, 0.1, len(sizes)))
            bag_targets(np.arange(len(sizes)).repeat(sizes), counts / sizes)


def test_a_later_batch_may_be_pure():
    online, pure = BagLikelihoodClassifier(OnlineLinear()), (SHARES > 0.5) * 1.0
    with pytest.raises(ValueError, match="pool_targets"):
        online.partial_fit(X, IDS, pure)
    online.partial_fit(X, IDS, SHARES)
    with pytest.raises(ValueError, match="pool_targets"):
        online.partial_fit(X, IDS, pure > 0)
    expected = copy.deepcopy(online).partial_fit(X, IDS, np.column_stack([1 - pure, pure]))
    assert_allclose(online.partial_fit(X, IDS, pure).coef_, expected.coef_)


def ranks_without_ties(values):
    return values.argsort().argsort()


@pytest.mark.parametrize(
    ("transform", "n_bags", "size"),
    [
        *((each, 12, 20_000) for each in (logit, np.log)),
        *((each, 60, 200) for each in (logit, rankdata, ranks_without_ties, np.reciprocal)),
        (ranks_without_ties, 120, 10),
    ],
)
def test_a_function_of_the_share_among_the_features(transform, n_bags, size):
    random, ids = np.random.default_rng(0), np.arange(2 * n_bags) // 2
    shares = random.binomial(size, expit(random.normal(size=n_bags))) / size
    rows = np.column_stack([X[: len(ids)], transform(shares)[ids]])
    with pytest.raises(ValueError, match="Column 2 of X is each bag's own share"):
        fit(rows, ids, shares, sample_weight=size / 2)


@pytest.mark.parametrize(("transform", "n_bags"), [(np.log, 12), (rankdata, 120)])
def test_a_function_of_the_mean_among_the_features(transform, n_bags):
    means, ids = np.exp(X[:n_bags, 0]), np.arange(2 * n_bags) // 2
    with pytest.raises(ValueError, match="Column 0 of X is each bag's own mean"):
        BagLikelihoodRegressor().fit(transform(means)[ids, None], ids, means)


def test_a_real_feature_may_have_the_order_of_the_shares():
    random, cause = np.random.default_rng(0), np.linspace(-2, 2, 12)
    counts, ids = random.binomial(2000, expit(cause)), np.arange(24) // 2
    assert (np.diff(counts) > 0).all()
    fitted = fit(cause[ids, None], bag_targets(ids, counts=counts, multiplicity=1000))
    assert fitted.coef_[0, 0] == pytest.approx(1, abs=0.05)
    sizes = random.integers(5, 50, 120)  # with one positive row, the share is one over the size
    ids, counts = np.arange(120).repeat(sizes), 1 * (random.random(120) < sizes / 100)
    fitted = fit(np.log(sizes)[ids, None], bag_targets(ids, counts=counts))
    assert fitted.coef_[0, 0] == pytest.approx(0, abs=0.7)


@pytest.mark.parametrize(
    "column", [SHARES, 100 * (1 - SHARES), scale(SHARES), COUNTS], ids=lambda each: each[0]
)
def test_a_share_among_the_features(column):
    frame = pd.DataFrame({"a": X[:, 0], "turnout": column[IDS], "b": X[:, 1]})
    y = bag_targets(IDS, SHARES)
    for rows, targets, name in [
        (frame, y, "'turnout'"),
        (
            frame,
            combine_targets(y, bag_targets(np.arange(1200) % 7 == 0, min_counts=0)),
            "'turnout'",
        ),
        (frame.to_numpy(), y, "1"),
        (sparse.csr_array(frame.to_numpy()), y, "1"),
    ]:
        with pytest.raises(ValueError, match=f"Column {name} of X is each bag's own"):
            fit(rows, targets)


def test_a_count_among_the_features_of_unequal_bags():
    ids, shares = make_bags(LABELS, range(5, 20), random_state=0)
    with pytest.raises(ValueError, match="own count"):
        fit(np.column_stack([X, np.bincount(ids, LABELS)[ids]]), ids, shares)


def test_a_mean_or_a_total_among_the_features():
    ids, _ = make_bags(LABELS, range(5, 20), random_state=0)
    totals, sizes = np.bincount(ids, 50 + X[:, 0]), np.bincount(ids)
    for column, what in [(totals / sizes, "mean"), (totals, "total")]:
        with pytest.raises(ValueError, match=f"Column 3 of X is each bag's own {what}"):
            rows = np.column_stack([X, sizes[ids], column[ids]])
            BagLikelihoodRegressor().fit(rows, total_targets(ids, totals))


@pytest.mark.parametrize(
    "rounded",
    [
        lambda shares: shares.round(1),
        lambda shares: (100 * shares).round(-1),
        lambda shares: np.floor(100 * (1 - shares)),
        lambda shares: np.float32(shares.round(2)),
    ],
)
def test_a_rounded_share_among_the_features(rounded):
    random = np.random.default_rng(0)
    shares, ids = random.binomial(20_000, random.uniform(0.2, 0.8, 30)) / 20_000, np.arange(60) // 2
    with pytest.raises(ValueError, match="Column 2 of X is each bag's own share"):
        fit(np.column_stack([X[:60], rounded(shares)[ids]]), ids, shares, sample_weight=10_000)


def test_a_rounded_mean_among_the_features():
    means = np.bincount(IDS, 5000 + 3000 * X[:, 0]) / 10
    leading = np.array([float(f"{each:.2g}") for each in means / 5])
    for column, given in [
        (means.round(-2), means),
        ((means / 1000).round(1), means),
        (leading, means / 5),
        (means, means.round(-2)),
    ]:
        with pytest.raises(ValueError, match="Column 2 of X is each bag's own mean"):
            BagLikelihoodRegressor().fit(np.column_stack([X, column[IDS]]), IDS, given)
    dose = np.arange(120) % 6  # a real cause, though each mean rounds to it
    fitted = BagLikelihoodRegressor().fit(dose[IDS, None], IDS, dose + X[:120, 0] / 20)
    assert_allclose(fitted.coef_, 1, atol=0.02)


def test_a_report_among_the_features_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"a": X[:, 0], "joined": SHARES[IDS], "bag": IDS})
    frame = dd.from_pandas(frame, npartitions=2)
    for estimator in BagLikelihoodClassifier(), BagLikelihoodRegressor():
        with pytest.raises(ValueError, match="Column 'joined' of X is each bag's own"):
            estimator.fit(frame[["a", "joined"]], frame["bag"], SHARES)


def test_a_feature_of_bags_may_tell_their_shares_well():
    random = np.random.default_rng(0)
    feature, ids = random.normal(size=40), np.arange(80) // 2
    counts = random.binomial(200_000, expit(0.1 * feature))
    fitted = fit(feature[ids, None], bag_targets(ids, counts=counts, multiplicity=100_000))
    assert fitted.coef_[0, 0] == pytest.approx(0.1, abs=0.005)


def test_bounds_and_pools_that_say_nothing():
    unknown = np.full(120, np.nan)
    for y in [
        pool_targets(IDS, np.ones(120)),
        pool_targets(IDS, np.ones(120), sensitivity=0.9, specificity=0.95),
        bag_targets(IDS, counts=unknown, max_counts=4),
        bag_targets(IDS, counts=unknown, max_counts=np.resize([4, 19], 120)),
        bag_targets(IDS, counts=unknown, max_counts=19),
        bag_targets(IDS, min_counts=np.resize([1, 3], 120)),
    ]:
        with pytest.raises(ValueError, match="say nothing of any row"):
            fit(X, y)
    is_high = COUNTS > 5
    y = bag_targets(IDS, min_counts=6 * is_high, max_counts=5 + 5 * is_high)
    assert fit(X, y).score(X, LABELS) > 0.75


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "numpy"])
@pytest.mark.parametrize("gap", [None, "?"])
def test_a_share_among_the_features_with_gaps_or_as_text(library, gap):
    ids, shares = make_bags(LABELS, 10, random_state=0)
    cells = [gap if bag % 7 == 3 else str(shares[bag]) if gap else shares[bag] for bag in ids]
    columns = {"x": X[:, 0], "town": ["north", "south"] * (len(X) // 2), "share": cells}
    module = pytest.importorskip(library)
    if library == "numpy":
        rows = np.array(list(zip(*columns.values(), strict=True)), dtype=object)
    else:
        rows = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    with pytest.raises(ValueError, match=r"Column ('share'|2) of X is each bag's own share"):
        fit(rows, ids, shares)
