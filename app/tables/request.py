"""What a reader is asked for."""

import io
import mmap
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TypeAlias

from app.tables.options import ReadOptions
from app.tables.raw import name_key
from app.tables.table import Schema

Source: TypeAlias = bytes | Path
BLOCK_BYTES = 2**23


def content_of(source: Source) -> bytes | mmap.mmap:
    """The bytes, without reading a file: what is touched stays in memory only as long as this."""
    if isinstance(source, bytes):
        return source
    with source.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.read(1) else b""


def opened(source: Source) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def size_of(source: Source) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


def bytes_of(source: Source) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()


def default_name(position: int) -> str:
    return f"column_{position + 1}"


@dataclass(frozen=True)
class Request:
    options: ReadOptions
    schema: Schema | None = None  # of the model that the rows are for
    answered: bool = False  # whether each row gets an answer, so that empty ones matter
    like: Schema | None = None  # of an earlier upload
    in_blocks: bool = False  # or else the table is wanted whole
    scratch: Callable[[], Path] | None = None  # names a file that the caller will remove

    def block_bytes(self, least: int = 0) -> int:
        return max(BLOCK_BYTES, least) if self.in_blocks else sys.maxsize // 2

    def spooled(self, chunks: Iterable[bytes]) -> Source:
        """A new form of the file, on disk if there is a place for it."""
        if self.scratch is None:
            return b"".join(chunks)
        path = self.scratch()
        with path.open("wb") as file:
            file.writelines(chunks)
        return path

    @cached_property
    def _spelled(self) -> set[str]:
        known = self.schema or self.like
        types = {column.name: column.type for column in known.columns} if known else {}
        types |= self.options.column_types
        return {name_key(name) for name, kind in types.items() if kind in ("category", "text")}

    def spelled_columns(self, names: list[str] | None, width: int) -> set[int]:
        """The columns whose spelling matters, so that "1.10" must not become 1.1."""
        if not self._spelled:
            return set()
        if names is None and self.schema:
            return set(range(width))
        names = names or [default_name(position) for position in range(width)]
        return {position for position, name in enumerate(names) if name_key(name) in self._spelled}
