"""Groups, attributes, limits and conditions, as the native half takes them."""

import datetime
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._kinds import Kind, Kinds, kind_of
from ._native import Texts
from ._sources import (
    Array,
    Column,
    Table,
    Values,
    check_length,
    first_row,
    fixed_width_texts,
    flat,
    is_missing,
    is_one,
    packed,
    read_column,
    read_records,
    read_table,
)

Labels: TypeAlias = tuple[list[Column], list[tuple[str, Column]]]
Asks: TypeAlias = tuple[Array, Array | None, Column | None, Sequence[str]]


def _date_texts(dates: Array) -> Array:
    """ISO 8601. Each date has the fewest digits that hold it, whatever the array's unit."""
    texts = np.datetime_as_string(dates)
    if np.datetime_data(dates.dtype)[0] not in ("Y", "M", "W", "D"):
        seconds = dates.astype("datetime64[s]")
        texts = np.where(seconds == dates, np.datetime_as_string(seconds), np.char.rstrip(texts, "0"))
    return np.where(np.isnat(dates), "", texts)


def _spell(_row: int, value: Any) -> str | None:
    """Lists, shapes and other things that a condition cannot compare are missing."""
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() and abs(float(value)) < 1e19 else str(value)
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | np.datetime64):
        return str(_date_texts(np.array([np.datetime64(value)]))[0])
    if isinstance(value, bytes):
        return value.hex()
    is_plain = isinstance(value, numbers.Number) or is_one(value) and not hasattr(type(value), "__geo_interface__")
    return str(value) if is_plain else None


def _cells(data: Column) -> Column:
    if isinstance(data, Texts):
        return data
    match data.dtype.kind:
        case "i":
            return packed(data, np.int64)
        case "u":
            return packed(data, np.uint64 if data.itemsize == 8 else np.int64)
        case "f":
            return Texts.from_floats(packed(data, np.float32 if data.itemsize <= 4 else np.float64))
        case "b":
            return fixed_width_texts(np.where(data, "true", "false"))
        case "M":
            return fixed_width_texts(_date_texts(data))
        case "U" | "S":
            return fixed_width_texts(data.astype(str))
    return Texts.from_objects(data, _spell)


def _is_plain(values: Values) -> bool:
    return values.kind not in ("lists", "geometries", "other") and (
        isinstance(values.data, Texts) or values.data.ndim == 1
    )


def _checked(table: Table, source: Any, rows: int, what: str) -> list[tuple[str, Column]]:
    """In a mapping, one value stands for every row."""
    shared = _shared_names(source)
    columns = []
    for name, values in table:
        data = flat(values, what, "numbers or texts")
        if name not in shared:
            check_length(data, rows, f"{what} {name!r}" if name else what)
        columns.append((name, _cells(data)))
    return columns


def _shared_names(source: Any) -> set[str]:
    if not isinstance(source, Mapping):
        return {""} if is_one(source) else set()
    names = {str(name) for name, value in source.items() if is_one(value)}
    nested = ((name, value) for name, value in source.items() if isinstance(value, Mapping))
    return names | {f"{name}.{inner}" for name, value in nested for inner in _shared_names(value)}


def read_labels(group: Any, attributes: Any, rows: int) -> tuple[Labels, Kinds]:
    groups, columns = [], []
    kinds: dict[str, Kind] = {}
    if group is not None:
        table = read_table(group) or [("", read_column(group))]
        for _, values in table:
            if (
                isinstance(values.data, np.ndarray)
                and values.data.dtype == object
                and not all(map(is_one, values.data))
            ):
                raise ValueError("group must be numbers or texts, or a table for a group of several columns")
        groups = [column for _, column in _checked(table, group, rows, "group")]
    if attributes is not None:
        named = read_table(attributes)
        if named is None and isinstance(attributes, list | tuple):
            named = read_records(attributes) if attributes else []
        if named is None or any(not name for name, _ in named):
            raise ValueError("attributes must be a data frame, a mapping of names to columns, or a list of mappings")
        named = [column for column in named if _is_plain(column[1])]
        columns = _checked(named, attributes, rows, "the attribute")
        kinds = {name.lower(): kind for name, values in named if (kind := kind_of(values))}
    return (groups, columns), kinds


def read_numbers(source: Any, rows: int, what: str) -> Array:
    """NaN stands for none."""
    if source is None or type(source) is int and abs(source) < 2**53:
        return np.array([source], np.float64)
    values = read_column(source)
    data = flat(values, what, "numbers")
    if not is_one(source):
        check_length(data, rows, what)
    elif is_missing(source):
        raise ValueError(f"{what} is not a number")
    if isinstance(data, np.ndarray) and data.dtype.kind in "iuf":
        return data.astype(np.float64)
    cells = [data[row] for row in range(len(data))]
    for row, cell in enumerate(cells):
        is_number = (
            values.kind in ("gaps", "decimals")
            or isinstance(cell, int | float | np.integer | np.floating)
            and not isinstance(cell, bool)
        )
        if not (is_missing(cell) or is_number):
            raise ValueError(f"row {row}: {what} must be a number, and is {cell!r:.60}")
    return np.array([np.nan if cell is None or is_missing(cell) else float(str(cell)) for cell in cells])


def read_asks(k: Any, radius: Any, where: Any, rows: int, names: Sequence[str] | None) -> Asks:
    """`names` are those of the points' attributes."""
    ks = read_numbers(k, rows, "k")
    if (type(k) is not int or k < 1) and (row := first_row((ks < 1) | (np.floor(ks) < ks))) is not None:
        raise ValueError(f"row {row}: k is {ks[row]:g}, and must be a whole number from 1")
    conditions = None
    if where is not None:
        [(_, conditions)] = _checked([("", read_column(where))], where, rows, "where")
    radii = None if radius is None else read_numbers(radius, rows, "radius")
    return ks, radii, conditions, names if names and where is not None else ()
