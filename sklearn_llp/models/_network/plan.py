"""How long to train, in what batches and how fast, decided from the bags' sizes alone."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_EPOCHS, _FEWEST_STEPS, _MOST_EPOCHS = 30, 600, 200
_BATCH_ROWS, _BATCH_BAGS = 128, 4
#: Centring spends one bag's information in each batch.
_FEWEST_CENTRED_BAGS = 4
_WARM_UP = 0.03


@dataclass(frozen=True)
class Plan:
    """The schedule of a fit, with every "auto" resolved."""

    epochs: int
    n_batches: int
    learning_rate: float
    weight_decay: float
    decays: bool

    @classmethod
    def of(cls, model: Any, lengths: Any, *, centred: bool, n_replicas: int) -> Self:
        """Plan for bags that pass `lengths` rows each through the network."""
        n_bags, n_rows = len(lengths), int(np.sum(lengths))
        fewest_bags = max(_FEWEST_CENTRED_BAGS if centred else 1, n_replicas)
        batch_size = model.batch_size
        if batch_size == "auto":
            fewest_bags = max(fewest_bags, _BATCH_BAGS)
            batch_size = max(_BATCH_ROWS, n_rows // 500)
        n_batches = max(1, min(math.ceil(n_rows / batch_size), n_bags // fewest_bags))

        epochs = model.epochs
        if epochs == "auto":
            epochs = min(max(_EPOCHS, math.ceil(_FEWEST_STEPS / n_batches)), _MOST_EPOCHS)
        rate = 3e-3 if model.learning_rate == "auto" else model.learning_rate
        decay = 0.0 if model.weight_decay == "auto" else model.weight_decay
        return cls(int(epochs), n_batches, float(rate), float(decay), model.schedule == "cosine")

    @property
    def n_steps(self) -> int:
        return self.epochs * self.n_batches

    @property
    def patience(self) -> int:
        """The number of epochs in a row that may be passed over before training stops."""
        return max(10, self.epochs // 3)

    def rate(self, step: int) -> float:
        if not self.decays:
            return self.learning_rate
        rise = min(1.0, (step + 1) / (_WARM_UP * self.n_steps))
        return self.learning_rate * rise * (1 + math.cos(math.pi * step / self.n_steps)) / 2
