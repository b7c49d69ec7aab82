"""Reports that could be read in two ways, stray columns, rounding, and lists of bags."""

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_llp import BagLikelihoodClassifier, NoisyLabelClassifier, bag_targets
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp.metrics import estimate_metrics
from sklearn_llp.models import OnlineLinear

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error")

N_BAGS, SIZE = 40, 10
X, LABELS = linear_data(N_BAGS * SIZE, strength=4)
IDS = np.arange(len(X)) // SIZE
COUNTS = np.bincount(IDS, LABELS)
SHARES = COUNTS / SIZE
CLASSES = ["stay", "churn"]


def read(*supervision, **options):
    return read_supervision(*supervision, n_rows=len(supervision[0]), **options)


def positives(*supervision, **options):
    return read(*supervision, **options).bags.observed.counts[:, 1]


def report(first_id, n_spare=0):
    """Give a table in random order, with fresh row numbers."""
    shares = np.append(SHARES, [0.5] * n_spare)
    table = pd.DataFrame({"bag": first_id + np.arange(len(shares)), "share": shares})
    return table.sample(frac=1, random_state=0, ignore_index=True).assign(rest=1 - shares.mean())


@pytest.mark.parametrize("n_spare", [1, 5])
@pytest.mark.parametrize("renumber", [False, True])
def test_row_numbers_from_zero_are_not_ids_from_one(n_spare, renumber):
    table = report(1, n_spare).sort_values("bag", ignore_index=renumber)
    for column in [table["share"], table[["share"]], table[["share", "rest"]]]:
        with pytest.raises(ValueError, match="row numbers or bag ids"):
            read(IDS + 1, column)
    assert_array_equal(positives(IDS + 1, table.set_index("bag")["share"]), COUNTS)


@pytest.mark.parametrize(
    ("ids", "column"),
    [
        (IDS, report(0).sort_values("bag")["share"]),
        (IDS, report(0, 3).sort_values("bag")["share"]),
        (IDS[IDS % 4 > 0] + 1, report(1, 1).sort_values("bag", ignore_index=True)["share"]),
        (IDS + 1, pd.Series([*SHARES, 0.5])),
        (IDS[IDS > 0], pd.Series(LABELS, name="label").groupby(IDS).mean()),
    ],
)
def test_an_index_that_may_be_row_numbers_is_refused(ids, column):
    with pytest.raises(ValueError, match="row numbers or bag ids"):
        read(ids, column)
    read(ids, column.rename_axis("bag"))


@pytest.mark.parametrize("first_id", [0, 1, 1000])
def test_an_index_of_ids_is_read(first_id):
    grouped = pd.Series(LABELS, name="label").groupby(IDS + first_id).mean()
    for column in [grouped, grouped.rename(None).sample(frac=1, random_state=0)]:
        assert_array_equal(positives(IDS + first_id, column), COUNTS)


def test_a_grouped_column_serves_some_of_its_bags():
    grouped = pd.Series(LABELS, name="label").groupby(IDS).mean()
    assert_array_equal(positives(IDS[IDS % 3 == 1], grouped), COUNTS[1::3])


def test_a_column_of_the_same_rows_in_another_order_is_refused():
    frame = pd.DataFrame({"bag": IDS, "share": SHARES[IDS]})
    with pytest.raises(ValueError, match=r"same rows.*in another order"):
        read(frame["bag"], frame.sort_values("share")["share"])
    backwards = frame[::-1]
    assert_array_equal(positives(backwards["bag"], pd.Series(SHARES[IDS][::-1])), COUNTS)


NOISY = pd.DataFrame(
    np.column_stack([SIZE - COUNTS, COUNTS]) + np.random.default_rng(0).laplace(0, 2, (N_BAGS, 2)),
    columns=["no", "yes"],
).rename_axis("bag")


