"""polars frames as raw columns."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from app.arrays import Matrix, Vector
from app.errors import InvalidInput
from app.tables.limits import check_cells, check_shape
from app.tables.numbers import LARGEST_EXACT_INTEGER, UNREADABLE, number_readings
from app.tables.raw import Cells, Coded, Raw, cells_of
from app.tables.table import DecimalMark
from app.tables.vectors import csr
from app.tables.words import has_no_value

_PEEKED = 8
# Leading zeros, telephone numbers and 64-bit ids.
_CODE = r"^(?:0\d+|\+\d{10,}|-?\d{16,})$"
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(?:\.\d{1,6})?Z?$")
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


def raw_of(frame: pl.DataFrame, spelled: Collection[int]) -> Raw:
    check_shape(*frame.shape)
    if frame.is_empty():
        return Raw(frame.columns, [], 0)
    space: Matrix = np.empty((frame.width, frame.height))
    columns = [
        cells_of_series(series, row, None, position in spelled)
        for position, (series, row) in enumerate(zip(frame, space, strict=True))
    ]
    return Raw(frame.columns, columns, frame.height, space=space)


def cells_of_series(
    series: pl.Series, row: Vector, decimal: DecimalMark | None, spelled: bool
) -> Cells:
    """Plain numbers are put in `row`. The text of a `spelled` column is kept as it is."""
    kind = series.dtype
    if kind == pl.String:
        if series.str.starts_with('="').any():  # keeps Excel from dropping zeros
            series = series.str.replace(r'^="([^"]*)"$', "$1")
        plain = None if spelled else _plain_numbers(series, decimal)
        return (_timestamps(series) or _coded(series)) if plain is None else _filled(row, plain)
    if kind.is_float() or kind == pl.Null:
        # A float32 0.1 means 0.1 as a label, but is worth its exact value as a number.
        return (
            _coded(series.cast(pl.String))
            if spelled and kind == pl.Float32
            else _filled(row, series)
        )
    if kind.is_numeric():
        numbers = _filled(row, series)
        if (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
            return _coded(series if kind.is_integer() else series.cast(pl.String))
        return numbers
    if isinstance(kind, pl.Duration):
        return _filled(row, series.dt.total_microseconds() / 1e6)
    if isinstance(kind, pl.List | pl.Array | pl.Struct):
        return _vectors(series)
    if isinstance(kind, pl.Datetime):
        utc = series.dt.cast_time_unit("us").cast(pl.Int64).cast(pl.Datetime("us"))
        return Coded(utc.to_list(), np.arange(len(utc)), _seconds(utc))
    if kind == pl.Binary:
        raise InvalidInput(f'Column "{series.name}" holds raw bytes. Drop it, or save it as text.')
    return _coded(series.cast(pl.String) if kind in (pl.Categorical, pl.Enum) else series)


def _timestamps(texts: pl.Series) -> Coded | None:
    """A column of ISO timestamps, which seldom repeat and so are slow to read one by one."""
    first = texts.drop_nulls().first() or ""
    if not _TIMESTAMP.match(str(first)) or not texts.str.contains(_TIMESTAMP.pattern).all():
        return None
    alike = texts.str.strip_suffix("Z").str.replace(" ", "T", literal=True)
    moments = alike.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    if moments.null_count() > texts.null_count():
        return None
    return Coded(texts.to_list(), np.arange(len(texts)), _seconds(moments))


def _seconds(moments: pl.Series) -> Vector:
    return moments.cast(pl.Int64).to_numpy().astype(np.float64) / 1e6


def _filled(row: Vector, series: pl.Series) -> Vector:
    row[:] = (series if series.dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()
    return row


def _coded(series: pl.Series) -> Coded:
    if series.dtype != pl.String:
        return Coded.of(series.to_list())
    distinct = series.drop_nulls().unique(maintain_order=True)
    index = series.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(len(distinct))
    return Coded(distinct.to_list() + [None] * series.has_nulls(), index.to_numpy())


def _plain_numbers(texts: pl.Series, decimal: DecimalMark | None) -> pl.Series | None:
    """The column as numbers, if it holds nothing that takes judgement to read."""
    peeked = [cell for cell in texts.head(_PEEKED) if not has_no_value(cell)]
    if any(number_readings(cell) == UNREADABLE for cell in peeked):
        return None
    texts = texts.str.strip_chars()
    doubtful = {".": _CODE, ",": rf"{_CODE}|\.", None: f"{_CODE}|{_MAYBE_THOUSANDS}"}[decimal]
    if texts.str.contains(doubtful).any():
        return None
    pointed = texts.str.replace(",", ".", literal=True) if decimal == "," else texts
    numbers = pointed.cast(pl.Float64, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers
    others = texts.filter(numbers.is_null()).unique()
    is_plain = all(map(has_no_value, others))
    return numbers if is_plain and numbers.null_count() < len(numbers) else None


def _vectors(series: pl.Series) -> Cells:
    if isinstance(series.dtype, pl.Struct):
        return _sparse_vectors(series)
    flat = series
    while isinstance(flat.dtype, pl.List | pl.Array):
        lengths = flat.list.len() if isinstance(flat.dtype, pl.List) else flat.arr.len()
        if flat.has_nulls() or lengths.n_unique() != 1 or not lengths[0]:
            return cells_of(series.to_list())
        flat = flat.explode()
    if not (flat.dtype.is_numeric() or flat.dtype == pl.Boolean):
        return cells_of(series.to_list())
    check_cells(len(flat))
    return flat.cast(pl.Float64).to_numpy(writable=True).reshape(len(series), -1)


def _sparse_vectors(series: pl.Series) -> Cells:
    indices, values = series.struct["indices"], series.struct["values"]
    lengths = indices.list.len().fill_null(0)
    flat = indices.explode().drop_nulls()
    is_sound = flat.dtype.is_integer() and lengths.equals(values.list.len().fill_null(0))
    if not is_sound or len(flat) != lengths.sum() or (flat < 0).any():
        return Coded.of(series.to_list())
    stated = series.struct["width"].to_numpy() if "width" in series.struct.fields else [0]
    width = max(int(flat.to_numpy().max(initial=0)) + 1, int(np.nanmax(stated)))
    numbers = values.filter(lengths > 0).explode().cast(pl.Float64).to_numpy(writable=True)
    starts = np.concatenate([[0], lengths.cast(pl.Int64).cum_sum().to_numpy()])
    return csr(numbers[: len(flat)], flat.to_numpy(writable=True), starts, width)
