"""Taking arrays out of containers. No other module knows a data frame library.

Frames and series are read through narwhals. Only pandas has indexes, which need their own code.
"""

import datetime
from itertools import islice
from operator import length_hint
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse


def is_pandas(values: Any) -> bool:
    """Tell whether this is a pandas DataFrame or Series, and so has an index."""
    found = nw.dependencies
    return found.is_pandas_like_dataframe(values) or found.is_pandas_like_series(values)


def index_of(values: Any) -> Any:
    return values.index if is_pandas(values) else None


def ids_of(values: Any) -> np.ndarray | None:
    """Give a pandas object's index, unless that only counts its rows."""
    index = index_of(values)
    if index is None or (index.name is None and getattr(index, "step", 0) == 1 and not index.start):
        return None
    return index.to_numpy()


def is_lazy_frame(values: Any) -> bool:
    return nw.dependencies.is_polars_lazyframe(values)


def columns_of(values: Any) -> list[tuple[Any, Any]] | None:
    """List a data frame's columns with their names. Return None for anything else."""
    if nw.dependencies.is_pandas_like_dataframe(values):
        return list(values.items())  # narwhals refuses repeated names
    frame = _wrap(values)
    if not isinstance(frame, nw.DataFrame):
        return None
    return [(column.name, column.to_native()) for column in frame.iter_columns()]


def as_series(values: Any) -> nw.Series[Any] | None:
    series = None if nw.dependencies.is_pandas_like_dataframe(values) else _wrap(values)
    return series if isinstance(series, nw.Series) else None


def _wrap(values: Any) -> Any:
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    elif pyarrow and isinstance(values, pyarrow.RecordBatch):
        values = pyarrow.Table.from_batches([values])
    return nw.from_native(values, pass_through=True, allow_series=True, eager_only=True)


def is_categorical(column: Any) -> bool:
    series = as_series(column)
    return series is not None and series.dtype in (nw.Categorical, nw.Enum)


def declared_order(column: Any) -> list[Any] | None:
    """List the categories of a column whose type gives them an order. Give None for any other."""
    series = as_series(column)
    if series is not None and series.dtype == nw.Enum:
        return list(series.dtype.categories)  # type: ignore[attr-defined]
    # Of the unordered types, only pandas' keeps the order in which the user named them.
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    return None if categories is None or not hasattr(categories, "tolist") else list(categories)


def holds_dates(column: Any) -> bool:
    if (series := as_series(column)) is not None and series.dtype in (nw.Date, nw.Datetime):
        return True
    kind = getattr(getattr(column, "dtype", None), "kind", "")
    cells = (getattr(each, "start_time", each) for each in islice(column, 100))
    return kind == "M" or (kind == "O" and any(isinstance(each, datetime.date) for each in cells))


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
    series = None if is_pandas(values) else as_series(values)
    # Long integers with gaps would otherwise become floats, and merge.
    if series is not None and series.null_count() and not _has_nan(series.dtype):
        return as_objects(series.to_list())
    if series is not None and series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return as_objects(series.to_list())
    return np.asarray(values)


def _has_nan(dtype: Any) -> bool:
    return dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration)


def zoned_times(column: Any, rows: np.ndarray) -> np.ndarray | None:
    """Return some rows of a column with a time zone, which NumPy drops. None for other columns."""
    series = as_series(column)
    if series is None or not getattr(series.dtype, "time_zone", None):
        return None
    # Fixed offsets, since Python takes the two 02:30 at the end of summer time to be equal.
    times = series[rows].to_list()
    return as_objects([time.replace(tzinfo=datetime.timezone(time.utcoffset())) for time in times])


def as_cells(column: Any) -> Any:
    """Return a column whose nested values, such as lists and structs, are one object a row."""
    series = None if is_pandas(column) else as_series(column)
    return (
        as_objects(series.to_list()) if series is not None and series.dtype.is_nested() else column
    )


def as_matrix(frame: Any) -> np.ndarray | None:
    """Give a frame of plain numbers as floats, without a copy if it can. None for anything else."""
    if nw.dependencies.is_pandas_like_dataframe(frame):
        types = set(frame.dtypes)
        if not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
            return None
        return frame.to_numpy(np.float32 if np.result_type(*types) == np.float32 else np.float64)
    frame = _wrap(frame)
    are_floats = isinstance(frame, nw.DataFrame) and all(
        each in (nw.Float32, nw.Float64) for each in frame.schema.values()
    )
    return frame.to_numpy() if are_floats else None


def as_floats(column: Any) -> np.ndarray | None:
    """Convert a column whose type is a number or a time, in seconds. Return None for any other."""
    if (series := as_series(column)) is not None:
        if series.dtype in (nw.Int64, nw.UInt64):
            # Arrow refuses to round what is over 2**53, and NumPy does not.
            numbers = series.fill_null(0).to_numpy().astype(float)
            return np.where(series.is_null().to_numpy(), np.nan, numbers)
        if series.dtype.is_numeric():
            series = series.cast(nw.Float64)
        elif series.dtype not in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration):
            return None
        column = series.to_numpy()
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "s")
    return column.astype(float, copy=False) if column.dtype.kind in "biuf" else None


def as_objects(values: Any) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))
