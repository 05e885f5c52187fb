"""Parquet and Arrow."""

import io
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import polars as pl

from app.errors import TooLarge
from app.tables.formats.stated_sizes import arrow_size, parquet_size
from app.tables.frames import raw_of
from app.tables.limits import (
    MOST_NESTING,
    check_density,
    check_growth,
    check_held,
    check_shape,
    check_unpacked,
)
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of, size_of
from app.tables.survey import Survey

_PANDAS_INDEX = "__index_level_0__"
_FREE_TEXT_BYTES = 64  # for each cell, so that a much-repeated label is never too much
_VALUE_BYTES = 8
_WIDER = 4  # than a block of text, since each is decoded from the start of its row group
_ARROW_GROWTH = 3


def read_parquet(source: Source, request: Request) -> Survey:
    size = parquet_size(content_of(source))
    check_unpacked(size.unpacked, size_of(source), request.in_blocks)
    (check_density if request.in_blocks else check_growth)(size.values, size_of(source))
    scan = pl.scan_parquet(source, glob=False)
    check_shape(0, len(scan.collect_schema()))
    rows: int = scan.select(pl.len()).collect().item()
    check_density(rows, size_of(source))
    blocks = max(size.unpacked, _VALUE_BYTES * size.values) // (_WIDER * request.block_bytes()) + 1
    step = rows // blocks + 1

    def block(start: int, spelled: Collection[int]) -> tuple[Raw, int]:
        raw = _raw(scan.slice(start, step).collect(), rows, source, request, spelled)
        return raw, raw.rows

    return Survey.of(
        [partial(block, start) for start in range(0, rows, step)], not request.in_blocks
    )


def read_arrow(source: Source, request: Request) -> Raw:
    is_file = content_of(source)[:6] == b"ARROW1"
    size = arrow_size(content_of(source), is_file)
    check_unpacked(size.unpacked, size_of(source))
    check_growth(size.values, size_of(source))
    check_held(max(size.unpacked, _VALUE_BYTES * size.values), _ARROW_GROWTH)
    readable = io.BytesIO(source) if isinstance(source, bytes) else source
    frame = pl.read_ipc(readable) if is_file else pl.read_ipc_stream(readable)
    return _raw(frame, frame.height, source, request)


def _raw(
    frame: pl.DataFrame,
    all_rows: int,
    source: Source,
    request: Request,
    spelled: Collection[int] = (),
) -> Raw:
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
    excess = int(text_bytes) - _FREE_TEXT_BYTES * frame.height * frame.width
    check_unpacked(excess, size_of(source))
    check_unpacked(excess * all_rows // max(frame.height, 1), size_of(source), is_streamed=True)
    raw = raw_of(frame, {*spelled, *request.spelled_columns(frame.columns, frame.width)})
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
