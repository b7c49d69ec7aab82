import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, cross_validate, learning_curve

from sklearn_llp import bag_targets
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp.model_selection import BagKFold, BagShuffleSplit, bag_train_test_split

pytestmark = pytest.mark.filterwarnings("error")

SIZES = {
    "equal": np.full(1000, 4),
    "skewed": np.ceil(np.random.default_rng(0).lognormal(1, 1.2, 600)).astype(int),
    "one huge": np.array([2] * 400 + [5000]),
    "few": np.arange(1, 6),
}


def make(sizes):
    ids = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return ids, bag_targets(ids, counts=sizes // 2)


def assert_whole_and_grouped(ids, *parts):
    for rows in parts:
        assert_array_equal(np.sort(rows), np.flatnonzero(np.isin(ids, ids[rows])))
        assert np.count_nonzero(np.diff(ids[rows])) + 1 == len(set(ids[rows]))
    assert not set(parts[0]) & set(parts[1])


def sets_tested(splitter, *arguments):
    return [frozenset(test) for _, test in splitter.split(*arguments)]


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "random_state": 0}])
@pytest.mark.parametrize("kind", SIZES)
def test_folds_partition_whole_bags_evenly(kind, options):
    ids, y = make(SIZES[kind])
    splitter = BagKFold(5, **options)
    splits = list(splitter.split(ids, y))
    for train, test in splits:
        assert_whole_and_grouped(ids, train, test)
        assert len(train) + len(test) == len(ids)
    assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), np.arange(len(ids)))
    lengths = np.sort([len(test) for _, test in splits])
    if kind == "few":
        assert_array_equal(lengths, SIZES[kind])
    else:
        assert np.ptp(lengths[:-1] if kind == "one huge" else lengths) <= 8
    expected = sets_tested(splitter, ids, y)
    assert sets_tested(splitter, ids, None, ids) == sets_tested(splitter, ids, None, y) == expected


@pytest.mark.parametrize(
    "make_splitter", [BagShuffleSplit, lambda **seed: BagKFold(shuffle=True, **seed)]
)
def test_seeds_matter_and_the_global_state_does_not_change(make_splitter):
    ids, y = make(np.arange(1, 40))
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other, _ = (
        set(sets_tested(make_splitter(random_state=seed), ids, y)) for seed in [0, 0, 1, None]
    )
    assert first == again != other
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@pytest.mark.parametrize(
    "splitter",
    [BagKFold(3), BagKFold(3, shuffle=True, random_state=0), BagShuffleSplit(random_state=0)],
)
def test_collapsed_rows_split_as_the_expanded_table_does(splitter):
    random = np.random.default_rng(0)
    ids, repeats = np.arange(90) // 3, random.integers(50, size=90)
    repeats[:3] = 0
    y = bag_targets(ids, np.zeros(30), multiplicity=repeats)
    expanded = ids.repeat(repeats)
    pairs = zip(splitter.split(ids, y), splitter.split(expanded, groups=expanded), strict=True)
    for (_, test), (_, expanded_test) in pairs:
        assert set(ids[test]) - {0} == set(expanded[expanded_test])


def test_sorted_labels_are_dealt_out_evenly():
    y = np.repeat([0, 1], 1000)
    assert [y[test].sum() for _, test in BagKFold(4).split(y, y)] == pytest.approx([250] * 4, abs=1)


def test_groups_may_hold_whole_bags_but_not_cut_them():
    ids, y = make(SIZES["equal"])
    for train, test in BagKFold(3).split(ids, y, ids // 100):
        assert_whole_and_grouped(ids // 100, train, test)
    with pytest.raises(ValueError, match="would cut bags"):
        next(BagKFold().split(ids, y, np.arange(len(ids))))


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ({}, (3200, 800)),
        ({"test_size": 0.1}, (3600, 400)),
        ({"train_size": 0.5}, (2000, 2000)),
        ({"train_size": 0.7, "test_size": 0.3}, (2800, 1200)),
        ({"train_size": 10, "test_size": 0.1}, (40, 400)),
        ({"test_size": 3}, (3988, 12)),
        ({"test_size": 1e-9}, (3996, 4)),
    ],
)
def test_shuffle_split_sizes(options, lengths):
    ids, y = make(SIZES["equal"])
    for train, test in BagShuffleSplit(2, random_state=0, **options).split(ids, y):
        assert_whole_and_grouped(ids, train, test)
        assert (len(train), len(test)) == lengths


