"""A trained network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._validation.images import check_rows
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._network.blueprint import Blueprint
from sklearn_llp.models._network.inputs import dense_rows
from sklearn_llp.models._network.pickling import portable, restored
from sklearn_llp.models._network.runtime import find_device, load_tensorflow


@dataclass(eq=False)
class FittedNetwork(Fitted):
    """A blueprint and NumPy weights, from which the Keras model is built on any machine."""

    exposes = ("network_", "history_", "n_iter_", "best_epoch_")

    blueprint: Blueprint
    weights: list[Array]
    scale: float
    offset: Array
    device: str
    chunk_size: int
    history_: dict[str, list[float]]
    n_iter_: int
    best_epoch_: int

    @cached_property
    def network_(self) -> Any:
        with load_tensorflow().device(find_device(self.device, or_any=True)):
            network = self.blueprint.build()
            network.set_weights(self.weights)
            return self.blueprint.calibrated(network, self.scale, self.offset)

    def logits(self, X: Any) -> Array:
        check_rows(X, self.blueprint.input_shape, "the network's input_shape")
        with load_tensorflow().device(find_device(self.device, or_any=True)):
            rows = np.arange(X.shape[0])
            logits = forward(self.network_, self.blueprint, X, rows, self.chunk_size)
        if not np.isfinite(logits).all():
            raise ValueError(
                f"The network gave logits that are not finite. X probably holds values too large "
                f"for {self.blueprint.dtype}, or far outside the range of the training rows."
            )
        return logits

    def __getstate__(self) -> dict[str, Any]:
        architecture = portable(self.blueprint.architecture)
        return {
            **super().__getstate__(),
            "blueprint": replace(self.blueprint, architecture=architecture),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.blueprint = replace(self.blueprint, architecture=restored(self.blueprint.architecture))


def forward(network: Any, blueprint: Blueprint, X: Any, rows: Array, chunk_size: int) -> Array:
    """Give the logits of some rows. It runs eagerly, so there is nothing to trace or to leak."""
    tf = load_tensorflow()
    logits = np.empty((len(rows), blueprint.n_outputs), order="F")
    for chunk in gen_batches(len(rows), chunk_size):
        block = dense_rows(X, rows[chunk], blueprint.dtype).reshape(-1, *blueprint.input_shape)
        logits[chunk] = network(tf.cast(block, blueprint.dtype), training=False).numpy()
    return logits
