"""The Higgs data set."""

from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from sklearn_llp.datasets._files import (
    DataHome,
    data_folder,
    download,
    openml_arrays,
    read_arrays,
    reading,
)

_N_FEATURES = 28


def fetch_higgs(*, data_home: DataHome = None, download_if_missing: bool = True) -> Bunch:
    """Load simulated particle collisions (Baldi, Sadowski and Whiteson 2014).

    The download is OpenML's sample of about 98,000 of the 11 million events. A local file may
    hold any number of them.

    Parameters
    ----------
    data_home : str or path, default=None
        The folder that has ``higgs.npz``, or will get it. By default it is ``sklearn_llp`` in
        scikit-learn's data home.
    download_if_missing : bool, default=True
        Whether to download a missing file from OpenML, or to raise an OSError.

    Returns
    -------
    dataset : Bunch
        ``data`` has 28 features, and ``target`` numbers the classes in ``target_names``:
        background (0) and signal (1). The rows are shuffled, in the same way every time.
        ``is_train`` is None, as a sample has no standard split.
    """
    path = data_folder(data_home) / "higgs.npz"
    if not path.exists():
        wanted = f"{path.name}, with the arrays x ({_N_FEATURES} columns) and y (0 or 1),"
        download(path.parent, wanted, _write_higgs, download_if_missing)
    with reading(path):
        data, target = read_arrays(path, ["x", "y"])
        if data.shape != (target.size, _N_FEATURES) or not np.isin(target, [0, 1]).all():
            raise ValueError(f"x must have {_N_FEATURES} columns, and y a 0 or 1 for each row")
    order = np.random.RandomState(0).permutation(len(data))
    return Bunch(
        data=data[order],
        target=target.ravel()[order].astype(np.int64),
        target_names=["background", "signal"],
        is_train=None,
    )


def _write_higgs(folder: Path) -> None:
    data, target = openml_arrays(23512, folder)
    data = data.astype(np.float32)
    complete = np.isfinite(data).all(axis=1)
    np.savez(folder / "higgs.npz", x=data[complete], y=target[complete])
