"""Adding, reading and deleting model versions."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from app.errors import Conflict, NotFound, quoted
from app.ml.model import FittedModel, load_model
from app.models.changes import changes
from app.models.references import Version, resolve
from app.settings import MEGABYTE
from app.storage.database import bare
from app.storage.encoding import new_id, timestamp
from app.storage.schema import aliases, models, version_contents, versions
from app.storage.store import Store, refuse_if_in_use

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
        previous = resolve(bare(connection), f"{name}@latest")
        found = changes(document_of(connection, previous), document)
        notes = [f"Compared with version {previous.number}, {each.text}." for each in found]
    else:
        number, notes = 1, []
        connection.execute(insert(models), {"name": name, "created_at": now, "last_number": 1})
    notes = [*document["notes"], *notes]
    version = Version(new_id(), name, number, document["algorithm"]["name"], live, live, 0)
    connection.execute(insert(versions), {**version._asdict(), "created_at": now})
    bulk = {"document": document | {"notes": notes}, "summary": summary, "history": history}
    connection.execute(insert(version_contents), {"version_id": version.id} | bulk | vars(content))
    return version, notes


def contents_of(connection: Connection, version: Version, *columns: str) -> Row[Any]:
    query = select(*version_contents.c[columns]).where(version_contents.c.version_id == version.id)
    if row := connection.execute(query).first():
        return row
    raise NotFound(f'Version {version.number} of "{version.model}" has just been deleted.')


def document_of(connection: Connection, version: Version) -> dict[str, Any]:
    document: dict[str, Any] = contents_of(connection, version, "document").document
    return document


def read_content(store: Store, version: Version) -> bytes:
    with store.database.read() as connection:
        row = contents_of(connection, version, "content", "blob")
    return store.blobs.path(row.blob).read_bytes() if row.blob else bytes(row.content)


def load(store: Store, version: Version) -> FittedModel[Any]:
    """A version that a job trained."""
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
    with store.database.write() as connection:
        version = resolve(bare(connection), reference)
        doomed = versions.c.id == version.id if "@" in reference else versions.c.model == reference
        query = select(versions.c.id, version_contents.c.blob).join(version_contents).where(doomed)
        blobs = {row.id: row.blob for row in connection.execute(query)}
        refuse_if_in_use(connection, blobs, f'model "{reference}"')
        pointing = connection.scalars(select(aliases.c.alias).join(versions).where(doomed)).all()
        if pointing and not force:
            raise Conflict(
                f'Callers may be using "{reference}" through the alias {quoted(pointing)}. '
                "Move or delete the alias first, or add force=true."
            )
        connection.execute(delete(versions).where(doomed))
        if not connection.scalar(select(func.count()).where(versions.c.model == version.model)):
            connection.execute(delete(models).where(models.c.name == version.model))
    for blob in filter(None, blobs.values()):
        store.blobs.delete(blob)
    store.database.release_space()
