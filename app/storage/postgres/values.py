"""Makes PostgreSQL hold what SQLite does: 64-bit integers, and any text, sorted by its bytes."""

import re
from typing import Any

import orjson
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format
from psycopg.types.json import set_json_dumps, set_json_loads
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateColumn

from app.storage.encoding import to_json

_COLUMN_TYPES = {"INTEGER": "BIGINT", "SERIAL": "BIGSERIAL", "VARCHAR": 'VARCHAR COLLATE "C"'}
_ESCAPED = re.compile("\x01(.)")


@compiles(CreateColumn, "postgresql")
def _column(column: CreateColumn, compiler: Any, **options: Any) -> str:
    words = compiler.visit_create_column(column, **options).split(" ")
    return " ".join(_COLUMN_TYPES.get(word, word) for word in words)


class _TextDumper(Dumper):
    """Text cannot hold NUL, so characters 0 and 1 go as 1,1 and 1,2, which keeps their order."""

    def dump(self, text: str) -> bytes:
        return text.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01").encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return _ESCAPED.sub(lambda match: chr(ord(match[1]) - 1), str(data, "utf-8"))


class _BinaryTextLoader(_TextLoader):
    format = Format.BINARY


ADAPTERS = AdaptersMap(psycopg.adapters)
ADAPTERS.register_dumper(str, _TextDumper)
for _type in ("text", "varchar"):
    ADAPTERS.register_loader(_type, _TextLoader)
    ADAPTERS.register_loader(_type, _BinaryTextLoader)
set_json_dumps(to_json, ADAPTERS)
set_json_loads(orjson.loads, ADAPTERS)
