"""Velocities, as the native half takes them."""

import os.path
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ._labels import read_numbers
from ._settings import Settings
from ._sources import Array, packed, read_table

# A matrix, and the unit of its first column if its second is a course.
Velocities: TypeAlias = tuple[Array, str | None] | None


def _by_axis(velocities: Any, axes: Sequence[str]) -> Any:
    """A table's columns in the order of the `axes`, if their names end with those or start with them, as vx and vy do."""
    table = read_table(velocities) or []
    names, axes = [name.lower() for name, _ in table], [axis.lower() for axis in axes]
    start, end = (len(os.path.commonprefix([name[::step] for name in names])) for step in (1, -1))
    for cores in (names, [name[start:] for name in names], [name[: len(name) - end] for name in names]):
        if axes and sorted(cores) == sorted(axes):
            return np.column_stack([table[cores.index(axis)][1].data for axis in axes])
    return velocities


def read_velocities(
    velocities: Any, speed: Any, course: Any, unit: Any, places: Any, axes: Sequence[str] | None, settings: Settings
) -> Velocities:
    """`axes` are the names of the coordinates."""
    on_course = [part is not None for part in (speed, course, unit)]
    if velocities is None and not any(on_course):
        return None
    if settings["ahead"] is None:
        raise ValueError("a velocity needs an engine that looks ahead: see ahead")
    rows = len(places)
    if settings["metric"] == "haversine":
        if velocities is not None or not all(on_course):
            raise ValueError("on the globe, a velocity is speed, course and speed_unit, all three")
        columns = [
            np.broadcast_to(read_numbers(*given), rows) for given in ((speed, rows, "speed"), (course, rows, "course"))
        ]
        return np.column_stack(columns), str(unit)
    if any(on_course):
        raise ValueError("speed and course need the metric haversine: in the plane, give velocities")
    shape = places.shape if isinstance(places, np.ndarray) else (rows, 2)
    try:
        matrix = np.array(_by_axis(velocities, axes or ()), np.float64)
        if matrix.size and matrix.shape[-1:] != shape[1:]:
            raise ValueError
        return packed(np.broadcast_to(matrix, shape), np.float64) if rows else np.empty(shape), None
    except (TypeError, ValueError):
        raise ValueError(f"velocities must be numbers in the shape of the positions, {shape}") from None
