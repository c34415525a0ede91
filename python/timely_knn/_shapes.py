"""Reads geometries through `__geo_interface__`, from GeoJSON mappings, or from GeoArrow."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ._native import Geometries
from ._sources import Array

# A GeoJSON type, and the paths of each polygon. Points and lines have all their paths as one polygon's.
Outline: TypeAlias = tuple[str, list[list[Array]]]

# How many lists go around the coordinates to make them those of a MultiPolygon.
_MISSING_LEVELS = {"Point": 3, "MultiPoint": 2, "LineString": 2, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 0}


def geojson(source: Any) -> Mapping[str, Any] | None:
    described = getattr(source, "__geo_interface__", source)
    return described if isinstance(described, Mapping) and isinstance(described.get("type"), str) else None


def _path(corners: Any) -> Array:
    path = np.array([corner[:2] for corner in corners if len(corner)], np.float64)
    return path.reshape(len(path), 2)


def _outline(row: int, source: Any) -> Outline:
    geometry = geojson(source)
    if geometry is not None and geometry["type"] == "Feature":
        geometry = geojson(geometry.get("geometry"))
    if geometry is None:
        raise ValueError(f"row {row}: {source!r:.60} stands among geometries, and is none")
    kind, polygons = geometry["type"], geometry.get("coordinates")
    if kind not in _MISSING_LEVELS:
        raise ValueError(f"row {row}: a geometry must be one of {', '.join(_MISSING_LEVELS)}, and this is a {kind}")
    nested: Any = polygons
    for _ in range(_MISSING_LEVELS[kind]):
        nested = [nested]
    try:
        return kind, [[_path(path) for path in paths] for paths in nested]
    except (TypeError, ValueError, KeyError, OverflowError):
        raise ValueError(f"row {row}: the coordinates are not those of a {kind}") from None


def read_shapes(sources: Any, *, on_globe: bool, of_points: bool) -> Array | list[Outline]:
    """Single points come as a matrix, which on the globe has the latitude first."""
    if not isinstance(sources, Geometries):
        outlines = [_outline(row, source) for row, source in enumerate(sources)]
    elif isinstance(read := sources.read(), np.ndarray):
        return np.ascontiguousarray(read[:, ::-1] if on_globe else read)
    else:
        outlines = [(kind, [[_path(path) for path in paths] for paths in polygons]) for kind, polygons in read]
    shaped = [row for row, (kind, polygons) in enumerate(outlines) if kind != "Point" or not len(polygons[0][0])]
    if not shaped:
        matrix = np.array([polygons[0][0][0] for _, polygons in outlines]).reshape(-1, 2)
        return np.ascontiguousarray(matrix[:, ::-1] if on_globe else matrix)
    if of_points:
        raise ValueError(f"row {shaped[0]}: only a query can be a shape, and a point must be a single point")
    return outlines
