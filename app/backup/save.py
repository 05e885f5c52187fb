"""Copies one moment of a running service, without making it wait."""

import io
import zipfile
from typing import IO

from alembic.migration import MigrationContext
from sqlalchemy import Connection, select

from app.backup.archive import Manifest, Writer, tables_of
from app.errors import Conflict, Damaged, NotFound
from app.storage.store import Store
from app.storage.sweep import named_blobs

_MOST_ROUNDS = 100
# A row may hold a model of a megabyte.
_ROWS_AT_ONCE = 100


def save(store: Store, file: IO[bytes]) -> int:
    """Returns how many files were already lost. Each is saved empty, and so stays damaged.

    Blobs never change, so they are copied ahead, and the tables from the first snapshot whose blobs
    are all there. A file that is gone was deleted just then, unless the next snapshot names it too.
    """
    with zipfile.ZipFile(file, "w") as archive:
        writer, copied = Writer(archive), set[str]()
        with store.database.read() as connection:
            named = named_blobs(connection)
        gone = _copy(store, named, writer, copied)
        for _ in range(_MOST_ROUNDS):
            with store.database.read() as connection:
                wanted = named_blobs(connection) - copied
                gone_before, gone = gone, _copy(store, wanted, writer, copied)
                if gone <= gone_before:
                    for key in gone:
                        writer.add_blob(key, io.BytesIO())
                    _copy_tables(connection, writer)
                    return len(gone)
    raise Conflict("Files are being deleted faster than they can be copied. Try again later.")


def _copy(store: Store, keys: set[str], writer: Writer, copied: set[str]) -> set[str]:
    """Returns those that are gone."""
    for key in keys:
        try:
            file = store.blobs.path(key).open("rb")
        except (Damaged, FileNotFoundError):
            continue
        with file:
            writer.add_blob(key, file)
        copied.add(key)
    return keys - copied


def _copy_tables(connection: Connection, writer: Writer) -> None:
    if (revision := MigrationContext.configure(connection).get_current_revision()) is None:
        raise NotFound("No service has ever run on this database. Check FITSERVE_DATABASE_URL.")
    tables = tables_of(connection)
    names = {table.name for table in tables}
    writer.add_manifest(Manifest(format=1, revision=revision, tables=names))
    for table in tables:
        rows = connection.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
        try:
            writer.add_rows(table, map(dict, rows.mappings()))
        except ValueError as error:
            raise Damaged(
                f'A row of the table "{table.name}" is damaged. '
                "Delete the model or dataset that answers with an error, and try again."
            ) from error
