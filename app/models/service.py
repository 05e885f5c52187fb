"""Adding, reading and deleting model versions."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, func, insert, select, update

from app.errors import Conflict, Damaged, NotFound, quoted
from app.ml.model import FittedModel, load_model
from app.ml.spill import mapped
from app.ml.stored import LEAST_MAPPED_BYTES, Archive, Bytes, Stored
from app.models.changes import changes
from app.models.readers import refuse_reader
from app.models.references import Version, resolve
from app.settings import MEGABYTE
from app.storage.database import bare
from app.storage.encoding import new_id, timestamp
from app.storage.reserve import deleting
from app.storage.schema import aliases, metadata, models, version_contents, versions
from app.storage.store import Store, refuse_if_in_use
from app.storage.sweep import unless_deleted

# A larger commit would stall every other writer.
_MOST_INLINE_BYTES = MEGABYTE


@dataclass(frozen=True)
class Content:
    """A model's bytes, to go in its row or else already synced as a blob."""

    content: bytes | None = None
    blob: str | None = None


def stage(store: Store, content: bytes) -> Content:
    if len(content) <= _MOST_INLINE_BYTES:
        return Content(content=content)
    return Content(blob=store.blobs.put(lambda file: file.write(content)))


def stage_model(store: Store, model: Stored) -> Content:
    """A long one is written as it is read, and never held whole."""
    archive = Archive(model)
    if archive.least_size <= _MOST_INLINE_BYTES:
        return stage(store, archive.content())
    return Content(blob=store.blobs.put(archive.write))


def add_version(
    connection: Connection,
    name: str,
    document: dict[str, Any],
    summary: dict[str, Any],
    history: dict[str, Any],
    content: Content,
    live: bool = False,
) -> tuple[Version, list[str]]:
    """Add the next version, and say in notes what changed since the one before.

    `document` holds the fields of `ModelVersion` that are not columns of `versions`.
    """
    now = time.time()
    count_up = update(models).where(models.c.name == name)
    count_up = count_up.values(last_number=models.c.last_number + 1)
    if number := connection.scalar(count_up.returning(models.c.last_number)):
        notes = _changes_since_latest(connection, name, document)
    else:
        number, notes = 1, []
        connection.execute(insert(models), {"name": name, "created_at": now, "last_number": 1})
    notes = [*document["notes"], *notes]
    version = Version(new_id(), name, number, document["algorithm"]["name"], live, live, 0)
    connection.execute(insert(versions), {**version._asdict(), "created_at": now})
    bulk = {"document": document | {"notes": notes}, "summary": summary, "history": history}
    connection.execute(insert(version_contents), {"version_id": version.id} | bulk | vars(content))
    return version, notes


def _changes_since_latest(connection: Connection, name: str, document: dict[str, Any]) -> list[str]:
    previous = resolve(bare(connection), f"{name}@latest")
    # Training again is the remedy for damage, so damage must not stand in its way.
    with suppress(Damaged):
        found = changes(document_of(connection, previous), document)
        return [f"Compared with version {previous.number}, {each.text}." for each in found]
    return []


def contents_of(connection: Connection, version: Version, *columns: str) -> Row[Any]:
    query = select(*version_contents.c[columns]).where(version_contents.c.version_id == version.id)
    try:
        if row := connection.execute(query).first():
            return row
    except ValueError as error:
        raise Damaged(
            f'What is stored of "{version.model}@{version.number}" is damaged. '
            "Restore a backup, or delete it and train again."
        ) from error
    raise NotFound(f'Version {version.number} of "{version.model}" has just been deleted.')


def document_of(connection: Connection, version: Version) -> dict[str, Any]:
    document: dict[str, Any] = contents_of(connection, version, "document").document
    return document


def read_content(store: Store, version: Version) -> Bytes:
    with store.database.read() as connection:
        row = contents_of(connection, version, "content", "blob")
    if not row.blob:
        return bytes(row.content or b"")
    with unless_deleted(store, row.blob), store.blobs.path(row.blob).open("rb") as file:
        is_long = os.fstat(file.fileno()).st_size >= LEAST_MAPPED_BYTES
        return mapped(file) if is_long else file.read()


def load(store: Store, version: Version) -> FittedModel[Any]:
    """A version that a job trained."""
    refuse_reader(version)
    return load_model(version.algorithm, read_content(store, version))


def describe(connection: Connection, version: Version) -> dict[str, Any]:
    """All but the summary, which can be long."""
    document = document_of(connection, version)
    created_at = connection.scalar(select(versions.c.created_at).where(versions.c.id == version.id))
    named = (aliases.c.model == version.model) & (aliases.c.number == version.number)
    return {
        "name": version.model,
        "version": version.number,
        "live": bool(version.live),
        "aliases": list(connection.scalars(select(aliases.c.alias).where(named))),
        "created_at": timestamp(created_at),
        **document,
    }


def remove(store: Store, reference: str, force: bool) -> None:
    """A bare name deletes the whole model, and anything else one version."""
    with deleting(store) as connection:
        version = resolve(bare(connection), reference)
        doomed = versions.c.id == version.id if "@" in reference else versions.c.model == reference
        ids = select(versions.c.id).where(doomed)
        refuse_if_in_use(connection, set(connection.scalars(ids)), f'model "{reference}"')
        pointing = connection.scalars(select(aliases.c.alias).join(versions).where(doomed)).all()
        if pointing and not force:
            raise Conflict(
                f'Callers may be using "{reference}" through the alias {quoted(pointing)}. '
                "Move or delete the alias first, or add force=true."
            )
        blobs = _blobs_of(connection, ids)
        connection.execute(delete(versions).where(doomed))
        if not connection.scalar(select(func.count()).where(versions.c.model == version.model)):
            connection.execute(delete(models).where(models.c.name == version.model))
    for blob in blobs:
        store.blobs.delete(blob)
    store.database.release_space()


def _blobs_of(connection: Connection, version_ids: Select[Any]) -> set[str]:
    """Online learning keeps a version's files in a table of its own."""
    holders = [
        each.c for each in metadata.tables.values() if {"version_id", "blob"} <= {*each.c.keys()}
    ]
    queries = (select(each.blob).where(each.version_id.in_(version_ids)) for each in holders)
    return {blob for query in queries for blob in connection.scalars(query) if blob}
