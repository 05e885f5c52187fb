"""The bytes and values that a Parquet or Arrow file says it unpacks to, which polars does not tell.

Parquet's footer is in Thrift's compact protocol (parquet.thrift), and Arrow's messages are
FlatBuffers (Message.fbs, File.fbs). The numbers below are their field ids.
"""

import mmap
import struct
from collections.abc import Iterator
from itertools import islice
from operator import length_hint
from typing import Any, NamedTuple

_ROW_GROUPS, _CHUNKS, _CHUNK_METADATA, _VALUES, _UNCOMPRESSED_BYTES = 4, 1, 3, 5, 6
_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 1, 2, 3, 7, 8, 9, 10, 12
_FIXED_BYTES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}

_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3
_DICTIONARY_BATCH, _RECORD_BATCH, _DICTIONARY_DATA = 2, 3, 1
_NODES, _BUFFERS, _COMPRESSION = 1, 2, 3
_FOOTER_BLOCKS = (2, 3)
_CONTINUATION = b"\xff\xff\xff\xff"

Content = bytes | mmap.mmap


class Size(NamedTuple):
    unpacked: int
    values: int


def parquet_size(content: Content) -> Size:
    length = _number(content, len(content) - 8, "<I")
    footer = _thrift(iter(content[-8 - length : -8]), _STRUCT)
    chunks = [chunk[_CHUNK_METADATA] for group in footer[_ROW_GROUPS] for chunk in group[_CHUNKS]]
    return Size(*(sum(abs(each[key]) for each in chunks) for key in (_UNCOMPRESSED_BYTES, _VALUES)))


def _thrift(stream: Iterator[int], kind: int) -> Any:
    """Structs by field id, lists and integers. Anything else is left as bytes."""
    if kind == _STRUCT:
        fields, key = {}, 0
        while head := next(stream, 0):
            key = key + (head >> 4) if head >> 4 else _varint(stream) >> 1
            fields[key] = None if head & 15 in (_TRUE, _FALSE) else _thrift(stream, head & 15)
        return fields
    if kind in (_LIST, _SET):
        head = next(stream, 0)
        count = head >> 4 if head >> 4 < 15 else _varint(stream)
        if count > length_hint(stream):
            raise EOFError
        return [_thrift(stream, head & 15) for _ in range(count)]
    if kind == _BINARY or kind in _FIXED_BYTES:
        return bytes(islice(stream, _FIXED_BYTES.get(kind) or _varint(stream)))
    zigzag = _varint(stream)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _varint(stream: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 70, 7), stream, strict=False):
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise EOFError


def arrow_size(content: Content, is_file: bool) -> Size:
    unpacked = values = 0
    for start in _listed_messages(content) if is_file else _streamed_messages(content):
        message, body = _message(content, start)
        kind = content[place] if (place := _field(content, message, _HEADER_TYPE)) else None
        if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
            continue
        batch = _child(content, message, _HEADER)
        batch = _child(content, batch, _DICTIONARY_DATA) if kind == _DICTIONARY_BATCH else batch
        values += sum(length for length, _ in _structs(content, batch, _NODES, "<QQ"))
        if _field(content, batch, _COMPRESSION):  # each buffer then starts with its full length
            starts = [at for at, length in _structs(content, batch, _BUFFERS, "<QQ") if length]
            unpacked += sum(max(_number(content, body + at, "<q"), 0) for at in starts)
    return Size(unpacked, values)


def _listed_messages(content: Content) -> list[int]:
    end = len(content) - len(b"ARROW1") - 4
    footer = _follow(content, end - _number(content, end, "<I"))
    return [at for key in _FOOTER_BLOCKS for (at,) in _structs(content, footer, key, "<Q16x")]


def _streamed_messages(content: Content) -> Iterator[int]:
    start = 0
    while content[start : start + 8].removeprefix(_CONTINUATION).strip(b"\0"):
        yield start
        message, start = _message(content, start)
        start += _number(content, at, "<Q") if (at := _field(content, message, _BODY_LENGTH)) else 0


def _message(content: Content, start: int) -> tuple[int, int]:
    """Where its table and its body lie."""
    start += 4 * (content[start : start + 4] == _CONTINUATION)
    return _follow(content, start + 4), start + 4 + _number(content, start, "<I")


def _field(content: Content, table: int, key: int) -> int:
    """Where a field lies, or 0 if it is absent."""
    directory, entry = table - _number(content, table, "<i"), 4 + 2 * key
    offset = entry < _number(content, directory, "<H") and _number(content, directory + entry, "<H")
    return table + offset if offset else 0


def _child(content: Content, table: int, key: int) -> int:
    return (place := _field(content, table, key)) and _follow(content, place)


def _structs(content: Content, table: int, key: int, layout: str) -> Iterator[tuple[int, ...]]:
    start = _child(content, table, key)
    length = start and _number(content, start, "<I") * struct.calcsize(layout)
    return struct.iter_unpack(layout, content[start + 4 : start + 4 + length])


def _follow(content: Content, place: int) -> int:
    return place + _number(content, place, "<I")


def _number(content: Content, place: int, layout: str) -> int:
    return int(struct.unpack_from(layout, content, place)[0])
