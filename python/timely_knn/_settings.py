"""Checks the choices that an engine is made with."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from ._clock import ClockKind, joined, read_duration
from ._sources import is_integer

Metric: TypeAlias = Literal[
    "euclidean", "manhattan", "cosine", "dot", "haversine", "levenshtein", "osa", "jaccard", "hamming"
]
Emit: TypeAlias = Literal["changes", "events"]
Backend: TypeAlias = Literal["auto", "cpu", "vulkan"]

TEXT_METRICS = ("levenshtein", "osa", "jaccard")


class Settings(TypedDict):
    """What decides the answers. A saved engine keeps these."""

    metric: str
    fold: str | None
    window: int | None
    last: int | None
    emit: str
    exit_margin: float | None
    dwell: int | None
    ahead: int | None
    crossings: bool
    self_join: dict[str, Any] | None
    adapt: str | None


# An engine that version 0.2 saved has none of these.
LATER_SETTINGS = {"ahead": None, "crossings": False, "self_join": None, "adapt": None}


def _choice(value: Any, choices: Sequence[str], what: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, and is {value!r:.60}")
    return value


def _count(value: Any, what: str) -> int:
    if not is_integer(type(value)) or not 1 <= value < 2**62:
        raise ValueError(f"{what} must be a whole number from 1, and is {value!r:.60}")
    return int(value)


def read_resources(workers: Any, backend: Any) -> dict[str, object]:
    return {"workers": _count(workers, "workers"), "backend": _choice(backend, get_args(Backend), "backend")}


def read_length(dimensions: Any, metric: str) -> int | None:
    """The number of coordinates, or of a hash's hexadecimal digits."""
    if dimensions is None:
        return 2 if metric == "haversine" else None
    length = _count(dimensions, "dimensions")
    if metric in TEXT_METRICS or metric == "haversine" and length != 2:
        raise ValueError(f"{metric} cannot have {length} dimensions: leave dimensions out")
    if metric == "hamming" and length % 4:
        raise ValueError(f"under hamming, dimensions counts bits and must be a multiple of 4, which {length} is not")
    return length // 4 if metric == "hamming" else length


def read_extent(window: Any, last: Any) -> tuple[int | None, int | None, ClockKind]:
    if window is not None and last is not None:
        raise ValueError("give window or last, and not both")
    window, kind = (None, None) if window is None else read_duration(window, "window")
    return window, None if last is None else _count(last, "last"), kind


def _read_self_join(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not set(given) <= {"k", "radius", "where"}:
        raise ValueError(f"self_join must be a mapping with k, radius or where, and is {given!r:.60}")
    k, radius, where = map(given.get, ("k", "radius", "where"))
    if not isinstance(radius, numbers.Real | None) or not isinstance(where, str | None):
        raise ValueError("in self_join, radius must be a number and where a text")
    return {
        "k": k if k is None else _count(k, "k"),
        "radius": radius if radius is None else float(radius),
        "where": where,
    }


def read_settings(
    metric: Any,
    *,
    fold: Any,
    window: Any,
    last: Any,
    emit: Any,
    exit_margin: Any,
    dwell: Any,
    ahead: Any,
    crossings: Any,
    self_join: Any,
    adapt: Any,
) -> tuple[Settings, ClockKind]:
    metric = _choice(metric, get_args(Metric), "metric")
    if fold is not None and (metric not in TEXT_METRICS or not isinstance(fold, str)):
        raise ValueError(f"fold is case, accents or case,accents, and needs one of {', '.join(TEXT_METRICS)}")
    window, last, window_kind = read_extent(window, last)
    if adapt is not None and (last is None or not isinstance(adapt, str)):
        raise ValueError("adapt is the name of an attribute, and needs last")
    if exit_margin is not None and not isinstance(exit_margin, numbers.Real):
        raise ValueError(f"exit_margin must be a number, and is {exit_margin!r:.60}")
    has_alerts = exit_margin is not None or dwell is not None or bool(crossings)
    emit = _choice(emit or ("events" if has_alerts else "changes"), get_args(Emit), "emit")
    if has_alerts and emit != "events":
        raise ValueError("exit_margin, dwell and crossings need emit='events'")
    ahead, ahead_kind = (None, None) if ahead is None else read_duration(ahead, "ahead")
    ahead_kind = window_kind if ahead == 0 and window_kind else ahead_kind
    dwell, dwell_kind = (None, None) if dwell is None else read_duration(dwell, "dwell")
    settings = Settings(
        metric=metric,
        fold=fold,
        window=window,
        last=last,
        emit=emit,
        exit_margin=None if exit_margin is None else float(exit_margin),
        dwell=dwell,
        ahead=ahead,
        crossings=bool(crossings),
        self_join=None if self_join is None else _read_self_join(self_join),
        adapt=adapt,
    )
    return settings, joined(joined(window_kind, dwell_kind), ahead_kind)
