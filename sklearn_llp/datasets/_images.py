"""MNIST and CIFAR-10."""

from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from sklearn_llp._optional import require
from sklearn_llp._parameters import check_choice
from sklearn_llp.datasets._files import (
    DataHome,
    data_folder,
    download,
    openml_arrays,
    read_arrays,
    reading,
)

_ARRAYS = ("x_train", "y_train", "x_test", "y_test")
_MNIST_TEST_ROWS = 10_000

# A task is its class names, and the class that each of the ten original ones falls into.
_Tasks = dict[str, tuple[list[str], list[int]]]
_MNIST_TASKS: _Tasks = {
    "digits": (list("0123456789"), list(range(10))),
    "even_odd": (["even", "odd"], [0, 1] * 5),
}
_CIFAR_TASKS: _Tasks = {
    "objects": (
        ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"],
        list(range(10)),
    ),
    "animal_machine": (["animal", "machine"], [1, 1, 0, 0, 0, 0, 0, 0, 1, 1]),
}


def fetch_mnist(
    *, task: str = "digits", data_home: DataHome = None, download_if_missing: bool = True
) -> Bunch:
    """Load MNIST, 70,000 handwritten digits (LeCun, Cortes and Burges).

    Parameters
    ----------
    task : {"digits", "even_odd"}, default="digits"
        Ten classes, or even (0) against odd (1).
    data_home : str or path, default=None
        The folder that has ``mnist.npz``, or will get it. By default it is ``sklearn_llp`` in
        scikit-learn's data home.
    download_if_missing : bool, default=True
        Whether to download a missing file from OpenML, or to raise an OSError.

    Returns
    -------
    dataset : Bunch
        ``data`` has a row of 784 pixels from 0 to 255 for each image, and ``images`` is the same
        in the shape (n, 28, 28). ``target`` numbers the classes in ``target_names``.
        ``is_train`` marks the 60,000 rows of the standard training set.
    """
    check_choice("task", task, _MNIST_TASKS)
    path = data_folder(data_home) / "mnist.npz"
    if not path.exists():
        download(path.parent, _describe(path), _write_mnist, download_if_missing)
    return _read_images(path, (28, 28), *_MNIST_TASKS[task])


def fetch_cifar10(
    *, task: str = "objects", data_home: DataHome = None, download_if_missing: bool = True
) -> Bunch:
    """Load CIFAR-10, 60,000 small colour photographs (Krizhevsky 2009).

    Parameters
    ----------
    task : {"objects", "animal_machine"}, default="objects"
        Ten classes, or animals (0) against machines (1).
    data_home : str or path, default=None
        The folder that has ``cifar10.npz``, or will get it. By default it is ``sklearn_llp`` in
        scikit-learn's data home.
    download_if_missing : bool, default=True
        Whether to download a missing file through Keras, or to raise an OSError.

    Returns
    -------
    dataset : Bunch
        ``data`` has a row of 3,072 values from 0 to 255 for each image, and ``images`` is the same
        in the shape (n, 32, 32, 3). ``target`` numbers the classes in ``target_names``.
        ``is_train`` marks the 50,000 rows of the standard training set.
    """
    check_choice("task", task, _CIFAR_TASKS)
    path = data_folder(data_home) / "cifar10.npz"
    if not path.exists():
        download(path.parent, _describe(path), _write_cifar10, download_if_missing)
    return _read_images(path, (32, 32, 3), *_CIFAR_TASKS[task])


def _describe(path: Path) -> str:
    return f"{path.name}, with the arrays {', '.join(_ARRAYS)},"


def _write_mnist(folder: Path) -> None:
    data, target = openml_arrays(554, folder)
    images = data.astype(np.uint8).reshape(-1, 28, 28)
    x_train, x_test = np.split(images, [-_MNIST_TEST_ROWS])
    y_train, y_test = np.split(target, [-_MNIST_TEST_ROWS])
    np.savez(folder / "mnist.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)


def _write_cifar10(folder: Path) -> None:
    keras = require("keras", extra="tensorflow", purpose="Downloading CIFAR-10")
    (x_train, y_train), (x_test, y_test) = keras.datasets.cifar10.load_data()
    if keras.config.image_data_format() == "channels_first":
        x_train, x_test = np.moveaxis(x_train, 1, -1), np.moveaxis(x_test, 1, -1)
    np.savez(folder / "cifar10.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)


def _read_images(path: Path, shape: tuple[int, ...], names: list[str], classes: list[int]) -> Bunch:
    with reading(path):
        x_train, y_train, x_test, y_test = read_arrays(path, _ARRAYS)
        for images, labels in [(x_train, y_train), (x_test, y_test)]:
            if images.shape != (labels.size, *shape) or not np.isin(labels, range(10)).all():
                raise ValueError(f"it must hold images of shape {shape}, each labelled 0 to 9")
    images = np.concatenate([x_train, x_test])
    return Bunch(
        data=images.reshape(len(images), -1),
        images=images,
        target=np.array(classes)[np.append(y_train, y_test).astype(np.intp)],
        target_names=list(names),
        is_train=np.arange(len(images)) < len(x_train),
    )
