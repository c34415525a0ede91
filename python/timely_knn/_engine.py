"""The engine's methods. Each reads its arguments, makes one native call, and names the columns that come back."""

import datetime
import os
import threading
from collections.abc import Callable
from typing import Any, BinaryIO, Self, TypeAlias, TypeVar

import numpy as np

from . import _clock, _ids, _saving
from ._clock import ClockKind, Duration
from ._labels import read_asks, read_labels
from ._native import Session
from ._positions import Places, read_positions
from ._results import Answers, Changes, Scores
from ._seen import Seen
from ._settings import Backend, Emit, Metric, Settings, read_length, read_resources, read_settings
from ._sources import Array, Column, check_length, is_one

# The forms that these may take are too many for a useful type. The manual lists them.
Positions: TypeAlias = Any
OneOrEach: TypeAlias = Any
Table: TypeAlias = Any

_Result = TypeVar("_Result")


class Engine:
    """Standing queries over a window of points, with exact answers.

    Calls apply in order. A bad one raises ValueError and changes nothing. Threads may share an engine, and take turns.

    Args:
        metric: euclidean, manhattan, cosine or dot for vectors; haversine for latitudes and longitudes, in metres;
            levenshtein, osa or jaccard for texts; hamming for hashes. By default it is euclidean, and degrees are refused.
        dimensions: The length of a vector, or the bits of a hash. By default the first positions settle it.
        window: How long a point stays after its latest push: an integer, or a timedelta if times are datetimes.
        last: Keeps the points of the last so many rows instead. With neither, points stay until they are deleted.
        fold: "case", "accents" or "case,accents": the differences between texts that do not count.
        emit: "changes" reports every change to an answer. "events" reports entries and exits, with their causes.
        exit_margin: A point that has entered a radius exits only beyond the radius plus this. It implies events.
        dwell: A point that is still inside this long after it entered gets a dwell event. It implies events.
        workers: The number of threads. It never changes the results.
        backend: "auto", "cpu" or "vulkan": where long vectors are filtered. It never changes the results.
    """

    extra: bytes
    """The bytes that were saved with the engine, if it was loaded."""

    def __init__(
        self,
        metric: Metric | None = None,
        *,
        dimensions: int | None = None,
        window: Duration | None = None,
        last: int | None = None,
        fold: str | None = None,
        emit: Emit | None = None,
        exit_margin: float | None = None,
        dwell: Duration | None = None,
        workers: int = 1,
        backend: Backend = "auto",
    ) -> None:
        chosen = "euclidean" if metric is None else metric
        settings, clock = read_settings(chosen, fold, window, last, emit, exit_margin, dwell)
        seen = Seen(clock, has_default_metric=metric is None)
        self._start(settings, seen, read_resources(workers, backend), read_length(dimensions, chosen))

    def _start(
        self,
        settings: Settings,
        seen: Seen,
        resources: dict[str, object],
        length: int | None,
        saved: tuple[dict[str, Any], list[tuple[bool, list[str]]], BinaryIO] | None = None,
    ) -> None:
        self._session = Session({**settings, **resources}, length, saved)
        self._settings, self._resources, self._latest, self._length = settings, resources, [seen], length
        self._lock, self._process, self._closed = threading.RLock(), os.getpid(), False
        # The changes of interrupted calls, until another call gives them.
        self._unreported: list[tuple[Array, ...]] = []
        self.extra = b""

    def watch(
        self,
        ids: OneOrEach,
        positions: Positions,
        k: OneOrEach = None,
        radius: OneOrEach = None,
        *,
        where: OneOrEach = None,
        attributes: Table = None,
        group: OneOrEach = None,
        time: OneOrEach = None,
    ) -> Changes:
        """Adds standing queries, or replaces those with the same ids. The changes have their first answers.

        Args:
            ids: All integers or all texts.
            positions: As for `push`, or shapes: objects with `__geo_interface__`.
            k: Asks for this many nearest points. With no radius either, a polygon asks for its inside, and a
                point for 10 unless the call has radii or shapes.
            radius: Asks for the points within this distance, or with `k` for the nearest of them.
            where: A condition in SQL on a point's attributes and the query's, such as "price < query.most".
            attributes: The columns that `where` reads as `query.NAME`.
            group: A query sees only the points of its group.
            time: As for `push`.

        Each of `k`, `radius`, `where`, `group` and `time` is one value, or one for each row.
        """
        with self._turn():
            places, seen = self._places(positions, of_points=False)
            keys, kind = _ids.read_ids(ids)
            check_length(keys, rows := len(places), "ids")
            labels, asks = read_labels(group, attributes, rows), read_asks(k, radius, where, rows, seen.names)
            times, clock = self._times(time, rows)
            seen = seen._replace(clock=clock, query_ids=_ids.joined(self._seen.query_ids, kind, "queries'"))
            return self._changes(self._call(seen, self._session.watch, keys, places, labels, asks, times))

    def push(
        self,
        positions: Positions,
        ids: OneOrEach = None,
        time: OneOrEach = None,
        attributes: Table = None,
        *,
        group: OneOrEach = None,
    ) -> Changes:
        """Adds points, or moves those with the same ids, and gives the changes to the standing queries' answers.

        Args:
            positions: A matrix, a data frame, an Arrow list column, texts or hashes, with a row for each point.
            ids: All integers or all texts. Without them, points are numbered from 0 across calls.
            time: An integer or a datetime, or one for each row, never before the latest. By default it is the latest.
            attributes: A data frame, or a mapping of names to columns, for the queries' conditions.
            group: One value, one for each row, or a table of several columns. Only that group's queries see a point.
        """
        with self._turn():
            seen, keys, places, times = self._points(positions, ids, time)
            labels = read_labels(group, attributes, len(places))
            seen = seen.with_names([name for name, _ in labels[1]]) if labels[1] else seen
            return self._changes(self._add(seen, self._session.push, keys, places, labels, times))

    def delete(self, ids: OneOrEach, time: OneOrEach = None) -> Changes:
        """Removes points. An id that no live point has is no error, since its point may have just expired."""
        with self._turn():
            keys, kind = _ids.read_ids(ids)
            _ids.joined(self._seen.point_ids, kind, "points'")
            times, clock = self._times(time, len(keys))
            return self._changes(self._call(self._seen._replace(clock=clock), self._session.remove, keys, False, times))

    def unwatch(self, ids: OneOrEach, time: OneOrEach = None) -> Changes:
        """Removes standing queries, and takes back their answers. An unknown id is a KeyError that changes nothing."""
        with self._turn():
            keys, _ = _ids.read_ids(ids)
            times, clock = self._times(time, len(keys))
            if (row := self._call(self._seen, self._session.first_unknown, keys)) is not None:
                raise KeyError(int(keys[row]) if isinstance(keys, np.ndarray) else keys[row])
            return self._changes(self._call(self._seen._replace(clock=clock), self._session.remove, keys, True, times))

    def advance(self, time: Any) -> Changes:
        """Moves time on with no records, so that points expire and dwell times pass."""
        with self._turn():
            if not is_one(time):
                raise ValueError("advance takes one time")
            times, clock = self._times(time, 1)
            return self._changes(self._call(self._seen._replace(clock=clock), self._session.advance, times))

    def answer(self, id: int | np.integer[Any] | str) -> Answers:
        """The current answer of a standing query, nearest first. An unknown id is a KeyError."""
        with self._turn():
            keys, _ = _ids.read_ids([id])
            if (answer := self._call(self._seen, self._session.answer, keys)) is None:
                raise KeyError(id)
            query = keys.view(np.int64) if isinstance(keys, np.ndarray) else np.array([keys[0]], object)
            return self._answers(_ids.typed(query, self._seen.query_ids), answer)

    def search(
        self,
        positions: Positions,
        k: OneOrEach = None,
        radius: OneOrEach = None,
        *,
        where: OneOrEach = None,
        attributes: Table = None,
        group: OneOrEach = None,
    ) -> Answers:
        """Answers each row once, from the live points. The arguments are those of `watch`.

        In the result, `query` is the row's number.
        """
        with self._turn():
            places, seen = self._places(positions, of_points=False)
            labels = read_labels(group, attributes, len(places))
            asks = read_asks(k, radius, where, len(places), seen.names)
            answers = self._call(seen, self._session.search, places, labels, asks)
            return self._answers(np.arange(len(places)), answers)

    def search_then_push(
        self,
        positions: Positions,
        k: int | None = None,
        radius: float | None = None,
        *,
        ids: OneOrEach = None,
        time: OneOrEach = None,
        where: OneOrEach = None,
        attributes: Table = None,
        group: OneOrEach = None,
    ) -> Scores:
        """Has each row search the window as it was just before that row, and then adds it as `push` does.

        So the results are the same however the rows are split into calls. `kth_distance` is an anomaly score.

        After Ctrl-C, the exception's `scores` has the results of the rows that took effect.
        """
        with self._turn():
            if not (is_one(k) and is_one(radius)):
                raise ValueError("search_then_push takes one k and one radius for all its rows")
            seen, keys, places, times = self._points(positions, ids, time)
            labels = read_labels(group, attributes, len(places))
            seen = seen.with_names([name for name, _ in labels[1]])
            asks = read_asks(k, radius, where, len(places), seen.names)
            try:
                return self._scores(*self._add(seen, self._session.search_then_push, keys, places, labels, asks, times))
            except BaseException as error:
                if self._session.interrupted:
                    vars(error)["scores"] = self._scores(*self._session.finish_scores())
                    error.add_note("The exception's `scores` has their results.")
                raise

    def save(self, path: str | os.PathLike[str], extra: bytes = b"") -> None:
        """Writes the engine to a file, with `extra` for your own state. A crash leaves the old file or the new one."""
        with self._turn():
            if not isinstance(extra, bytes | bytearray | memoryview):
                raise ValueError(f"extra must be bytes, and is {type(extra).__name__}")
            header = {
                "settings": self._settings,
                "layout": self._session.layout,
                "books": self._session.books,
                "seen": self._seen._asdict(),
            }
            with _saving.replacing(path) as file:
                self._call(self._seen, self._session.save, file, _saving.extra_bytes(header, bytes(extra)))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, workers: int = 1, backend: Backend = "auto") -> Self:
        """Reads what `save` wrote. Later changes are those of an engine that never stopped, on any number of workers."""
        engine, resources = cls.__new__(cls), read_resources(workers, backend)
        with open(path, "rb") as file:
            header, extra = _saving.read_header(file)
            layout = header["layout"]
            books = [(are_texts, long) for are_texts, long in header.get("books", [(False, [])] * 2)]
            engine._start(
                header["settings"], Seen(**header["seen"]), resources, layout["length"], (layout, books, file)
            )
        engine.extra = extra
        return engine

    @property
    def time(self) -> int | np.datetime64 | datetime.datetime | None:
        """The latest time, or None before the first. If the first times had a zone, it is a datetime in UTC."""
        with self._turn():
            time = self._session.time
            if time is not None and self._seen.clock == "utc":
                return _clock.shown_with_zone(time)
            return None if time is None else _clock.shown(time, self._seen.clock)

    def close(self) -> None:
        """Ends the engine's threads and frees its memory. Leaving a `with` block or dropping the engine does too."""
        if self._process == os.getpid():
            with self._lock:
                self._session.close()
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("an engine cannot be pickled or copied: use save and Engine.load")

    def __repr__(self) -> str:
        shown: dict[str, Any] = {"dimensions": self._length, **self._settings, **self._resources}
        metric = shown.pop("metric")
        if metric == "hamming" and self._length:
            shown["dimensions"] = 4 * self._length
        for name in ("window", "dwell"):
            shown[name] = shown[name] and _clock.shown_duration(shown[name], self._seen.clock)
        defaults = {"emit": "changes", "workers": 1, "backend": "auto", "dimensions": metric == "haversine" and 2}
        chosen = [f"{name}={value!r}" for name, value in shown.items() if value not in (None, defaults.get(name))]
        call = f"Engine({', '.join([repr(metric), *chosen])})"
        return f"<closed {call}>" if self._closed else call

    @property
    def _seen(self) -> Seen:
        return self._latest[0]

    def _turn(self) -> threading.RLock:
        if self._process != os.getpid():
            raise RuntimeError("an engine's threads do not survive a fork: make or load one in this process")
        return self._lock

    def _call(self, seen: Seen, call: Callable[..., _Result], *arguments: object) -> _Result:
        """`seen` is taken first, since a signal can come at any point after the call has had its effect."""
        if self._session.interrupted:
            self._unreported.append(self._session.advance(None))
        before, self._latest[0] = self._latest[0], seen
        try:
            return call(*arguments)
        except ValueError:
            if not self._session.interrupted:
                self._latest[0] = before
            raise
        finally:
            if self._length is None and not self._closed:
                self._length = self._session.layout["length"]

    def _add(self, seen: Seen, call: Callable[..., _Result], keys: Column | int, *arguments: object) -> _Result:
        """As `_call`, for points. If a signal ends it, only the rows that took effect have used up their numbers."""
        try:
            return self._call(seen, call, keys, *arguments)
        finally:
            if self._session.interrupted and isinstance(keys, int) and self._seen is seen:
                self._latest[0] = seen._replace(next_number=keys + self._session.sent)

    def _places(self, positions: Positions, *, of_points: bool) -> tuple[Places, Seen]:
        return read_positions(positions, self._settings["metric"], self._length, self._seen, of_points=of_points)

    def _times(self, time: OneOrEach, rows: int) -> tuple[Array | int | None, ClockKind]:
        if time is None:
            return None, self._seen.clock
        return _clock.read_times(time, rows, self._seen.clock, self._session.time)

    def _points(self, positions: Any, ids: Any, time: Any) -> tuple[Seen, Column | int, Places, Array | int | None]:
        places, seen = self._places(positions, of_points=True)
        rows, kind = len(places), seen.point_ids
        keys: Column | int = seen.next_number
        if ids is not None:
            keys, new = _ids.read_ids(ids)
            check_length(keys, rows, "ids")
            kind = _ids.joined(kind, new, "points'")
            # Numbering goes on above the ids that were given, so that it never replaces a point.
            highest = _ids.extremes(keys)[1] if rows and isinstance(keys, np.ndarray) else -1
            following = max(seen.next_number, highest + 1)
        elif rows and (kind == "text" or seen.next_number + rows > 2**63):
            raise ValueError("these points need ids, since numbers cannot follow the ids so far")
        else:
            keys, kind, following = keys if rows else 0, kind or ("natural" if rows else None), seen.next_number + rows
        times, clock = self._times(time, rows)
        if time is None and rows and self._session.time is None:
            if clock == "datetimes":
                raise ValueError("the first points need a time, since there is no latest one yet")
            times = 0
        return Seen(clock, kind, seen.query_ids, following, *seen[4:]), keys, places, times

    def _changes(self, columns: tuple[Array, ...]) -> Changes:
        if self._unreported:
            columns = tuple(map(np.concatenate, zip(*self._unreported, columns, strict=True)))
            self._unreported = []
        return Changes(columns[:5], self._latest, columns[5] if self._settings["emit"] == "events" else None)

    def _scores(self, answers: tuple[Array, ...], changes: tuple[Array, ...]) -> Scores:
        _, _, found, kth_distance = answers
        return Scores(self._answers(np.arange(len(found)), answers), found, kth_distance, self._changes(changes))

    def _answers(self, queries: Array, columns: tuple[Array, ...]) -> Answers:
        point, distance, found, _ = columns
        return Answers(np.repeat(queries, found), point, distance, self._latest)
