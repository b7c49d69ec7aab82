"""Reading two tables of margins, and any covariates, with a row for each unit."""

import re
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._validation.columns import as_column, comes_from, locate, show, show_some
from sklearn_llp._validation.frames import as_objects, columns_of

#: Totals may differ by the rounding of each entry, or by this share, as from rounded percentages.
_ROUNDING = 0.005
_TOTAL = re.compile(r"\b(sub-?)?totals?\b", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(^|[\W_])(id|code|fips|geoid)$", re.IGNORECASE)


class UnitTable(NamedTuple):
    """Numbers, (U, K), and the names of their rows and columns."""

    values: Array
    units: Array
    columns: Array


def read_margins(groups: Any, outcomes: Any, population: Any) -> tuple[UnitTable, UnitTable]:
    """Give both tables in the order of the first, with equal totals for each unit."""
    first = read_table(groups, "groups")
    second = read_table(outcomes, "outcomes", like=(groups, first))
    first = first if comes_from(groups, "pandas") else first._replace(units=second.units)
    for name, table in ("groups", first), ("outcomes", second):
        _check_counts(table, name)
    # A column of ids in one table alone makes the totals differ, but in both it would not.
    is_in_both = (first.values[:, :, None] == second.values[:, None]).all(axis=0).any(axis=1)
    shared = UnitTable(first.values[:, is_in_both], first.units, first.columns[is_in_both])
    _refuse_numbered_units(shared, "groups and outcomes")
    if population is None:
        _refuse_shares(first, "groups")
        _refuse_shares(second, "outcomes")
    else:
        sizes = _read_population(population, (groups, first))
        first, second = _as_people(first, sizes, "groups"), _as_people(second, sizes, "outcomes")
    _refuse_subtotals(np.hstack([first.values, second.values]), first.units)
    _check_totals_agree(first, second)

    # A unit whose groups were all rounded to nothing takes the overall shares.
    people = np.where(first.values.any(axis=1, keepdims=True), first.values, first.values.sum(0))
    factors = second.values.sum(axis=1) / people.sum(axis=1)
    return first._replace(values=people * factors[:, None]), second


def read_covariates(covariates: Any, like: tuple[Any, UnitTable]) -> Array:
    """Give numbers by unit, with an indicator for each category but the first."""
    if comes_from(covariates, "pandas"):
        import pandas as pd

        frame = pd.DataFrame(covariates)
        for label, n_levels in frame.select_dtypes(exclude=["number", "bool"]).nunique().items():
            if n_levels > max(len(frame) / 2, 2):
                _refuse_identifier(label, "covariates")
        covariates = pd.get_dummies(frame, drop_first=True)
    elif np.ndim(covariates) == 1 and not columns_of(covariates):
        covariates = np.asarray(covariates)[:, None]
    table = read_table(covariates, "covariates", like)
    _refuse_numbered_units(table, "covariates")
    return table.values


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
    values = table.values
    if values.min() < 0 or not values.any():
        raise ValueError(f"{name} must hold numbers of people, of zero or more and not all zero.")
    if values.shape[1] < 2:
        raise ValueError(f"{name} needs two columns or more. Add one for everybody else.")
    for kind, labels, lines in ("row", table.units, values), ("column", table.columns, values.T):
        is_sum = np.isclose(2 * lines, lines.sum(axis=0), rtol=_ROUNDING).all(axis=1)
        is_sum &= np.count_nonzero(lines.any(axis=1)) > 2 and lines.size > 6
        is_named = [bool(_TOTAL.search(str(label))) for label in labels]
        if (found := is_sum | is_named).any():
            raise ValueError(
                f"The {kind} {show(labels[found.argmax()])} of {name} is a total of the others, so "
                "people would be counted twice. Drop all totals and subtotals."
            )


def _refuse_numbered_units(table: UnitTable, name: str) -> None:
    for label, column in zip(table.columns, table.values.T, strict=True):
        if len(column) >= 10 and not (column % 1).any() and len(np.unique(column)) == len(column):
            is_consecutive = np.ptp(column) < 1.1 * len(column)
            if is_consecutive or _IDENTIFIER.search(str(label)) or _names_units(column, table):
                _refuse_identifier(label, name)


def _names_units(column: Array, table: UnitTable) -> bool:
    return column.tolist() == table.units.tolist()


def _refuse_identifier(label: Any, name: str) -> None:
    raise ValueError(
        f"Column {show(label)} of {name} names the units, and does not describe them. Make it the "
        "index, or drop it."
    )


def _holds_shares(values: Array) -> bool:
    """Say whether every unit's entries add up to 1 or to 100, but for rounding."""
    totals = values.sum(axis=1)[values.any(axis=1)]
    is_whole = not (values % 1).any()
    in_percent = np.allclose(totals, 100, atol=max(2, values.shape[1] / 2))
    return (in_percent and (len(totals) > 1 or not is_whole)) or (
        np.allclose(totals, 1, atol=0.02) and not is_whole
    )


def _refuse_shares(table: UnitTable, name: str) -> None:
    values = table.values
    if _holds_shares(values):
        raise ValueError(
            f"{name} holds shares or percentages, but the units' sizes matter. Pass each unit's "
            "number of people as population=..., or population=100 if each really has 100."
        )
    typical = np.median(values.sum(axis=1)[values.any(axis=1)])
    if typical < 2 * values.shape[1] and (values % 1).any():
        raise ValueError(
            f"A typical unit of {name} has only {typical:.2g} people. If the table is in "
            "thousands, multiply it out, since the spread of the counts is part of the evidence."
        )


def _read_population(population: Any, like: tuple[Any, UnitTable]) -> Array:
    if np.ndim(population) == 0:
        population = np.full(len(like[1].units), population)
    is_keyed = comes_from(population, "pandas") and np.ndim(population) == 1
    column = population.to_frame() if is_keyed else np.reshape(np.asarray(population), (-1, 1))
    sizes = read_table(column, "population", like).values[:, 0]
    if sizes.min() < 0 or not sizes.any():
        raise ValueError("population must hold numbers of people, of zero or more.")
    return sizes


def _as_people(table: UnitTable, sizes: Array, name: str) -> UnitTable:
    """Multiply shares out. A table of counts must agree with the sizes."""
    totals = table.values.sum(axis=1)
    if _holds_shares(table.values):
        factors = np.divide(sizes, totals, out=np.zeros(len(sizes)), where=totals > 0)
        return table._replace(values=table.values * factors[:, None])
    if (np.abs(totals - sizes) > _ROUNDING * sizes + _rounding_error(table.values)).any():
        raise ValueError(
            f"The rows of {name} add up neither to population nor to 1 or 100. Add a column for "
            "everybody else."
        )
    return table


def _refuse_subtotals(values: Array, units: Array) -> None:
    """Refuse the largest two units if each is the sum of a run of others, in both tables."""
    mixed = values @ np.sqrt(np.arange(2, values.shape[1] + 2) + np.pi)
    mixed, units = mixed[mixed > 0], units[mixed > 0]
    running = np.append(0, np.cumsum(mixed))

    def is_sum_of_run(value: float) -> bool:
        tolerance = 1e-13 * running[-1]
        ends = np.searchsorted(running, running + value - tolerance).clip(max=len(mixed))
        is_run = ends - np.arange(len(running)) >= 2
        return bool(np.any(is_run & (np.abs(running[ends] - running - value) < tolerance)))

    largest = np.argsort(-mixed)[:2]
    # Small units coincide by chance.
    if np.sort(values.sum(axis=1))[-2:].min() > 200 and all(map(is_sum_of_run, mixed[largest])):
        raise ValueError(
            f"The rows {show_some(units[largest])} are totals of other rows, so people would be "
            "counted twice. Drop all totals and subtotals."
        )


def _rounding_error(values: Array) -> float:
    """Give the most that rounding can have moved a unit's total.

    An office that rounds to a base, such as five, may do so at random, and so move an entry by
    nearly the base.
    """
    base = 1 if (values % 1).any() else np.gcd.reduce(values.astype(np.int64), axis=None)
    return values.shape[1] * max(base - 1, 0.5)


def _check_totals_agree(first: UnitTable, second: UnitTable) -> None:
    people, votes = first.values.sum(axis=1), second.values.sum(axis=1)
    rounding = _rounding_error(first.values) + _rounding_error(second.values)
    differs = np.abs(people - votes) > np.maximum(_ROUNDING * people, rounding)
    # Rounding errors cancel over many units, and missing people do not.
    allowed = _ROUNDING * people.sum() + rounding * np.sqrt(len(people))
    if differs.any() or abs(people.sum() - votes.sum()) > allowed:
        unit, n_differing = (
            np.abs(people - votes).argmax(),
            differs.sum() or np.sum(people != votes),
        )
        raise ValueError(
            f"The totals of groups and outcomes differ in {n_differing} of {len(people)} units: "
            f"unit {show(first.units[unit])} has {people[unit]:g} and {votes[unit]:g}. Both must "
            "count the same people. Give each table a column for those who did not vote, up to one "
            "common electorate. Or, if those who came and went are like the rest, rescale: "
            "groups.mul(outcomes.sum(axis=1) / groups.sum(axis=1), axis=0)."
        )
