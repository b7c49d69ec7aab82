"""The loaders, on small invented files and stand-ins for the downloads."""

import gzip
import sys
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import Bunch

from sklearn_llp.datasets import fetch_adult, fetch_cifar10, fetch_higgs, fetch_mnist

pd = pytest.importorskip("pandas")

ADULT = (
    "31, Private, 1000, Masters, 14, Divorced, Sales, Wife, White, Female, 0, 5, 45, Peru, >50K\n"
    "52, ?, 2000, 9th, 5, Widowed, ?, Unmarried, Black, Male, 70, 0, 20, Italy, <=50K\n\n"
)


@pytest.fixture(autouse=True)
def serve(monkeypatch):
    """Go offline, and give a function that makes both fetchers return something."""

    def install(result):
        def fetch(**options):
            if result is None:
                raise URLError("offline")
            return result

        keras = SimpleNamespace(datasets=SimpleNamespace(cifar10=SimpleNamespace(load_data=fetch)))
        monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
        monkeypatch.setitem(sys.modules, "keras", keras)

    install(None)
    return install


def write_adult(folder, train=ADULT, encoding="utf-8"):
    (folder / "adult.data").write_bytes(train.encode(encoding))
    test = "|a junk line\n" + ADULT.replace("K\n", "K.\n")
    (folder / "adult.test.gz").write_bytes(gzip.compress(test.encode()))


@pytest.mark.parametrize(
    ("train", "encoding"),
    [
        (ADULT, "utf-8"),
        (ADULT.replace("\n", "\r\n"), "utf-8-sig"),
        (ADULT.replace(", ", "\t"), "utf-16"),
        (ADULT.replace(", ", ";").replace("K\n", "K;\n"), "utf-8"),
        (ADULT.replace("31,", "31.0,").replace("52", "5.2E+01").replace("?", ""), "utf-8"),
    ],
)
def test_adult(tmp_path, train, encoding):
    write_adult(tmp_path, train, encoding)
    adult = fetch_adult(data_home=tmp_path)
    assert adult.data["age"].tolist() == [31, 52] * 2
    assert adult.data["workclass"].isna().tolist() == [False, True] * 2
    assert adult.data["native-country"].cat.categories.tolist() == ["Italy", "Peru"]
    assert adult.data.select_dtypes("number").shape == (4, 6)
    assert adult.target.tolist() == [1, 0] * 2
    assert adult.is_train.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ("", "no records"),
        (ADULT[:-30], "line 2 should have 15"),
        (ADULT.replace("52", "old"), "line 2 has 'old' for age"),
        (ADULT.replace("1000", "1.500"), "line 1 has '1.500' for fnlwgt"),
        (ADULT.replace(">50K", "1"), "line 1 has the class '1'"),
    ],
)
def test_a_damaged_adult_file_is_named(tmp_path, train, message):
    write_adult(tmp_path, train)
    with pytest.raises(ValueError, match=f"adult.data.*{message}"):
        fetch_adult(data_home=tmp_path)


@pytest.mark.parametrize("test_first", [True, False])
def test_downloaded_adult_gets_its_standard_split(tmp_path, serve, test_first):
    write_adult(tmp_path)
    rows = fetch_adult(data_home=tmp_path).data.assign(**{"class": [">50K", "<=50K"] * 2})
    train, test = rows.iloc[:2], rows.iloc[[0] * 16_281].assign(fnlwgt=226_802)
    serve(Bunch(frame=pd.concat([test, train] if test_first else [train, test])))
    adult = fetch_adult(data_home=tmp_path / "new")
    pd.testing.assert_frame_equal(adult.data[adult.is_train], train.drop(columns="class"))
    assert adult.target.sum() == 16_282


@pytest.mark.parametrize(
    ("fetch", "name", "shape", "task", "positives"),
    [
        (fetch_mnist, "mnist", (28, 28), "even_odd", ["1", "3", "5", "7", "9"]),
        (
            fetch_cifar10,
            "cifar10",
            (32, 32, 3),
            "animal_machine",
            ["airplane", "automobile", "ship", "truck"],
        ),
    ],
)
def test_images(tmp_path, fetch, name, shape, task, positives):
    x, y = np.random.default_rng(0).integers(256, size=(10, *shape), dtype="u1"), np.arange(10)
    np.savez(tmp_path / name, x_train=x[:7], y_train=y[:7], x_test=x[7:], y_test=y[7:])
    full, binary = fetch(data_home=str(tmp_path)), fetch(data_home=tmp_path, task=task)
    assert_array_equal(full.images, x)
    assert_array_equal(full.data, x.reshape(10, -1))
    assert_array_equal(full.target, y)
    assert_array_equal(full.is_train, y < 7)
    assert_array_equal(binary.target, np.isin(full.target_names, positives))
    with pytest.raises(ValueError, match=task):
        fetch(data_home=tmp_path, task="binary")


def test_downloads_are_kept(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    digits = (np.arange(10_003) % 10).astype(str).astype(object)
    events = np.arange(41.0).repeat(28).reshape(41, 28)
    events[-1, -1] = np.nan
    photos = np.ones((2, 32, 32, 3), "u1"), np.array([[3], [8]])
    for fetch, source in [
        (fetch_mnist, Bunch(data=np.zeros((10_003, 784), "u1"), target=digits)),
        (fetch_higgs, Bunch(data=events, target=np.array(["0", "1"] * 21, object)[:41])),
        (fetch_cifar10, (photos, photos)),
    ]:
        serve(source)
        fetch()
    serve(None)
    files = {path.name for path in (tmp_path / "sklearn_llp").iterdir()}
    assert files == {"mnist.npz", "higgs.npz", "cifar10.npz"}
    mnist, higgs = fetch_mnist(), fetch_higgs()
    assert mnist.target[mnist.is_train].tolist() == [0, 1, 2]
    assert fetch_cifar10().target.tolist() == [3, 8, 3, 8]
    assert sorted(higgs.data[:, 0]) == list(range(40)) != higgs.data[:, 0].tolist()
    assert_array_equal(higgs.target, higgs.data[:, 0] % 2)


@pytest.mark.parametrize(
    ("fetch", "name"),
    [
        (fetch_adult, "adult.data"),
        (fetch_mnist, "mnist.npz"),
        (fetch_cifar10, "cifar10.npz"),
        (fetch_higgs, "higgs.npz"),
    ],
)
def test_offline_the_error_says_which_file_goes_where(tmp_path, fetch, name):
    for download, cause in [(True, "offline"), (False, "download_if_missing")]:
        with pytest.raises(OSError, match=f"{cause}.*Put {name}") as caught:
            fetch(data_home=tmp_path, download_if_missing=download)
        assert str(tmp_path) in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_a_damaged_archive_is_named(tmp_path):
    path = tmp_path / "higgs.npz"
    for write, message in [
        (lambda: path.write_text("<html>"), "not a whole"),
        (lambda: np.savez(path, data=[1]), "must hold the arrays"),
        (lambda: np.savez(path, x=np.eye(2), y=[0, 1]), "28 columns"),
    ]:
        write()
        with pytest.raises(ValueError, match=f"higgs.npz.*{message}"):
            fetch_higgs(data_home=tmp_path)


def test_real_adult(data_folder):
    adult = fetch_adult(data_home=data_folder, download_if_missing=False)
    assert adult.data.shape == (48_842, 14) and adult.is_train.sum() == 32_561
    assert adult.target.sum() == 11_687
    assert adult.data["fnlwgt"][~adult.is_train].iloc[0] == 226_802
