"""Many JSON Lines of one flat shape, parsed by polars.

polars drops a key that it does not expect and makes null of a value that does not fit, in silence.
So its result stands only if it accounts for every key and every null of the text.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import orjson
import polars as pl

from app.tables.formats import scans
from app.tables.frames import raw_of
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import Raw
from app.tables.request import Request

_HEAD_BYTES = 2**16
_KINDS = {int: pl.Float64, float: pl.Float64, str: pl.String, bool: pl.Boolean}


def read_flat_lines(text: bytes, request: Request, spelled: Collection[str]) -> Raw | None:
    """None for any other JSON Lines, and for so few that polars would be slower."""
    if len(text) <= _HEAD_BYTES:
        return None
    try:
        kinds = _kinds(list(map(orjson.loads, text[:_HEAD_BYTES].splitlines()[:-1])))
        frame = pl.read_ndjson(text, schema=kinds) if kinds else None
    except (orjson.JSONDecodeError, pl.exceptions.PolarsError):
        return None
    if frame is None or not _is_faithful(frame, text):
        return None
    named = {at for at, name in enumerate(frame.columns) if name in spelled}
    return raw_of(frame, named | request.spelled_columns(frame.columns, frame.width))


def _kinds(rows: list[Any]) -> dict[str, Any]:
    if not rows or not all(type(row) is dict and row.keys() == rows[0].keys() for row in rows):
        return {}
    kinds = {}
    for name in rows[0]:
        found = {_KINDS.get(type(row[name])) for row in rows if row[name] is not None}
        if len(found) > 1 or None in found:
            return {}
        kinds[name] = found.pop() if found else pl.Float64
    return kinds


def _is_faithful(frame: pl.DataFrame, text: bytes) -> bool:
    def outside_strings(mark: str) -> int:
        within = (
            each.str.count_matches(mark, literal=True) for each in frame if each.dtype == pl.String
        )
        found = scans.count(text, mark) if len(mark) == 1 else text.count(mark.encode())
        named = frame.height * sum(name.count(mark) for name in frame.columns)
        return found - named - int(sum(counts.sum() for counts in within))

    nulls = sum(series.null_count() for series in frame)
    numbers = (series.to_numpy() for series in frame if series.dtype == pl.Float64)
    return (
        outside_strings(":") == frame.height * frame.width
        and scans.count(text, "{") == frame.height
        and (not nulls or outside_strings("null") == nulls)
        and not any((np.abs(each) >= LARGEST_EXACT_INTEGER).any() for each in numbers)
    )
