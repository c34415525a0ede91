"""What calls give back: tables of NumPy arrays, which pandas, Polars and Arrow all take."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._clock import ClockKind
from ._native import CAUSES, Texts, to_arrow
from ._sources import Array, Column

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

_ROWS_SHOWN = 10
# By diff and by the cause's code, where -1 picks the last.
_EVENTS = np.array(["dwell", "enter", "exit"], object)
_CAUSES = np.array([*CAUSES, None], object)


class _Table:
    _names: tuple[str, ...] = ("query", "point", "distance")
    _clock: ClockKind = None

    query: NDArray[Any]
    """The queries' ids. In a search, these are the numbers of its rows."""
    point: NDArray[Any]
    """The points' ids."""
    distance: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.distance)

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a pandas DataFrame."""
        import pandas

        frame = pandas.DataFrame({name: getattr(self, name) for name in self._names})
        if self._clock == "utc":
            frame["time"] = frame["time"].dt.tz_localize("UTC")
        return frame

    def _arrow_column(self, name: str) -> tuple[str, Column, str]:
        array: Array = getattr(self, name)
        if array.dtype.kind == "M":
            return name, np.ascontiguousarray(array).view(np.int64), "utc" if self._clock == "utc" else "naive"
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

    def __init__(self, columns: tuple[Array, ...], clock: ClockKind, causes: Array | None) -> None:
        self.time, self.query, self.point, self.distance, self.diff = columns
        self._clock = clock
        if clock not in (None, "integers"):
            self.time = self.time.view("datetime64[ns]")
        if causes is not None:
            self.event, self.cause = _EVENTS[self.diff], _CAUSES[causes]
            self._names += ("event", "cause")


class Answers(_Table):
    """Neighbours as the arrays `query`, `point` and `distance`: by query, nearest first, and never padded."""

    def __init__(self, query: Array, point: Array, distance: Array) -> None:
        self.query, self.point, self.distance = query, point, distance


class Scores(Answers):
    """The answers of `search_then_push`, with `found` and `kth_distance` for each row of the call."""

    found: NDArray[np.int64]
    """How many neighbours each row found."""
    kth_distance: NDArray[np.float64]
    """The distance of each row's kth neighbour, or infinity where it found fewer."""
    changes: Changes
    """What the rows did to the answers of standing queries."""

    def __init__(self, answers: Answers, found: Array, kth_distance: Array, changes: Changes) -> None:
        super().__init__(answers.query, answers.point, answers.distance)
        self.found, self.kth_distance, self.changes = found, kth_distance, changes

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nkth_distance: {np.array2string(self.kth_distance, threshold=_ROWS_SHOWN)}"
