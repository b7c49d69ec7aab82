"""Starting TensorFlow quietly, choosing a device, and borrowing Keras's global state."""

import contextlib
import os
import random
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from functools import cache
from types import ModuleType

import numpy as np

from sklearn_llp._optional import require

_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_GLOBAL_STATE = threading.RLock()


@cache
def load_tensorflow() -> ModuleType:
    """Import TensorFlow and Keras, without their notices unless the user has set a log level."""
    wants_notices = _LOG_LEVEL in os.environ or "tensorflow" in sys.modules
    with contextlib.nullcontext() if wants_notices else _quietly():
        tf, keras, _ = (
            require(module, extra="tensorflow", purpose="Network")
            for module in ("tensorflow", "keras", "cloudpickle")
        )
    if keras.backend.backend() != "tensorflow":
        raise RuntimeError(
            f"Network needs Keras's TensorFlow backend, not {keras.backend.backend()!r}. Set the "
            "environment variable KERAS_BACKEND=tensorflow before Keras is imported."
        )
    return tf


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence TensorFlow's log, and hold back what it prints before it has read the log level."""
    with _GLOBAL_STATE, tempfile.TemporaryFile() as notices:
        stderr = os.dup(2)
        try:
            os.environ[_LOG_LEVEL] = "3"
            os.dup2(notices.fileno(), 2)
            yield
        except BaseException:
            notices.seek(0)
            os.write(stderr, notices.read())  # they may explain the failure
            raise
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            del os.environ[_LOG_LEVEL]


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"auto|(cpu|gpu)(:\d+)?", device):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'gpu' or numbered, like 'gpu:1'; got {device!r}."
        )


def grow_gpu_memory() -> None:
    """Take GPU memory as it is needed, so that parallel workers can share a card."""
    config = load_tensorflow().config
    for gpu in config.list_physical_devices("GPU"):
        # It is too late if TensorFlow has started, or if the user has divided the card.
        with contextlib.suppress(RuntimeError, ValueError):
            config.experimental.set_memory_growth(gpu, True)


def find_device(device: str, *, or_any: bool = False) -> str:
    """Give TensorFlow's name for a device. With `or_any`, a missing one is not an error."""
    config = load_tensorflow().config
    grow_gpu_memory()
    kind, _, number = device.upper().partition(":")
    if kind != "AUTO":
        found = config.list_logical_devices(kind)
        if int(number or 0) < len(found):
            return found[int(number or 0)].name
        if not or_any:
            raise RuntimeError(
                f"device={device!r} was asked for, but TensorFlow sees {len(found)} {kind} "
                "devices. Use device='auto'. A GPU needs its driver and the 'gpu' extra: "
                'pip install "sklearn_llp[gpu]".'
            )
    return (config.list_logical_devices("GPU") or config.list_logical_devices("CPU"))[0].name


@contextlib.contextmanager
def building(seed: int, dtype: str) -> Iterator[None]:
    """Make the layers created inside repeatable and of one type, then put all settings back.

    An initialiser or a dropout layer without a seed draws one from Python's generator, which is
    the only way to reach those in a user's builder.
    """
    import keras

    with _GLOBAL_STATE:
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        floatx, policy = keras.config.floatx(), keras.config.dtype_policy()
        try:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            keras.config.set_floatx(dtype)
            keras.config.set_dtype_policy(dtype)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
            keras.config.set_floatx(floatx)
            keras.config.set_dtype_policy(policy)
