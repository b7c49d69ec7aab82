"""Reading a fit: what each column, and each family of terms, adds to the logits."""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._glm.posterior import Posterior
from sklearn_llp._storage import Stored
from sklearn_llp._training import products
from sklearn_llp._training.data import PreparedRows
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp.models._smooth.basis import FAMILIES, Basis
from sklearn_llp.models._smooth.design import Design, dense

_MOST_CATEGORIES, _EVEN_STEPS, _SAMPLE_SIZE = 20, 17, 5000


@dataclass(frozen=True, eq=False)
class ColumnEffect(Stored):
    """What a column adds to the logits, beyond its mean over the training rows."""

    #: Rising numbers, then NaN if the column had gaps. Or else the commonest categories, in order.
    values: Array
    #: Both are (n_values, K). The errors are NaN unless the objective is a likelihood.
    effect: Array
    standard_error: Array
    #: The effect's standard deviation over the training rows.
    spread: float
    #: Whether the values are dates, in seconds since 1970.
    are_dates: bool = False

    def scaled(self, unit: float) -> "ColumnEffect":
        errors, spread = unit * self.standard_error, unit * self.spread
        return replace(self, effect=unit * self.effect, standard_error=errors, spread=spread)

    def negated(self) -> "ColumnEffect":
        """Give the effect on the logit of the other class of two."""
        return replace(self, effect=-self.effect)


def family_shares(basis: Basis, features: Array, coef: Array, weights: Array) -> dict[str, float]:
    """Give the variance of each family's part of the logits, as a share of their sum."""
    parts = (coef * (basis.families == each)[:, None] for each in range(len(FAMILIES)))
    variances = np.array([_variance(features, part, weights) for part in parts])
    return dict(zip(FAMILIES, (variances / (variances.sum() or 1)).tolist(), strict=True))


def column_effects(
    rows: PreparedRows, posterior: Posterior, weights: Array
) -> dict[str | int, ColumnEffect]:
    """Trace the linear terms and the curve of each column of a table."""
    basis = rows.basis.without_graph()
    if not basis.is_table:
        return {}
    table = FeatureTable.of(rows.rows)
    grids = [_grid(basis, column, table) for column in range(rows.shape[1])]
    # A term depends on one column alone, so the same few rows can trace them all.
    probes = np.full((max(1, *map(len, grids)), len(grids)), np.nan)
    for column, grid in enumerate(grids):
        probes[: len(grid), column] = grid
    traced, sources = dense(basis.features(probes)), basis.sources
    step = -(-len(weights) // _SAMPLE_SIZE)
    sample, names = rows.features[::step], table.names

    effects = {}
    for column, grid in enumerate(grids):
        own = np.flatnonzero(sources == column)
        if not len(grid) or not len(own):
            continue
        coef, contrasts = posterior.coef[own], traced[: len(grid), own] - posterior.mean[own]
        levels = basis.levels.get(column)
        effects[names[column] if names else column] = ColumnEffect(
            grid if levels is None else np.array([levels[int(code)] for code in grid]),
            contrasts @ coef,
            posterior.standard_errors(contrasts, own),
            float(np.sqrt(_variance(sample[:, own], coef, weights[::step]))),
            levels is None and column in table.dates,
        )
    return effects


def _grid(basis: Basis, column: int, table: FeatureTable) -> Array:
    """Give the coded values at which to trace a column. Outliers are left out."""
    design = basis.design
    assert isinstance(design, Design)
    if column in basis.levels:
        return np.array(table.own_order(column, basis.levels[column][:_MOST_CATEGORIES]), float)
    position = np.searchsorted(design.numeric, column)
    low, high = design.low[position], design.high[position]
    knots = [curve.knots.clip(low, high) for curve in basis.curves if curve.column == column]
    even = np.linspace(low, high, 2 if design.is_two_valued[position] else _EVEN_STEPS)
    numbers: Array = np.unique(np.concatenate([even, *knots])) if high > low else []
    return np.append(numbers, [np.nan] * (column in design.gappy))


def _variance(features: Array, coef: Array, weights: Array) -> float:
    logits = products.times(features, coef)
    return float(FeatureStats.of(logits, weights, ranges=False).variance.mean())
