"""Checks the choices that an engine is made with."""

import numbers
from collections.abc import Sequence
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


def read_settings(
    metric: Any, fold: Any, window: Any, last: Any, emit: Any, exit_margin: Any, dwell: Any
) -> tuple[Settings, ClockKind]:
    metric = _choice(metric, get_args(Metric), "metric")
    if fold is not None and (metric not in TEXT_METRICS or not isinstance(fold, str)):
        raise ValueError(f"fold is case, accents or case,accents, and needs one of {', '.join(TEXT_METRICS)}")
    if window is not None and last is not None:
        raise ValueError("give window or last, and not both")
    if exit_margin is not None and not isinstance(exit_margin, numbers.Real):
        raise ValueError(f"exit_margin must be a number, and is {exit_margin!r:.60}")
    has_alerts = exit_margin is not None or dwell is not None
    emit = _choice(emit or ("events" if has_alerts else "changes"), get_args(Emit), "emit")
    if has_alerts and emit != "events":
        raise ValueError("exit_margin and dwell need emit='events'")
    window, window_kind = (None, None) if window is None else read_duration(window, "window")
    dwell, dwell_kind = (None, None) if dwell is None else read_duration(dwell, "dwell")
    settings = Settings(
        metric=metric,
        fold=fold,
        window=window,
        last=None if last is None else _count(last, "last"),
        emit=emit,
        exit_margin=None if exit_margin is None else float(exit_margin),
        dwell=dwell,
    )
    return settings, joined(window_kind, dwell_kind)
