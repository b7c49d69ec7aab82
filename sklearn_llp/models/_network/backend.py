"""What a training step needs of Keras's backend, beyond `keras.ops`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, TypeAlias

from sklearn_llp._arrays import Array, Namespace

#: From logits to the loss's gradient by them, the weight of the layers' penalties, and anything.
GradientOf: TypeAlias = Callable[[Array], tuple[Array, Array, Any]]


class Backend(ABC):
    """A device, and the ways to run a network on it."""

    #: The operations for objectives. `keras.ops` would round them to float32 on some backends.
    xp: ClassVar[Namespace]
    #: Whether compiled functions run only at the shapes that they were compiled for.
    needs_fixed_shapes: ClassVar[bool]
    is_accelerated: bool
    n_replicas: int = 1

    @abstractmethod
    def session(self) -> AbstractContextManager[Any]:
        """Run on the device, with float64 available. Running out of memory is a MemoryError."""

    def variable_scope(self) -> AbstractContextManager[Any]:
        return nullcontext()

    @abstractmethod
    def memory(self) -> int | None:
        """Give the bytes that an accelerator has, or None for the CPU."""

    @abstractmethod
    def upload(self, pieces: Sequence[Array]) -> list[Array]:
        """Copy arrays that differ only in length to the device, all at once."""

    @abstractmethod
    def download(self, pieces: Sequence[Array]) -> Array:
        """Copy such tensors back, joined."""

    @abstractmethod
    def compiled(
        self, function: Callable[..., Any], variables: Sequence[Any], *, xla: bool
    ) -> Callable[..., Any]:
        """Compile a function of nested tensors, which reads and assigns these Keras variables."""

    @abstractmethod
    def backpropagate(
        self,
        layers: Sequence[Any],
        forward: Callable[[Array], Array],
        rows: Array,
        gradient_of: GradientOf,
    ) -> tuple[list[Array], Any]:
        """Give the gradients of the first layer's trainable variables, and `gradient_of`'s rest."""

    @abstractmethod
    def apply(self, optimizer: Any, gradients: list[Array], variables: Sequence[Any]) -> None:
        """Take an optimiser's step."""


def missing_device(device: str, backend: str, n_found: int, remedy: str) -> RuntimeError:
    return RuntimeError(
        f"device={device!r} was asked for, but {backend} sees {n_found} {device[:3].upper()} "
        f"devices. Use device='auto'. A GPU needs its driver and {remedy}."
    )


OUT_OF_MEMORY = (
    "The network ran out of memory. Set a smaller chunk_size, which sends fewer rows through it at "
    "once and leaves the gradient the same."
)
