"""The test of whether bags are random, and the refusal that rests on it."""

import itertools

import numpy as np
import pytest
from bag_helpers import bag_table, linear_data, shares
from scipy import sparse

from sklearn_llp import (
    BagLikelihoodClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    bag_targets,
)
from sklearn_llp._bags.table import Bags
from sklearn_llp._statistics import randomness_test
from sklearn_llp._statistics.random_bags import require_random_bags
from sklearn_llp.diagnostics import check_random_bags

pytestmark = pytest.mark.filterwarnings("error")


def test_the_statistic_has_the_mean_and_variance_of_all_dealings(monkeypatch):
    column, seen = np.array([[0.0], [0.1], [0.5], [1.0], [1.0], [2.0], [4.0]]), []
    monkeypatch.setattr(randomness_test, "_upper_tail", lambda z, *_: seen.append(z[0]) or z)
    for ids in map(np.array, set(itertools.permutations([0, 0, 1, 1, 2, 2, 2]))):
        randomness_test.columns_between_bags(column, bag_table(ids, np.zeros(7, int), 2), ["x"])
    assert (np.mean(seen), np.var(seen)) == pytest.approx((0, 1))


@pytest.mark.parametrize("sizes", [[2] * 300, [200] * 3, [1] * 60 + [*range(2, 20)] * 2 + [162]])
def test_it_holds_its_level_with_awkward_features(sizes):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(len(sizes)), sizes)
    X = np.column_stack(
        [rng.normal(size=600), rng.standard_cauchy(600), np.arange(600) < 4, np.full(600, 0.1)]
    )
    labels = (X[:, 0] > 1.3).astype(int)
    dealings = (rng.permutation(ids) for _ in range(300))
    p_values = np.array([check_random_bags(X, i, shares(i, labels)).p_value for i in dealings])
    assert np.mean(p_values < 0.05) < 0.075 and p_values.min() > 1e-4
    assert np.mean(p_values < 0.3) > 0.08


@pytest.mark.parametrize("n_classes", [2, 3])
def test_declared_noise_is_not_taken_for_clustering(n_classes):
    rng = np.random.default_rng(1)
    ids, p_values = np.repeat(np.arange(100), np.resize([4, 30], 100)), []
    for _ in range(200):
        counts = bag_table(ids, rng.integers(n_classes, size=len(ids)), n_classes).observed.counts
        counts = (counts + rng.laplace(0, 2, counts.shape))[:, int(n_classes == 2) :]
        y = bag_targets(ids, counts=counts, count_noise=2 * 2**0.5)
        p_values.append(check_random_bags(None, y).p_value)
    assert np.mean(np.less(p_values, 0.05)) < 0.08
    if n_classes == 2:  # more columns would show by their sums that the noise is understated
        understated = bag_targets(ids, counts=counts, count_noise=1.0)
        assert check_random_bags(None, understated).p_value < 1e-4


def as_frame(values, library):
    module = pytest.importorskip(library)
    gaps = np.arange(len(values)) % 9 == 0
    return module.DataFrame(
        {
            "town": np.where(gaps, None, np.array(list("abcdef"))[values]).tolist(),
            "age": np.where(gaps, np.nan, np.random.default_rng(0).random(len(values))),
            "empty": np.full(len(values), np.nan),
            "day": np.full(len(values), np.datetime64("2020-01-01", "ms")),
        }
    )


def as_images(values):
    images = np.random.default_rng(0).integers(100, size=(len(values), 8, 8, 3), dtype=np.uint8)
    images[:, 2:4] += (25 * values).astype(np.uint8)[:, None, None, None]
    return images


