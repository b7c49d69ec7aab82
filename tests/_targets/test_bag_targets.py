import copy
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import LabelEncoder

from sklearn_llp import bag_targets
from sklearn_llp._targets.entries import is_bag_targets
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp.exceptions import CutBagsWarning

pytestmark = pytest.mark.filterwarnings("error")

IDS = np.repeat(["a", "b", "c"], 4)


def read(y):
    return read_supervision(y, n_rows=len(y))


def row_counts(y):
    bags = read(y).bags
    return bags.spread(bags.observed.counts)


@pytest.mark.parametrize("multiplicity", [None, np.arange(1, 13)])
def test_entries_are_opaque_frozen_and_equal_within_a_bag(multiplicity):
    y, other = (bag_targets(IDS, [0.25, 0.25, 1], multiplicity=multiplicity) for _ in range(2))
    assert y.shape == (12,) and y.dtype == object
    assert y[0] == y[3] and y[0] != y[4] and y[0] != other[0] and len(set(y)) == 3
    assert repr(y[0]) == "<bag 'a'>"
    with pytest.raises(AttributeError):
        y[0]._number = 1
    for step in [lambda: SelectKBest(k=1).fit(np.eye(12), y), lambda: LabelEncoder().fit(y)]:
        with pytest.raises(ValueError, match="needs a label for each row"):
            step()


@pytest.mark.parametrize("multiplicity", [None, np.resize([1, 2, 0, 1], 12)])
def test_targets_survive_copies_and_containers(multiplicity):
    pd = pytest.importorskip("pandas")
    y = bag_targets(IDS, counts=[1, 2, 4], multiplicity=multiplicity)[::-1][4:]
    copies = [pickle.loads(pickle.dumps(y)), copy.deepcopy(y), y.copy(), y[:, None]]
    for form in [*copies, list(y), pd.Series(y, index=range(5, 13)), pd.DataFrame({"y": y})]:
        assert is_bag_targets(form)
        assert_array_equal(row_counts(form), row_counts(y))
    assert not any(map(is_bag_targets, [None, [], IDS, IDS.astype(object), "a", {0: 1}, np.eye(2)]))


def test_targets_reach_worker_processes():
    y = bag_targets(IDS, counts=[1, 2, 4])
    tasks = [joblib.delayed(read_supervision)(y[4:], n_rows=8)]
    assert_array_equal(joblib.Parallel(2)(tasks)[0].bags.observed.counts, [[2, 2], [0, 4]])


