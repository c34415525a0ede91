"""Turns what users hold into the positions of a metric: a matrix, texts, hashes or shapes."""

from typing import Any, TypeAlias

import numpy as np

from ._native import Geometries, Texts, check_system, is_longitude_first, look_like_degrees, system_of
from ._seen import Seen
from ._settings import TEXT_METRICS
from ._shapes import Outline, geojson, read_shapes
from ._sources import (
    Array,
    Column,
    Table,
    Values,
    first_row,
    flat,
    packed,
    read_column,
    read_records,
    read_table,
    required_texts,
)

Places: TypeAlias = Column | list[Outline]

_CHOOSE = 'give the engine the metric "haversine", or "euclidean" to take them as a plane'


def read_positions(source: Any, metric: str, length: int | None, seen: Seen, *, of_points: bool) -> tuple[Places, Seen]:
    """`length` is the number of coordinates, once that is known."""
    if metric in TEXT_METRICS:
        texts = flat(read_column(source), "positions", "texts")
        return required_texts(texts, "positions", f"texts under {metric}"), seen
    if metric == "hamming":
        return _read_hashes(source, seen)
    if type(source) is np.ndarray and source.dtype.kind == "f":
        return _matrix(source, length), seen
    crs = getattr(source, "crs", None)
    system = system_of(crs.to_json()) if crs is not None and hasattr(crs, "to_json") else None
    if (described := geojson(source)) is not None:
        source = described.get("features", ()) if described["type"] == "FeatureCollection" else [described]
    elif (table := read_table(source) or _records(source)) is not None:
        source, seen = _from_table(table, metric, seen)
    elif not isinstance(source, list | tuple | np.ndarray):
        source, seen = _from_table([("", read_column(source))], metric, seen)
    if isinstance(source, np.ndarray) and source.dtype == object:
        source = source.tolist()
    if isinstance(source, Geometries):
        system = source.system
    elif not (isinstance(source, list | tuple) and source and geojson(source[0]) is not None):
        return _matrix(_numbers(source, length), length), seen
    if not (metric == "haversine" or metric == "euclidean" and length in (2, None)):
        raise ValueError("geometries need the metric haversine, or euclidean in 2 dimensions")
    if system is not None and check_system(system, seen.system, metric == "haversine") and seen.has_default_metric:
        raise ValueError(f"the geometries are in degrees: {_CHOOSE}")
    places = read_shapes(source, on_globe=metric == "haversine", of_points=of_points)
    return places, seen._replace(system=system or seen.system)


def _records(source: Any) -> Table | None:
    is_plain = isinstance(source, list | tuple) and source and isinstance(source[0], dict) and not geojson(source[0])
    return read_records(source) if is_plain else None


def _unlisted(values: Values) -> Array:
    """A column as an array, which for Arrow's lists is a matrix."""
    if values.kind == "lists":
        numbers, lengths = values.data
        if (row := first_row((lengths < 0) | (lengths != lengths[:1]))) is not None:
            problem = "is missing" if lengths[row] < 0 else f"has {lengths[row]} dimensions, not {lengths[0]}"
            raise ValueError(f"row {row}: the position {problem}")
        return np.reshape(numbers, (len(lengths), lengths[0] if len(lengths) else 1))
    if values.kind == "gaps":
        raise ValueError(f"row {values.data.first_missing()}: a coordinate is missing")
    if values.kind == "decimals":
        return np.array([float(values.data[row] or "nan") for row in range(len(values.data))])
    if not isinstance(values.data, np.ndarray):
        raise ValueError(
            f"positions must be numbers here, and not {values.data if values.kind == 'other' else 'texts'}"
        )
    return values.data


def _in_order(names: list[str], metric: str, seen: Seen) -> list[str]:
    """The names in the order of the coordinates."""
    if len(set(names)) < len(names):
        raise ValueError(f"two columns of positions have one name, among {names!r:.300}")
    if seen.columns is not None and set(names) == set(seen.columns):
        return list(seen.columns)
    if len(names) == 2 and seen.has_default_metric and look_like_degrees(*names):
        raise ValueError(f"the columns {names} look like degrees: {_CHOOSE}")
    if metric == "haversine" and len(names) == 2:
        is_swapped = is_longitude_first(*names)
        if is_swapped is None:
            raise ValueError(f"the columns {names} seem to have the longitude first: call them lon and lat")
        # Names that tell the two angles apart need no earlier table to go by.
        if seen.columns is None or is_swapped or is_longitude_first(*names[::-1]):
            return names[::-1] if is_swapped else names
    if seen.columns is not None:
        new, lost = sorted(set(names) - set(seen.columns)), sorted(set(seen.columns) - set(names))
        raise ValueError(
            f"these positions have the columns {new!r:.300} where the first table had {lost!r:.300}: "
            "rename them, or give a matrix"
        )
    return names


