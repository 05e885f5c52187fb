"""Strict JSON, for the database and the wire: NumPy values are plain, non-finite ones null."""

import uuid
from datetime import UTC, datetime
from typing import Any

import orjson

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z


def _as_list(array: Any) -> Any:
    """orjson itself takes only C-ordered arrays of numbers."""
    return array.tolist()


def to_json(value: object) -> bytes:
    return orjson.dumps(value, default=_as_list, option=_OPTIONS)


def timestamp(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def new_id() -> str:
    return uuid.uuid4().hex
