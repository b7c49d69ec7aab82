"""What was observed of the labels in each bag."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored


@dataclass(frozen=True, eq=False)
class Observation(Stored, ABC):
    """What is known of B bags. Each field is an array with an entry for each, or None for zeros.

    A new kind also registers its likelihood with `likelihood_of`.
    """

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def is_exact(self) -> bool:
        """Whether `estimated_counts` gives the counts themselves."""
        return False

    def estimated_counts(self, sizes: Array) -> Array:
        """Estimate each bag's class counts, (B, C), at least well enough to start a fit from."""
        return np.outer(sizes, np.full(self.n_classes, 1 / self.n_classes))

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        """Move each class to a new position, among `n_classes`. An absent one may go to -1."""
        if not np.array_equal(positions, np.arange(n_classes)):
            raise ValueError(
                "These targets are for other classes than the model's or the other targets'. Name "
                "the same classes in every call."
            )
        return self

    def arrays(self) -> dict[str, Array]:
        """Collect the fields that are not None."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in values.items() if array is not None}

    def map(self, function: Callable[[Array], Array]) -> Self:
        """Apply a function to each array."""
        return replace(self, **{name: function(array) for name, array in self.arrays().items()})

    def simplified(self) -> "Observation":
        """Give the cheapest equivalent form, after bags have been dropped."""
        return self

    @staticmethod
    def concatenate(parts: Sequence["Observation"]) -> Any:
        """Put observations of one kind after one another."""
        if len(set(map(type, parts))) > 1:
            raise ValueError("Targets of these different kinds cannot be joined. Use one kind.")
        tables = [part.arrays() for part in parts]
        lengths = [len(next(iter(table.values()))) for table in tables]
        examples = {name: array for table in tables for name, array in table.items()}

        def joined(name: str, like: Array) -> Array:
            gaps = (np.zeros((length, *like.shape[1:]), like.dtype) for length in lengths)
            return np.concatenate([t.get(name, gap) for t, gap in zip(tables, gaps, strict=True)])

        return replace(parts[0], **{name: joined(name, like) for name, like in examples.items()})


@dataclass(frozen=True, eq=False)
class Counts(Observation):
    """Each bag's counts, (B, C), which sum to its size. With noise they may even be negative."""

    counts: Array
    #: The variance of the noise on the positive count, or None. With more than two classes, each
    #: count had independent noise before all were shifted equally to sum to the size.
    noise: Array | None = None

    @property
    def n_classes(self) -> int:
        return self.counts.shape[1]

    @property
    def is_exact(self) -> bool:
        return self.noise is None

    def estimated_counts(self, sizes: Array) -> Array:
        return self.counts

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        counts = np.zeros((len(self.counts), n_classes), order="F")
        counts[:, positions[positions >= 0]] = self.counts[:, positions >= 0]
        return replace(self, counts=counts)

    def simplified(self) -> Observation:
        return self if self.noise is None or self.noise.any() else replace(self, noise=None)
