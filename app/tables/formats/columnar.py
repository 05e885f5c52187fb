"""Parquet and Arrow."""

import io
from dataclasses import replace

import polars as pl

from app.errors import TooLarge
from app.tables.formats.stated_sizes import Size, arrow_size, parquet_size
from app.tables.frames import raw_of
from app.tables.limits import MOST_NESTING, check_growth, check_shape, check_unpacked
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of

_PANDAS_INDEX = "__index_level_0__"
_FREE_TEXT_BYTES = 64  # for each cell, so that a much-repeated label is never too much


def read_parquet(source: Source, request: Request) -> Raw:
    _check(parquet_size(content_of(source)), source)
    scan = pl.scan_parquet(source, glob=False)
    check_shape(0, len(scan.collect_schema()))
    return _raw(scan.collect(), source, request)


def read_arrow(source: Source, request: Request) -> Raw:
    is_file = content_of(source)[:6] == b"ARROW1"
    _check(arrow_size(content_of(source), is_file), source)
    readable = io.BytesIO(source) if isinstance(source, bytes) else source
    frame = pl.read_ipc(readable) if is_file else pl.read_ipc_stream(readable)
    return _raw(frame, source, request)


def _check(size: Size, source: Source) -> None:
    check_unpacked(size.unpacked, len(content_of(source)))
    check_growth(size.values, len(content_of(source)))


def _raw(frame: pl.DataFrame, source: Source, request: Request) -> Raw:
    notes = []
    if _PANDAS_INDEX in frame.columns and frame[_PANDAS_INDEX].dtype.is_integer():
        frame = frame.drop(_PANDAS_INDEX)
        notes.append("Left out the row numbers that pandas stored.")
    frame = _unnested(frame)
    # Rows that repeat a string share it so far, but a text column will hold it once for each.
    texts = (
        each.cast(pl.String) for each in frame if each.dtype in (pl.String, pl.Categorical, pl.Enum)
    )
    text_bytes = sum(each.str.len_bytes().cast(pl.Int64).sum() for each in texts)
    check_unpacked(
        int(text_bytes) - _FREE_TEXT_BYTES * frame.height * frame.width, len(content_of(source))
    )
    raw = raw_of(frame, request.spelled_columns(frame.columns, frame.width))
    return replace(raw, notes=notes)


def _unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """A struct's fields as columns, named as JSON's are. Sparse vectors stay whole."""
    for _ in range(MOST_NESTING):
        nested = [
            name
            for name, kind in frame.schema.items()
            if isinstance(kind, pl.Struct) and not {"indices", "values"} <= kind.to_schema().keys()
        ]
        if not nested:
            return frame
        frame = frame.unnest(nested, separator=".")
    raise TooLarge(f"A column nests structs more than {MOST_NESTING} deep. Flatten it.")
