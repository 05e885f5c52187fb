from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from app.datasets import service
from app.datasets.schemas import Dataset, UploadOptions
from app.datasets.upload import Upload, receive, release_memory
from app.storage.encoding import new_id
from app.storage.store import Store
from app.storage.sweep import adding
from app.tables.rows import to_rows
from app.web.examples import DATASETS
from app.web.idempotency import KeyHeader, once, request_key
from app.web.openapi import FILE_SCHEMA, rows_body
from app.web.responses import CURSOR_PATTERN, Json, Page, Paging
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

Reference = Annotated[
    str, Path(description="An id, or a name for its newest upload.", examples=["houses"])
]
_PAGE_CELLS = 2**22
_SMALL_CELLS = 2**18
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
_FILE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "CSV or Parquet.",
        "content": {each: {"schema": FILE_SCHEMA} for each in _MEDIA_TYPES.values()},
    }
}


def _upload_body() -> dict[str, Any]:
    body = rows_body([])
    content = body["requestBody"]["content"]
    del content["application/json"]["example"]
    content["application/json"]["examples"] = {
        name: {"value": {"rows": rows}} for name, rows in DATASETS.items()
    }
    form = {"type": "object", "required": ["file"], "properties": {"file": FILE_SCHEMA}}
    content["multipart/form-data"] = {"schema": form}
    return body


@router.post("", status_code=201, response_model=Dataset, openapi_extra=_upload_body())
async def upload_dataset(
    request: Request,
    store: CurrentStore,
    options: Annotated[UploadOptions, Query()],
    key: KeyHeader = None,
) -> Json:
    """Store a table. Its format comes from its content, and the options overrule any guess.

    To pick a file here, choose `multipart/form-data` as the body's type.
    """
    async with receive(request, store.blobs.scratch_path) as upload:
        dataset = await run_in_threadpool(_read_and_add, request, store, upload, options, key)
    answer = Json(dataset, 201, {"Location": f"{router.prefix}/{dataset['id']}"})
    if dataset["rows"] * len(dataset["columns"]) > _SMALL_CELLS:
        answer.background = BackgroundTask(release_memory)
    return answer


def _read_and_add(
    request: Request, store: Store, upload: Upload, options: UploadOptions, key: str | None
) -> dict[str, Any]:
    from app.tables.read import read_table

    content = options.model_dump_json().encode() + upload.digest() if key else b""
    repeat = request_key(request, key, content)
    like = service.open_stored(store, options.like)[1].schema if options.like else None
    reading = read_table(upload.path, options, like, upload.scratch)
    staged = service.stage(store, reading.rows, reading.blocks, reading.notes, reading.detected)
    name = options.name or upload.name or f"dataset-{new_id()[:8]}"
    with adding(store, staged.blob) as connection:
        return once(connection, store.settings, repeat, lambda: staged.add(connection, name))


@router.get("", response_model=Page[Dataset])
def list_datasets(store: CurrentStore, paging: Paging) -> Json:
    """Newest first."""
    return service.page(store, paging)


@router.get("/{dataset}", response_model=Dataset)
def get_dataset(dataset: Reference, store: CurrentStore) -> Json:
    """A dataset, with a profile of each column."""
    with store.database.read() as connection:
        return Json(service.describe(service.find(connection, dataset)))


@router.get("/{dataset}/rows", response_model=Page[dict[str, Any]])
def list_rows(
    dataset: Reference,
    store: CurrentStore,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 100,
    cursor: Annotated[str | None, Query(pattern=CURSOR_PATTERN)] = None,
) -> Json:
    """Rows as they were read, in the file's order. A page of very wide rows may hold fewer."""
    _, table = service.open_stored(store, dataset)
    start = min(int(cursor or 0), table.rows)
    stop = min(start + min(limit, _PAGE_CELLS // table.cells_per_row + 1), table.rows)
    following = str(stop) if stop < table.rows else None
    return Json({"items": to_rows(table.read(start, stop)), "next_cursor": following})


@router.get("/{dataset}/download", response_class=StreamingResponse, responses=_FILE)
def download_dataset(
    dataset: Reference, store: CurrentStore, format: Literal["csv", "parquet"] = "csv"
) -> StreamingResponse:
    """The whole table as a file."""
    from app.tables.export import csv_chunks, parquet_chunks

    row, table = service.open_stored(store, dataset)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(row.name, '')}.{format}"
    }
    chunks = csv_chunks(table) if format == "csv" else parquet_chunks(table, store.blobs.folder)
    return StreamingResponse(
        chunks,
        headers=headers,
        media_type=_MEDIA_TYPES[format],
        background=BackgroundTask(release_memory),
    )


@router.delete("/{dataset}", status_code=204)
def delete_dataset(dataset: Reference, store: CurrentStore) -> Response:
    """Models trained on it keep working. It cannot be deleted while a job uses it."""
    service.remove(store, dataset)
    return Response(status_code=204)
