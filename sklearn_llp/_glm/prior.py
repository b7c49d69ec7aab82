"""The normal prior on the coefficients, and fitting its variances.

A coefficient's variance is its family's, times, in a table, a factor for its column. A family's is
measured as the variance that it gives the logits, so that all families start level.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags

#: The bounds on the logits' variance under the first prior, and what a joined family adds to it.
_FIRST_VARIANCES, _FIRST_CONTEXT = (1.0, 4.0), 0.3
#: The variance that stands for a family that is left out.
_NONE = 1e-10
#: The bounds on one update of a variance's logarithm.
_STEPS = (-2.5, 1.6)
#: The effective degrees of freedom below which the bags say little of any variance.
_FEW_FREEDOMS = 10


@dataclass(frozen=True, eq=False)
class Prior:
    """A penalty for each coefficient, which is one over its prior variance."""

    #: The penalties when every variance and factor is one.
    base: Array
    #: Each coefficient's family. The next three have an entry for each family.
    families: Array
    variances: Array
    is_fitted: Array
    #: Marks the families that are left out unless the bags speak for them.
    is_optional: Array
    #: The column of each of the first coefficients, and each column's factor.
    columns: Array = field(default_factory=lambda: np.empty(0, np.intp))
    factors: Array = field(default_factory=lambda: np.empty(0))
    #: Whether the first family's penalties were given, and so are on the scale of a deviance.
    is_given: bool = False

    @classmethod
    def of_penalties(cls, l2: Array) -> Self:
        """Make a prior that stays as it is."""
        never = np.zeros(1, bool)
        return cls(l2, np.zeros(len(l2), np.intp), np.ones(1), never, never, is_given=True)

    @classmethod
    def of_families(
        cls,
        shares: Array,
        variances: Array,
        families: Array,
        bags: Bags,
        *,
        optional: tuple[int, ...] = (),
        columns: Array | None = None,
    ) -> Self:
        """Start a prior that is to be fitted.

        Within its family, a term is expected to add to the logits' variance in proportion to its
        entry in `shares`. `variances` are those of the terms themselves.
        """
        # A flat start can miss a signal for good, but few bags could not refute a steep one.
        first = np.clip(bags.total_bags * bags.n_outputs / 10, *_FIRST_VARIANCES)
        totals = np.bincount(families, shares)
        ratios = np.divide(variances, shares, out=np.ones(len(shares)), where=shares > 0)
        columns = np.empty(0, np.intp) if columns is None else columns
        return cls(
            np.where(totals > 0, totals, 1.0)[families] * ratios,
            families,
            np.full(len(totals), first / len(np.unique(families))),
            np.ones(len(totals), bool),
            np.isin(np.arange(len(totals)), optional),
            columns,
            np.ones(columns.max(initial=-1) + 1),
        )

    @property
    def l2(self) -> Array:
        l2 = self.base / self.variances[self.families]
        l2[: len(self.columns)] /= self.factors[self.columns]
        return l2

    @property
    def is_left_out(self) -> Array:
        """Mark the coefficients whose family has been dropped."""
        return self.variances[self.families] == _NONE

    def by_family(self, values: Array) -> Array:
        """Sum an entry for each coefficient."""
        return np.bincount(self.families, values, len(self.variances))

    def fixed(self, factor: float = 1.0) -> Self:
        """Multiply the penalties by a factor, and keep them from then on."""
        never = np.zeros_like(self.is_fitted)
        return replace(self, base=factor * self.base, is_fitted=never, is_optional=never)

    def beside(self, deviance_scale: float) -> Self:
        """Keep given penalties in step with a loss that is the deviance over a dispersion."""
        variances = np.append(deviance_scale, self.variances[1:])
        return replace(self, variances=variances) if self.is_given else self

    def of_first(self, n_terms: int) -> Self:
        return replace(self, base=self.base[:n_terms], families=self.families[:n_terms])

    def joined(self, variances: Array) -> Self:
        """Add a family of terms that have these variances. It is optional."""
        return replace(
            self,
            base=np.append(self.base, np.full(len(variances), variances.sum())),
            families=np.append(self.families, np.full(len(variances), len(self.variances))),
            variances=np.append(self.variances, _FIRST_CONTEXT),
            is_fitted=np.append(self.is_fitted, True),
            is_optional=np.append(self.is_optional, True),
        )

    def updated(self, sizes: Array, freedom: Array, pace: float) -> tuple[Self, Array]:
        """Update the variances, given each term's l2·w² and its effective degrees of freedom.

        Also give the step in each variance's logarithm at a `pace` of one, scaled down where the
        bags say so little of it that it hardly matters.
        """
        jacobians = 1.0 * ~self.is_optional
        by_family, family_steps = _mackay_step(
            self.variances, self.families, sizes, freedom, jacobians
        )
        by_family, family_steps = by_family * self.is_fitted, family_steps * self.is_fitted
        own = slice(len(self.columns))
        rest = sizes[own] / np.exp(by_family)[self.families[own]]
        # With few bags, one of many columns fits by chance, and its factor would run away.
        firmness = 1 + (_FEW_FREEDOMS / max(freedom.sum(), 1e-3)) ** 2
        by_column, column_steps = _mackay_step(
            self.factors, self.columns, rest, freedom[own], 1.0, firmness
        )
        updated = replace(
            self,
            variances=self.variances * np.exp(np.clip(pace * by_family, *_STEPS)),
            factors=self.factors * np.exp(np.clip(pace * by_column, *_STEPS)),
        )
        return updated, np.append(family_steps, column_steps)

    def without_idle_families(self, freedom: Array) -> Self:
        """Drop each optional family that has under one degree of freedom, or half for one term."""
        least = np.minimum(np.bincount(self.families, minlength=len(self.variances)) / 2, 1)
        is_idle = self.by_family(freedom) < least
        return replace(self, variances=np.where(is_idle & self.is_optional, _NONE, self.variances))


def _mackay_step(
    variances: Array,
    groups: Array,
    sizes: Array,
    freedom: Array,
    jacobians: Array | float,
    firmness: float = 1.0,
) -> tuple[Array, Array]:
    """Give the step in the logarithm of each group's variance τ², plain and scaled by its weight.

    MacKay's (1992) update multiplies τ² by l2·‖w‖²/γ, for γ effective degrees of freedom. With few
    bags that is far too noisy, so τ has the density 1/(1 + τ)², whose median is one. Its mode is
    taken in log τ, whose Jacobian adds one, or in τ, which adds none and lets the group vanish.
    That prior counts `firmness` times.
    """
    sizes, freedom = (np.bincount(groups, each, len(variances)) for each in (sizes, freedom))
    freedom, deviations = np.maximum(freedom, 0), np.sqrt(variances)
    up, down = firmness * jacobians + 1e-4, firmness * 2 * deviations / (1 + deviations)
    steps = np.log((sizes + up) / (freedom + down))
    weights = np.minimum(freedom / np.clip(freedom.sum(), 1e-12, _FEW_FREEDOMS), 1)
    return steps, np.clip(steps, *_STEPS) * np.sqrt(weights)
