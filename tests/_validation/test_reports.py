"""Every form of supervision gives the same bag table, and bad ones a clear error."""

import datetime
import io
import warnings
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

from sklearn_llp import bag_targets
from sklearn_llp._statistics.fit_warnings import warn_if_uninformative
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp.datasets import make_bags
from sklearn_llp.exceptions import BagWarning, UninformativeBagsWarning

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error")

SIZES = np.array([3, 7, 4, 6, 9])
POSITIVES = np.array([1, 5, 0, 6, 4])
SHARES = POSITIVES / SIZES
COUNTS = np.column_stack([SIZES - POSITIVES, POSITIVES])
IDS = np.random.default_rng(0).permutation(np.repeat(np.arange(5), SIZES))
N = len(IDS)
NAMES = np.array(list("abcde"))
DAYS = np.datetime64("2024-02-27") + np.arange(5)
MIXED_UP = [3, 0, 4, 2, 1]


def read(ids, proportions=None, **options):
    return read_supervision(ids, proportions, n_rows=len(ids), **options)


def assert_clean(found, counts=COUNTS):
    assert_array_equal(found.bags.spread(found.bags.observed.counts), counts[IDS])
    assert_array_equal(found.bags.spread(found.bags.sizes), SIZES[IDS])
    assert found.bags.n_bags == 5 and found.rows is None and not found.bags.are_labels


