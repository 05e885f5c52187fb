"""From a request that carries an image to what a reader makes of it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field

from app.arrays import Array
from app.files.images import decode
from app.ml.ocr.layout import Reading
from app.ml.ocr.reader import Reader
from app.ml.stored import load
from app.ml.threads import CORES
from app.models.readers import require_reader
from app.models.references import Version
from app.ocr.answers import read
from app.serving.cache import model_cache
from app.web.rows import only_file

# This bounds the memory of decoded images, and those that wait use none of the requests' threads.
_READING = ThreadPoolExecutor(CORES, thread_name_prefix="reading")


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    crop: bool = Field(False, description="The image is one line of text: skip detection.")


class Read(NamedTuple):
    version: Version
    content: bytes
    image: Array
    reading: Reading


async def read_request(request: Request, model: str, crop: bool) -> Read:
    content = await request.body()
    if request.headers["content-type"].startswith("multipart/"):
        async with request.form() as form:
            content = await only_file(form).read()
    cache = model_cache(request)
    version = cache.resolve(model)
    require_reader(version)
    reader = await cache.opened(version, lambda _, stored: load(Reader, stored))

    def work() -> Read:
        image = decode(content)
        return Read(version, content, image, read(reader, image, crop))

    return await asyncio.wrap_future(_READING.submit(work))
