"""Tables as CSV and Parquet files that read back as they were."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import orjson
import polars as pl
from polars.io.plugins import register_io_source

from app.arrays import Vector
from app.tables.dates import DAY
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.rows import labels_of
from app.tables.stored import StoredTable
from app.tables.table import Column, Label, Table

# What a spreadsheet would run, after OWASP's advice on CSV injection. Numbers are safe.
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?$"
_FIRST_ROWS = 100
_CHUNK_BYTES = 2**20


def csv_chunks(stored: StoredTable) -> Iterator[bytes]:
    header = pl.DataFrame([[name] for name in _inert(pl.Series(stored.schema.names))], orient="col")
    yield header.write_csv(include_header=False).encode()
    # Alone on its line, a missing value would be a blank line, which readers skip.
    null = '""' if header.width == 1 else ""
    for frame in _frames(stored, as_text=True):
        texts = [_inert(series) if series.dtype == pl.String else series for series in frame]
        file = io.BytesIO()
        pl.DataFrame(texts).write_csv(
            file, include_header=False, null_value=null, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ",
            time_format="%H:%M:%S%.f",
        )  # fmt: skip
        yield file.getvalue()


def parquet_chunks(stored: StoredTable, folder: Path) -> Iterator[bytes]:
    """Written first, to a file with no name that goes as soon as the answer lets go of it."""
    frames = _frames(stored, as_text=False)
    first = next(frames)
    source = register_io_source(lambda *_: chain([first], frames), schema=first.schema)
    file = TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    sink = _Sink(file)
    try:
        source.sink_parquet(sink, row_group_size=first.height)  # type: ignore[call-overload]
    except (pl.exceptions.PolarsError, OSError) as error:
        file.close()
        raise sink.failure or error from None
    return _chunks(file)


class _Sink(io.RawIOBase):
    """Keeps the cause of a failed write, such as a full disk, which polars reports only as text."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: OSError | None = None

    def write(self, content: Any, /) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self.failure = error
            raise


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _frames(stored: StoredTable, as_text: bool) -> Iterator[pl.DataFrame]:
    whole, columns = _whole_columns(stored), stored.schema.columns
    levels = {
        each.name: _levels(each.levels) for each in stored.schema.of_type("category", "boolean")
    }
    for block in stored.blocks():
        yield pl.DataFrame(
            [
                levels[each.name].gather(_values(block, each).cast(pl.Int64)).alias(each.name)
                if each.name in levels
                else _series(block, each, each.name in whole, as_text)
                for each in columns
            ]
        )


def _whole_columns(stored: StoredTable) -> set[str]:
    """Those that hold whole numbers or whole days throughout."""
    steps = {
        column.name: 1 if column.type == "number" else DAY
        for column in stored.schema.of_type("number", "datetime")
    }
    # Its first rows rule out most columns, of which the rest is then not read.
    for blocks in (lambda names: [stored.read(0, _FIRST_ROWS, names)], stored.blocks):
        for block in blocks(list(steps)):
            steps = {
                name: step for name, step in steps.items() if _are_whole(block.values(name), step)
            }
    return set(steps)


def _are_whole(values: Vector, step: int) -> bool:
    return not ((values % step > 0) | (np.abs(values) >= LARGEST_EXACT_INTEGER)).any()


def _inert(texts: pl.Series) -> pl.Series:
    runs = texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER)
    return ("'" + texts).zip_with(runs.fill_null(False), texts).alias(texts.name)


def _values(table: Table, column: Column) -> pl.Series:
    return pl.Series(column.name, table.values(column.name), nan_to_null=True)


def _series(table: Table, column: Column, is_whole: bool, as_text: bool) -> pl.Series:
    if column.type == "text":
        return pl.Series(column.name, table.texts[column.name].tolist(), pl.String)
    if column.type == "vector":
        return _vectors(table, column, as_text)
    values = _values(table, column)
    if column.type == "number":
        return values.cast(pl.Int64) if is_whole else values
    moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    if column.time_of_day:
        return moments.dt.time()
    return moments.dt.date() if is_whole else moments


def _levels(levels: list[Label]) -> pl.Series:
    kinds = set(map(type, levels))
    if kinds == {int}:
        return pl.Series(levels, dtype=pl.UInt64 if max(map(int, levels)) >= 2**63 else pl.Int64)
    if kinds and kinds <= {int, float}:
        return pl.Series(list(map(float, levels)))
    return pl.Series(levels if kinds == {bool} else [*map(str, levels), ""])


def _vectors(table: Table, column: Column, as_text: bool) -> pl.Series:
    vectors = table.vectors[column.name]
    if isinstance(vectors, np.ndarray) and not as_text:
        return pl.Series(column.name, vectors)
    cells = labels_of(table, column.name)
    if column.sparse:
        cells = [cell | {"width": column.width} for cell in cells]
    if as_text:
        return pl.Series(column.name, [orjson.dumps(cell).decode() for cell in cells])
    fields = {"indices": pl.List(pl.Int32), "values": pl.List(pl.Float64), "width": pl.Int32()}
    return pl.Series(column.name, cells, pl.Struct(fields))
