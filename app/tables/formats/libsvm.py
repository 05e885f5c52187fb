"""LIBSVM and SVMlight text: a label, then index:value pairs, on each line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from app.arrays import Array, Integers, Vector
from app.errors import InvalidInput
from app.tables.limits import check_width
from app.tables.raw import Origin, Raw
from app.tables.request import Request, Source, content_of
from app.tables.vectors import csr

_CHUNK = 2**23
_NUMBER = rb"[-+]?(?:(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?|nan|inf)"
_LINE = re.compile(rb"\s*+(?:%s(?:\s++|$))?(?:\d++:%s(?:\s++|$))*+" % (_NUMBER, _NUMBER))
_IGNORED = re.compile(rb"#[^\n]*|qid:\d+")
_CLOCK = re.compile(rb"\s*(?:\S+\s+)?[012]?\d:[0-5]\d\s*")
_ONE_A_LINE = bytes.maketrans(b" \t\r", b"\n\n\n")
_NEWLINE = ord("\n")
_JUDGED_LINES = 20
_LONG_LINE = 2**12


@dataclass(frozen=True)
class _Part:
    labels: Vector
    lengths: Integers
    indices: Array
    values: Vector


def looks_like_libsvm(head: bytes) -> bool:
    lines = [line for line in _IGNORED.sub(b"", head).splitlines() if line.strip()]
    if not lines:
        return False
    if len(lines[0]) > _LONG_LINE:  # which the head may have cut short
        lines = [b" ".join(lines[0].split()[:-1])]
    paired = [line for line in lines[:_JUDGED_LINES] if b":" in line and _LINE.fullmatch(line)]
    return bool(_LINE.fullmatch(lines[0])) and not all(map(_CLOCK.fullmatch, paired))


def read_libsvm(source: Source, request: Request) -> Raw:
    parts = list(_parts(source))
    labels, lengths, indices, values = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("labels", "lengths", "indices", "values")
    )
    del parts
    columns = request.schema.columns if request.schema else []
    known = [column.first_index for column in columns if column.first_index is not None]
    first_index = min([*known, int(indices.min(initial=1))])
    if known and first_index < known[0]:
        raise InvalidInput("These features are numbered from 0, and the model's from 1. Add 1.")
    indices -= first_index
    starts = np.concatenate([[0], lengths.cumsum()])
    features = csr(values, indices, starts, int(indices.max(initial=0)) + 1)
    origin, detected = Origin(first_index=first_index), {"first_index": first_index}
    return Raw(["label", "features"], [labels, features], len(labels), origin, detected=detected)


def _parts(source: Source) -> Iterator[_Part]:
    content, start = content_of(source), 0
    while start < len(content):
        stop = content.find(b"\n", start + _CHUNK) + 1 or len(content)
        text = content[start:stop]
        text = _IGNORED.sub(b"", text) if b"#" in text or b"q" in text else text
        part = _parse(text + b"\n")
        if part is None:
            lines = enumerate(text.split(b"\n"), content[:start].count(b"\n") + 1)
            line = next((number for number, each in lines if not _LINE.fullmatch(each)), 1)
            raise InvalidInput(
                f"Line {line} is not LIBSVM: a label, then pairs such as 3:0.5. Correct it."
            )
        yield part
        start = stop


def _parse(text: bytes) -> _Part | None:
    """With each token on a line of its own, the pairs are a two-column CSV."""
    tokens = text.translate(_ONE_A_LINE)
    try:
        frame = pl.read_csv(
            b"0:0\n" + tokens,
            has_header=False,
            separator=":",
            quote_char=None,
            schema={"key": pl.Float64, "value": pl.Float64},
        )[1:]
    except pl.exceptions.PolarsError:
        return None
    ends = np.frombuffer(text, np.uint8)[np.frombuffer(tokens, np.uint8) == _NEWLINE]
    line = np.concatenate([[0], np.cumsum(ends == _NEWLINE)])[: frame.height]
    has_key, is_pair = (
        frame["key"].is_not_null().to_numpy(),
        frame["value"].is_not_null().to_numpy(),
    )
    keys, line, is_kept_pair = frame["key"].to_numpy()[has_key], line[has_key], is_pair[has_key]
    is_first = np.diff(line, prepend=-1) > 0
    indices = keys[is_kept_pair]
    is_sound = len(indices) == tokens.count(b":") and (is_first | is_kept_pair).all()
    if not is_sound or not ((indices >= 0) & (indices == np.floor(indices))).all():
        return None
    check_width(int(min(indices.max(initial=0), 2**63)))
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=len(keys)) - ~is_kept_pair[firsts]
    labels = np.where(is_kept_pair[firsts], np.nan, keys[firsts])
    return _Part(labels, lengths, indices.astype(np.int32), frame["value"].drop_nulls().to_numpy())
