"""Quick passes over the bytes of delimited text, for what polars would get wrong in silence.

Each maps the file anew, so that its pages do not stay in memory while it is parsed.
"""

import io
import re
from collections.abc import Iterator

import numpy as np

from app.arrays import Array
from app.tables.request import Source, content_of

_BLOCK = 2**18
_TEXT_BLOCK = 2**14
_QUOTE, _NEWLINE, _RETURN, _ZERO = b'"\n\r0'


def lines_of(source: Source) -> Iterator[str]:
    """Lines with their ends, of any of the three kinds."""
    content, start = content_of(source), 0
    while start < len(content):
        stop = content.find(b"\n", start + _TEXT_BLOCK) + 1 or len(content)
        yield from io.StringIO(content[start:stop].decode(), newline="")
        start = stop


def holds(source: Source, part: bytes) -> bool:
    return content_of(source).find(part) >= 0


def count(source: Source, mark: str) -> int:
    return sum(int(np.count_nonzero(block == ord(mark))) for block in _blocks(source))


def count_lines(source: Source) -> int:
    ends = count(source, "\n") or count(source, "\r")
    return ends + (content_of(source)[-1:] not in b"\r\n")


def has_regular_quotes(source: Source, separator: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled, as in RFC 4180."""
    codes = np.frombuffer(content_of(source), np.uint8)
    borders = np.zeros(256, bool)
    borders[[ord(separator), _QUOTE, _NEWLINE, _RETURN]] = True
    seen = 0
    for start in range(0, len(codes), _BLOCK):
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
    codes = np.frombuffer(content_of(source), np.uint8)
    return (codes[start : start + _BLOCK + overlap] for start in range(0, len(codes), _BLOCK))