ID_VALUES = {
    "from 0": list(range(5)),
    "from 1": list(range(1, 6)),
    "negative": [-9, -1, 0, 3, 4],
    "long": [2**60 + i for i in range(5)],
    "floats": [0.5, 1.0, 1.5, 2.0, 7.0],
    "strings": ["1", "10", "2", "b", "é"],
    "dates": DAYS.tolist(),
    "times": DAYS.astype("M8[us]").tolist(),
    "zoned": [day.replace(tzinfo=datetime.UTC) for day in DAYS.astype("M8[us]").tolist()],
    "durations": [datetime.timedelta(days=i) for i in range(5)],
}
CONTAINERS = {
    "list": list,
    "numpy": np.array,
    "pandas": pd.Series,
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "categorical": pd.Categorical,
    "index": pd.Index,
    "frame": lambda values: pd.DataFrame({"bag": values}),
    "polars": pl.Series,
    "arrow": pa.array,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", ID_VALUES)
def test_ids_of_any_kind(kind, container):
    values = ID_VALUES[kind]
    ids = CONTAINERS[container]([values[bag] for bag in IDS])
    keyed = {values[bag]: SHARES[bag] for bag in MIXED_UP}
    for proportions in [SHARES, SHARES[IDS], keyed, pd.Series(keyed)]:
        assert_clean(read(ids, proportions))
        assert_clean(read(bag_targets(ids, proportions)))


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
@pytest.mark.parametrize("key", [pd.Timestamp, np.datetime64, np.datetime64.item])
def test_dates_match_across_libraries(unit, key):
    assert_clean(read(DAYS.astype(f"M8[{unit}]")[IDS], {key(DAYS[i]): SHARES[i] for i in MIXED_UP}))


def test_tuple_ids():
    pairs = [("n", 1), ("n", 2), ("s", 1), ("s", 2), ("w", 1)]
    ids = [pairs[bag] for bag in IDS]
    keyed = pd.Series(SHARES, pd.MultiIndex.from_tuples(pairs)).iloc[MIXED_UP]
    for form in [ids, pd.Series(ids), pd.MultiIndex.from_tuples(ids)]:
        for proportions in [SHARES, keyed, keyed.to_dict()]:
            assert_clean(read(form, proportions))


def test_mixed_ids_stay_distinct_and_have_no_order():
    values = [1, "1", (1,), 2.5, DAYS[0].item()]
    ids = [values[bag] for bag in IDS]
    assert_clean(read(ids, dict(zip(values, SHARES, strict=True))))
    assert_clean(read(ids, SHARES[IDS]))
    with pytest.raises(ValueError, match="cannot be sorted"):
        read(ids, SHARES)


def test_categorical_levels():
    assert_clean(read(pd.Categorical(NAMES[IDS], ["_", *NAMES, "z"]), SHARES))
    assert_clean(read(pl.Series(NAMES[IDS], dtype=pl.Categorical), SHARES))
    levels = NAMES[MIXED_UP].tolist()
    ids = pd.Series(pd.Categorical(NAMES[IDS], [*levels, "unused"]))
    assert_clean(read(ids, pd.Series(SHARES[IDS]).groupby(ids, observed=False).mean()))
    assert_clean(read(ids, SHARES[IDS]))
    for ordered in [ids, ids.cat.as_ordered(), pl.Series(NAMES[IDS], dtype=pl.Enum(levels))]:
        assert_clean(read(ordered, SHARES[IDS]))
        with pytest.raises(ValueError, match="ambiguous"):
            read(ordered, SHARES)


def proportion_forms(ids):
    both = COUNTS / SIZES[:, None]
    keyed = pd.Series(SHARES, ids).iloc[MIXED_UP]
    spare = {ids.max() + ids.max(): 250.0}
    table = {"group": ids[MIXED_UP], "share": SHARES[MIXED_UP]}
    yield from [SHARES.tolist(), SHARES[:, None], both, both.tolist(), both[IDS]]
    yield from [SHARES.astype("f4"), SHARES.round(2), both.round(2), SHARES[IDS].round(1)]
    yield from [[Decimal(f"{share:.3f}") for share in SHARES], SHARES.astype(str)]
    yield from [
        keyed,
        keyed.rename_axis("bag").to_frame("share"),
        keyed.convert_dtypes(),
        keyed.iloc[[*range(5), 0]],
    ]
    yield from [keyed.to_dict() | spare, pd.Series(keyed.to_dict() | spare)]
    yield from [pd.Series(SHARES), pd.Series(SHARES[IDS]), pd.Series(SHARES[IDS], ids[IDS])]
    yield pd.Series(SHARES[IDS], np.random.default_rng(0).permutation(N))
    yield from [pd.DataFrame(both), pd.DataFrame(both, ids).iloc[MIXED_UP], pd.Series(list(both))]
    yield from [dict(zip(ids, both, strict=True)), pl.Series(SHARES), pl.Series(SHARES[IDS])]
    yield from [pd.DataFrame(table), pl.DataFrame(table), pa.table(table), pa.array(SHARES)]


@pytest.mark.parametrize("ids", [np.arange(5), np.arange(1, 6), NAMES.astype(object)])
@pytest.mark.parametrize("container", [np.asarray, pd.Series])
def test_proportions_in_any_form(ids, container):
    for proportions in proportion_forms(ids):
        found = read(container(ids[IDS]), proportions)
        assert_clean(found)
        assert_array_equal(found.classes, [0, 1])


def test_columns_of_one_shuffled_frame():
    frame = pd.DataFrame({"bag": IDS, "share": SHARES[IDS]}, np.arange(N)[::-1])
    assert_clean(read(frame["bag"], frame["share"]))
    assert_clean(read(frame["bag"], frame.groupby("bag", sort=False)["share"].mean()))
    assert_clean(read(frame["bag"], frame.groupby("bag", as_index=False, sort=False).mean()))


def test_a_keyed_series_as_long_as_the_rows():
    keyed = pd.Series(0.5, [f"spare {i}" for i in range(N - 5)] + NAMES.tolist())
    keyed[NAMES] = SHARES
    assert_clean(read(NAMES[IDS], keyed))


@pytest.mark.parametrize("length", [N - 1, N + 1, 3 * N])
def test_a_column_of_other_rows_is_not_taken_for_a_keyed_series(length):
    column = pd.Series(np.resize(SHARES[IDS], length))
    for proportions in [column, column.sample(frac=1, random_state=0)]:
        with pytest.raises(ValueError, match=f"{length} entries.*5 bags and {N} rows"):
            read(IDS, proportions)
    column.iloc[:5] = SHARES
    assert_clean(read(IDS, column.rename_axis("bag")))


def test_bags_of_one_are_refused_only_where_the_readings_differ():
    ids, labels = np.array([2, 0, 1]), np.array([1, 0, 0])
    frame = pd.DataFrame({"bag": ids, "name": NAMES[ids], "y": labels})
    moved = frame.set_axis([1, 2, 0])
    for form in [
        (np.arange(3), labels),
        (ids, dict(zip(ids, labels, strict=True))),
        (ids, pd.Series(labels, ids)),
        (frame["bag"], frame.groupby("bag")["y"].mean()),
        (frame["name"], frame["y"]),
        (frame["bag"], frame["y"]),
        (moved["bag"], moved["y"]),
    ]:
        bags = read(*form).bags
        assert bags.are_labels
        assert_array_equal(bags.index, [0, 1, 2])
        assert_array_equal(bags.observed.counts[:, 1], labels)
    for form in [(ids, labels), (frame["bag"], pd.Series(labels)), (ids, frame["y"])]:
        with pytest.raises(ValueError, match="ambiguous"):
            read(*form)


def test_columns_name_the_classes():
    table = {"yes": SHARES, "no": 1 - SHARES}
    nested = pd.DataFrame(table).to_dict("index")
    for proportions in [pd.DataFrame(table), pl.DataFrame(table), nested]:
        found = read(IDS, proportions)
        assert_clean(found)
        assert found.classes.tolist() == ["no", "yes"]


def test_a_table_of_one_class_is_not_taken_for_the_positive_one():
    none = np.column_stack([SIZES, 0 * SIZES])
    named = pd.crosstab(IDS, np.full(N, "no"), normalize="index")
    assert_clean(read(IDS, named, classes=["no", "yes"]), none)
    assert_clean(read(IDS, pd.crosstab(IDS, 0 * IDS, normalize="index")), none)
    with pytest.raises(ValueError, match="only one class, 'no'"):
        read(IDS, named)


def test_the_default_column_name_is_not_taken_for_the_class_zero():
    table = pd.Series(SHARES, NAMES).iloc[MIXED_UP].reset_index()
    for proportions in [table, table.rename(columns=str)]:
        assert_clean(read(NAMES[IDS], proportions))
        assert_clean(read(NAMES[IDS], proportions, classes=[0, 1]))
    counts = pd.Series(POSITIVES, NAMES).reset_index()
    assert_clean(read(bag_targets(NAMES[IDS], counts=counts, classes=[0, 1])))
    only_zeros = pd.get_dummies(0 * IDS).groupby(NAMES[IDS]).mean().reset_index()
    for proportions in [table.set_index("index"), only_zeros]:
        with pytest.raises(ValueError, match="one column is named 0"):
            read(NAMES[IDS], proportions)


def test_entries_keyed_by_class():
    labels = [pd.Series(np.repeat(["no", "yes"], counts)) for counts in COUNTS]
    entries = [bag.value_counts(normalize=True) for bag in labels]
    dicts = [entry.to_dict() for entry in entries]
    for proportions in [entries, dict(enumerate(entries)), dicts, pd.Series(dicts).iloc[MIXED_UP]]:
        found = read(IDS, proportions)
        assert_clean(found)
        assert found.classes.tolist() == ["no", "yes"]


def test_known_classes_order_the_columns():
    frame = pd.DataFrame({"b": SHARES, "a": 1 - SHARES, "never": 0.0})
    found = read(IDS, frame, classes=["b", "absent", "a"])
    assert_clean(found, np.column_stack([POSITIVES, 0 * SIZES, SIZES - POSITIVES]))
    assert_clean(read(IDS, SHARES, classes=["no", "yes"]))
    with pytest.raises(ValueError, match="'b' is not among"):
        read(IDS, frame, classes=["a", "c"], purpose="score")
    with pytest.raises(ValueError, match="3 classes"):
        read(IDS, SHARES, classes=[0, 1, 2])


@pytest.mark.parametrize("n_classes", [2, 3, 10])
@pytest.mark.parametrize("largest", [12, 99, 700])
def test_rounded_shares_give_whole_counts(n_classes, largest):
    random = np.random.default_rng(0)
    sizes = random.integers(2, largest, 200)
    counts = random.multinomial(sizes, np.ones(n_classes) / n_classes)
    bags = read(np.repeat(np.arange(200), sizes), (counts / sizes[:, None]).round(2)).bags
    assert_allclose(bags.observed.counts.sum(axis=1), sizes)
    if largest < 100:
        assert_array_equal(bags.observed.counts, counts)
    assert_allclose(bags.proportions, counts / sizes[:, None], atol=0.015)


def test_shares_of_no_whole_count_stay_fractional():
    shares = np.array([0.5, 0.71, 0.0, 1.0, 0.44])
    assert_allclose(read(IDS, shares).bags.observed.counts[:, 1], shares * SIZES)
    assert_allclose(read(IDS, np.full((5, 3), 0.33)).bags.proportions, 1 / 3)
    assert_array_equal(read([0, 0, 0], [[0.3, 0.3, 0.3]]).bags.observed.counts, [[1, 1, 1]])


def changed(values, position, value):
    values = list(values)
    values[position] = value
    return values


@pytest.mark.parametrize(
    ("ids", "proportions", "message"),
    [
        (NAMES[IDS], 100 * SHARES, r"bag 'a' \(and 3 more\) has 33.3.*percentages"),
        (IDS, [f"{share:.0%}" for share in SHARES], "percentage"),
        (IDS, POSITIVES, "counts="),
        (IDS, SHARES - 0.1, "bag 2 has -0.1"),
        (IDS, changed(SHARES, 3, np.nan), "missing.*bag 3"),
        (IDS, changed(SHARES, 3, None), "missing.*bag 3"),
        (IDS, changed(SHARES, 3, np.inf), "infinite for bag 3"),
        (IDS, pd.Series(changed(SHARES, 3, pd.NA), dtype="Float64"), "missing.*bag 3"),
        (IDS, np.ma.masked_equal(SHARES, 1), "missing.*bag 3"),
        (IDS, changed(SHARES[IDS], 0, np.nan), f"missing in part of bag {IDS[0]}"),
        (IDS, changed(SHARES[IDS], 0, 0.123), f"not constant within bag {IDS[0]}"),
        (IDS, pd.Series(np.arange(N) % 2), "not constant"),
        (IDS, pd.Series([*SHARES, 0.9], [0, 1, 2, 3, 4, 4]), "bag 4.*one entry"),
        (IDS, dict(enumerate(SHARES[:4])), "no entry for bag 4"),
        (IDS, pd.Series(SHARES, range(1, 6)), "no entry for bag 0"),
        (
            IDS,
            {str(bag): 0.5 for bag in range(5)},
            r"no entry for bag 0.*'0', '1'.*match no bag.*same type",
        ),
        (IDS, pd.Series(IDS % 2).groupby(IDS).value_counts(normalize=True), "unstack"),
        (IDS, SHARES[:4], f"4 entries, but there are 5 bags and {N} rows"),
        (IDS, np.tile([0.5, 0.4], (5, 1)), "bag 0 .*sum to 0.9"),
        (IDS, np.zeros((5, 300)), "sum to 0"),
        (IDS, 0.5, "entry for each bag"),
        (IDS, {}, "entry for each bag"),
        (IDS, [[0.5, 0.5], [1.0]], "equally many"),
        (IDS, pd.DataFrame({"a": SHARES, 1: 1 - SHARES}), "cannot be sorted"),
        (IDS, pd.DataFrame(np.eye(5)[:, :2], columns=["a", "a"]), "repeats"),
        (np.column_stack([IDS, IDS]), SHARES, "one column"),
        ([{"a": 1}] * N, SHARES, "hashable"),
        (changed(IDS, 2, None), SHARES, "bag_ids is missing.*position 2"),
        (np.array(changed(IDS, 2, np.nan)), SHARES, "bag_ids is missing.*position 2"),
        (changed(NAMES[IDS], 2, pd.NA), SHARES, "bag_ids is missing"),
        (pd.Categorical(changed(NAMES[IDS], 2, None)), SHARES, "bag_ids is missing"),
        (np.array(changed(DAYS[IDS], 2, "NaT"), "M8[D]"), SHARES, "bag_ids is missing"),
        (pl.Series(changed(IDS.tolist(), 2, None)), SHARES, "bag_ids is missing"),
        (pa.array(changed(IDS.tolist(), 2, None)), SHARES, "bag_ids is missing"),
    ],
)
def test_refusals(ids, proportions, message):
    with pytest.raises(ValueError, match=message):
        read(ids, proportions)


@pytest.mark.parametrize(
    ("ids", "keys"),
    [
        ([f"{i:03}" for i in range(2, 7)], list(range(2, 7))),
        (list(range(2, 7)), [f"{i:03}" for i in range(2, 7)]),
        ([str(i) for i in range(2, 7)], np.arange(2.0, 7)),
        (NAMES.tolist(), [f" {name.upper()}" for name in NAMES]),
        (DAYS.astype(str).tolist(), pd.to_datetime(DAYS)),
    ],
)
def test_ids_in_another_spelling_are_pointed_out(ids, keys):
    ids = pd.Series([ids[bag] for bag in IDS], name="shop")
    for options in [
        {"proportions": pd.Series(SHARES, keys)},
        {"proportions": pd.DataFrame({"store": keys, "share": SHARES})},
        {"counts": pd.DataFrame({"shop": keys, "sold": POSITIVES})},
    ]:
        with pytest.raises(ValueError, match="differ only in how they are written"):
            bag_targets(ids, **options)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_report_as_a_spreadsheet_saves_it(read_csv):
    rows = pd.DataFrame({"shop": ["Zürich"] * 2 + ["St Moritz"] * 4, "day": 1})
    text = "Shop , DAY,sold,\nZu\u0308rich,1,2,\n,,,\nSt Moritz,1,3,\nTotal,,5,\n"
    y = bag_targets(rows, counts=read_csv(io.StringIO(text)))
    assert_array_equal(read(y).bags.observed.counts[:, 1], [3, 2])
    for spoilt, message in [
        (text.replace("St ", "St\u00a0"), "differ only in how they are written"),
        (text.replace("St ", "Saint "), r"\('Saint Moritz', 1.?0?\).*\] match no bag"),
        (text.replace(",", ";"), "check the separator"),
        (text.replace("sold,", "sold,notes"), "an empty column, 'notes'"),
    ]:
        with pytest.raises(ValueError, match=message):
            bag_targets(rows, counts=read_csv(io.StringIO(spoilt)))


def test_a_table_is_refused_for_what_is_wrong_with_it():
    ids, table = pd.Series(IDS + 1, name="shop"), pd.DataFrame({"shop": range(1, 6), "p": SHARES})
    with pytest.raises(ValueError, match=r"no entry for bag 1 \(and 2 more"):
        read(ids, table[3:])
    with pytest.raises(ValueError, match=r"columns \['index', 'p'\].*read as classes"):
        read(ids, table.reset_index())


def test_a_column_that_left_its_ids_behind_is_refused():
    table = {"bag": MIXED_UP, "share": SHARES[MIXED_UP]}
    spare = pd.DataFrame({"bag": [*MIXED_UP, 5], "share": [*SHARES[MIXED_UP], 0.5]})
    for frame in [pd.DataFrame(table), pl.DataFrame(table), spare]:
        assert_clean(read(IDS, frame))
        for column in [frame["share"], frame[["share"]]]:
            with pytest.raises(ValueError, match="Key it by bag id"):
                read(IDS, column)
    assert_clean(read(IDS, pd.Series(SHARES[IDS], name="share").groupby(IDS).mean()))


def test_classes_that_left_their_ids_behind_are_refused():
    table = pd.DataFrame({"bag": NAMES, "no": 1 - SHARES, "yes": SHARES}).iloc[MIXED_UP]
    assert_clean(read(NAMES[IDS], table))
    for columns in [table.reset_index()[["no", "yes"]], pl.from_pandas(table).drop("bag")]:
        with pytest.raises(ValueError, match="without its bag ids"):
            read(NAMES[IDS], columns)


def test_call_forms():
    y = bag_targets(IDS, SHARES)
    assert_clean(read_supervision(None, SHARES, bag_ids=IDS, n_rows=N))
    assert_clean(read_supervision(None, bag_ids=y, n_rows=N))
    for arguments, message in [
        ({"y": None}, "requires y to be passed"),
        ({"y": None, "bag_ids": IDS}, "without proportions"),
        ({"y": IDS % 2, "bag_ids": IDS, "proportions": SHARES}, "Both y and bag_ids"),
        ({"y": y, "proportions": SHARES}, "already hold"),
        ({"y": y, "sample_weight": np.ones(N)}, "multiplicity"),
        ({"y": y[1:]}, f"{N - 1} entries.*{N} rows"),
        ({"y": IDS[1:], "proportions": SHARES}, f"{N - 1} entries.*{N} rows"),
        ({"y": IDS[1:]}, "inconsistent numbers of samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_supervision(**arguments, n_rows=N)


def test_sample_weight_is_multiplicity_in_the_direct_call():
    bags, _, rows = read([0, 0, 0, 1, 2], {0: 0.25, 2: 1.0}, sample_weight=[3, 0, 1, 0, 2])
    assert_array_equal(rows, [0, 2, 4])
    assert_array_equal(bags.index, [0, 0, 1])
    assert_array_equal(bags.observed.counts, [[3, 1], [0, 2]])
    assert_array_equal(bags.multiplicity, [3, 1, 2])
    assert bags.weights is None


def test_the_table_shares_no_memory_with_the_inputs():
    inputs = [IDS.copy(), COUNTS / SIZES[:, None], np.full(N, 2.0)]
    for array in inputs:
        array.flags.writeable = False
    bags = read(*inputs[:2], sample_weight=inputs[2]).bags
    for array in [bags.index, bags.observed.counts, bags.multiplicity]:
        assert not any(np.shares_memory(array, given) for given in inputs)


@pytest.mark.parametrize("classes", [[0, 1], [-1, 1], [False, True], [1.0, 2.0], ["no", "yes"]])
@pytest.mark.parametrize(
    "container",
    [list, np.array, pd.Series, pd.array, pd.Categorical, pl.Series, lambda y: np.array(y, object)],
)
def test_plain_labels(classes, container):
    found = read(container([classes[code] for code in [1, 0, 1]]))
    assert found.classes.tolist() == classes and found.bags.are_labels
    assert_array_equal(found.bags.observed.counts, [[0, 1], [1, 0], [0, 1]])


def test_weights_on_labels_count_bags_and_zero_removes_a_class():
    bags, classes, rows = read(["a", "b", "c"], sample_weight=pd.Series([2, 0, 0.5]))
    assert classes.tolist() == ["a", "c"] and bags.multiplicity is None
    assert_array_equal(rows, [0, 2])
    assert_array_equal(bags.weights, [2, 0.5])
    assert_array_equal(bags.sizes, [1, 1])


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0.5, 1.0], None, "Unknown label type: continuous"),
        ([], None, "empty"),
        ([0, "a"], None, "Unknown label type"),
        (DAYS, None, "Unknown label type.*proportions"),
        (np.array([0, np.nan]), None, "Input y contains NaN"),
        (["a", None], None, "Input y contains NaN"),
        (np.array([0, np.inf]), None, "Input y contains infinity"),
        (np.eye(2), None, "1d array"),
        ([1, 1], None, "one class"),
        ([0, 1], [1, 0], "one class"),
        ([0, 1], [0, 0], "weight.*zero"),
        ([0, 1], [1, -1], "Negative"),
        ([0, 1], [1, np.nan], "row 1"),
        ([0, 1], [1, 1, 1], "3 entries"),
        ([0, 1], np.ones((2, 2)), "1-D"),
    ],
)
def test_bad_labels(y, weights, message):
    with pytest.raises(ValueError, match=message):
        read(y, sample_weight=weights)