def test_concatenated_targets_keep_their_bags_apart():
    first = bag_targets([0, 0], [0.5], classes=["cat", "dog"])
    second = bag_targets([0, 0], counts=[3], classes=["dog", "ant"], multiplicity=[1, 3])
    y = np.concatenate([first, second])[[2, 0, 3, 1]]
    assert read(y).classes.tolist() == ["ant", "cat", "dog"]
    assert_array_equal(row_counts(y), [[3, 0, 1], [0, 1, 1]] * 2)
    assert_array_equal(read(y).bags.multiplicity, [1, 1, 3, 1])
    for stranger, message in [
        (bag_targets([0], [1]), "same classes"),
        (first, "repeated"),
        ([1], "mixes bag targets"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(np.concatenate([first, stranger]))
    with pytest.raises(ValueError, match="2 classes"):
        read(np.concatenate([bag_targets([0], [1]), bag_targets([0], [[0, 0, 1]])]))


def test_a_contiguous_slice_loses_its_two_cut_bags():
    y = bag_targets(np.arange(200) // 4, counts=np.arange(50) % 5)
    with pytest.warns(CutBagsWarning, match="bag 0 has 3 of its 4 rows.*BagKFold"):
        bags, _, rows = read(y[1:-2])
    assert_array_equal(rows, np.arange(3, 195))
    assert_array_equal(bags.observed.counts[:, 1], np.arange(1, 49) % 5)
    for cut in [y[1:7], np.delete(y, [0, 4, 8]), y[::2], y[:2]]:
        with pytest.raises(ValueError, match=r"cut \d+ of \d+ bags.*BagKFold"):
            read(cut)


def test_one_column_is_the_share_of_the_second_class_given():
    found = read(bag_targets(IDS, [0.25, 0.5, 1], classes=["well", "ill"]))
    assert found.classes.tolist() == ["ill", "well"]
    assert_array_equal(found.bags.observed.counts, [[1, 3], [2, 2], [4, 0]])


def test_classes_pick_out_named_columns():
    pd = pytest.importorskip("pandas")
    found = read(
        bag_targets([0, 0, 0], counts=pd.DataFrame({"2": [1], "0": [2]}), classes=range(3))
    )
    assert_array_equal(found.bags.observed.counts, [[2, 0, 1]])
    negative = pd.DataFrame({"no": [1]})
    assert_array_equal(
        row_counts(bag_targets([0] * 3, counts=negative, classes=["no", "yes"]))[0], [1, 2]
    )
    with pytest.raises(ValueError, match="name its classes"):
        bag_targets([0, 0], pd.DataFrame({"a": [0.5], "b": [0.5]}), classes=["a", "c"])


def test_counts_beside_a_column_of_ids():
    pl = pytest.importorskip("polars")
    y = bag_targets([0, 0, 1, 1], counts=pl.DataFrame({"shop_id": [1, 0], "sales": [2, 1]}))
    assert_array_equal(read(y).bags.observed.counts, [[1, 1], [0, 2]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "neither"),
        ({"proportions": [0, 0, 1], "counts": [0, 0, 4]}, "both"),
        ({"counts": [1, 2.5, 3]}, "bag 'b' has 2.5.*count_noise"),
        ({"counts": [1, -1, 3]}, "bag 'b'.*count_noise"),
        ({"counts": [1, 2, 5]}, "bag 'c'.*size of 4.*count_noise"),
        ({"counts": [[1, 3], [2, 2], [1, 1]]}, "bag 'c' sum to 2.*count_noise"),
        ({"counts": [1, 2.5, 3], "count_noise": [1, 0, 1]}, "whole numbers"),
        ({"counts": [1, 2, 300], "count_noise": 1}, "too small"),
        ({"counts": [1, 2, 3], "count_noise": -1}, "standard deviation"),
        ({"counts": [1, 2, 3], "count_noise": np.nan}, "standard deviation"),
        ({"counts": [1, 2, 3], "count_noise": [1, 2]}, "count_noise has 2 entries"),
        ({"counts": [1, 2, 3], "multiplicity": -np.ones(12)}, "Negative.*multiplicity"),
        ({"counts": [1, 2, 3], "classes": ["a", "a"]}, "each once"),
        ({"counts": [1, 2, 3], "classes": ["a", "b", "c"]}, "3 classes"),
        ({"counts": [1, 2, 3], "labels": [1, 1] + [None] * 10}, "contradict bag 'a'"),
        ({"counts": [1, 2, 3], "labels": [1] + [-1] * 11}, "-1.*None or NaN"),
        ({"counts": [1, 2, 3], "labels": [1]}, "labels has 1 entries"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        bag_targets(IDS, **arguments)


def test_noisy_counts_are_never_clipped():
    y = bag_targets(IDS, counts=[-1.5, 2, 6], count_noise={"c": 3, "b": 0, "a": 2})
    assert_allclose(read(y).bags.observed.counts, [[5.5, -1.5], [2, 2], [-2, 6]])
    assert_allclose(read(y).bags.observed.noise, [4, 0, 9])
    assert read(y[4:8]).bags.observed.noise is None
    assert not read(bag_targets([0, 1], counts=[0, 1], count_noise=1)).bags.are_labels
    assert_allclose(row_counts(bag_targets(IDS, [-0.375, 0.5, 1.5], count_noise=2)), row_counts(y))


@pytest.mark.parametrize(("truth", "variance"), [([1, 2], 4.5), ([1, 2, 0], 9)])
def test_noisy_columns_combine_without_bias(truth, variance):
    noisy = truth + np.random.default_rng(0).normal(0, 3, (20_000, len(truth)))
    bags = read(bag_targets(np.arange(60_000) // 3, counts=noisy, count_noise=3)).bags
    assert_allclose(bags.observed.counts.sum(axis=1), 3)
    assert_allclose(bags.observed.counts.mean(axis=0), truth, atol=0.06)
    assert_allclose(bags.observed.noise, variance)
    assert_allclose(bags.observed.counts.var(axis=0), 9 * (1 - 1 / len(truth)), rtol=0.04)


def test_multiplicity_equals_the_expanded_table_after_slicing():
    random = np.random.default_rng(0)
    ids, repeats = random.integers(20, size=200), random.integers(4, size=200)
    counts, values = random.integers(3, size=20), random.normal(size=200)
    keep = ids % 3 > 0
    bags, _, rows = read(bag_targets(ids, counts=counts, multiplicity=repeats)[keep])
    expanded = read(bag_targets(ids.repeat(repeats), counts=counts)[keep.repeat(repeats)]).bags
    assert bags.multiplicity.min() > 0
    assert_array_equal(bags.observed.counts, expanded.observed.counts)
    assert_array_equal(bags.sizes, expanded.sizes)
    assert_allclose(
        bags.total(values[keep][rows]), expanded.total(values[keep].repeat(repeats[keep]))
    )


def test_labelled_rows_leave_their_bags():
    y = bag_targets(
        ["a", "a", "a", "a", None, "b"],
        {"a": 0.5, "b": 1.0},
        classes=["no", "yes"],
        multiplicity=[2, 1, 1, 2, 5, 1],
        labels=["yes", None, np.nan, None, "no", "yes"],
    )
    bags = read(y).bags
    assert_array_equal(row_counts(y), [[0, 1], [3, 1], [3, 1], [3, 1], [1, 0], [0, 1]])
    assert_array_equal(bags.spread(bags.weights), [2, 1, 1, 1, 5, 1])
    assert_array_equal(bags.multiplicity, [1, 1, 1, 2, 1, 1])
    assert bags.total_size == 12 and bags.n_bags == 4
    labelled = read(y[[4, 0]]).bags
    assert labelled.are_labels
    assert_array_equal(labelled.observed.counts, [[1, 0], [0, 1]])
    assert_array_equal(labelled.weights, [5, 2])


def test_labels_with_per_row_proportions_noise_and_rounding():
    ids, labels = [7, 7, 7, np.nan], np.array([1, np.nan, np.nan, 0])
    assert_allclose(row_counts(bag_targets(ids, [2 / 3] * 3 + [None], labels=labels))[1], [1, 1])
    assert_allclose(row_counts(bag_targets(ids, {7: 0.25}, labels=labels))[1], [2, 0])
    noisy = bag_targets(ids, counts={7: 0.25}, count_noise=1, labels=labels)
    assert_allclose(row_counts(noisy)[1], [2.75, -0.75])
    assert_allclose(read(noisy).bags.observed.noise, [1, 0, 0])
    with pytest.raises(ValueError, match="bag_ids is missing"):
        bag_targets(ids, {7: 1}, labels=[1, None, None, None])
