"""The loaders, on small invented files and stand-ins for the downloads."""

import gzip
import io
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import _openml, fetch_openml
from sklearn.utils import Bunch

from sklearn_llp.datasets import _adult, fetch_adult, fetch_cifar10, fetch_higgs, fetch_mnist

pd = pytest.importorskip("pandas")

ADULT = (
    "31, Private, 1000, Masters, 14, Divorced, Sales, Wife, White, Female, 0, 5, 45, Peru, >50K\n"
    "52, ?, 2000, 9th, 5, Widowed, ?, Unmarried, Black, Male, 70, 0, 20, Italy, <=50K\n\n"
)


@pytest.fixture(autouse=True)
def serve(monkeypatch):
    """Go offline, and give a function that makes both fetchers return something."""

    def install(result, layout="channels_last"):
        def fetch(**options):
            if result is None:
                raise URLError("offline")
            return result

        keras = SimpleNamespace(datasets=SimpleNamespace(cifar10=SimpleNamespace(load_data=fetch)))
        keras.config = SimpleNamespace(image_data_format=lambda: layout)
        monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
        monkeypatch.setitem(sys.modules, "keras", keras)

    install(None)
    return install


def write_adult(folder, train=ADULT):
    (folder / "adult.data").write_bytes(train.encode())
    test = "|a junk line\n" + ADULT.replace("K\n", "K.\n")
    (folder / "adult.test.gz").write_bytes(gzip.compress(test.encode()))


@pytest.mark.parametrize(
    "train",
    [
        ADULT,
        ADULT.replace("\n", "\r\n"),
        ADULT.replace(", ", ","),
        ADULT.replace(", ", " , ").replace("K\n", "K \n"),
        ADULT.replace(" Peru", "\xa0Peru"),
    ],
)
def test_adult(tmp_path, train):
    write_adult(tmp_path, train)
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
        ("", "lines of 15 values"),
        (ADULT[:-30], ""),
        (ADULT[:-5], "lines of 15 values"),
        (ADULT.replace("52", "old"), "old"),
        (ADULT.replace("1000", "1.500"), ""),
        (ADULT.replace(", ", ";"), ""),
        (ADULT.replace("K\n", "K, 1\n"), ""),
        (ADULT.replace(">50K", "1"), "the last in"),
    ],
)
def test_a_damaged_adult_file_is_named(tmp_path, train, message):
    write_adult(tmp_path, train)
    with pytest.raises(ValueError, match=f"adult.data.*{message}.*Replace the file"):
        fetch_adult(data_home=tmp_path)


@pytest.fixture
def openml_requests(monkeypatch):
    """Answer as OpenML did for Adult's first ten rows, from scikit-learn's own recordings."""
    recorded, requests = Path(_openml.__file__).parent / "tests/data/openml/id_1590", []
    if not recorded.is_dir():
        pytest.skip("scikit-learn was installed without its tests")
    files = {"download": "data-*", "features": "*-jdf-*", "qualities": "*-jdq-*", "": "*-jd-*"}

    class Reply(io.BytesIO):
        def info(self):
            return {"Content-Encoding": "gzip"}

    def urlopen(request, *args, **options):
        requests.append(next(kind for kind in files if kind in request.get_full_url()))
        return Reply(next(recorded.glob(files[requests[-1]])).read_bytes())

    monkeypatch.setattr(_openml, "urlopen", urlopen)
    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch_openml)
    monkeypatch.setattr(_adult, "_TEST_ROWS", 3)
    return requests


def test_adult_is_downloaded_once(tmp_path, openml_requests):
    adult = fetch_adult(data_home=tmp_path)
    assert openml_requests.count("download") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"adult.data.gz", "adult.test.gz"}
    assert adult.is_train.tolist() == [True] * 7 + [False] * 3


def test_downloaded_adult_has_the_standard_test_rows(tmp_path, openml_requests, data_folder):
    ours, uci = fetch_adult(data_home=tmp_path), fetch_adult(data_home=data_folder)
    assert_array_equal(ours.target[~ours.is_train], uci.target[~uci.is_train][:3])
    assert_array_equal(ours.data[~ours.is_train], uci.data[~uci.is_train][:3])


@pytest.mark.parametrize(
    ("layout", "axes"), [("channels_last", (0, 1, 2, 3)), ("channels_first", (0, 3, 1, 2))]
)
def test_cifar10_is_the_same_in_either_keras_layout(tmp_path, serve, layout, axes):
    images = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype="u1")
    serve([(images.transpose(axes), np.array([[3], [8]]))] * 2, layout)
    assert_array_equal(fetch_cifar10(data_home=tmp_path).images, np.vstack([images, images]))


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
