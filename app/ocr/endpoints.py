from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from app.files.endpoints import FILE_BODY
from app.models.references import Reference
from app.ocr.answers import answer
from app.ocr.reading import ReadOptions, read_request
from app.ocr.schemas import ReadText
from app.web.idempotency import KeyHeader, once, request_key
from app.web.responses import Json

router = APIRouter(prefix="/v1/models/{model}", tags=["Text in images"])


@router.post("/read", response_model=ReadText, openapi_extra=FILE_BODY)
async def read_image(
    model: Reference,
    request: Request,
    options: Annotated[ReadOptions, Query()],
    key: KeyHeader = None,
) -> Json:
    """The words in a PNG, JPEG or WebP image, in reading order. A photo without text gives none."""
    version, content, image, reading = await read_request(request, model, options.crop)
    found = {"model": version.model, "version": version.number} | answer(image, reading)

    def first_answer() -> dict[str, Any]:
        store = request.app.state.store
        repeat = request_key(request, key, bytes([options.crop]) + content)
        with store.database.write() as connection:
            return once(connection, store.settings, repeat, lambda: found)

    return Json(await run_in_threadpool(first_answer) if key else found)
