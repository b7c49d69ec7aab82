"""How long to train, in what batches and how fast, decided from the bags' sizes alone."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

#: Epochs and learning rate by kind of network. A builder's weights may be pretrained.
_DENSE, _CONVOLUTIONAL, _USERS = (30, 1e-2), (20, 3e-3), (20, 1e-3)
_FEWEST_STEPS, _MOST_EPOCHS = 300, 200
_BATCHES, _BATCH_ROWS, _BATCH_BAGS = 200, (128, 1024), 4
#: Over a whole fit, decay alone would divide a weight by e to this power.
_TOTAL_DECAY = 2.5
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
            batch_size = int(np.clip(n_rows // _BATCHES, *_BATCH_ROWS))
        n_batches = max(1, min(math.ceil(n_rows / batch_size), n_bags // fewest_bags))

        is_named = isinstance(model.architecture, str)
        usual_epochs, usual_rate = _USERS
        if is_named:
            is_dense = model.architecture in ("mlp", "adult_nn", "higgs_dnn")
            usual_epochs, usual_rate = _DENSE if is_dense else _CONVOLUTIONAL
        epochs = model.epochs
        if epochs == "auto":
            epochs = min(max(usual_epochs, math.ceil(_FEWEST_STEPS / n_batches)), _MOST_EPOCHS)
        rate = usual_rate if model.learning_rate == "auto" else model.learning_rate
        decays, decay = model.schedule == "cosine", model.weight_decay
        if decay == "auto":
            summed_rates = rate * max(epochs * n_batches, _FEWEST_STEPS) / (2 if decays else 1)
            decay = _TOTAL_DECAY / summed_rates if is_named else 0.0
        return cls(int(epochs), n_batches, float(rate), float(decay), decays)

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
