"""What was observed of the labels in each bag."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._storage import Stored

#: The size from which an exact count's variance adds little to what its mean tells.
_LARGE_BAG = 256


@dataclass(frozen=True, eq=False)
class Observation(Stored, ABC):
    """What is known of B bags. Each field is an array with an entry for each, or None for zeros.

    A new kind also registers its likelihood with `likelihood_of`.
    """

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def gives_counts(self) -> bool:
        """Whether `counts` and `noise` hold the class counts of each bag's own rows."""
        return False

    @property
    def gives_shares(self) -> bool:
        """Whether `estimated_counts` is unbiased, so that each bag's shares can be matched."""
        return False

    @property
    def gives_totals(self) -> bool:
        """Whether `totals` and `noise` hold each bag's total of a number, not of a class."""
        return False

    @property
    def has_annotators(self) -> bool:
        """Whether these are the answers of named annotators."""
        return False

    @property
    def is_exact(self) -> bool:
        """Whether `estimated_counts` gives the counts themselves."""
        return False

    @property
    def is_without_noise(self) -> bool:
        """Whether `sums` gives the sums of the rows' outcomes themselves."""
        return self.is_exact

    def estimated_counts(self, sizes: Array) -> Array:
        """Estimate each bag's class counts, (B, C), at least well enough to start a fit from."""
        return np.outer(sizes, np.full(self.n_classes, 1 / self.n_classes))

    def sums(self, sizes: Array) -> Array:
        """Estimate each bag's sum of its rows' outcomes, (B, C): for classes, their counts."""
        return self.estimated_counts(sizes)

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

    def with_arrays(self, arrays: dict[str, Array]) -> Self:
        return replace(self, **arrays)

    def aligned(self, parts: Sequence[Self]) -> Sequence[Self]:
        """Give the observations of several calls forms whose arrays can be concatenated."""
        return parts

    def map(self, function: Callable[[Array], Array]) -> Self:
        """Apply a function to each array."""
        return self.with_arrays({name: function(array) for name, array in self.arrays().items()})

    def by_kind(self) -> tuple[tuple["Observation", ...], Array]:
        """Split into observations of one kind each, and number the one that holds for each bag."""
        return (self,), np.zeros(len(next(iter(self.arrays().values()))))

    def simplified(self) -> "Observation":
        """Give the cheapest equivalent form, after bags have been dropped."""
        return self

    def gains_from_rows(self, sizes: Array) -> Array:
        """Mark the bags that tell clearly less if they are taken for copies of their mean row."""
        return np.ones(len(sizes), bool)

    def with_more_noise(self, variances: Array) -> Self:
        """Add to the noise on each count. A kind that has no such noise stays as it is."""
        return self

    def filled(self, unused: Array, sizes: Array) -> Self:
        """Give the marked bags entries that the likelihood can evaluate without harm."""
        return self.map(lambda values: np.where(unused, 0, values.T).T)

    def without(self, labelled: Array, sizes: Array) -> tuple[Self, Array]:
        """Take out rows with known class counts, (B, C), which leaves bags of `sizes`.

        Also mark the bags whose observation those labels contradict.
        """
        raise NotImplementedError


class CountObservation(Observation):
    """An observation of counts to which noise may have been added. Subclasses declare the field."""

    noise: Array | None

    def simplified(self) -> Observation:
        return self if self.noise is None or self.noise.any() else self.with_arrays({"noise": None})

    def gains_from_rows(self, sizes: Array) -> Array:
        is_exact = self.noise is None or self.noise == 0
        return is_exact & (sizes > 1) & (sizes < _LARGE_BAG)

    def with_more_noise(self, variances: Array) -> Self:
        if not variances.any():
            return self
        return self.with_arrays({"noise": variances + (0 if self.noise is None else self.noise)})


@dataclass(frozen=True, eq=False)
class Counts(CountObservation):
    """Each bag's counts, (B, C), which sum to its size. With noise they may even be negative."""

    counts: Array
    #: The variance of the noise on the positive count, or None. With more than two classes, each
    #: count had independent noise before all were shifted equally to sum to the size.
    noise: Array | None = None

    @property
    def n_classes(self) -> int:
        return self.counts.shape[1]

    @property
    def gives_counts(self) -> bool:
        return True

    @property
    def gives_shares(self) -> bool:
        return True

    @property
    def is_exact(self) -> bool:
        return self.noise is None

    def estimated_counts(self, sizes: Array) -> Array:
        return self.counts

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        counts = np.zeros((len(self.counts), n_classes), order="F")
        counts[:, positions[positions >= 0]] = self.counts[:, positions >= 0]
        return replace(self, counts=counts)

    def filled(self, unused: Array, sizes: Array) -> Self:
        blank = super().filled(unused, sizes)
        blank.counts[unused, 0] = sizes[unused]
        return blank

    def without(self, labelled: Array, sizes: Array) -> tuple[Self, Array]:
        rest = self.counts - labelled
        short = (rest < 0).any(axis=1) & (True if self.noise is None else self.noise == 0)
        # A fractional count comes from a rounded share, so it may fall short by less than a row.
        wrong = short & (labelled > np.ceil(self.counts) + 1e-6).any(axis=1)
        kept = rest[short].clip(min=0)
        rest[short] = kept * (sizes[short] / kept.sum(axis=1).clip(min=1e-300))[:, None]
        return replace(self, counts=rest), wrong
