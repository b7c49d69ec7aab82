"""Reading two tables of margins, and any covariates, with a row for each unit."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._validation.columns import as_column, comes_from, locate, show, show_some
from sklearn_llp._validation.frames import as_objects, columns_of

#: Totals may differ by half a person for each entry, or by this share, as from rounded percentages.
_ROUNDING = 0.005


class UnitTable(NamedTuple):
    """Numbers, (U, K), and the names of their rows and columns."""

    values: Array
    units: Array
    columns: Array


def read_margins(groups: Any, outcomes: Any) -> tuple[UnitTable, UnitTable]:
    """Give both tables in the order of the first, with equal totals for each unit."""
    first = read_table(groups, "groups")
    second = read_table(outcomes, "outcomes", like=(groups, first))
    for name, table in ("groups", first), ("outcomes", second):
        _check_counts(table, name)
    first = first if comes_from(groups, "pandas") else first._replace(units=second.units)
    people, votes = first.values.sum(axis=1), second.values.sum(axis=1)
    entries = len(first.columns) + len(second.columns)
    slack = np.maximum(_ROUNDING * people, np.minimum(entries / 2, np.minimum(people, votes) / 2))
    if (differs := np.abs(people - votes) > slack).any():
        unit = np.abs(people - votes).argmax()
        raise ValueError(
            f"The totals of groups and outcomes differ in {differs.sum()} of {len(people)} units: "
            f"unit {show(first.units[unit])} has {people[unit]:g} and {votes[unit]:g}. Both must "
            "count the same people. Give each table a column for those who did not vote, up to one "
            "common electorate. Or, if those who came and went are like the rest, rescale: "
            "groups.mul(outcomes.sum(axis=1) / groups.sum(axis=1), axis=0)."
        )
    factors = votes / np.where(people > 0, people, 1)
    return first._replace(values=first.values * factors[:, None]), second


def read_covariates(covariates: Any, like: tuple[Any, UnitTable]) -> Array:
    """Give numbers by unit, with an indicator for each category but the first."""
    if comes_from(covariates, "pandas"):
        import pandas as pd

        covariates = pd.get_dummies(pd.DataFrame(covariates), drop_first=True)
    elif np.ndim(covariates) == 1:
        covariates = np.asarray(covariates)[:, None]
    return read_table(covariates, "covariates", like).values


def read_table(table: Any, name: str, like: tuple[Any, UnitTable] | None = None) -> UnitTable:
    """Read numbers by unit. `like` is another table, as given and as read, to match the rows of."""
    named = columns_of(table)
    if not named:
        array = np.asarray(table)
        if array.ndim != 2 or not array.size:
            raise ValueError(
                f"{name} must be a table with a row for each unit; got the shape {array.shape}."
            )
        named = list(enumerate(array.T))
    numbers = [_as_numbers(column, f"Column {show(label)} of {name}") for label, column in named]
    values, columns = np.column_stack(numbers), as_objects([label for label, _ in named])
    has_index = comes_from(table, "pandas")
    units = as_objects(table.index if has_index else range(len(values)))
    if like is None:
        return UnitTable(values, units, columns)
    wanted = like[1].units
    if has_index and comes_from(like[0], "pandas") and not table.index.equals(like[0].index):
        order = locate(wanted, units)
        strays = [*wanted[order < 0], *units[locate(units, wanted) < 0]]
        if strays or len(set(order)) < max(len(units), len(wanted)):
            problem = f"only one has {show_some(as_objects(strays))}" if strays else "some repeat"
            raise ValueError(
                f"groups and {name} are matched by their index of units, but {problem}. Keep the "
                "units that both have, once each, and drop any row of totals."
            )
        return UnitTable(values[order], wanted, columns)
    if len(units) != len(wanted):
        raise ValueError(f"groups has {len(wanted)} rows, but {name} has {len(units)}.")
    return UnitTable(values, units if has_index else wanted, columns)


def _as_numbers(column: Any, name: str) -> Array:
    try:
        values = as_column(column, name).astype(float)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} holds something other than numbers. If it names the units, make it the index. "
            "If it has separators, as in '1,024', pass thousands=',' to read_csv."
        ) from None
    if not np.isfinite(values).all():
        raise ValueError(
            f"{name} has gaps. If they mean zero, call fillna(0). Else drop the units."
        )
    return values


def _check_counts(table: UnitTable, name: str) -> None:
    values, totals = table.values, table.values.sum(axis=1)
    if values.min() < 0 or not values.any():
        raise ValueError(f"{name} must hold numbers of people, of zero or more and not all zero.")
    if values.shape[1] < 2:
        raise ValueError(f"{name} needs two columns or more. Add one for everybody else.")
    for kind, labels, lines in ("row", table.units, values), ("column", table.columns, values.T):
        is_sum = np.isclose(2 * lines, lines.sum(axis=0), rtol=_ROUNDING).all(axis=1)
        is_sum &= np.count_nonzero(lines.any(axis=1)) > 2 and lines.size > 6
        is_named = [str(label).strip().lower() in ("total", "totals") for label in labels]
        if (found := is_sum | is_named).any():
            raise ValueError(
                f"The {kind} {show(labels[found.argmax()])} of {name} is a total of the others, so "
                "everyone would be counted twice. Drop it."
            )
    is_share = np.allclose(totals[totals > 0], 1, 0.02) or np.allclose(
        totals[totals > 0], 100, 0.02
    )
    if not is_share and np.median(totals[totals > 0]) < 2 * values.shape[1] and (values % 1).any():
        raise ValueError(
            f"A typical unit of {name} has only {np.median(totals):.2g} people. If the table is in "
            "thousands, multiply it out, since the spread of the counts is part of the evidence."
        )
    if is_share and (values % 1).any():
        raise ValueError(
            f"{name} holds shares, but the units' sizes matter. Multiply each row by its unit's "
            f"population, as in {name}.mul(population, axis=0), and divide percentages by 100."
        )
