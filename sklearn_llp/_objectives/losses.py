"""Row losses. Each gives Σ_j targets_j · ℓ(z, j), for any real weights `targets`, (n, C)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from sklearn_llp._arrays import Array, Namespace
from sklearn_llp._objectives import link


class RowLoss(ABC):
    """A loss ℓ(z, j) of a row's logits z, if its class is j."""

    #: Whether the loss depends on the logits only through the probabilities.
    probabilistic: ClassVar[bool] = True

    @abstractmethod
    def by_class(self, xp: Namespace, logits: Array) -> Array:
        """Give ℓ(z, j) for every class, (n, C)."""

    @abstractmethod
    def gradient(self, xp: Namespace, logits: Array, targets: Array) -> Array:
        """Give the gradient of the weighted loss, (n, K)."""

    @abstractmethod
    def curvature(self, xp: Namespace, logits: Array) -> Array:
        """Give a positive stand-in for the second derivative, (n, K)."""

    def scale(self, prior: Array) -> float:
        """Give `Objective.scale` for classes with these shares."""
        return 1.0

    def __call__(self, xp: Namespace, logits: Array, targets: Array) -> tuple[Array, Array]:
        """Give each row's weighted loss, (n,), and its gradient."""
        losses = xp.sum(targets * self.by_class(xp, logits), axis=1)
        return losses, self.gradient(xp, logits, targets)

    def smoothed(self) -> tuple[Self, ...]:
        """Give ever closer differentiable stand-ins for a loss with kinks, and otherwise none."""
        return ()


@dataclass(frozen=True)
class LogLoss(RowLoss):
    """−log p_j."""

    def by_class(self, xp: Namespace, logits: Array) -> Array:
        return -link.log_probabilities(xp, logits)

    def gradient(self, xp: Namespace, logits: Array, targets: Array) -> Array:
        return link.pull_back(xp, link.probabilities(xp, logits), -targets)

    def curvature(self, xp: Namespace, logits: Array) -> Array:
        return link.slopes(xp, logits)


@dataclass(frozen=True)
class SquaredLoss(RowLoss):
    """½‖p − e_j‖², which for two classes is (h − y)²."""

    def by_class(self, xp: Namespace, logits: Array) -> Array:
        proba = link.probabilities(xp, logits)
        return (xp.sum(proba * proba, axis=1)[:, None] + 1) / 2 - proba

    def gradient(self, xp: Namespace, logits: Array, targets: Array) -> Array:
        proba = link.probabilities(xp, logits)
        by_proba = proba * xp.sum(targets, axis=1)[:, None] - targets
        return link.pull_back(xp, proba, proba * by_proba)

    def curvature(self, xp: Namespace, logits: Array) -> Array:
        # Exact at p = ½, and unlike the Gauss-Newton term it fades no faster than the gradient.
        return link.slopes(xp, logits) / 2

    def scale(self, prior: Array) -> float:
        return min(1.0, max(2 * float(1 - prior @ prior), 1e-9))


class MarginLoss(RowLoss):
    """φ(m), where m is z for the row's own class and −z for each other: one against the rest."""

    probabilistic = False

    @abstractmethod
    def value(self, xp: Namespace, margins: Array) -> Array: ...

    @abstractmethod
    def slope(self, xp: Namespace, margins: Array) -> Array: ...

    def by_class(self, xp: Namespace, logits: Array) -> Array:
        own, other = self.value(xp, logits), self.value(xp, -logits)
        if link.is_binary(logits):
            return xp.columns([other[:, 0], own[:, 0]])
        return xp.sum(other, axis=1)[:, None] + own - other

    def gradient(self, xp: Namespace, logits: Array, targets: Array) -> Array:
        own = link.outputs(targets)
        other = xp.sum(targets, axis=1)[:, None] - own
        return own * self.slope(xp, logits) - other * self.slope(xp, -logits)

    def curvature(self, xp: Namespace, logits: Array) -> Array:
        return 2 * xp.ones_like(logits)


@dataclass(frozen=True)
class SquaredMarginLoss(MarginLoss):
    """(1 − m)²."""

    def value(self, xp: Namespace, margins: Array) -> Array:
        return (1 - margins) ** 2

    def slope(self, xp: Namespace, margins: Array) -> Array:
        return 2 * (margins - 1)


@dataclass(frozen=True)
class HuberLoss(MarginLoss):
    """−4m below −1, and max(0, 1 − m)² otherwise."""

    def value(self, xp: Namespace, margins: Array) -> Array:
        return xp.where(margins < -1, -4 * margins, xp.maximum(1 - margins, 0.0) ** 2)

    def slope(self, xp: Namespace, margins: Array) -> Array:
        return 2 * xp.clip(margins - 1, -2.0, 0.0)


@dataclass(frozen=True)
class HingeLoss(MarginLoss):
    """max(0, 1 − m), with the kink rounded into a parabola of the given width."""

    width: float = 0.0

    def value(self, xp: Namespace, margins: Array) -> Array:
        return self._ramp(xp, 1 - margins)

    def slope(self, xp: Namespace, margins: Array) -> Array:
        return -self._step(xp, 1 - margins)

    def curvature(self, xp: Namespace, logits: Array) -> Array:
        return xp.ones_like(logits)

    def smoothed(self) -> tuple[Self, ...]:
        return tuple(replace(self, width=width) for width in (0.5, 0.1, 0.02))

    def _step(self, xp: Namespace, values: Array) -> Array:
        if self.width == 0:
            return xp.cast(values > 0, values)
        return xp.clip(values / self.width + 0.5, 0.0, 1.0)

    def _ramp(self, xp: Namespace, values: Array) -> Array:
        step = self._step(xp, values)
        return step * (values + self.width * (1 - step) / 2)


@dataclass(frozen=True)
class DoubleHingeLoss(HingeLoss):
    """max(0, 1 − m, m − 2), whose two labels' losses stay close however large the logit."""

    def value(self, xp: Namespace, margins: Array) -> Array:
        return self._ramp(xp, 1 - margins) + self._ramp(xp, margins - 2)

    def slope(self, xp: Namespace, margins: Array) -> Array:
        return self._step(xp, margins - 2) - self._step(xp, 1 - margins)


LOSSES: dict[str, RowLoss] = {
    "log": LogLoss(),
    "squared": SquaredLoss(),
    "squared_margin": SquaredMarginLoss(),
    "huber": HuberLoss(),
    "hinge": HingeLoss(),
    "double_hinge": DoubleHingeLoss(),
}