@pytest.mark.parametrize("columns", [["yes"], ["no", "yes"]])
@pytest.mark.parametrize("stray", [SIZE, np.arange(N_BAGS), SHARES, 1, 2.8])
def test_noise_does_not_hide_a_stray_column(columns, stray):
    for table in [NOISY[columns].assign(stray=stray), NOISY[columns].assign(stray=stray).values]:
        with pytest.raises(ValueError, match="no other columns"):
            bag_targets(IDS, counts=table, count_noise=2 * 2**0.5)


def test_a_column_of_noisy_totals_is_refused():
    with pytest.raises(ValueError, match="miss its size"):
        bag_targets(IDS, counts=NOISY[["yes"]].assign(all=NOISY.sum(axis=1)), count_noise=2.8)


def test_noisy_tables_that_are_sound_are_read():
    ids, named = pd.Series(IDS, name="store"), NOISY[["yes"]].rename_axis("Store ").reset_index()
    assert_allclose(positives(bag_targets(ids, counts=named[::-1], count_noise=3)), NOISY["yes"])
    for table in [NOISY, NOISY.assign(never=0), NOISY.clip(lower=0)]:
        assert len(read(bag_targets(IDS, counts=table, count_noise=3)).classes) == table.shape[1]


def test_a_column_that_could_be_ids_or_a_class_is_refused():
    ids, table = np.repeat([0, 1, 2], 3), pd.DataFrame({"no": [1, 3, 2], "yes": [2, 0, 1]})
    with pytest.raises(ValueError, match=r"\['yes'\] could hold the bag ids"):
        bag_targets(ids, counts=table)
    assert_array_equal(positives(bag_targets(ids, counts=table.rename_axis("bag"))), [2, 0, 1])


def test_a_class_named_bag_is_not_a_column_of_ids():
    found = read(bag_targets(IDS, counts=pd.DataFrame({"Bag": COUNTS, "Coat": SIZE - COUNTS})))
    assert found.classes.tolist() == ["Bag", "Coat"]


def online():
    return BagLikelihoodClassifier(OnlineLinear())


@pytest.mark.parametrize("classes", [CLASSES, [1, 0], [True, False]])
def test_partial_fit_refuses_unsorted_classes_for_unnamed_proportions(classes):
    both = np.column_stack([1 - SHARES, SHARES])
    for supervision in [(IDS, SHARES), (IDS, pd.DataFrame(both)), (bag_targets(IDS, SHARES),)]:
        with pytest.raises(ValueError, match="sorted order"):
            online().partial_fit(X, *supervision, classes=classes)
    truth = np.array(classes)[LABELS]
    for supervision in [
        (truth,),
        (bag_targets(IDS, SHARES, classes=classes),),
        (IDS, pd.crosstab(IDS, truth, normalize="index")),
        (IDS, [dict(zip(classes, row, strict=True)) for row in both]),
    ]:
        assert online().partial_fit(X, *supervision, classes=classes).score(X, truth) > 0.6


def test_a_series_named_for_a_class_is_that_class():
    column = pd.Series(SHARES, name="churn").rename_axis("bag")
    for found in [
        read(IDS, column, classes=["churn", "stay"]),
        read(bag_targets(IDS, column, classes=["churn", "stay"])),
    ]:
        assert_array_equal(found.bags.observed.counts[:, 0], COUNTS)


def test_populations_from_rounded_shares():
    random = np.random.default_rng(0)
    totals, ids = random.integers(300, 900, 50), np.repeat(np.arange(50), 3)
    people = (random.dirichlet([3, 3, 3], 50).round(2) * totals[:, None]).ravel()
    votes = random.multinomial(totals, [0.6, 0.39, 0.01])
    bags = read(bag_targets(ids, counts=votes, multiplicity=people)).bags
    assert_allclose(bags.observed.counts, votes * (bags.sizes / totals)[:, None])
    for counts, multiplicity in [(votes[:, :2], people), (votes, people.round())]:
        with pytest.raises(ValueError, match=r"every class.*were rounded"):
            bag_targets(ids, counts=counts, multiplicity=multiplicity)


