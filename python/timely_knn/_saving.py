"""The file of a saved engine: the library's snapshot, whose extra bytes are a mark, a line of JSON, and the user's."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ._native import read_extra

_MARK = b"timely_knn for Python, format 1\n"


def extra_bytes(header: dict[str, Any], extra: bytes) -> bytes:
    return _MARK + json.dumps(header).encode() + b"\n" + extra


def read_header(file: BinaryIO) -> tuple[dict[str, Any], bytes]:
    """Leaves the file at its start."""
    stored = read_extra(file)
    if not stored.startswith(_MARK):
        raise ValueError("cannot restore the snapshot: it was not saved by this release of the Python package")
    header, _, extra = stored.removeprefix(_MARK).partition(b"\n")
    file.seek(0)
    return json.loads(header), extra


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk, and has its permissions."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{target} is not a regular file")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
