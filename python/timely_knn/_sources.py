"""Reads columns and tables from Python, NumPy, pandas and Arrow, without importing a library that is not in use."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._native import Texts, from_arrow

Array: TypeAlias = NDArray[Any]
Column: TypeAlias = Array | Texts


class Values(NamedTuple):
    """A column. `kind` is one of those that `from_arrow` gives, and `data` is usually an array or `Texts`."""

    data: Any
    kind: str = "values"


Table: TypeAlias = list[tuple[str, Values]]


def is_one(value: Any) -> bool:
    """Whether it is a single value, and not a column of them."""
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not (hasattr(value, "__iter__") or _is_arrow(value))


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(np.isnan(value))
    pandas = sys.modules.get("pandas")
    return value is None or pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_integer(kind: type) -> bool:
    return issubclass(kind, int | np.integer) and not issubclass(kind, bool | np.timedelta64)


def _is_arrow(source: object) -> bool:
    return hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__")


def _is_pandas(source: object, *names: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(source, getattr(pandas, name)) for name in names)


def from_objects(values: Sequence[Any] | Array) -> Array:
    """Integers become an array of them. NumPy would round some, and make texts of numbers that stand among texts."""
    if all(map(is_integer, set(map(type, values)))):
        numbers = list(map(int, values))
        least, most = min(numbers, default=0), max(numbers, default=0)
        if least >= -(2**63) and most < 2**63:
            return np.array(numbers, np.int64)
        if least >= 0 and most < 2**64:
            return np.array(numbers, np.uint64)
    return np.fromiter(values, object, len(values))


def _from_pandas(series: Any) -> Values:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return read_column(series.to_numpy())
    if getattr(dtype, "tz", None) is not None:
        return Values(series.array.tz_convert(None).to_numpy(), "utc")
    if "pyarrow" in sys.modules and _is_arrow(series) and dtype.name != "geometry":
        return _only_column(_arrow_table(series))
    return read_column(series.to_numpy(object))


def _arrow_table(source: Any) -> Table:
    # Polars exports a column of its type Null with a buffer that Arrow's readers refuse.
    polars = sys.modules.get("polars")
    if polars is not None and isinstance(source, polars.DataFrame):
        source = source.cast({polars.Null: polars.Float64})
    elif polars is not None and isinstance(source, polars.Series) and source.dtype == polars.Null:
        source = source.cast(polars.Float64)
    return [(name, Values(data, kind)) for name, data, kind in from_arrow(source)]


def _only_column(table: Table) -> Values:
    return table[0][1] if len(table) == 1 else Values("a table", "other")


def read_column(source: Any) -> Values:
    """One value becomes a column of one. An array keeps its shape."""
    if isinstance(source, np.ndarray):
        if np.ma.isMaskedArray(source):
            return read_column(source.tolist())
        array = np.atleast_1d(np.asarray(source))
        return Values(from_objects(array) if array.dtype.kind in "OT" and array.ndim == 1 else array)
    if isinstance(source, list | tuple):
        return Values(from_objects(source))
    if isinstance(source, range) and max(abs(source.start), abs(source.stop)) < 2**53:
        return Values(np.arange(source.start, source.stop, source.step))
    if is_one(source):
        return Values(np.array([source]) if isinstance(source, np.generic) else from_objects([source]))
    if _is_pandas(source, "Series", "Index"):
        return _from_pandas(source)
    if _is_pandas(source, "DataFrame") or _is_arrow(source):
        return _only_column(read_table(source) or [])
    return read_column(np.asarray(source) if hasattr(source, "__array__") else list(source))


def read_table(source: Any) -> Table | None:
    """The named columns of a data frame, a mapping, a structured array or Arrow data. An Arrow array has no name."""
    if isinstance(source, Mapping) or _is_pandas(source, "DataFrame"):
        return [column for name, values in source.items() for column in _read_named(str(name), values)]
    if isinstance(source, np.ndarray):
        return [(name, read_column(source[name])) for name in source.dtype.names] if source.dtype.names else None
    if _is_arrow(source) and not _is_pandas(source, "Series"):
        return _arrow_table(source)
    return None


def _read_named(name: str, source: Any) -> Table:
    table = read_table(source)
    if table is None:
        values = read_column(source)
        table = read_records(values.data)
        if table is None:
            return [(name, values)]
    return [(f"{name}.{inner}" if inner else name, values) for inner, values in table]


def read_records(records: Any) -> Table | None:
    """The table of a list of mappings. A key that a record lacks is a missing value."""
    if not (isinstance(records, list | tuple) or isinstance(records, np.ndarray) and records.dtype == object):
        return None
    if not isinstance(next((record for record in records if not is_missing(record)), None), Mapping):
        return None
    rows = [record if isinstance(record, Mapping) else {} for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return read_table({name: [row.get(name) for row in rows] for name in names})


def flat(values: Values, what: str, wanted: str) -> Column:
    """The data of a column that has one plain value in each row."""
    data: Column = values.data
    if values.kind in ("lists", "geometries", "other") or isinstance(data, np.ndarray) and data.ndim != 1:
        raise ValueError(f"{what} must be {wanted}, one for each row")
    return data


def check_length(column: Column, rows: int, what: str) -> None:
    if len(column) != rows:
        raise ValueError(f"{what} has {len(column)} values, for {rows} rows")


def first_row(is_bad: Array) -> int | None:
    return int(is_bad.argmax()) if is_bad.any() else None


def packed(array: Array, dtype: Any) -> Array:
    """In row order and aligned, as the native half reads it. It is copied only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def fixed_width_texts(array: Array) -> Texts:
    """From an array of NumPy's dtype `U`."""
    width = max(1, array.itemsize // 4)
    return Texts.from_code_points(packed(array, f"U{width}").view(np.uint32).reshape(len(array), width))


def required_texts(data: Column, what: str, wanted: str) -> Texts:
    """The column, if it has a text in every row."""

    def refuse(row: int, value: object) -> None:
        if not is_missing(value):
            raise ValueError(f"row {row}: {what} must be {wanted}, and this is {value!r:.60}")

    if not isinstance(data, Texts):
        data = fixed_width_texts(data) if data.dtype.kind == "U" else Texts.from_objects(data, refuse)
    if (row := data.first_missing()) is not None:
        raise ValueError(f"row {row}: a value of {what} is missing")
    return data
