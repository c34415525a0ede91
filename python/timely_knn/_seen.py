"""What an engine's calls have settled so far. A saved engine holds it as JSON."""

from collections.abc import Sequence
from typing import NamedTuple

from ._clock import ClockKind
from ._ids import IdKind

# Points that have more names than this may have any.
_MOST_NAMES = 2_000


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

    def with_names(self, names: list[str]) -> "Seen":
        if self.names is None or set(names).issubset(self.names):
            return self
        joined = sorted({*self.names, *names})
        return self._replace(names=joined if len(joined) <= _MOST_NAMES else None)
