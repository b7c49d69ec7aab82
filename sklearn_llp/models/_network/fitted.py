"""A trained network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._validation.images import check_rows
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._linear.clipping import Clipping
from sklearn_llp.models._network.blueprint import Blueprint, finalize_adapted_layers, input_type
from sklearn_llp.models._network.inputs import dense_rows
from sklearn_llp.models._network.pickling import portable, restored
from sklearn_llp.models._network.runtime import load_keras, open_backend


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
    clipping: Clipping | None = None

    @cached_property
    def network_(self) -> Any:
        with open_backend(self.device, or_any=True).session():
            network = self.blueprint.build()
            network.set_weights(self.weights)
            finalize_adapted_layers(network)
            return self.blueprint.calibrated(network, self.scale, self.offset)

    def logits(self, X: Any) -> Array:
        check_rows(X, self.blueprint.input_shape, "the network's input_shape")
        X = self.clipping(X) if self.clipping else X
        with open_backend(self.device, or_any=True).session():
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
    ops, dtype = load_keras().ops, input_type(network, blueprint)
    logits = np.empty((len(rows), blueprint.n_outputs), order="F")
    for chunk in gen_batches(len(rows), chunk_size):
        block = dense_rows(X, rows[chunk], dtype).reshape(-1, *blueprint.input_shape)
        logits[chunk] = ops.convert_to_numpy(network(ops.cast(block, dtype), training=False))
    return logits
