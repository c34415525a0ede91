"""What calls give back: tables of NumPy arrays, which pandas, Polars and Arrow all take."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._ids import typed
from ._native import CAUSES, Texts, to_arrow
from ._seen import Seen
from ._sources import Array, Column

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

_ROWS_SHOWN = 10
# By diff and by the cause's code, where -1 picks the last.
_EVENTS = np.array(["dwell", "enter", "exit"], object)
_CAUSES = np.array([*CAUSES, None], object)


class _Table:
    _names: tuple[str, ...] = ("query", "point", "distance")
    # The engine's own list, whose one item is what it has seen by now.
    _latest: list[Seen]
    _untyped: dict[str, Array]

    query: NDArray[Any]
    """The queries' ids. In a search, these are the numbers of its rows."""
    point: NDArray[Any]
    """The points' ids."""
    distance: NDArray[np.float64]

    def _hold(self, latest: list[Seen], **columns: Array) -> None:
        """A result without rows may come before the first id or time, so its columns take their types when they are read."""
        self._latest, self._untyped = latest, columns
        if len(self):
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
        return len(self.distance)

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a pandas DataFrame."""
        import pandas

        frame = pandas.DataFrame({name: getattr(self, name) for name in self._names})
        if "time" in self._names and self._latest[0].clock == "utc":
            frame["time"] = frame["time"].dt.tz_localize("UTC")
        return frame

    def _arrow_column(self, name: str) -> tuple[str, Column, str]:
        array: Array = getattr(self, name)
        if array.dtype.kind == "M":
            return (
                name,
                np.ascontiguousarray(array).view(np.int64),
                "utc" if self._latest[0].clock == "utc" else "naive",
            )
        return name, Texts.from_objects(array, lambda _row, _none: None) if array.dtype == object else array, "values"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's stream capsule, which `pyarrow.table` and `polars.DataFrame` ask for."""
        return to_arrow([self._arrow_column(name) for name in self._names])

    def __repr__(self) -> str:
        columns = [[name, *map(str, getattr(self, name)[:_ROWS_SHOWN])] for name in self._names]
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
        title = f"{type(self).__name__}, {len(self):,} row{'' if len(self) == 1 else 's'}"
        return "\n".join([title, *lines, *(["..."] if len(self) > _ROWS_SHOWN else [])])


class Changes(_Table):
    """What a call did to the answers of standing queries, as the arrays `time`, `query`, `point`, `distance`, `diff`.

    Rows go by time, then query, then departures before arrivals, so they can be applied one by one. An engine with
    `emit="events"` gives only entries, exits and dwells, and has the arrays `event` and `cause` too.
    """

    _names: tuple[str, ...] = ("time", "query", "point", "distance", "diff")

    time: NDArray[Any]
    """int64, or datetime64[ns] in UTC."""
    diff: NDArray[np.int64]
    """1 where the point joined the answer, -1 where it left, and 0 for a dwell."""
    event: NDArray[np.object_]
    """`enter`, `exit` or `dwell`."""
    cause: NDArray[np.object_]
    """`new`, `moved`, `deleted`, `expired`, `query` or `others`, and None for a dwell."""

    def __init__(self, columns: tuple[Array, ...], latest: list[Seen], causes: Array | None) -> None:
        time, query, point, self.distance, self.diff = columns
        self._hold(latest, time=time, query=query, point=point)
        if causes is not None:
            self.event, self.cause = _EVENTS[self.diff], _CAUSES[causes]
            self._names += ("event", "cause")


class Answers(_Table):
    """Neighbours as the arrays `query`, `point` and `distance`: by query, nearest first, and never padded."""

    def __init__(self, query: Array, point: Array, distance: Array, latest: list[Seen]) -> None:
        self.query, self.distance = query, distance
        self._hold(latest, point=point)


class Scores(Answers):
    """The answers of `search_then_push`, with `found` and `kth_distance` for each row of the call."""

    found: NDArray[np.int64]
    """How many neighbours each row found."""
    kth_distance: NDArray[np.float64]
    """The distance of each row's kth neighbour, or infinity where it found fewer."""
    changes: Changes
    """What the rows did to the answers of standing queries."""

    def __init__(self, answers: Answers, found: Array, kth_distance: Array, changes: Changes) -> None:
        vars(self).update(vars(answers))
        self.found, self.kth_distance, self.changes = found, kth_distance, changes

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nkth_distance: {np.array2string(self.kth_distance, threshold=_ROWS_SHOWN)}"
