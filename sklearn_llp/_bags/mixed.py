"""Bags that were observed in different ways, such as counts beside bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.observation import Observation


@dataclass(frozen=True, eq=False)
class Mixed(Observation):
    """An observation of each kind for all the bags, and the number of the one that holds for each.

    The others' entries are harmless fillers, so that arrays keep one shape on any backend.
    """

    parts: tuple[Any, ...]
    kind: Array

    @property
    def n_classes(self) -> int:
        return self.parts[0].n_classes

    @property
    def gives_shares(self) -> bool:
        return all(part.gives_shares for part in self.parts)

    def estimated_counts(self, sizes: Array) -> Array:
        counts = [part.estimated_counts(sizes) for part in self.parts]
        return np.choose(self.kind.astype(np.intp)[:, None], counts)

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        moved = (part.with_classes(positions, n_classes) for part in self.parts)
        sizes = np.max([part.estimated_counts(0 * self.kind + 1).sum(1) for part in self.parts], 0)
        return self._with(part.filled(self.kind != j, sizes) for j, part in enumerate(moved))

    def without(self, labelled: Array, sizes: Array) -> tuple[Self, Array]:
        owned = (labelled * (self.kind == number)[:, None] for number in range(len(self.parts)))
        pairs = [part.without(own, sizes) for part, own in zip(self.parts, owned, strict=True)]
        wrong = np.choose(self.kind.astype(np.intp), [pair[1] for pair in pairs])
        parts = (pair[0].filled(self.kind != number, sizes) for number, pair in enumerate(pairs))
        return self._with(parts), wrong

    def gains_from_rows(self, sizes: Array) -> Array:
        marks = [part.gains_from_rows(sizes) for part in self.parts]
        return np.choose(self.kind.astype(np.intp), marks)

    def with_more_noise(self, variances: Array) -> Self:
        named = enumerate(self.parts)
        return self._with(part.with_more_noise(variances * (self.kind == j)) for j, part in named)

    def arrays(self) -> dict[str, Array]:
        named = enumerate(part.arrays() for part in self.parts)
        own = {f"{number}.{name}": array for number, each in named for name, array in each.items()}
        return {"kind": self.kind} | own

    def with_arrays(self, arrays: dict[str, Array]) -> Self:
        parts = (
            part.with_arrays({name: arrays[f"{number}.{name}"] for name in part.arrays()})
            for number, part in enumerate(self.parts)
        )
        return replace(self._with(parts), kind=arrays["kind"])

    def by_kind(self) -> tuple[tuple[Observation, ...], Array]:
        return self.parts, self.kind

    def simplified(self) -> Observation:
        used, kind = np.unique(self.kind.astype(np.intp), return_inverse=True)
        parts = tuple(self.parts[number].simplified() for number in used)
        return parts[0] if len(parts) == 1 else Mixed(parts, kind.astype(float))

    def _with(self, parts: Any) -> Self:
        return replace(self, parts=tuple(parts))


def either(is_second: Array, first: Observation, second: Observation, sizes: Array) -> Any:
    """Give each bag the first observation, or where marked the second."""
    if is_second.all() or not is_second.any():
        return second if is_second.any() else first
    parts = first.filled(is_second, sizes), second.filled(~is_second, sizes)
    return Mixed(parts, is_second.astype(float))


def counted_part(observed: Observation) -> tuple[Array, Any]:
    """Mark the bags that have counts, and give the observation that holds those, or None."""
    parts, kind = observed.by_kind()
    for number, part in enumerate(parts):
        if part.gives_counts:
            return kind == number, part
    return np.zeros(len(kind), bool), None


def concatenate(observations: Sequence[Observation], sizes: Sequence[Array]) -> Any:
    """Put observations of any kinds after one another. `sizes` are those of their bags."""
    split = [each.by_kind() for each in observations]
    by_type = [{type(part): part for part in parts} for parts, _ in split]
    examples = {kind: part for parts in by_type for kind, part in parts.items()}

    def joined(kind: type) -> Observation:
        pairs = zip(by_type, sizes, strict=True)
        return _join([parts.get(kind) or _filler(examples[kind], own) for parts, own in pairs])

    if len(examples) == 1:
        return joined(*examples)
    kinds = []
    for (_, own), parts in zip(split, by_type, strict=True):
        numbers = np.array([list(examples).index(kind) for kind in parts], float)
        kinds.append(numbers[own.astype(np.intp)])
    return Mixed(tuple(map(joined, examples)), np.concatenate(kinds))


def _filler(like: Observation, sizes: Array) -> Observation:
    return like.map(_zeros(len(sizes))).filled(np.ones(len(sizes), bool), sizes)


def _zeros(length: int) -> Callable[[Array], Array]:
    return lambda like: np.zeros((length, *like.shape[1:]), like.dtype)


def _join(parts: Sequence[Observation]) -> Observation:
    parts = parts[0].aligned(parts)
    tables = [part.arrays() for part in parts]
    examples = {name: array for table in tables for name, array in table.items()}
    gaps = [_zeros(len(next(iter(table.values())))) for table in tables]
    return parts[0].with_arrays(
        {
            name: np.concatenate(
                [t.get(name, gap(like)) for t, gap in zip(tables, gaps, strict=True)]
            )
            for name, like in examples.items()
        }
    )
