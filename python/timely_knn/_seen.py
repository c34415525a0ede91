"""What an engine's calls have settled so far. A saved engine holds it as JSON."""

from collections.abc import Sequence
from typing import NamedTuple

from . import _kinds
from ._clock import ClockKind
from ._ids import IdKind
from ._sources import Array

# Points that have more names than this may have any.
_MOST_NAMES = 2_000
_NO_KINDS: _kinds.Kinds = {}


class Seen(NamedTuple):
    clock: ClockKind
    point_ids: IdKind = None
    query_ids: IdKind = None
    next_number: int = 0
    # Those of the first table of positions, in the order of the coordinates.
    columns: Sequence[str] | None = None
    # The reference system that geometries have named, as the native half gives it.
    system: str | None = None
    has_default_metric: bool = False
    # Of the points' attributes. None once there are too many.
    names: Sequence[str] | None = ()
    kinds: _kinds.Kinds = _NO_KINDS

    def with_attributes(self, names: list[str], kinds: _kinds.Kinds) -> "Seen":
        if self.names is None:
            return self
        kinds = _kinds.joined(self.kinds, kinds)
        if kinds is self.kinds and set(names).issubset(self.names):
            return self
        joined = sorted({*self.names, *names})
        return self._replace(names=joined if len(joined) <= _MOST_NAMES else None, kinds=kinds)

    def known(self, names: object, what: str) -> list[str]:
        """One name or several, if the points have had them or there have been no points."""
        listed = [names] if isinstance(names, str) else [] if names is None else names
        if not isinstance(listed, list | tuple) or not all(isinstance(name, str) for name in listed):
            raise ValueError(f"{what} takes the names of attributes, and is {names!r:.60}")
        for name in listed if self.names is not None and self.point_ids else ():
            if name.lower() not in self.kinds and name.lower() not in ("id", *map(str.lower, self.names or ())):
                raise ValueError(f"{what}: no point has had the attribute {name!r}. They have {self.names!r:.300}")
        return list(listed)

    def typed(self, name: str, texts: Array) -> Array:
        """An attribute's cells, as they were given."""
        is_number = name.lower() == "id" and self.point_ids != "text"
        return _kinds.typed(texts, self.kinds.get(name.lower(), "integer" if is_number else None))
