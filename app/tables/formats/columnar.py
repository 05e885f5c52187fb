"""Parquet and Arrow."""

import io
from dataclasses import replace

import polars as pl

from app.errors import TooLarge
from app.tables.frames import raw_of
from app.tables.limits import MOST_NESTING, check_growth, check_shape
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of

_PANDAS_INDEX = "__index_level_0__"


def read_parquet(source: Source, request: Request) -> Raw:
    scan = pl.scan_parquet(source, glob=False)
    rows, columns = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    check_shape(rows, columns)
    check_growth(rows * columns, len(content_of(source)))
    return _raw(scan.collect(), request)


def read_arrow(source: Source, request: Request) -> Raw:
    is_file = content_of(source)[:6] == b"ARROW1"
    readable = io.BytesIO(source) if isinstance(source, bytes) else source
    return _raw(pl.read_ipc(readable) if is_file else pl.read_ipc_stream(readable), request)


def _raw(frame: pl.DataFrame, request: Request) -> Raw:
    notes = []
    if _PANDAS_INDEX in frame.columns and frame[_PANDAS_INDEX].dtype.is_integer():
        frame = frame.drop(_PANDAS_INDEX)
        notes.append("Left out the row numbers that pandas stored.")
    frame = _unnested(frame)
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
