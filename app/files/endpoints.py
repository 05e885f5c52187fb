from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.datasets.upload import receive
from app.files import service
from app.files.schemas import FileOptions, StoredFile
from app.web.idempotency import KeyHeader, request_key
from app.web.openapi import FILE_SCHEMA
from app.web.responses import Json, Page, Paging
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/files", tags=["Files"])

Reference = Annotated[
    str, Path(description="An id, or a name for its newest upload.", examples=["meter-font"])
]
_FORM = {"type": "object", "required": ["file"], "properties": {"file": FILE_SCHEMA}}
_CONTENT = {
    "application/octet-stream": {"schema": FILE_SCHEMA},
    "multipart/form-data": {"schema": _FORM},
}
FILE_BODY = {"requestBody": {"required": True, "content": _CONTENT}}


@router.post("", status_code=201, response_model=StoredFile, openapi_extra=FILE_BODY)
async def upload_file(
    request: Request,
    store: CurrentStore,
    options: Annotated[FileOptions, Query()],
    key: KeyHeader = None,
) -> Json:
    """Store a font, a word list, a photo, or a zip of photos, to train or score a reader with.

    A table in the zip labels its images: a row has `file` and `text`, or a list of `words` that
    each have `text` and `box`.
    """

    def add() -> dict[str, Any]:
        sent = options.model_dump_json().encode() + upload.digest() if key else b""
        name = options.name or upload.name
        return service.add(store, upload.path.read_bytes(), name, request_key(request, key, sent))

    async with receive(request, store.blobs.scratch_path) as upload:
        stored = await run_in_threadpool(add)
    return Json(stored, 201, {"Location": f"{router.prefix}/{stored['id']}"})


@router.get("", response_model=Page[StoredFile])
def list_files(store: CurrentStore, paging: Paging) -> Json:
    """Newest first."""
    return service.page(store, paging)


@router.get("/{file}", response_model=StoredFile)
def get_file(file: Reference, store: CurrentStore) -> Json:
    """A file's kind, and what it holds."""
    with store.database.read() as connection:
        return Json(service.describe(service.find(connection, file)))


@router.delete("/{file}", status_code=204)
def delete_file(file: Reference, store: CurrentStore) -> Response:
    """Readers trained with it keep working. It cannot be deleted while a job uses it."""
    service.remove(store, file)
    return Response(status_code=204)
