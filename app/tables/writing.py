"""Writes a table block by block, in the layout that `stored` reads."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import orjson

from app.arrays import Array
from app.tables.combine import joined
from app.tables.stored import ALIGNMENT, FORMAT_VERSION, NUMBER, PREFIX, SIGNATURE, Page, Part
from app.tables.table import Column, Label, Schema, Table

_HEADING_BYTES = 2 * ALIGNMENT - PREFIX.size
_TEXT_PAGE_ROWS = 2**13
# A wide block has few rows, and so many short writes are slow. Its cells wait for the next ones'.
_FEWEST_ROWS_WRITTEN, _MOST_WAITING_CELLS = 2**14, 2**23
_SLAB_CELLS = 2**19


def write_table(rows: int, blocks: Iterable[Table], file: BinaryIO) -> None:
    """The blocks have `rows` in all, and levels such as `with_shared_levels` gives."""
    writer = None
    for block in blocks:
        writer = writer or _Writer(file, block.schema, rows)
        writer.add(block)
    if writer is None or writer.written != rows:
        raise ValueError(f"The blocks do not hold the {rows} rows that were announced.")
    writer.finish(block.schema)


def with_shared_levels(blocks: Iterable[Table]) -> Iterator[Table]:
    """The blocks with levels that only grow from one to the next."""
    shared: dict[str, Column] = {}
    for block in blocks:
        cells, changed = block.cells, {}
        for column in block.schema.of_type("category"):
            name, levels = column.name, column.levels
            known = shared.setdefault(name, column)
            if levels is known.levels or levels == known.levels:
                continue
            shared[name] = changed[name] = known = _with_levels(known, levels)
            codes = np.array([known.exact_codes[level] for level in (*levels, None)])
            cells = cells.copy() if cells is block.cells else cells
            own = np.nan_to_num(block.values(name), nan=len(levels)).astype(np.int64)
            cells[block.slots[name]] = codes[own]
        if changed:
            schema = Schema(columns=[changed.get(each.name, each) for each in block.schema.columns])
            yield replace(block, schema=schema, cells=cells)
        else:
            yield block


def _with_levels(column: Column, levels: list[Label]) -> Column:
    new = [level for level in levels if level not in column.exact_codes]
    return Column(**column.model_dump() | {"levels": column.levels + new}) if new else column


class _Writer:
    def __init__(self, file: BinaryIO, schema: Schema, rows: int) -> None:
        self.file, self.rows, self.written = file, rows, 0
        self.end = PREFIX.size + _HEADING_BYTES
        self.cells = self._reserved(NUMBER.str, (len(schema.slots), rows))
        self.waiting: list[list[Array]] = []  # for each block, its scalar columns
        self.waiting_rows = 0
        self.pages: dict[str, list[Page]] = {}
        for column in schema.of_type("vector"):
            if not column.sparse:
                whole = self._reserved(NUMBER.str, (rows, column.width))
                self.pages[column.name] = [Page(0, rows, [whole])]

    def add(self, block: Table) -> None:
        start = self.written
        self._add_cells(block)
        for column in block.schema.of_type("text"):
            for first in range(0, max(block.rows, 1), _TEXT_PAGE_ROWS):
                texts = block.texts[column.name][first : first + _TEXT_PAGE_ROWS].tolist()
                content = np.frombuffer(orjson.dumps(texts), np.uint8)
                self._add_page(column, start + first, len(texts), [content])
        for column in block.schema.of_type("vector"):
            vectors = block.vectors[column.name]
            if isinstance(vectors, np.ndarray):
                offset = self.pages[column.name][0].parts[0].offset
                offset += start * column.width * NUMBER.itemsize
                self._put(offset, np.asarray(vectors, NUMBER))
            else:
                arrays = [vectors.data, vectors.indices, vectors.indptr]
                self._add_page(column, start, block.rows, arrays)
        self.written += block.rows

    def finish(self, schema: Schema) -> None:
        description = {
            "rows": self.rows,
            "schema": schema.model_dump(exclude_defaults=True),
            "cells": self.cells,
            "pages": self.pages,
        }
        part = self._appended(np.frombuffer(orjson.dumps(description, default=tuple), np.uint8))
        heading = orjson.dumps({"format": FORMAT_VERSION, "description": [part.offset, self.end]})
        self.file.seek(0)
        self.file.write(PREFIX.pack(SIGNATURE, len(heading)) + heading)

    def _add_cells(self, block: Table) -> None:
        self.waiting.append([block.values(name) for name in block.schema.slots])
        rows = self.waiting_rows = self.waiting_rows + block.rows
        stop, slots = self.written + block.rows, len(block.schema.slots)
        if stop < self.rows and rows < min(_FEWEST_ROWS_WRITTEN, _MOST_WAITING_CELLS / (slots + 1)):
            return
        columns = list(zip(*self.waiting, strict=True))
        # Whole columns lie next to each other.
        step = _SLAB_CELLS // (rows + 1) + 1 if rows == self.rows else 1
        for slot in range(0, slots, step):
            pieces = [piece for column in columns[slot : slot + step] for piece in column]
            before = slot * self.rows + stop - rows
            self._put(self.cells.offset + before * NUMBER.itemsize, joined(pieces))
        self.waiting, self.waiting_rows = [], 0

    def _add_page(self, column: Column, start: int, rows: int, arrays: list[Array]) -> None:
        page = Page(start, start + rows, [self._appended(array) for array in arrays])
        self.pages.setdefault(column.name, []).append(page)

    def _appended(self, array: Array) -> Part:
        part = self._reserved(array.dtype.str, array.shape)
        self._put(part.offset, array)
        return part

    def _reserved(self, kind: str, shape: tuple[int, ...]) -> Part:
        part = Part(self.end + -self.end % ALIGNMENT, kind, shape)
        self.end = part.offset + part.size
        return part

    def _put(self, offset: int, array: Array) -> None:
        if self.file.tell() != offset:
            self.file.seek(offset)
        self.file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
