"""Ids. An engine's points have one kind of id, and so have its queries, so that a column of them has one type."""

from typing import Any, Literal, TypeAlias

import numpy as np

from ._native import Texts
from ._sources import Array, Column, first_row, flat, is_integer, is_missing, packed, read_column, required_texts

# Natural ids fit both int64 and uint64, so either of the two kinds may follow them.
IdKind: TypeAlias = Literal["natural", "signed", "unsigned", "text"] | None

_WANTED = "all integers of up to 64 bits, or all texts"
_DESCRIPTIONS = {
    "natural": "are integers",
    "signed": "are integers, some negative",
    "unsigned": "are integers, some beyond int64",
    "text": "are texts",
}


def _refuse_objects(data: Array) -> None:
    """Names the first id that does not go with the integers before it."""
    for row, value in enumerate(data):
        if not is_integer(type(value)) or not -(2**63) <= value < 2**63:
            problem = "is missing" if is_missing(value) else f"is {value!r:.60}"
            raise ValueError(f"row {row}: ids must be {_WANTED}, and this one {problem}")


def extremes(ids: Array) -> tuple[int, int]:
    """NumPy's reductions would be much of the cost of a call of one row."""
    return (ids.item(), ids.item()) if len(ids) == 1 else (int(ids.min()), int(ids.max()))


def read_ids(source: Any) -> tuple[Column, IdKind]:
    values = read_column(source)
    data = flat(values, "ids", "integers or texts")
    if len(data) == 0:
        return np.empty(0, np.int64), None
    if values.kind == "bytes":
        raise ValueError(f"ids must be {_WANTED}, and these are bytes")
    if values.kind == "decimals":
        digits = [data[row] for row in range(len(data))]
        return read_ids([text and (float(text) if "." in text else int(text)) for text in digits])
    if isinstance(data, Texts) or data.dtype.kind == "U" or isinstance(data[0], str):
        return required_texts(data, "ids", _WANTED), "text"
    if data.dtype.kind not in "iu":
        if data.dtype.kind == "f" and (row := first_row(np.isnan(data))) is not None:
            raise ValueError(f"row {row}: a value of ids is missing")
        _refuse_objects(data)
    least, most = extremes(data)
    if most >= 2**63:
        return packed(data, np.uint64), "unsigned"
    return packed(data, np.int64), "signed" if least < 0 else "natural"


def joined(held: IdKind, new: IdKind, whose: str) -> IdKind:
    if held is None or new is None or held == new:
        return held or new
    if "text" not in (held, new) and "natural" in (held, new):
        return new if held == "natural" else held
    raise ValueError(f"the {whose} ids so far {_DESCRIPTIONS[held]}, and these {_DESCRIPTIONS[new]}")


def typed(ids: Array, kind: IdKind) -> Array:
    """The native half gives all integers as int64, and so too a column with no ids."""
    if kind == "text":
        return ids.astype(object, copy=False)
    return ids.view(np.uint64) if kind == "unsigned" else ids
