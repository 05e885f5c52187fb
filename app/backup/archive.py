"""A backup is an uncompressed zip file, which gives each member a checksum.

manifest.json     the format, the schema's revision, and the tables' names
tables/<name>     one JSON object for each row, with bytes in base64
blobs/<key>       each file that a `blob` column names
"""

import base64
import json
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, Literal

from pydantic import BaseModel
from sqlalchemy import JSON, Column, Connection, MetaData, Table

from app.settings import MEGABYTE

Values = dict[str, Any]

_MANIFEST = "manifest.json"


class Manifest(BaseModel):
    format: Literal[1]
    revision: str
    tables: set[str]


def tables_of(connection: Connection) -> list[Table]:
    """As they are in this database, whichever release made it, with referenced tables first."""
    found = MetaData()
    found.reflect(connection)
    return [table for table in found.sorted_tables if table.name != "alembic_version"]


class Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def add_manifest(self, manifest: Manifest) -> None:
        self._archive.writestr(_MANIFEST, manifest.model_dump_json())

    def add_rows(self, table: Table, rows: Iterable[Values]) -> None:
        with self._archive.open(f"tables/{table.name}", "w", force_zip64=True) as member:
            for row in rows:
                # Not orjson, which would write an infinite time as null.
                member.write(f"{json.dumps(row, default=_as_text)}\n".encode())

    def add_blob(self, key: str, file: IO[bytes]) -> None:
        with self._archive.open(f"blobs/{key}", "w", force_zip64=True) as member:
            shutil.copyfileobj(file, member, MEGABYTE)


class Reader:
    """Trusts nothing: no name in the file becomes a path or SQL, and it cannot outgrow its size."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        members = archive.infolist()
        packed = any(each.compress_type != zipfile.ZIP_STORED for each in members)
        if packed or sum(each.file_size for each in members) > size:
            raise ValueError("It unpacks to more than its size")
        self._archive = archive
        self._taken: set[str] = set()
        self.manifest = Manifest.model_validate_json(archive.read(_MANIFEST))

    def rows(self, table: Table) -> Iterator[Values]:
        with self._archive.open(f"tables/{table.name}") as member:
            for row in map(json.loads, member):
                yield {column.name: _value(column, row[column.name]) for column in table.columns}

    def copy_blob(self, key: str, file: IO[bytes]) -> None:
        if key in self._taken:
            raise ValueError("Two rows name one file")
        self._taken.add(key)
        with self._archive.open(f"blobs/{key}") as member:
            shutil.copyfileobj(member, file, MEGABYTE)


def _as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _value(column: Column[Any], value: Any) -> Any:
    """SQLite would store a value of any type in any column."""
    if value is None or isinstance(column.type, JSON):
        return value
    if column.type.python_type is bytes:
        return base64.b64decode(value, validate=True)
    if not isinstance(value, column.type.python_type):
        raise TypeError("A value does not suit its column")
    return value
