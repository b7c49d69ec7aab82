"""The Adult census data set."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from sklearn_llp._optional import require
from sklearn_llp.datasets._files import DataHome, data_folder, download, from_openml, reading

_FILES = ("adult.data", "adult.test")
_COLUMNS = {
    "age": int,
    "workclass": str,
    "fnlwgt": int,
    "education": str,
    "education-num": int,
    "marital-status": str,
    "occupation": str,
    "relationship": str,
    "race": str,
    "sex": str,
    "capital-gain": int,
    "capital-loss": int,
    "hours-per-week": int,
    "native-country": str,
}
_CLASSES = ["<=50K", ">50K"]
_TEST_ROWS = 16_281


def fetch_adult(*, data_home: DataHome = None, download_if_missing: bool = True) -> Bunch:
    """Load Adult, 48,842 census records of who earns over $50,000 (Becker and Kohavi 1996).

    It needs pandas.

    Parameters
    ----------
    data_home : str or path, default=None
        The folder that has UCI's ``adult.data`` and ``adult.test``, plain or as ``.gz``, or will
        get them. By default it is ``sklearn_llp`` in scikit-learn's data home.
    download_if_missing : bool, default=True
        Whether to download missing files from OpenML, or to raise an OSError.

    Returns
    -------
    dataset : Bunch
        ``data`` is a DataFrame of 6 integer and 8 categorical columns, with NaN for unknown
        values. ``target`` numbers the classes in ``target_names``, with 1 for a high income.
        ``is_train`` marks the 32,561 rows of the standard training set.
    """
    pandas = require("pandas", extra="trees", purpose="fetch_adult")
    folder = data_folder(data_home)
    if not all(_find(folder, name).exists() for name in _FILES):
        wanted = "adult.data and adult.test from the UCI repository, plain or as .gz,"
        download(folder, wanted, _write_adult, download_if_missing)
    train, test = (_read_records(pandas, _find(folder, name)) for name in _FILES)
    data = pandas.concat([train, test], ignore_index=True)
    target = data.pop("class").to_numpy(dtype=np.int64, copy=True)
    return Bunch(
        data=data.astype({name: "category" for name, kind in _COLUMNS.items() if kind is str}),
        target=target,
        feature_names=list(_COLUMNS),
        target_names=list(_CLASSES),
        is_train=np.arange(len(data)) < len(train),
    )


def _find(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).exists() else folder / f"{name}.gz"


def _write_adult(folder: Path) -> None:
    frame = from_openml(1590, folder, as_frame=True).frame[[*_COLUMNS, "class"]]
    # OpenML's copy is adult.test followed by adult.data.
    for name, part in zip(_FILES, (frame[_TEST_ROWS:], frame[:_TEST_ROWS]), strict=True):
        part.to_csv(folder / f"{name}.gz", header=False, index=False, na_rep="?")


def _read_records(pandas: Any, path: Path) -> Any:
    types = {**_COLUMNS, "class": str}
    with reading(path):
        # adult.test starts with a comment, and its classes end in a dot.
        records = pandas.read_csv(path, names=list(types), dtype=types, comment="|")
        for name in (name for name, kind in types.items() if kind is str):
            text = records[name].str.strip()
            records[name] = text.mask(text.isin(["?", ""]))
        classes = records["class"].str.removesuffix(".")
        if records.empty or not classes.isin(_CLASSES).all():
            raise ValueError(f"it must hold lines of {len(types)} values, the last in {_CLASSES}")
    return records.assign(**{"class": classes == _CLASSES[1]})