def test_rounded_counts_get_a_word_on_rounding():
    for counts in [COUNTS * 1.01, 5 * np.ceil(np.column_stack([SIZE - COUNTS, COUNTS]) / 5)]:
        with pytest.raises(ValueError, match="counts were rounded"):
            bag_targets(IDS, counts=counts)


def test_rounded_probabilities_and_matrices():
    random = np.random.default_rng(0)
    proba, labels = random.dirichlet([2, 2, 2], 300), random.integers(3, size=300)
    exact = estimate_metrics(labels, proba)["accuracy"].value
    for rounded in [proba.round(2), np.vectorize(lambda p: float(f"{p:.2g}"))(proba)]:
        assert estimate_metrics(labels, rounded)["accuracy"].value == pytest.approx(exact, abs=0.02)
    with pytest.raises(ValueError, match="rounded coarsely"):
        estimate_metrics(labels, proba.round(1))
    matrix = (0.6 * np.eye(3) + 0.4 / 3).round(2)
    assert_allclose(noise_matrix(matrix, range(3)), matrix / 0.99)


RAGGED = np.split(X, np.arange(1, 20) ** 2)


@pytest.mark.parametrize(
    "bags",
    [
        RAGGED,
        np.split(X, 20),
        X.reshape(20, 20, -1),
        [bag.tolist() for bag in RAGGED],
        list(map(pd.DataFrame, RAGGED)),
        dict(enumerate(RAGGED)),
        pd.Series(RAGGED),
        np.fromiter(RAGGED, object),
    ],
    ids=lambda bags: type(bags).__name__,
)
def test_a_list_of_bags_is_told_to_stack_its_rows(bags):
    fitted = online().partial_fit(X, IDS, SHARES)
    for method in [BagLikelihoodClassifier().fit, NoisyLabelClassifier().fit, fitted.score]:
        with pytest.raises(ValueError, match="stack them and give each row its bag id"):
            method(bags, SHARES[:20])


def test_each_bags_rows_are_not_ids():
    rows = np.arange(len(X))
    for members in [np.split(rows, 40), np.split(rows, [3, 50]), {0: rows}]:
        with pytest.raises(ValueError, match="rather than each bag its rows"):
            BagLikelihoodClassifier().fit(X, members, SHARES)


@pytest.mark.parametrize("decimals", [2, 3])
@pytest.mark.parametrize("largest", [60, 900])
def test_rounded_shares_that_were_divided_by_their_sum_are_read(decimals, largest):
    rng = np.random.default_rng(0)
    sizes = rng.integers(10, largest, 200)
    counts = rng.multinomial(sizes, [0.7, 0.15, 0.1, 0.05])
    shares = (counts / sizes[:, None]).round(decimals)
    ids = np.repeat(np.arange(200), sizes)
    read = read_supervision(ids, shares / shares.sum(axis=1, keepdims=True), n_rows=len(ids))
    assert_allclose(read.bags.proportions, counts / sizes[:, None], atol=0.02)


def test_shares_in_half_precision_are_read():
    rng = np.random.default_rng(0)
    sizes = rng.integers(10, 60, 200)
    shares, ids = rng.binomial(sizes, 0.3) / sizes, np.repeat(np.arange(200), sizes)
    read = read_supervision(ids, shares.astype(np.float16), n_rows=len(ids))
    assert_allclose(read.bags.proportions[:, 1], shares, atol=1e-3)


def test_weighted_shares_are_told_to_bring_their_weights():
    rng = np.random.default_rng(0)
    X, ids, weights = rng.normal(size=(8000, 1)), np.arange(8000) // 10, rng.gamma(9, 1 / 9, 8000)
    labels = 1.5 * X[:, 0] > rng.logistic(size=8000)
    shares = np.bincount(ids, labels * weights) / np.bincount(ids, weights)
    with pytest.raises(ValueError, match="pass the weights as sample_weight"):
        BagLikelihoodClassifier().fit(X, ids, shares)
    fitted = BagLikelihoodClassifier().fit(X, ids, shares, sample_weight=weights)
    assert_allclose(fitted.coef_, 1.5, atol=0.25)
