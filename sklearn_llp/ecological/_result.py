"""The inferred table, as the user reads and plots it."""

from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from sklearn_llp._arrays import Array
from sklearn_llp._figures import axes_or_new, plain_text
from sklearn_llp._statistics.intervals import Estimate
from sklearn_llp._statistics.printing import PrintsAsTables, Table
from sklearn_llp._storage import Stored
from sklearn_llp._validation.columns import comes_from, show, show_some
from sklearn_llp.ecological._errors import CellErrors


@dataclass(frozen=True, eq=False, repr=False)
class InferredTable(Stored, PrintsAsTables):
    """The result of :func:`infer_table`, for U units, R groups and C outcomes. It prints its rates.

    If a margin was a pandas DataFrame, so is each table of R × C. A rate of nobody is NaN.

    Attributes
    ----------
    counts, unit_counts : of shapes (R, C) and (U, R, C)
        The people of each group with each outcome. They meet both margins.
    rates, unit_rates : Estimate
        The share of each group that has each outcome. Their ``value``, ``low``, ``high`` and
        ``standard_error`` have those shapes.
    bounds, unit_bounds : pair of tables
        The lowest and the highest rates that the margins allow (Duncan and Davis 1953).
    units, groups, outcomes : ndarray
        The names along each axis.
    confidence : float
        The intervals' level.
    deviations : of shape (R,)
        How much each group's rates vary between units, as the standard deviation of a logit.
    """

    counts: Any
    unit_counts: Array
    rates: Estimate
    unit_rates: Estimate
    bounds: tuple[Any, Any]
    unit_bounds: tuple[Array, Array]
    units: Array
    groups: Array
    outcomes: Array
    confidence: float
    deviations: Any = None
    #: As `overall` and `by_bias` of `CellErrors`.
    _covariance: Array = None
    _by_bias: Array = None

    @classmethod
    def _of(
        cls,
        names: tuple[Array, Array, Array],
        unit_counts: Array,
        overall: tuple[Estimate, Array],
        by_unit: tuple[Estimate, Array],
        confidence: float,
        deviations: Array,
        errors: CellErrors,
        *,
        as_frames: bool,
    ) -> Self:
        tables = [unit_counts.sum(axis=0), *overall[1], *astuple(overall[0])]
        if as_frames:
            import pandas as pd

            tables = [pd.DataFrame(each, list(names[1]), list(names[2])) for each in tables]
            deviations = pd.Series(deviations, list(names[1]))
        counts, low, high, *rates = tables
        bounds = (low, high), (by_unit[1][0], by_unit[1][1])
        estimates = counts, unit_counts, Estimate(*rates), by_unit[0], *bounds
        return cls(*estimates, *names, confidence, deviations, errors.overall, errors.by_bias)

    def difference(self, first: Any, second: Any) -> Estimate:
        """Give the first group's rate less the second's, for each outcome.

        The interval allows for the two rates' errors being opposed, as they usually are, and lies
        within the bounds.

        Parameters
        ----------
        first, second : object
            Two of ``groups``.

        Returns
        -------
        Estimate
            Its fields have the shape (C,). They are pandas Series if the tables are DataFrames.
        """
        contrast = self._contrast(first, second)
        value, least, most = self._difference_and_bounds(contrast)
        error = np.sqrt((contrast @ self._covariance @ contrast).clip(min=0))
        margin = ndtri((1 + self.confidence) / 2) * error
        fields = value, np.maximum(value - margin, least), np.minimum(value + margin, most), error
        return Estimate(*map(self._by_outcome, fields))

    def sensitivity(self, first: Any, second: Any) -> Any:
        """Give the least aggregation bias that would explain away the difference of two groups.

        Aggregation bias is a group's behaviour depending on its share of the unit. It is measured
        as the change in a logit for one standard deviation of that share, as the root of the sum
        of squares over the groups. Compare it with ``deviations``: a bias above those would need
        more variation between units than the margins show. It is a linear approximation.

        Parameters
        ----------
        first, second : object
            Two of ``groups``.

        Returns
        -------
        ndarray or pandas.Series of shape (C,)
            For each outcome. It is infinite where the bounds alone prove a difference.
        """
        contrast = self._contrast(first, second)
        value, least, most = self._difference_and_bounds(contrast)
        response = np.sqrt(np.sum(np.tensordot(contrast, self._by_bias, 1) ** 2, axis=(1, 2)))
        needed = np.abs(value) / np.maximum(response, 1e-300)
        return self._by_outcome(np.where((least > 0) | (most < 0), np.inf, needed))

    def _contrast(self, first: Any, second: Any) -> Array:
        """Give the factors on the groups' counts that make the difference of two groups' rates."""
        if self._covariance is None:
            raise ValueError("This table was stored without its covariance. Run infer_table again.")
        names, sizes = list(self.groups), self.unit_counts.sum(axis=(0, 2))
        contrast = np.zeros(len(names))
        for name, sign in (first, 1), (second, -1):
            if name not in names:
                raise ValueError(f"{show(name)} is not among {show_some(self.groups, limit=20)}.")
            if not sizes[names.index(name)]:
                raise ValueError(f"The group {show(name)} has no people, and so no rate.")
            contrast[names.index(name)] += sign / sizes[names.index(name)]
        return contrast

    def _difference_and_bounds(self, contrast: Array) -> tuple[Array, Array, Array]:
        low, high = (np.nan_to_num(np.asarray(each)) for each in self.bounds)
        first, second = 1.0 * (contrast > 0), 1.0 * (contrast < 0)
        value = contrast @ self.unit_counts.sum(axis=0)
        return value, first @ low - second @ high, first @ high - second @ low

    def _by_outcome(self, values: Array) -> Any:
        if not comes_from(self.counts, "pandas"):
            return values
        import pandas as pd

        return pd.Series(values, self.counts.columns)

    def to_frame(self) -> Any:
        """Give the units' tables, with a line for each unit, group and outcome.

        Returns
        -------
        pandas.DataFrame
            Its columns are ``count``, ``rate``, ``low``, ``high``, ``least`` and ``most``. The last
            two are the bounds.
        """
        import pandas as pd

        names = ("count", "rate", "low", "high", "least", "most")
        tables = (self.unit_counts, *astuple(self.unit_rates)[:3], *self.unit_bounds)
        levels = [self.units, self.groups, self.outcomes]
        index = pd.MultiIndex.from_product(levels, names=["unit", "group", "outcome"])
        return pd.DataFrame(dict(zip(names, map(np.ravel, tables), strict=True)), index)

    def plot(self, ax: Any = None) -> Any:
        """Draw the table of rates, with their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.

        Returns
        -------
        matplotlib Axes
            Where it was drawn.
        """
        rates = np.asarray(self.rates.value)
        ax = axes_or_new(ax, (2.5 + 0.85 * len(self.outcomes), 1.8 + 0.5 * len(self.groups)))
        ax.imshow(rates, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), text in np.ndenumerate(self._cells("\n")):
            colour = "white" if rates[row, column] > 0.55 else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
        with plain_text(ax):
            slant = {"rotation": 30, "ha": "right"}
            ax.set_xticks(range(len(self.outcomes)), map(str, self.outcomes), **slant)
            ax.set_yticks(range(len(self.groups)), map(str, self.groups))
        ax.set(xlabel="Outcome", ylabel="Group")
        ax.set_title(f"% of each group ({100 * self.confidence:g}% interval)", fontsize="medium")
        return ax

    def plot_units(self, outcome: Any = None, ax: Any = None) -> Any:
        """For two groups, draw the line of rates that each unit's margins allow, and the estimates.

        This is King's tomography plot. Lines that cross in one region support common rates.

        Parameters
        ----------
        outcome : default=None
            One of ``outcomes``. By default it is the first.
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.

        Returns
        -------
        matplotlib Axes
            Where it was drawn.
        """
        if len(self.groups) != 2:
            raise ValueError(f"plot_units needs two groups, not {len(self.groups)}. Use plot().")
        if outcome not in [None, *self.outcomes]:
            raise ValueError(f"outcome must be one of {show_some(self.outcomes, limit=20)}.")
        column = 0 if outcome is None else list(self.outcomes).index(outcome)
        ax, (low, high) = (
            axes_or_new(ax, (5, 5)),
            (each[:, :, column].T for each in self.unit_bounds),
        )
        alpha = min(0.6, 6 / np.sqrt(len(self.units)))
        ax.plot([low[0], high[0]], [high[1], low[1]], color="0.5", linewidth=0.5, alpha=alpha)
        ax.plot(*self.unit_rates.value[:, :, column].T, ".", markersize=3, label="Each unit")
        value, lower, upper = (np.asarray(each)[:, [column]] for each in astuple(self.rates)[:3])
        across, up = np.stack([value - lower, upper - value], axis=1)
        ax.errorbar(*value, up, across, "o", color="C3", capsize=3, label="Overall", zorder=3)
        first, second = (f"Rate of {self.outcomes[column]} in {each}" for each in self.groups)
        with plain_text(ax):
            ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=first, ylabel=second, aspect="equal")
        ax.legend(loc="best")
        return ax

    def _cells(self, between: str) -> Array:
        def cell(value: float, low: float, high: float) -> str:
            return "–" if np.isnan(value) else f"{value:.0f}{between}({low:.0f}–{high:.0f})"

        return np.vectorize(cell)(*100 * np.array(astuple(self.rates)[:3]))

    def _blocks(self) -> list[str | Table]:
        lines = zip(self.groups, self._cells(" "), strict=True)
        return [
            f"The % of each group with each outcome, and {100 * self.confidence:g}% intervals, "
            f"from {len(self.units):,} units.",
            [["", *map(str, self.outcomes)], *([str(name), *cells] for name, cells in lines)],
        ]