def test_train_test_split_slices_any_container():
    pd = pytest.importorskip("pandas")
    ids, y = make(SIZES["skewed"])
    rows = np.arange(len(ids))
    matrix, frame = sparse.coo_array(rows[:, None]), pd.DataFrame({"row": rows})
    train, test, *parts = bag_train_test_split(rows, pd.Series(y), matrix, frame, random_state=0)
    assert_whole_and_grouped(ids, train, test)
    assert len(test) / len(ids) == pytest.approx(0.25, abs=0.02)
    assert_array_equal(parts[1], y[test])
    assert_array_equal(parts[3].toarray()[:, 0], test)
    assert_array_equal(parts[5]["row"], test)
    assert_array_equal(bag_train_test_split(rows, groups=ids, random_state=0)[1], test)


ROWS = np.arange(6) // 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BagKFold(1), "at least 2"),
        (lambda: BagKFold(random_state=0), "no effect"),
        (lambda: next(BagKFold(4).split(ROWS, groups=ROWS)), "number of bags, 3"),
        (lambda: next(BagKFold(2).split(ROWS)), "groups=bag_ids"),
        (lambda: next(BagKFold(2).split(ROWS, groups=ROWS[1:])), "inconsistent"),
        (lambda: next(BagKFold(2).split(ROWS, groups=[None, *ROWS[1:]])), "groups is missing"),
        (lambda: bag_train_test_split(ROWS), "groups=bag_ids"),
        (lambda: bag_train_test_split(ROWS, ROWS, ROWS / 4), "groups=bag_ids"),
        (lambda: bag_train_test_split(ROWS, groups=ROWS, test_size=3), "3 bags cannot"),
        (lambda: bag_train_test_split(ROWS, groups=ROWS, test_size=25.0), "between 0 and 1"),
        (lambda: bag_train_test_split(ROWS, groups=0 * ROWS), "1 bags cannot"),
        (lambda: bag_train_test_split(ROWS, ROWS, test_size=0.6, train_size=0.6), "more than 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class CountBags(ClassifierMixin, BaseEstimator):
    """Fails on cut bags, and scores the number of bags."""

    def fit(self, X, y):
        self.classes_ = read_supervision(y, n_rows=len(X)).classes
        return self

    def score(self, X, y):
        return read_supervision(y, n_rows=len(X)).bags.n_bags


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("splitter", [BagKFold(5), BagShuffleSplit(2, random_state=0)])
def test_within_scikit_learn(splitter, routing):
    ids, y = make(SIZES["equal"])
    X, options = ids[:, None], {"cv": splitter, "error_score": "raise"}
    groups = {"params": {"groups": ids // 10}} if routing else {"groups": ids // 10}
    with sklearn.config_context(enable_metadata_routing=routing):
        assert GridSearchCV(CountBags(), {}, **options).fit(X, y).best_score_ == 200
        result = cross_validate(CountBags(), X, y, return_indices=True, **groups, **options)
        curve = learning_curve(CountBags(), X, y, train_sizes=[400, 800], **options)
    indices = result["indices"]
    assert_whole_and_grouped(ids // 10, indices["train"][0], indices["test"][0])
    assert_array_equal(curve[1].mean(axis=1), [100, 200])


def test_a_few_large_bags_passed_as_labels_warn():
    ids = np.arange(2400) % 12
    with pytest.raises(ValueError, match="groups=bag_ids"):
        bag_train_test_split(ids[:, None], ids)
    with pytest.raises(ValueError, match="groups=bag_ids"):
        next(BagKFold().split(ids, ids))
