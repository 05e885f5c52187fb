"""Fills a database that no service has run on, in one transaction: all of a backup, or none."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import IO

from sqlalchemy import Connection, Table, func, insert, inspect, select
from sqlalchemy.exc import DataError, IntegrityError

from app.backup.archive import Reader, Values, tables_of
from app.errors import Conflict, InvalidInput
from app.storage.migrate import upgrade
from app.storage.store import Store
from app.storage.sweep import refuse_lost_database

_ROWS_AT_ONCE = 100
# What reading a bad archive can raise. The disk's and the database's own failures are not here.
_UNSOUND = (
    zipfile.BadZipFile,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    RuntimeError,
    OverflowError,
    DataError,
    IntegrityError,
)


def restore(store: Store, file: IO[bytes]) -> None:
    with ExitStack() as undo, store.database.write() as connection:
        # A running service has made its tables, so this refuses that too.
        if inspect(connection).get_table_names():
            raise Conflict(
                "A service has already run here, and nothing is ever overwritten. "
                "Name a new data folder, or an empty database."
            )
        refuse_lost_database(store, connection)
        if connection.dialect.name == "postgresql":
            # Copying a large file is no sign that this writer has died.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        with _reading(file) as reader:
            upgrade(connection, reader.manifest.revision)
            tables = tables_of(connection)
            if {table.name for table in tables} != reader.manifest.tables:
                raise ValueError("Its tables are not those of its revision")
            for table in tables:
                rows = (_with_blob(store, reader, row, undo) for row in reader.rows(table))
                _fill(connection, table, rows)
        upgrade(connection)
        undo.pop_all()


@contextmanager
def _reading(file: IO[bytes]) -> Iterator[Reader]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield Reader(archive, os.fstat(file.fileno()).st_size)
    except _UNSOUND as error:
        raise InvalidInput(
            "This is not a backup that this fitserve can read, or it is damaged. "
            "Use a file from `fitserve backup`, unchanged."
        ) from error


def _with_blob(store: Store, reader: Reader, row: Values, undo: ExitStack) -> Values:
    """Its file is stored under a new key, so no name from the archive is ever used as a path."""
    if row.get("blob") is not None:
        row["blob"] = store.blobs.put(partial(reader.copy_blob, row["blob"]))
        undo.callback(store.blobs.delete, row["blob"])
    return row


def _fill(connection: Connection, table: Table, rows: Iterator[Values]) -> None:
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        connection.execute(insert(table), batch)
    # PostgreSQL would number the next row 1, where SQLite goes on from the largest.
    if (
        connection.dialect.name == "postgresql"
        and (counted := table.autoincrement_column) is not None
    ):
        sequence = func.pg_get_serial_sequence(table.name, counted.name)
        connection.execute(select(func.setval(sequence, func.max(counted))))
