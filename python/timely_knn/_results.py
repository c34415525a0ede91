"""What calls give back: tables of NumPy arrays, which pandas, Polars and Arrow all take."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._ids import typed
from ._native import CAUSES, Texts, to_arrow
from ._seen import Seen
from ._settings import Settings
from ._sources import Array, Column, from_objects

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

# A call without rows gives no columns of cells.
NO_CELLS = np.empty(0, object)
_ROWS_SHOWN = 10
# By diff and by the cause's code, where -1 picks the last.
_EVENTS = np.array(["dwell", "enter", "exit"], object)
_SIDES = np.array(["left", "right", None], object)
_NO_MOMENT = np.iinfo(np.int64).min
_CAUSES = np.array([*CAUSES, None], object)


def _arrow_type(values: Array) -> str | None:
    """Of booleans, or of objects that are all of one type or None. Texts need none, nor integers of over 64 bits."""
    first = next((value for value in values if value is not None), None)
    if values.dtype == bool or isinstance(first, bool):
        return "Boolean"
    if isinstance(first, int):
        return {"i": "Int64", "u": "UInt64"}.get(from_objects([value or 0 for value in values]).dtype.kind)
    return None


class _Table:
    _names: tuple[str, ...]
    # The engine's own list, whose one item is what it has seen by now.
    _latest: list[Seen]
    _untyped: dict[str, Array]

    point: NDArray[Any]
    """The points' ids."""

    def _add(self, name: str, column: Array) -> None:
        vars(self)[name] = column
        self._names += (name,)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column by its name, such as "point.label"."""
        if name not in self._names:
            raise KeyError(name)
        column: Array = getattr(self, name)
        return column

    __iter__ = None

    def _hold(self, latest: list[Seen], **columns: Array) -> None:
        """A result without rows may come before the first id or time, so its columns take their types when they are read."""
        self._latest, self._untyped = latest, columns
        if len(columns["point"]):
            vars(self).update({name: self._typed(name) for name in columns})

    def _typed(self, name: str) -> Array:
        seen, column = self._latest[0], self._untyped[name]
        if name == "time":
            return column if seen.clock in (None, "integers") else column.view("datetime64[ns]")
        return typed(column, seen.query_ids if name == "query" else seen.point_ids)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in vars(self).get("_untyped", ()):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            return self._typed(name)

    def __len__(self) -> int:
        return len(self._untyped["point"])

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a pandas DataFrame."""
        import pandas

        frame = pandas.DataFrame({name: getattr(self, name) for name in self._names})
        for name in {"time", "closest_at"}.intersection(self._names) if self._latest[0].clock == "utc" else ():
            frame[name] = frame[name].dt.tz_localize("UTC")
        return frame

    def _arrow_column(self, name: str) -> tuple[str, Column, str | None]:
        array: Array = getattr(self, name)
        if array.dtype.kind == "M":
            years = array[~np.isnat(array)].astype("M8[Y]").view(np.int64) + 1970
            unit = "ns" if array.dtype == "M8[ns]" or ((years > 1677) & (years < 2262)).all() else "us"
            zone = ', "UTC"' if self._latest[0].clock == "utc" else ""
            return name, np.ascontiguousarray(array, f"M8[{unit}]").view(np.int64), f"Timestamp({unit}{zone})"
        if array.dtype.kind in "Ob":
            texts = Texts.from_objects(array, lambda _row, value: None if value is None else str(value).lower())
            return name, texts, _arrow_type(array)
        return name, np.ascontiguousarray(array), None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's stream capsule, which `pyarrow.table` and `polars.DataFrame` ask for."""
        return to_arrow([self._arrow_column(name) for name in self._names])

    def __repr__(self) -> str:
        columns = [[name, *map(str, getattr(self, name)[:_ROWS_SHOWN])] for name in self._names]
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
        title = f"{type(self).__name__}, {len(self):,} row{'' if len(self) == 1 else 's'}"
        return "\n".join([title, *lines, *(["..."] if len(self) > _ROWS_SHOWN else [])])


class _Pairs(_Table):
    query: NDArray[Any]
    """The queries' ids. In a search, these are the numbers of its rows."""
    distance: NDArray[np.float64]
    closest_at: NDArray[Any]
    """If the engine looks ahead, the first moment of the distance: datetime64[ns], or float64 for integer times.

    It is NaT or NaN in rows that leave or cross.
    """

    def _add_moments(self, moments: Array, settings: Settings) -> None:
        if settings["ahead"] is not None:
            are_dates = self._latest[0].clock != "integers"
            self._add(
                "closest_at", moments.view("M8[ns]") if are_dates else np.where(moments == _NO_MOMENT, np.nan, moments)
            )


