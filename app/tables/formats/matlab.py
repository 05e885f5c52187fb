"""MATLAB's binary files, of versions 5 to 7."""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import scipy

from app.errors import InvalidInput
from app.tables.formats.variables import not_real, raw_of_variables
from app.tables.limits import check_growth, check_held, check_unpacked
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of, opened

_HEADER_BYTES = 128
_CHUNK = 2**22
_GROWTH = 4
# The codes of "MAT-File Format": types of elements, then classes of arrays.
_DATA_TYPES = frozenset({1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18})
_MATRIX, _COMPRESSED = 14, 15
_CELL, _TEXT, _SPARSE, _LAST_NUMERIC = 1, 4, 5, 15
_COMPLEX = 0x800


def read_matlab(source: Source, request: Request) -> Raw:
    content = content_of(source)
    if content[:10] == b"MATLAB 7.3":
        raise InvalidInput("MATLAB's version 7.3 files are not read. Save it with `save -v7`.")
    if len(content) < _HEADER_BYTES:
        raise EOFError
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    with opened(source) as file:
        try:
            listed = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file)}
            alone = dict(scipy.io.matlab.varmats_from_mat(file))
        except scipy.io.matlab.MatReadError as error:
            raise ValueError("Not a MAT-file") from error

    def load(name: str) -> object:
        shape, kind = listed[name]
        check_growth(shape[0] if kind == "sparse" else math.prod(shape), len(content))
        ((code, body),) = _elements(alone[name].getbuffer()[_HEADER_BYTES:], order)
        if code == _COMPRESSED:
            ((code, body),) = _elements(_inflated(body, len(content)), order)
        _check_array(name, code, body, order)
        matrix: Any = scipy.io.loadmat(alone[name], spmatrix=False)[name]
        if scipy.sparse.issparse(matrix):
            matrix.check_format(full_check=True)
        return matrix

    return raw_of_variables({name: shape for name, (shape, _) in listed.items()}, load, request)


def _inflated(packed: memoryview, file_size: int) -> memoryview:
    inflater, plain, rest = zlib.decompressobj(), bytearray(), bytes(packed)
    while chunk := inflater.decompress(rest, max(_CHUNK, len(plain))):
        plain += chunk
        check_unpacked(len(plain), file_size)
        check_held(len(plain), _GROWTH)
        rest = inflater.unconsumed_tail
    return memoryview(plain)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start + 8 <= len(content):
        code, size = struct.unpack_from(f"{order}II", content, start)
        if code >> 16:  # a small element, which lies within its tag
            yield code & 0xFFFF, content[start + 4 : start + 4 + (code >> 16)]
            start += 8
        else:
            yield code, content[start + 8 : start + 8 + size]
            start += 8 + size + -size % 8


def _check_array(name: str, code: int, body: memoryview, order: str, in_cell: bool = False) -> None:
    """SciPy trusts each element to be what its array's class implies, and crashes if it is not."""
    if in_cell and code == _MATRIX and not body:
        return
    (_, flags), (_, sizes), _, *parts = _elements(body, order)
    (word, _) = struct.unpack(f"{order}II", flags)
    kind = word & 0xFF
    if word & _COMPLEX or not (_TEXT <= kind <= _LAST_NUMERIC or (kind == _CELL and not in_cell)):
        raise not_real(name)
    if kind == _CELL:
        shape = struct.unpack(f"{order}{len(sizes) // 4}I", sizes)
        is_sound = len(parts) == math.prod(shape)
        for part in parts:
            _check_array(name, *part, order, in_cell=True)
    else:
        is_sound = len(parts) == (3 if kind == _SPARSE else 1)
        is_sound = is_sound and _DATA_TYPES.issuperset(code for code, _ in parts)
    if code != _MATRIX or not is_sound or len(sizes) < 8:
        raise ValueError("The array's elements do not fit its class")
