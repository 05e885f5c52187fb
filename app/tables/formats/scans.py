"""Quick passes over the bytes of delimited text, for what polars would get wrong in silence.

Each maps the file anew every few megabytes, so that its pages do not stay in memory.
"""

import io
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from app.arrays import Array
from app.tables import limits
from app.tables.request import Source, content_of, opened, size_of

_BLOCK = 2**18
_MAPPED = 2**24
_QUOTE, _NEWLINE, _RETURN, _ZERO = b'"\n\r0'


def lines_of(source: Source) -> Iterator[str]:
    """Lines with their ends, of any of the three kinds."""
    with io.TextIOWrapper(opened(source), "utf-8", newline="") as text:
        while line := text.readline(limits.MOST_ROW_BYTES + 1):
            limits.check_row(len(line))
            yield line


def spans(source: Source, start: int, size: int, has_quotes: bool = False) -> list[tuple[int, int]]:
    """Pieces of about this size, which end at the ends of lines that lie outside quotes."""
    borders, end = [start], size_of(source)
    while (start := borders[-1]) + size < end:
        content = content_of(source)
        stop, counted, quotes = start + size, start, 0
        while counted == start or (quotes % 2 and stop < end):
            stop = content.find(b"\n", stop, stop + limits.MOST_ROW_BYTES + 1) + 1 or end
            limits.check_row(stop - start - size)
            quotes += count(content[counted:stop], '"') if has_quotes else 0
            counted = stop
        borders.append(stop)
    return list(pairwise(borders if borders[1:] and borders[-1] == end else [*borders, end]))


def holds(source: Source, part: bytes) -> bool:
    return any(
        content_of(source).find(part, start, start + _MAPPED + len(part)) >= 0
        for start in range(0, size_of(source), _MAPPED)
    )


def first_beyond_ascii(source: Source) -> int | None:
    """Where the first stretch starts that holds a byte that ASCII text would not."""
    for start, codes in _stretches(source):
        if codes[start : start + _BLOCK].view(np.int8).min() <= 0:
            return start
    return None


def count(source: Source, mark: str, stop: int | None = None) -> int:
    stop = size_of(source) if stop is None else stop
    return sum(
        int(np.count_nonzero(codes[start : min(start + _BLOCK, stop)] == ord(mark)))
        for start, codes in _stretches(source)
    )


def count_lines(source: Source) -> int:
    ends = count(source, "\n") or count(source, "\r")
    return ends + (content_of(source)[-1:] not in b"\r\n")


def has_regular_quotes(source: Source, separator: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled, as in RFC 4180."""
    borders = np.zeros(256, bool)
    borders[[ord(separator), _QUOTE, _NEWLINE, _RETURN]] = True
    seen = 0
    for start, codes in _stretches(source):
        quotes = np.flatnonzero(codes[start : start + _BLOCK] == _QUOTE) + start
        before, after = quotes[seen % 2 :: 2] - 1, quotes[1 - seen % 2 :: 2] + 1
        outside = np.concatenate([before[before >= 0], after[after < len(codes)]])
        if not borders[codes[outside]].all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def has_padded_digits(source: Source, separator: str) -> bool:
    """Whether any cell might start as 007 does."""
    if re.match(rb"0\d", content_of(source)[:2]):
        return True
    for block in _blocks(source, overlap=2):
        before = block[:-2]
        starts = (block[1:-1] == _ZERO) & ((before == ord(separator)) | (before <= _QUOTE))
        if (starts & (block[2:] - _ZERO < 10)).any():
            return True
    return False


def _blocks(source: Source, overlap: int = 0) -> Iterator[Array]:
    return (codes[start : start + _BLOCK + overlap] for start, codes in _stretches(source))


def _stretches(source: Source) -> Iterator[tuple[int, Array]]:
    """Where each block starts, with all of the bytes."""
    for start in range(0, size_of(source), _BLOCK):
        if start % _MAPPED == 0:
            codes = np.frombuffer(content_of(source), np.uint8)
        yield start, codes
