"""A JSON object stored with a checksum inside it, since a damaged digit is still a digit."""

import zlib
from typing import Any

import orjson
from sqlalchemy import JSON, Dialect, TypeDecorator

from app.storage.encoding import to_json

_SEAL = "$checksum"


class SealedJson(TypeDecorator[dict[str, Any]]):
    """Reading a damaged one raises `ValueError`. One stored without a seal is taken as it is."""

    impl = JSON
    cache_ok = True

    def process_bind_param(self, value: dict[str, Any] | None, dialect: Dialect) -> Any:
        plain = orjson.loads(to_json(value))
        return plain | {_SEAL: _checksum(plain)}

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        if _SEAL in value and value.pop(_SEAL) != _checksum(value):
            raise ValueError("The checksum differs")
        return value


def _checksum(plain: dict[str, Any]) -> int:
    return zlib.crc32(orjson.dumps(plain))
