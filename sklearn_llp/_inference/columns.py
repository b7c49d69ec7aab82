"""What a fitted model's terms are, and the contrasts by which to report each column of X."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._inference.mode import Mode
from sklearn_llp._memory import check_memory
from sklearn_llp._training.data import in_double_precision
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp.models._linear.terms import Term, Terms
from sklearn_llp.models._smooth.basis import FAMILIES
from sklearn_llp.models._smooth.design import dense
from sklearn_llp.models._smooth.model import FittedSmooth

_YEAR = 365.25 * 86400


class LinearForm(NamedTuple):
    """A fitted function as ``features @ coef + intercept``, and the penalty of each term."""

    features: Array
    coef: Array
    intercept: Array
    l2: Array


class Column(NamedTuple):
    """The lines of a summary that belong to one column of X."""

    name: str
    #: The positions of its terms.
    terms: Array
    #: The lines' names, and the factors on the terms' coefficients, (len(lines), len(terms)).
    lines: list[str]
    contrasts: Array
    #: The terms' values for the row that the intercept describes.
    origin: Array
    reference: str | None = None
    is_curve: bool = False
    is_date: bool = False


def count_coefficients(fitted: Any) -> int | None:
    """Give None for a model that has no posterior."""
    if isinstance(fitted, FittedSmooth):
        return fitted.coef.size
    return fitted.coef_.size if "coef_" in fitted.exposes else None


def linear_form(fitted: Any, X: Any) -> LinearForm:
    """Give the terms of checked rows, in double precision."""
    if isinstance(fitted, FittedSmooth):
        if fitted.penalties is None:
            raise ValueError("This Smooth fit was stored without its penalties. Fit it again.")
        check_memory(2 * X.shape[0] * len(fitted.coef), "Smooth's terms", "Use model=Linear().")
        parts = [in_double_precision(each) for each in fitted.basis.in_batches(X)]
        features = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
        return LinearForm(features, fitted.coef, fitted.intercept, fitted.penalties)
    features, coef = getattr(fitted, "terms", Terms()).features(X), fitted.coef_.T
    # Online descent has no penalty that stays the same from batch to batch.
    l2 = getattr(fitted, "feature_l2_", np.zeros(len(coef)))
    return LinearForm(in_double_precision(features), coef, fitted.intercept_, l2)


def columns_of(fitted: Any, X: Any, names: Sequence[str], mode: Mode) -> list[Column]:
    """Group the terms by their column. Graph terms belong to none."""
    table = FeatureTable.of(X)
    curves: dict[int, Array] = {}
    if not isinstance(fitted, FittedSmooth):
        terms = getattr(fitted, "terms", Terms()).describe(len(names))
        centres, scales = np.zeros(len(names)), np.ones(len(names))
    elif fitted.basis.is_table and fitted.basis.has_linear:
        terms, centres, scales, curves = _smooth_terms(fitted.basis, len(names))
    else:
        raise ValueError(
            "summary needs the linear terms of a table's columns, which this Smooth fit lacks. "
            "Put 'linear' among its terms, or for wide rows use model=Linear()."
        )

    by_column: dict[int, dict[int, Term]] = {}
    for position, term in enumerate(terms):
        if term.kind == "number" or mode.data.feature_stats.is_varying[position]:
            by_column.setdefault(term.column, {})[position] = term
    columns = []
    for column, own in sorted(by_column.items()):
        levels = {key: term for key, term in own.items() if term.kind in ("level", "other")}
        if len(levels) > 1:
            columns.append(_of_levels(levels, names, table))
        for position, term in own.items():
            name = term.name(names)
            if term.kind == "number":
                is_date = column in table.dates
                unit = (_YEAR if is_date else 1.0) / scales[column]
                origin = mode.mean[position] if is_date else -centres[column] / scales[column]
                line = Column(name, np.array([position]), [name], np.full((1, 1), unit), origin)
                line = line._replace(is_date=is_date)
                columns.append(_as_curve(line, curves[column], mode) if column in curves else line)
            elif position not in levels:
                columns.append(Column(name, np.array([position]), [name], np.ones((1, 1)), 0.0))
    return columns


def _smooth_terms(basis: Any, n_columns: int) -> tuple[list[Term], Array, Array, dict[int, Array]]:
    """Give the linear terms, each column's centre and scale, and the positions of its curve."""
    design = basis.design
    terms = [Term(column, "number") for column in design.numeric.tolist()]
    terms += [Term(column, "gap") for column in design.gappy.tolist()]
    for column in design.categorical.tolist():
        terms += [Term(column, "level", level) for level in basis.levels[column]]
        terms.append(Term(column, "other"))
    terms += [Term(text.column, "word", word) for text in basis.texts for word in text.words]
    centres, scales = np.zeros(n_columns), np.ones(n_columns)
    centres[design.numeric], scales[design.numeric] = design.centre, design.scale
    is_curve = basis.families[: len(basis.sources)] == FAMILIES.index("curves")
    curves = {
        curve.column: np.flatnonzero(is_curve & (basis.sources == curve.column))
        for curve in basis.curves
    }
    return terms, centres, scales, curves


def _of_levels(levels: dict[int, Term], names: Sequence[str], table: FeatureTable) -> Column:
    """Compare each level with the first, in the column's own order."""
    positions, terms = np.array([*levels]), [*levels.values()]
    known = [term.label for term in terms if term.kind == "level"]
    order = [*table.own_order(terms[0].column, known), *range(len(known), len(terms))]
    first, *others = (terms[each] for each in order)
    identity, lines = np.eye(len(terms)), [term.name(names) for term in others]
    name, contrasts = str(names[first.column]), identity[1:] - identity[0]
    return Column(name, positions[order], lines, contrasts, identity[0], first.label)


def _as_curve(line: Column, curve: Array, mode: Mode) -> Column:
    """Report a curve by the slope of the straight line that is nearest to it over the rows."""
    terms, weights = np.append(line.terms, curve), mode.data.once.bags.row_copies
    centred = dense(mode.data.X[:, terms]) - mode.mean[terms]
    products = weights * centred[:, 0] @ centred
    slope = line.contrasts * products / products[0]
    return line._replace(terms=terms, contrasts=slope, origin=mode.mean[terms], is_curve=True)