def test_a_column_vector_of_labels_warns():
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert read([[0], [1]]).bags.are_labels


def test_unseen_labels_are_appended_to_score_and_refused_to_fit():
    found = read(["c", "a", "c"], classes=["b", "c"], purpose="score")
    assert found.classes.tolist() == ["b", "c", "a"]
    assert_array_equal(found.bags.observed.counts.argmax(axis=1), [1, 2, 1])
    assert read([2, 2], classes=[0, 1], purpose="score").classes.tolist() == [0, 1, 2]
    assert_array_equal(read([1, 1], classes=[0, 1]).bags.observed.counts, [[0, 1], [0, 1]])
    with pytest.raises(ValueError, match="'a' is not among"):
        read(["c", "a", "c"], classes=["b", "c"])


def test_ids_without_proportions():
    with pytest.warns(BagWarning, match="looks like bag ids"):
        read(np.arange(403) // 10)
    with pytest.raises(ValueError, match="too many to be classes"):
        read(np.arange(200_000) // 8)
    for ids in [IDS, NAMES[IDS], ["a"] * 3]:
        with pytest.raises(ValueError, match=r"bag_targets\(bag_ids, proportions\)"):
            read(ids, classes=[0, 1], purpose="score")


@pytest.mark.parametrize(("n_classes", "n_rows"), [(10, 30), (26, 520), (50, 1000), (100, 20_000)])
def test_many_classes_are_not_taken_for_ids(n_classes, n_rows):
    y = np.random.default_rng(0).integers(n_classes, size=n_rows)
    assert_array_equal(read(y).classes, np.unique(y))


@pytest.mark.parametrize(
    ("ids", "proportions", "message"),
    [
        (IDS, SHARES, "Too few bags"),
        (np.arange(400) // 8, np.full(50, 0.5), "too little variation"),
        (np.arange(5000) // 100, np.resize([0.3, 0.31], 50), "too little variation"),
        (np.arange(400) // 8, np.zeros(50), "same class"),
        (np.arange(50), np.ones(50), "same class"),
    ],
)
def test_uninformative_bags_warn(ids, proportions, message):
    with pytest.warns(UninformativeBagsWarning, match=message) as caught:
        warn_if_uninformative(read(ids, proportions).bags)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("prior", [[0.5, 0.5], [0.99, 0.01], [0.2, 0.3, 0.5]])
@pytest.mark.parametrize(("size", "n_bags"), [(1, 2000), (2, 1000), (64, 30), (2000, 12)])
def test_random_bags_do_not_warn(prior, size, n_bags):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(10):
            y = np.random.default_rng(seed).choice(len(prior), size * n_bags, p=prior)
            warn_if_uninformative(read(*make_bags(y, size, random_state=seed)).bags)
        warn_if_uninformative(read([0, 1]).bags)
        warn_if_uninformative(read([0, 0, 1, 1], [0, 1]).bags)
    assert not caught


def test_bags_merged_into_rows_of_small_weight_warn_only_if_alike():
    shares = np.random.default_rng(0).binomial(100, 0.3, 200) / 100
    for weight in [1.0, 2.5, 5.0]:
        warn_if_uninformative(read(np.arange(200), shares, sample_weight=weight).bags)
        with pytest.warns(UninformativeBagsWarning, match="too little variation"):
            warn_if_uninformative(read(np.arange(200), [0.3] * 200, sample_weight=weight).bags)


@pytest.mark.parametrize("labels", [[-1, 1, 1], [1, 2, 2]])
def test_scoring_labels_that_are_numbered_in_another_way_is_refused(labels):
    with pytest.raises(ValueError, match="never predicted"):
        read(labels, classes=[0, 1], purpose="score")
