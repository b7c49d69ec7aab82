"""Starting Keras, choosing its backend's device, and borrowing Keras's global state."""

import contextlib
import os
import random
import re
import threading
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from sklearn_llp._optional import require
from sklearn_llp.models._network.backend import Backend

_GLOBAL_STATE = threading.RLock()


@cache
def load_keras() -> ModuleType:
    """Import Keras, on a backend that `Network` can use."""
    extra = "jax" if os.environ.get("KERAS_BACKEND") == "jax" else "tensorflow"
    keras, _ = (require(name, extra=extra, purpose="Network") for name in ("keras", "cloudpickle"))
    if keras.backend.backend() == "jax":
        # At its first operation JAX would take 75% of a GPU, leaving none for parallel workers.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise RuntimeError(
            f"Network runs on TensorFlow or JAX, but Keras is set to {keras.backend.backend()!r}. "
            "Set the environment variable KERAS_BACKEND before Keras is imported."
        )
    return keras


def open_backend(device: str, strategy: Any = None, *, or_any: bool = False) -> Backend:
    """Give the one that Keras is set to. With `or_any`, a missing device is not an error."""
    if load_keras().backend.backend() == "tensorflow":
        from sklearn_llp.models._network import tensorflow_backend as on_tensorflow

        if strategy is None:
            return on_tensorflow.TensorFlowBackend(device, or_any=or_any)
        return on_tensorflow.ReplicatedBackend(strategy)
    if strategy is not None:
        raise ValueError("strategy belongs to TensorFlow, but Keras is set to JAX. Leave it None.")
    from sklearn_llp.models._network.jax_backend import JaxBackend

    return JaxBackend(device, or_any=or_any)


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"auto|(cpu|gpu)(:\d+)?", device):
        raise ValueError(
            f"device must be 'auto', 'cpu', 'gpu' or numbered, like 'gpu:1'; got {device!r}."
        )


@contextlib.contextmanager
def building(seed: int, dtype: str, policy: str, data_format: str) -> Iterator[None]:
    """Make the layers created inside repeatable, under these settings, then put all back.

    An initialiser or a dropout layer without a seed draws one from Python's generator, which is
    the only way to reach those in a user's builder.
    """
    import keras

    with _GLOBAL_STATE:
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        floatx, usual_policy = keras.config.floatx(), keras.config.dtype_policy()
        usual_format = keras.config.image_data_format()
        try:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            keras.config.set_floatx(dtype)
            keras.config.set_dtype_policy(policy)
            keras.config.set_image_data_format(data_format)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
            keras.config.set_floatx(floatx)
            keras.config.set_dtype_policy(usual_policy)
            keras.config.set_image_data_format(usual_format)
