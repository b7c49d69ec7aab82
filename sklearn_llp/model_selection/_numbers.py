"""Reading columns of numbers that are written as text, before a search splits the rows.

One "?" shows that a column of digits holds numbers. A fold without it would see only codes.
"""

from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._estimators.base import BagEstimator
from sklearn_llp._validation.feature_table import read_column
from sklearn_llp._validation.frames import columns_of, declared_order, is_pandas
from sklearn_llp._validation.spelling import are_measurements, numbers_and_words
from sklearn_llp.models._base import Model


def with_numbers_parsed(X: Any, estimators: Iterable[Any]) -> Any:
    """Give a table whose digits are read as a fit to all its rows would read them.

    The user's own steps and models get X as it is, since that is what they will predict from.
    """
    if not all(map(_reads_tables, estimators)):
        return X
    is_listed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "OU"
    table: Any = np.array(X, dtype=object) if is_listed else X
    is_array = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "OU"
    columns = list(enumerate(table.T)) if is_array else columns_of(table) or []
    found = {place: _numbers_of(*each) for place, each in enumerate(columns)}
    parsed = {place: numbers for place, numbers in found.items() if numbers is not None}
    if not parsed:
        return X
    if is_array:
        table = table.astype(object)
        table[:, list(parsed)] = np.column_stack(list(parsed.values()))
    elif is_pandas(table):  # whose columns' names may be anything
        table = table.copy(deep=False)
        for place, numbers in parsed.items():
            table.isetitem(place, numbers)
    else:
        frame = nw.from_native(table, eager_only=True)
        named = {str(columns[place][0]): numbers for place, numbers in parsed.items()}
        table = frame.with_columns(**named).to_native()
    return table


def _reads_tables(estimator: Any) -> bool:
    return isinstance(estimator, BagEstimator) and isinstance(estimator.model, Model | None)


def _numbers_of(name: Any, column: Any) -> Array | None:
    """Parse a column of numbers as text, if some are only digits. Give None for any other."""
    codes, cells, _ = read_column(column, name)
    has_digits = cells and declared_order(column) is None and any(map(str.isdigit, cells))
    if cells is None or not (has_digits and are_measurements(cells, name)):
        return None
    numbers = np.append(numbers_and_words(cells)[0], np.nan)
    return numbers[np.nan_to_num(codes, nan=-1).astype(np.intp)]
