"""Cuts a file or a pipe into bodies for `learn`, at the ends of rows."""

import json
import os
import re
import select
import time
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from app.cli.failure import Failure

# A quote opens a cell only at the cell's start, and line breaks inside such a cell end no row.
_ROW = rb'(?:[^"\n]++|(?<=[^,;\t|\n])"|"[^"]*+(?:""[^"]*+)*+")*+\n'
_HEADER = re.compile(rb"(?:\r?\n)*+" + _ROW)
_ONE_ROW = re.compile(_ROW)
_BINARY = re.compile(rb"[\0-\x08]")
_SNIFFED_BYTES = 512
_READ_BYTES = 2**20
# How long the rows of a slow pipe wait for company.
_GATHER_SECONDS = 0.2


class Position(NamedTuple):
    """How much of the input lies behind, with a checksum that tells whether it is the same."""

    offset: int = 0
    lines: int = 0
    checksum: int = 0

    def after(self, content: bytes) -> "Position":
        lines = self.lines + content.count(b"\n")
        return Position(self.offset + len(content), lines, zlib.crc32(content, self.checksum))


class Batches:
    """Delimited text and JSON Lines are cut. Any other format is one batch."""

    def __init__(self, file: BinaryIO, batch_bytes: int, title_lines: int) -> None:
        self._descriptor, self._batch_bytes = file.fileno(), batch_bytes
        self._buffer, self._ended = bytearray(), False
        self.position = Position()
        self._format = self._sniff()
        self.header = self._read_header(title_lines) if self._format == "delimited" else b""

    def skip_to(self, position: Position) -> None:
        last = b"\n"
        while (left := position.offset - self.position.offset) > 0 and self._has_more():
            last = self._take(left)
        row_grew = not last.endswith(b"\n") and self._has_more() and self._buffer[0] not in b"\r\n"
        if self.position != position or row_grew:
            raise Failure(
                "The input does not begin with what was fed before, so nothing more was learned. "
                "To learn all of it as new rows, add --restart."
            )

    def __iter__(self) -> Iterator[bytes]:
        if self.position.offset == 0:
            self._take(len(self.header))
        while self._has_more():
            self._gather()
            # Doubling what is held keeps the search linear, however long a row is.
            while not (end := self._end_of_rows()):
                self._read()
                self._gather(2 * len(self._buffer))
            if (rows := self._take(end)).strip():
                yield self.header + rows

    def _sniff(self) -> str:
        self._has_more()
        if _BINARY.search(self._buffer, 0, _SNIFFED_BYTES):
            return "whole"
        while b"\n" not in self._buffer.lstrip() and not self._ended:
            self._read()
        line = self._buffer.removeprefix(b"\xef\xbb\xbf").lstrip().partition(b"\n")[0]
        if not line.startswith((b"{", b"[")):
            return "delimited"
        try:
            json.loads(line)
        except ValueError:
            return "whole"
        return "lines"

    def _read_header(self, title_lines: int) -> bytes:
        end = 0
        for pattern in [*[_ONE_ROW] * title_lines, _HEADER]:
            while not (found := pattern.match(self._buffer, end)):
                if self._ended:
                    return b""
                self._read()
            end = found.end()
        return bytes(self._buffer[:end])

    def _end_of_rows(self) -> int:
        """Where the last whole row of the next batch ends, or 0 if more must be read."""
        buffer, end = self._buffer, 0
        if self._format == "delimited" and b'"' in buffer:
            while end < self._batch_bytes and (row := _ONE_ROW.match(buffer, end)):
                end = row.end()
        elif self._format != "whole":
            end = buffer.rfind(b"\n", 0, self._batch_bytes) + 1 or buffer.find(b"\n") + 1
        return end or (len(buffer) if self._ended else 0)

    def _gather(self, least_bytes: int = 0) -> None:
        deadline = time.monotonic() + _GATHER_SECONDS
        while len(self._buffer) < max(self._batch_bytes, least_bytes) and not self._ended:
            left = deadline - time.monotonic()
            if left <= 0 or not select.select([self._descriptor], [], [], left)[0]:
                return
            self._read()

    def _has_more(self) -> bool:
        if not self._buffer and not self._ended:
            self._read()
        return bool(self._buffer)

    def _read(self) -> None:
        chunk = os.read(self._descriptor, _READ_BYTES)
        self._buffer += chunk
        self._ended = not chunk

    def _take(self, count: int) -> bytes:
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        self.position = self.position.after(taken)
        return taken
