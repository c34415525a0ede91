"""The engine's methods. Each reads its arguments, makes one native call, and names the columns that come back."""

import datetime
import io
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, Self, TypeAlias, TypeVar

import numpy as np

from . import _clock, _ids, _saving
from ._clock import ClockKind, Duration
from ._labels import Labels, read_asks, read_labels
from ._motion import read_velocities
from ._native import Session
from ._positions import Places, read_positions
from ._results import NO_CELLS, Answers, Changes, Points, Scores
from ._seen import Seen
from ._settings import (
    LATER_SETTINGS,
    TEXT_METRICS,
    Backend,
    Emit,
    Metric,
    Settings,
    read_extent,
    read_length,
    read_resources,
    read_settings,
)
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
        ahead: A distance is the least that it comes to in this time, if the points keep their velocities.
        crossings: Reports a point whose path between two fixes passes through a radius or a shape. It implies events.
        self_join: The live points are the standing queries, and each asks for this: a mapping of k, radius and where.
        adapt: An attribute. With `last`, the window forgets what came before a change in its mean, or in how often
            `search_then_push` votes for the right value of it.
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
        ahead: Duration | None = None,
        crossings: bool = False,
        self_join: Mapping[str, Any] | None = None,
        adapt: str | None = None,
        workers: int = 1,
        backend: Backend = "auto",
    ) -> None:
        chosen = "euclidean" if metric is None else metric
        settings, clock = read_settings(
            chosen,
            fold=fold,
            window=window,
            last=last,
            emit=emit,
            exit_margin=exit_margin,
            dwell=dwell,
            ahead=ahead,
            crossings=crossings,
            self_join=self_join,
            adapt=adapt,
        )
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
        self._session = Session({**settings, **resources, "has_dates": seen.clock != "integers"}, length, saved)
        self._settings, self._resources, self._latest, self._length = settings, resources, [seen], length
        self._lock, self._process, self._closed = threading.RLock(), os.getpid(), False
        # The changes of interrupted calls, until another call gives them.
        self._unreported: list[tuple[Array, ...]] = []
        self.extra = b""

    def watch(
        self,
        ids: OneOrEach,
        positions: Positions = None,
        k: OneOrEach = None,
        radius: OneOrEach = None,
        *,
        follow: OneOrEach = None,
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
            follow: In place of positions, the ids of points. Each query is wherever its point is, never holds that
                point, and has an empty answer while that is not live.
            where: A condition in SQL on a point's attributes and the query's, such as "price < query.most".
            attributes: The columns that `where` reads as `query.NAME`.
            group: A query sees only the points of its group.
            time: As for `push`.

        Each of `k`, `radius`, `where`, `group` and `time` is one value, or one for each row.
        """
        with self._turn():
            if self._settings["self_join"] is not None:
                raise ValueError("in a self-join the points are the queries: push or delete a point instead")
            if (positions is None) == (follow is None):
                raise ValueError("give either positions or follow")
            places: Places | tuple[Column]
            if follow is None:
                places, seen = self._places(positions, of_points=False)
                rows = len(places)
            else:
                followed, kind = _ids.read_ids(follow)
                seen = self._seen._replace(point_ids=_ids.joined(self._seen.point_ids, kind, "points'"))
                places, rows = (followed,), len(followed)
            keys, kind = _ids.read_ids(ids)
            check_length(keys, rows, "ids")
            (labels, _), asks = read_labels(group, attributes, rows), read_asks(k, radius, where, rows, seen.names)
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
        velocities: Positions = None,
        speed: OneOrEach = None,
        course: OneOrEach = None,
        speed_unit: str | None = None,
    ) -> Changes:
        """Adds points, or moves those with the same ids, and gives the changes to the standing queries' answers.

        Args:
            positions: A matrix, a data frame, an Arrow list column, texts or hashes, with a row for each point.
            ids: All integers or all texts. Without them, points are numbered from 0 across calls.
            time: An integer or a datetime, or one for each row, never before the latest. By default it is the latest.
            attributes: A data frame, or a mapping of names to columns, for the queries' conditions.
            group: One value, one for each row, or a table of several columns. Only that group's queries see a point.
            velocities: For an engine that looks ahead in the plane: coordinates a second, or for each unit of integer
                times. A point that has none, or a NaN, has the velocity from its last fix.
            speed: On the globe, with `course` in degrees clockwise from north, and `speed_unit`: kn, km/h, m/s or mph.
        """
        with self._turn():
            seen, keys, places, times = self._points(positions, ids, time)
            labels, seen = self._labels(group, attributes, len(places), seen)
            stated = read_velocities(velocities, speed, course, speed_unit, places, seen.columns, self._settings)
            return self._changes(self._add(seen, self._session.push, keys, places, labels, stated, times))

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

    def resize(self, *, window: Duration | None = None, last: int | None = None) -> Changes:
        """Gives the window another size, of the kind that it has. Points that have expired stay gone."""
        with self._turn():
            window, last, kind = read_extent(window, last)
            seen = self._seen._replace(clock=_clock.joined(self._seen.clock, kind))
            before, self._settings = self._settings, {**self._settings, "window": window, "last": last}
            try:
                return self._changes(self._call(seen, self._session.resize, window, last))
            except ValueError:
                self._settings = before
                raise

    def points(self) -> Points:
        """The live points, with their positions and attributes."""
        with self._turn():
            names, metric = list(self._seen.names or ()), self._settings["metric"]
            ids, numbers, texts, cells = self._call(self._seen, self._session.points, names)
            position = texts if metric in (*TEXT_METRICS, "hamming") else numbers.reshape(len(ids), self._length or 0)
            return Points(ids, position, dict(zip(names, cells, strict=True)), self._latest)

    def __len__(self) -> int:
        """How many points are live."""
        with self._turn():
            return self._call(self._seen, self._session.count)

    def __bool__(self) -> bool:
        """An engine is true even with no points."""
        return True

    def answer(self, id: int | np.integer[Any] | str) -> Answers:
        """The current answer of a standing query, nearest first. An unknown id is a KeyError."""
        with self._turn():
            keys, _ = _ids.read_ids([id])
            if (answer := self._call(self._seen, self._session.answer, keys)) is None:
                raise KeyError(id)
            query = keys.view(np.int64) if isinstance(keys, np.ndarray) else np.array([keys[0]], object)
            return self._answers(_ids.typed(query, self._seen.query_ids), answer, [])

    def search(
        self,
        positions: Positions,
        k: OneOrEach = None,
        radius: OneOrEach = None,
        *,
        where: OneOrEach = None,
        attributes: Table = None,
        group: OneOrEach = None,
        keep: str | Sequence[str] | None = None,
    ) -> Answers:
        """Answers each row once, from the live points. The arguments are those of `watch`.

        In the result, `query` is the row's number. Each attribute in `keep` gives a column, such as "point.label".
        """
        with self._turn():
            places, seen = self._places(positions, of_points=False)
            labels, _ = read_labels(group, attributes, len(places))
            asks, kept = read_asks(k, radius, where, len(places), seen.names), seen.known(keep, "keep")
            answers = self._call(seen, self._session.search, places, labels, asks, ([], [], kept))
            return self._answers(np.arange(len(places)), answers, kept)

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
        keep: str | Sequence[str] | None = None,
        vote: str | None = None,
        mean: str | None = None,
    ) -> Scores:
        """Has each row search the window as it was just before that row, and then adds it as `push` does.

        So the results are the same however the rows are split into calls. `kth_distance` is an anomaly score.
        `vote` and `mean` name attributes, and make it a classifier and a regressor.

        After Ctrl-C, the exception's `scores` has the results of the rows that took effect.
        """
        with self._turn():
            if not (is_one(k) and is_one(radius)):
                raise ValueError("search_then_push takes one k and one radius for all its rows")
            seen, keys, places, times = self._points(positions, ids, time)
            if not (isinstance(vote, str | None) and isinstance(mean, str | None)):
                raise ValueError("vote and mean each take the name of one attribute")
            labels, seen = self._labels(group, attributes, len(places), seen, vote)
            wants = seen.known(mean, "mean"), seen.known(vote, "vote"), seen.known(keep, "keep")
            asks = read_asks(k, radius, where, len(places), seen.names)
            try:
                return self._scores(
                    wants, *self._add(seen, self._session.search_then_push, keys, places, labels, asks, wants, times)
                )
            except BaseException as error:
                if self._session.interrupted:
                    vars(error)["scores"] = self._scores(wants, *self._session.finish_scores())
                    error.add_note("The exception's `scores` has their results.")
                raise

    def save(self, path: str | os.PathLike[str], extra: bytes = b"") -> None:
        """Writes the engine to a file, with `extra` for your own state. A crash leaves the old file or the new one."""
        with self._turn():
            if not isinstance(extra, bytes | bytearray | memoryview):
                raise ValueError(f"extra must be bytes, and is {type(extra).__name__}")
            with _saving.replacing(path) as file:
                self._write(file, bytes(extra))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, workers: int = 1, backend: Backend = "auto") -> Self:
        """Reads what `save` wrote. Later changes are those of an engine that never stopped, on any number of workers."""
        resources = read_resources(workers, backend)
        with open(path, "rb") as file:
            return cls._read(file, resources)

    def _write(self, file: BinaryIO, extra: bytes) -> None:
        session = self._session
        self._collect_unreported()
        header = {
            "settings": self._settings,
            "layout": session.layout,
            "books": session.books,
            "seen": self._seen._asdict(),
            "unreported": [[(part.dtype.str, part.tolist()) for part in columns] for columns in self._unreported],
        }
        self._call(self._seen, session.save, file, _saving.extra_bytes(header, extra))

    @classmethod
    def _read(cls, file: BinaryIO, resources: dict[str, object]) -> Self:
        engine, (header, extra) = cls.__new__(cls), _saving.read_header(file)
        settings, layout = LATER_SETTINGS | header["settings"], {"followers": False} | header["layout"]
        books = [(are_texts, long) for are_texts, long in header.get("books", [(False, [])] * 2)]
        engine._start(settings, Seen(**header["seen"]), resources, layout["length"], (layout, books, file))
        engine.extra = extra
        for columns in header.get("unreported", ()):
            engine._unreported.append(tuple(np.array(values, dtype) for dtype, values in columns))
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

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[BinaryIO, dict[str, object]]]:
        """A pickle or a copy holds what `save` writes."""
        with self._turn():
            self._write(file := io.BytesIO(), self.extra)
            file.seek(0)
            return self._read, (file, self._resources)

    def __repr__(self) -> str:
        shown: dict[str, Any] = {"dimensions": self._length, **self._settings, **self._resources}
        metric = shown.pop("metric")
        if metric == "hamming" and self._length:
            shown["dimensions"] = 4 * self._length
        for name in ("window", "dwell", "ahead"):
            shown[name] = shown[name] and _clock.shown_duration(shown[name], self._seen.clock)
        defaults = {
            "emit": "changes",
            "crossings": False,
            "workers": 1,
            "backend": "auto",
            "dimensions": metric == "haversine" and 2,
        }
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

    def _collect_unreported(self) -> None:
        if self._session.interrupted:
            self._unreported.append(self._session.advance(None))

    def _call(self, seen: Seen, call: Callable[..., _Result], *arguments: object) -> _Result:
        """`seen` is taken first, since a signal can come at any point after the call has had its effect."""
        self._collect_unreported()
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
        query_ids = seen.query_ids if self._settings["self_join"] is None else kind
        return Seen(clock, kind, query_ids, following, *seen[4:]), keys, places, times

    def _labels(
        self, group: Any, attributes: Any, rows: int, seen: Seen, vote: str | None = None
    ) -> tuple[Labels, Seen]:
        labels, kinds = read_labels(group, attributes, rows)
        if names := [name for name, _ in labels[1]]:
            if seen.names is not None and not seen.names:
                self._session.check_first_names(names)
            seen = seen.with_attributes(names, kinds)
        if rows and (watched := self._settings["adapt"]) is not None:
            seen.known(watched, "adapt")
            if (
                kinds.get(watched.lower(), "float") not in ("integer", "float")
                and (vote or "").lower() != watched.lower()
            ):
                raise ValueError(f"adapt needs numbers in {watched!r}, or a vote on it in search_then_push")
        return labels, seen

    def _changes(self, columns: tuple[Array, ...]) -> Changes:
        if self._unreported:
            columns = tuple(map(np.concatenate, zip(*self._unreported, columns, strict=True)))
            self._unreported = []
        return Changes(columns, self._latest, self._settings)

    def _scores(self, wants: tuple[list[str], ...], answers: tuple[Any, ...], changes: tuple[Array, ...]) -> Scores:
        (mean, vote, keep), (_, _, found, kth_distance, _, _, means, votes) = wants, answers
        scores = Scores(
            self._answers(np.arange(len(found)), answers, keep), found, kth_distance, self._changes(changes)
        )
        if mean:
            scores.mean = means[0] if means else np.empty(0)
        if vote:
            scores.vote = self._seen.typed(vote[0], votes[0] if votes else NO_CELLS)
        return scores

    def _answers(self, queries: Array, columns: tuple[Any, ...], keep: list[str]) -> Answers:
        return Answers(queries, columns, keep, self._latest, self._settings)