class Changes(_Pairs):
    """What a call did to the answers of standing queries, as the arrays `time`, `query`, `point`, `distance`, `diff`.

    Rows go by time, then query, then departures before arrivals, so they can be applied one by one. An engine with
    `emit="events"` gives only entries, exits and dwells, and has the arrays `event` and `cause` too.
    """

    _names: tuple[str, ...] = ("time", "query", "point", "distance", "diff")

    time: NDArray[Any]
    """int64, or datetime64[ns] in UTC."""
    diff: NDArray[np.int64]
    """1 where the point joined the answer, -1 where it left, and 0 for a dwell or a crossing."""
    event: NDArray[np.object_]
    """`enter`, `exit`, `dwell` or `cross`."""
    cause: NDArray[np.object_]
    """`new`, `moved`, `deleted`, `expired`, `query` or `others`, and None for a dwell."""
    side: NDArray[np.object_]
    """With crossings, where a path came out of a line: `left` or `right`, looking along the line. Otherwise None."""

    def __init__(self, columns: tuple[Array, ...], latest: list[Seen], settings: Settings) -> None:
        time, query, point, self.distance, self.diff, causes, sides, moments = columns
        self._hold(latest, time=time, query=query, point=point)
        if settings["emit"] == "events":
            self._add("event", _EVENTS[self.diff])
            self._add("cause", _CAUSES[causes])
        self._add_moments(moments, settings)
        if settings["crossings"]:
            self.event[(self.diff == 0) & (causes >= 0)] = "cross"
            self._add("side", _SIDES[sides])


class Answers(_Pairs):
    """Neighbours as the arrays `query`, `point` and `distance`: by query, nearest first, and never padded.

    Each attribute that a search keeps is a column too, such as `answers["point.label"]`.
    """

    _names: tuple[str, ...] = ("query", "point", "distance")

    def __init__(
        self, query: Array, columns: tuple[Any, ...], keep: list[str], latest: list[Seen], settings: Settings
    ) -> None:
        point, self.distance, found, _, moments, kept = columns[:6]
        self.query = query.repeat(found)
        self._hold(latest, point=point)
        self._add_moments(moments, settings)
        for name, texts in zip_longest(keep, kept, fillvalue=NO_CELLS):
            self._add(f"point.{name}", latest[0].typed(str(name), texts))


class Points(_Table):
    """The live points by id, as the arrays `point` and `position`, and a column such as "point.label" for each attribute.

    As a table, it has a column for each coordinate.
    """

    _names: tuple[str, ...] = ("point",)

    position: NDArray[Any]
    """A matrix of float64 with a row for each point, or their texts. A hash is hexadecimal."""

    def __init__(self, point: Array, position: Array, attributes: dict[str, Array], latest: list[Seen]) -> None:
        self._hold(latest, point=point)
        self.position = position
        if position.ndim == 1:
            self._names += ("position",)
        for axis, column in enumerate(position.T if position.ndim == 2 else ()):
            self._add(f"position.{(latest[0].columns or range(position.shape[1]))[axis]}", column)
        for name, texts in attributes.items():
            self._add(f"point.{name}", latest[0].typed(name, texts))


class Scores(Answers):
    """The answers of `search_then_push`, with `found` and `kth_distance` for each row of the call."""

    found: NDArray[np.int64]
    """How many neighbours each row found."""
    kth_distance: NDArray[np.float64]
    """The distance of each row's kth neighbour, or infinity where it found fewer."""
    vote: NDArray[Any]
    """If it was asked for, the commonest value among each row's neighbours. Among equals it is that of the nearest."""
    mean: NDArray[np.float64]
    """If it was asked for, the mean of each row's neighbours' numbers, or NaN."""
    changes: Changes
    """What the rows did to the answers of standing queries."""

    def __init__(self, answers: Answers, found: Array, kth_distance: Array, changes: Changes) -> None:
        vars(self).update(vars(answers))
        self.found, self.kth_distance, self.changes = found, kth_distance, changes

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nkth_distance: {np.array2string(self.kth_distance, threshold=_ROWS_SHOWN)}"