FORMS = {
    "dense": lambda values: values[:, None] * np.float32(1e30),
    "pandas": lambda values: as_frame(values, "pandas"),
    "categorical": lambda values: as_frame(values, "pandas").astype({"town": "category"}),
    "nullable": lambda values: as_frame(values, "pandas").convert_dtypes(),
    "polars": lambda values: as_frame(values, "polars"),
    "objects": lambda values: as_frame(values, "pandas").to_numpy(),
    "gaps": lambda values: np.where(values < 3, np.nan, 1.0)[:, None],
    "images": as_images,
    "hashed": lambda values: sparse.csr_array(
        (np.ones(len(values)), values * 40_001, np.arange(len(values) + 1)), (len(values), 2**18)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_feature_is_read(form):
    rng = np.random.default_rng(2)
    values, labels = np.arange(1200) // 200, rng.integers(2, size=1200)
    X, grouped = FORMS[form](values), np.arange(1200) // 10
    result = check_random_bags(X, grouped, shares(grouped, labels))
    assert result.features_p_value < 1e-12 < 0.01 < result.counts_p_value
    assert check_random_bags(X, bag_ids=grouped).p_value == result.features_p_value
    assert not result.looks_random and "BagLikelihoodClassifier" in repr(result)
    with pytest.raises(ValueError, match=r"^This needs"):
        require_random_bags(X, bag_table(grouped, labels, 2), "This")

    shuffled = rng.permutation(grouped)
    assert check_random_bags(X, shuffled, shares(shuffled, labels)).looks_random
    require_random_bags(X, bag_table(shuffled, labels, 2), "This")


@pytest.mark.parametrize("size", [2, 50, 10_000])
def test_a_sample_of_many_rows_is_enough(size):
    rng = np.random.default_rng(3)
    X, labels = np.sort(rng.normal(size=(60_000, 2)), axis=0), rng.integers(2, size=60_000)
    ids = np.arange(60_000) // size
    require_random_bags(X, bag_table(rng.permutation(ids), labels, 2), "This")
    require_random_bags(X, Bags.from_labels(labels, 2), "This")
    with pytest.raises(ValueError, match="feature"):
        require_random_bags(X, bag_table(ids, labels, 2), "This")


@pytest.mark.parametrize("proportions", [np.full(200, 0.5), np.resize([0.1, 0.9], 200)])
def test_counts_that_are_too_alike_or_too_far_apart_are_flagged(proportions):
    X = np.random.default_rng(4).normal(size=(2000, 2))
    result = check_random_bags(X, np.arange(2000) // 10, proportions)
    assert result.counts_p_value < 1e-12 < 0.01 < result.features_p_value


def test_collapsed_rows_equal_the_expanded_table():
    rng = np.random.default_rng(5)
    ids, (kind, labels) = np.arange(3000) // 100, rng.integers(2, size=(2, 3000))
    kind = kind + (rng.random(3000) < 0.3 + 0.1 * (ids % 2))
    proportions = dict(enumerate(shares(ids, labels)))
    expanded = check_random_bags(kind[:, None], ids, proportions)
    (ids, kind), copies = np.unique([ids, kind], axis=1, return_counts=True)
    collapsed = check_random_bags(kind[:, None], bag_targets(ids, proportions, multiplicity=copies))
    assert 0 < expanded.features_p_value < 1
    assert collapsed.features_p_value == pytest.approx(expanded.features_p_value)
    assert collapsed.counts_p_value == pytest.approx(expanded.counts_p_value)


def test_labels_and_a_single_bag_give_no_evidence():
    X, labels = linear_data(50)
    with pytest.raises(ValueError, match=r"single row.*pass their proportions"):
        check_random_bags(X, labels)
    with pytest.raises(ValueError, match="too few"):
        check_random_bags(X, np.zeros(50, int), {0: 0.5})
    with pytest.raises(ValueError, match="None for X"):
        check_random_bags(labels)


def test_only_the_methods_that_need_random_bags_refuse_others():
    X, labels = linear_data(600)
    ids = np.argsort(np.argsort(X[:, 0])) // 6
    y = bag_targets(ids, shares(ids, labels))
    for needs in (EasyLLPClassifier(), NoisyLabelClassifier(noise_rates=0.1, method="unbiased")):
        with pytest.raises(ValueError, match=r"BagLikelihoodClassifier.*assume_random_bags"):
            needs.fit(X, y)
        assert needs.set_params(assume_random_bags=True).fit(X, y).score(X, labels) > 0.6
    BagLikelihoodClassifier().fit(X, y)


def test_schools_are_flagged(data_folder):
    table = pytest.importorskip("pandas").read_csv(data_folder / "chem97.csv.gz")
    y = bag_targets(table["school"], table.groupby("school")["y"].mean())
    result = check_random_bags(table[["gender", "age", "gcsescore"]], y)
    assert max(result.features_p_value, result.counts_p_value) < 1e-12
