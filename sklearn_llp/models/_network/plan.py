"""How long to train, in what batches and how fast, decided from the bags' sizes alone."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array

#: The named networks that read a row as a flat vector.
DENSE = ("mlp", "adult_nn", "higgs_dnn")

_BATCHES, _BATCH_ROWS = 200, (128, 1024)
#: Centring spends one bag's information in each batch, so a batch needs several.
_BATCH_BAGS = 4
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 30, 200, 300
#: Networks that are not dense are costly, so they get fewer epochs if these take enough steps.
_FEWEST_EPOCHS, _ENOUGH_STEPS = 20, 4000
_WARM_UP = 0.03


@dataclass(frozen=True)
class Plan:
    """The schedule of a fit, with every "auto" resolved."""

    epochs: int
    n_batches: int
    learning_rate: float
    weight_decay: float
    anneals: bool
    #: Whether the network has been trained on a start already.
    is_started: bool = False

    @classmethod
    def of(
        cls, model: Any, lengths: Array, total_bags: float, centred: bool, n_replicas: int
    ) -> Self:
        """Plan for bags that pass `lengths` rows each through the network."""
        is_auto, n_rows = model.batch_size == "auto", int(lengths.sum())
        batch_size = np.clip(n_rows // _BATCHES, *_BATCH_ROWS) if is_auto else model.batch_size
        fewest_bags = max(_BATCH_BAGS if centred or is_auto else 1, n_replicas)
        n_batches = max(1, min(math.ceil(n_rows / batch_size), len(lengths) // fewest_bags))

        epochs, rate, decay = model.epochs, model.learning_rate, model.weight_decay
        anneals = model.schedule == "cosine"
        if epochs == "auto":
            epochs = _epochs(model, n_batches)
        if rate == "auto":
            rate = _learning_rate(model)
        if decay == "auto":
            summed_rates = rate * max(epochs * n_batches, _FEWEST_STEPS) / (2 if anneals else 1)
            decay = _weight_decay(model, total_bags, summed_rates)
        return cls(int(epochs), n_batches, float(rate), float(decay), anneals)

    @property
    def n_steps(self) -> int:
        return self.epochs * self.n_batches

    def gives_up(self, epoch: int, kept_epoch: int) -> bool:
        """Say whether too many epochs in a row have been passed over.

        While an annealed rate is still high, the loss wanders and says little about where it ends.
        """
        since = max(kept_epoch, self.epochs // 2 if self.anneals else 0)
        return epoch - since >= max(10, self.epochs // 3)

    def after_start(self, model: Any) -> Self:
        """Give the plan for a network that is trained already, which large steps would undo."""
        rate = self.learning_rate / (3 if model.learning_rate == "auto" else 1)
        return replace(self, learning_rate=rate, is_started=True)

    def ramp(self, step: int) -> float:
        """Give the share of its weight that the consistency term has. It needs good guesses."""
        return 1.0 if self.is_started else min(1.0, 3 * step / self.n_steps)

    def rate(self, step: int) -> float:
        if not self.anneals:
            return self.learning_rate
        rise = min(1.0, (step + 1) / (_WARM_UP * self.n_steps))
        return self.learning_rate * rise * (1 + math.cos(math.pi * step / self.n_steps)) / 2


def _epochs(model: Any, n_batches: int) -> int:
    epochs = _EPOCHS
    if model.architecture not in DENSE:
        epochs = np.clip(math.ceil(_ENOUGH_STEPS / n_batches), _FEWEST_EPOCHS, _EPOCHS)
    return min(max(epochs, math.ceil(_FEWEST_STEPS / n_batches)), _MOST_EPOCHS)


def _learning_rate(model: Any) -> float:
    if callable(model.architecture):
        return 1e-3  # its weights may be pretrained
    is_shallow = model.architecture in ("mlp", "adult_nn") and np.size(model.hidden) <= 1
    return 1e-2 if is_shallow else 3e-3


def _weight_decay(model: Any, total_bags: float, summed_rates: float) -> float:
    if callable(model.architecture):
        return 0.0
    if model.architecture in DENSE:
        # Without augmentation, nothing else keeps it from learning a few bags' counts by heart.
        return min((25 if model.augment is None else 8) / math.sqrt(total_bags), 2.0)
    return 2.5 / summed_rates  # over the whole fit, this alone would divide a weight by e^2.5
