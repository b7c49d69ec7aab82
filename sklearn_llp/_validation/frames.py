"""Taking arrays out of containers, whichever data frame library they come from.

Frames and series are read through narwhals. Only pandas has indexes, which need their own code.
"""

from operator import length_hint
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_like_dataframe, is_pandas_like_series
from scipy import sparse

_TIMES = nw.Date, nw.Datetime, nw.Duration


def is_pandas(values: Any) -> bool:
    """Tell whether this is a pandas DataFrame or Series, and so has an index."""
    return is_pandas_like_dataframe(values) or is_pandas_like_series(values)


def index_of(values: Any) -> Any:
    return values.index if is_pandas(values) else None


def is_default(index: Any) -> bool:
    """Tell whether a pandas index is the 0, 1, 2, ... that nobody chose."""
    return index.name is None and (getattr(index, "start", 1), getattr(index, "step", 0)) == (0, 1)


def ids_of(values: Any) -> np.ndarray | None:
    """Give a pandas object's index, unless that only counts its rows."""
    return values.index.to_numpy() if is_pandas(values) and not is_default(values.index) else None


def columns_of(values: Any) -> list[tuple[Any, Any]] | None:
    """List a data frame's columns with their names. Return None for anything else."""
    if not isinstance(frame := _wrap(values), nw.DataFrame):
        return list(values.items()) if is_pandas_like_dataframe(values) else None
    return [(column.name, column.to_native()) for column in frame.iter_columns()]


def as_series(values: Any) -> nw.Series[Any] | None:
    return series if isinstance(series := _wrap(values), nw.Series) else None


def _wrap(values: Any) -> Any:
    pyarrow = get_pyarrow()
    if is_pandas_like_dataframe(values):
        return values  # narwhals refuses repeated names
    if pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    elif pyarrow and isinstance(values, pyarrow.RecordBatch):
        values = pyarrow.Table.from_batches([values])
    return nw.from_native(values, pass_through=True, allow_series=True, eager_only=True)


def indexable_rows(X: Any) -> Any:
    """Cast an Arrow table's string views, which polars exports and Arrow cannot pick rows of."""
    for place, field in enumerate(X.schema if nw.dependencies.is_pyarrow_table(X) else ()):
        if str(field.type) == "string_view":
            X = X.set_column(place, field.name, X[place].cast("large_string"))
    return X


def declared_order(column: Any) -> list[Any] | None:
    """List a categorical's levels, or none if its type has no order. Give None for other types."""
    dtype: Any = getattr(as_series(column), "dtype", None)
    # Of the unordered types, only pandas' keeps the order in which the user named them.
    if dtype == nw.Enum or str(getattr(column, "dtype", "")) == "category":
        return list((dtype if dtype == nw.Enum else column.dtype).categories)
    return [] if dtype == nw.Categorical else None


def as_array(values: Any, name: str) -> np.ndarray:
    """Convert to an array, without turning tuples into rows or numbers into strings."""
    if sparse.issparse(values):
        raise ValueError(f"{name} is sparse. Pass a dense array, from its toarray method.")
    if isinstance(values, list | tuple):
        are_rows = values and isinstance(values[0], list | np.ndarray)
        are_rows = are_rows and len({length_hint(row) for row in values}) == 1
        return np.asarray(values) if are_rows else as_objects(values)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if is_pandas(values) or (series := as_series(values)) is None:
        return np.asarray(values)
    # NumPy has no time zones, nested values or 128 bits, and would merge long integers with gaps.
    dtype = series.dtype
    if getattr(dtype, "time_zone", None):  # in local time, Python takes both 02:30 to be equal
        return as_objects(series.dt.convert_time_zone("UTC").to_list())
    has_gaps = series.null_count() and not (dtype.is_float() or dtype in _TIMES)
    is_foreign = dtype.is_nested() or dtype in (nw.Int128, nw.UInt128)
    return as_objects(series.to_list()) if has_gaps or is_foreign else np.asarray(values)


def as_matrix(frame: Any) -> np.ndarray | None:
    """Give a frame of plain numbers as floats, without a copy if it can. None for anything else."""
    if isinstance(wrapped := _wrap(frame), nw.DataFrame):
        are_floats = all(each.is_float() for each in wrapped.schema.values())
        return wrapped.to_numpy() if are_floats else None
    types = set(frame.dtypes) if is_pandas(frame) else {None}
    if not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
        return None
    return frame.to_numpy(np.float32 if np.result_type(*types) == np.float32 else np.float64)


def as_floats(column: Any) -> np.ndarray | None:
    """Convert a column whose type is a number or a time, in seconds. Return None for any other."""
    if (series := as_series(column)) is not None:
        if not (series.dtype.is_numeric() or series.dtype in (nw.Boolean, *_TIMES)):
            return None
        is_foreign = series.dtype in (nw.Decimal, nw.Int128, nw.UInt128)
        column = (series.cast(nw.Float64) if is_foreign else series).to_numpy()
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "s")
    return column.astype(float, copy=False) if column.dtype.kind in "biuf" else None


def as_objects(values: Any) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))
