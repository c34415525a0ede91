"""Times and durations. The native half counts in integers, which for datetimes are nanoseconds since 1970 in UTC."""

import datetime
import sys
from typing import Any, Literal, TypeAlias

import numpy as np

from ._native import Texts
from ._sources import Array, Values, check_length, first_row, flat, is_integer, is_missing, is_one, packed, read_column

# `datetimes` is for an engine whose durations call for them, until the first says whether they have a zone.
ClockKind: TypeAlias = Literal["integers", "datetimes", "naive", "utc"] | None
Duration: TypeAlias = int | np.integer[Any] | datetime.timedelta | np.timedelta64

_WANTED = "integers or datetimes"
_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
# Without a zone, and with one.
_EPOCHS = (_EPOCH.replace(tzinfo=None), _EPOCH)


def _is_whole(value: Any) -> bool:
    is_whole = is_integer(type(value)) or isinstance(value, float | np.floating) and float(value).is_integer()
    return is_whole and -(2**63) <= int(value) < 2**63


def read_duration(value: Any, what: str) -> tuple[int, ClockKind]:
    if _is_whole(value):
        return int(value), "integers"
    if isinstance(value, datetime.timedelta):
        nanoseconds = value // _MICROSECOND * 1000 + getattr(value, "nanoseconds", 0)
    elif isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
        nanoseconds = int(value.astype(np.int64)) * int(np.ones(1, value.dtype).astype("m8[ns]").view(np.int64)[0])
    else:
        raise ValueError(f"{what} must be an integer or a timedelta of a fixed length, and is {value!r:.60}")
    if not -(2**63) < nanoseconds < 2**63:
        raise ValueError(f"{what} must be under 292 years, and is {value}")
    return nanoseconds, "datetimes"


def shown_duration(duration: int, kind: ClockKind) -> int | datetime.timedelta:
    return duration if kind == "integers" else datetime.timedelta(microseconds=duration // 1000)


def shown(time: int, kind: ClockKind) -> int | np.datetime64:
    return time if kind in ("integers", None) else np.datetime64(time, "ns")


def shown_with_zone(time: int) -> datetime.datetime:
    """Only pandas' kind of datetime holds nanoseconds. Otherwise they are rounded up, so that the time can be used again."""
    if time % 1000 and "pandas" in sys.modules:
        stamp: datetime.datetime = sys.modules["pandas"].Timestamp(time, tz="UTC")
        return stamp
    return _EPOCH + -(-time // 1000) * _MICROSECOND


def _from_objects(times: Array) -> Values:
    if not isinstance(times[0], datetime.date | np.datetime64):
        for row, time in enumerate(times):
            if not _is_whole(time):
                raise ValueError(f"row {row}: time must be {_WANTED}, and this is {time!r:.60}")
        return Values(times.astype(np.int64))
    stamps = np.empty(len(times), "M8[ns]")
    for row, time in enumerate(times):
        if is_missing(time) or not isinstance(time, datetime.date | np.datetime64):
            raise ValueError(f"row {row}: time must be {_WANTED}, and this is {time!r:.60}")
        if isinstance(time, datetime.datetime) and time.tzinfo is not None:
            time = time.astimezone(datetime.UTC).replace(tzinfo=None)
        # A pandas Timestamp keeps its nanoseconds only by its own method.
        stamp = getattr(time, "asm8", None) or np.datetime64(time)
        stamps[row] = _in_nanoseconds(np.array([stamp]), row)[0]
    return Values(stamps, "values" if getattr(times[0], "tzinfo", None) is None else "utc")


def _in_nanoseconds(times: Array, first: int = 0) -> Array:
    if (row := first_row(np.isnat(times))) is not None:
        raise ValueError(f"row {first + row}: the time is missing")
    years = times.astype("M8[Y]").astype(np.int64) + 1970
    if (row := first_row((years < 1678) | (years > 2261))) is not None:
        raise ValueError(f"row {first + row}: the time {times[row]} is not in the years 1678 to 2261")
    return times.astype("M8[ns]")


def _read_stamps(time: Any, rows: int) -> tuple[Array, ClockKind]:
    values = read_column(time)
    times = flat(values, "time", _WANTED)
    if not is_one(time):
        check_length(times, rows, "time")
    if len(times) == 0:
        return np.empty(0, np.int64), None
    if isinstance(times, Texts):
        row = times.first_missing()
        raise ValueError(f"time must be {_WANTED}, and not texts" if row is None else f"row {row}: the time is missing")
    if times.dtype.kind in "uf":
        if (row := first_row(~(np.abs(times) < 2.0**63) | (np.floor(times) != times))) is not None:
            raise ValueError(f"row {row}: time must be {_WANTED}, and this is {times[row]}")
    elif times.dtype.kind not in "iM":
        values = _from_objects(times)
        times = values.data
    if times.dtype.kind == "M":
        return _in_nanoseconds(times).view(np.int64), "utc" if values.kind == "utc" else "naive"
    return packed(times, np.int64), "integers"


def joined(held: ClockKind, new: ClockKind) -> ClockKind:
    if held is not None and new is not None and (held == "integers") != (new == "integers"):
        raise ValueError(
            "this engine counts in integers: for datetimes, give window and dwell as timedeltas from the start"
            if held == "integers"
            else "this engine counts in datetimes and timedeltas, and takes no integers for them"
        )
    return new or held if held in (None, "datetimes") else held


def _plain_stamp(time: Any, held: ClockKind) -> int | None:
    """Spares a call of one row the cost of arrays, in the usual cases."""
    if held == "integers":
        return int(time) if type(time) in (int, np.int64) else None
    if held in ("naive", "utc") and isinstance(time, datetime.datetime) and time.year < 2262:
        if type(time) is not datetime.datetime:
            return getattr(time, "value", None)
        return (time - _EPOCHS[time.utcoffset() is not None]) // _MICROSECOND * 1000
    return None


def read_times(time: Any, rows: int, held: ClockKind, latest: int | None) -> tuple[Array | int, ClockKind]:
    """One time, or one for each row, in order from `latest` on."""
    if latest is not None and (stamp := _plain_stamp(time, held)) is not None and latest <= stamp < 2**63:
        return stamp, held
    times, kind = _read_stamps(time, rows)
    kind = joined(held, kind)
    before = np.concatenate([times[:1] if latest is None else [latest], times[:-1]])[: len(times)]
    if (row := first_row(times < before)) is not None:
        this, other = shown(int(times[row]), kind), shown(int(before[row]), kind)
        raise ValueError(f"row {row}: the time {this} is before the latest time, {other}")
    return times, kind
