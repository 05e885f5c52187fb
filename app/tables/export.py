"""Tables as CSV and Parquet files that read back as they were."""

from typing import BinaryIO, Literal

import numpy as np
import orjson
import polars as pl

from app.tables.dates import DAY
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.rows import all_levels, labels_of
from app.tables.table import Column, Label, Table

# What a spreadsheet would run, after OWASP's advice on CSV injection. Numbers are safe.
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?$"


def export_table(table: Table, format: Literal["csv", "parquet"], file: BinaryIO) -> None:
    columns = [_series(table, column, format == "csv") for column in table.schema.columns]
    frame = pl.DataFrame(columns)
    if format == "parquet":
        frame.write_parquet(file)
        return
    header = pl.DataFrame([[name] for name in _inert(pl.Series(frame.columns))], orient="col")
    header.write_csv(file, include_header=False)
    texts = [_inert(series) if series.dtype == pl.String else series for series in frame]
    # Alone on its line, a missing value would be a blank line, which readers skip.
    null = '""' if frame.width == 1 else ""
    pl.DataFrame(texts).write_csv(
        file, include_header=False, null_value=null, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ",
        time_format="%H:%M:%S%.f",
    )  # fmt: skip


def _inert(texts: pl.Series) -> pl.Series:
    runs = texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER)
    return ("'" + texts).zip_with(runs.fill_null(False), texts).alias(texts.name)


def _series(table: Table, column: Column, as_text: bool) -> pl.Series:
    name = column.name
    if column.type == "text":
        return pl.Series(name, table.texts[name].tolist(), pl.String)
    if column.type == "vector":
        return _vectors(table, column, as_text)
    values = pl.Series(name, table.values(name), nan_to_null=True)
    if column.type in ("category", "boolean"):
        return _levels(all_levels(table, name)).gather(values.cast(pl.Int64)).alias(name)
    if column.type == "number":
        is_whole = ((values == values.floor()) & (values.abs() < LARGEST_EXACT_INTEGER)).all()
        return values.cast(pl.Int64) if is_whole else values
    moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    if column.time_of_day:
        return moments.dt.time()
    return moments.dt.date() if (values % DAY == 0).all() else moments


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
