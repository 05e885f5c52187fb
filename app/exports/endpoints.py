from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.exports import service
from app.models.references import ModelName, Reference, resolve
from app.models.schemas import ListedVersion
from app.web.idempotency import KeyHeader, request_key
from app.web.openapi import FILE_SCHEMA
from app.web.responses import Json
from app.web.rows import only_file
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/models", tags=["Export and import"])

_BINARY = "application/octet-stream"
_FILE = {"content": {_BINARY: {"schema": FILE_SCHEMA}}}
_WRITERS = {"fitserve": service.bundle_of, "onnx": service.onnx_of}

Format = Annotated[
    Literal["fitserve", "onnx"],
    Query(description="`fitserve` holds any model. `onnx` runs under onnxruntime."),
]


@router.get("/{model}/export", response_class=Response, responses={200: _FILE})
def export_model(model: Reference, store: CurrentStore, format: Format = "fitserve") -> Response:
    """One version as a file, with its preparation."""
    version = resolve(store.database.raw(), model)
    file_name = quote(f"{version.model}-{version.number}.{format}")
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(_WRITERS[format](store, version), headers=headers, media_type=_BINARY)


@router.post(
    "/{name}/import",
    status_code=201,
    response_model=ListedVersion,
    openapi_extra={"requestBody": {"required": True} | _FILE},
)
async def import_model(
    name: Annotated[ModelName, Path(description="A new name, or one to add a version to.")],
    request: Request,
    store: CurrentStore,
    key: KeyHeader = None,
) -> Json:
    """Add a `fitserve` bundle as the next version. A live version goes on learning here."""
    if request.headers["content-type"].startswith("multipart/"):
        async with request.form() as form:
            packed = await only_file(form).read()
    else:
        packed = await request.body()
    fingerprint = await run_in_threadpool(request_key, request, key, packed)
    described = await run_in_threadpool(service.import_bundle, store, name, packed, fingerprint)
    location = quote(f"/v1/models/{name}@{described['version']}", "/@")
    return Json(described, 201, {"Location": location})
