from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection, select

from app.models import service
from app.models.aliases import Name
from app.models.live import live_models
from app.models.references import Reference, Version, resolve
from app.models.schemas import History, ListedVersion, ModelVersion
from app.storage.database import bare
from app.storage.schema import models, versions
from app.storage.store import Store
from app.web.caller import caller
from app.web.responses import Json, Page, Paging
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/models", tags=["Models"])

Force = Annotated[bool, Query(description="Delete any aliases that point at it too.")]


def _listed(connection: Connection, reference: str) -> dict[str, Any]:
    return service.describe(connection, resolve(bare(connection), reference))


@router.get("", response_model=Page[ListedVersion])
def list_models(store: CurrentStore, paging: Paging) -> Json:
    """For each model, newest first, the version that its bare name stands for."""
    with store.database.read() as connection:
        return paging.newest_first(
            connection,
            select(models),
            models.c.position,
            lambda row: _listed(connection, row.name),
            visible=lambda row: caller.get().sees_model(row.name),
        )


@router.get("/{name}/versions", response_model=Page[ListedVersion])
def list_versions(name: Name, store: CurrentStore, paging: Paging) -> Json:
    """Newest first."""
    with store.database.read() as connection:
        resolve(bare(connection), name)
        return paging.newest_first(
            connection,
            select(versions.c.number).where(versions.c.model == name),
            versions.c.number,
            lambda row: _listed(connection, f"{name}@{row.number}"),
        )


def _stored(store: Store, reference: str, part: str) -> tuple[Version, dict[str, Any], Any]:
    with store.database.read() as connection:
        version = resolve(bare(connection), reference)
        (content,) = service.contents_of(connection, version, part)
        return version, service.describe(connection, version), content


@router.get("/{model}", response_model=ModelVersion)
async def get_model(model: Reference, request: Request, store: CurrentStore) -> Json:
    """One version: its features, metrics and what it learned."""
    version, description, summary = await run_in_threadpool(_stored, store, model, "summary")
    learned = await live_models(request).describe(version) if version.online else {}
    return Json(description | {"summary": summary} | learned)


@router.get("/{model}/history", response_model=History)
async def get_history(model: Reference, request: Request, store: CurrentStore) -> Json:
    """The cost at each iteration, and for `kmeans` the centroids too."""
    version, _, history = await run_in_threadpool(_stored, store, model, "history")
    if version.online:
        history = await live_models(request).history(version)
    return Json({"model": version.model, "version": version.number, "cost": []} | history)


@router.delete("/{model}", status_code=204)
def delete_model(model: Reference, store: CurrentStore, force: Force = False) -> Response:
    """A bare name deletes the model with all its versions; `name@3` deletes that one."""
    service.remove(store, model, force)
    return Response(status_code=204)


@router.delete("/{name}/versions/{version}", status_code=204)
def delete_version(
    name: Name,
    version: Annotated[int, Path(ge=1, examples=[1])],
    store: CurrentStore,
    force: Force = False,
) -> Response:
    """The same as deleting `name@version`."""
    return delete_model(f"{name}@{version}", store, force)
