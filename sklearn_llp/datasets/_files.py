"""Finding a data set's files, and keeping a download as those same files."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sklearn import datasets
from sklearn.utils import Bunch

DataHome: TypeAlias = str | os.PathLike[str] | None


def data_folder(data_home: DataHome) -> Path:
    return (
        Path(datasets.get_data_home(), "sklearn_llp")
        if data_home is None
        else Path(data_home).expanduser()
    )


def download(
    folder: Path, wanted: str, write: Callable[[Path], None], download_if_missing: bool
) -> None:
    """Call `write` on a scratch folder and move its files into `folder`, or say what is wanted."""
    advice = f"Put {wanted} in {folder}, or pass the folder that has the data as data_home."
    if not download_if_missing:
        raise OSError(f"The data set was not found, and download_if_missing is False. {advice}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            write(Path(scratch))
            for path in filter(Path.is_file, list(Path(scratch).iterdir())):
                path.replace(folder / path.name)
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise OSError(
            f"The data set was not found, and could not be downloaded ({error}). {advice}"
        ) from error


def from_openml(data_id: int, scratch: Path, **options: Any) -> Bunch:
    # Without a cache, scikit-learn downloads the data once to check it and again to read it.
    return datasets.fetch_openml(data_id=data_id, data_home=scratch, **options)


def openml_arrays(data_id: int, scratch: Path) -> tuple[np.ndarray, np.ndarray]:
    """Download a numeric data set and its class numbers."""
    parser = "pandas" if find_spec("pandas") else "liac-arff"
    source = from_openml(data_id, scratch, as_frame=False, parser=parser)
    return source.data, source.target.astype(np.uint8)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error about its contents."""
    try:
        yield
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"Cannot read {path}: {str(error).strip().rstrip('.')}. Replace the file, or delete it "
            "to download it again."
        ) from error


def read_arrays(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a whole .npz file")
    with np.load(path, allow_pickle=False) as arrays:
        if not set(names) <= set(arrays):
            raise ValueError(f"it must hold the arrays {list(names)}, but has {list(arrays)}")
        return [arrays[name] for name in names]
