"""The native half holds attributes as texts. Their kinds tell how to give them back."""

import datetime
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from ._sources import Array, Values, from_objects, is_integer, is_missing

Kind: TypeAlias = Literal["integer", "float", "boolean", "datetime", "text"]
# By the attributes' names in lower case.
Kinds: TypeAlias = Mapping[str, Kind]

_OF_DTYPES: dict[str, Kind] = {"i": "integer", "u": "integer", "f": "float", "b": "boolean", "M": "datetime"}
_OF_TEXTS: dict[str, Kind] = {"gaps": "float", "booleans": "boolean"}


def _joined(held: Kind | None, new: Kind) -> Kind:
    return new if held in (None, new) else "float" if {held, new} == {"integer", "float"} else "text"


def _of_type(own: type) -> Kind:
    if issubclass(own, bool | np.bool_):
        return "boolean"
    if issubclass(own, datetime.date | np.datetime64):
        return "datetime"
    return "integer" if is_integer(own) else "float" if issubclass(own, float | np.floating) else "text"


def kind_of(values: Values) -> Kind | None:
    """None if every value is missing."""
    data = values.data
    if all(is_missing(data[row]) for row in range(len(data))):
        return None
    if not isinstance(data, np.ndarray):
        return _OF_TEXTS.get(values.kind, "text")
    if data.dtype != object:
        return _OF_DTYPES.get(data.dtype.kind, "text")
    kind: Kind | None = None
    for own in {type(value) for value in data if not is_missing(value)}:
        kind = _joined(kind, _of_type(own))
    return kind


def joined(held: Kinds, new: Kinds) -> Kinds:
    if new.items() <= held.items():
        return held
    return {**held, **{name: _joined(held.get(name), kind) for name, kind in new.items()}}


def typed(texts: Array, kind: Kind | None) -> Array:
    """Where some are missing, integers and booleans come as objects, with None."""
    if kind == "float":
        numbers = np.array([np.nan if text is None else float(text) for text in texts])
        # Integers with gaps count as floats, unless that would round them.
        is_rounded = (np.abs(numbers) > 2**53).any() and all(text.lstrip("-").isdigit() for text in texts if text)
        return typed(texts, "integer") if is_rounded else numbers
    if kind == "datetime":
        return np.array(["NaT" if text is None else text for text in texts], "M8")
    if kind in ("integer", "boolean"):
        values: list[Any] = [text and (int(text) if kind == "integer" else text == "true") for text in texts]
        return from_objects(values) if kind == "integer" else np.array(values, None if values else bool)
    return texts