def _from_table(table: Table, metric: str, seen: Seen) -> tuple[Array | Geometries, Seen]:
    if declared := [values.data for _, values in table if values.kind == "geometries"]:
        if len(declared) > 1:
            raise ValueError("the table has several columns of geometries: give one")
        return declared[0], seen
    columns = [_unlisted(values) for _, values in table]
    if len(columns) == 1 and (columns[0].ndim > 1 or columns[0].dtype == object or not table[0][0]):
        return columns[0], seen
    if len(sizes := {column.shape for column in columns}) != 1 or columns[0].ndim != 1:
        raise ValueError(f"the columns of positions must be numbers of one length, and have the shapes {sorted(sizes)}")
    for (name, _), column in zip(table, columns, strict=True):
        if column.dtype.kind in "MmUS":
            raise ValueError(f"positions must be numbers here, and the column {name!r} is {column.dtype}")
    names = [name for name, _ in table]
    by_name, ordered = dict(zip(names, columns, strict=True)), _in_order(names, metric, seen)
    return np.array([by_name[name] for name in ordered]).T, seen._replace(columns=seen.columns or ordered)


def _numbers(source: Any, length: int | None) -> Array:
    if isinstance(source, np.ndarray):
        if source.dtype.kind in "cMmUS":
            raise ValueError(f"positions must be real numbers here, and not {source.dtype}")
        return np.ma.filled(source.astype(np.float64), np.nan) if np.ma.isMaskedArray(source) else source
    try:
        return np.array(source, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(_blame(source, length) or f"positions must be a matrix of numbers: {error}") from None


def _blame(rows: Any, length: int | None) -> str | None:
    """Says which row keeps a list from being a matrix."""
    for row, position in enumerate(rows):
        try:
            size = np.array(position, np.float64).size
        except (TypeError, ValueError, OverflowError):
            size = None
        if size is None or position is None:
            return f"row {row}: the position must be numbers, and is {position!r:.60}"
        length = length or size
        if size != length:
            return f"row {row}: the position has {size} dimensions, not {length}"
    return None


def _matrix(array: Array, length: int | None) -> Array:
    """In the narrower of the two float types that holds the numbers exactly."""
    if array.ndim == 1 and (length is not None or array.size == 0):
        array = array.reshape((-1, 1) if length == 1 or array.size == 0 else (1, -1))
    if array.ndim != 2 or array.shape[1] == 0:
        hint = ": a flat list needs the engine's dimensions" if array.ndim == 1 else ""
        raise ValueError(f"positions must be a matrix with a row for each, and have the shape {array.shape}{hint}")
    return packed(array, np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def _read_hashes(source: Any, seen: Seen) -> tuple[Column, Seen]:
    table = read_table(source)
    if table and len(table) > 1:
        matrix, seen = _from_table(table, "hamming", seen)
        return _hashes(Values(matrix)), seen
    return _hashes(table[0][1] if table else read_column(source)), seen


def _hashes(values: Values) -> Column:
    """An integer gives the bits of its type, the highest first, so that it equals its hexadecimal text."""
    wanted = "integers, booleans, bytes or hexadecimal texts under hamming"
    hashes = values.data if isinstance(values.data, Texts) and values.kind != "decimals" else _unlisted(values)
    if isinstance(hashes, Texts) or hashes.dtype.kind == "U" or hashes.size and isinstance(hashes.flat[0], str):
        return required_texts(flat(Values(hashes), "positions", wanted), "positions", wanted)
    if hashes.dtype == object and hashes.size:
        hashes = _stacked_hashes(hashes, wanted)
    if hashes.size == 0 and len(hashes) == 0:
        return np.empty((0, 1), np.uint8)
    if hashes.dtype.kind not in "iubS" or hashes.ndim > 2 or hashes.size == 0:
        raise ValueError(f"positions must be {wanted}, and are {hashes.dtype} in the shape {hashes.shape}")
    if hashes.dtype.kind == "b":
        return np.ascontiguousarray(np.packbits(np.atleast_2d(hashes), axis=1))
    return packed(hashes.reshape(len(hashes), -1), hashes.dtype.newbyteorder(">")).view(np.uint8)


def _stacked_hashes(objects: Array, wanted: str) -> Array:
    """A row that is a list of Python's integers holds bytes."""
    rows: list[Array] = []
    for row, value in enumerate(objects):
        try:
            is_typed = isinstance(value, np.ndarray) or isinstance(value[0], bool)
            rows.append(np.asarray(value) if is_typed else np.frombuffer(bytes(value), np.uint8))
        except (TypeError, ValueError, LookupError):
            raise ValueError(f"row {row}: positions must be {wanted}, and this is {value!r:.60}") from None
        if (rows[row].shape, rows[row].dtype) != (rows[0].shape, rows[0].dtype):
            raise ValueError(f"row {row}: the hash has {rows[row].nbytes} bytes, not {rows[0].nbytes}")
    return np.array(rows)
