"""A table in one file, in its own layout, so that numbers are mapped or read and never decoded.

The file opens with a signature, the length of a JSON heading, and that heading, which points to
the description at its end. Each scalar column lies in one stretch, as does each dense vector
column. Texts and sparse vectors lie in pages of rows.
"""

import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import scipy

from app.arrays import Array, Design
from app.errors import Damaged
from app.tables.combine import joined
from app.tables.table import Column, LazyTexts, Schema, Table

FORMAT_VERSION = 2
SIGNATURE = b"FITTABLE"
PREFIX = struct.Struct("<8sQ")
ALIGNMENT = 64
NUMBER = np.dtype("<f8")
_BLOCK_CELLS = 2**22
_DECODED_GROWTH = 4  # of a text, from its stored bytes to a Python string

ReadRange = Callable[[int, int], bytes | bytearray | memoryview]


class Part(NamedTuple):
    """An array in the file."""

    offset: int
    kind: str
    shape: Sequence[int]

    @property
    def size(self) -> int:
        return prod(self.shape) * np.dtype(self.kind).itemsize


class Page(NamedTuple):
    """Rows of a column: texts as a JSON list, dense vectors, or the three arrays of sparse ones."""

    start: int
    stop: int
    parts: Sequence[Part]


class StoredTable:
    """Reads only the bytes of the rows and columns that are asked for, texts by whole pages."""

    def __init__(self, read_range: ReadRange) -> None:
        self._read_range = read_range
        with _reporting_damage():
            signature, length = PREFIX.unpack(self._bytes(0, PREFIX.size))
            if signature != SIGNATURE:
                raise ValueError("Not a table")
            heading = orjson.loads(self._bytes(PREFIX.size, PREFIX.size + length))
            if heading["format"] > FORMAT_VERSION:
                raise Damaged("This dataset was stored by a newer release of fitserve. Upgrade it.")
            description = (
                _first_format(heading, PREFIX.size + length)
                if heading["format"] == 1
                else orjson.loads(self._bytes(*heading["description"]))
            )
            self.schema = Schema.model_validate(description["schema"])
            self.rows: int = description["rows"]
            self._cells = Part(*description["cells"])
            self._pages = {
                name: [Page(*rows, [Part(*part) for part in parts]) for *rows, parts in pages]  # type: ignore[call-arg]
                for name, pages in description["pages"].items()
            }

    def through(self, read_range: ReadRange) -> Self:
        """The same file, reached in another way."""
        other = copy(self)
        other._read_range = read_range
        return other

    def read(self, start: int, stop: int, names: Sequence[str] | None = None) -> Table:
        schema = self.schema if names is None else self.schema.select(names)
        start, stop = min(start, self.rows), min(stop, self.rows)
        cells = np.empty((len(schema.slots), stop - start))
        table = Table(schema, stop - start, cells, schema.slots)
        for column in schema.columns:
            if column.type == "text":
                table.texts[column.name] = self._texts(column.name, start, stop)
            elif column.type == "vector":
                table.vectors[column.name] = self._vectors(column, start, stop)
            else:
                before = self.schema.slots[column.name] * self.rows
                stretch = Part(self._cells.offset + before * NUMBER.itemsize, NUMBER.str, [])
                cells[schema.slots[column.name]] = self._rows(stretch, start, stop)
        return table

    @property
    def cells_per_row(self) -> int:
        """On average, with a text counted by the memory that it takes."""
        return self._cells_per_row(self.schema.names)

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        """All the rows, in tables of a size that memory holds with ease."""
        step = (
            _BLOCK_CELLS // self._cells_per_row(self.schema.names if names is None else names) + 1
        )
        return (self.read(start, start + step, names) for start in range(0, self.rows, step))

    def mapped(self) -> Table:
        """The whole table over the very bytes that are read. Texts wait until they are used."""
        by_type = {kind: self.schema.of_type(kind) for kind in ("text", "vector")}
        texts = {
            each.name: partial(self._texts, each.name, 0, self.rows) for each in by_type["text"]
        }
        vectors = {each.name: self._vectors(each, 0, self.rows) for each in by_type["vector"]}
        cells = self._rows(self._cells, 0, len(self.schema.slots))
        return Table(self.schema, self.rows, cells, self.schema.slots, LazyTexts(texts), vectors)

    def _cells_per_row(self, names: Sequence[str]) -> int:
        size = 0
        for name in self._pages.keys() & names:
            growth = _DECODED_GROWTH if self.schema.by_name[name].type == "text" else 1
            size += growth * sum(part.size for page in self._pages[name] for part in page.parts)
        return max(len(names), 1) + size // (NUMBER.itemsize * max(self.rows, 1))

    def _texts(self, name: str, start: int, stop: int) -> Array:
        texts: list[str | None] = []
        with _reporting_damage():
            for (part,), first, last in self._within(name, start, stop):
                texts += orjson.loads(self._bytes(part.offset, part.offset + part.size))[first:last]
        return np.array(texts, object)

    def _vectors(self, column: Column, start: int, stop: int) -> Design:
        pieces: list[Design] = []
        for parts, first, last in self._within(column.name, start, stop):
            if not column.sparse:
                pieces.append(np.require(self._rows(parts[0], first, last), requirements="W"))
                continue
            starts = self._rows(parts[2], first, last + 1)
            values, indices = (
                np.require(self._rows(part, int(starts[0]), int(starts[-1])), requirements="W")
                for part in parts[:2]
            )
            shape = last - first, column.width
            pieces.append(scipy.sparse.csr_array((values, indices, starts - starts[0]), shape))
        return joined(pieces)

    def _within(self, name: str, start: int, stop: int) -> list[tuple[Sequence[Part], int, int]]:
        """The pages that hold these rows, each with which of its own rows they are."""
        pages = self._pages[name]
        return [
            (page.parts, max(start - page.start, 0), min(stop, page.stop) - page.start)
            for page in pages
            if page.start < stop and start < page.stop
        ] or [(pages[0].parts, 0, 0)]

    def _rows(self, part: Part, start: int, stop: int) -> Array:
        size = part._replace(shape=part.shape[1:]).size
        content = self._bytes(part.offset + start * size, part.offset + stop * size)
        return np.frombuffer(content, part.kind).reshape(stop - start, *part.shape[1:])

    def _bytes(self, start: int, stop: int) -> bytes | bytearray | memoryview:
        content = self._read_range(start, stop) if stop > start else bytearray()
        if len(content) != stop - start:
            raise _damaged()
        return content


def open_table(path: Path) -> Table:
    return StoredTable(mapped_ranges(path)).mapped()


def mapped_ranges(path: Path) -> ReadRange:
    with _reporting_damage(), path.open("rb") as file:
        # A private mapping is writable, so kernels take it like any other array.
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return lambda start, stop: content[start:stop]


def _first_format(heading: dict[str, Any], offset: int) -> dict[str, Any]:
    """Its heading listed the arrays that follow it, and each column was a single page."""
    parts = []
    for kind, shape in heading["arrays"]:
        parts.append(Part(offset + -offset % ALIGNMENT, kind, shape))
        offset = parts[-1].offset + parts[-1].size
    cells, pages = parts.pop(0), {}
    for column in heading["schema"]["columns"]:
        if column["type"] in ("text", "vector"):
            own = [parts.pop(0) for _ in range(3 if column.get("sparse") else 1)]
            pages[column["name"]] = [Page(0, heading["rows"], own)]
    return heading | {"cells": cells, "pages": pages}


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, FileNotFoundError) as error:
        raise _damaged() from error


def _damaged() -> Damaged:
    return Damaged("The stored dataset is damaged. Restore it or upload it again.")
