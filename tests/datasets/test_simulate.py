import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp.datasets import flip_labels, make_bags

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("bag_size", [1, 7, 500, range(1, 9)])
@pytest.mark.parametrize(
    "classes", [[0, 1], [0, 1, 2], [-1, 1], [False, True], ["no", "yes"], ["a", "b", "c"]]
)
def test_make_bags_counts_the_labels_and_keeps_their_names(classes, bag_size):
    y = np.random.default_rng(0).choice(classes, 100)
    ids, proportions = make_bags(y, bag_size, random_state=0)
    expected = [[np.sum(y[ids == bag] == label) for label in classes] for bag in np.unique(ids)]
    for form in [proportions, proportions[ids], np.round(proportions, 3), proportions * 1]:
        found = read_supervision(ids, pickle.loads(pickle.dumps(form)), n_rows=100)
        assert_array_equal(found.bags.observed.counts, expected)
        assert found.classes.tolist() == classes and found.classes.dtype == y.dtype
    assert type(proportions.mean()) is np.float64


def test_make_bags_sizes_and_seeds():
    y = np.arange(23) % 2
    assert np.bincount(make_bags(y, 10)[0]).tolist() == [10, 10, 3]
    assert np.bincount(make_bags(y, [2, 8])[0]).tolist() == [2, 8, 2, 8, 2, 1]
    assert np.bincount(make_bags(y, [3, 20])[0]).tolist() == [3, 20]
    first, again, other = (make_bags(y, 4, random_state=seed)[0].tolist() for seed in [0, 0, 1])
    assert first == again != other
    for bag_size in [0, 2.5, [], [3, -1], "8", None]:
        with pytest.raises(ValueError, match="bag_size"):
            make_bags(y, bag_size)
    with pytest.raises(ValueError, match="two classes"):
        make_bags([1, 1], 2)


def test_the_global_random_state_is_left_alone():
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    make_bags([0, 1, 1], 2)
    flip_labels([0, 1, 1], 0.2, random_state=np.random.default_rng(0))
    flip_labels([0, 1, 1], 0.2)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        (0.2, [[0.8, 0.2], [0.2, 0.8]]),
        ({"b": 0.6}, [[1, 0], [0.6, 0.4]]),
        ({"c": 0.2, "a": 0.4}, [[0.6, 0.2, 0.2], [0, 1, 0], [0.1, 0.1, 0.8]]),
        ([[0.7, 0.3, 0], [0, 1, 0], [0.1, 0, 0.9]],) * 2,
    ],
)
def test_labels_flip_at_the_given_rates(rates, expected):
    classes = np.array(list("abc"))[: len(expected)]
    assert_allclose(noise_matrix(rates, classes), expected)
    y = classes.repeat(20_000)
    noisy = flip_labels(y, rates, random_state=0)
    observed = np.array([[np.mean(noisy[y == true] == b) for b in classes] for true in classes])
    assert_allclose(observed, expected, atol=0.01)
    assert_array_equal(observed == 0, np.array(expected) == 0)


def test_pandas_rates_are_read_by_their_labels():
    pd = pytest.importorskip("pandas")
    expected = [[0.9, 0.1], [0.3, 0.7]]
    frame = pd.DataFrame(expected, ["a", "b"], ["a", "b"])
    for rates in [pd.Series({"b": 0.3, "a": 0.1}), frame[::-1], frame[["b", "a"]]]:
        assert_allclose(noise_matrix(rates, ["a", "b"]), expected)


@pytest.mark.parametrize(
    ("rates", "n_classes", "message"),
    [
        ((0.1, 0.3), 2, "order would be a guess"),
        (0.5, 2, "sum to less than 1"),
        ({0: 0.7, 1: 0.4}, 2, "sum to less than 1"),
        ([[0.2, 0.8], [0.8, 0.2]], 2, "sum to less than 1"),
        (2 / 3, 3, "singular"),
        ({"yes": 0.1}, 2, "'yes', which is not a class"),
        (20, 2, "between 0 and 1"),
        (np.nan, 2, "between 0 and 1"),
        ([[0.9, 0.3], [0.1, 0.7]], 2, "transpose"),
        (np.eye(3), 2, "2 classes"),
        ("auto", 2, "gives no rates"),
    ],
)
def test_bad_noise_rates(rates, n_classes, message):
    with pytest.raises(ValueError, match=message):
        noise_matrix(rates, np.arange(n_classes))
