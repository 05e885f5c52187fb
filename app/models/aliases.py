"""Names such as `production` that point at a version."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection, delete, insert, select

from app.errors import Conflict, InvalidInput
from app.ml.estimator import Options
from app.models.changes import changes
from app.models.references import LATEST, ModelName, Version, resolve
from app.models.service import document_of
from app.storage.database import bare
from app.storage.schema import aliases
from app.web.responses import Json, Page, whole_page
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/models/{name}/aliases", tags=["Models"])

Name = Annotated[ModelName, Path(examples=["house-price"])]
AliasName = Annotated[ModelName, Path(examples=["production"])]


class AliasRequest(Options):
    version: int = Field(ge=1, examples=[1])
    force: bool = Field(False, description="Move it even if that would break its callers.")


class Alias(BaseModel):
    model: str
    alias: str
    version: int


class MovedAlias(Alias):
    previous: int | None = Field(description="The version that it pointed at before.")


def point(connection: Connection, alias: str, version: Version) -> int | None:
    """Point the alias at a version, and return the number that it had."""
    previous = _take(connection, version.model, alias)
    row = {"model": version.model, "alias": alias, "number": version.number}
    connection.execute(insert(aliases), row)
    return previous


def _take(connection: Connection, name: str, alias: str) -> int | None:
    query = delete(aliases).where(aliases.c.model == name, aliases.c.alias == alias)
    number: int | None = connection.scalar(query.returning(aliases.c.number))
    return number


@router.put("/{alias}", response_model=MovedAlias)
def set_alias(
    name: Name, alias: AliasName, body: AliasRequest, store: CurrentStore, force: bool = False
) -> Json:
    """Point an alias at a version. A move that would break its callers needs `force`."""
    if alias == LATEST or alias.isdigit():
        raise InvalidInput(f'"{alias}" already names a version. Use a word such as "production".')
    with store.database.write() as connection:
        version = resolve(bare(connection), f"{name}@{body.version}")
        previous = point(connection, alias, version)
        if previous and not (force or body.force):
            _refuse_breaking(connection, resolve(bare(connection), f"{name}@{previous}"), version)
    return Json({"model": name, "alias": alias, "version": version.number, "previous": previous})


def _refuse_breaking(connection: Connection, old: Version, new: Version) -> None:
    found = changes(document_of(connection, old), document_of(connection, new))
    if breaking := [change.text for change in found if change.breaks_callers]:
        raise Conflict(
            f"Moving from version {old.number} to {new.number} would break callers: "
            f'{"; ".join(breaking)}. Send "force": true to move it anyway.'
        )


@router.get("", response_model=Page[Alias])
def list_aliases(name: Name, store: CurrentStore) -> Json:
    """A model's aliases, by name."""
    with store.database.read() as connection:
        resolve(bare(connection), name)
        query = select(aliases).where(aliases.c.model == name).order_by(aliases.c.alias)
        items: list[Any] = [
            {"model": name, "alias": row.alias, "version": row.number}
            for row in connection.execute(query)
        ]
    return whole_page(items)


@router.delete("/{alias}", status_code=204)
def delete_alias(name: Name, alias: AliasName, store: CurrentStore) -> Response:
    """The version stays."""
    with store.database.write() as connection:
        resolve(bare(connection), f"{name}@{alias}")
        if _take(connection, name, alias) is None:
            raise InvalidInput(f'"{alias}" is not an alias. Delete "{name}@{alias}" as a version.')
    return Response(status_code=204)
