"""The Adult census data set."""

import csv
import gzip
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.utils import Bunch

from sklearn_llp._optional import require
from sklearn_llp.datasets._files import DataHome, data_folder, download, reading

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
_NUMBER = re.compile(r"\d+(\.0*|(\.\d*)?[eE]\+?\d\d?)?")
_TEST_ROWS = 16_281
# The sampling weight of the first person in adult.test.
_FIRST_TEST_WEIGHT = 226_802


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
    train, test = (_read_records(_find(folder, name)) for name in _FILES)
    data = pandas.DataFrame(train + test, columns=[*_COLUMNS, "class"])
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
    frame = datasets.fetch_openml(data_id=1590, as_frame=True, cache=False).frame[
        [*_COLUMNS, "class"]
    ]
    frame = frame.astype({name: kind for name, kind in _COLUMNS.items() if kind is int})
    # OpenML joins the two files, and marks neither.
    if frame["fnlwgt"].iloc[0] == _FIRST_TEST_WEIGHT:
        parts = frame.iloc[_TEST_ROWS:], frame.iloc[:_TEST_ROWS]
    else:
        parts = frame.iloc[:-_TEST_ROWS], frame.iloc[-_TEST_ROWS:]
    for name, part in zip(_FILES, parts, strict=True):
        part.to_csv(folder / f"{name}.gz", header=False, index=False, na_rep="?")


def _read_records(path: Path) -> list[list[Any]]:
    with reading(path):
        content = path.read_bytes()
        # Browsers may unpack a download and keep its name.
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        text = content.decode(encoding)
        lines = csv.reader(
            io.StringIO(text, newline=None),
            delimiter=max(",;\t", key=text.count),
            skipinitialspace=True,
        )
        records: list[list[Any]] = []
        for number, fields in enumerate(lines, start=1):
            fields = [field.strip() for field in fields]
            if not any(fields[len(_COLUMNS) + 1 :]):
                fields = fields[: len(_COLUMNS) + 1]
            is_header = not records and fields[:-1] == list(_COLUMNS)
            if any(fields) and not fields[0].startswith("|") and not is_header:
                records.append(_parse(fields, number))
        if not records:
            raise ValueError("it holds no records")
    return records


def _parse(fields: list[str], line: int) -> list[Any]:
    if len(fields) != len(_COLUMNS) + 1:
        raise ValueError(
            f"line {line} should have {len(_COLUMNS) + 1} comma-separated values, "
            f"but has {len(fields)}"
        )
    record: list[Any] = []
    for (name, kind), field in zip(_COLUMNS.items(), fields[:-1], strict=True):
        if kind is str:
            record.append(None if field in ("?", "", "NA", "N/A", "NULL", "NaN") else field)
        elif _NUMBER.fullmatch(field) and float(field).is_integer():
            record.append(int(float(field)))
        else:
            raise ValueError(f"line {line} has {field!r} for {name}, which is no whole number")
    label = fields[-1].removesuffix(".")
    if label not in _CLASSES:
        raise ValueError(f"line {line} has the class {label!r}, which is not one of {_CLASSES}")
    return [*record, _CLASSES.index(label)]
